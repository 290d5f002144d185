"""Summing pixels by cell, within one tile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._utils.parallel import kernel

PLANES_AT_ONCE = 4
"""Each sum waits for the one before it in the same object, so the processor has time for several planes."""


class Regions:
    """The objects of a mask, as vertical runs of equal ids.

    Whole rows of pixels are added to a total per column, which the processor does many at a time, and a column's total
    moves to its object only where the run ends.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self._row_starts, self._columns, run_ids = _run_ends(np.ascontiguousarray(mask))
        self.ids, self._objects = _number(run_ids)
        self._height, self._width = mask.shape

    def moments(self, top: int = 0, left: int = 0) -> np.ndarray:
        """Objects × the sums of 1, x, y, x², xy and y², for a tile with that corner."""
        out = np.zeros((len(self.ids), 6))
        _add_moments(self._row_starts, self._columns, self._objects, np.zeros(self._width, np.int64), top, left, out)
        return out

    def sums(self, planes: Sequence[np.ndarray]) -> np.ndarray:
        """Objects × the sum of each of up to `PLANES_AT_ONCE` planes of one type."""
        flat = [_as_rows(plane) for plane in planes]
        pixels, strides = zip(*flat, *flat[:1] * (PLANES_AT_ONCE - len(flat)), strict=True)
        narrow = pixels[0].dtype in (np.uint8, np.uint16) and self._height < 1 << 16
        totals = np.zeros((PLANES_AT_ONCE, self._width), np.uint32 if narrow else np.float64)
        out = np.zeros((len(self.ids), PLANES_AT_ONCE), np.uint64 if narrow else np.float64)
        _add_runs(pixels, strides, self._row_starts, self._columns, self._objects, totals, out)
        return out[:, : len(planes)]


class Band:
    """For each object, the pixels within `width` of its edge: inside it (the rim) or outside it (the ring)."""

    def __init__(self, padded_mask: np.ndarray, width: int, outside: bool) -> None:
        dy, dx = np.mgrid[-width : width + 1, -width : width + 1].reshape(2, -1)
        steps = (dy * padded_mask.shape[1] + dx)[dy**2 + dx**2 <= width**2]
        self._pixels, owners = _near_edges(np.ascontiguousarray(padded_mask), width, steps, outside)
        self.ids, self._objects = _number(owners)

    def moments(self, top: int = 0, left: int = 0) -> np.ndarray:
        """Objects × their number of pixels."""
        return np.bincount(self._objects, minlength=len(self.ids))[:, None].astype(float)

    def sums(self, planes: Sequence[np.ndarray]) -> np.ndarray:
        """Objects × the sum of each plane over their bands."""
        out = np.zeros((len(planes), len(self.ids)))
        for plane, totals in zip(planes, out, strict=True):
            _add_pixels(as_native(plane).ravel(), self._pixels, self._objects, totals)
        return out.T


def as_native(values: np.ndarray) -> np.ndarray:
    """Contiguous, and of a type that compiled code reads."""
    dtype = np.float32 if values.dtype.char in "?e" else values.dtype.newbyteorder("=")
    return np.ascontiguousarray(values, dtype=dtype)


def _as_rows(plane: np.ndarray) -> tuple[np.ndarray, int]:
    """A plane as one flat array, and the step from row to row. A window of a larger image is not copied."""
    if plane.flags.c_contiguous:
        return as_native(plane).ravel(), plane.shape[1]
    stride, remainder = divmod(plane.strides[0], plane.itemsize)
    if remainder or stride < plane.shape[1] or not np.shares_memory(as_native(plane[0]), plane[0]):
        return as_native(plane).ravel(), plane.shape[1]
    length = (len(plane) - 1) * stride + plane.shape[1]
    return np.lib.stride_tricks.as_strided(plane[0], [length], [plane.itemsize]), stride


