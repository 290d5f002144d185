"""The steps that take most of a slide's segmentation. Each gives what its library's does, several times sooner."""

from heapq import heappop, heappush

import numpy as np
from scipy import ndimage

from ..._utils.parallel import kernel


def running(extreme: np.ufunc, image: np.ndarray, size: int) -> np.ndarray:
    """The ``np.maximum`` or ``np.minimum`` over a square of odd `size`. Each pass doubles the reach of the last."""
    found = np.pad(image, size // 2, "edge")
    for _ in range(2):
        reach = 1
        while reach < size:
            step = min(reach, size - reach)
            found, reach = extreme(found[:-step], found[step:]), reach + step
        found = found.T
    return found


def gaussian(image: np.ndarray, sigma: float, truncate: float = 4) -> np.ndarray:
    """A blurred image of 32-bit floats, mirrored at its edges."""
    radius = int(truncate * sigma + 0.5)
    weights = np.exp(-0.5 / sigma**2 * np.arange(-radius, radius + 1) ** 2)
    return _blurred(np.pad(image.astype(np.float32, copy=False), radius, "symmetric"), weights / weights.sum())


@kernel
def _blurred(padded: np.ndarray, weights: np.ndarray) -> np.ndarray:
    radius = len(weights) // 2
    height, width = padded.shape[0] - 2 * radius, padded.shape[1] - 2 * radius
    out, total = np.empty((height, width), np.float32), np.zeros(padded.shape[1])
    down = np.empty(padded.shape[1], np.float32)
    for y in range(height):
        for k in range(radius + 1):
            _add_pair(total, padded[y + k], padded[y + 2 * radius - k], weights[k] / (2 if k == radius else 1))
        for x in range(len(total)):
            down[x], total[x] = total[x], 0
        for k in range(radius + 1):
            _add_pair(total[:width], down[k:], down[2 * radius - k :], weights[k] / (2 if k == radius else 1))
        for x in range(width):
            out[y, x], total[x] = total[x], 0
    return out


@kernel
def _add_pair(total: np.ndarray, before: np.ndarray, after: np.ndarray, weight: float) -> None:
    for x in range(len(total)):
        total[x] += (np.float64(before[x]) + np.float64(after[x])) * weight


def nearest(ids: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the nearest id that is not 0 and its squared distance. Both hold only up to `reach`."""
    in_column, gaps = ids.copy(), (ids == 0) * np.int32(reach + 1)
    owners, squares = np.zeros_like(in_column), np.full(ids.shape, (reach + 2) ** 2, np.int32)
    _down_columns(gaps, in_column, 1)
    _along_rows(squares, owners, gaps * gaps, in_column, min(reach, ids.shape[1] - 1))
    return owners, squares


@kernel
def _down_columns(gaps: np.ndarray, owners: np.ndarray, step: int) -> None:
    for y in range(1, len(gaps)):
        _take_nearer(gaps[y], owners[y], gaps[y - 1], owners[y - 1], step)
    for y in range(len(gaps) - 2, -1, -1):
        _take_nearer(gaps[y], owners[y], gaps[y + 1], owners[y + 1], step)


@kernel
def _along_rows(squares: np.ndarray, owners: np.ndarray, down: np.ndarray, in_column: np.ndarray, reach: int) -> None:
    for y in range(len(squares)):
        for shift in range(-reach, reach + 1):
            to, start = max(-shift, 0), max(shift, 0)
            end = squares.shape[1] - start
            _take_nearer(squares[y][to:end], owners[y][to:end], down[y][start:], in_column[y][start:], shift * shift)


@kernel
def _take_nearer(gaps: np.ndarray, owners: np.ndarray, others: np.ndarray, their: np.ndarray, extra: int) -> None:
    for x in range(len(gaps)):
        gap, owner = np.int32(others[x] + extra), their[x]
        owners[x] = owner if gap < gaps[x] else owners[x]
        gaps[x] = min(gap, gaps[x])


def flood(relief: np.ndarray, seeds: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """scikit-image's watershed, one connected patch of `inside` at a time, which keeps its queue short."""
    ids, free = np.pad(seeds, 1), np.pad(inside & (seeds == 0), 1)
    starts = np.flatnonzero(ids)
    patches = ndimage.label(free | (ids > 0))[0].ravel()[starts]
    order = np.argsort(patches, kind="stable")
    bits = np.pad(relief.astype(np.float32, copy=False), 1).view(np.int32).ravel()
    _flood(bits, ids.ravel(), free.ravel(), ids.shape[1], starts[order], patches[order])
    return ids[1:-1, 1:-1]


@kernel
def _flood(
    bits: np.ndarray, ids: np.ndarray, free: np.ndarray, width: int, starts: np.ndarray, patches: np.ndarray
) -> None:
    queue, pixels, n = [0][:0], np.empty(len(ids), np.int64), 0
    for i, start in enumerate(starts):
        heappush(queue, _height(bits[start]) | n)  # at equal heights, first come is first served
        pixels[n], n = start, n + 1
        while queue and (i + 1 == len(starts) or patches[i + 1] != patches[i]):
            key = heappop(queue)
            pixel, level = pixels[key & 0xFFFFFFFF], key >> 32 << 32
            for near in (pixel - width, pixel - 1, pixel + 1, pixel + width):
                if free[near]:
                    free[near], ids[near] = False, ids[pixel]
                    heappush(queue, max(level, _height(bits[near])) | n)
                    pixels[n], n = near, n + 1


@kernel
def _height(bits: int) -> int:
    """The bits of a float, as the upper half of an integer that sorts as the float does."""
    return int(bits if bits >= 0 else -(bits & 0x7FFFFFFF)) << 32
