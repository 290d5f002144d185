"""Reading ``.h5ad`` and AnnData ``.zarr`` files, and joining several into one table."""

from collections.abc import Mapping
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from .._utils import keys
from .._utils.files import existing
from .._utils.messages import listed
from .h5ad import read_lazily


def read_saved(path: Path, lazy: bool = False) -> AnnData:
    """One table, as it was saved."""
    path = existing(path, folder_too=True)
    if (path / "tables").is_dir() or (path / "images").is_dir():
        raise ValueError(f"{path} holds a SpatialData. Open it with spatialdata.read_zarr.")
    try:
        return (read_lazily if lazy else anndata.read_zarr if path.is_dir() else anndata.read_h5ad)(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved AnnData: {error}") from error


def join(tables: Mapping[str, AnnData]) -> AnnData:
    """Named tables as one, in which no two of them share the name of a cell or of a sample."""
    first_name, first = next(iter(tables.items()))
    for name, table in tables.items():
        if differing := sorted(set(table.var_names) ^ set(first.var_names)):
            raise ValueError(f"{name} and {first_name} differ in the markers {listed(differing)}. Run them apart.")
    all_have_raw = all(keys.RAW in table.layers for table in tables.values())
    parts = {name: _part(name, table, all_have_raw) for name, table in tables.items()}
    if pd.concat([table.obs[keys.SAMPLE].drop_duplicates().astype(str) for table in parts.values()]).duplicated().any():
        for name, table in parts.items():
            table.obs[keys.SAMPLE] = f"{name}_" + table.obs[keys.SAMPLE].astype(str)
    if first.obs_names.append([table.obs_names for table in list(parts.values())[1:]]).has_duplicates:
        for name, table in parts.items():
            table.obs_names = f"{name}_" + table.obs_names
    return anndata.concat([table[:, first.var_names] for table in parts.values()], join="outer", merge="first")


def _part(name: str, table: AnnData, all_have_raw: bool) -> AnnData:
    """A table that may be changed, with samples, and on its raw scale unless all can be put back on theirs."""
    layers = {key: layer for key, layer in table.layers.items() if key is not None}
    matrix = table.X if all_have_raw else layers.pop(keys.RAW, table.X)
    obs = table.obs.copy(deep=False) if keys.SAMPLE in table.obs else table.obs.assign(**{keys.SAMPLE: name})
    return AnnData(matrix, obs=obs, var=table.var, obsm=dict(table.obsm), varm=dict(table.varm), layers=layers)
