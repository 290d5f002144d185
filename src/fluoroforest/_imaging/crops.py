"""Square views centred on cells."""

from collections.abc import Sequence

import numpy as np

from .slide import Slide

_NEIGHBOURHOOD = 512


def neighbourhoods(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The positions of cells that lie close enough to be cut from one window, group by group, from the top down."""
    _, group = np.unique(np.column_stack([y, x]) // _NEIGHBOURHOOD, axis=0, return_inverse=True)
    return np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(np.bincount(group.ravel()))[:-1])


def cut(
    slide: Slide, x: np.ndarray, y: np.ndarray, mask_ids: np.ndarray, size: int, channels: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (cell, channel, y, x) and each cell's own mask (cell, y, x), with its centre at ``size // 2``."""
    tops, lefts = (np.rint(centre).astype(int) - size // 2 for centre in (y, x))
    top, left = int(tops.min()), int(lefts.min())
    window = slice(top, int(tops.max()) + size), slice(left, int(lefts.max()) + size)
    pixels = slide.read(*window, channels)
    ids = np.zeros(pixels.shape[1:], np.uint8) if slide.mask is None else slide.read_mask(*window)
    views = [np.s_[..., row : row + size, col : col + size] for row, col in zip(tops - top, lefts - left, strict=True)]
    masks = np.stack([ids[view] for view in views])
    return np.stack([pixels[view] for view in views]), (masks == mask_ids[:, None, None]) & (masks != 0)
