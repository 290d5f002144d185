"""A table as CSV, with one row for each cell."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import dense, marker_columns, stored_matrix
from .._formats import numbers
from .._formats.tables.column_names import OWN_INDEX
from .._utils import keys
from .._utils.files import replacing
from .._utils.messages import progress

_ROWS_AT_ONCE = 100_000


def write_csv(table: AnnData, path: Path, markers: Sequence[str] | None, layer: str | None) -> None:
    """Write the cells' names, ``obs``, ``x`` and ``y``, and then the markers."""
    if markers is None:
        wanted = np.arange(table.n_vars if layer is not None or table.X is not None else 0)
    else:
        wanted = marker_columns(table, [markers] if isinstance(markers, str) else markers)
    matrix = stored_matrix(table, layer) if len(wanted) else None
    xy = obs.positions_or_nan(table)
    last = ["x", "y", *table.var_names[wanted]]
    described = {
        f"obs_{name}" if name in (OWN_INDEX, *last) else str(name): _column(values)
        for name, values in table.obs.items()
        if name != keys.REGION
    }
    columns = [_column(pd.Series(table.obs_names)), *described.values(), *map(_floats, xy.T)]
    names = [numbers.guard(name) for name in (OWN_INDEX, *described, *last)]
    schema = pa.schema(zip(names, [c.type for c in columns] + [pa.float32()] * len(wanted), strict=True))
    with replacing(path) as new, pa.csv.CSVWriter(str(new), schema) as writer:
        for start in progress(range(0, table.n_obs, _ROWS_AT_ONCE), "Writing cells"):
            rows = slice(start, start + _ROWS_AT_ONCE)
            values = () if matrix is None else dense(matrix[rows])[:, wanted].T
            writer.write(pa.table([*(column[rows] for column in columns), *map(_floats, values)], schema=schema))


def _floats(values: np.ndarray) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), from_pandas=True)


def _column(values: pd.Series) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    codes, distinct = pd.factorize(values)
    texts = pa.array([numbers.guard(str(value)) for value in distinct.tolist()], pa.large_string())
    return texts.take(pa.array(codes, mask=codes < 0))
