"""Unpickling dicts of numbers and text without running anything that the file names.

numpy's own constructors trust the state that they are handed, so inert stand-ins take their place.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np


def load_objects(data: bytes) -> list[Any]:
    """The items of a pickled numpy array of objects. Raises ValueError if it holds anything but plain values."""
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if opcode.name.endswith("PUT") and int(argument or 0) > count:  # the unpickler would allocate that many
                raise ValueError("it is damaged")
        return list(_Unpickler(io.BytesIO(data)).load().state[-1])
    except (pickle.UnpicklingError, AttributeError, LookupError, TypeError, EOFError, OverflowError) as error:
        raise ValueError(str(error)) from error


class _Inert:
    """Keeps what an array or a dtype would have been made from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _scalar(dtype: _Inert, raw: bytes) -> Any:
    code = dtype.state[1] + dtype.arguments[0]
    if not re.fullmatch(r"[<>|=][iufU]\d{1,3}", code):
        raise pickle.UnpicklingError(f"it holds a value of dtype {code[:20]!r}")
    return np.frombuffer(raw, code).item()


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "ndarray"): _Inert,
    ("numpy", "dtype"): _Inert,
    ("numpy.core.multiarray", "_reconstruct"): _Inert,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("._core", ".core"), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return lambda *arguments: stand_in(*arguments)  # a new object, since a pickle can set attributes on it
