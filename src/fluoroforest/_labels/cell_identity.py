"""Describing a cell so that it is known again in another table, and not mistaken for one of the same name."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import choose_markers, marker_values, raw_layer
from .._utils import keys

Cell = dict[str, Any]
"""``name``, and either ``x`` and ``y`` or a few marker ``values``; also ``image``, ``sample`` and ``unit`` if known."""

_TOLERANCE = 0.02  # allows for float32 and for rounding in a CSV, but not for another segmentation
_CONTEXT = {"image": keys.IMAGE, "sample": keys.SAMPLE, "unit": keys.SPATIAL_UNIT}
_N_VALUES = 16
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$")


def describe(table: AnnData, rows: np.ndarray) -> list[Cell]:
    """The cells at the positions `rows`."""
    cells: list[Cell] = [{"name": str(name)} for name in table.obs_names[rows]]
    for field, column in _CONTEXT.items():
        if column in table.obs:
            for cell, value in zip(cells, obs.as_names(table.obs[column].iloc[rows]), strict=True):
                cell.update({field: value} if isinstance(value, str) else {})
    xy = _positions(table, rows)
    placed = np.isfinite(xy).all(axis=1)
    for i, (x, y) in zip(np.flatnonzero(placed), xy[placed].round(3).tolist(), strict=True):
        cells[i].update(x=x, y=y)
    if not placed.all():
        markers = choose_markers(table)
        markers = markers[:: -(-len(markers) // _N_VALUES)]
        for i, values in zip(np.flatnonzero(~placed), _raw_values(table, markers, rows[~placed]), strict=True):
            cells[i]["values"] = {m: float(f"{v:.6g}") for m, v in zip(markers, values, strict=True) if np.isfinite(v)}
    return cells


def key(cell: Cell) -> tuple[object, ...]:
    """What two descriptions of one cell have in common."""
    return (cell["name"], cell.get("x"), cell.get("y"), *cell.get("values", {}).values())


def find(table: AnnData, cells: Sequence[Cell]) -> tuple[np.ndarray, np.ndarray]:
    """The row of each cell, or -1; and whether its name now belongs to a different cell."""
    obs.check_unique_cells(table)
    rows = table.obs_names.get_indexer(pd.Index([cell["name"] for cell in cells], dtype=object))
    then = np.array([(cell.get("x"), cell.get("y")) for cell in cells], dtype=float).reshape(-1, 2)
    named, same = rows >= 0, np.zeros(len(cells), dtype=bool)
    same[named] = np.isclose(_positions(table, rows[named]), then[named], rtol=1e-6, atol=_TOLERANCE).all(axis=1)
    if len(unplaced := np.flatnonzero(named & np.isnan(then[:, 0]))):
        same[unplaced] = _same_values(table, rows[unplaced], [cells[i] for i in unplaced.tolist()])
    # QuPath never reuses its random ids, whereas joining an export to its image changes the positions.
    same |= named & np.array([bool(_RANDOM_ID.search(cell["name"])) for cell in cells], dtype=bool)
    return np.where(same, rows, -1), named & ~same


def _same_values(table: AnnData, rows: np.ndarray, cells: list[Cell]) -> np.ndarray:
    """Without positions, cells are known by their values or, once those are transformed, by their order."""
    then = pd.DataFrame([cell.get("values", {}) for cell in cells], dtype=float)
    markers = [marker for marker in then.columns if marker in table.var_names]
    if not markers:
        return np.zeros(len(rows), dtype=bool)
    before, now = then[markers].to_numpy(), _raw_values(table, markers, rows)
    same = (np.isclose(before, now, rtol=1e-4) | np.isnan(before)).all(axis=1)
    steps = np.sign(np.diff(before[~same], axis=0)) * np.sign(np.diff(now[~same], axis=0))
    agree, disagree = (steps > 0).sum(), (steps < 0).sum()
    return same | (agree >= 12 and disagree <= 0.05 * agree)


def _positions(table: AnnData, rows: np.ndarray) -> np.ndarray:
    if keys.SPATIAL not in table.obsm:
        return np.full((len(rows), 2), np.nan)
    return obs.positions(table)[rows]


def _raw_values(table: AnnData, markers: list[str], rows: np.ndarray) -> np.ndarray:
    return marker_values(table, markers, raw_layer(table), rows)
