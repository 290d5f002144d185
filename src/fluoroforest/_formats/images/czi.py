"""Zeiss CZI, through czifile: bioio would stitch a whole slide in memory to give one window of it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..._imaging.lazy import LazyArray
from .decoded import check_unchanged, file_version
from .image_file import ImageFile, damaged, in_microns, not_flat


def open_czi(path: Path) -> list[ImageFile]:
    """The scenes of a file, with their tiles stitched."""
    if find_spec("czifile") is None:
        raise ImportError(f"Reading {path.name} needs czifile: pip install czifile")
    with _opened(path) as file:
        header = ElementTree.fromstring(file.metadata())
        scenes = [_Scene(path, key, image) for key, image in sorted(file.scenes.items())]
    names = [channel.get("Name", "") for channel in header.iterfind(".//Image/Dimensions/Channels/Channel")]
    size = in_microns(header.findtext(".//Scaling/Items/Distance[@Id='X']/Value"), "m")
    found = []
    for i, scene in enumerate(scenes):
        if scene.depths:
            raise not_flat(path, ", ".join(scene.depths))
        channels = names if any(names) and len(names) == len(scene.planes) else None
        found.append(ImageFile(path, [scene], channels, size, scene.is_rgb, scene=i))
    return found


class _Scene(LazyArray):
    def __init__(self, path: Path, key: int, image: Any) -> None:
        self.path, self.version, self.key, self.dtype = path, file_version(path), key, image.dtype
        self.depths = [f"{axis} = {n}" for axis, n in image.sizes.items() if axis not in "CYXS" and n > 1]
        self.is_rgb = image.sizes["S"] > 1
        first = image.start[image.dims.index("C")]
        self.planes = [(first + c, sample) for c in range(image.sizes["C"]) for sample in range(image.sizes["S"])]
        self.left, self.top, width, height = image.bbox
        # The file is opened for each read, so all channels are best read at once.
        self.shape, self.chunks = (len(self.planes), height, width), (len(self.planes), 1024, 1024)

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        check_unchanged(self.path, self.version)
        window = np.empty((len(channels), ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        box = (self.left + xs.start, self.top + ys.start, *window.shape[:0:-1])
        with _opened(self.path) as file:
            image = file.scenes[self.key]
            for out, (channel, sample) in zip(window, (self.planes[c] for c in channels), strict=True):
                out[:] = image(C=channel, roi=box).asarray(fillvalue=0)[..., sample].reshape(out.shape)
        return window


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from czifile import CziFile

    try:
        with CziFile(path, squeeze=False) as file:
            yield file
    except (ValueError, LookupError, struct.error, ElementTree.ParseError) as error:
        raise damaged(path, "a CZI", error) from error
