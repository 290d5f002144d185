"""Which columns of one file hold what, decided from its header and first rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._utils.messages import listed, warn
from .. import numbers
from ..text import Sheet
from . import vendors
from .column_names import OWN_INDEX, ROLES, find, words
from .vendors import CELL, MEAN, Format, Measure

_NUMERIC_ROLES = ("x", "y", "xmin", "xmax", "ymin", "ymax", "area")


@dataclass(frozen=True)
class Request:
    """What the user asked for. See `read_table`."""

    markers: Sequence[str] | None = None
    compartments: Sequence[str] | None = None
    statistics: Sequence[str] | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Marker:
    """One column of ``X``."""

    name: str
    measure: str
    """Its compartment, and its statistic unless that is the mean."""
    in_doubt: bool
    """Whether only its values can tell that it is not metadata."""


@dataclass(frozen=True)
class Layout:
    """The meaning of a file's columns, by position."""

    format: str
    markers: dict[int, Marker]
    roles: dict[str, list[int]]
    """The columns that could fill each role, the best first."""
    described: list[int]
    """All the columns to read besides the markers."""


def lay_out(sheet: Sheet, request: Request) -> Layout:
    """Decide what to read from a file, or refuse one that has no markers."""
    names = sheet.names
    numeric = {i for i in range(len(names)) if sheet.holds_numbers(i)}
    if sum(map(numbers.is_number, names)) > len(names) / 2:
        raise ValueError(f"{sheet.path} has no header: its first row holds numbers. Add a row that names the columns.")
    roles = _roles(sheet, numeric, request)
    panel = set(find(names, ["marker(?: name)?|target|metal(?: tag)?|antibody|channel(?: name)?"])) - numeric
    if panel and request.markers is None and len({row[min(panel)] for row in sheet.head}) > 1:
        raise ValueError(
            f"{sheet.path} has a row for each marker, named in its column {names[min(panel)]!r}, as a panel has. "
            "A table of cells has a row for each cell and a column for each marker."
        )
    taken = {found[0] for found in roles.values() if found}
    free = {i: names[i] for i in sorted(numeric - taken) if names[i]}
    for form in vendors.candidates(names):
        measures, bare = vendors.measures(form, free, names)
        if measures or form.name in ("CellProfiler", "inForm"):
            break
    left_out = {i for i, name in enumerate(names) if vendors.is_derived(form, name)} | (set(measures) - bare)
    restated = vendors.restated({measure.marker for measure in measures.values()}) if form.intensities else set()
    left_out |= {i for i, measure in measures.items() if measure.marker in restated}
    measures = _named(sheet, form, {i: measure for i, measure in measures.items() if measure.marker not in restated})
    if request.markers is not None:
        measures = _requested(sheet, measures, request.markers)
    chosen = _choose(measures, request, str(sheet.path))
    if not chosen:
        raise ValueError(
            f"{sheet.path} has no marker intensities. Its columns are {listed(names, 15)}. "
            "Export the cells with their intensity measurements, or name the columns with markers=[...]."
        )
    sure = request.markers is not None or not form.intensities
    markers = {i: Marker(name, _tag(measures[i]), i in bare and not sure) for i, name in chosen.items()}
    roles = {role: [i for i in found if i not in markers] for role, found in roles.items()}
    described = [i for i in range(len(names)) if i not in markers and (i not in left_out or i in taken)]
    return Layout(
        form.name, markers, {role: [i for i in at if i in described] for role, at in roles.items()}, described
    )


def _roles(sheet: Sheet, numeric: set[int], request: Request) -> dict[str, list[int]]:
    names = sheet.names
    roles = {role: find(names, patterns) for role, patterns in ROLES.items()}
    for role in _NUMERIC_ROLES:
        roles[role] = [i for i in roles[role] if i in numeric]
    if len(roles["x"]) > 1 and names[roles["x"][0]] == "X" and roles["x"][0] <= 1:
        roles["x"].pop(0)  # what R calls row names that it has read back
    # "label" and "cell" are ids in some programs, and cell types or row names in others.
    vague = [i for i in roles["id"] if words(names[i]) in ("label", "cell", "cell label", "cell name")]
    roles["id"] = [i for i in roles["id"] if i not in vague or i in numeric or _differ(sheet, i)]
    if not roles["id"] and words(names[0]) in ("", "unnamed 0", "index") and _differ(sheet, 0):
        roles["id"] = [0]
    if roles["kind"] or find(names, ["parent"]):  # QuPath's "ROI" is the kind of shape
        roles["region"] = []
        parents = find(names, ["parent"])
        if not roles["core"] and parents and _names_cores([row[parents[0]] for row in sheet.head]):
            roles["core"] = parents[:1]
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


def _names_cores(values: list[str]) -> bool:
    return bool(values) and all(re.fullmatch(r"[A-Z]{1,2}-\d{1,3}|\d{1,3}-[A-Z]{1,2}", value) for value in values)


def _named(sheet: Sheet, form: Format, measures: dict[int, Measure]) -> dict[int, Measure]:
    """`measures` under the markers' real names, with repeats such as a blank in every cycle numbered."""
    given = list(dict.fromkeys(measure.marker for measure in measures.values()))
    real = dict(zip(given, form.namer(sheet, given) if form.namer else given, strict=True))
    named, seen, first_spelling = {}, Counter[Measure](), dict[str, str]()
    for i, measure in measures.items():
        name = real[measure.marker]
        measure = measure._replace(marker=first_spelling.setdefault(name.casefold(), name))
        seen[measure] += 1
        if seen[measure] > 1 and sheet.names[i] in sheet.names[:i]:
            warn(f"{sheet.path} has several columns named {sheet.names[i]!r}. The later ones were numbered.")
        named[i] = measure if seen[measure] == 1 else measure._replace(marker=f"{name}_{seen[measure]}")
    return named


def _requested(sheet: Sheet, measures: dict[int, Measure], markers: Sequence[str]) -> dict[int, Measure]:
    """The columns of the named markers, in the order given. Any column can be named by its header."""
    found: dict[int, Measure] = {}
    missing = []
    for name in markers:
        own = {i: m for i, m in measures.items() if m.marker == name}
        own = own or {i: m for i, m in measures.items() if m.marker.casefold() == str(name).casefold()}
        if not own and name in sheet.names:
            own = {sheet.names.index(name): Measure(name)}
        found |= own
        missing += [] if own else [name]
    if missing:
        present = list(dict.fromkeys(measure.marker for measure in measures.values()))
        raise ValueError(f"{sheet.path} lacks the markers {listed(missing)}. It has {listed(present, 60)}.")
    return found


def _choose(measures: dict[int, Measure], request: Request, where: str) -> dict[int, str]:
    """The columns for ``X`` with their names: by default each marker's whole-cell mean, else its compartments."""
    by_marker: dict[str, dict[int, Measure]] = {}
    for i, measure in measures.items():
        by_marker.setdefault(measure.marker, {})[i] = measure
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
        lost += [] if own else [marker]
    if lost and (request.compartments or request.statistics):
        held = sorted({f"{m.compartment} {m.statistic}" for marker in lost for m in by_marker[marker].values()})
        message = f"{where} does not have what was asked for of {listed(lost)}, but only: {listed(held)}."
        if not chosen or request.markers is not None:
            raise ValueError(message)
        warn(f"{message} They were left out.")
    return chosen


def _tag(measure: Measure) -> str:
    return measure.compartment if measure.statistic == MEAN else f"{measure.compartment} {measure.statistic}"
