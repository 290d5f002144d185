"""Kinds of files, and all-or-nothing writing of a file or a folder."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

TIFF = (".tif", ".tiff", ".qptiff", ".btf", ".tf8")
SAVED_TABLES = (".h5ad", ".zarr")
OUTPUTS = (*SAVED_TABLES, ".csv", ".geojson")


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
    for names in ([path.stem for path in paths], [f"{path.parent.name}_{path.stem}" for path in paths]):
        if len(set(names)) == len(names):
            return dict(zip(names, paths, strict=True))
    raise ValueError(f"Several inputs have the same name and folder name: {', '.join(names)}. Rename them.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a place to write, of the same name, that takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".fluoroforest-", dir=target.parent))
    new, old = stage / target.name, stage / f"{target.name}.old"
    try:
        yield new
        if target.exists():
            shutil.copymode(target, new)
        if new.is_dir() and target.is_dir():
            target.rename(old)  # a folder cannot be renamed over another
        new.replace(target)
    except BaseException:
        atexit.register(shutil.rmtree, stage, ignore_errors=True)  # zarr's threads write on after Ctrl-C
        raise
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(stage, ignore_errors=True)
