"""Masks and measurements, taken from the cache wherever their pixels and options are the same as before."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._formats.images.open import origin_of
from .._imaging.measure.measure import Measurements, MeasureOptions, measure
from .._imaging.packed import PackedMask
from .._imaging.polygons import PolygonMask, to_arrays
from .._imaging.segment.segmenter import Segmented, Segmenter
from .._imaging.slide import Slide
from .._utils import cache
from .._utils.files import identity
from .._utils.messages import listed, log


def segmented(segmenter: Segmenter, slide: Slide, nuclear: Sequence[str], membrane: Sequence[str]) -> Segmented:
    """The masks of a slide."""
    if not cache.setting.on or callable(segmenter.method) or segmenter.model is not None:
        return segmenter(slide, nuclear, membrane)
    options = {field.name: getattr(segmenter, field.name) for field in fields(segmenter) if field.name != "n_jobs"}
    library = segmenter.method != "watershed" and version(segmenter.method)
    asked = ([slide.levels[0]], [options, library, list(slide.channels), nuclear, membrane])
    if (key := _key(*asked)) and (kept := cache.load(key)):
        log.info("Took the masks of %s from an earlier command.", slide.name)
        cells, nuclei = (
            PackedMask(kept[name], kept[f"{name} offsets"], slide.shape, kept[f"{name} type"].item())
            if name in kept
            else None
            for name in ("cells", "nuclei")
        )
        assert cells is not None
        return Segmented(cells, nuclei, kept["diameter"].item() or None, kept["expand"].item())
    found = segmenter(slide, nuclear, membrane)
    if key and key == _key(*asked):  # no file changed meanwhile
        arrays: dict[str, Any] = {"diameter": found.diameter or 0, "expand": found.expand}
        for name, mask in (("cells", found.cells), ("nuclei", found.nuclei)):
            if mask is not None:
                arrays |= {name: mask.data, f"{name} offsets": mask.offsets, f"{name} type": mask.dtype.str}
        cache.store(key, arrays)
    return found


def measured(
    slides: Sequence[Slide], channels: Sequence[str], recipe: MeasureOptions, n_jobs: int | None
) -> Iterator[Measurements]:
    """The measurements of each slide."""

    def key_of(slide: Slide) -> str | None:
        masks = [slide.mask, *([slide.nuclei] if "nucleus" in recipe.extras else [])]
        options = recipe if {"rim", "ring"} & set(recipe.extras) else replace(recipe, band_width=0)
        return _key([slide.levels[0], *masks], [asdict(options), [list(slide.channels).index(c) for c in channels]])

    keys = [key_of(slide) if cache.setting.on else None for slide in slides]
    kept = [cache.load(key) if key else None for key in keys]
    if names := [slide.name for slide, arrays in zip(slides, kept, strict=True) if arrays]:
        log.info("Took the measurements of %s from an earlier command.", listed(names, 4))
    new = measure([slide for slide, arrays in zip(slides, kept, strict=True) if not arrays], channels, recipe, n_jobs)
    for slide, key, arrays in zip(slides, keys, kept, strict=True):
        found = Measurements._make(arrays[name][()] for name in Measurements._fields) if arrays else next(new)
        if key and not arrays and key == key_of(slide):
            cache.store(key, found._asdict())
        yield found
    next(new, None)  # ends its progress bar and its threads


def _key(arrays: list[Any], options: object) -> str | None:
    described = [_described(array) for array in arrays]
    return None if None in described else cache.digest([described, options])


def _described(array: Any) -> object:
    """What tells these pixels from any others; None if nothing short of reading them all does."""
    if isinstance(array, PackedMask | PolygonMask):
        parts = (array.data, array.offsets) if isinstance(array, PackedMask) else to_arrays(array.polygons)
        return [array.shape, array.dtype, *(hashlib.sha256(part.tobytes()).hexdigest() for part in parts)]
    if (origin := origin_of(array)) is None:
        return None
    files = [Path(origin["path"], name) for name in origin["files"] or [""]] + [*map(Path, origin.get("parts", ()))]
    return [array.shape, origin, *map(identity, files)]
