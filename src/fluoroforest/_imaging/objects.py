"""Where the objects of a mask are, without reading any image."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from .._utils.parallel import thread_map
from .lazy import Window, windows
from .polygons import PolygonMask

_COMBINE = {"area": "sum", "x": "sum", "y": "sum", "top": "min", "left": "min", "bottom": "max", "right": "max"}


def find_objects(mask: Any) -> pd.DataFrame:
    """By id: ``area``, the centre ``x`` and ``y`` as array indices, and the box ``top:bottom``, ``left:right``."""
    if isinstance(mask, PolygonMask):
        left, top, right, bottom = shapely.bounds(mask.polygons).T
        centres = shapely.centroid(mask.polygons)
        columns = (shapely.area(mask.polygons), shapely.get_x(centres) - 0.5, shapely.get_y(centres) - 0.5)
        frame = dict(zip(_COMBINE, (*columns, top, left, bottom, right), strict=True))
        return pd.DataFrame(frame, index=np.arange(1, len(left) + 1))
    found = pd.concat(thread_map(lambda window: _sums(mask, window), windows(mask))).groupby(level=0).agg(_COMBINE)
    return found.assign(x=found["x"] / found["area"], y=found["y"] / found["area"])


def ids_at(mask: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The id under each point, given as array indices; 0 outside the mask."""
    ids, rows, cols = np.zeros(len(x), np.int64), np.rint(y), np.rint(x)
    for ys, xs in windows(mask):
        here = np.flatnonzero((rows >= ys.start) & (rows < ys.stop) & (cols >= xs.start) & (cols < xs.stop))
        if len(here):
            ids[here] = np.asarray(mask[ys, xs])[rows[here].astype(int) - ys.start, cols[here].astype(int) - xs.start]
    return ids


def _sums(mask: Any, window: Window) -> pd.DataFrame:
    ids = np.asarray(mask[window])
    begins = np.ones(ids.shape, bool)
    begins[:, 1:] = ids[:, 1:] != ids[:, :-1]
    starts = np.flatnonzero(begins)
    run_ids, lengths = ids.ravel()[starts], np.diff(starts, append=ids.size)
    starts, lengths = starts[run_ids != 0], lengths[run_ids != 0]
    y, x = starts // ids.shape[1] + window[0].start, starts % ids.shape[1] + window[1].start
    columns = (lengths, lengths * (x + (lengths - 1) / 2), lengths * y, y, x, y + 1, x + lengths)
    runs = pd.DataFrame(dict(zip(_COMBINE, columns, strict=True)), index=run_ids[run_ids != 0].astype(np.int64))
    return runs.groupby(level=0).agg(_COMBINE)
