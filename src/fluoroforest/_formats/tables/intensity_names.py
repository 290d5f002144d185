"""What the names in a header say about intensities: of which marker, compartment and statistic, and how surely."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

from .column_names import Standing, find, standing, words
from .vendors import PLAIN, Vendor

CELL, MEAN = "cell", "mean"

COMPARTMENTS = {
    CELL: "(?:entire |whole )?cell(?:ring)?",
    "nucleus": "nuc(?:leus|lear|lei)?(?:ring)?",
    "cytoplasm": "cyto(?:plasm|ring)?",
    "membrane": "membrane",
}
STATISTICS = {
    MEAN: "mean|average|avg",
    "median": "median",
    "sum": "sum|total|integrated",
    "min": "min(?:imum)?",
    "max": "max(?:imum)?",
    "std": "std dev|stdev|std|sd",
    "variance": "variance|var",
    "range": "range",
    "gini": "gini index",
}
_OTHER_ANTIBODY = re.compile(r"[\d ]*|p|phospho\w*|cleaved|blank|empty|(?:cyc|cycle|round) ?\d+")
_MEANS_MARKER = (Standing.MARKER, Standing.UNFAMILIAR)


class Measure(NamedTuple):
    """What an intensity column holds."""

    marker: str
    compartment: str = CELL
    statistic: str = MEAN


class Reading(NamedTuple):
    """One column's name, read as an intensity."""

    measure: Measure
    standing: Standing
    is_spelled: bool = False
    """Whether it follows one of the program's patterns."""


def read_names(vendor: Vendor, names: dict[int, str], span: range | None) -> dict[int, Reading]:
    """A reading of each of the numeric columns `names`. The program puts its markers in `span`."""
    found = _spelled(vendor, names)
    for i in _total_proteins(names, found) if vendor.bare else ():
        del found[i]
    markers = {reading.measure.marker for reading in found.values() if reading.is_spelled}
    sure = {reading.measure.marker for reading in found.values() if reading.standing == Standing.MARKER}
    bare = {i: Reading(Measure(name), standing(name)) for i, name in names.items() if i not in found}
    if not vendor.bare:
        return dict(sorted((found | _strays(bare, markers)).items()))
    if len(sure) > sum(reading.standing in _MEANS_MARKER for reading in bare.values()):
        odd = [i for i, one in bare.items() if one.standing != Standing.MARKER and one.measure.marker not in markers]
        bare |= {i: bare[i]._replace(standing=Standing.UNSPELLED) for i in odd if bare[i].standing in _MEANS_MARKER}
    found = dict(sorted((found | bare).items()))
    if span is None:
        return found
    within = {found[i].measure.marker for i in span if i in found and found[i].standing != Standing.METADATA}
    for i, (measure, _, is_spelled) in found.items():
        if i not in span and not (is_spelled and measure.marker in within):
            found[i] = Reading(Measure(names[i]), Standing.OUTSIDE)
        elif vendor.exact:
            found[i] = found[i]._replace(standing=Standing.MARKER)
    return found


def span_of(vendor: Vendor, header: Sequence[str], free: dict[int, str]) -> range | None:
    """The positions at which a program puts its markers. None for anywhere, as when a person has moved columns."""
    if vendor.between is None:
        return None
    first, last = (find(header, [name])[0] if name else len(header) for name in vendor.between)
    span = range(first + 1, last)
    moved = any(i not in span and standing(name) == Standing.MARKER for i, name in free.items())
    return span if vendor.exact or (span and not moved) else None


def fits(pattern: str, name: str) -> bool:
    """Whether a column's name fits one of a Vendor's patterns."""
    return _compile(pattern).fullmatch(name) is not None


def restated(markers: Collection[str]) -> set[str]:
    """The names that add the same words to most markers, as ``CD3_contrast`` and ``CD8_contrast`` do."""
    spelled = {name: tuple(words(name).split()[:20]) for name in markers}
    known, families = set(spelled.values()), defaultdict(set)
    for name, parts in spelled.items():
        for start, stop in combinations(range(len(parts) + 1), 2):
            added = " ".join(parts[:start] + parts[stop:])
            if parts[start:stop] in known and not _OTHER_ANTIBODY.fullmatch(added):
                families[added].add(name)
    plain = set(markers).difference(*families.values())
    return set().union(*(names for names in families.values() if len(names) > max(len(plain) / 2, 1)))


