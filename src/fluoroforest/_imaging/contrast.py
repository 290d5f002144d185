"""Normalising an image a tile at a time, with the result that the whole image would give."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._distributed import run_tasks
from .._messages import progress
from .._parallel import kernel
from .tiles import Tile, channels_per_task, image_window, reading_grid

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
    scaled = np.clip(plane.astype(np.float32) / np.float32(ceiling), 0, 1)
    return _equalize(np.ascontiguousarray(scaled)) if method == "clahe" else scaled


def _sample(planes: Any, top: int, left: int, stride: int) -> list[np.ndarray]:
    picked = (plane[top::stride, left::stride] for plane in planes)
    return [values[(values > 0) & np.isfinite(values)].astype(np.float32) for values in picked]


# scikit-image's equalize_adapthist stretches whatever it is given to its own range, so its tiles would not agree.
@kernel
def _equalize(image: np.ndarray) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation. Zero stays zero, so that empty regions gain no signal."""
    height, width = image.shape
    rows, columns = -(-height // _BLOCK), -(-width // _BLOCK)
    curves = np.zeros((rows, columns, _BINS))
    for y in range(height):
        for x in range(width):
            if image[y, x] >= 0:
                curves[y // _BLOCK, x // _BLOCK, int(image[y, x] * (_BINS - 1) + 0.5)] += 1
    for curve in curves.reshape(-1, _BINS):
        total = max(curve.sum(), 1.0)
        clipped = np.minimum(curve, _CLIP_LIMIT * total)
        cumulative = np.cumsum(clipped + (total - clipped.sum()) / _BINS)
        curve[:] = (cumulative - cumulative[0]) / (cumulative[-1] - cumulative[0])

    out = image.copy()
    for y in range(height):
        between_rows = min(max((y + 0.5) / _BLOCK - 0.5, 0.0), rows - 1.0)
        row = int(between_rows)
        above, below, down = curves[row], curves[min(row + 1, rows - 1)], between_rows - row
        for x in range(width):
            if image[y, x] > 0:
                level = int(image[y, x] * (_BINS - 1) + 0.5)
                between_columns = min(max((x + 0.5) / _BLOCK - 0.5, 0.0), columns - 1.0)
                left = int(between_columns)
                right, across = min(left + 1, columns - 1), between_columns - left
                upper = above[left, level] * (1 - across) + above[right, level] * across
                lower = below[left, level] * (1 - across) + below[right, level] * across
                out[y, x] = upper * (1 - down) + lower * down
    return out
