"""Where a table's cells are: in which system of coordinates, and in which unit."""

import numpy as np
import pandas as pd
from anndata import AnnData

from . import _keys, _obs


def frames(table: AnnData, located: pd.DataFrame | None = None) -> pd.Categorical:
    """The image of each cell, else its sample. Positions can be compared only within one."""
    if located is not None and located["image"].notna().all():
        return _obs.as_names(located["image"])
    linked = table.uns.get(_keys.LINK, {}).get("region_key")
    name = next((name for name in (_keys.IMAGE, _keys.SAMPLE, linked) if name and name in table.obs), None)
    return _obs.samples(table, name)


def image_column(table: AnnData) -> str | None:
    """The ``obs`` column that best names each cell's image."""
    return next((name for name in (_keys.SLIDE, _keys.IMAGE, _keys.SAMPLE) if name in table.obs), None)


def in_microns(table: AnnData) -> np.ndarray:
    """Which cells have their position in µm."""
    if _keys.SPATIAL_UNIT not in table.obs:
        return np.zeros(table.n_obs, dtype=bool)
    return table.obs[_keys.SPATIAL_UNIT].isin([_keys.MICRONS]).to_numpy()
