"""Which columns of one file hold what, decided from its header and first rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ..._utils.messages import listed, named, warn
from .. import numbers
from ..text import Sheet
from . import intensity_names, vendors
from .column_names import OWN_INDEX, ROLES, Standing, find, series_of, words
from .intensity_names import CELL, MEAN, Measure, Reading
from .vendors import Roles, Vendor

SPAN = -1
"""The block of the columns that stand where their program puts its markers."""

_NUMERIC_ROLES = ("x", "y", "xmin", "xmax", "ymin", "ymax", "area")
_PLACE_ROLES = ("image", "core", "sample", "region", "slide")
_LIKELY = (Standing.MARKER, Standing.UNFAMILIAR)
_UNLIKELY = (Standing.METADATA, Standing.UNSPELLED)


@dataclass(frozen=True)
class Request:
    """What the user asked for. See `read_table`."""

    markers: Sequence[str] | None = None
    compartments: Sequence[str] | None = None
    statistics: Sequence[str] | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict)
    also_markers: Sequence[str] = ()
    not_markers: Sequence[str] = ()


@dataclass(frozen=True)
class Marker:
    """One column of ``X``, unless its values speak against that."""

    name: str
    measure: str
    """Its compartment, and its statistic unless that is the mean."""
    header: str
    standing: Standing
    reason: str
    """What its name suggests, in words."""
    block: int
    """Shared by the columns that no id, position or text stands between."""


@dataclass(frozen=True)
class Layout:
    """The meaning of a file's columns, by position."""

    format: str
    programs: list[Vendor]
    """All that could have written the file."""
    markers: dict[int, Marker]
    roles: Roles
    """The columns that could fill each role, the best first."""
    described: list[int]
    """All the columns to read besides the markers."""
    reasons: dict[int, str]
    """Why each column of numbers is no marker."""


def lay_out(sheet: Sheet, request: Request, known: Vendor | None = None, span: range | None = None) -> Layout:
    """Decide what to read from a file, or refuse one that has no markers. Its program may be `known` from its path."""
    names, programs = sheet.names, [known] if known else vendors.matching(sheet.names)
    numeric = {i for i in range(len(names)) if sheet.holds_numbers(i)}
    roles = _roles(sheet, numeric, request, programs)
    _refuse_other_tables(sheet, numeric, request, programs, roles)
    taken = {found[0] for found in roles.values() if found}
    free = {i: names[i] for i in sorted(numeric - taken) if names[i]}
    for vendor in (program for program in programs if not program.refusal):
        derived = {i for i, name in enumerate(names) if intensity_names.fits(vendor.derived, name)}
        open_ = {i: n for i, n in free.items() if i not in derived and not intensity_names.fits(vendor.describes, n)}
        within = span or intensity_names.span_of(vendor, names, open_)
        readings = intensity_names.read_names(vendor, open_, within)
        if vendor.exact or any(reading.standing in _LIKELY for reading in readings.values()):
            break
    reasons = dict.fromkeys(free, f"is one of {vendor.name}'s other measurements")
    reasons |= {i: reading.standing.value for i, reading in readings.items()}
    left_out = derived | {i for i, reading in readings.items() if reading.is_spelled}

    likely = {reading.measure.marker for reading in readings.values() if reading.standing in _LIKELY}
    restated = set() if vendor.exact and vendor.bare else intensity_names.restated(likely)
    for i in [i for i, reading in readings.items() if reading.measure.marker in restated]:
        reasons[i] = "adds to a marker's name what other columns add to most markers"
        left_out.add(i)
        del readings[i]
    readings = _named(sheet, vendor, _candidates(vendor, names, readings, within))
    readings, refused = _as_asked(sheet, readings, request, reasons)
    chosen = _choose(readings, request, str(sheet.path))
    if not chosen:
        raise ValueError(
            f"{sheet.path} has no marker intensities. Its columns are {listed(names, 15)}. "
            f"Export the cells with their intensity measurements, or name the columns with {named('also_markers')}."
        )
    reasons |= dict.fromkeys(readings.keys() - chosen.keys(), "is not the compartment or statistic that was read")
    blocks = _blocks(readings, within)
    markers = {
        i: Marker(name, _tag(readings[i].measure), names[i], readings[i].standing, reasons[i], blocks[i])
        for i, name in chosen.items()
    }
    left_out -= taken | refused
    described = [i for i in range(len(names)) if i not in markers and i not in left_out]
    roles = {role: [i for i in found if i not in markers and i not in left_out] for role, found in roles.items()}
    return Layout(vendor.name, programs, markers, roles, described, reasons)


