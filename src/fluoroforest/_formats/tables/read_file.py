"""The cells of one file: its columns, read and given their roles."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..._cells import obs as _obs
from ..._utils import keys
from ..._utils.messages import listed, log, named, warn
from .. import geojson
from .. import numbers as _numbers
from ..text import Sheet
from . import column_names, vendors
from .account import LEFT_OUT, MARKER, OBS, Entry
from .cell_ids import identify, repeated
from .column_names import Standing
from .column_roles import Layout, Marker, Request, lay_out
from .sheets import NoCells, open_sheet


@dataclass
class Part:
    """One file's cells."""

    path: Path
    format: str
    markers: list[Marker]
    account: list[Entry]
    values: list[np.ndarray]
    """The values of each marker."""
    obs: pd.DataFrame
    """``image``, ``cell_id``, ``sample``, perhaps ``area`` and ``spatial_unit``, then all the other columns."""
    positions: np.ndarray | None
    taken: dict[str, str] = field(default_factory=dict)
    """What was taken for id, position and sample, in words."""
    has_cores: bool = False
    names: pd.Series | None = None
    """The cells' names, in a file that we wrote."""
    outlines: pd.DataFrame | None = None


def read_part(path: Path, request: Request) -> Part:
    """Read a file."""
    if geojson.is_geojson(path):
        return _read_geojson(path, request)
    sheet, vendor, span = open_sheet(path, request.compartments or ())
    return _read(sheet, lay_out(sheet, request, vendor, span))


def _read(sheet: Sheet, layout: Layout) -> Part:
    frame = _cells_only(sheet, layout, _without_shifted(sheet, layout, sheet.read(_types(sheet, layout))))
    roles = {role: [i for i in found if frame[i].notna().any()] for role, found in layout.roles.items()}
    if not len(frame):
        raise NoCells(f"{sheet.path} has a header but no cells.")
    for i in [i for i, marker in layout.markers.items() if _is_remarks(sheet, marker, frame[i])]:
        del layout.markers[i], layout.reasons[i]
        layout.described.append(i)
    values = [sheet.numbers(frame.pop(i)).to_numpy() for i in layout.markers]
    positions, unit, placed_by = _positions(sheet, layout, frame, roles)
    ids = _ids(sheet, frame[roles["id"][0]]) if roles["id"] else pd.Series(np.arange(1, len(frame) + 1))
    obs, used, taken = identify(sheet, frame, roles, ids)
    _refuse_planes(sheet, layout, frame, obs)
    if roles["area"]:
        obs[keys.AREA] = _whole_if_possible(sheet.numbers(frame[roles["area"][0]]))
    if positions is not None:
        obs[keys.SPATIAL_UNIT] = repeated(unit, len(frame))
        if stated := column_names.find(sheet.names, ["spatial unit"]):
            microns = frame[stated[0]].isin([keys.MICRONS, "um"]).to_numpy()
            obs[keys.SPATIAL_UNIT] = _obs.as_names(pd.Series(np.where(microns, keys.MICRONS, keys.PIXELS)))
            used, unit = [*used, stated[0]], obs[keys.SPATIAL_UNIT][0]
    taken["position"] = f"{', '.join(repr(sheet.names[i]) for i in placed_by)} ({unit})" if placed_by else "none"
    spent = {*used, *roles["area"][:1], *roles["name"], *(placed_by if len(placed_by) == 2 else ())}
    filled = {found[0]: role for role, found in reversed(roles.items()) if found and found[0] in {*spent, *placed_by}}
    account = [Entry(name, LEFT_OUT, "", layout.reasons.get(i, "is not needed")) for i, name in enumerate(sheet.names)]
    for i, marker in layout.markers.items():
        account[i] = Entry(marker.header, MARKER, marker.name, marker.reason)
    for i in layout.described:
        name, key = sheet.names[i], ""
        is_row_number = column_names.words(name) in ("", "unnamed 0") and sheet.holds_numbers(i)
        if i in spent:
            reason = "is named so"
        elif is_row_number or frame[i].isna().all():
            reason = "numbers the rows" if is_row_number else "is empty"
        else:
            key = column_names.obs_key(name, obs)
            obs[key] = _described(sheet, frame[i])
            reason = layout.reasons.get(i, Standing.METADATA.value if sheet.holds_numbers(i) else "holds text")
        use = filled.get(i, OBS if key or i in spent else LEFT_OUT)
        account[i] = Entry(name, use, key, reason if use in (OBS, LEFT_OUT) else "is named so")
    return Part(
        sheet.path,
        layout.format,
        list(layout.markers.values()),
        account,
        values,
        pd.DataFrame(obs, index=frame.index, copy=False),
        positions,
        taken,
        bool(roles["core"]),
        frame[0] if roles["name"] else None,
    )


