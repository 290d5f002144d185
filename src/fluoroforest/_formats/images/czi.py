"""Zeiss CZI, through Zeiss's own library: bioio would stitch a whole slide in memory to give one window of it."""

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

_TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4", "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}


def open_czi(path: Path) -> list[ImageFile]:
    """The scenes of a file, with their tiles stitched."""
    if find_spec("pylibCZIrw") is None:
        raise ImportError(f"Reading {path.name} needs pylibCZIrw: pip install pylibCZIrw")
    with _opened(path) as file:
        bounds, kinds = file.total_bounding_box_no_pyramid, file.pixel_types
        boxes = file.scenes_bounding_rectangle_no_pyramid or {None: file.total_bounding_rectangle_no_pyramid}
        header = ElementTree.fromstring(file.raw_metadata)
        dtype = np.result_type(*(_TYPES[kind] for kind in kinds.values()))
    if deep := [f"{axis} = {b - a}" for axis, (a, b) in bounds.items() if axis not in "CYX" and b - a > 1]:
        raise not_flat(path, ", ".join(deep))
    is_rgb = any(kind.startswith("Bgr") for kind in kinds.values())
    planes = [(c, sample) for c, kind in kinds.items() for sample in ((2, 1, 0) if kind.startswith("Bgr") else (0,))]
    names = [channel.get("Name", "") for channel in header.iterfind(".//Image/Dimensions/Channels/Channel")]
    channels = names if any(names) and len(names) == len(planes) else None
    size = in_microns(header.findtext(".//Scaling/Items/Distance[@Id='X']/Value"), "m")
    return [
        ImageFile(path, [_Scene(path, scene, tuple(boxes[scene]), planes, dtype)], channels, size, is_rgb, scene=i)
        for i, scene in enumerate(sorted(boxes))
    ]


class _Scene(LazyArray):
    def __init__(self, path: Path, scene: int | None, box: Any, planes: list[tuple[int, int]], dtype: np.dtype) -> None:
        self.path, self.version, self.scene, self.planes, self.dtype = path, file_version(path), scene, planes, dtype
        self.left, self.top, width, height = box
        # The file is opened for each read, so all channels are best read at once.
        self.shape, self.chunks = (len(planes), height, width), (len(planes), 1024, 1024)

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        check_unchanged(self.path, self.version)
        window = np.empty((len(channels), ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        box = (self.left + xs.start, self.top + ys.start, *window.shape[:0:-1])
        with _opened(self.path) as file:
            for out, (channel, sample) in zip(window, (self.planes[c] for c in channels), strict=True):
                out[:] = file.read(roi=box, plane={"C": channel}, scene=self.scene)[..., sample]
        return window


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from pylibCZIrw import czi

    try:
        with czi.open_czi(str(path)) as file:
            yield file
    except (RuntimeError, LookupError, ElementTree.ParseError) as error:
        raise damaged(path, "a CZI", error) from error
