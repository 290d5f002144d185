"""One sheet of cells from each kind of file: a table, several tables side by side, or FCS."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ..text import Sheet
from .vendors import VENDORS, Vendor

FCS = ".fcs"


class NoCells(ValueError):
    """A file of the right kind, from an image in which nothing was found."""


def open_sheet(path: Path, compartments: Collection[str]) -> tuple[Sheet, Vendor | None, range | None]:
    """A file's sheet. If its program keeps shapes in a second file, also that program, and its markers' positions."""
    sheet = Sheet(path, frame=_read_fcs(path) if path.suffix.lower() == FCS else None)
    if not sheet.head:
        raise NoCells(f"{path} has a header but no cells.")
    whole = path.absolute().as_posix()
    for vendor in VENDORS:
        others = {Path(re.sub(j.pattern, j.replacement, whole)): j for j in vendor.joins if re.search(j.pattern, whole)}
        others = {other: j for other, j in others.items() if j.compartment in (None, *compartments) and other.is_file()}
        if others:
            frame = _whole(sheet)
            for other, join in others.items():
                frame = _joined(frame, _whole(Sheet(other)), join.compartment, f"{path} and {other}")
            return Sheet(path, frame=frame), vendor, range(1, len(sheet.names))
    return sheet, None, None


def _whole(sheet: Sheet) -> pd.DataFrame:
    frame = sheet.read(dict.fromkeys(range(len(sheet.names)), "float64"))
    return pd.DataFrame({i: sheet.numbers_if_all(frame[i]) for i in frame}).set_axis(sheet.names, axis=1)


def _joined(left: pd.DataFrame, right: pd.DataFrame, compartment: str | None, both: str) -> pd.DataFrame:
    key = left.columns[0]
    if right.columns[0] != key or right[key].duplicated().any() or not left[key].isin(right[key]).all():
        raise ValueError(f"{both} do not list the same cells. Measure both with the same masks.")
    right = right.set_index(key).add_suffix(f"@{compartment}" if compartment else "")
    return pd.concat([left, right.loc[left[key]].reset_index(drop=True)], axis=1)


def _read_fcs(path: Path) -> pd.DataFrame:
    import flowio

    try:
        with path.open("rb") as file:
            data = flowio.FlowData(file)
        names = [stain.strip() or detector for detector, stain in zip(data.pnn_labels, data.pns_labels, strict=True)]
        return pd.DataFrame(data.as_array(), columns=names)
    except (flowio.exceptions.FlowIOException, ValueError, KeyError, IndexError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or is not an FCS file: {error}. Export it again.") from error
