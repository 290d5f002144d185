"""The record of labels on disk: JSON lines that are only ever appended. docs/labelling.md describes the format."""

import getpass
import json
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from filelock import FileLock

from .._utils.messages import named
from . import cell_identity

FORMAT = "fluoroforest-journal"
FORMAT_VERSION = 1

Action = dict[str, Any]

_HEADER = json.dumps({"format": FORMAT, "version": FORMAT_VERSION}).encode() + b"\n"
_LOCK_SECONDS = 10


@dataclass
class Entry:
    """The last word on one cell."""

    cell: cell_identity.Cell
    label: str | None = None
    earlier: set[str | None] = field(default_factory=set)
    """The labels that this one replaced. Empty if the journal never labelled the cell."""
    excluded: bool | None = None
    audit: bool = False
    round: int = 0


@dataclass
class Contents:
    """What a journal's actions add up to."""

    entries: dict[tuple[object, ...], Entry] = field(default_factory=dict)
    markers: list[str] = field(default_factory=list)
    given_types: list[str] = field(default_factory=list)
    added_types: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    display: dict[str, Any] = field(default_factory=dict)
    signed_off: dict[str, bool] = field(default_factory=dict)

    def apply(self, action: Action) -> None:
        """Take one more action into account."""
        match action["action"]:
            case "label":
                for cell in action["cells"]:
                    entry, label = self._entry(cell), cell["label"]
                    entry.earlier |= {entry.label, cell.get("was")}
                    entry.label = None if label is None else _text(label)
                    entry.round = entry.round or int(cell.get("round", 0))
            case "exclude":
                for cell in action["cells"]:
                    self._entry(cell).excluded = bool(action["excluded"])
            case "audit":
                for cell in action["cells"]:
                    entry = self._entry(cell)
                    entry.audit, entry.round = True, int(cell.get("round", 0))
            case "open":
                self.given_types = [_text(name) for name in action["types"]]
                self.markers = [_text(name) for name in action["markers"]]
            case "add_type":
                self.added_types.append(_text(action["name"]))
                self.renamed.pop(action["name"], None)
            case "remove_type":
                self.added_types = [name for name in self.added_types if name != action["name"]]
            case "rename_type":
                self._rename(_text(action["old"]), _text(action["new"]))
            case "display":
                self.display |= action["channels"]
            case "sign_off":
                self.signed_off[_text(action["sample"])] = bool(action["signed_off"])
            case "skip":
                pass
            case other:
                raise ValueError(f"the action {other!r} is not known")

    def _entry(self, cell: cell_identity.Cell) -> Entry:
        # Moved to the end, so that of two descriptions that turn out to be one cell the later wins.
        _text(cell["name"])
        entry = self.entries.pop(cell_identity.key(cell), None) or Entry(cell)
        self.entries[cell_identity.key(cell)] = entry
        return entry

    def _rename(self, old: str, new: str) -> None:
        self.renamed = {was: new if now == old else now for was, now in self.renamed.items() if was != new}
        self.renamed[old] = new
        for entry in self.entries.values():
            if entry.label == old:
                entry.earlier.add(old)
                entry.label = new


