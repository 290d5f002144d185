"""What the package says to its user: log lines, warnings, progress and the lists inside errors."""

import logging
import sys
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])


class _StderrUnlessConfigured(logging.Handler):
    """Shows log lines by default, and steps aside once the user has set up logging."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            print(self.format(record), file=sys.stderr)


log = logging.getLogger("fluoroforest")
log.addHandler(_StderrUnlessConfigured())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


#: While a command runs: how it spells the arguments and functions that messages name.
typed_as: dict[str, str] = {}


def named(name: str, value: object = ..., of: str = "") -> str:
    """An argument or a function as the user would type it: ``label_key=`` in Python, ``--label-key`` in a command."""
    python = name if name.startswith("ff.") else f"{name}={'' if value is ... else repr(value)}"
    if not of and python not in typed_as and f"{name}=" in typed_as:
        return f"{typed_as[f'{name}=']} {','.join(map(str, value)) if isinstance(value, list) else value!r}"
    return typed_as.get(f"{of}({python})", typed_as.get(python, python))


_held_back: ContextVar[list[str] | None] = ContextVar("held_back", default=None)
log.addFilter(lambda _: not is_silenced())


def is_silenced() -> bool:
    """Whether this thread is within `silenced`."""
    return _held_back.get() is not None


@contextmanager
def silenced() -> Iterator[list[str]]:
    """Drop this thread's log lines, and gather its warnings for the caller to give."""
    said: list[str] = []
    before = _held_back.set(said)
    try:
        yield said
    finally:
        _held_back.reset(before)


def warn(message: str) -> None:
    """Warn, pointing at the user's line and not at ours."""
    if (said := _held_back.get()) is not None:
        said.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate with a bar on stderr, which appears only if the work turns out to be long and someone is watching."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    watched &= not threading.current_thread().name.startswith("fluoroforest-")  # the viewer's, which nobody waits for
    return tqdm(
        steps, description, total, leave=False, delay=2, disable=not (watched and log.isEnabledFor(logging.INFO))
    )


def listed(names: Collection[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = ", ".join(map(str, islice(names, most)))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown or "none"


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in list(choices):
        raise ValueError(
            f"{named(argument, value)} is not known. Choose from {listed([repr(c) for c in choices], 30)}."
        )
