"""Opening an image of any format, and opening it again later from a note of where it was."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..._imaging.lazy import Channels, LazyArray, Stack
from ..._utils.files import TIFF, is_zarr
from ..._utils.image_kinds import COMPANION, is_imc_text
from ..._utils.messages import named
from ..npz import arrays
from . import imc, numpy_files
from .channel_files import stack_files
from .czi import open_czi
from .image_file import ImageFile
from .masks import Mask
from .microscopes import open_microscope
from .ome_zarr import open_zarr
from .tiff_metadata import open_tiff

_READERS: dict[str, Callable[[Path], Sequence[ImageFile]]] = {
    **dict.fromkeys((*TIFF, COMPANION), open_tiff),
    **dict.fromkeys((".nd2", ".lif"), open_microscope),
    ".czi": open_czi,
    ".mcd": imc.open_mcd,
    ".txt": imc.open_text,
    ".npy": numpy_files.open_npy,
    ".npz": numpy_files.open_npz,
    ".png": numpy_files.open_png,
}


def open_file(path: Path) -> list[ImageFile]:
    """The images in a file of any format."""
    suffix = path.suffix.lower()
    if suffix == ".h5ad" or (suffix == ".txt" and not is_imc_text(path)):
        raise ValueError(f"{path} is a table. Give it as {named('table')}, or open it by ff.io.read_table.")
    if suffix in (".jpg", ".jpeg"):
        raise ValueError(f"{path} is a JPEG picture, which keeps neither ids nor intensities. Give the original TIFF.")
    if not (read := open_zarr if is_zarr(path) else _READERS.get(suffix)):
        raise ValueError(
            f"{path} is not in a format that can be read: TIFF, OME-TIFF, QPTIFF, OME-Zarr, MCD, CZI, ND2, LIF, PNG, "
            ".npy or .npz. Convert it to OME-TIFF, for instance with QuPath or bfconvert."
        )
    return [_noting_origin(image, path, None) for image in read(path)]


def open_channel_files(folder: Path, names: Sequence[str]) -> ImageFile:
    """The image whose channels are these files of a folder."""
    return _noting_origin(stack_files(folder, names), folder, list(names))


def origin_of(array: Any) -> dict[str, Any] | None:
    """What `reopen` needs to return the same array; None if it is in no file."""
    if isinstance(array, zarr.Array) and isinstance(array.store, zarr.storage.LocalStore):
        path = (array.store.root / array.path).absolute()
        return _origin(path, None) | ({"plane": 0, "background": 0} if array.ndim == 2 else {})
    origin = array.origin if isinstance(array, LazyArray) else None
    return (
        origin if origin is None or "fingerprint" in origin else origin | _origin(Path(origin["path"]).absolute(), None)
    )


def reopen(origin: dict[str, Any]) -> Any:
    """The array that `origin` describes."""
    path = Path(origin["path"])
    if origin.get("format") == "npz":
        array = arrays.reopen(origin)
    else:
        scenes = [open_channel_files(path, origin["files"])] if origin["files"] else open_file(path)
        if not (scene := next((scene for scene in scenes if scene.scene == origin.get("scene", 0)), None)):
            raise FileNotFoundError(f"The image that was measured is not a sample of {path}. Read the file again.")
        array = scene.levels[origin.get("level", 0)]
    if "background" in origin:
        return Mask(array, origin["plane"], origin["background"], str(path))
    return Channels(array, origin["channels"]) if "channels" in origin else array


def fingerprint(path: Path, files: Sequence[str] | None) -> str | None:
    """A quick digest that a copy shares and other pixels do not; None if nothing is there."""
    digest = hashlib.sha256()
    try:
        if files or not path.is_dir():
            for file in [path / name for name in files] if files else [path]:
                size = file.stat().st_size
                digest.update(str(size).encode())
                with file.open("rb") as opened:
                    for start in np.linspace(0, max(size - 8192, 0), 3 if files else 16, dtype=np.int64).tolist():
                        opened.seek(start)
                        digest.update(opened.read(8192))
        else:
            for chunk in islice(_chunk_files(path), 8):
                digest.update(f"{chunk.relative_to(path).as_posix()} {fingerprint(chunk, None)}".encode())
    except OSError:
        return None
    return digest.hexdigest()[:16]


def _chunk_files(store: Path) -> Any:
    for folder, subfolders, names in os.walk(store):
        subfolders[:] = sorted(name for name in subfolders if name != "labels")
        yield from (Path(folder, name) for name in sorted(names) if name[0].isdigit() or name.startswith("c."))


def _origin(path: Path, files: list[str] | None) -> dict[str, Any]:
    return {"path": str(path), "files": files, "fingerprint": fingerprint(path, files)}


def _noting_origin(image: ImageFile, path: Path, files: list[str] | None) -> ImageFile:
    origin = _origin(path, files)
    levels = [level if isinstance(level, LazyArray) else Stack([level]) for level in image.levels]
    for i, level in enumerate(levels):
        level.origin = origin | {"scene": image.scene, "level": i}
        if parts := sorted(map(str, set(getattr(level, "files", ())) - {path})):
            level.origin["parts"] = parts
    return replace(image, levels=levels)