def standard(word: str, spellings: dict[str, str]) -> str | None:
    """Our name for a compartment or a statistic."""
    return next(
        (name for name, spelled in spellings.items() if re.fullmatch(spelled, words(word)) or name == word), None
    )


def _spelled(vendor: Vendor, names: dict[int, str]) -> dict[int, Reading]:
    patterns = [_compile(pattern) for pattern in vendor.intensities]
    every = {i: found for i, name in names.items() if (found := [m for p in patterns if (m := p.fullmatch(name))])}
    clear = {i: found[0] for i, found in every.items() if standing(found[0]["marker"]) in _MEANS_MARKER}
    usual = Counter(match.re for match in clear.values() or [found[0] for found in every.values()]).most_common(1)
    others = {}
    for i in every.keys() - clear.keys():
        # A program spells all its channels alike, whatever they are called. A person's table may hold anything.
        match = next((match for match in every[i] if match.re is usual[0][0]), None)
        either = standing((match or every[i][0])["marker"]) == Standing.EITHER
        if match and (vendor.exact or not vendor.bare or (either and (clear or "intensity" in words(names[i])))):
            clear[i] = match
        else:
            others[i] = Reading(Measure(names[i]), Standing.EITHER if either and vendor.bare else Standing.METADATA)
    return others | {i: Reading(_measure(match), _sureness(vendor, match), True) for i, match in clear.items()}


def _total_proteins(names: dict[int, str], found: dict[int, Reading]) -> list[int]:
    """Columns such as ``Total ERK`` beside ``ERK``: another antibody, unless most markers have a total."""
    bare = {name for i, name in names.items() if i not in found and standing(name) in _MEANS_MARKER}
    totals = {i: one.measure.marker for i, one in found.items() if "total" in words(names[i]).split()}
    proteins = [i for i, marker in totals.items() if marker in bare and standing(marker) == Standing.UNFAMILIAR]
    return proteins if len(totals) < len(bare) / 2 else []


def _sureness(vendor: Vendor, match: re.Match[str]) -> Standing:
    """A compartment alone proves nothing in a person's table: "Mast cell" may be a class."""
    says_more = match.groupdict().get("statistic") or "intensity" in words(match.string) or not vendor.bare
    return Standing.MARKER if says_more or standing(match["marker"]) == Standing.MARKER else Standing.UNFAMILIAR


def _strays(bare: dict[int, Reading], markers: set[str]) -> dict[int, Reading]:
    """Columns that follow none of a program's patterns, of which some may be markers that a person has renamed."""
    known = re.compile("|".join(rf"\b{re.escape(words(marker))}\b" for marker in markers) or "(?!)")
    names = {i: one.measure.marker for i, one in bare.items() if not known.search(words(one.measure.marker))}
    named = {
        i
        for i, one in _spelled(PLAIN, names).items()
        if one.is_spelled and one.measure.statistic == MEAN and "intensity" in words(names[i])
    } | {i for i in names if bare[i].standing == Standing.MARKER}
    unfamiliar = {i for i in names if bare[i].standing == Standing.UNFAMILIAR}
    named |= unfamiliar if len(unfamiliar) > 2 * max(len(markers), 1) else set()
    kept = {i: Standing.METADATA if one.standing == Standing.METADATA else Standing.OUTSIDE for i, one in bare.items()}
    return {i: one._replace(standing=Standing.STRAY if i in named else kept[i]) for i, one in bare.items()}


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    for name, spellings in (("compartment", COMPARTMENTS), ("statistic", STATISTICS)):
        pattern = pattern.replace(f"<{name}>", f"(?P<{name}>{'|'.join(spellings.values())})")
    pattern = pattern.replace("<marker>", r"(?P<marker>.+?[)\]+]*)").replace(" ?", r"[\W_]*").replace(" ", r"[\W_]+")
    return re.compile(rf"(?:{pattern})[.)\]]*", re.IGNORECASE)


def _measure(match: re.Match[str]) -> Measure:
    parts, marker = match.groupdict(), match["marker"]
    if marker.count(")") > marker.count("("):
        marker = marker.removesuffix(")")
    return Measure(
        marker,
        standard(parts.get("compartment") or CELL, COMPARTMENTS) or CELL,
        standard(parts.get("statistic") or MEAN, STATISTICS) or MEAN,
    )
