"""Images that are bare arrays: in memory, or in a ``.npy``, ``.npz`` or PNG."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from ..._imaging.lazy import Stack
from ..npz.arrays import Member, NpzArray, open_archive
from .image_file import ImageFile, damaged


def from_array(array: Any, source: Path | str) -> ImageFile:
    """An array (y, x) or (channel, y, x) as an image. A last axis that is by far the shortest is the channels."""
    if array.ndim > 3:  # such as Mesmer's (1, y, x, 1)
        array = array.squeeze()
    channels_last = _has_channels_last(array.shape, array.dtype, source)
    planes = array[None] if array.ndim == 2 else array.transpose(2, 0, 1) if channels_last else array
    return ImageFile(source, [planes], is_rgb=channels_last and len(planes) in (3, 4))


def open_npy(path: Path) -> list[ImageFile]:
    """The array of a file, mapped and not read."""
    try:
        return [from_array(np.load(path, mmap_mode="r", allow_pickle=False).squeeze(), path)]
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a plain array of pixels ({error}). Save it as a TIFF.") from error


def open_npz(path: Path) -> list[ImageFile]:
    """The only array of an archive."""
    with open_archive(path) as archive:
        names = [Path(name).stem for name in archive.namelist()]
    if len(names) != 1:
        raise ValueError(f"{path} has {len(names)} arrays, where an image has one. Read X and y with ff.io.read_npz.")
    member = Member.find(path, names[0])
    shape = tuple(size for size in member.shape if size != 1)
    if _has_channels_last(shape, member.dtype, path):
        return [ImageFile(path, [NpzArray(member, (1, *shape), 0)])]
    batch = (*(1, *shape)[-3:], 1)
    return [ImageFile(path, [Stack([NpzArray(member, batch, plane) for plane in range(batch[0])])])]


def open_png(path: Path) -> list[ImageFile]:
    """The pixels of a picture. Where it has a palette, they are its indices, which is how QuPath saves few ids."""
    try:
        with PngImagePlugin.PngImageFile(path) as file:
            pixels = np.asarray(file) if file.mode == "P" else imagecodecs.png_decode(path.read_bytes())
    except (RuntimeError, ValueError, SyntaxError, OSError) as error:
        raise damaged(path, "a PNG", error) from error
    return [from_array(pixels, path)]


def _has_channels_last(shape: tuple[int, ...], dtype: np.dtype, source: Path | str) -> bool:
    if len(shape) not in (2, 3) or dtype.kind not in "biuf" or 0 in shape:
        raise ValueError(f"{source} has shape {shape} and type {dtype}. Give numbers as (channel, y, x).")
    return len(shape) == 3 and shape[2] < min(*shape[:2], 129)
