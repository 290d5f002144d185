"""Finding the cells of images."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._cells.table import copy_if
from .._imaging.segment.cellpose_stardist import release_models
from .._imaging.segment.nuclear_channels import guess_nuclear
from .._imaging.segment.segmenter import METHODS, Method, Segmenter
from .._imaging.slide import Slide
from .._labels.snapshots import decided_cells
from .._tissue.kept import segmented
from .._tissue.locate import attach_table, check_has_pixels, locate_cells, open_slides
from .._tissue.requantify import MEASURED_COLUMNS
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice, listed, log, named

if TYPE_CHECKING:
    from spatialdata import SpatialData

Names = str | Sequence[str] | None


@shared_arguments
def segment(
    data: SpatialData,
    method: Method = "watershed",
    *,
    nuclear: Names = None,
    membrane: Names = None,
    diameter: float | None = None,
    expand: float | None = None,
    model: Any = None,
    options: Mapping[str, Any] | None = None,
    images: Names = None,
    tile_size: int = 1024,
    overlap: int | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    copy: bool = False,
) -> SpatialData | None:
    """Find the cells of each image.

    Images go in overlapping tiles, on all cores or on the active ``dask.distributed`` client. No cell is cut or
    doubled where tiles meet.

    New masks have new ids, so a table's cells from the old masks are removed. That is refused if any of them is
    labelled, and takes ``overwrite=True`` if the table holds anything that quantifying would not bring back.

    Parameters
    ----------
    data
        Images, from :func:`~fluoroforest.io.read_images` or another tool.
    method
        ``"watershed"`` finds nuclei and needs no download. ``"cellpose"`` and ``"stardist"`` need the extras of those
        names. A function is given the raw pixels of a tile, as (y, x) for one channel and else as (channel, y, x)
        with the nuclear ones first. It returns a mask (y, x) of ids, or of True for the foreground.
    nuclear
        The channels of the nuclear stain. By default, the first with a name such as DAPI, Hoechst, DNA1 or HH3.
    membrane
        Channels that outline cells. Cellpose reads them; nuclei from the watershed or StarDist grow out to them.
    diameter
        Of a typical nucleus, in pixels, or of a cell for Cellpose with `membrane`. The watershed estimates it.
    expand
        Grow each nucleus by up to this many pixels, so that means include membrane markers; 0 keeps bare nuclei. By
        default a quarter of a diameter, or half of one towards `membrane`. Whole cells from Cellpose, and what a
        function returns, grow only on request.
    model
        For Cellpose or StarDist: a pretrained model's name, a path, or a loaded model.
    options
        Further arguments for Cellpose's ``eval``, StarDist's ``predict_instances`` or the function.
    images
        The images to segment; all by default.
    tile_size
        In pixels, without the overlap.
    overlap
        The margin around each tile, which must exceed a cell's diameter. By default five diameters, or 96 pixels.
    overwrite
        Remove the old cells from a table even if it has further annotations or results.
    n_jobs
        The number of threads. By default all granted cores, or one for a function.
    copy

    Returns
    -------
    Sets the labels ``<image>_cells``, and ``<image>_nuclei`` with the same ids if nuclei were expanded. The arguments
    are noted in ``attrs["ff_segment"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.segment(sdata, nuclear="DAPI", overwrite=True)
    >>> ff.pp.quantify(sdata)
    """
    check_has_pixels(data)
    _check_settings(method, model, options, diameter, expand, tile_size, overlap)
    segmenter = Segmenter(method, diameter, expand, model, options or {}, tile_size, overlap, n_jobs)
    data = copy_if(copy, data)
    slides = open_slides(data, next(iter(data.tables), None))
    if not slides:
        raise ValueError("There are no images to segment. Read some with ff.io.read_images.")
    for name in _as_list(images):
        check_choice("images", name, slides)
    stains = {name: _stains(slides[name], nuclear, membrane) for name in _as_list(images) or slides}
    outdated = {key: _outdated_rows(data, key, list(stains), overwrite) for key in data.tables}

    try:
        masks = {name: segmented(segmenter, slides[name], *channels) for name, channels in stains.items()}
    finally:
        release_models()

    from .._tissue.elements import set_masks

    notes = {}
    for name, found in masks.items():
        set_masks(data, name, found.cells, found.nuclei)
        notes[name] = {
            "method": method if isinstance(method, str) else "a custom function",
            "diameter": found.diameter,
            "expand": found.expand,
            **dict(zip(("nuclear", "membrane"), stains[name], strict=True)),
        }
    for key, rows in outdated.items():
        _remove_rows(data, key, rows)
    data.attrs[keys.SEGMENT] = data.attrs.get(keys.SEGMENT, {}) | json.loads(json.dumps(notes, default=float))
    return data if copy else None


def _check_settings(
    method: Method,
    model: Any,
    options: Any,
    diameter: float | None,
    expand: float | None,
    tile_size: int,
    overlap: int | None,
) -> None:
    if not callable(method):
        check_choice("method", method, METHODS)
    if model is not None and method not in ("cellpose", "stardist"):
        raise ValueError("model= is for method='cellpose' or method='stardist'. Name the method too.")
    if options and method == "watershed":
        raise ValueError(
            f"The watershed takes no options=. Its settings are {named('diameter')} and {named('expand')}."
        )
    limits = {"diameter": (diameter, 2, 500), "expand": (expand, 0, 500), "overlap": (overlap, 4, 4096)}
    for name, (value, least, most) in (limits | {"tile_size": (tile_size, 32, 65536)}).items():
        if value is not None and not least <= value <= most:
            raise ValueError(f"{name} must be from {least} to {most} pixels, but is {value}.")


def _as_list(names: Names) -> list[str]:
    if names is None:
        return []
    return list(names) if np.iterable(names) and not isinstance(names, str) else [str(names)]


def _stains(slide: Slide, nuclear: Names, membrane: Names) -> tuple[list[str], list[str]]:
    has = f"Its channels are {listed(slide.channels, 60)}."
    names = _as_list(nuclear) or _as_list(guess_nuclear(slide.channels))
    if not names:
        raise ValueError(
            f"No channel of {slide.name!r} is named like a nuclear stain. Name it with {named('nuclear')}. {has}"
        )
    if missing := [name for name in (*names, *_as_list(membrane)) if name not in slide.channels]:
        raise ValueError(f"The image {slide.name!r} has no channel {listed(missing)}. {has}")
    return names, _as_list(membrane)


def _outdated_rows(data: SpatialData, key: str, images: list[str], overwrite: bool) -> np.ndarray:
    """The rows of a table whose ids would come to mean other cells. Refuse if they may not be removed."""
    table: AnnData = data.tables[key]
    rows = np.array(locate_cells(data, key)["image"].isin(images))
    if keys.LINK in table.uns:  # another tool's masks stay, and so do their cells
        replaced = [f"{name}_cells" for name in data.images]
        rows &= table.obs[table.uns[keys.LINK]["region_key"]].isin(replaced).to_numpy()
    if n_decided := (decided_cells(table) & rows).sum():
        raise ValueError(
            f"The table {key!r} has {n_decided:,} labelled or excluded cells, which new masks would not have. Set it "
            f"aside with old = sdata.tables.pop({key!r}), segment and quantify, then move the labels by position with "
            "ff.pp.add_labels(sdata, old, by='position')."
        )
    added = [name for name in table.obs.columns if name not in (*MEASURED_COLUMNS, keys.QC)]
    if keys.SAMPLE in added and np.array_equal(table.obs[keys.SAMPLE], table.obs.get(keys.IMAGE)):
        added.remove(keys.SAMPLE)
    if rows.any() and (added or keys.QUANTIFY not in table.uns) and not overwrite:
        raise ValueError(
            f"The table {key!r} describes cells that new masks would not have, so its {listed(added or ['values'])} "
            "would be lost. "
            f"Pass {named('overwrite', True)} to remove those cells, or keep old = sdata.tables.pop({key!r})."
        )
    return rows


def _remove_rows(data: SpatialData, key: str, rows: np.ndarray) -> None:
    if not rows.any():
        return
    if rows.all():
        del data.tables[key]
    else:
        attach_table(data, data.tables[key][~rows].copy(), key)
    log.info("Removed %s cells of the old masks from %r. Run ff.pp.quantify for the new ones.", f"{rows.sum():,}", key)
