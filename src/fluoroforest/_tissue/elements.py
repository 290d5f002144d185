"""Slides as the elements of a SpatialData, and back."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import dask.array as da
import geopandas
import numpy as np
import pandas as pd
import shapely
import zarr
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel, ShapesModel, get_axes_names
from spatialdata.transformations import Identity, Scale, get_transformation, set_transformation
from spatialdata.transformations import Sequence as Chain
from xarray import DataTree

from .._imaging.lazy import LazyArray, Resampled, window_shape
from .._imaging.polygons import PolygonMask
from .._imaging.slide import Slide
from .._utils import keys
from .._utils.messages import listed
from .._utils.names import is_nuclear, pair_by_name
from .other_tools import channel_names, is_macsima, tissue_images

_CELLS, _NUCLEI = "_cells", "_nuclei"


def build_spatialdata(slides: Iterable[Slide]) -> SpatialData:
    """A SpatialData of slides, each in a coordinate system of its own pixels. Nothing is read or copied."""
    slides = list(slides)
    names = _element_names([slide.name for slide in slides])
    images, notes = {}, {}
    for name, slide in zip(names, slides, strict=True):
        images[name] = _image_element(slide, name if len(slides) > 1 else "global")
        notes[name] = {"name": slide.name, "pixel_size": slide.pixel_size}
    sdata = SpatialData(images=images, attrs={keys.IMAGES: notes})
    for name, slide in zip(names, slides, strict=True):
        _set_masks(sdata, name, slide.mask, slide.nuclei, slide.object_ids)
    return sdata


def set_masks(sdata: SpatialData, name: str, mask: Any, nuclei: Any | None = None) -> None:
    """Give the slide `name` new masks, on its own grid, in place of those that we gave it before."""
    image = {slide_name(sdata, image): image for image in sdata.images}[name]
    own = scales_of(sdata.images[image])[0].coords["c"].to_numpy()
    if (channels := channel_names(sdata, own)) != list(map(str, own)):
        sdata.set_channel_names(image, channels)  # the table that named them may go with the old masks
    _set_masks(sdata, image, mask, nuclei, None)


def slide_name(sdata: SpatialData, image: str) -> str:
    """An image's name as the user gave it, which may have characters that no element's name can."""
    return sdata.attrs.get(keys.IMAGES, {}).get(image, {}).get("name", image)


def to_slide(sdata: SpatialData, image: str, cells: str | None, nuclei: str | None) -> Slide:
    """The slide made of the named elements, with the masks brought onto the image's grid."""
    scales = _scales(sdata.images[image], image)
    return Slide(
        name=slide_name(sdata, image),
        channels=channel_names(sdata, scales[0].coords["c"].to_numpy()),
        levels=[_unwrapped(scale.data) for scale in scales],
        mask=_mask_on(sdata, image, cells),
        nuclei=_mask_on(sdata, image, nuclei),
        pixel_size=_pixel_size(sdata, image),
        object_ids=sdata.shapes[cells].index if cells in sdata.shapes else None,
    )


def pair_elements(
    sdata: SpatialData, regions: Sequence[str] = (), newest: bool = False
) -> dict[str, tuple[str | None, str | None]]:
    """The cell and nuclear masks of each image: the `regions` of a table, else ours, else labels, else polygons.

    With `newest`, ours come first.
    """
    images, masks = tissue_images(sdata), [*sdata.labels, *sdata.shapes]
    cells = {image: image + _CELLS for image in images if image + _CELLS in masks}
    nuclei = {image: image + _NUCLEI for image in images if image + _NUCLEI in masks}
    if not newest:
        others = [name for name in regions if name in masks and name not in cells.values()]
        cells |= _pair(sdata, [image for image in images if cells.get(image) not in regions], others, must=False)
    tiers = (
        [name for name in regions if name in masks],
        [name for name in sdata.labels if not is_nuclear(name)],
        list(sdata.labels),
        [name for name in sdata.shapes if not is_nuclear(name)],
        list(sdata.shapes),
    )
    for tier in tiers:
        free = [name for name in tier if name not in cells.values()]
        cells |= _pair(sdata, [image for image in images if image not in cells], free, must=not cells)
        if cells and tier is not tiers[0]:
            break
    spare = [name for name in masks if is_nuclear(name) and name not in (*cells.values(), *nuclei.values())]
    nuclei |= _pair(sdata, [image for image in cells if image not in nuclei], spare, must=False)
    return {image: (cells.get(image), nuclei.get(image)) for image in images}


