"""A table as it is saved: sharing the matrices of the user's, and readable on every supported stack."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from enum import Enum
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData, settings
from anndata.experimental import read_dispatched, read_elem_lazy

from .._utils import keys as _keys
from .._utils.messages import listed, warn
from .._utils.parallel import ROWS_PER_TASK


def portable(table: AnnData, strict: bool = False) -> AnnData:
    """A stand-in for `table` that writers may change. With `strict`, its keys are ones that SpatialData accepts."""
    renamed: dict[str, str] = {}

    def with_valid_keys(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        pairs = [(_plain(key), value) for key, value in items if key is not None and value is not None]
        keys = _valid_keys([str(key) for key, _ in pairs], strict)
        renamed.update({old: new for (old, _), new in zip(pairs, keys, strict=True) if str(old) != new})
        return {key: _plain(value) for key, (_, value) in zip(keys, pairs, strict=True)}

    def frame(given: Any) -> pd.DataFrame:
        given = given.to_memory() if hasattr(given, "to_memory") else given
        return _frame(with_valid_keys(given.items()), given.index)

    slots = ("obsm", "varm", "obsp", "varp", "layers", "uns")
    mappings = {slot: with_valid_keys(getattr(table, slot).items()) for slot in slots}
    matrix = table.to_memory().X if table.isbacked else table.X
    with settings.override(check_uniqueness=False):  # it would hash every name again
        saved = AnnData(_plain(matrix), obs=frame(table.obs), var=frame(table.var), **mappings)
    if table.raw is not None:
        saved.raw = AnnData(table.raw.X[:], var=frame(table.raw.var), varm=dict(table.raw.varm))
    if strict and (link := saved.uns.get(_keys.LINK)):
        # Regions are the names of elements, but come back from an .h5ad as an array and from CODEX as numbers.
        link["region"] = np.asarray(link["region"]).astype(str).tolist()
        if (column := link["region_key"]) in saved.obs:
            saved.obs[column] = _plain(saved.obs[column].astype("category").cat.rename_categories(str))
    if renamed:
        warn(f"Names that cannot be saved were changed: {listed([f'{a} to {b}' for a, b in renamed.items()])}.")
    return saved


def _valid_keys(keys: list[str], strict: bool) -> list[str]:
    valid, taken = list(keys), set()
    # Where names differ only in case, ours, which are in lower case, stay as they are.
    for i in sorted(range(len(keys)), key=lambda i: keys[i] != _keys.escape(keys[i]).lower()):
        key = _keys.escape(keys[i]) if strict or "/" in keys[i] else keys[i]
        while (key.casefold() if strict else key) in taken:
            if "_prob_" in key:
                raise ValueError(
                    f"{key} differs from another column only in case, which a SpatialData store cannot hold. "
                    "Write an .h5ad, or give those two cell types distinct names and classify again."
                )
            key += "_"
        taken.add(key.casefold() if strict else key)
        valid[i] = key
    return valid


def _frame(columns: dict[Any, Any], index: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(columns, index=_plain(index), copy=False)
    if frame.index.name in frame:
        frame.index = frame.index.rename(None)  # a file can have only one array of that name
    return frame


def _plain(value: Any) -> Any:
    """`value` without views or enums, and without None and pandas 3's strings, which older readers cannot take."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, pd.DataFrame):
        return _frame({_plain(key): _plain(item) for key, item in value.items()}, value.index)
    if isinstance(value, pd.Index):
        index = value.astype(object) if isinstance(value.dtype, pd.StringDtype) else value
        index = index.map(_plain).astype(object) if _has_enums(index) else index
        return index.rename(index.name.value) if isinstance(index.name, Enum) else index
    if isinstance(value, pd.Series):
        return _plain_column(value)
    return np.asarray(value) if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value) else value


def _plain_column(values: pd.Series) -> Any:
    if isinstance(values.dtype, pd.CategoricalDtype):
        own = values.array  # given a Series of codes, pandas would hash the name of every cell
        return pd.Categorical.from_codes(own.codes, _plain(own.categories), own.ordered)
    if values.dtype != object and not isinstance(values.dtype, pd.StringDtype):
        return values.array
    values = values.map(_plain) if _has_enums(values.array) else values
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in ("boolean", "integer", "floating"):  # as concat leaves a column that one table lacked
        return values.convert_dtypes().array if kind != "floating" else values.astype(float).array
    if kind == "string" and not values.hasnans:
        return values.to_numpy(object)
    return _plain_column(values.map(str, na_action="ignore").astype("category"))


def _has_enums(values: Any) -> bool:
    return len(values) > 0 and isinstance(values[0], Enum)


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
