"""Opening a saved table with its matrices left on disk."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import h5py
import zarr
from anndata import AnnData
from anndata.experimental import read_dispatched, read_elem_lazy

from .._utils.distributed import ROWS_PER_TASK


def read_lazily(path: Path) -> AnnData:
    """An ``.h5ad`` or ``.zarr`` whose ``X`` and layers are dask arrays. Workers open the file by its full path."""
    with nullcontext(zarr.open_group(path.resolve(), mode="r")) if path.is_dir() else h5py.File(path.resolve()) as root:
        return read_dispatched(root, _read)


def _read(read: Callable[[Any], Any], elem_name: str, elem: Any, *, iospec: Any) -> Any:
    is_matrix = re.fullmatch("/?(X|layers/[^/]+)", elem_name)
    if not is_matrix or iospec.encoding_type not in ("array", "csr_matrix"):
        return read(elem)
    # A zarr array is best read in its own chunks. For the others, anndata would take 1,000 rows.
    return read_elem_lazy(elem, chunks=None if isinstance(elem, zarr.Array) else (ROWS_PER_TASK, -1))
