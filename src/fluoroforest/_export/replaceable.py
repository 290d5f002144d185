"""Refusing to replace a file that holds what the new one would lack, and what cannot be computed again."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import zarr
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import dense, marker_values
from .._formats import numbers
from .._formats.tables.column_names import CLASS_CODE, OWN_INDEX
from .._labels import taken_back
from .._utils import keys
from .._utils.files import tables_read
from .._utils.messages import listed, named

if TYPE_CHECKING:
    from spatialdata import SpatialData

GEOJSON_START = '{"type": "FeatureCollection", '
WRITTEN_BY = "written-by"

_CELLS_TO_COMPARE = 100
_ANSWERS = keys.answer_columns()
_GIVEN_CLASS = re.compile(rb'"id":"([^"]+)".*"classification":')


def check_saved_table(path: Path, table: AnnData) -> None:
    """Refuse to lose the labels of an ``.h5ad`` or ``.zarr``, or the measurements in another program's."""
    if not (path.is_dir() and any(path.iterdir())) and not h5py.is_hdf5(path):
        return
    try:
        with nullcontext(zarr.open_group(path, mode="r")) if path.is_dir() else h5py.File(path) as root:
            _check_labels(path, _saved_labels(root), table)
            if not _is_ours(root) and not _has_cells_of(root, table):
                _refuse(path, "was saved by another program, and holds cells or values that this table lacks")
    except BlockingIOError, PermissionError, FileExistsError:
        raise
    except OSError, KeyError, ValueError:  # damaged, and so of no use to anyone
        return


def check_spatialdata(path: Path, sdata: SpatialData, keeps_the_rest: bool) -> None:
    """Refuse to lose the labels of a store's tables, or any element of another store than the data's own."""
    stored = [folder for folder in path.glob("*/*") if folder.is_dir()]
    if not keeps_the_rest and (lost := [folder.name for folder in stored if folder.name not in sdata]):
        _refuse(path, f"holds {listed(lost, 4)}, which this data lacks")
    for name, table in sdata.tables.items():
        check_saved_table(path / "tables" / name, table)


def own_header(path: Path, start: str) -> str:
    """The first line of a CSV that has rows, else nothing. Refuses one that does not `start` as ours do."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        header, has_rows = file.readline(1 << 22), bool(file.read(1))
    if has_rows and not header.startswith(start):
        _refuse(path, "is another kind of table, or was edited since it was written")
    return header * has_rows


def check_csv(path: Path, table: AnnData, markers: list[str], layer: str | None) -> None:
    """Refuse to lose another program's table, labels, or the values that were read from the file."""
    header = own_header(path, f'"{OWN_INDEX}",')
    names = next(csv.reader([header]))
    answers = [name for name in names if _ANSWERS.fullmatch(name)]
    measured = names[names.index("y") + 1 :] if path in tables_read and "y" in names else []
    if not answers and not measured:
        return
    kinds = dict.fromkeys([OWN_INDEX, *answers], pa.string()) | dict.fromkeys(measured, pa.float32())
    options = pa.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds))
    try:
        old = pa.csv.read_csv(path, None, pa.csv.ParseOptions(newlines_in_values=True), options).to_pandas()
    except pa.ArrowInvalid:
        _refuse(path, "was edited since fluoroforest wrote it")
    old.index = pd.Index(old.pop(OWN_INDEX).map(numbers.unguard))
    _check_labels(path, {name: old.index[old[name] != ""] for name in answers}, table)
    rows, wanted = (
        table.obs_names.get_indexer(old.index) if measured else np.empty(0),
        [*map(numbers.unguard, measured)],
    )
    if measured and not (
        (rows >= 0).all()
        and set(wanted) <= set(markers)
        and np.allclose(marker_values(table, wanted, layer, rows), old[measured], rtol=1e-5, atol=0, equal_nan=True)
    ):
        _refuse(path, "holds the values that were read from it, and this table has other values or fewer")