def _pair(sdata: SpatialData, images: list[str], masks: list[str], must: bool) -> dict[str, str]:
    if not images or not masks:
        return {}
    systems = {name: set(get_transformation(sdata[name], get_all=True)) for name in (*images, *masks)}
    pairs = {image: mask for image, mask in pair_by_name(images, masks).items() if systems[image] & systems[mask]}
    # What names leave open, a coordinate system may settle. Beside H&E or DAPI alone, the multiplexed image is meant.
    for system in sorted(set().union(*systems.values())):
        here = [image for image in images if image not in pairs and system in systems[image]]
        found = [mask for mask in masks if mask not in pairs.values() and system in systems[mask]]
        depth = {image: _scales(sdata.images[image], image)[0].shape[0] for image in here}
        deepest = [image for image in here if depth[image] == max(depth.values())]
        if len(found) == len(deepest) == 1:
            pairs[deepest[0]] = found[0]
    if must and not pairs and any(systems[image] & systems[mask] for image in images for mask in masks):
        raise ValueError(
            f"It is not clear which element holds the cells of which image. Images: {listed(images)}. "
            f"Masks: {listed(masks)}. Say so with sdata = ff.io.read_images(sdata, masks={{image: mask}})."
        )
    return pairs


def _mask_on(sdata: SpatialData, image: str, name: str | None) -> Any | None:
    if name is None:
        return None
    shape = _scales(sdata.images[image], image)[0].shape[1:]
    to_image = _between(sdata, name, image)
    aligned = np.allclose(to_image, np.eye(3), atol=1e-9)
    if name in sdata.labels:
        mask = _unwrapped(_scales(sdata.labels[name], name)[0].data)
        if aligned and mask.shape != shape:
            raise ValueError(
                f"The mask {name!r} has shape {mask.shape} but the image {image!r} has {shape}, and no transformation "
                "relates them. Set one with spatialdata.transformations.set_transformation."
            )
        return mask if aligned else Resampled(mask, np.linalg.inv(to_image), shape)
    shapes = sdata.shapes[name]
    polygons = shapes.geometry.to_numpy()
    if isinstance(polygons[0], shapely.Point):
        polygons = shapely.buffer(polygons, shapes["radius"].to_numpy(), quad_segs=4)
    if not aligned:
        polygons = shapely.transform(polygons, lambda points: points @ to_image[:2, :2].T + to_image[:2, 2])
    return PolygonMask(polygons, shape)


def _between(sdata: SpatialData, source: str, target: str) -> np.ndarray:
    """The matrix that takes x, y in one element to x, y in another."""
    out, back = (get_transformation(sdata[name], get_all=True) for name in (source, target))
    shared = sorted(set(out) & set(back), key=lambda system: (system != "global", system))
    if not shared:
        raise ValueError(f"{source!r} and {target!r} share no coordinate system, so one cannot be laid on the other.")
    return np.linalg.inv(_matrix(back[shared[0]])) @ _matrix(out[shared[0]])


def _matrix(transformation: Any) -> np.ndarray:
    return transformation.to_affine_matrix(("x", "y"), ("x", "y"))


def _pixel_size(sdata: SpatialData, image: str) -> float | None:
    if size := sdata.attrs.get(keys.IMAGES, {}).get(image, {}).get("pixel_size"):
        return float(size)
    for system, transformation in get_transformation(sdata.images[image], get_all=True).items():
        is_scaled = is_macsima(sdata, image) and not np.allclose(_matrix(transformation), np.eye(3))
        if system.casefold().endswith(("micron", "microns", "micrometer", "micrometers")) or is_scaled:
            return float(np.sqrt(abs(np.linalg.det(_matrix(transformation)))))
    return None


