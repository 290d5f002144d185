import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anndata import AnnData

from .._cells.controls import mark_features
from .._formats.saved_tables import images_clash, join, read_saved
from .._formats.tables import intensity_names
from .._formats.tables.column_roles import Request
from .._formats.tables.concat import read_files
from .._formats.tables.discover import table_files
from .._tissue import image_links
from .._utils.files import SAVED_TABLES, by_name, tables_read
from .._utils.messages import check_choice


def read_table(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, AnnData],
    *,
    markers: Sequence[str] | None = None,
    also_markers: Sequence[str] | None = None,
    not_markers: Sequence[str] | None = None,
    compartment: str | Sequence[str] | None = None,
    statistic: str | Sequence[str] | None = None,
    columns: Mapping[str, str | None] | None = None,
    lazy: bool = False,
) -> AnnData:
    """Read the cells that another program measured.

    Knows QuPath (measurements and GeoJSON), inForm, the CODEX processor, HALO, Horizon, MACS iQ, MCMICRO, steinbock,
    CellProfiler, SPRM and ark, and reads any other CSV, TSV, Parquet, Excel or FCS table by its column names and
    values. It stops if a column may or may not be a marker. One log line says what was taken for markers, id,
    position and sample, and :func:`~fluoroforest.get.columns` accounts for every column.
    Classes in the file do not become labels:
    :func:`~fluoroforest.pp.add_labels` does that.

    Parameters
    ----------
    path
        A file, which may be compressed, a folder of them, or a list of either. All must have the same markers.
        One ``.h5ad`` or AnnData ``.zarr`` is returned as it was saved, and finds images that were moved along with it.
        Several, or a mapping of names to tables, are joined; clashing cells and samples get their file's name.
    markers
        The markers to read, by their names or by the headers of their columns. All by default.
    also_markers
        Columns that are markers, beside those that are recognised.
    not_markers
        Columns that are no markers. They go to ``obs``.
    compartment
        One or more of ``"cell"``, ``"nucleus"``, ``"cytoplasm"`` and ``"membrane"``. By default the whole cell, and
        for a marker that lacks it every compartment that it has, named as in ``CD3 (nucleus)`` if there are several.
    statistic
        One or more of ``"mean"``, ``"median"``, ``"sum"``, ``"min"``, ``"max"``, ``"std"``, ``"variance"``,
        ``"range"`` and ``"gini"``. By default the mean, else the median, else the sum.
    columns
        The header of the column that holds ``"id"``, ``"x"``, ``"y"``, ``"image"``, ``"sample"`` or ``"area"``,
        where it is not recognised. None says that no column does.
    lazy
        Leave ``X`` and the layers of an ``.h5ad`` or ``.zarr`` on disk, as dask arrays.

    Returns
    -------
    Cells × markers, in the order of the rows, named ``<image>_<cell_id>``. ``obsm["spatial"]`` has the centres in the
    file's own unit. ``obs`` has ``image``, ``cell_id``, ``sample``, ``area``, ``spatial_unit`` and the file's other
    columns. ``var`` has ``ff_feature``, ``ff_measure`` and ``ff_column``. GeoJSON adds ``obsm["ff_outline"]``.
    ``uns["ff_columns"]`` has the account of the columns.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> ff.io.write(ff.datasets.tissue(), "cells.csv")
    >>> adata = ff.io.read_table("cells.csv", markers=["CD3", "CD8", "PanCK"])
    """
    if saved := _saved_tables(path):
        if any(option is not None for option in (markers, also_markers, not_markers, compartment, statistic, columns)):
            raise ValueError("An .h5ad or .zarr is read as it was saved, with no options. Subset the result instead.")
        tables = {name: one if isinstance(one, AnnData) else _read_saved(one, lazy) for name, one in saved.items()}
        return _joined(tables) if len(tables) > 1 else tables.popitem()[1]
    if lazy:
        raise ValueError("lazy=True needs an .h5ad or .zarr. Read this table once, and save it with ff.io.write.")
    for role in columns or {}:
        check_choice("columns", role, ("id", "x", "y", "image", "sample", "area"))
    request = Request(
        markers=None if markers is None else _names(markers),
        also_markers=_names(also_markers),
        not_markers=_names(not_markers),
        compartments=_standard("compartment", compartment, intensity_names.COMPARTMENTS),
        statistics=_standard("statistic", statistic, intensity_names.STATISTICS),
        columns=columns or {},
    )
    files = table_files(path)
    tables_read.update(file.resolve() for file in files)
    table = read_files(files, request)
    mark_features(table)
    return table


def _saved_tables(given: Any) -> Mapping[str, Path | AnnData]:
    """The saved tables by name, if nothing else is given."""
    if isinstance(given, Mapping):
        return given
    paths = (
        [Path(one).expanduser() for one in given] if isinstance(given, Sequence) and not isinstance(given, str) else []
    )
    paths = [Path(given).expanduser()] if isinstance(given, str | os.PathLike) else paths
    return by_name(paths) if all(path.suffix.lower() in SAVED_TABLES for path in paths) else {}


def _joined(tables: Mapping[str, AnnData]) -> AnnData:
    joined, clash = join(tables), images_clash(tables)
    for name, table in tables.items():
        image_links.extend(joined, table, f"{name}_" * clash)
    return joined


def _read_saved(path: Path, lazy: bool) -> AnnData:
    table = read_saved(Path(path), lazy)
    image_links.relink(table, path)
    return table


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else [] if given is None else list(given)


def _standard(argument: str, given: str | Sequence[str] | None, spellings: dict[str, str]) -> list[str]:
    names = [intensity_names.standard(word, spellings) or word for word in _names(given)]
    for name in names:
        check_choice(argument, name, spellings)
    return names
