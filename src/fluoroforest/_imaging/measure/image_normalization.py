"""Normalising an image a tile at a time, with the result that the whole image would give."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..._utils.messages import progress
from ..._utils.parallel import kernel, run_tasks
from ..tiles import Tile, channels_per_task, image_window, reading_grid

METHODS = ("percentile", "clahe")

_CEILING = 99.9
_SAMPLED_PIXELS = 1 << 20
_BLOCK = 128
_BINS = 256
_CLIP_LIMIT = 0.01


def sample_pixels(image: Any, channels: Sequence[int], n_jobs: int | None = None) -> list[np.ndarray]:
    """For each channel, its positive values on a regular grid of at most a million pixels."""
    stride = int(np.ceil(np.sqrt(image.shape[1] * image.shape[2] / _SAMPLED_PIXELS)))
    parts = [(tile, group) for tile in reading_grid(image) for group in channels_per_task(image, channels, tile)]
    tasks = (
        (image_window(image, group, tile), -tile.ys.start % stride, -tile.xs.start % stride, stride)
        for tile, group in parts
    )
    results = progress(run_tasks(_sample, tasks, n_jobs), "Sampling intensities", len(parts))
    samples = list(chain.from_iterable(results))
    return [np.concatenate(samples[i :: len(channels)]) for i in range(len(channels))]


def ceilings(image: Any, channels: Sequence[int], n_jobs: int | None = None) -> list[float]:
    """For each channel, the value that counts as full brightness. Hot pixels lie above it."""
    return [float(np.percentile(v, _CEILING)) if len(v) else 1.0 for v in sample_pixels(image, channels, n_jobs)]


def context(method: str | None, tile: Tile, shape: tuple[int, int]) -> Tile:
    """The pixels that it takes to normalise a tile."""
    if method != "clahe":
        return tile
    reach = tile.grown(_BLOCK // 2, shape)
    return Tile(
        *(
            slice(s.start - s.start % _BLOCK, min(s.stop + -s.stop % _BLOCK, n))
            for s, n in zip(reach, shape, strict=True)
        )
    )


def normalized(plane: np.ndarray, method: str, ceiling: float) -> np.ndarray:
    """One channel of a tile's `context`, between 0 and 1."""
    scaled = np.divide(plane, ceiling, dtype=np.float32)
    np.clip(scaled, 0, 1, out=scaled)
    return _equalize(np.ascontiguousarray(scaled)) if method == "clahe" else scaled


def _sample(planes: Any, top: int, left: int, stride: int) -> list[np.ndarray]:
    picked = (plane[top::stride, left::stride] for plane in planes)
    return [values[(values > 0) & np.isfinite(values)].astype(np.float32) for values in picked]


def _equalize(image: np.ndarray) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation. Zero stays zero, so that empty regions gain no signal.

    scikit-image's stretches whatever it is given to its own range, so its tiles would not agree.
    """
    levels, counts = _histograms(image)
    total = counts.sum(axis=-1, keepdims=True)
    clipped = np.minimum(counts, _CLIP_LIMIT * total)
    curves = np.cumsum(clipped + (total - clipped.sum(axis=-1, keepdims=True)) / _BINS, axis=-1)
    curves = ((curves - curves[..., :1]) / (total - curves[..., :1])).astype(np.float32)
    return _apply_curves(image, levels, curves, _neighbours(image.shape[0]), _neighbours(image.shape[1]))


def _neighbours(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel along an axis: the blocks centred on either side, and how far it is towards the second."""
    last = (size - 1) // _BLOCK
    position = np.clip((np.arange(size) + 0.5) / _BLOCK - 0.5, 0, last)
    before = position.astype(np.uint32)
    return before, np.minimum(before + 1, last).astype(np.uint32), (position - before).astype(np.float32)


@kernel
def _histograms(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = image.shape
    levels, counts = np.empty(image.shape, np.uint8), np.zeros((-(-height // _BLOCK), -(-width // _BLOCK), _BINS))
    for y in range(height):
        for x in range(width):
            levels[y, x] = np.uint8(image[y, x] * (_BINS - 1) + 0.5 if image[y, x] > 0 else 0)
            counts[y // _BLOCK, x // _BLOCK, levels[y, x]] += 1
    return levels, counts


@kernel
def _apply_curves(image: np.ndarray, levels: np.ndarray, curves: np.ndarray, rows: Any, columns: Any) -> np.ndarray:
    (above, below, down), (left, right, across) = rows, columns
    out = np.empty(image.shape, np.float32)
    for y in range(image.shape[0]):
        upper, lower = curves[above[y]], curves[below[y]]
        for x in range(image.shape[1]):
            level = levels[y, x]
            first = upper[left[x], level] + (lower[left[x], level] - upper[left[x], level]) * down[y]
            second = upper[right[x], level] + (lower[right[x], level] - upper[right[x], level]) * down[y]
            out[y, x] = np.nan if np.isnan(image[y, x]) else first + (second - first) * across[x]
    return out
