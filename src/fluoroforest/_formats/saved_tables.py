"""Reading ``.h5ad`` and AnnData ``.zarr`` files, and joining several into one table."""

import json
from collections.abc import Mapping
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from .._cells import obs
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
    """Named tables as one, in which no two of them share the name of a cell, a sample or an image."""
    first_name, first = next(iter(tables.items()))
    for name, table in tables.items():
        if differing := sorted(set(table.var_names) ^ set(first.var_names)):
            raise ValueError(f"{name} and {first_name} differ in the markers {listed(differing)}. Run them apart.")
    all_have_raw = all(keys.RAW in table.layers for table in tables.values())
    parts = {name: _part(name, table, all_have_raw) for name, table in tables.items()}
    if pd.concat([table.obs[keys.SAMPLE].drop_duplicates().astype(str) for table in parts.values()]).duplicated().any():
        for name, table in parts.items():
            table.obs[keys.SAMPLE] = obs.samples(table).rename_categories(f"{name}_".__add__)
    if images_clash(tables):
        for name, table in parts.items():
            for column in {keys.IMAGE, keys.SLIDE} & set(table.obs):
                table.obs[column] = obs.as_names(table.obs[column]).rename_categories(f"{name}_".__add__)
    if first.obs_names.append([table.obs_names for table in list(parts.values())[1:]]).has_duplicates:
        for name, table in parts.items():
            table.obs_names = f"{name}_" + table.obs_names
    joined = anndata.concat([table[:, first.var_names] for table in parts.values()], join="outer", merge="first")
    for key in (keys.TYPES, "log1p"):
        if all(key in table.uns and repr(table.uns[key]) == repr(first.uns[key]) for table in tables.values()):
            joined.uns[key] = first.uns[key]
    # A model learns from this how to measure new images.
    own, *others = (json.loads(table.uns.get(keys.QUANTIFY, "{}")) for table in tables.values())
    if shared := {name: value for name, value in own.items() if all(other.get(name, ...) == value for other in others)}:
        joined.uns[keys.QUANTIFY] = json.dumps(shared)
    return joined


def images_clash(tables: Mapping[str, AnnData]) -> bool:
    """Whether two tables have an image of the same name."""
    columns = ((table, obs.image_column(table)) for table in tables.values())
    names = [name for table, column in columns if column for name in obs.as_names(table.obs[column]).categories]
    return len(set(names)) < len(names)


def _part(name: str, table: AnnData, all_have_raw: bool) -> AnnData:
    """A table that may be changed, with samples, and on its raw scale unless all can be put back on theirs."""
    layers = {key: layer for key, layer in table.layers.items() if key is not None}
    matrix = table.X if all_have_raw else layers.pop(keys.RAW, table.X)
    cells = table.obs.copy(deep=False) if keys.SAMPLE in table.obs else table.obs.assign(**{keys.SAMPLE: name})
    return AnnData(matrix, obs=cells, var=table.var, obsm=dict(table.obsm), varm=dict(table.varm), layers=layers)
