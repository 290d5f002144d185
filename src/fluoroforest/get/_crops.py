import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from .._cells import obs
from .._cells.table import Data, get_table
from .._imaging.crops import cut, neighbourhoods
from .._imaging.slide import Slide
from .._labels.label_set import LabelSet
from .._tissue.locate import locate_cells, open_slides
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.files import replacing
from .._utils.messages import listed, progress
from .._utils.parallel import thread_map

_MAX_IN_MEMORY = 8 << 30
_BATCH_BYTES, _CHUNK_BYTES = 128 << 20, 4 << 20
_DIMS = {"pixels": ("cell", "channel", "y", "x"), "mask": ("cell", "y", "x")}
_MARK = "fluoroforest_crops"


@shared_arguments
def crops(
    data: Data,
    cells: Any | None = None,
    *,
    size: int = 64,
    markers: str | Sequence[str] | None = None,
    label_key: str = keys.LABEL,
    path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    table_key: str | None = None,
) -> xr.Dataset:
    """A square view of each cell, centred on it, with its mask and its label.

    Parameters
    ----------
    data
        A SpatialData, or an AnnData that remembers its images.
    cells
        Names from ``obs_names``, row numbers, or a boolean for each row. By default, every cell.
    size
        The side of a view, in pixels. What lies outside the image is 0.
    markers
        The channels, by name. By default, all those that the cells' images share.
    label_key
    path
        A ``.zarr`` folder to save to, a few cells at a time. :func:`xarray.open_zarr` opens it again.
    n_jobs
    table_key

    Returns
    -------
    A dataset with ``pixels`` (cell, channel, y, x), as they are in the image, and ``mask`` (cell, y, x), True on the
    cell itself. Its coordinates are ``cell``, ``channel``, ``image`` and ``label``, which is ``""`` where there is
    none. With `path`, it is read lazily from there. `data` is unchanged.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue(300, n_samples=1, n_markers=8)
    >>> views = ff.get.crops(sdata, range(10), size=32, label_key="cell_type")
    >>> views["pixels"].shape
    (10, 8, 32, 32)
    """
    if not isinstance(size, int | np.integer) or not 1 <= size <= 4096:
        raise ValueError(f"size={size!r} must be a whole number of pixels, from 1 to 4096.")
    table, slides = get_table(data, table_key), open_slides(data, table_key)
    if not slides:
        raise ValueError("This table has no images. Join it to them with ff.io.read_images(images, table=adata).")
    rows = obs.rows_of(table, cells)
    labels = LabelSet.of(table, label_key).labels[rows]
    places = locate_cells(data, table_key, slides).iloc[rows]
    if (lost := places.isna().any(axis=1)).any():
        raise ValueError(f"Some cells have no place in any image: {listed(places.index[lost], 5)}. Leave them out.")
    used = [slides[name] for name in places["image"].unique()]
    channels = _channels(used, markers)
    dtype = np.result_type(*(slide.levels[0].dtype for slide in used))
    texts = {
        "cell": places.index,
        "image": places["image"],
        "label": np.append(labels.categories.to_numpy(object), "")[labels.codes],
    }
    coords = {name: ("cell", np.asarray(values, dtype=object)) for name, values in texts.items()}
    views = xr.Dataset(coords=coords | {"channel": np.array(channels, dtype=object)}, attrs={_MARK: 1})

    def read(batch: pd.DataFrame) -> dict[str, np.ndarray]:
        return _read(batch, slides, channels, int(size), dtype, n_jobs)

    cell_bytes = (len(channels) * dtype.itemsize + 1) * int(size) ** 2
    if path is not None:
        return _save(views, places, read, cell_bytes, Path(path).expanduser())
    if len(rows) * cell_bytes > _MAX_IN_MEMORY:
        raise ValueError(
            f"{len(rows):,} views would take {len(rows) * cell_bytes / 1e9:,.0f} GB of memory. "
            "Save them with path='crops.zarr', or choose fewer cells or markers."
        )
    return views.assign({name: (_DIMS[name], values) for name, values in read(places).items()})


def _channels(slides: list[Slide], markers: str | Sequence[str] | None) -> list[str]:
    shared = [name for name in slides[0].channels if all(name in slide.channels for slide in slides)]
    wanted = shared if markers is None else [markers] if isinstance(markers, str) else list(markers)
    if missing := [name for name in wanted if name not in shared]:
        raise ValueError(f"Not every image has the channels {listed(missing)}. They share {listed(shared, 60)}.")
    if not wanted:
        raise ValueError("There are no channels to show. Name some that all the cells' images have, with markers=.")
    return wanted


def _read(
    places: pd.DataFrame, slides: dict[str, Slide], channels: list[str], size: int, dtype: np.dtype, n_jobs: int | None
) -> dict[str, np.ndarray]:
    pixels = np.empty((len(places), len(channels), size, size), dtype)
    mask = np.empty((len(places), size, size), bool)
    x, y, ids = (places[name].to_numpy() for name in ("x", "y", "mask_id"))

    def fill(task: tuple[Slide, np.ndarray]) -> None:
        slide, rows = task
        planes = [slide.channels.index(name) for name in channels]
        pixels[rows], mask[rows] = cut(slide, x[rows], y[rows], ids[rows], size, planes)

    by_image = places.groupby("image", observed=True).indices.items()
    tasks = [(slides[name], rows[near]) for name, rows in by_image for near in neighbourhoods(x[rows], y[rows])]
    for _ in progress(thread_map(fill, tasks, n_jobs), "Cropping", len(tasks)):
        pass
    return {"pixels": pixels, "mask": mask}


def _save(views: xr.Dataset, places: pd.DataFrame, read: Any, cell_bytes: int, path: Path) -> xr.Dataset:
    if path.suffix.lower() != ".zarr":
        raise ValueError(f"Views are saved as zarr, so path must end in .zarr, unlike {path}.")
    if path.exists() and not ((path / "zarr.json").is_file() and _MARK in zarr.open(path, mode="r").attrs):
        raise ValueError(f"{path} holds something other than views of cells. Choose another path.")
    chunk = min(len(places), max(1, _CHUNK_BYTES // cell_bytes))
    step = chunk * max(1, _BATCH_BYTES // (chunk * cell_bytes))
    with replacing(path) as staged:
        views.to_zarr(staged, zarr_format=3, consolidated=False)
        group = zarr.open_group(staged, mode="a")
        for start in progress(range(0, len(places), step), "Saving views"):
            for name, values in read(places.iloc[start : start + step]).items():
                if not start:
                    shape, chunks = ((n, *values.shape[1:]) for n in (len(places), chunk))
                    group.create_array(
                        name, shape=shape, chunks=chunks, dtype=values.dtype, dimension_names=_DIMS[name]
                    )
                    group[name].attrs["coordinates"] = "image label"
                group[name][start : start + step] = values
    return xr.open_zarr(path, consolidated=False)
