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
"""``name``, and ``x`` and ``y`` or a few marker ``values`` or both; ``image``, ``sample`` and ``unit`` if known."""

_TOLERANCE = 0.02  # allows for float32 and for rounding in a CSV, but not for another segmentation
_CONTEXT = {"image": keys.IMAGE, "sample": keys.SAMPLE, "unit": keys.SPATIAL_UNIT}
_N_VALUES = 16
# Two images may share a mask, and so their ids and positions. A few values of a few cells tell them apart.
_N_WITNESSES, _N_WITNESS_VALUES = 20, 3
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
    witnesses = np.flatnonzero(placed)[:_N_WITNESSES]
    for at, most in ((np.flatnonzero(~placed), _N_VALUES), (witnesses, _N_WITNESS_VALUES)):
        if len(at):
            markers = choose_markers(table)
            markers = markers[:: -(-len(markers) // most)]
            for i, values in zip(at, _raw_values(table, markers, rows[at]), strict=True):
                pairs = zip(markers, values, strict=True)
                cells[i]["values"] = {marker: float(f"{value:.6g}") for marker, value in pairs if np.isfinite(value)}
    return cells


def description(cell: Cell) -> Cell:
    """What a journal says of a cell, less what it was answered."""
    return {field: cell[field] for field in ("name", "x", "y", "values", *_CONTEXT) if field in cell}


def key(cell: Cell) -> tuple[object, ...]:
    """What two descriptions of one cell have in common."""
    return (cell["name"], cell["x"], cell.get("y")) if "x" in cell else (cell["name"], *cell.get("values", {}).values())


def find(table: AnnData, cells: Sequence[Cell]) -> tuple[np.ndarray, np.ndarray]:
    """The row of each cell, or -1; and whether it is lost while its name belongs to a different cell."""
    obs.check_unique_cells(table)
    named = table.obs_names.get_indexer(pd.Index([cell["name"] for cell in cells], dtype=object))
    rows = np.where(_same(table, named, cells), named, -1)
    # Cells are named after their image, and images after their files, which people rename.
    images = pd.Series([cell.get("image", cell.get("sample", "")) for cell in cells], dtype=object)
    lost = [at for at in images.groupby(images).indices.values() if (rows[at] < 0).all()] if (rows < 0).any() else []
    if lost:
        ids = np.array([_own_id(cell["name"]) for cell in cells], dtype=object)
        candidates = _rows_by_id(table, ids[np.concatenate(lost)])
        for at in lost:
            rows[at] = _in_renamed_image(table, [cells[i] for i in at], ids[at], candidates)
    return rows, (named >= 0) & (rows < 0)


def _same(table: AnnData, rows: np.ndarray, cells: Sequence[Cell]) -> np.ndarray:
    """Whether each cell is the one in its row, which has its id."""
    then = np.array([(cell.get("x"), cell.get("y")) for cell in cells], dtype=float).reshape(-1, 2)
    named, same = rows >= 0, np.zeros(len(cells), dtype=bool)
    same[named] = _near(_positions(table, rows[named]), then[named])
    if len(unplaced := np.flatnonzero(named & np.isnan(then[:, 0]))):
        same[unplaced] = _same_values(table, rows[unplaced], [cells[i] for i in unplaced.tolist()])
    # QuPath never reuses its random ids, whereas joining an export to its image changes the positions.
    return same | named & np.array([bool(_RANDOM_ID.search(cell["name"])) for cell in cells], dtype=bool)


def _near(here: np.ndarray, then: np.ndarray) -> np.ndarray:
    return np.isclose(here, then, rtol=1e-6, atol=_TOLERANCE).all(axis=1)


def _own_id(name: object) -> str:
    return str(name).rpartition("_")[2]


def _rows_by_id(table: AnnData, ids: np.ndarray) -> pd.DataFrame:
    """The ``row`` and ``frame`` of each cell that has one of these ids, indexed by id."""
    own = pd.Series(table.obs[keys.CELL_ID].array if keys.CELL_ID in table.obs else table.obs_names)
    codes, distinct = pd.factorize(own)
    names = np.array([_own_id(int(i) if isinstance(i, float) else i) for i in distinct.tolist()] + [""], dtype=object)
    rows = np.flatnonzero(pd.Index(names).isin(ids)[codes])
    return pd.DataFrame({"row": rows, "frame": obs.frames(table).codes[rows]}, index=names[codes[rows]])


def _in_renamed_image(table: AnnData, cells: list[Cell], ids: np.ndarray, candidates: pd.DataFrame) -> np.ndarray:
    """The rows of one image's cells, if exactly one image of the table has them under the same ids."""
    pairs = pd.DataFrame({"cell": np.arange(len(cells))}, index=ids).join(candidates, how="inner")
    fits = []
    for _, frame in pairs.groupby("frame"):
        at, rows = frame["cell"].to_numpy(), frame["row"].to_numpy()
        same = _same(table, rows, [cells[i] for i in at])
        at, rows = at[same], rows[same]
        told = [i for i, cell in enumerate(at) if "values" in cells[cell] and not _RANDOM_ID.search(ids[cell])]
        if len(at) and (not told or _same_values(table, rows[told], [cells[i] for i in at[told]]).mean() > 0.5):
            fits.append((at, rows))
    found = np.full(len(cells), -1)
    if len(fits) == 1 and len(set(fits[0][0])) == len(fits[0][0]):
        found[fits[0][0]] = fits[0][1]
    return found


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
