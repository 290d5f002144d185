"""One image from a file for each channel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._imaging.lazy import Padded, Stack
from ..._utils.messages import listed
from .image_file import ImageFile
from .tiff_metadata import open_tiff

# Aligning cycles trims each by its drift. Planes that differ by more are not of one image.
_MOST_DRIFT, _MOST_DRIFT_SHARE = 8, 0.02


def stack_files(folder: Path, names: Sequence[str]) -> ImageFile:
    """The image whose channels are these files, under their names. Planes a little smaller are padded with 0."""
    parts = [open_tiff(folder / name)[0] for name in names]
    shapes = np.array([part.shape for part in parts])
    drift = np.maximum(_MOST_DRIFT, _MOST_DRIFT_SHARE * shapes[0])
    if odd := [name for name, shape in zip(names, shapes, strict=True) if (abs(shape - shapes[0]) > drift).any()]:
        raise ValueError(
            f"The files in {folder} are taken for the channels of one image, but {listed(odd, 4)} differ in shape from "
            f"{names[0]}, which has {parts[0].shape}. If they are separate images, give a list of their paths."
        )
    corners = np.array([part.corner for part in parts])
    corners -= corners.min(axis=0)
    if (shapes == shapes[0]).all() or (corners > drift).any():
        corners[:] = 0
    levels = []
    for level in zip(*(part.levels for part in parts), strict=False):
        factors = {round(part.shape[1] / array.shape[2]) for part, array in zip(parts, level, strict=True)}
        if len(factors) == 1:
            levels.append(_stacked(level, corners // factors.pop()))
    placed = {part.shape: tuple(corner) for part, corner in zip(parts[::-1], corners[::-1].tolist(), strict=True)}
    return ImageFile(folder, levels, names, parts[0].pixel_size, plane_corners=placed)


def _stacked(planes: Sequence[Any], corners: np.ndarray) -> Stack:
    shape = tuple((corners + [plane.shape[1:] for plane in planes]).max(axis=0).tolist())
    placed = zip(planes, corners.tolist(), strict=True)
    return Stack([plane if plane.shape[1:] == shape else Padded(plane, corner, shape) for plane, corner in placed])