def check_geojson(path: Path, asked: Path, ids: Callable[[], tuple[pd.Index, np.ndarray]]) -> None:
    """Refuse to lose labels, or objects not written as `asked`. `ids` gives ours, and which have labels."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        header = file.readline(1000).decode(errors="replace")
        if len(header) < len(GEOJSON_START) and not file.read(1):
            return
        ours = re.fullmatch(rf'{re.escape(GEOJSON_START)}(?:"name": (".*"), )?"features": \[\r?\n', header)
        if not ours or (path != asked and ours[1] not in (None, json.dumps(asked.name))):
            _refuse(path, f"holds other objects than an earlier {asked.name}")
        by_person = f'"{CLASS_CODE}":0'.encode()
        old = [found[1].decode() for line in file if by_person in line[-80:] and (found := _GIVEN_CLASS.search(line))]
    if old:
        _check_kept(path, pd.Index(old), *ids())


def _is_ours(root: Any) -> bool:
    """Whether `write` saved it, or it has been through a step of ours and so can be made again."""
    names = [*root.get("uns", ()), *root["var"].attrs.get("column-order", ())]
    return WRITTEN_BY in root.attrs or any(name == keys.DEFAULT or name.startswith("ff_") for name in names)


def _has_cells_of(root: Any, table: AnnData) -> bool:
    """Whether the table has all of a file's cells and markers, and in some matrix the values of its first cells."""
    cells, markers = (pd.Index(anndata.io.read_elem(root[part][root[part].attrs["_index"]])) for part in ("obs", "var"))
    if not (cells.isin(table.obs_names).all() and markers.isin(table.var_names).all()):
        return False
    if "X" not in root or not len(cells) or not (table.obs_names.is_unique and table.var_names.is_unique):
        return True
    stored = anndata.io.sparse_dataset(root["X"]) if hasattr(root["X"], "keys") else root["X"]
    rows = table.obs_names.get_indexer(cells[:_CELLS_TO_COMPARE])
    old = dense(stored[: len(rows)])
    layers = [None] * (table.X is not None) + [name for name in table.layers if name is not None]
    return any(
        np.allclose(marker_values(table, list(markers), layer, rows), old, rtol=1e-5, atol=0, equal_nan=True)
        for layer in layers
    )


def _saved_labels(root: Any) -> dict[str, pd.Index]:
    """The labelled cells of each column that holds people's answers."""
    frame, learnt_from = root["obs"], set()
    if not hasattr(frame, "keys"):
        return {}
    for key in root.get("uns", ()):
        if hasattr(record := root["uns"][key], "keys") and f"{keys.PARAMS}/predict" in record:
            learnt_from.add(json.loads(anndata.io.read_elem(record[f"{keys.PARAMS}/predict"])).get("label_key"))
    columns = [name for name in frame.attrs["column-order"] if _ANSWERS.fullmatch(name) or name in learnt_from]
    if not columns:
        return {}
    names = pd.Index(anndata.io.read_elem(frame[frame.attrs["_index"]]))
    return {name: names[_answered([pd.Series(anndata.io.read_elem(frame[name]))], len(names))] for name in columns}


def _answered(columns: Iterable[pd.Series], n_cells: int) -> np.ndarray:
    return np.any([np.zeros(n_cells, bool), *(obs.as_labels(values).codes >= 0 for values in columns)], axis=0)


def _check_labels(path: Path, old: Mapping[str, pd.Index], table: AnnData) -> None:
    cells = table.obs
    for name, labelled in old.items():
        # Where readers differ, the settled label goes and theirs stay.
        homes = [c for c in cells if c == name or (name == keys.LABEL and str(c).startswith("ff_reading_"))]
        known = _answered((cells[home] for home in homes), len(cells)) | taken_back.cells(table)
        _check_kept(path, labelled, cells.index, known)


def _check_kept(path: Path, old: pd.Index, cells: pd.Index, known: np.ndarray) -> None:
    """Every cell that had a label must be `known`: have one still, or have had it taken back."""
    if lost := np.count_nonzero(~old.isin(cells[known])):
        _refuse(path, f"holds {len(old):,} labels, of which this table lacks {lost:,}")


def _refuse(path: Path, reason: str) -> NoReturn:
    raise FileExistsError(
        f"{path} {reason}, so it was left alone. "
        f"Choose another path, or replace it with {named('overwrite', True, of='ff.io.write')}."
    )
