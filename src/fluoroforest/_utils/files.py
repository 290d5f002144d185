"""Kinds of files, and all-or-nothing writing of a file or a folder."""

import atexit
import os
import platform
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from .messages import listed

TIFF = (".tif", ".tiff", ".qptiff", ".btf", ".tf8")
SAVED_TABLES = (".h5ad", ".zarr")
OUTPUTS = (*SAVED_TABLES, ".csv", ".geojson")

_STAGE = ".fluoroforest-"
_OUR_STAGE = f"{_STAGE}{zlib.crc32(platform.node().encode()):08x}-"


def existing(path: str | os.PathLike[str], folder_too: bool = False) -> Path:
    """The path of a file that is there, with ``~`` expanded."""
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"There is no file {'or folder ' * folder_too}{found}.")
    if found.is_dir() and not folder_too:
        raise FileNotFoundError(f"{found} is a folder, not a file.")
    return found


def is_zarr(path: Path) -> bool:
    """Whether a folder is a zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Each path under its stem, or under its folder's name and its stem if stems repeat."""
    stems = [
        path.name if path.is_dir() and not is_zarr(path) else re.sub(r"(?i)\.(ome|csv|tsv|txt)$", "", path.stem)
        for path in paths
    ]
    for names in (stems, [f"{path.absolute().parent.name}_{stem}" for path, stem in zip(paths, stems, strict=True)]):
        if len({name.casefold() for name in names}) == len(names):
            return dict(zip(names, paths, strict=True))
    raise ValueError(f"Several inputs have the same name and folder name: {listed(names)}. Rename them.")


def identity(path: Path) -> list[object]:
    """What changes whenever a file, or any file in a folder, is changed, replaced or removed."""
    found: list[object] = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            stat = file.stat()
            found.append([str(file.relative_to(path)), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return found


#: The tables of text that this process has read, whose values may now be nowhere else.
tables_read: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a place to write, of the same name, that takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    with replacing_all(target.parent, [target.name]) as folder:
        yield folder / target.name


@contextmanager
def replacing_all(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a folder in which to write `names`. They take their places in `folder` only if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    clear_leftovers(folder, names[0])
    stage = folder / f"{_OUR_STAGE}{uuid.uuid4().hex[:8]}"
    stage.mkdir(0o700 if os.name == "posix" else 0o777)  # on Windows, the finished file would keep that restriction
    lock = FileLock(stage / "lock")
    try:
        with suppress(OSError, NotImplementedError):  # not every file system has locks
            lock.acquire(timeout=0)
        for part in ("old", "new"):
            (stage / part).mkdir()
        yield stage / "new"
        for name in names:
            new, target = stage / "new" / name, folder / name
            if target.exists():
                shutil.copymode(target, new)
            if new.is_dir() and target.is_dir():
                target.rename(stage / "old" / name)  # a folder cannot be renamed over another
            new.replace(target)
    except BaseException:
        atexit.register(shutil.rmtree, stage, ignore_errors=True)  # zarr's threads write on after Ctrl-C
        raise
    finally:
        _put_back(stage)
        lock.release()
        shutil.rmtree(stage, ignore_errors=True)


def clear_leftovers(folder: Path, name: str | None = None) -> None:
    """Remove what killed writes left in a folder. Another machine's lock may not show, so only its write of `name`."""
    for stage in folder.glob(f"{_STAGE}*"):
        with suppress(OSError, NotImplementedError):
            if (stage / "new").is_dir() and (
                stage.name.startswith(_OUR_STAGE) or (name and (stage / "new" / name).exists())
            ):
                with FileLock(stage / "lock", timeout=0):  # free only if its writer is dead
                    _put_back(stage)
                shutil.rmtree(stage)


def _put_back(stage: Path) -> None:
    """Restore a folder that a write had moved aside and not yet replaced."""
    for old in stage.glob("old/*"):
        if not (stage.parent / old.name).exists():
            old.rename(stage.parent / old.name)
