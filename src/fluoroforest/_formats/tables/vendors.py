"""Everything that is particular to one program's tables. To read another program's, add a Vendor."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ..._utils import keys
from ..text import Sheet
from . import channel_names
from .column_names import OWN_INDEX, find

Roles = dict[str, list[int]]
Column = Callable[[str], pd.Series]
"""Gives the best column whose name fits a pattern; blanks if there is none."""


@dataclass(frozen=True)
class Join:
    """A second file about the same cells, found by substituting in the path of the first."""

    pattern: str
    replacement: str
    compartment: str | None = None
    """What it measures, if it holds intensities. It is then read only on request."""


@dataclass(frozen=True)
class Vendor:
    """One program. In a pattern for columns, a space stands for any punctuation, and case does not count."""

    name: str
    signature: Sequence[str] | None
    """Patterns that each fit some column of every such file. None where `joins` tell the program."""
    intensities: Sequence[str] = ()
    """Patterns made of ``<marker>``, and perhaps ``<compartment>`` and ``<statistic>``."""
    derived: str = "(?!)"
    """Columns to leave out, although they may look like intensities."""
    describes: str = "(?!)"
    """Columns for ``obs``, although they may look like intensities."""
    bare: bool = False
    """Whether a marker's name alone can head a column."""
    between: tuple[str, str] | None = None
    """The columns between which such markers stand."""
    exact: bool = False
    """Whether its markers are always where and as it says, so that nothing is left to judge."""
    namer: Callable[[Sheet, list[str]], list[str]] | None = None
    """Gives the markers their names, where the header has other ones."""
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Its own names for roles, which go before the usual ones."""
    amend_roles: Callable[[Sheet, Roles], None] | None = None
    microns_if: str = "(?!)"
    """A column which shows that positions are in µm."""
    upward: str = "(?!)"
    """A column of y that counts from the bottom of the image."""
    planes: str = "(?!)"
    """The columns that say which Z plane or time point a cell is in."""
    not_cells: Callable[[Column], pd.Series] | None = None
    """Finds the rows about other objects."""
    skips_shapes: bool = False
    """Whether a short row may lack a shape's value anywhere after the markers."""
    folders: Sequence[str] = ()
    """Where its tables are in its output folder."""
    cell_files: str = "(?!)"
    """The names of its tables of cells, beside which other files are passed over."""
    file_suffix: str = "(?!)"
    """What it adds to the name of the image."""
    joins: Sequence[Join] = ()
    refusal: str | None = None
    """Why such a table, if it has no ids, holds no cells."""


def _qupath_roles(sheet: Sheet, roles: Roles) -> None:
    if roles["kind"] or find(sheet.names, ["parent"]):
        roles["region"] = []  # its "ROI" is the kind of shape
    for i in [] if roles["core"] else find(sheet.names, ["parent"])[:1]:
        if all(re.fullmatch(r"[A-Z]{1,2}-\d{1,3}|\d{1,3}-[A-Z]{1,2}", row[i]) for row in sheet.head):
            roles["core"] = [i]


def _qupath_others(column: Column) -> pd.Series:
    kinds = column("object type")
    others = _fits(kinds, "annotation|tma core|tile")
    if _fits(kinds, "cell").any():
        spots = _fits(column("class(?:ification)?"), "subcellular.*") | _fits(column("name"), "subcellular.*")
        others |= _fits(kinds, "detection") & (spots | _fits(column("parent"), r"cell(?: \(.*)?|pathcellobject"))
    return others


def _other_masks(column: Column) -> pd.Series:
    whole = _fits(column("mask type"), "whole_cell")
    return ~whole & whole.any() & column("mask type").notna()


def _fits(values: pd.Series, pattern: str) -> pd.Series:
    return values.isin([v for v in values.dropna().unique() if re.fullmatch(pattern, str(v), re.IGNORECASE)])


