"""All-or-nothing writing of a file or a folder."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
