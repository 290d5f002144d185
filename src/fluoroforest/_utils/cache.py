"""Arrays kept on disk from one command to the next. Losing any of them costs only time."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import platformdirs

from .files import replacing
from .messages import log

MOST_BYTES = 10 * 10**9

#: Commands turn it on. A call from Python never writes to disk unasked.
setting = SimpleNamespace(on=False)


def folder() -> Path:
    """Where the arrays are kept."""
    return Path(os.environ.get("FLUOROFOREST_CACHE") or platformdirs.user_cache_dir("fluoroforest")).expanduser()


def digest(description: object) -> str:
    """The key of a result, from all that it depends on."""
    return hashlib.sha256(
        json.dumps([version("fluoroforest"), description], sort_keys=True, default=str).encode()
    ).hexdigest()


def entries() -> dict[Path, os.stat_result]:
    """The files, the longest unused first."""
    found = {}
    for path in folder().glob(f"{'[0-9a-f]' * 64}.npz"):
        with suppress(OSError):  # another command may be removing it
            found[path] = path.stat()
    return dict(sorted(found.items(), key=lambda entry: entry[1].st_mtime))


def load(key: str) -> dict[str, np.ndarray] | None:
    """The arrays, if they are there and their checksums hold."""
    path = folder() / f"{key}.npz"
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            found = dict(arrays)
    except OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile:
        return None
    with suppress(OSError):
        path.touch()
    return found


def store(key: str, arrays: Mapping[str, Any]) -> None:
    """Keep arrays, and drop the longest unused ones beyond the limit."""
    try:
        folder().mkdir(0o700 if os.name == "posix" else 0o777, parents=True, exist_ok=True)
        with replacing(folder() / f"{key}.npz") as new:
            np.savez(new, allow_pickle=False, **arrays)
        sizes = {path: stat.st_size for path, stat in entries().items()}
        excess = sum(sizes.values()) - MOST_BYTES
        for path, size in sizes.items():
            if excess > 0:
                path.unlink(missing_ok=True)
            excess -= size
    except OSError as error:
        log.info("This result is not kept for the next command: %s. Set FLUOROFOREST_CACHE to another folder.", error)
