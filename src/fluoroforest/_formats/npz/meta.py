"""The names that go with .npz archives: channels and types in meta.yaml, and each cell's type in the archive."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..._utils.messages import listed
from .. import yaml
from .arrays import open_archive, read_header
from .safe_pickle import load_objects

MAX_PICKLE_BYTES = 1 << 28
_NOT_TYPES = ("BACKGROUND", "FAILED_HARMONIZATION")


@dataclass(frozen=True)
class Meta:
    """What meta.yaml says."""

    channels: list[str]
    types: dict[int, str]

    @classmethod
    def read(cls, source: str | os.PathLike[str] | Mapping[str, Any]) -> Self:
        """From the file, or from a mapping with the same content."""
        where = "meta=" if isinstance(source, Mapping) else str(source)
        given = source if isinstance(source, Mapping) else yaml.read_mapping(source)
        fields = {"_".join(str(key).casefold().split()): value for key, value in given.items()}
        key = "targets" if fields.get("targets") else "channels"
        channels = _numbered(fields.get(key), key, where)
        if not channels:
            raise ValueError(f"{where} must list the channels of X, in order, under 'targets' or 'channels'.")
        names = pd.Index([name for _, name in sorted(channels.items())])
        if names.has_duplicates:
            raise ValueError(f"{where} names a channel twice: {listed(names[names.duplicated()])}. Rename one.")
        return cls(list(names), _numbered(fields.get("cell_types"), "cell_types", where))

    def type_names(self, given: Mapping[int, int | str], path: Path) -> dict[int, str | None]:
        """The type of each cell in an archive's `cell_types`; None where that is no type to learn."""
        codes = {value for cell, value in given.items() if cell and isinstance(value, int)}
        if self.types and (unnamed := sorted(codes - set(self.types) - {0})):
            raise ValueError(f"{path} has type codes that meta.yaml does not name: {listed(unnamed)}. Add them there.")
        names: dict[Any, str] = {0: "BACKGROUND"} | self.types
        named = {cell: names.get(value, str(value)) for cell, value in given.items()}
        return {cell: name if is_type(name) else None for cell, name in named.items()}


def is_type(name: str) -> bool:
    """Whether a name in meta.yaml stands for a kind of cell."""
    return name.upper().replace(" ", "_").rstrip(".") not in _NOT_TYPES


def read_cell_types(path: Path) -> list[dict[int, int | str]]:
    """The dicts from mask id to type code or name in an archive: none, one, or one for each image."""
    with open_archive(path) as archive:
        if "cell_types.npy" not in archive.namelist():
            return []
        if archive.getinfo("cell_types.npy").file_size > MAX_PICKLE_BYTES:
            raise ValueError(f"cell_types in {path} is larger than the limit of 256 MB.")
        with archive.open("cell_types.npy") as file:
            dtype, data = read_header(file, path)[2], file.read()
    try:
        items: list[Any] = [item for item in load_objects(data) if item is not None] if dtype.hasobject else [0]
        if not all(isinstance(item, dict) for item in items):
            raise ValueError("it is not a dict")
        return [
            {_whole(cell): code.strip() if isinstance(code, str) else _whole(code) for cell, code in item.items()}
            for item in items
        ]
    except ValueError as error:
        raise ValueError(
            f"cell_types in {path} was refused: {error}. It must be a plain dict from mask ids to type codes."
        ) from error


def _numbered(entries: Any, key: str, where: str) -> dict[int, str]:
    """Names by number, from a list or a mapping."""
    if isinstance(entries, str) and entries:
        raise ValueError(f"{key!r} in {where} must be a list, with a line '- name' or 'number: name' for each.")
    found = {}
    for number, name in entries.items() if isinstance(entries, Mapping) else enumerate(_as_list(entries)):
        if isinstance(name, Mapping):
            number, name = name.get("index", number), name.get("target", name.get("name"))
        if not str(number).strip().removeprefix("-").isdecimal() or not isinstance(name, str | int) or name == "":
            raise ValueError(f"Entry {str(number)[:40]!r} of {key!r} in {where} must be '- name' or 'number: name'.")
        found[int(number)] = " ".join(str(name).split())
    return found


def _as_list(entries: Any) -> Sequence[Any]:
    return [] if entries is None else list(entries)


def _whole(number: Any) -> int:
    if not isinstance(number, int | float | str) or not float(number).is_integer():
        raise ValueError("it holds something other than whole numbers")
    return int(number)
