"""Where a table's cells are: in which system of coordinates, and in which unit."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys
from . import obs


def frames(table: AnnData, located: pd.DataFrame | None = None) -> pd.Categorical:
    """The image of each cell, else its sample. Positions can be compared only within one."""
    if located is not None and located["image"].notna().all():
        return obs.as_names(located["image"])
    linked = table.uns.get(keys.LINK, {}).get("region_key")
    name = next((name for name in (keys.IMAGE, keys.SAMPLE, linked) if name and name in table.obs), None)
    return obs.samples(table, name)


def image_column(table: AnnData) -> str | None:
    """The ``obs`` column that best names each cell's image."""
    return next((name for name in (keys.SLIDE, keys.IMAGE, keys.SAMPLE) if name in table.obs), None)


def in_microns(table: AnnData) -> np.ndarray:
    """Which cells have their position in µm."""
    if keys.SPATIAL_UNIT not in table.obs:
        return np.zeros(table.n_obs, dtype=bool)
    return table.obs[keys.SPATIAL_UNIT].isin([keys.MICRONS]).to_numpy()