@kernel
def _run_ends(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's run ends start in the list, and the column and id of each."""
    height, width = mask.shape
    n_runs = width
    for y in range(height - 1):
        row, below = mask[y], mask[y + 1]
        for x in range(width):
            n_runs += row[x] != below[x]
    row_starts, columns, ids = np.zeros(height + 1, np.int64), np.empty(n_runs, np.uint32), np.empty(n_runs, np.int64)
    n = 0
    for y in range(height):
        row, below, last = mask[y], mask[min(y + 1, height - 1)], y == height - 1
        for x in range(width):
            columns[np.uint64(n)] = x  # overwritten unless a run ends here: a branch would be mispredicted
            n += (row[x] != below[x]) | last
        for run in range(row_starts[y], n):
            ids[run] = row[columns[run]]
        row_starts[y + 1] = n
    return row_starts, columns, ids


@kernel
def _number(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids, and the position of each id among them. By hashing, as ids may be huge and sorting is slow."""
    bits = int(np.log2(len(ids) + 1)) + 2
    table = np.full(1 << bits, -1, np.int32)
    distinct, positions, n = np.empty(len(ids), np.int64), np.empty(len(ids), np.uint32), 0
    for i in range(len(ids)):
        slot = np.int64((np.uint64(ids[i]) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))
        while table[slot] >= 0 and distinct[table[slot]] != ids[i]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], distinct[n] = n, ids[i]
            n += 1
        positions[i] = table[slot]
    return distinct[:n].copy(), positions


@kernel
def _add_moments(
    row_starts: np.ndarray,
    columns: np.ndarray,
    objects: np.ndarray,
    first: np.ndarray,
    top: int,
    left: int,
    out: np.ndarray,
) -> None:
    for row in range(len(row_starts) - 1):
        for run in range(row_starts[row], row_starts[row + 1]):
            column, i = columns[run], objects[run]
            n = float(row + 1 - first[column])
            first[column] = row + 1
            x, y = float(left + column), top + row - (n - 1) / 2
            out[i, 0] += n
            out[i, 1] += n * x
            out[i, 2] += n * y
            out[i, 3] += n * x * x
            out[i, 4] += n * x * y
            out[i, 5] += n * y * y + (n * n * n - n) / 12


@kernel
def _add_runs(
    planes: tuple[np.ndarray, ...],
    strides: tuple[int, ...],
    row_starts: np.ndarray,
    columns: np.ndarray,
    objects: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    for y in range(len(row_starts) - 1):
        for k in range(PLANES_AT_ONCE):
            row, total = planes[k][y * strides[k] : y * strides[k] + totals.shape[1]], totals[k]
            for x in range(len(row)):
                total[x] += row[x]
        # Unsigned indices spare the check for negative ones.
        for run in range(np.uint64(row_starts[y]), np.uint64(row_starts[y + 1])):
            column, i = columns[run], objects[run]
            for k in range(PLANES_AT_ONCE):
                out[i, k] += totals[k, column]
                totals[k, column] = 0


@kernel
def _near_edges(padded: np.ndarray, margin: int, steps: np.ndarray, outside: bool) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a pixel of the unpadded tile and an id whose band holds it. Rings overlap; rims do not."""
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    flat = padded.ravel()
    pixels, owners = [0][:0], [0][:0]
    for y in range(height):
        for x in range(width):
            here, first = (y + margin) * padded.shape[1] + x + margin, len(owners)
            for step in steps:
                if flat[here + step] == flat[here]:
                    continue
                owner: Any = np.int64(flat[here + step] if outside else flat[here])
                is_new = owner != 0
                for earlier in range(first, len(owners)):
                    is_new &= owners[earlier] != owner
                if is_new:
                    pixels.append(y * width + x)
                    owners.append(owner)
    return np.array(pixels), np.array(owners)


@kernel
def _add_pixels(values: np.ndarray, pixels: np.ndarray, objects: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(pixels)):
        out[objects[i]] += values[pixels[i]]
