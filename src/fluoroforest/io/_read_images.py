import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from spatialdata import SpatialData, read_zarr

from .._formats.h5ad import portable
from .._formats.images.attach_masks import add_masks
from .._formats.images.discover import as_path, find_images, find_masks
from .._formats.images.image_file import ImageFile
from .._formats.images.ome_zarr import is_spatialdata_store
from .._formats.panel import ChannelNames, name_channels, spelled_like
from .._imaging.lazy import Channels
from .._imaging.slide import Slide
from .._labels.label_set import LabelSet
from .._tissue import elements as _elements
from .._tissue import locate
from .._tissue.from_spatialdata import names_elements, take_apart
from .._tissue.join_table import join_table
from .._utils.messages import listed, log, named
from ._read_table import read_table


def read_images(
    images: Any,
    *,
    masks: Any | None = None,
    channels: ChannelNames | None = None,
    table: Any | None = None,
    nuclei: Any | None = None,
    background: int = 0,
    mask_page: int | None = None,
    pixel_size: float | None = None,
) -> SpatialData:
    """Open multiplexed images, with their masks or an existing table of cells. Pixels stay on disk.

    Parameters
    ----------
    images
        A TIFF (OME, QPTIFF, ImageJ or plain), an OME-Zarr, raw IMC (``.mcd`` or ``.txt``), a CZI, ND2 or LIF, a folder
        with one TIFF per channel (such as a MACSima's), or an array (channel, y, x). Or several: a folder of them, a
        list, or a mapping from sample name to one of them. Or a SpatialData, or the path of its store.
    masks
        Label images (TIFF, PNG, numpy files, OME-Zarr, arrays) or QuPath GeoJSON: one, a folder, a list, or a mapping
        from sample name. They pair with images by name, and a lone image with a lone mask. By default, the labels
        inside an OME-Zarr. For a SpatialData, a mapping from the names of images to those of labels or shapes.
    channels
        The names of the channels in order, a panel (a file or a frame) whose ``keep`` or ``remove`` column is
        honoured, or a mapping from old names to new. By default, the names in the files.
    table
        Cells that were already measured: an AnnData, which is copied, an ``.h5ad``, or what
        :func:`~fluoroforest.io.read_table` takes. They are joined to the masks by id, or else by position. With no
        masks, they are placed by position.
    nuclei
        Nuclear masks, in the same forms as `masks`.
    background
        The value that the masks have between cells, besides 0.
    mask_page
        The page that holds the cells, counting from 0, where a mask file has several.
    pixel_size
        In µm. By default, what the files say.

    Returns
    -------
    A SpatialData with, for each sample, the image ``<name>`` and its masks ``<name>_cells`` and ``<name>_nuclei``:
    labels, or shapes if they came from GeoJSON. With `table`, it has ``"table"`` too, whose ``obsm["spatial"]`` and
    ``obs["area"]`` are in pixels, and whose ``obs["ff_object"]`` is each cell's id in the mask.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> tissue = ff.datasets.tissue(300, n_samples=1, n_markers=8)
    >>> pixels, ids = tissue["core1"].to_numpy(), tissue["core1_cells"].to_numpy()
    >>> sdata = ff.io.read_images({"biopsy": pixels}, masks=ids, channels=tissue["table"].var_names)
    >>> list(sdata.images), list(sdata.labels)
    (['biopsy'], ['biopsy_cells'])
    """
    if pixel_size is not None and not 0 < pixel_size < np.inf:
        raise ValueError(f"{named('pixel_size', pixel_size)} must be a positive number of µm.")
    if isinstance(images, str | os.PathLike) and is_spatialdata_store(as_path(images)):
        images = read_zarr(as_path(images))
    carried: dict[str, Slide] = {}
    if isinstance(images, SpatialData):
        if not background and all(argument is None for argument in (masks, channels, table, nuclei, pixel_size)):
            return images
        elements, masks = (masks, None) if names_elements(images, masks) else (None, masks)
        carried, own_table = take_apart(images, elements, background)
        table = own_table if table is None else table

    cell_sources = {} if masks is None else find_masks(masks)
    nuclear_sources = {} if nuclei is None else find_masks(nuclei, "nuclei")
    mask_files = {s for s in (*cell_sources.values(), *nuclear_sources.values()) if isinstance(s, Path)}
    found = {name: ImageFile(name, s.levels, s.channels, s.pixel_size) for name, s in carried.items()}
    found = found or find_images(images, mask_files)
    slides = _with_channel_names(found, channels, pixel_size)
    for name, old in carried.items():
        slides[name] = replace(slides[name], mask=old.mask, nuclei=old.nuclei, object_ids=old.object_ids)
    slides = add_masks(slides, found, cell_sources, nuclear_sources, background, mask_page)

    if table is not None:
        table = portable(_own_copy(table), strict=True)
        if channels is None:
            markers = list(table.var_names)
            slides = {name: replace(s, channels=spelled_like(s.channels, markers)) for name, s in slides.items()}
    sdata = _elements.build_spatialdata(slides.values())
    first = next(iter(slides.values()))
    log.info("Opened %s with channels %s.", listed(slides, 4), listed(first.channels, 8))
    if table is not None:
        locate.attach_table(sdata, join_table(table, slides, LabelSet.of(table).seen))
    return sdata


def _with_channel_names(
    images: dict[str, ImageFile], channels: ChannelNames | None, pixel_size: float | None
) -> dict[str, Slide]:
    slides = {}
    for name, planes in name_channels(images, channels).items():
        image, chosen = images[name], list(planes.values())
        whole = chosen == list(range(image.n_channels))
        levels = image.levels if whole else [Channels(level, chosen) for level in image.levels]
        slides[name] = Slide(name, list(planes), levels, pixel_size=pixel_size or image.pixel_size)
    return slides


def _own_copy(table: Any) -> AnnData:
    if isinstance(table, AnnData):
        return table.to_memory() if table.isbacked else table.copy()
    return read_table(table)