def _types(sheet: Sheet, layout: Layout) -> dict[int, str]:
    """How to read each column: numbers as such only where the first rows spell them plainly."""

    def head(i: int) -> list[str]:
        return [row[i] for row in sheet.head[:50] if row[i] not in _numbers.MISSING]

    def plain(i: int) -> bool:
        return all(re.fullmatch(r"-?(?!0\d)\d{1,15}(?:[.,]\d+)?(?:[eE][-+]?\d+)?", value) for value in head(i))

    naming = {i for role in ("image", "core", "sample", "region", "kind") for i in layout.roles[role][:1]}
    types = {i: "float64" if head(i) and plain(i) and i not in naming else "category" for i in layout.described}
    ids = layout.roles["id"]
    types |= {i: "string" for i in ids if types[i] == "category" or not all(map(str.isdigit, head(i)))}
    types |= dict.fromkeys(layout.roles["name"], "string")
    # What may yet turn out to be an id or a date must keep all its digits.
    wide = {i for i, marker in layout.markers.items() if marker.standing != Standing.MARKER}
    wide -= {
        i for i in wide if layout.markers[i].standing == Standing.UNFAMILIAR and not all(map(str.isdigit, head(i)))
    }
    return types | {i: "float64" if i in wide else "float32" for i in layout.markers}


def _without_shifted(sheet: Sheet, layout: Layout, frame: pd.DataFrame) -> pd.DataFrame:
    """Report rows with fewer values than the header, and blank what may have slid into the wrong column."""
    short = {row: count for row, count in sheet.short_rows.items() if row in frame.index}
    if not short:
        return frame
    if (last := frame.index[-1]) in short and (len(short) == 1 or short[last] <= max(layout.markers)):
        raise ValueError(f"The last row of {sheet.path} is incomplete. Remove it, or copy the file again.")
    rows = listed([row + 1 for row in short], 5)
    message = f"Data rows {rows} of {sheet.path} have fewer values than the header has names."
    placed = {i for role in ("id", "x", "y") for i in layout.roles[role]}
    shapes = [i for i in layout.described if i > max(layout.markers) and i not in placed and sheet.holds_numbers(i)]
    if shapes and any(program.skips_shapes for program in layout.programs):
        frame.loc[list(short), shapes] = np.nan
        warn(f"{message} It is not known which were skipped, so their measurements after the markers were left out.")
    else:
        warn(f"{message} The last ones were taken to be missing; check that none was skipped earlier.")
    return frame


def _is_remarks(sheet: Sheet, marker: Marker, values: pd.Series) -> bool:
    """Whether a column that passed for numbers stays empty, or goes on with words that no marker would have."""
    begins_empty = all(row[values.name] in _numbers.MISSING for row in sheet.head[:50])
    if marker.standing == Standing.MARKER or not (begins_empty or marker.standing != Standing.UNFAMILIAR):
        return False
    return not (values.notna().any() and _numbers.all_numbers(values))


