"""From a table's cells to their pixels, whether they are in a SpatialData or in files that an AnnData remembers.

SpatialData is imported only when there is one, since that takes seconds.
"""

from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.obs import image_column, in_microns
from .._cells.table import Data, cell_tables, get_table, is_spatialdata
from .._imaging.slide import Slide
from .._utils import keys
from . import image_links

if TYPE_CHECKING:
    from spatialdata import SpatialData


def check_has_pixels(data: object) -> None:
    """Refuse anything but a SpatialData."""
    if not is_spatialdata(data):
        raise TypeError(f"Expected a SpatialData, as from ff.io.read_images, but got {type(data).__name__}.")


def open_slides(data: Data, table_key: str | None = None, *, newest: bool = False) -> dict[str, Slide]:
    """The images of `data`, by their name in ``obs["image"]``; empty if it has none.

    Their masks are those that the table describes or, with `newest`, any that we made since.
    Raises FileNotFoundError if an AnnData remembers files that are gone.
    """
    if not is_spatialdata(data):
        return image_links.open_remembered(get_table(data))
    has_table = table_key in data.tables or (table_key is None and cell_tables(data))
    return _open(data, get_table(data, table_key) if has_table else None, newest)


def locate_cells(data: Data, table_key: str | None = None, slides: dict[str, Slide] | None = None) -> pd.DataFrame:
    """For each row of the table: its slide ``image``, its ``mask_id`` (0 if none), and ``x`` and ``y`` in pixels.

    What is not known is missing. Pass `slides` if they are open already.
    """
    table = get_table(data, table_key)
    slides = open_slides(data, table_key) if slides is None else slides
    image = _images(data, table, list(slides))
    known = keys.SPATIAL in table.obsm
    xy = obs.positions(table).copy() if known else np.full((table.n_obs, 2), np.nan)
    # Other tools do not say in which coordinate system their positions are, so there the mask is asked.
    trusted = known and keys.SPATIAL_UNIT in table.obs
    microns = in_microns(table) if trusted else None
    shapes = json.loads(table.uns.get(keys.IMAGE_SHAPES, "{}"))
    objects, mask_id = _objects(table), np.zeros(table.n_obs, np.int64)
    for code, rows in pd.Series(image.codes).groupby(image.codes).indices.items():
        if code < 0:
            continue
        slide = slides[image.categories[code]]
        if tuple(shapes.get(slide.name, slide.shape)) != slide.shape:  # cropped or resampled since, unlike the table
            xy[rows] = np.nan
        if microns is not None:
            xy[rows[microns[rows]]] /= slide.pixel_size or np.nan
        if slide.mask is not None and objects is not None:
            mask_id[rows] = mask_ids(slide, objects.iloc[rows])
        lost = rows[(mask_id[rows] > 0) & (np.isnan(xy[rows, 0]) | (not trusted))]
        if len(lost):
            from .._imaging.objects import find_objects

            xy[lost] = find_objects(slide.mask).reindex(mask_id[lost])[["x", "y"]].to_numpy()
    return pd.DataFrame({"image": image, "mask_id": mask_id, "x": xy[:, 0], "y": xy[:, 1]}, index=table.obs_names)


def mask_ids(slide: Slide, ids: pd.Series) -> np.ndarray:
    """The value in the slide's mask that each id of an object stands for; 0 if none."""
    if slide.object_ids is None:
        numbers = pd.to_numeric(ids if ids.dtype.kind in "iuf" else ids.astype(object), errors="coerce")
        return numbers.fillna(0).to_numpy(np.int64).clip(0)
    return pd.Index(slide.object_ids).astype(str).get_indexer(ids.astype(str)) + 1