_PLAIN = (
    "<marker> <compartment> <statistic>(?: intensity)?",
    "<marker> <compartment> intensity <statistic>",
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
_SPRM_FILE = r"-(?:cell|nuclei)_channel_(mean|total)"

PLAIN = Vendor("plain", [], _PLAIN, bare=True, not_cells=_other_masks)
VENDORS = (
    Vendor("fluoroforest", [OWN_INDEX.replace("_", " "), "x", "y"], bare=True, between=("y", ""), exact=True),
    Vendor(
        "raw IMC",
        ["x", "y", "z|start push", r"start push|.*[a-z]\d{2,3} ?di"],
        refusal="holds the pixels of an IMC acquisition, not cells. Read it as an image, and segment it.",
    ),
    Vendor(
        "steinbock",
        None,
        bare=True,
        exact=True,
        folders=["intensities*"],
        joins=[Join(r"/intensities([^/]*/[^/]+)$", r"/regionprops\1")],
    ),
    Vendor(
        "SPRM",
        None,
        ["<marker>@<compartment>"],
        bare=True,
        exact=True,
        roles={"x": ["y"], "y": ["x"]},  # its x is the row
        folders=["sprm_outputs"],
        cell_files=".+-cell_channel_mean",
        file_suffix=f"{_SPRM_FILE}$",
        joins=[
            Join(rf"{_SPRM_FILE}(?=\.csv)", "-cell_centers"),
            Join(r"-cell_channel_(?=(?:mean|total)\.csv)", "-nuclei_channel_", "nucleus"),
        ],
    ),
    Vendor(
        "CellProfiler",
        ["(?:.+ )?intensity [a-z]+intensity .+"],
        [
            "(?:<compartment>s? |[a-z0-9]+ )?intensity <statistic>intensity <marker>",
            "(?:<compartment>s? )?intensity <statistic> <marker>",
        ],
        derived=r".*probab.*|(?:.+ )?(?:intensity \w+?edge|intensity (?:mad|mass|lower|upper)|texture |granularity "
        "|radialdistribution |correlation |location (?:centermass|max)intensity).*",
        describes=r".*(?:distance|uncertainty).*|(?:mean|median|stdev) .+|(?:[a-z0-9]+ )?(?:areashape|children|parent"
        "|metadata|math|location|neighbors|number|classify) .+",
        namer=channel_names.from_panel,
    ),
    Vendor(
        "inForm",
        ["cell x position"],
        ["<compartment> <marker> <statistic>(?: (?:normalized|raw|counts|scaled|optical|od|percent).*)?"],
        exact=True,
        namer=channel_names.without_fluorophore,
        microns_if=".+ square microns",
        cell_files=".*cell_seg_data",
        file_suffix="_cell_seg_data$",
    ),
    Vendor(
        "HALO",
        ["x ?min", ".+ (?:cell|nucleus|cytoplasm|membrane|average|avg) (?:intensity|od)"],
        ["<marker> <compartment>(?: <statistic>)? (?:intensity|od)", "<marker> <statistic> (?:intensity|od)"],
        derived=".+ positive (?:nucleus|cytoplasm|membrane).*|.+ completeness|analysis inputs",
        namer=channel_names.from_analysis_inputs,
    ),
    Vendor(
        "Horizon",
        ["annotation (?:group|index)|(?:cells|nuclei) .*x position in .+", "(?:cells|nuclei|cytoplasm) .*intensity .+"],
        [r"<compartment>s?(?: distance [\d.,]+ \w+?)? <statistic> intensity <marker>"],
        describes=r".+ threshold.*",
        namer=channel_names.without_filter,
        roles={
            "id": ["annotation index"],
            "part": ["annotation group"],
            "area": [f"{of} (?:distance .+ )?area in .+" for of in ("cells", "nuclei")],
            **{axis: [f"{of} (?:distance .+ )?{axis} position.*" for of in ("cells", "nuclei")] for axis in "xy"},
        },
        # A region has a position of its own, and none as a cell.
        not_cells=lambda column: column("x position.*").notna() & column("(?:cells|nuclei) .*x position.*").isna(),
    ),
    Vendor(
        "MACS iQ",
        ["(?:nuc|cell center) y inv(?:erted)?|quality (?:cell in focus|nuclear segmentation)"],
        ["<marker> biomarker exp", *_PLAIN],
        describes="(?:cell|nuc|nucleus|cytoplasm|quality|roi) .+",
        bare=True,
        roles={
            "x": ["cell center x", "nuc x"],
            "y": [f"{of} y{way}" for of in ("cell center", "nuc") for way in ("", " inv(?:erted)?")],
        },
        upward=".+ y inv(?:erted)?",
    ),
    Vendor(
        "CODEX",
        [r"cyc ?\d+ ch ?\d+(?: .+)?|.+ cyc ?\d+ ch ?\d+"],
        [
            r"cyc ?\d+ ch ?\d+ <marker>",
            r"<marker>(?:(?:\s-\s|[.]{3}).+?)? cyc ?\d+ ch ?\d+",
            r"(?=cyc\d+_ch\d+:?$)<marker>:?",
        ],
        describes="profile .+|.+ (?:within)?tile",
    ),
    Vendor(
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
        amend_roles=_qupath_roles,
        planes="z (?:slice|index)|time(?:point| index)",
        not_cells=_qupath_others,
        skips_shapes=True,
    ),
    Vendor(
        "MCMICRO",
        ["cellid", "x (?:centroid|position)"],
        _PLAIN,
        bare=True,
        between=("cellid", "x (?:centroid|position)"),
        folders=["quantification"],
        file_suffix="(?<=.)--.*",
    ),
    Vendor("ark", ["cell size", "label", "fov"], _PLAIN, bare=True, between=("cell size", "label")),
    PLAIN,
)


def matching(names: Sequence[str]) -> list[Vendor]:
    """The programs that could have written a header, the most specific first."""
    return [v for v in VENDORS if v.signature is not None and all(find(names, [pattern]) for pattern in v.signature)]


def counts_upward(names: Sequence[str]) -> bool:
    """Whether one of these columns of y counts from the bottom of the image."""
    return bool(find(names, [vendor.upward for vendor in VENDORS]))


def position_unit(programs: Sequence[Vendor], names: Sequence[str]) -> str | None:
    """The unit of positions, where a program gives it only in other columns."""
    return keys.MICRONS if find(names, [program.microns_if for program in programs]) else None
