"""A SpatialData as the source of images, masks and a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from .._cells.table import cell_tables, get_table
from .._formats.images.masks import Mask
from .._imaging.slide import Slide
from .._utils import keys
from .._utils.messages import listed, log
from . import elements, locate


def names_elements(sdata: SpatialData, masks: Any) -> bool:
    """Whether `masks` gives the names of labels or shapes, and not files or arrays."""
    names = list(masks.values()) if isinstance(masks, Mapping) else [masks]
    return all(isinstance(name, str) and (name in sdata.labels or name in sdata.shapes) for name in names)


def take_apart(
    sdata: SpatialData, masks: str | Mapping[str, str] | None, background: int
) -> tuple[dict[str, Slide], AnnData | None]:
    """Its slides, and its table if that describes their masks."""
    table = get_table(sdata) if "table" in sdata.tables or len(cell_tables(sdata)) == 1 else None
    if masks is None:
        pairs = elements.pair_elements(sdata, locate.regions(table))
    else:
        chosen = dict.fromkeys(sdata.images, masks) if isinstance(masks, str) else masks
        if not set(chosen) <= set(sdata.images) or (isinstance(masks, str) and len(chosen) > 1):
            raise ValueError(f"Give masks={{image: mask}}, with images from {listed(list(sdata.images))}.")
        pairs = {image: (mask, None) for image, mask in chosen.items()}
    if not pairs:
        raise ValueError("This SpatialData has no images.")
    slides = {s.name: s for s in (elements.to_slide(sdata, image, *pair) for image, pair in pairs.items())}
    for name, slide in slides.items():
        if background and slide.mask is not None and slide.object_ids is None:
            slides[name] = replace(slide, mask=Mask(slide.mask, None, background, f"of {name!r}"))
    if table is None or not locate.regions(table):
        return slides, table
    slide_of = {cells: name for name, (cells, _) in zip(slides, pairs.values(), strict=True)}
    if not set(locate.regions(table)) & set(slide_of):
        log.info("The table is left out, since it describes other elements: %s.", listed(locate.regions(table)))
        return slides, None
    table, link = table.copy(), table.uns[keys.LINK]
    table.obs[keys.SLIDE] = pd.Categorical(table.obs[link["region_key"]]).map(lambda name: slide_of.get(name, name))
    if keys.SPATIAL_UNIT not in table.obs:  # the link is certain, and the positions' coordinate system is not
        table.obsm.pop(keys.SPATIAL, None)
    return slides, table