def attach_table(sdata: SpatialData, table: AnnData, table_key: str | None = None) -> None:
    """Store a table whose ``obs`` has ``image`` and ``cell_id``, linked to the masks and remembering the files."""
    key = table_key or "table"
    masks = _mask_elements(sdata, sdata.tables.get(key), newest=True)
    image = pd.Categorical(table.obs[keys.IMAGE]).remove_unused_categories()
    table.uns.pop(keys.LINK, None)
    instance_key = keys.OBJECT if keys.OBJECT in table.obs else keys.CELL_ID
    if pd.api.types.infer_dtype(table.obs[instance_key]).startswith("mixed"):
        table.obs[instance_key] = table.obs[instance_key].astype(str)
    slides = _open(sdata, sdata.tables.get(key), newest=True)
    # SpatialData cannot link one table to both numbered and named objects. Its cells are then found by obs alone.
    kinds = {_has_named_objects(slides[name]) for name in image.categories if name in masks}
    if len(kinds) == 1 and all(name in masks for name in image.categories):
        table.obs[keys.REGION] = elements = image.rename_categories(masks)
        link = {"region": list(elements.categories), "region_key": keys.REGION, "instance_key": instance_key}
        table.uns[keys.LINK] = link
    table.uns.setdefault(keys.IMAGE_SHAPES, json.dumps({name: slide.shape for name, slide in slides.items()}))
    image_links.remember(table, slides.values())
    sdata.tables[key] = table


def standalone_table(data: Data, table_key: str | None = None) -> AnnData:
    """The table, able to find its pixels once saved alone. It shares its arrays with `data`, which is unchanged."""
    table = get_table(data, table_key)
    if not is_spatialdata(data) or not (slides := open_slides(data, table_key)):
        return table
    images = _images(data, table, list(slides)).remove_unused_categories()
    table = table.copy() if table.is_view else copy.copy(table)
    table.uns, table.obs = dict(table.uns), table.obs.copy(deep=False)
    if keys.IMAGE not in table.obs:
        table.obs[keys.IMAGE] = images
    elif not _images(table, table, list(slides)).remove_unused_categories().equals(images):
        table.obs[keys.SLIDE] = images
    image_links.remember(table, slides.values())
    return table


def _open(sdata: SpatialData, table: AnnData | None, newest: bool) -> dict[str, Slide]:
    from .elements import pair_elements, to_slide

    pairs = pair_elements(sdata, regions(table), newest)
    slides = (to_slide(sdata, image, *masks) for image, masks in pairs.items())
    return {slide.name: slide for slide in slides}


def _has_named_objects(slide: Slide) -> bool:
    return slide.object_ids is not None and slide.object_ids.dtype.kind not in "iu"


def _mask_elements(sdata: SpatialData, table: AnnData | None, newest: bool = False) -> dict[str, str]:
    """The element that holds the cells of each slide."""
    from .elements import pair_elements, slide_name

    pairs = pair_elements(sdata, regions(table), newest)
    return {slide_name(sdata, image): cells for image, (cells, _) in pairs.items() if cells is not None}


def regions(table: AnnData | None) -> list[str]:
    """The elements that a table annotates."""
    if table is None or keys.LINK not in table.uns:
        return []
    return [str(name) for name in np.atleast_1d(table.uns[keys.LINK]["region"])]


def _images(data: Data, table: AnnData, names: list[str]) -> pd.Categorical:
    """The slide of each cell: by the element it annotates, else by name, else the only one."""
    categories = pd.Index(names, dtype=object)
    if is_spatialdata(data) and keys.LINK in table.uns:
        given = pd.Categorical(table.obs[table.uns[keys.LINK]["region_key"]])
        slide_of = {element: name for name, element in _mask_elements(data, table).items()}
        slide_of |= {name: name for name in names}
    else:
        column = image_column(table)
        if column in (None, keys.SAMPLE) and len(names) == 1:
            return pd.Categorical.from_codes(np.zeros(table.n_obs, np.int8), categories)
        given = pd.Categorical(table.obs[column] if column else np.full(table.n_obs, np.nan))
        slide_of = {name: name for name in names}
    codes = categories.get_indexer(pd.Index([slide_of.get(str(name)) for name in given.categories], dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[given.codes], categories)


def _objects(table: AnnData) -> pd.Series | None:
    """The id of each cell's object in its mask."""
    columns = (table.uns.get(keys.LINK, {}).get("instance_key"), keys.OBJECT, keys.CELL_ID)
    return next((table.obs[name] for name in columns if name is not None and name in table.obs), None)
