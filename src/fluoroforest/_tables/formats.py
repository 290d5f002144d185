"""How each program names its intensity columns. To read another program's tables, add a Format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._text import Sheet
from . import channel_names
from .columns import OWN_INDEX, describes_cell, find, surely_marker, words

CELL, MEAN = "cell", "mean"

COMPARTMENTS = {
    CELL: "(?:entire |whole )?cell(?:ring)?",
    "nucleus": "nucle(?:us|ar|i)(?:ring)?",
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
        ["(?:<compartment>s? )?intensity <statistic>intensity <marker>"],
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
        [r"cyc ?\d+ ch ?\d+ .+|.+ cyc ?\d+ ch ?\d+"],
        [r"cyc ?\d+ ch ?\d+ <marker>", r"<marker>(?:(?:\s-\s|[.]{3}).+?)? cyc ?\d+ ch ?\d+"],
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
        derived="(?:smoothed|cluster mean|circle|square|subcellular) .+|.+ (?:haralick|percentile).*",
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
    patterns = [_compile(pattern) for pattern in form.intensities]
    spelled, bare = {}, {}
    first, last = _span(form, header)
    for i, name in names.items():
        if is_derived(form, name) or not (first < i < last or surely_marker(name)):
            continue
        if match := next(filter(None, (pattern.fullmatch(name) for pattern in patterns)), None):
            if not describes_cell((measure := _measure(match)).marker):
                spelled[i] = measure
        elif form.bare and (not patterns or not describes_cell(name)):
            bare[i] = Measure(name)
    # Where most markers spell out their statistic, a column that does not is something else.
    markers = {measure.marker for measure in spelled.values()}
    if len(markers) > len(bare):
        bare = {i: found for i, found in bare.items() if found.marker in markers or surely_marker(found.marker)}
    return dict(sorted((spelled | bare).items())), set(bare)


def standard(word: str, spellings: dict[str, str]) -> str | None:
    """Our name for a compartment or a statistic."""
    return next(
        (name for name, spelled in spellings.items() if re.fullmatch(spelled, words(word)) or name == word), None
    )


def _span(form: Format, header: Sequence[str]) -> tuple[int, int]:
    if form.between is None:
        return -1, len(header)
    first, last = (find(header, [name]) if name else [len(header)] for name in form.between)
    return (first[0], last[0]) if first[0] < last[0] - 1 else (-1, len(header) if form.intensities else 0)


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
