"""From slides to a table of cells."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from .._imaging.measure import image_normalization
from .._imaging.measure.measure import CELL, COMPARTMENTS, SHAPE, SHAPE_FEATURES, Measurements, MeasureOptions
from .._imaging.slide import Slide
from .._utils import keys
from .._utils.messages import check_choice, listed, named, warn
from . import kept

_WIDEST_BAND = 20


def make_recipe(
    extras: str | Sequence[str] = (), band_width: int = 2, normalize_image: str | None = None
) -> MeasureOptions:
    """Check the options of a measurement."""
    names, known = [extras] if isinstance(extras, str) else list(extras), (*COMPARTMENTS, SHAPE)
    for name in names:
        check_choice("extras", name, known)
    check_choice("normalize_image", normalize_image, (None, *image_normalization.METHODS))
    if band_width not in range(1, _WIDEST_BAND + 1):
        raise ValueError(f"band_width must be a whole number of pixels from 1 to {_WIDEST_BAND}, but is {band_width}.")
    return MeasureOptions([name for name in known if name in names], int(band_width), normalize_image)


def measure_slides(
    slides: Iterable[Slide],
    options: Mapping[str, Any] | None = None,
    *,
    markers: str | Sequence[str] | None = None,
    max_area: float | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """A table of every slide's cells, with the arguments of :func:`~fluoroforest.pp.quantify`.

    `options` are those that ``uns["ff_quantify"]`` or a model holds; other keys in it are ignored. The caller marks
    the features, once it has the whole table.
    """
    recipe = make_recipe(**{f.name: options[f.name] for f in fields(MeasureOptions) if options and f.name in options})
    slides = list(slides)
    channels = _shared_channels(slides, markers)
    for slide in slides:
        if slide.mask is None:
            raise ValueError(
                f"The image {slide.name!r} has no mask. "
                f"Give {named('masks')} when reading, or run {named('ff.pp.segment')}."
            )
        if slide.nuclei is None and "nucleus" in recipe.extras:
            raise ValueError(
                f"Means of the nucleus need a nuclear mask, and {slide.name!r} has none. "
                f"Read one with the cell mask, or run {named('ff.pp.segment')} with {named('expand')} above 0."
            )
    found = kept.measured(slides, channels, recipe, n_jobs)
    cells = []
    for slide, objects in zip(slides, found, strict=True):
        if slide.object_ids is not None and (n := len(slide.object_ids) - len(objects.ids)):
            warn(f"{n:,} outlines of {slide.name!r} are left out: they are off the image, under others, or too small.")
        cells.append(_without_giants(objects, slide.name, max_area))
    return _as_table(slides, cells, channels, recipe)


def too_large(area: np.ndarray) -> np.ndarray:
    """Which of one image's objects are unlikely to be single cells."""
    return area > 10 * np.nanmedian(area)


def _shared_channels(slides: Sequence[Slide], markers: str | Sequence[str] | None) -> list[str]:
    if not slides:
        raise ValueError("There are no images to measure. Read some with ff.io.read_images.")
    if markers is None:
        markers = [name for slide in slides for name in slide.channels]
    wanted = list(dict.fromkeys([markers] if isinstance(markers, str) else markers))
    if not wanted:
        raise ValueError(f"There are no channels to measure. Name some with {named('markers')}.")
    for slide in slides:
        if missing := [name for name in wanted if name not in slide.channels]:
            raise ValueError(
                f"The image {slide.name!r} lacks the channels {listed(missing)}. It has {listed(slide.channels, 60)}. "
                f"Name the channels alike in all images, or choose those that all have with {named('markers')}."
            )
        if repeated := [name for name in wanted if list(slide.channels).count(name) > 1]:
            raise ValueError(f"The image {slide.name!r} has several channels named {listed(repeated)}. Rename them.")
    return wanted


def _without_giants(objects: Measurements, image: str, max_area: float | None) -> Measurements:
    """Leave out what cannot be a cell: a background with an id of its own, or a region that was never split."""
    area = objects.shape[:, 0]
    if not len(area):
        warn(f"The mask of {image!r} has no cells.")
        return objects
    if max_area is None:
        _check_is_instance_mask(objects, image)
        max_area = _largest_plausible(area, objects.has_background)
    giant = area > max_area
    if not objects.has_background and (suspect := too_large(area) & ~giant).any():
        warn(
            f"The mask of {image!r} has no 0, so the ground between cells has ids too. The objects of over ten times "
            f"the median area, {suspect.sum():,} in all, are flagged {keys.TOO_LARGE!r} in obs[{keys.QC!r}]."
        )
    if not giant.any():
        return objects
    warn(
        f"Left out of {image!r} as too large for a cell: the objects with ids {listed(objects.ids[giant].tolist())}, "
        f"of up to {area.max():,.0f} pixels where the median is {np.median(area):,.0f}. "
        "If one is the background, say so with ff.io.read_images(..., background=ID). "
        "If they are cells, raise max_area= in ff.pp.quantify."
    )
    return Measurements._make([*(values[~giant] for values in objects[:-1]), objects.has_background])


