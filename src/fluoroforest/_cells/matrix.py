"""Reading a table's markers: which ones, and their values, whole or in blocks of cells."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._utils import keys
from .._utils.messages import listed, named, progress
from .._utils.parallel import is_dask, run_tasks, task_rows, thread_map
from .kinds import default_features


def choose_markers(table: AnnData, markers: str | Sequence[str] | None = None) -> list[str]:
    """The markers that the user named, else the table's default features."""
    if markers is None:
        markers = list(table.var_names[default_features(table)])
    names = [markers] if isinstance(markers, str) else list(markers)
    if not names:
        raise ValueError(f"There are no markers to use. Name some with {named('markers')}.")
    marker_columns(table, names)
    return list(dict.fromkeys(names))


def marker_columns(table: AnnData, markers: Sequence[str]) -> np.ndarray:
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
            f"This call needs markers that this table lacks: {listed(missing)}. "
            f"The table has {listed(list(dict.fromkeys(close)) or present, 60)}. "
            f"Rename them in var_names, or choose others with {named('markers')}."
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
        raise ValueError(f"This table has no X. Name one of its layers with {named('layer')}: {listed(layers)}.")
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


# Small enough for a block's intermediate results to stay in the processor's cache.
_CELLS_PER_BLOCK = 8192


def map_blocks[R](
    work: Callable[[np.ndarray, np.ndarray], R],
    matrix: Any,
    per_cell: np.ndarray,
    description: str,
    n_jobs: int | None = None,
) -> Iterator[tuple[slice, R]]:
    """Each block's rows and ``work(its float32 values, per_cell[rows])``, in order. `work` must not alter them."""
    results: Iterator[R]
    if is_dask(matrix):
        runs = task_rows(matrix)
        blocks = [block for run in runs for block in _blocks(run.start, run.stop)]
        tasks = ((matrix[run], per_cell[run]) for run in runs)
        results = chain.from_iterable(run_tasks(partial(_on_blocks, work), tasks, n_jobs))
    else:
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        blocks = _blocks(0, len(per_cell))
        results = thread_map(lambda rows: _on_dense(work, matrix[rows], per_cell[rows]), blocks, n_jobs)
    return zip(blocks, progress(results, description, len(blocks)), strict=True)


def transformed(
    work: Callable[[np.ndarray, np.ndarray], np.ndarray],
    matrix: Any,
    per_cell: np.ndarray,
    description: str,
    n_jobs: int | None = None,
) -> Any:
    """The float32 matrix of the same shape that `work` makes block by block; lazy if `matrix` is."""
    if is_dask(matrix):
        import dask.array as da

        matrix = matrix.rechunk({1: -1}, method="tasks")  # not the cluster's shuffle, which ties all chunks together
        column = da.from_array(per_cell, chunks=matrix.chunks[:1])
        meta = np.empty((0, 0), dtype=np.float32)
        return da.blockwise(partial(_on_dense, work), "ij", matrix, "ij", column, "i", meta=meta)
    result = np.empty(matrix.shape, dtype=np.float32)
    for rows, block in map_blocks(work, matrix, per_cell, description, n_jobs):
        result[rows] = block
    return result


def _on_dense[R](work: Callable[[np.ndarray, np.ndarray], R], block: Any, per_cell: np.ndarray) -> R:
    return work(dense(block), per_cell)


def _on_blocks[R](work: Callable[[np.ndarray, np.ndarray], R], part: Any, per_cell: np.ndarray) -> list[R]:
    values = dense(part)
    return [work(values[rows], per_cell[rows]) for rows in _blocks(0, len(values))]


def _blocks(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _CELLS_PER_BLOCK, stop)) for first in range(start, stop, _CELLS_PER_BLOCK)]
