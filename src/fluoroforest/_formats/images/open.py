"""Opening an image of any format, and opening it again later from a note of where it was."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import zarr

from ..._imaging.lazy import Channels, LazyArray, Stack
from ..._utils.messages import listed, named
from ..npz import arrays
from .image_file import ImageFile
from .masks import Mask
from .ome_zarr import is_zarr, open_zarr
from .tiff_metadata import open_tiff

TIFF = (".tif", ".tiff", ".qptiff", ".btf", ".tf8")
IN_MEMORY = (".png", ".npy", ".jpg", ".jpeg")


def open_file(path: Path) -> list[ImageFile]:
    """The images in a TIFF, an OME-Zarr, a picture or a numpy file."""
    if is_zarr(path):
        found: Sequence[ImageFile] = open_zarr(path)
    elif path.suffix.lower() in IN_MEMORY:
        found = [_load(path)]
    elif path.suffix.lower() in TIFF:
        found = open_tiff(path)
    elif path.suffix.lower() == ".h5ad":
        raise ValueError(
            f"{path} is a table. Give it as {named('table')}, or open it with its images by ff.io.read_table."
        )
    else:
        raise ValueError(
            f"{path} is not in a format that can be read: TIFF, OME-TIFF, QPTIFF, OME-Zarr, PNG or .npy. "
            "Convert it to OME-TIFF, for instance with QuPath or bfconvert."
        )
    return [_noting_origin(image, path, None) for image in found]


def open_channel_files(folder: Path, names: Sequence[str]) -> ImageFile:
    """The image whose channels are these files of a folder. Its channels have the files' names."""
    parts = [open_tiff(folder / name)[0] for name in names]
    if odd := [name for name, part in zip(names, parts, strict=True) if part.shape != parts[0].shape]:
        raise ValueError(
            f"The files in {folder} are taken for the channels of one image, but {listed(odd, 4)} differ in shape from "
            f"{names[0]}, which has {parts[0].shape}. If they are separate images, give a list of their paths."
        )
    levels = [
        Stack(level)
        for level in zip(*(part.levels for part in parts), strict=False)
        if len({array.shape for array in level}) == 1
    ]
    return _noting_origin(ImageFile(folder, levels, names, parts[0].pixel_size), folder, list(names))


def from_array(array: Any, source: Path | str) -> ImageFile:
    """An array (y, x) or (channel, y, x) as an image. A last axis that is by far the shortest is the channels."""
    if array.ndim > 3:  # such as Mesmer's (1, y, x, 1)
        array = array.squeeze()
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"{source} has shape {array.shape} and type {array.dtype}. Give numbers as (channel, y, x).")
    channels_last = array.ndim == 3 and array.shape[2] < min(*array.shape[:2], 129)
    planes = array[None] if array.ndim == 2 else array.transpose(2, 0, 1) if channels_last else array
    return ImageFile(source, [planes], is_rgb=channels_last and len(planes) in (3, 4))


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
        array = scenes[origin.get("scene", 0)].levels[origin.get("level", 0)]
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
    return replace(image, levels=levels)


def _load(path: Path) -> ImageFile:
    if path.suffix.lower() == ".npy":
        try:
            return from_array(np.load(path, mmap_mode="r", allow_pickle=False).squeeze(), path)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} is not a plain array of pixels ({error}). Save it as a TIFF.") from error
    if path.suffix.lower() != ".png":
        raise ValueError(f"{path} is a JPEG picture, which keeps neither ids nor intensities. Give the original TIFF.")
    try:
        return from_array(imagecodecs.png_decode(path.read_bytes()), path)
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, truncated or not a PNG ({error}). Copy or export it again.") from error
