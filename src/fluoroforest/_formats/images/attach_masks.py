"""Giving each slide its masks, from label images or from QuPath's GeoJSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ..._imaging.lazy import Padded
from ..._imaging.polygons import PolygonMask
from ..._imaging.slide import Slide
from ..._utils.messages import listed, log, named, warn
from ..._utils.names import is_nuclear, pair_by_name
from .. import geojson
from . import open
from .image_file import ImageFile
from .masks import as_mask
from .numpy_files import from_array
from .ome_zarr import label_folders


def add_masks(
    slides: dict[str, Slide],
    images: dict[str, ImageFile],
    cells: dict[str, Any],
    nuclei: dict[str, Any],
    background: int,
    page: int | None,
) -> dict[str, Slide]:
    """The slides with the masks that pair with them. `cells` and `nuclei` have a path or an array for each name."""
    names = list(slides)
    whole, nuclear = _pair_both(names, cells) if cells else _carried_masks(images)
    if nuclei:
        nuclear = _pair_all(names, nuclei)
    found = {}
    for name, slide in slides.items():
        if name in whole:
            slide = _with_cells(slide, whole[name], images[name], background, page)
        if name in nuclear:
            slide = replace(slide, nuclei=_with_cells(slide, nuclear[name], images[name], background, None).mask)
        found[name] = slide
    if cells and (bare := [name for name, slide in found.items() if slide.mask is None]):
        warn(f"These images have no mask, and so no cells: {listed(bare)}.")
    return found


def _pair_both(images: list[str], masks: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The cell mask of each image and, where one lies beside it, its nuclear mask."""
    nuclear = {name: source for name, source in masks.items() if is_nuclear(name) and name not in images}
    whole = {name: source for name, source in masks.items() if name not in nuclear}
    if len(whole) < len(images) and not _pair(images, whole).keys() & _pair(images, nuclear).keys():
        return _pair_all(images, masks), {}
    lone = len(images) == len(whole) == len(nuclear) == 1
    return _pair_all(images, whole), _pair_all(images, nuclear) if lone else _pair(images, nuclear)


def _pair(images: list[str], masks: dict[str, Any]) -> dict[str, Any]:
    return {image: masks[name] for image, name in pair_by_name(images, list(masks)).items()}


def _pair_all(images: list[str], masks: dict[str, Any]) -> dict[str, Any]:
    pairs = {images[0]: next(iter(masks))} if len(images) == len(masks) == 1 else pair_by_name(images, list(masks))
    alone, spare = [name for name in images if name not in pairs], [n for n in masks if n not in pairs.values()]
    if alone and spare:
        raise ValueError(
            f"It is not clear which mask belongs to which image. Images without a mask: {listed(alone)}. "
            f"Masks without an image: {listed(spare)}. Name them alike, or give masks={{image name: path}}."
        )
    return {image: masks[name] for image, name in pairs.items()}


def _carried_masks(images: dict[str, ImageFile]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The labels inside OME-Zarr images, where it is plain which are the cells."""
    whole: dict[str, Path] = {}
    nuclear: dict[str, Path] = {}
    for name, image in images.items():
        folders = label_folders(image.path) if isinstance(image.path, Path) else []
        folders = [folder for folder in folders if _could_hold_cells(folder, image)]
        nuclei = [folder for folder in folders if is_nuclear(folder.name) and len(folders) > 1]
        cells = [folder for folder in folders if folder not in nuclei]
        if len(cells) == 1:
            whole[name] = cells[0]
            nuclear |= {name: nuclei[0]} if len(nuclei) == 1 else {}
        elif folders:
            warn(
                f"{image.path} has several masks: {listed([f.name for f in folders])}. "
                f"Give one's path as {named('masks')}."
            )
    return whole, nuclear


def _could_hold_cells(folder: Path, image: ImageFile) -> bool:
    """A store may carry maps of its tissue too, which nobody asked for and which must not keep it from opening."""
    try:
        _fitted(open.open_file(folder)[0], image, 0, None)
    except ValueError as error:
        log.info("Not taken for the cells: %s", error)
        return False
    return True


def _fitted(file: ImageFile, image: ImageFile, background: int, page: int | None) -> Any:
    """The mask on the image's grid. Where its planes differ a little, it may fit any one, or their overlap."""
    mask = as_mask(file, background, page)
    if mask.shape == image.shape:
        return mask
    if file.shape in image.plane_corners:
        return Padded(mask, image.plane_corners[file.shape], image.shape)
    if image.plane_corners:
        starts = np.array(list(image.plane_corners.values()))
        if mask.shape == tuple((starts + list(image.plane_corners)).min(axis=0) - starts.max(axis=0)):
            return Padded(mask, starts.max(axis=0).tolist(), image.shape)
    turned = " Its axes may be swapped." if mask.shape == image.shape[::-1] else ""
    raise ValueError(
        f"{file.path} has shape {mask.shape}, but its image {image.path} has {image.shape}.{turned} "
        "A mask must be made from the whole image at full resolution."
    )


def _with_cells(slide: Slide, source: Any, image: ImageFile, background: int, page: int | None) -> Slide:
    if isinstance(source, Path) and geojson.is_geojson(source):
        return _with_polygons(slide, source)
    if isinstance(source, Path):
        file = open.open_file(source)[0]
    else:
        file = from_array(source, f"The mask array of {slide.name!r}")
    return replace(slide, mask=_fitted(file, image, background, page), nuclei=None, object_ids=None)


def _with_polygons(slide: Slide, path: Path) -> Slide:
    objects = geojson.cells(geojson.read_objects(path))
    polygons = np.array([found.geometry for found in objects], dtype=object)
    outlined = _is_polygon(polygons)
    if not outlined.any():
        raise ValueError(
            f"{path} has no outlines of cells, only annotations or points. "
            "In QuPath, export the detections with File > Export objects as GeoJSON."
        )
    ids = pd.Index(geojson.cell_ids(objects), dtype=object)
    if not ids.is_unique:
        raise ValueError(
            f"{path} has several objects with one id: {listed(ids[ids.duplicated()], 3)}. Export it again."
        )
    if not outlined.all():
        warn(f"{(~outlined).sum():,} detections in {path} are points or lines, and are left out.")
    bounds = shapely.bounds(polygons[outlined])
    outside = ((bounds[:, 2:] < 0) | (bounds[:, :2] > slide.shape[::-1])).any(axis=1)
    if outside.mean() > 0.01 or not (np.abs(bounds) < 1e9).all():
        raise ValueError(
            f"The cells of {path} reach to x = {bounds[:, 2].max():,.0f}, y = {bounds[:, 3].max():,.0f}, outside the "
            f"image {slide.name!r} of {slide.shape[1]:,} × {slide.shape[0]:,} pixels. Check that it is their image."
        )
    nuclei = np.array([found.nucleus for found in objects], dtype=object)
    nuclei = nuclei[_is_polygon(nuclei)]
    return replace(
        slide,
        mask=PolygonMask(polygons[outlined], slide.shape),
        nuclei=PolygonMask(nuclei, slide.shape) if len(nuclei) else None,
        object_ids=(ids.astype(np.int64) if ids.str.fullmatch(r"[1-9]\d{0,17}").all() else ids)[outlined],
    )


def _is_polygon(geometries: np.ndarray) -> np.ndarray:
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    return np.isin(shapely.get_type_id(geometries), kinds) & ~shapely.is_empty(geometries)