def _refuse_other_tables(
    sheet: Sheet, numeric: set[int], request: Request, programs: list[Vendor], roles: Roles
) -> None:
    names = sheet.names
    if sum(map(numbers.is_number, names)) > len(names) / 2:
        raise ValueError(f"{sheet.path} has no header: its first row holds numbers. Add a row that names the columns.")
    if not roles["id"] and (refusals := [program.refusal for program in programs if program.refusal]):
        raise ValueError(f"{sheet.path} {refusals[0]}")
    panel = set(find(names, ["marker(?: name)?|target|metal(?: tag)?|antibody|channel(?: name)?"])) - numeric
    if panel and request.markers is None and len({row[min(panel)] for row in sheet.head}) > 1:
        raise ValueError(
            f"{sheet.path} has a row for each marker, named in its column {names[min(panel)]!r}, as a panel has. "
            "A table of cells has a row for each cell and a column for each marker."
        )


def _roles(sheet: Sheet, numeric: set[int], request: Request, programs: list[Vendor]) -> Roles:
    names = sheet.names
    own = {role: [pattern for program in programs for pattern in program.roles.get(role, ())] for role in ROLES}
    roles = {role: find(names, [*own[role], *patterns]) for role, patterns in ROLES.items()}
    roles = {role: [i for i in found if names[i] not in request.also_markers] for role, found in roles.items()}
    for role in _NUMERIC_ROLES:
        roles[role] = [i for i in roles[role] if i in numeric]
    for role in _PLACE_ROLES:
        roles[role] = [i for i in roles[role] if not (i in numeric and _is_measured(sheet, i))]
    if len(roles["x"]) > 1 and names[roles["x"][0]] == "X" and roles["x"][0] <= 1:
        roles["x"].pop(0)  # what R calls row names that it has read back
    # "label" and "cell" are ids in some programs, and cell types or row names in others.
    vague = [i for i in roles["id"] if words(names[i]) in ("label", "cell", "cell label", "cell name")]
    roles["id"] = [i for i in roles["id"] if i not in vague or i in numeric or _differ(sheet, i)]
    if not roles["id"] and words(names[0]) in ("", "unnamed 0", "index") and _differ(sheet, 0):
        roles["id"] = [0]
    for amend in filter(None, (program.amend_roles for program in programs)):
        amend(sheet, roles)
    roles["name"] = [0] if names[0] == OWN_INDEX else []
    for role, name in request.columns.items():
        found = [] if name is None else find(names, [re.escape(words(name))])
        if name is not None and not found:
            raise ValueError(f"{sheet.path} has no column {name!r}. Its columns are {listed(names, 30)}.")
        roles[role] = found[:1]
        if role == "sample":
            roles["core"], roles["region"], roles["slide"] = [], [], []
    return roles


def _differ(sheet: Sheet, column: int) -> bool:
    return len({row[column] for row in sheet.head}) == len(sheet.head)


def _is_measured(sheet: Sheet, column: int) -> bool:
    """Whether a column has fractions that change from cell to cell, as a stain for a virus's "Core" has."""
    fractions = {row[column] for row in sheet.head if re.search(r"[.,]\d*[1-9]", row[column])}
    return len(fractions) > max(len(sheet.head) / 2, 10)


def _candidates(
    vendor: Vendor, names: Sequence[str], readings: dict[int, Reading], span: range | None
) -> dict[int, Reading]:
    """The columns that may be markers. One that is named as metadata must stand among them, and not in a crowd."""
    series = dict(zip(readings, series_of([names[i] for i in readings]), strict=True))
    readings = {
        i: one._replace(standing=Standing.METADATA) if one.standing == Standing.EITHER and series[i] else one
        for i, one in readings.items()
        if one.standing != Standing.OUTSIDE
    }
    order = [names[i].casefold() for i in readings]
    place_tells = vendor.bare and (span is not None or len(order) < 5 or order != sorted(order))
    for is_unlikely, group in groupby(list(readings.items()), lambda item: item[1].standing in _UNLIKELY):
        run = [i for i, _ in group]
        enclosed = span is not None or all(i in readings for i in range(run[0] - 1, run[-1] + 2))
        if is_unlikely and not (place_tells and enclosed and len(run) <= 2):
            for i in run:
                del readings[i]
    return readings


def _blocks(readings: dict[int, Reading], span: range | None) -> dict[int, int]:
    return {i: SPAN if span and i in span else i - rank for rank, i in enumerate(sorted(readings))}


