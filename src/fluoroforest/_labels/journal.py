"""The record of labels on disk: JSON lines that are only ever appended. docs/stored.md describes the format."""

import errno
import getpass
import json
import os
import re
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
from anndata import AnnData
from filelock import FileLock, SoftFileLock

from .._utils.input_kinds import JOURNAL_FORMAT
from .._utils.input_kinds import is_journal as is_journal
from .._utils.messages import named
from .journal_contents import Action, Contents, match_cells

FORMAT = JOURNAL_FORMAT
FORMAT_VERSION = 2

_HEADER = json.dumps({"format": FORMAT, "version": FORMAT_VERSION}).encode() + b"\n"
_FIRST_VERSION = re.compile(rb'[^\n]*"version"\s*:\s*"?(1)\b')
_LOCK_SECONDS = 10


class Journal:
    """One journal file. Writers take turns under a lock, and each first reads what the others have added.

    It is opened for one question, the types or a `state`, and signs what it appends with that and the `annotator`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        annotator: str | None = None,
        state: str | None = None,
        read_only: bool = False,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self.annotator, self.state, self.read_only = annotator, state, read_only
        self.contents = Contents(state)
        self._seen = b""
        if self.path.is_dir():
            raise ValueError(f"The journal {self.path} is a folder. Name a file, such as labels.jsonl.")
        if read_only and not self.path.exists():
            raise FileNotFoundError(f"There is no journal at {self.path} to look at.")
        self.refresh()

    def refresh(self) -> bool:
        """Read what other writers have added. True if there was any."""
        before = len(self._seen)
        if self.path.exists() and self.path.stat().st_size > before:
            self._take(self.path.read_bytes())
        return len(self._seen) != before

    def append(self, *actions: Action) -> bool:
        """Add actions, all or none, and return once they are on disk. True if another writer had added some."""
        if self.read_only:
            raise ValueError("This viewer is read-only, so nothing was changed.")
        stamp = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "user": _user()}
        stamp |= {name: text for name, text in (("annotator", self.annotator), ("state", self.state)) if text}
        lines = b"".join(json.dumps(stamp | action, allow_nan=False).encode() + b"\n" for action in actions)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(self.path), self.path.open("a+b", buffering=0) as file:
            file.seek(0)
            found, before = file.read(), self._seen
            if old := _FIRST_VERSION.match(found):
                self._take(found)  # a file that is refused must stay as it is
                found = self._upgrade(found, old.start(1))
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

    def _upgrade(self, data: bytes, at: int) -> bytes:
        """Raise the version, so that an older release refuses the file and does not mix up readers and states."""
        digit = str(FORMAT_VERSION).encode()
        with self.path.open("r+b", buffering=0) as file:  # one byte in place, which no crash can tear
            file.seek(at)
            file.write(digit)
            os.fsync(file.fileno())
        return data[:at] + digit + data[at + 1 :]

    def _take(self, data: bytes) -> None:
        """Apply the lines of the file's `data` that are new."""
        if not data.startswith(self._seen):
            self.contents, self._seen = Contents(self.state), b""
        if not self._seen and _HEADER[:-2].startswith(data.removesuffix(b"1")):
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


def read_cells(path: str | os.PathLike[str], table: AnnData, state: str | None = None) -> pd.DataFrame:
    """The cells of the journal at `path`, as `match_cells` gives them."""
    if not Path(path).expanduser().exists():
        raise FileNotFoundError(f"There is no journal at {path}.")
    return match_cells(Journal(path, state=state).contents, table)


def _locked(path: Path) -> AbstractContextManager[object]:
    """Hold the lock of a journal. Some network disks have no `flock`, and there a file's presence is the lock."""
    try:
        return FileLock(f"{path}.lock", timeout=_LOCK_SECONDS).acquire()
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return SoftFileLock(f"{path}.busy", timeout=_LOCK_SECONDS).acquire()


def _check_header(line: bytes, path: Path) -> None:
    try:
        header = json.loads(line)
        version = int(header["version"]) if header["format"] == FORMAT else None
    except ValueError, KeyError, TypeError, RecursionError:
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


def _user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return ""
