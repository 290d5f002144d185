"""Zoomed-out views of a slide, from the coarsest level of its pyramid that will do."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from .._utils.parallel import thread_map
from .lazy import window_shape
from .slide import Slide

_PIXELS_PER_READ = 8 * 1024**2


def step_to_fit(side: int, most: int) -> int:
    """The least power of two that shrinks `side` pixels to `most`."""
    return 2 ** max(0, int(np.ceil(np.log2(side / most))))


def read_shrunk(slide: Slide, channels: list[int], box: Sequence[int], step: int) -> np.ndarray:
    """The `box` (left, top, width, height, in units of `step` pixels) as finite floats, each the mean of `step`²."""
    left, top, width, height = box
    if step == 1:
        return _finite(slide.read(slice(top, top + height), slice(left, left + width), channels))
    factors = [slide.shape[1] / level.shape[2] for level in slide.levels]
    level = max(i for i, factor in enumerate(factors) if factor <= 1.05 * step)
    return block_means(slide.levels[level], channels, box, step / factors[level])


def block_means(image: Any, channels: list[int], box: Sequence[int], step: float) -> np.ndarray:
    """The same of one array, read a few stored blocks at a time so that a slide never fills memory."""
    left, top, width, height = box
    result = np.zeros((len(channels), height, width), np.float32)
    down, across = window_shape(image, int((_PIXELS_PER_READ / len(channels)) ** 0.5))

    def fill(piece: tuple[Any, ...]) -> None:
        (rows, ys, tops), (columns, xs, lefts) = piece
        pixels = _finite(np.asarray(image[channels, ys, xs]))
        for axis, starts in ((2, lefts), (1, tops)):
            sizes = np.diff(starts, append=pixels.shape[axis]).clip(1).astype(np.float32)
            pixels = np.add.reduceat(pixels, starts, axis) / (sizes if axis == 2 else sizes[:, None])
        result[:, rows, columns] = pixels

    runs = _runs(top, height, step, image.shape[1], down), _runs(left, width, step, image.shape[2], across)
    list(thread_map(fill, product(*runs)))
    return result


def _runs(first: int, n: int, step: float, size: int, block: int) -> list[tuple[slice, slice, np.ndarray]]:
    """Along one axis, for each block: the results that begin in it, their pixels, and where each begins among those."""
    edges = np.round((first + np.arange(n + 1)) * step).astype(int)
    limits = np.append(np.arange(0, size, block), size)
    cuts = np.searchsorted(edges[:-1], limits)
    return [
        (slice(a, b), slice(edges[a], min(max(edges[b], edges[b - 1] + 1), limit)), edges[a:b] - edges[a])
        for a, b, limit in zip(cuts[:-1], cuts[1:], limits[1:], strict=True)
        if a < b
    ]


def _finite(pixels: np.ndarray) -> np.ndarray:
    floats = pixels.astype(np.float32)
    return np.nan_to_num(floats, copy=False, posinf=0, neginf=0) if pixels.dtype.kind == "f" else floats
