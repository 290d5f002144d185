"""Making the table of cells from images and masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from .._cells.controls import mark_features
from .._cells.results import store_params
from .._cells.table import copy_if
from .._imaging.slide import Slide
from .._labels.snapshots import decided_cells
from .._tissue.locate import attach_table, check_has_pixels, locate_cells, mask_ids, open_slides
from .._tissue.quantify import make_recipe, measure_slides
from .._tissue.requantify import carry_over
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, log, named, warn

if TYPE_CHECKING:
    from spatialdata import SpatialData


@shared_arguments
def quantify(
    data: SpatialData,
    *,
    markers: str | Sequence[str] | None = None,
    extras: str | Sequence[str] = (),
    band_width: int = 2,
    normalize_image: str | None = None,
    max_area: float | None = None,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> SpatialData | None:
    """Measure every cell: the mean of each marker, its area and its centre.

    Images are read once, a tile at a time, on all cores or on the active ``dask.distributed`` client. Channels are
    matched between images by name.

    Running it again keeps the labels and other annotations of unchanged cells, and refuses if a labelled cell is gone
    or has changed. A table that was measured by another program is kept, as ``<table_key>_original``.

    Parameters
    ----------
    data
        Images with masks, from :func:`~fluoroforest.io.read_images` or another tool.
    markers
        The channels to measure; all by default.
    extras
        Further columns of ``X``, which classifiers use like any other. ``"nucleus"``, ``"rim"`` (just inside the
        cell's edge) and ``"ring"`` (just outside it) each add a mean per marker, named like ``CD3 (rim)``.
        ``"shape"`` adds area, major axis, minor axis and eccentricity.
    band_width
        The width of the rim and the ring, in pixels.
    normalize_image
        ``"percentile"`` scales each channel of each image so that its 99.9th percentile is 1, and clips there.
        ``"clahe"`` then applies adaptive histogram equalisation. The images themselves are not changed.
    max_area
        Objects of more pixels than this are left out, with a warning. By default, those that dwarf all others.
    n_jobs
    table_key
        The name of the table. By default ``"table"``, or that of the only table if it was made here.
    copy

    Returns
    -------
    Sets the table, linked to the masks, with means in ``X``, and ``obs["image"]``, ``obs["cell_id"]``,
    ``obs["sample"]``, ``obs["area"]``, ``obs["spatial_unit"]``, ``obsm["spatial"]``, ``var["ff_feature"]``,
    ``var["ff_measure"]`` and ``uns["ff_quantify"]``. Areas and positions are in pixels.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.quantify(sdata, extras=["nucleus"])
    >>> "FOXP3 (nucleus)" in sdata["table"].var_names
    True
    """
    check_has_pixels(data)
    options = asdict(make_recipe(extras, band_width, normalize_image))
    ours = [name for name, table in data.tables.items() if keys.QUANTIFY in table.uns]
    key = table_key or (ours[0] if len(ours) == len(data.tables) == 1 else "table")
    data = copy_if(copy, data)
    slides = open_slides(data, key, newest=True)
    masked = [slide for slide in slides.values() if slide.mask is not None] or list(slides.values())
    table = measure_slides(masked, options, markers=markers, max_area=max_area, n_jobs=n_jobs)
    if not table.n_obs:
        raise ValueError(f"The masks have no cells. Check that they hold cell ids, or run {named('ff.pp.segment')}.")
    if unmasked := [name for name, slide in slides.items() if slide.mask is None]:
        warn(
            f"These images have no mask, and were not measured: {listed(unmasked)}. "
            f"Give {named('masks')}, or run {named('ff.pp.segment')}."
        )
    mark_features(table)
    old = data.tables.get(key)
    if old is not None:
        carry_over(old, locate_cells(data, key), table, _mask_ids(table, slides), decided_cells(old))
    store_params(table, "quantify", {**options, "markers": markers, "max_area": max_area})
    if keys.SEGMENT in data.attrs:
        store_params(table, "segment", next(iter(data.attrs[keys.SEGMENT].values())))
    attach_table(data, table, key)
    if old is not None and keys.QUANTIFY not in old.uns:
        spare = next(name for i in count(1) if (name := f"{key}_original{i if i > 1 else ''}") not in data)
        data.tables[spare] = old
        log.info("The earlier table is kept as %r.", spare)
    return data if copy else None


def _mask_ids(table: AnnData, slides: dict[str, Slide]) -> np.ndarray:
    by_image = table.obs.groupby(keys.IMAGE, observed=True, sort=False)[keys.CELL_ID]
    return np.concatenate([mask_ids(slides[name], ids) for name, ids in by_image])
