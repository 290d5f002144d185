"""A plane of a file as a mask of cell ids, and the refusal of what is not one."""

from itertools import islice
from typing import Any

import numpy as np

from .._messages import log
from .image_file import ImageFile
from .lazy import LazyArray, block_shape, windows

_CHECKED_WINDOWS = 4


class Mask(LazyArray):
    """One plane of an image as integer ids, with 0 for the `background`."""

    def __init__(self, image: Any, plane: int, background: int, source: str) -> None:
        self.image, self.plane, self.background, self.source = image, plane, background, source
        self.shape, self.chunks = image.shape[1:], block_shape(image)
        stored = np.dtype(image.dtype)
        whole = stored if stored.kind in "iu" else np.dtype(np.int64 if stored.itemsize == 8 else np.int32)
        self.dtype = whole.newbyteorder("=")
        if origin := getattr(image, "origin", None):
            self.origin = origin | {"plane": plane, "background": background}

    def read(self, ys: slice, xs: slice) -> np.ndarray:
        """The ids of a window."""
        values = np.asarray(self.image[self.plane, ys, xs])
        if self.background:
            values = np.where(values == self.background, 0, values)
        with np.errstate(invalid="ignore"):
            ids = values.astype(self.dtype, copy=False)
        if values.dtype.kind == "f" and (odd := values[ids != values]).size:
            raise ValueError(
                f"{self.source} is not a mask: it holds {odd[0]:.4g}, where cell ids are whole numbers. "
                "It may be a probability map or an image. Give the label image that the segmentation made."
            )
        if ids.dtype.kind == "i" and (lowest := ids.min()) < 0:
            raise ValueError(
                f"The mask {self.source} has the negative id {lowest}. If that is the background, give "
                f"background={lowest}. If the ids overflowed, save the mask again with 32 bits."
            )
        return ids


def as_mask(file: ImageFile, background: int = 0, page: int | None = None) -> Mask:
    """The mask in a file. A few windows are checked now, and the others as they are read."""
    mask = Mask(file.levels[0], _plane(file, page), background, str(file.path))
    everywhere = list(windows(mask, 1024))
    step = max(1, len(everywhere) // _CHECKED_WINDOWS)
    for window in islice(everywhere, step // 2, None, step):
        _check_not_a_picture(mask[window], file)
    return mask


def _plane(file: ImageFile, page: int | None) -> int:
    if page is not None:
        if page not in range(file.n_channels):
            raise ValueError(f"mask_page={page} is not in {file.path}, whose pages are 0 to {file.n_channels - 1}.")
        return page
    if file.n_channels == 1:
        return 0
    if file.channels is not None and "Nucleus" in file.channels:  # inForm, whose other maps are not whole cells
        log.info("Taking the nuclei of %s as its cells.", file.path)
        return list(file.channels).index("Nucleus")
    if file.is_rgb:
        raise ValueError(
            f"{file.path} is an RGB picture or probability map, not a mask. "
            "Give the label image, in which each cell's pixels hold its id."
        )
    raise ValueError(
        f"{file.path} has {file.n_channels} planes, where a mask has one. It may be an image, a probability map or a "
        "Z-stack. If one of its pages holds the cell ids, choose it with mask_page=, counting from 0."
    )


def _check_not_a_picture(ids: np.ndarray, file: ImageFile) -> None:
    """In a mask a value fills one patch. In a probability map saved as integers, the same few recur all over."""
    alone = ids[1:-1, 1:-1] != 0
    n_filled = alone.sum()
    for neighbour in (ids[:-2, 1:-1], ids[2:, 1:-1], ids[1:-1, :-2], ids[1:-1, 2:]):
        alone &= ids[1:-1, 1:-1] != neighbour
    if alone.sum() > max(0.25 * n_filled, 500) and alone.sum() > 2 * len(np.unique(ids[1:-1, 1:-1][alone])):
        raise ValueError(
            f"{file.path} is not a mask: its values change from pixel to pixel, as in a probability map or an image. "
            "Give the label image, in which each cell's pixels hold its id."
        )