def scales_of(element: Any) -> list[Any]:
    """The arrays of an image or of labels, the largest first."""
    return [next(iter(element[key].values())) for key in element] if isinstance(element, DataTree) else [element]


def _scales(element: Any, name: str) -> list[Any]:
    scales = scales_of(element)
    if "z" in get_axes_names(scales[0]):
        raise ValueError(f"{name!r} is a Z-stack. Choose one plane or project it, since cells are typed in 2D.")
    return scales


def _wrapped(array: Any) -> da.Array:
    if isinstance(array, da.Array):
        return array
    chunks = (1, *window_shape(array))[-array.ndim :]
    meta = np.empty((0,) * array.ndim, array.dtype)
    source = _Held(array) if isinstance(array, np.ndarray) else array
    return da.from_array(source, chunks, name=f"pixels-{uuid.uuid4().hex}", meta=meta, fancy=False)


def _unwrapped(array: da.Array) -> Any:
    """The array that dask merely wraps, which is far quicker to slice; else the dask array."""
    source = array.dask.get(f"original-{array.name}") if len(array.dask.layers) <= 2 else None
    source = getattr(source, "value", source)
    if isinstance(source, _Held):
        return source.array
    return source if isinstance(source, LazyArray | zarr.Array) and source.shape == array.shape else _uncut(array)


def _uncut(array: da.Array) -> Any:
    """The numpy array that dask cut into these chunks, if that is all it did; else the dask array."""
    if len(array.dask.layers) > 1 or not array.name.startswith("array-"):
        return array
    chunks = [array.dask.get((array.name, *index)) for index in np.ndindex(array.numblocks)]
    whole: Any = chunks[0] if len(chunks) == 1 else getattr(chunks[0], "base", None)
    fits = isinstance(whole, np.ndarray) and whole.shape == array.shape
    places = zip(chunks, da.core.slices_from_chunks(array.chunks), strict=True)
    same = fits and all(getattr(c, "__array_interface__", None) == whole[at].__array_interface__ for c, at in places)
    return whole if same else array


class _Held:
    """A numpy array in disguise, since dask would copy it and cut it up."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.array[key]


def _image_element(slide: Slide, system: str) -> Any:
    scales = [
        Image2DModel.parse(_wrapped(level), c_coords=list(slide.channels), transformations={system: Identity()})
        for level in slide.levels
    ]
    if len(scales) == 1:
        return scales[0]
    for i, scale in enumerate(scales[1:], 1):
        down, across = (full / size for full, size in zip(slide.shape, scale.shape[1:], strict=True))
        set_transformation(scale, Chain([Scale([down, across], axes=("y", "x")), Identity()]), system)
        scales[i] = scale.assign_coords(y=scale["y"] * down, x=scale["x"] * across)
    return DataTree.from_dict({f"scale{i}": scale.to_dataset(name="image") for i, scale in enumerate(scales)})


def _set_masks(sdata: SpatialData, image: str, mask: Any, nuclei: Any, object_ids: Any) -> None:
    placed = get_transformation(sdata.images[image], get_all=True)
    for name, array, ids in ((image + _CELLS, mask, object_ids), (image + _NUCLEI, nuclei, None)):
        for elements in (sdata.labels, sdata.shapes):
            if name in elements:
                del elements[name]
        if isinstance(array, PolygonMask):
            frame = geopandas.GeoDataFrame(geometry=array.polygons, index=None if ids is None else pd.Index(ids))
            sdata.shapes[name] = ShapesModel.parse(frame, transformations=dict(placed))
        elif array is not None:
            sdata.labels[name] = Labels2DModel.parse(_wrapped(array), dims=("y", "x"), transformations=dict(placed))


def _element_names(names: Sequence[str]) -> list[str]:
    """Names that SpatialData accepts, and that differ from each other and from their masks' in any case."""
    found, taken = [], {"table"}
    for name in names:
        element = keys.escape(name).lstrip("_.") or "image"
        while taken & (needed := {element.casefold() + role for role in ("", _CELLS, _NUCLEI)}):
            element += "_"
        taken |= needed
        found.append(element)
    return found
