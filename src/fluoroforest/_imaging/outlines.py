"""The outlines of cells: as pixels to draw, and as polygons to export."""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import shapely

from .._utils.messages import progress
from .._utils.parallel import kernel, thread_map

_TILE = 2048
_MARGIN = 64
_UNREAD = -(2**62)
_LONGEST_STEP = 2**15 - 1


def boundaries(mask: np.ndarray) -> np.ndarray:
    """Which pixels of a cell have a side on another cell or on the background. The window's own edge is no boundary."""
    edge = np.zeros(mask.shape, bool)
    down, across = mask[1:] != mask[:-1], mask[:, 1:] != mask[:, :-1]
    edge[1:] |= down
    edge[:-1] |= down
    edge[:, 1:] |= across
    edge[:, :-1] |= across
    return edge & (mask != 0)


@dataclass(frozen=True)
class Outlines:
    """The rings of a mask's cells, at two bytes a corner. As in QuPath, pixel 0 spans 0 to 1.

    Outlines follow the edges of pixels, holes and separate parts included.
    """

    rings: np.ndarray
    """A row each, sorted by id: the id, the first corner's x and y, its range in `steps`, and 1 if it is pinched."""
    steps: np.ndarray
    """From corner to corner, across and down in turn."""

    @classmethod
    def trace(cls, mask: Any, ids: np.ndarray) -> Outlines:
        """The outlines of these `ids`, in one pass over the mask."""
        corners = list(product(*(range(0, side, _TILE) for side in mask.shape)))
        work = partial(_trace_tile, mask, np.unique(ids[ids > 0]).astype(np.int64))
        tiles = list(progress(thread_map(work, corners), "Outlining", len(corners)))
        for (rings, _), start in zip(tiles[1:], np.cumsum([len(steps) for _, steps in tiles]), strict=False):
            rings[:, 3:5] += start
        rings, steps = (np.concatenate(parts) for parts in zip(*tiles, strict=True))
        return cls(np.asfortranarray(rings[np.argsort(rings[:, 0], kind="stable")]), steps)

    def plain(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of `ids` are one ring that never touches itself; the corners of those; and each ring's offset."""
        first, last = self._ranges(ids)
        is_plain = last - first == 1
        is_plain[is_plain] = self.rings[first[is_plain], 5] == 0
        return is_plain, *_corners(self.rings[first[is_plain]], self.steps)

    def polygons(self, ids: np.ndarray) -> np.ndarray:
        """A valid shapely polygon for each of `ids`, or None where the mask lacks it."""
        first, last = self._ranges(ids)
        ends = np.cumsum(last - first)
        chosen = self.rings[np.repeat(last - ends, last - first) + np.arange((last - first).sum())]
        found = np.full(len(ids), None)
        if len(chosen):
            points, offsets = _corners(chosen, self.steps)
            rings = shapely.from_ragged_array(
                shapely.GeometryType.POLYGON, points, (offsets, np.arange(len(chosen) + 1))
            )
            rings[chosen[:, 5] == 1] = shapely.make_valid(rings[chosen[:, 5] == 1])
            for i in np.flatnonzero(last > first):
                found[i] = reduce(shapely.symmetric_difference, rings[ends[i] - (last[i] - first[i]) : ends[i]])
        return found

    def _ranges(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self.rings[:, 0], ids, "left"), np.searchsorted(self.rings[:, 0], ids, "right")


def _trace_tile(mask: Any, wanted: np.ndarray, corner: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rings whose top left corner is in a tile. The window around it grows until it holds all that touch it."""
    margin, (height, width) = _MARGIN, mask.shape
    while True:
        top, left = (max(side - margin, 0) for side in corner)
        bottom, right = min(corner[0] + _TILE + margin, height), min(corner[1] + _TILE + margin, width)
        # Around the window lies background (0) at the mask's edge, and elsewhere what was not read.
        window = np.zeros((bottom - top + 2, right - left + 2), np.int64)
        window[1:-1, 1:-1] = np.asarray(mask[top:bottom, left:right])
        for side, unread in (
            (window[0], top),
            (window[-1], height - bottom),
            (window[:, 0], left),
            (window[:, -1], width - right),
        ):
            side[1:-1] = _UNREAD if unread else 0
        rings, steps, whole = _trace(window, corner[0] - top + 1, corner[1] - left + 1, wanted)
        if whole:
            rings[:, 1:3] += (left - 1, top - 1)
            return rings, steps
        margin *= 4


@kernel
def _trace(ids: np.ndarray, top: int, left: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Walk the rings that start in the tile at `top` and `left`, keeping the cell on the right."""
    step_x, step_y = (1, 0, -1, 0), (0, 1, 0, -1)
    right_x, right_y = (0, -1, -1, 0), (0, 0, -1, -1)  # from a corner to the pixel ahead and to the right
    walked = np.zeros(ids.shape, np.bool_)
    rings, steps = [0][:0], [np.int16(0)][:0]
    for row in range(top, min(top + _TILE, ids.shape[0] - 1)):
        for col in range(left, min(left + _TILE, ids.shape[1] - 1)):
            cell = ids[row, col]
            if cell == 0 or ids[row - 1, col] == cell or walked[row, col]:
                continue
            at = np.searchsorted(wanted, cell)
            if at == len(wanted) or wanted[at] != cell:
                continue
            x, y, heading, length, start, pinched, is_first = col, row, 0, 0, len(steps), 0, True
            while not (heading == 0 and walked[y, x]):
                if heading == 0:
                    walked[y, x] = True
                    is_first &= y > row or (y == row and x >= col)
                x, y, length = x + step_x[heading], y + step_y[heading], length + step_x[heading] + step_y[heading]
                before, to_left = heading, (heading + 3) % 4
                ahead, beside = (
                    ids[y + right_y[heading], x + right_x[heading]],
                    ids[y + right_y[to_left], x + right_x[to_left]],
                )
                if ahead == _UNREAD:
                    return np.zeros((0, 6), np.int64), np.zeros(0, np.int16), False
                if ahead != cell:
                    heading, pinched = (heading + 1) % 4, pinched | (beside == cell)
                elif beside == cell:
                    heading = to_left
                if heading != before or abs(length) == _LONGEST_STEP:
                    steps.append(np.int16(length))
                    if heading == before:
                        steps.append(np.int16(0))
                    length = 0
            if is_first:
                rings.extend([cell, col, row, start, len(steps), pinched])
    return np.array(rings, np.int64).reshape(-1, 6), np.array(steps, np.int16), True


@kernel
def _corners(rings: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(rings) + 1, np.int64)
    offsets[1:] = np.cumsum(rings[:, 4] - rings[:, 3] + 1)
    points = np.empty((offsets[-1], 2))
    for i in range(len(rings)):
        x, y, at = rings[i, 1], rings[i, 2], offsets[i]
        points[at, 0], points[at, 1] = x, y
        for n in range(rings[i, 4] - rings[i, 3]):
            if n % 2:
                y += steps[rings[i, 3] + n]
            else:
                x += steps[rings[i, 3] + n]
            points[at + n + 1, 0], points[at + n + 1, 1] = x, y
    return points, offsets
