"""Flagging cells that are not worth a person's time."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.controls import mark_features
from .._cells.kinds import stained
from .._cells.matrix import choose_markers, dense, marker_columns, raw_layer, stored_matrix
from .._cells.results import store_params
from .._cells.table import Data, copy_if, detach, get_table
from .._imaging.slide import Slide
from .._tissue.locate import locate_cells, open_slides
from .._tissue.quantify import too_large
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import log, warn

_VALUES_AT_ONCE = 1 << 22


@shared_arguments
def qc(
    data: Data,
    *,
    min_area: float | None = None,
    max_area: float | None = None,
    border: bool = True,
    layer: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Flag cells that should not be offered for labelling. No cell is dropped, and flagged cells still get a type.

    Running it again replaces its own flags. Excluded cells stay excluded, and reasons of your own are kept.

    Parameters
    ----------
    data
    min_area, max_area
        In the unit of ``obs["area"]``. By default, an eighth of each sample's median and ten times that median. A
        table without areas gets no flags for size.
    border
        Flag cells that touch the edge of their image. This takes masks.
    layer
        Where to look for signal; the raw values by default.
    library_key
    table_key
    copy

    Returns
    -------
    Sets ``obs["ff_qc"]`` to the first of ``"no signal"`` (every feature is zero or missing), ``"too large"``,
    ``"border"`` and ``"too small"`` that applies, and leaves it missing for cells that pass. Sets
    ``var["ff_feature"]`` if the table has none.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.qc(sdata, min_area=100)
    >>> reasons = sdata["table"].obs["ff_qc"].value_counts()
    """
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    small, large = _odd_sizes(table, min_area, max_area, library_key)
    flags = {
        keys.NO_SIGNAL: _no_signal(table, raw_layer(table, layer)),
        keys.TOO_LARGE: large,
        keys.BORDER: _on_border(data, table_key) if border else np.zeros(table.n_obs, dtype=bool),
        keys.TOO_SMALL: small,
    }
    if keys.QC in table.obs:
        before = obs.as_names(table.obs[keys.QC])
        flags = {reason: before == reason for reason in before.categories if reason not in flags} | flags
    codes = np.select(list(flags.values()), list(np.arange(len(flags), dtype=np.int32)), -1)
    reasons = pd.Categorical.from_codes(codes, list(flags)).remove_unused_categories()

    detach(table)
    store_params(table, "qc", {"min_area": min_area, "max_area": max_area, "border": border, "layer": layer})
    table.obs[keys.QC] = reasons
    if keys.FEATURE not in table.var:
        mark_features(table)
    counts = "".join(f", {n:,} {reason}" for reason, n in reasons.value_counts().items())
    log.info("%s of %s cells pass%s.", f"{(codes < 0).sum():,}", f"{table.n_obs:,}", counts)
    return data if copy else None


def _odd_sizes(
    table: AnnData, min_area: float | None, max_area: float | None, library_key: str | None
) -> tuple[np.ndarray, np.ndarray]:
    if min_area is not None and max_area is not None and min_area > max_area:
        raise ValueError(f"min_area={min_area} is above max_area={max_area}, so no cell could pass.")
    small, large = np.zeros((2, table.n_obs), dtype=bool)
    samples = obs.samples(table, library_key).codes
    if keys.AREA not in table.obs:
        if min_area is not None or max_area is not None:
            raise ValueError(f"This table has no areas to compare. Put them in obs[{keys.AREA!r}].")
        return small, large
    area = pd.to_numeric(table.obs[keys.AREA], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    for rows in pd.Series(samples).groupby(samples).indices.values():
        if len(rows := rows[np.isfinite(area[rows])]):
            small[rows] = area[rows] < (np.median(area[rows]) / 8 if min_area is None else min_area)
            large[rows] = too_large(area[rows]) if max_area is None else area[rows] > max_area
    return small, large


def _no_signal(table: AnnData, layer: str | None) -> np.ndarray:
    markers = choose_markers(table)
    matrix, columns = stored_matrix(table, layer), marker_columns(table, stained(table, markers) or markers)
    silent, step = np.zeros(table.n_obs, dtype=bool), max(1, _VALUES_AT_ONCE // table.n_vars)
    for start in range(0, table.n_obs, step):
        signal = np.abs(dense(matrix[start : start + step])) > 0
        silent[start : start + step] = ~signal[:, columns].any(axis=1)
    return silent


def _on_border(data: Data, table_key: str | None) -> np.ndarray:
    touching = np.zeros(get_table(data, table_key).n_obs, dtype=bool)
    try:
        slides = open_slides(data, table_key)
    except FileNotFoundError as error:
        warn(f"Cells on the border were not looked for. {error}")
        return touching
    if slides:
        places = locate_cells(data, table_key, slides)
        for name, rows in places.groupby("image", observed=True).indices.items():
            if slides[name].mask is not None:
                touching[rows] = np.isin(places["mask_id"].to_numpy()[rows], _ids_on_border(slides[name]))
    return touching


def _ids_on_border(slide: Slide) -> np.ndarray:
    height, width = slide.shape
    rows = [slide.read_mask(slice(y, y + 1), slice(0, width)) for y in (0, height - 1)]
    columns = [slide.read_mask(slice(0, height), slice(x, x + 1)) for x in (0, width - 1)]
    return np.setdiff1d(np.concatenate([edge.ravel() for edge in (*rows, *columns)]), [0])
