"""The outlines of cells: as pixels to draw, and as polygons to export."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import shapely

from .._utils.messages import progress
from .._utils.parallel import kernel, thread_map
from .objects import find_objects
from .polygons import PolygonMask

_TILE = 2048


def boundaries(mask: np.ndarray) -> np.ndarray:
    """Which pixels of a cell have a side on another cell or on the background. The window's own edge is no boundary."""
    edge = np.zeros(mask.shape, bool)
    down, across = mask[1:] != mask[:-1], mask[:, 1:] != mask[:, :-1]
    edge[1:] |= down
    edge[:-1] |= down
    edge[:, 1:] |= across
    edge[:, :-1] |= across
    return edge & (mask != 0)


def cell_polygons(mask: Any, ids: np.ndarray) -> np.ndarray:
    """A shapely polygon for each of `ids`, or None where the mask lacks it. As in QuPath, pixel 0 spans 0 to 1.

    Outlines follow the edges of pixels, holes and separate parts included. A mask made of polygons returns its own.
    """
    if isinstance(mask, PolygonMask):
        found = pd.Series(mask.polygons, index=np.arange(1, len(mask.polygons) + 1), dtype=object)
    else:
        boxes = find_objects(mask)
        boxes = boxes[boxes.index.isin(ids)]
        tiles = [tile for _, tile in boxes.groupby([boxes["top"] // _TILE, boxes["left"] // _TILE])]
        traced = list(progress(thread_map(lambda tile: _polygons_within(mask, tile), tiles), "Outlining", len(tiles)))
        found = pd.concat(traced) if traced else pd.Series([], dtype=object)
    return np.append(found.to_numpy(), np.array([None]))[found.index.get_indexer(ids)]


def _polygons_within(mask: Any, boxes: pd.DataFrame) -> pd.Series:
    top, left = boxes["top"].min(), boxes["left"].min()
    window = np.pad(np.asarray(mask[top : boxes["bottom"].max(), left : boxes["right"].max()]), 1).astype(np.int64)
    corners, ring_of_corner, ring_ids = _trace(window)
    rings = shapely.polygons(shapely.linearrings(corners + np.array([left - 1, top - 1]), indices=ring_of_corner))
    pinched = ~shapely.is_valid(rings)  # a ring that touches itself at a corner
    rings[pinched] = shapely.make_valid(rings[pinched])
    by_id = pd.Series(rings, index=ring_ids, dtype=object)[np.isin(ring_ids, boxes.index)]
    several = by_id.index.duplicated(keep=False)
    joined = {i: reduce(shapely.symmetric_difference, parts) for i, parts in by_id[several].groupby(level=0)}
    return pd.concat([by_id[~several], pd.Series(joined, dtype=object)]) if joined else by_id


@kernel
def _trace(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk every ring of a mask that has a border of 0, keeping the cell on the right."""
    step_x, step_y = (1, 0, -1, 0), (0, 1, 0, -1)
    right_x, right_y = (0, -1, -1, 0), (0, 0, -1, -1)  # from a corner to the pixel ahead and to the right
    walked = np.zeros(ids.shape, np.bool_)
    corners, rings, ring_ids = [0][:0], [0][:0], [0][:0]
    for row in range(1, ids.shape[0] - 1):
        for col in range(1, ids.shape[1] - 1):
            cell = ids[row, col]
            if cell == 0 or ids[row - 1, col] == cell or walked[row, col]:
                continue
            x, y, heading = col, row, 0
            while not (heading == 0 and walked[y, x]):
                if heading == 0:
                    walked[y, x] = True
                x, y, before = x + step_x[heading], y + step_y[heading], heading
                to_left = (heading + 3) % 4
                if ids[y + right_y[heading], x + right_x[heading]] != cell:
                    heading = (heading + 1) % 4
                elif ids[y + right_y[to_left], x + right_x[to_left]] == cell:
                    heading = to_left
                if heading != before:
                    corners.append(x)
                    corners.append(y)
                    rings.append(len(ring_ids))
            ring_ids.append(cell)
    return np.array(corners).reshape(-1, 2), np.array(rings), np.array(ring_ids)
