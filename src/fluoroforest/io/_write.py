import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .._cells.table import Data, get_table, is_spatialdata
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.files import OUTPUTS
from .._utils.messages import listed, named


@shared_arguments
def write(
    data: Data | pd.DataFrame,
    path: str | os.PathLike[str],
    *,
    images: bool | None = None,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    pixel_size: float | None = None,
    level: int | None = None,
    key: str = keys.DEFAULT,
    overwrite: bool = False,
    dry_run: bool = False,
    table_key: str | None = None,
) -> None:
    """Save cells and results, in the format that the suffix of `path` names.

    A write that fails leaves the old file whole, and `data` is never changed. An older file is replaced,
    unless it holds something that the new one would lack and that cannot be computed again.

    ============  ======================================================================================
    ``.h5ad``     The table, which remembers where its images are and does not copy them.
    ``.zarr``     An AnnData or SpatialData store. Over the store that `data` was read from, only what
                  changed is written. A folder that is no such store is never replaced.
    ``.csv``      One row for each cell: its name, ``obs``, ``x``, ``y`` and the markers. The frame of
                  :func:`~fluoroforest.get.counts`, or of a comparison, may be written too.
    ``.geojson``  Objects for QuPath, in pixels, with class, colour and probabilities. Several images
                  give several files, named ``<path>_<image>.geojson``. A subtype is a derived class,
                  down to `level`. The other formats hold every level.
    ============  ======================================================================================

    Parameters
    ----------
    data
    path
        The file to write. Its folder is made if need be.
    images
        For a SpatialData and ``.zarr``: True copies the images into the store, and False writes the table alone.
        By default they are copied up to 1 GiB, and more is refused.
    markers
        For ``.csv``: the markers to write. All by default, and none for ``[]``.
    layer
        For ``.csv``: the layer to write in place of ``X``.
    pixel_size
        For ``.geojson``: µm per pixel, where positions are in µm and no image says it.
    level
    key
        For ``.geojson``: the model whose calls are written. Before any has run, the labels are.
    overwrite
        Replace the file even if that loses labels, images, values that were read from it, or another program's work.
    dry_run
        Write nothing, and only refuse what would be refused.
    table_key

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.io.write(sdata, "typed.h5ad")
    """
    target = Path(path).expanduser().resolve()
    suffix = Path(path).suffix.lower()
    if suffix not in OUTPUTS:
        raise ValueError(f"The suffix of {path} must name a format: {listed(OUTPUTS)}.")
    if suffix != ".zarr" and target.is_dir():
        raise ValueError(f"{path} is a folder, so it was left alone. Choose another path.")
    if pixel_size is not None and not pixel_size > 0:
        raise ValueError(f"{named('pixel_size', pixel_size)} must be a positive number of µm.")
    if isinstance(data, pd.DataFrame):
        from .._export.csv import counts_writer

        save = counts_writer(data, target, overwrite)
    elif suffix == ".zarr" and is_spatialdata(data) and images is not False:
        from .._export.stores import spatialdata_writer

        save = spatialdata_writer(data, target, bool(images), overwrite)
    elif suffix == ".csv":
        from .._export.csv import csv_writer

        save = csv_writer(get_table(data, table_key), target, markers, layer, overwrite)
    elif suffix == ".geojson":
        from .._export.qupath import geojson_writer

        save = geojson_writer(data, target, key, level, pixel_size, table_key, overwrite)
    else:
        from .._export.stores import table_writer

        save = table_writer(data, target, table_key, overwrite)
    if not dry_run:
        save()
