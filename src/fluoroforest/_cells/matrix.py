"""Reading a table's markers: which ones, and their values."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._utils import keys
from .._utils.distributed import is_dask, run_tasks, task_rows
from .._utils.messages import listed, progress


def choose_markers(table: AnnData, markers: str | Sequence[str] | None = None) -> list[str]:
    """The markers that the user named, else the table's default features."""
    if markers is None:
        wanted = ~table.var[keys.FEATURE].isin([False]).to_numpy() if keys.FEATURE in table.var else slice(None)
        markers = list(table.var_names[wanted])
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names:
        raise ValueError("There are no markers to use. Name some with markers=[...].")
    marker_columns(table, names)
    return list(dict.fromkeys(names))


def marker_columns(table: AnnData, markers: Sequence[str], for_model: bool = False) -> np.ndarray:
    """The column of each marker, found by name."""
    present = list(table.var_names)
    if repeated := sorted(set(table.var_names[table.var_names.duplicated()]) & set(markers)):
        raise ValueError(
            f"Marker names must be unique, but var_names has duplicates: {listed(repeated)}. "
            "Rename them, or call var_names_make_unique()."
        )
    if missing := [name for name in markers if name not in present]:
        others = {name.casefold(): name for name in present if name not in markers}
        close = [others[c] for name in missing for c in difflib.get_close_matches(str(name).casefold(), others, 1)]
        raise ValueError(
            f"{'The model' if for_model else 'This call'} needs markers that this table lacks: {listed(missing)}. "
            f"The table has {listed(list(dict.fromkeys(close)) or present, 60)}. "
            f"Rename them in var_names, or {'train again' if for_model else 'choose others'} with markers=[...]."
        )
    return np.array([present.index(name) for name in markers], dtype=np.intp)


def raw_layer(table: AnnData, layer: str | None = None) -> str | None:
    """The layer that the user named, else the one in which `pp.normalize` left the raw values, if it has run."""
    return keys.RAW if layer is None and keys.RAW in table.layers else layer


def stored_matrix(table: AnnData, layer: str | None = None) -> Any:
    """``X`` or a layer, as it is stored: dense, sparse or dask."""
    layers = [name for name in table.layers if name is not None]
    if layer is not None and layer not in layers:
        raise ValueError(f"There is no layer {layer!r}. The layers are {listed(layers)}.")
    matrix = table.X if layer is None else table.layers[layer]
    if matrix is None:
        raise ValueError(f"This table has no X. Name one of its layers with layer=: {listed(layers)}.")
    return matrix


def dense(block: Any) -> np.ndarray:
    """Part of a stored matrix, in memory as float32. It may share memory with the table."""
    if hasattr(block, "compute"):
        block = block.compute()
    with np.errstate(over="ignore"):
        return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float32)


def marker_values(
    table: AnnData, markers: Sequence[str], layer: str | None = None, rows: np.ndarray | None = None
) -> np.ndarray:
    """A new float32 array of cells × `markers`, for every cell or for the positions `rows`."""
    matrix, columns = stored_matrix(table, layer), marker_columns(table, markers)
    if rows is None:
        return np.ascontiguousarray(dense(matrix[:, columns]))
    unique, back = np.unique(rows, return_inverse=True)  # files read only in order
    return _rows(matrix, unique).take(columns, axis=1).take(back, axis=0)


def _rows(matrix: Any, rows: np.ndarray) -> np.ndarray:
    if not is_dask(matrix):
        return dense(matrix[rows])
    runs = [run for run in np.split(rows, np.searchsorted(rows, [run.stop for run in task_rows(matrix)])) if len(run)]
    parts = progress(run_tasks(dense, ((matrix[run],) for run in runs)), "Reading cells", len(runs))
    return np.concatenate([np.empty((0, matrix.shape[1]), dtype=np.float32), *parts])
