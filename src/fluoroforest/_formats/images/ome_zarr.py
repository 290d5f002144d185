"""OME-Zarr images, of versions 0.1 to 0.5, and bare zarr arrays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..._imaging.lazy import LazyArray
from ..._utils.files import is_zarr
from .image_file import ImageFile, in_microns, not_flat
from .scenes import tissue_scenes

_COLOUR = re.compile(r"(channel \d|red|green|blue)?", re.IGNORECASE)


class ZarrImage(LazyArray):
    """A zarr array with the named `axes` as (channel, y, x). Any other axis has one element."""

    def __init__(self, array: Any, axes: str) -> None:
        self.array, self.axes, self.dtype = array, axes, np.dtype(array.dtype).newbyteorder("=")
        self.shape, self.chunks = (
            tuple(sizes[axes.index(axis)] if axis in axes else 1 for axis in "cyx")
            for sizes in (array.shape, array.chunks)
        )

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        wanted = {"c": channels, "y": ys, "x": xs}
        kept = [axis for axis in self.axes if axis in wanted]
        window = self.array.oindex[tuple(wanted.get(axis, 0) for axis in self.axes)].astype(self.dtype, copy=False)
        window = window.transpose([kept.index(axis) for axis in "cyx" if axis in kept])
        return window if "c" in kept else np.repeat(window[None], len(channels), axis=0)


def is_spatialdata_store(path: Path) -> bool:
    """Whether SpatialData wrote a folder."""
    return is_zarr(path) and (path / "images").is_dir()


def label_folders(path: Path) -> list[Path]:
    """The masks that an OME-Zarr image carries."""
    return sorted(folder for folder in path.glob("labels/*") if is_zarr(folder)) if is_zarr(path) else []


def open_zarr(path: Path) -> list[ImageFile]:
    """The images of a store: one, unless bioformats2raw put several scenes in it."""
    try:
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Array):
            return [ImageFile(path, [_level(node, "tzcyx"[-node.ndim :], path)])]
        if "multiscales" in _metadata(node):
            return [_image(node, path)]
        groups = [node[name] for name in sorted(filter(str.isdigit, node.group_keys()), key=int)]
        scenes = [_image(group, path) for group in groups]
        titles = [_metadata(group)["multiscales"][0].get("name") or f"scene {group.basename}" for group in groups]
    except (LookupError, TypeError, zarr.errors.BaseZarrError) as error:
        raise ValueError(f"{path} is a damaged or incomplete OME-Zarr ({error!r}). Copy or export it again.") from error
    if not scenes:
        raise ValueError(f"{path} is a zarr store, but not an OME-Zarr image. Give the path of an image inside it.")
    return [replace(scene, scene=i) for i, scene in enumerate(tissue_scenes(scenes, titles))]


def _metadata(group: Any) -> dict[str, Any]:
    return dict(group.attrs) | group.attrs.get("ome", {})


def _image(group: Any, path: Path) -> ImageFile:
    metadata = _metadata(group)
    pyramid = metadata["multiscales"][0]
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")]
    axes = "".join("c" if axis.get("type") == "channel" else axis["name"][0].lower() for axis in described)
    levels = [_level(group[dataset["path"]], axes, path) for dataset in pyramid["datasets"]]
    names = [str(channel.get("label", "")) for channel in metadata.get("omero", {}).get("channels", [])]
    steps = [step for part in (pyramid["datasets"][0], pyramid) for step in part.get("coordinateTransformations", [])]
    scales = [step["scale"][axes.index("x")] for step in steps if step["type"] == "scale"]
    pixel_size = in_microns(np.prod(scales), described[axes.index("x")].get("unit")) if scales else None
    is_rgb = levels[0].shape[0] == 3 and levels[0].dtype == np.uint8 and all(map(_COLOUR.fullmatch, names))
    known = any(names) and len(names) == levels[0].shape[0]
    return ImageFile(path, levels, names if known else None, pixel_size, is_rgb)


def _level(array: Any, axes: str, path: Path) -> ZarrImage:
    if len(axes) != array.ndim or not {"y", "x"} <= set(axes):
        raise ValueError(f"{path} has shape {array.shape} and axes {axes!r}, which is not an image.")
    if any(size > 1 for axis, size in zip(axes, array.shape, strict=True) if axis not in "cyx"):
        raise not_flat(path, f"axes {axes!r} and shape {array.shape}")
    if array.metadata.zarr_format == 2 and any(part.is_dir() for part in (path / array.path).glob("[0-9]")):
        # Version 0.2 keeps chunks in folders without saying so, and they would all seem to be missing.
        array = zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))
    return ZarrImage(array, axes)
