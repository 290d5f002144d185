"""A plane of a file as a mask of cell ids, and the refusal of what is not one."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from skimage.measure import label

from ..._imaging.lazy import LazyArray, block_shape, windows
from ..._utils.messages import log, named
from .image_file import ImageFile

_CHECKED_WINDOWS = 4
_RGB = "rgb"
"""In place of a plane: the id is 65,536 R + 256 G + B, as QuPath saves more than 255 labels."""


class Mask(LazyArray):
    """One plane of an image, or with no `plane` a (y, x) array, as integer ids with 0 for the `background`."""

    def __init__(self, image: Any, plane: int | str | None, background: int, source: str) -> None:
        self.image, self.plane, self.background, self.source = image, plane, background, source
        self.shape, self.chunks = image.shape[-2:], block_shape(image)
        stored = np.dtype(np.uint32 if plane == _RGB else image.dtype)
        whole = stored if stored.kind in "iu" else np.dtype(np.int64 if stored.itemsize == 8 else np.int32)
        self.dtype = whole.newbyteorder("=")
        if plane is not None and (origin := getattr(image, "origin", None)):
            self.origin = origin | {"plane": plane, "background": background}

    def read(self, ys: slice, xs: slice) -> np.ndarray:
        """The ids of a window."""
        if self.plane == _RGB:
            red, green, blue = np.asarray(self.image[:3, ys, xs], np.uint32)
            values = red << 16 | green << 8 | blue
        else:
            values = np.asarray(self.image[ys, xs] if self.plane is None else self.image[self.plane, ys, xs])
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
                f"{named('background', lowest)}. If the ids overflowed, save the mask again with 32 bits."
            )
        return ids


def as_mask(file: ImageFile, background: int = 0, page: int | None = None) -> Mask:
    """The mask in a file. A few windows are checked now, and the others as they are read."""
    mask = Mask(file.levels[0], _plane(file, page), background, str(file.path))
    everywhere = list(windows(mask, 1024))
    step = max(1, len(everywhere) // _CHECKED_WINDOWS)
    sampled = (mask[window] for window in islice(everywhere, step // 2, None, step))
    (_check_packed_ids if mask.plane == _RGB else _check_one_patch_each)(max(sampled, key=np.count_nonzero), file)
    return mask


def _plane(file: ImageFile, page: int | None) -> int | str:
    if page is not None:
        if page not in range(file.n_channels):
            raise ValueError(
                f"{named('mask_page', page)} is not in {file.path}, whose pages are 0 to {file.n_channels - 1}."
            )
        return page
    if file.n_channels == 1:
        return 0
    if file.channels is not None and "Nucleus" in file.channels:  # inForm, whose other maps are not whole cells
        log.info("Taking the nuclei of %s as its cells.", file.path)
        return list(file.channels).index("Nucleus")
    if file.is_rgb:
        if file.levels[0].dtype != np.uint8:
            raise _is_a_picture(file)
        return _RGB
    raise ValueError(
        f"{file.path} has {file.n_channels} planes, where a mask has one. It may be an image, a probability map or a "
        f"Z-stack. If one of its pages holds the cell ids, choose it with {named('mask_page')}, counting from 0."
    )


def _is_a_picture(file: ImageFile) -> ValueError:
    return ValueError(
        f"{file.path} is an RGB picture or probability map, not a mask. "
        "Give the label image, in which each cell's pixels hold its id."
    )


def _check_packed_ids(ids: np.ndarray, file: ImageFile) -> None:
    """A drawing of a mask reuses its colours, which would join cells. A photograph has hardly two pixels alike."""
    patches = label(ids)
    areas = np.bincount(patches.ravel())[1:]
    cells = np.flatnonzero(areas > 4) + 1
    colours = pd.unique(ids[np.isin(patches, cells)])
    if len(cells) <= len(areas) / 2 or len(cells) > 1.1 * len(colours):
        raise _is_a_picture(file)


def _check_one_patch_each(ids: np.ndarray, file: ImageFile) -> None:
    """In a mask a value fills a patch or two. In a binary mask, an image or a probability map, it recurs all over."""
    values = pd.unique(ids.ravel())
    n_values, stored = np.count_nonzero(values), np.dtype(file.levels[0].dtype)
    if n_values > 1 and stored.kind in "iu" and stored.itemsize > 2:  # only label images are saved so
        return
    n_patches = label(ids, return_num=True)[1]
    # With 16 bits, values may hardly recur, but each patch is then a pixel or two.
    if n_patches <= min(5 * n_values + 3, max(ids.size / 4, 200)):
        return
    if n_values == 1:
        raise ValueError(
            f"{file.path} is a binary mask: all its objects have the value {values[values != 0][0]}, and would be one "
            "cell. Give each an id of its own, for instance with skimage.measure.label."
        )
    raise ValueError(
        f"{file.path} is not a mask: {n_values:,} values are scattered over {n_patches:,} patches, as in a probability "
        "map or an image. Give the label image, in which each cell's pixels hold its id."
    )
