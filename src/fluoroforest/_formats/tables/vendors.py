"""How each program names its intensity columns. To read another program's tables, add a Format."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

from ..text import Sheet
from . import channel_names
from .column_names import OWN_INDEX, could_be_channel, describes_cell, find, surely_marker, words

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


class Measure(NamedTuple):
    """What an intensity column holds."""

    marker: str
    compartment: str = CELL
    statistic: str = MEAN


@dataclass(frozen=True)
class Format:
    """One program's header. In a pattern, a space stands for any punctuation, and case does not count."""

    name: str
    signature: Sequence[str]
    """Patterns that each fit some column of every such file."""
    intensities: Sequence[str]
    """Patterns made of ``<marker>``, and perhaps ``<compartment>`` and ``<statistic>``."""
    derived: str = "(?!)"
    """Columns to leave out, although they may look like intensities."""
    bare: bool = False
    """Whether a marker's name alone can head a column."""
    between: tuple[str, str] | None = None
    """The columns between which such markers stand."""
    namer: Callable[[Sheet, list[str]], list[str]] | None = None
    """Gives the markers their names, where the header has other ones."""


_PLAIN = (
    "<marker> <compartment> <statistic>(?: intensity)?",
    "<marker> <statistic>(?: intensity)? <compartment>",
    "<compartment> <marker> <statistic>(?: intensity)?",
    "<compartment>s? <statistic> intensity <marker>",
    "<marker> intensity <statistic>",
    "<marker>(?: <statistic>)? intensity <compartment>",
    "<marker> <compartment>(?: ?mask| intensity| exp)?",
    "<marker> <statistic>(?: intensity)?",
    "(?:intensity )?<statistic>(?: intensity)? <marker>",
    "<marker> intensity",
    "<compartment>_<marker>",
)

FORMATS = (
    Format("fluoroforest", [OWN_INDEX.replace("_", " "), "x", "y"], [], bare=True, between=("y", "")),
    Format(
        "CellProfiler",
        ["(?:.+ )?intensity [a-z]+intensity .+"],
        ["(?:<compartment>s? |[a-z0-9]+ )?intensity <statistic>intensity <marker>"],
        derived=r".*probab.*|(?:.+ )?(?:intensity \w+?edge|intensity (?:mad|mass|lower|upper)|texture |granularity "
        "|radialdistribution |correlation |location (?:centermass|max)intensity).*",
        namer=channel_names.from_panel,
    ),
    Format(
        "inForm",
        ["cell x position"],
        ["<compartment> <marker> <statistic>(?: (?:normalized|raw|counts|scaled|optical|od|percent).*)?"],
        namer=channel_names.without_fluorophore,
    ),
    Format(
        "HALO",
        ["x ?min", ".+ (?:cell|nucleus|cytoplasm|membrane|average|avg) (?:intensity|od)"],
        ["<marker> <compartment>(?: <statistic>)? (?:intensity|od)", "<marker> <statistic> (?:intensity|od)"],
        derived=".+ positive (?:nucleus|cytoplasm|membrane).*|.+ completeness|analysis inputs",
        namer=channel_names.from_analysis_inputs,
    ),
    Format(
        "CODEX",
        [r"cyc ?\d+ ch ?\d+(?: .+)?|.+ cyc ?\d+ ch ?\d+"],
        [
            r"cyc ?\d+ ch ?\d+ <marker>",
            r"<marker>(?:(?:\s-\s|[.]{3}).+?)? cyc ?\d+ ch ?\d+",
            r"(?=cyc\d+_ch\d+:?$)<marker>:?",
        ],
    ),
    Format(
        "QuPath",
        ["centroid x (?:um|px)|object type|nucleus cell area ratio|(?:cell|nucleus) (?:max caliper|length um)"],
        [
            r"(?:roi|<compartment>) [\d.,]+ \w+ per pixel <marker> <statistic>",
            "<marker> <compartment> <statistic>",
            "<compartment> <marker> <statistic>",
            "<marker> <statistic>",
        ],
        derived="(?:smoothed|cluster mean|circle|square|subcellular|delaunay) .+|.+ (?:haralick|percentile).*"
        r"|.+:\s<compartment>:\s\S.*\s\S+",
    ),
    Format(
        "MCMICRO",
        ["cellid", "x (?:centroid|position)"],
        _PLAIN,
        bare=True,
        between=("cellid", "x (?:centroid|position)"),
    ),
    Format("ark", ["cell size", "label", "fov"], _PLAIN, bare=True, between=("cell size", "label")),
    Format("plain", [], _PLAIN, bare=True),
)


def candidates(names: Sequence[str]) -> list[Format]:
    """The formats that a header could be in, the most specific first."""
    return [known for known in FORMATS if all(find(names, [pattern]) for pattern in known.signature)]


def is_derived(form: Format, name: str) -> bool:
    """Whether a column is one that `form` leaves out."""
    return _compile(form.derived).fullmatch(name) is not None


def measures(form: Format, names: dict[int, str], header: Sequence[str]) -> tuple[dict[int, Measure], set[int]]:
    """What each intensity column among `names` holds, and which of them have a marker's name alone."""
    span = _span(form, header)
    names = {
        i: name
        for i, name in names.items()
        if not is_derived(form, name) and (span is None or i in span or surely_marker(name))
    }
    spelled, matched = _spelled(form, names)
    bare = {
        i: Measure(name)
        for i, name in names.items()
        if form.bare
        and i not in spelled
        and (not form.intensities or (span and could_be_channel(name)) or not (i in matched or describes_cell(name)))
    }
    # Where most markers spell out their statistic, a column that does not is something else.
    markers = {measure.marker for measure in spelled.values()}
    if len(markers) > len(bare):
        bare = {i: found for i, found in bare.items() if found.marker in markers or surely_marker(found.marker)}
    return dict(sorted((spelled | bare).items())), set(bare)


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


def _spelled(form: Format, names: dict[int, str]) -> tuple[dict[int, Measure], set[int]]:
    """The intensities among the columns that fit one of the patterns, and all those that fit."""
    patterns = [_compile(pattern) for pattern in form.intensities]
    fits = {i: found for i, name in names.items() if (found := [m for p in patterns if (m := p.fullmatch(name))])}
    clear = {i: found[0] for i, found in fits.items() if not describes_cell(found[0]["marker"])}
    usual = Counter(match.re for match in clear.values() or [found[0] for found in fits.values()]).most_common(1)
    for i in fits.keys() - clear.keys():
        # A program spells all its channels alike, whatever they are called. A person's table may hold anything.
        match = next((match for match in fits[i] if match.re is usual[0][0]), None)
        if match and (not form.bare or ("intensity" in words(names[i]) and could_be_channel(match["marker"]))):
            clear[i] = match
    return {i: _measure(match) for i, match in clear.items()}, set(fits)


def _span(form: Format, header: Sequence[str]) -> range | None:
    """The positions at which a program puts its markers, or None for anywhere."""
    if form.between is None:
        return None
    first, last = (find(header, [name])[0] if name else len(header) for name in form.between)
    return range(first + 1, last) or (None if form.intensities else range(0))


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