def _cells_only(sheet: Sheet, layout: Layout, frame: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that their program says are other objects."""

    def column(pattern: str) -> pd.Series:
        found = [i for i in column_names.find(sheet.names, [pattern]) if i in frame]
        return frame[found[0]] if found else pd.Series(np.nan, frame.index)

    others = np.logical_or.reduce([p.not_cells(column).to_numpy() for p in layout.programs if p.not_cells])
    if not others.any():
        return frame
    log.info("Left out %s rows of %s that it says are not whole cells.", f"{others.sum():,}", sheet.path.name)
    return frame[~others].reset_index(drop=True)


def _refuse_planes(sheet: Sheet, layout: Layout, frame: pd.DataFrame, obs: dict) -> None:
    for i in frame.columns.intersection(column_names.find(sheet.names, [one.planes for one in layout.programs])):
        if (count := frame[i].groupby([obs[keys.IMAGE], obs[keys.SAMPLE]], observed=True).nunique().max()) > 1:
            raise ValueError(
                f"{sheet.path} has cells in {count} Z planes or time points of one image, which would be laid over "
                f"each other. Keep the rows with one value of {sheet.names[i]!r}, or make each a sample with "
                f"{named('columns', {'sample': sheet.names[i]})}."
            )


def _positions(
    sheet: Sheet, layout: Layout, frame: pd.DataFrame, roles: dict[str, list[int]]
) -> tuple[np.ndarray | None, str, list[int]]:
    """The centres, their unit, and the columns that gave them."""
    for needed in (("x", "y"), ("xmin", "xmax", "ymin", "ymax")):
        if all(roles[role] for role in needed):
            used = [roles[role][0] for role in needed]
            values = np.column_stack([sheet.numbers(frame[i]).to_numpy(float) for i in used])
            unit = vendors.position_unit(layout.programs, sheet.names) or column_names.unit(sheet.names[used[0]])
            return values if len(used) == 2 else values.reshape(-1, 2, 2).mean(axis=2), unit or keys.PIXELS, used
    return None, keys.PIXELS, []


def _ids(sheet: Sheet, values: pd.Series) -> pd.Series:
    """Whole numbers, else the text as it is: 1.1 and 1.10 are two cells."""
    numbers = _described(sheet, values)
    return numbers if numbers.dtype.kind == "i" else values


def _described(sheet: Sheet, values: pd.Series) -> pd.Series:
    """A column for ``obs``: whole numbers, numbers, booleans or categories."""
    values = _whole_if_possible(sheet.numbers_if_all(values))
    if isinstance(values.dtype, pd.CategoricalDtype):
        if not values.hasnans and {str(name).casefold() for name in values.cat.categories} <= {"true", "false"}:
            return values.astype(str).str.casefold() == "true"
        return pd.Series(_obs.as_names(values))
    return values


def _whole_if_possible(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "f":
        return values
    whole = all(((part % 1 == 0) & (part.abs() < 2**53)).all() for part in (values.iloc[:100], values))
    return values.astype(np.int64) if whole else values


def _read_geojson(path: Path, request: Request) -> Part:
    objects = geojson.read_objects(path)
    cells = geojson.cells(objects)
    if not cells:
        raise NoCells(f"{path} has no cells or detections. Annotations are not cells: export the detections too.")
    centres, polygons = geojson.centroids(cells), np.array([cell.geometry for cell in cells], dtype=object)
    core = np.full(len(cells), None)
    for found in (found for found in objects if found.kind == "tmaCore"):
        core[shapely.contains_xy(found.geometry, *centres.T)] = found.name
    own = {
        "Object ID": geojson.cell_ids(cells),
        "Name": [cell.name for cell in cells],
        "Classification": [cell.classification for cell in cells],
        "TMA core": core,
        "Centroid X px": centres[:, 0],
        "Centroid Y px": centres[:, 1],
    }
    measured = pd.DataFrame([cell.measurements for cell in cells]).apply(pd.to_numeric, errors="coerce")
    frame = pd.concat([pd.DataFrame(own), measured.drop(columns=list(own), errors="ignore")], axis=1)
    if (areas := shapely.area(polygons)).all():  # in pixels, like the positions, where QuPath's own are in µm²
        request = replace(request, columns={"area": None, **request.columns})
    sheet = Sheet(path, frame=frame)
    part = _read(sheet, replace(lay_out(sheet, request), format="QuPath GeoJSON"))
    if keys.AREA not in part.obs and areas.all():
        part.obs[keys.AREA] = areas
    nuclei = np.array([cell.nucleus for cell in cells], dtype=object)
    part.outlines = pd.DataFrame({"cell": shapely.to_wkt(polygons), "nucleus": pd.Categorical(shapely.to_wkt(nuclei))})
    return part
