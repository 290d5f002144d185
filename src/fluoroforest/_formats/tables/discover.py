"""The files that a path, a folder or a list stands for."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..._utils.messages import listed
from .. import text

_TABLES = (".csv", ".tsv", ".txt", ".geojson", *text.EXCEL, *text.PARQUET)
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
# CellProfiler and MCMICRO write a file for each kind of object, as <name>_Cells.csv and <name>_Nuclei.csv.
_KIND = re.compile(rf"(.*?)(?:(cell(?:s|ring)?)|(?:nucle(?:i|us|ar)|cyto(?:plasm)?)(?:ring)?|{'|'.join(_NOT_CELLS)})")


def table_files(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[tuple[Path, Path | None]]:
    """Each file of cells, with steinbock's file of their shapes if there is one."""
    if not isinstance(path, str | os.PathLike | Sequence) and not hasattr(path, "__next__"):
        raise TypeError(f"Expected the path of a file or a folder, or a list of them, but got {type(path).__name__}.")
    paths = [Path(one).expanduser() for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    files = [file for one in paths for file in (_in_folder(one) if one.is_dir() else [text.existing(one)])]
    if not files:
        raise ValueError(f"There are no cell tables in {listed(paths)}. They are files that end in {listed(_TABLES)}.")
    if saved := [file for file in files if file.suffix.lower() == ".h5ad"]:
        raise ValueError(f"Read {saved[0]} by itself, and join saved tables with anndata.concat.")
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError(f"A file is given twice among {listed(files)}.")
    return [(file, _shapes_of(file.absolute())) for file in files]


def _in_folder(folder: Path) -> list[Path]:
    inner = [
        sub for pattern in ("intensities*", "quantification") for sub in sorted(folder.glob(pattern)) if sub.is_dir()
    ]
    if len(inner) > 1:
        raise ValueError(f"{folder} has several sets of measurements: {listed([s.name for s in inner])}. Name one.")
    files = [
        file
        for file in sorted((inner[0] if inner else folder).iterdir())
        if file.is_file()
        and text.suffix(file) in _TABLES
        and not file.name.startswith((".", "~$"))
        and text.plain_name(file).stem.casefold() not in _NOT_CELLS
    ]
    inform = [file for file in files if text.plain_name(file).stem.endswith("cell_seg_data")]
    return inform or _without_parts_of_cells(files)


def _without_parts_of_cells(files: list[Path]) -> list[Path]:
    kinds = {file: _KIND.fullmatch(text.plain_name(file).stem.casefold()) for file in files}
    whole = {kind[1] for kind in kinds.values() if kind and kind[2]}
    return [file for file, kind in kinds.items() if not kind or kind[2] or kind[1] not in whole]


def _shapes_of(file: Path) -> Path | None:
    if not file.parent.name.startswith("intensities"):
        return None
    shapes = file.parent.with_name(file.parent.name.replace("intensities", "regionprops", 1)) / file.name
    return shapes if shapes.is_file() else None