class Journal:
    """One journal file. Writers take turns under a lock, and each first reads what the others have added."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.contents = Contents()
        self._seen = b""
        if self.path.is_dir():
            raise ValueError(f"The journal {self.path} is a folder. Name a file, such as labels.jsonl.")
        self.refresh()

    def refresh(self) -> bool:
        """Read what other writers have added. True if there was any."""
        before = len(self._seen)
        if self.path.exists() and self.path.stat().st_size > before:
            self._take(self.path.read_bytes())
        return len(self._seen) != before

    def append(self, *actions: Action) -> bool:
        """Add actions, all or none, and return once they are on disk. True if another writer had added some."""
        stamp = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "user": _user()}
        lines = b"".join(json.dumps(stamp | action, allow_nan=False).encode() + b"\n" for action in actions)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock", timeout=_LOCK_SECONDS), self.path.open("a+b", buffering=0) as file:
            file.seek(0)
            found, before = file.read(), self._seen
            if not found:  # new, or deleted while in use
                kept, lines = b"", (before or _HEADER) + lines
            else:
                self._take(found)
                kept = self._seen
                lines = (_HEADER if not kept else b"" if kept.endswith(b"\n") else b"\n") + lines
            try:
                if len(kept) < len(found):
                    file.truncate(len(kept))  # a line torn by a crash, which was never shown as saved
                rest = memoryview(lines)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(len(kept))
                raise
        self._take(kept + lines)
        return bool(kept) and len(kept) != len(before)

    def _take(self, data: bytes) -> None:
        """Apply the lines of the file's `data` that are new."""
        if not data.startswith(self._seen):
            self.contents, self._seen = Contents(), b""
        if not self._seen and _HEADER[:-2].startswith(data):
            return
        end = len(self._seen)
        for line in data[end:].splitlines(keepends=True):
            if end == 0:
                _check_header(line, self.path)
            elif line.strip():
                try:
                    self.contents.apply(json.loads(line))
                except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                    if end + len(line) == len(data) and not line.endswith(b"\n"):
                        break
                    number = data.count(b"\n", 0, end) + 1
                    raise ValueError(
                        f"Line {number} of the journal {self.path} is damaged ({type(error).__name__}: {error}). "
                        "Mend or delete that line in a text editor; the other lines hold the other labels."
                    ) from error
            end += len(line)
        self._seen = data[:end]


def is_journal(path: str | os.PathLike[str]) -> bool:
    """Whether a file begins as a journal does, whatever its name."""
    with Path(path).expanduser().open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.readline(200)


def read_cells(path: str | os.PathLike[str], table: AnnData) -> pd.DataFrame:
    """The cells of the journal at `path`, as `match_cells` gives them."""
    if not Path(path).expanduser().exists():
        raise FileNotFoundError(f"There is no journal at {path}.")
    return match_cells(Journal(path).contents, table)


def match_cells(contents: Contents, table: AnnData) -> pd.DataFrame:
    """One row per cell that a journal speaks of.

    ``row`` is its position in `table`, or -1 unless the very same cell is there. ``moved`` is True where another cell
    has its name. ``name``, ``image``, ``sample``, ``x``, ``y`` and ``unit`` say where it was. The other columns are the
    fields of `Entry`.
    """
    entries = list(contents.entries.values())
    rows, moved = cell_identity.find(table, [entry.cell for entry in entries])
    merged: dict[int, dict[str, Any]] = {}
    for i, (entry, row) in enumerate(zip(entries, rows.tolist(), strict=True)):
        slot = row if row >= 0 else -1 - i
        now = {**entry.cell, **vars(entry), "row": row, "moved": moved[i]}
        if (old := merged.get(slot)) is not None:
            now["label"] = entry.label if entry.earlier else old["label"]
            now["earlier"] = entry.earlier | old["earlier"]
            now["excluded"] = old["excluded"] if entry.excluded is None else entry.excluded
            now["audit"], now["round"] = entry.audit or old["audit"], old["round"] or entry.round
        merged[slot] = now
    texts = ["name", "image", "sample", "unit", "label", "earlier", "excluded"]
    kinds = {"row": int, "moved": bool, "x": float, "y": float, "audit": bool, "round": int}
    return pd.DataFrame(list(merged.values()), columns=[*texts, *kinds], dtype=object).astype(kinds)


def _check_header(line: bytes, path: Path) -> None:
    try:
        header = json.loads(line)
        version = int(header["version"]) if header["format"] == FORMAT else None
    except (ValueError, KeyError, TypeError, RecursionError):
        version = None
    if version is None:
        raise ValueError(
            f"{path} is not a fluoroforest journal: its first line should be {_HEADER.decode().strip()}. "
            f"Choose another name for the journal; {named('ff.pp.add_labels')} reads tables of labels."
        )
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The journal {path} has format version {version}, from a newer fluoroforest. "
            f"This one reads up to version {FORMAT_VERSION}: upgrade fluoroforest."
        )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} should be text")
    return value


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