def _named(sheet: Sheet, vendor: Vendor, readings: dict[int, Reading]) -> dict[int, Reading]:
    """`readings` under the markers' real names, with repeats such as a blank in every cycle numbered."""
    given = list(dict.fromkeys(reading.measure.marker for reading in readings.values()))
    real = dict(zip(given, vendor.namer(sheet, given) if vendor.namer else given, strict=True))
    found, seen, first_spelling = {}, Counter[Measure](), dict[str, str]()
    for i, reading in readings.items():
        name = real[reading.measure.marker]
        measure = reading.measure._replace(marker=first_spelling.setdefault(name.casefold(), name))
        seen[measure] += 1
        if seen[measure] > 1 and sheet.names[i] in sheet.names[:i]:
            warn(f"{sheet.path} has several columns named {sheet.names[i]!r}. The later ones were numbered.")
        number = seen[measure]
        found[i] = reading._replace(measure=measure if number == 1 else measure._replace(marker=f"{name}_{number}"))
    return found


def _as_asked(
    sheet: Sheet, readings: dict[int, Reading], request: Request, reasons: dict[int, str]
) -> tuple[dict[int, Reading], set[int]]:
    """The candidates once the user has had their say, which goes into `reasons`; and the columns that they refused."""

    def columns_of(name: str) -> dict[int, Reading]:  # any column can be named by its header
        own = {i: one for i, one in readings.items() if one.measure.marker == name}
        own = own or {i: one for i, one in readings.items() if one.measure.marker.casefold() == str(name).casefold()}
        if not own and name in sheet.names:
            own = {sheet.names.index(name): Reading(Measure(name), Standing.MARKER)}
        return {i: one._replace(standing=Standing.MARKER) for i, one in own.items()}

    wanted = {name: columns_of(name) for name in (*(request.markers or ()), *request.also_markers)}
    if missing := [name for name, own in wanted.items() if not own]:
        present = list(dict.fromkeys(one.measure.marker for one in readings.values()))
        raise ValueError(f"{sheet.path} lacks the markers {listed(missing)}. It has {listed(present, 60)}.")
    asked = {i: one for own in wanted.values() for i, one in own.items()}
    refused = {i for name in request.not_markers for i in columns_of(name)}
    if both := refused & asked.keys():
        raise ValueError(f"{listed([sheet.names[i] for i in both])} cannot both be a marker and not be one.")
    found = dict(sorted((readings | asked).items())) if request.markers is None else asked
    reasons |= dict.fromkeys(readings.keys() - found.keys(), "is not among the markers that were asked for")
    reasons |= dict.fromkeys(asked, "was asked for") | dict.fromkeys(refused, "was said not to be a marker")
    return {i: one for i, one in found.items() if i not in refused}, refused


def _choose(readings: dict[int, Reading], request: Request, where: str) -> dict[int, str]:
    """The columns for ``X`` with their names: by default each marker's whole-cell mean, else its compartments."""
    by_marker: dict[str, dict[int, Measure]] = {}
    for i, reading in readings.items():
        by_marker.setdefault(reading.measure.marker, {})[i] = reading.measure
    chosen, lost = {}, []
    for marker, own in by_marker.items():
        own = {i: m for i, m in own.items() if not request.compartments or m.compartment in request.compartments}
        usual = [s for s in (MEAN, "median", "sum") if any(m.statistic == s for m in own.values())][:1]
        own = {i: m for i, m in own.items() if m.statistic in (request.statistics or usual)}
        if not request.compartments and any(m.compartment == CELL for m in own.values()):
            own = {i: m for i, m in own.items() if m.compartment == CELL}
        for i, measure in own.items():
            parts = (
                [measure.compartment] if measure.compartment != CELL and len({m[1] for m in own.values()}) > 1 else []
            )
            parts += [measure.statistic] if measure.statistic != MEAN and len({m[2] for m in own.values()}) > 1 else []
            chosen[i] = f"{marker} ({' '.join(parts)})" if parts else marker
        lost += [] if own or readings[min(by_marker[marker])].standing not in _LIKELY else [marker]
    if lost and (request.compartments or request.statistics):
        held = sorted({f"{m.compartment} {m.statistic}" for marker in lost for m in by_marker[marker].values()})
        message = f"{where} does not have what was asked for of {listed(lost)}, but only: {listed(held)}."
        if not chosen or request.markers is not None:
            raise ValueError(message)
        warn(f"{message} They were left out.")
    return chosen


def _tag(measure: Measure) -> str:
    return measure.compartment if measure.statistic == MEAN else f"{measure.compartment} {measure.statistic}"
