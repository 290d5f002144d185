"""A table as CSV, with one row for each cell."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import dense, marker_columns, stored_matrix
from .._formats import numbers
from .._formats.counts import COLUMNS
from .._formats.tables.column_names import OWN_INDEX
from .._utils import keys
from .._utils.files import replacing
from .._utils.messages import progress
from .._utils.parallel import thread_map
from . import replaceable

_ROWS_AT_ONCE = 25_000


def csv_writer(
    table: AnnData, path: Path, markers: Sequence[str] | None, layer: str | None, overwrite: bool
) -> Callable[[], None]:
    """What writes the cells' names, ``obs``, ``x`` and ``y``, and then the markers."""
    obs.check_unique_cells(table)
    if markers is None:
        wanted = np.arange(table.n_vars if layer is not None or table.X is not None else 0)
    else:
        wanted = marker_columns(table, [markers] if isinstance(markers, str) else markers)
    if not overwrite:
        replaceable.check_csv(path, table, list(table.var_names[wanted]), layer)
    return partial(_write, table, path, wanted, layer)


def counts_writer(counts: pd.DataFrame, path: Path, overwrite: bool) -> Callable[[], None]:
    """What writes a table of counts by sample, or a comparison."""
    is_comparison = {"reference", "q"} <= set(counts.columns)
    if path.suffix.lower() != ".csv" or not (is_comparison or tuple(counts.columns[:3]) == COLUMNS[:3]):
        raise TypeError(
            "Expected an AnnData or a SpatialData, or for a .csv a comparison or the counts of ff.get.counts."
        )
    counts = counts.reset_index() if is_comparison else counts
    if not overwrite:
        replaceable.own_header(path, ",".join(f'"{name}"' for name in counts.columns[:3]))
    table = pa.table({numbers.guard(str(name)): _column(values) for name, values in counts.items()})

    def write() -> None:
        with replacing(path) as new:
            pa.csv.write_csv(table, new)

    return write


def _write(table: AnnData, path: Path, wanted: np.ndarray, layer: str | None) -> None:
    matrix = stored_matrix(table, layer) if len(wanted) else None
    xy = obs.positions_or_nan(table)
    last = ["x", "y", *table.var_names[wanted]]
    described = {
        f"obs_{name}" if name in (OWN_INDEX, *last) else str(name): _column(values)
        for name, values in table.obs.items()
        if name != keys.REGION
    }
    columns = [_texts(table.obs_names), *described.values(), *map(_floats, xy.T)]
    names = [numbers.guard(name) for name in (OWN_INDEX, *described, *last)]

    def lines(start: int) -> pa.Buffer:
        rows, text = slice(start, start + _ROWS_AT_ONCE), pa.BufferOutputStream()
        values = () if matrix is None else dense(matrix[rows])[:, wanted].T
        part = pa.table([*(column[rows] for column in columns), *map(_floats, values)], names=names)
        pa.csv.write_csv(part, text, pa.csv.WriteOptions(include_header=not start))
        return text.getvalue()

    starts = range(0, max(table.n_obs, 1), _ROWS_AT_ONCE)
    with replacing(path) as new, new.open("wb") as file:
        file.writelines(progress(thread_map(lines, starts), "Writing cells", len(starts)))


def _floats(values: np.ndarray) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), from_pandas=True)


def _column(values: pd.Series) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    codes, distinct = pd.factorize(values)
    return _texts(pd.Index([str(value) for value in distinct.tolist()], dtype=object)).take(
        pa.array(codes, mask=codes < 0)
    )


def _texts(values: pd.Index) -> pa.Array:
    texts = pa.array(values.to_numpy(object), pa.large_string())
    odd = pc.invert(pc.match_substring_regex(texts, r"^\w"))  # no formula begins with a letter or a digit
    guarded = [numbers.guard(text) for text in texts.filter(odd).to_pylist()]
    return pc.replace_with_mask(texts, odd, pa.array(guarded, pa.large_string()))