def _largest_plausible(area: np.ndarray, has_background: bool) -> float:
    if len(area) == 1:
        return np.inf
    *others, largest = np.sort(area).tolist()
    if not has_background and largest > 5 * others[-1]:
        return others[-1]
    # Fat and muscle cells dwarf lymphocytes, but there are many of them.
    return max(100 * others[(len(others) - 1) // 2], 10 * others[int(0.99 * (len(others) - 1))])


def _check_is_instance_mask(objects: Measurements, image: str) -> None:
    """Refuse a mask of classes, such as 0 and 255, whose every id is spread over many cells."""
    if len(objects.ids) > 20:
        return
    area, major, minor, _ = objects.shape.T
    scattered = area < 0.5 * np.pi / 4 * major * minor
    lone = len(area) == 1 and (area[0] > 5000 or not objects.has_background)
    if lone or np.mean(scattered | (area > 20_000)) > 0.5:
        raise ValueError(
            f"The mask of {image!r} marks regions, not cells: its only ids are {listed(objects.ids.tolist())}, "
            f"with up to {area.max():,.0f} pixels each. Give each cell its own id, as scipy.ndimage.label or "
            f"{named('ff.pp.segment')} do. If these are cells, pass max_area=float('inf') to ff.pp.quantify."
        )


def _cell_names(images: list[str], codes: np.ndarray, ids: np.ndarray) -> pd.Index:
    """``<image>_<id>``, without a Python string for each of millions of cells."""
    own = pa.array(ids if ids.dtype.kind in "iu" else ids.astype(str)).cast("str")
    return pd.Index(pc.binary_join_element_wise(pa.array(images, "str").take(codes), own, "_"), dtype=str)


def _as_table(slides: list[Slide], cells: list[Measurements], channels: list[str], recipe: MeasureOptions) -> AnnData:
    ids, values, centroids, shape = (
        np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*(c[:-1] for c in cells), strict=True)
    )
    columns = [(name, part) for part in recipe.compartments for name in channels]
    if SHAPE in recipe.extras:
        columns += [(name, SHAPE) for name in SHAPE_FEATURES]
        values = np.hstack([values, shape.astype(np.float32)])
    var = pd.DataFrame(
        {keys.MEASURE: pd.Categorical([part for _, part in columns])},
        index=[name if part == CELL else f"{name} ({part})" for name, part in columns],
    )
    present = {
        slide.name: found.ids if slide.object_ids is None else np.asarray(slide.object_ids)[found.ids - 1]
        for slide, found in zip(slides, cells, strict=True)
        if len(found.ids)
    }
    ids = np.concatenate(list(present.values())) if present else ids
    codes = np.repeat(np.arange(len(present)), [len(own) for own in present.values()])
    origin = pd.Categorical.from_codes(codes, list(present))
    obs = pd.DataFrame(
        {
            keys.IMAGE: origin,
            keys.CELL_ID: ids,
            keys.SAMPLE: origin.copy(),
            keys.AREA: shape[:, 0],
            keys.SPATIAL_UNIT: pd.Categorical.from_codes(np.zeros(len(ids), dtype=np.int8), [keys.PIXELS]),
        },
        index=_cell_names(list(present), codes, ids),
    )
    # Where every pixel has an id, the ground between the cells is among the objects.
    large = np.concatenate(
        [np.zeros(len(c.ids), bool) if c.has_background else too_large(c.shape[:, 0]) for c in cells]
    )
    if large.any():
        obs[keys.QC] = pd.Categorical.from_codes(large.astype(np.int8) - 1, [keys.TOO_LARGE])
    orders = {tuple(slide.channels) for slide in slides}
    notes = {keys.CHANNELS: orders.pop()} if len(orders) == 1 else {}
    uns = {keys.QUANTIFY: json.dumps(asdict(recipe) | notes)}
    return AnnData(values, obs=obs, var=var, obsm={keys.SPATIAL: centroids}, uns=uns)
