"""The files that a path, a folder or a list stands for."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._utils.files import existing
from ..._utils.messages import listed
from .. import geojson, text
from .sheets import FCS
from .vendors import VENDORS

_TABLES = (".csv", ".tsv", ".txt", ".geojson", FCS, *text.EXCEL, *text.PARQUET)
# What pipelines keep beside their cells.
_NOT_CELLS = (
    "panel",
    "markers",
    "images",
    "image",
    "experiment",
    "object relationships",
    "var_cell",
    "var_image",
    "readme",
)
# Pipelines write a file for each kind of object, as <name>_Cells.csv and <name>_Nuclei.csv.
_KIND = re.compile(rf"(.*?)(?:(cell(?:s|ring)?)|(?:nucle(?:i|us|ar)|cyto(?:plasm)?)(?:ring)?|{'|'.join(_NOT_CELLS)})")


def table_files(path: Any) -> list[Path]:
    """Each file of cells."""
    if not isinstance(path, str | os.PathLike | Sequence) and not hasattr(path, "__next__"):
        raise TypeError(f"Expected the path of a file or a folder, or a list of them, but got {type(path).__name__}.")
    paths = [Path(one).expanduser() for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    files = [file for one in paths for file in (_in_folder(one) if one.is_dir() else [existing(one)])]
    if not files:
        raise ValueError(f"There are no cell tables in {listed(paths)}. They are files that end in {listed(_TABLES)}.")
    if saved := [file for file in files if file.suffix.lower() == ".h5ad"]:
        raise ValueError(f"Read {saved[0]} by itself, and join saved tables with anndata.concat.")
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError(f"A file is given twice among {listed(files)}.")
    return files


def _in_folder(folder: Path) -> list[Path]:
    inner = [sub for vendor in VENDORS for name in vendor.folders for sub in sorted(folder.glob(name)) if sub.is_dir()]
    if len(inner) > 1:
        raise ValueError(f"{folder} has several sets of measurements: {listed([s.name for s in inner])}. Name one.")
    files = [
        file
        for file in sorted((inner[0] if inner else folder).iterdir())
        if file.is_file()
        and (text.suffix(file) in _TABLES or (file.suffix.lower() == ".zip" and geojson.is_geojson(file)))
        and not file.name.startswith((".", "~$"))
        and text.plain_name(file).stem.casefold() not in _NOT_CELLS
    ]
    own = [file for file in files if any(re.fullmatch(v.cell_files, text.plain_name(file).stem) for v in VENDORS)]
    return own or _without_parts_of_cells(files)


def _without_parts_of_cells(files: list[Path]) -> list[Path]:
    kinds = {file: _KIND.fullmatch(text.plain_name(file).stem.casefold()) for file in files}
    whole = {kind[1] for kind in kinds.values() if kind and kind[2]}
    return [file for file, kind in kinds.items() if not kind or kind[2] or kind[1] not in whole]
