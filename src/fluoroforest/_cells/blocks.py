"""Working through a stored matrix in blocks of cells: on threads, or through dask if that is what holds it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._utils.distributed import is_dask, run_tasks, task_rows
from .._utils.messages import progress
from .._utils.parallel import thread_map
from .matrix import dense

R = TypeVar("R")

# Small enough for a block's intermediate results to stay in the processor's cache.
_CELLS_PER_BLOCK = 8192


def map_blocks(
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


def _on_dense(work: Callable[[np.ndarray, np.ndarray], R], block: Any, per_cell: np.ndarray) -> R:
    return work(dense(block), per_cell)


def _on_blocks(work: Callable[[np.ndarray, np.ndarray], R], part: Any, per_cell: np.ndarray) -> list[R]:
    values = dense(part)
    return [work(values[rows], per_cell[rows]) for rows in _blocks(0, len(values))]


def _blocks(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _CELLS_PER_BLOCK, stop)) for first in range(start, stop, _CELLS_PER_BLOCK)]
