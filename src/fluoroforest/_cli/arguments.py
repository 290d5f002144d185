"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__

_OVERVIEW = """\
Type the cells of multiplexed tissue images from a few hundred labels.

  fluoroforest annotate slides/ --masks masks/ --cell-types Tumour,T,B --journal labels.jsonl
  fluoroforest classify slides/ --masks masks/ --labels labels.jsonl -o typed.h5ad --model model.npz
  fluoroforest predict more/ --masks more_masks/ --model model.npz -o more.h5ad
  fluoroforest compare more.h5ad --clinical patients.csv --groupby response"""
_INPUT = (
    "an .h5ad or .zarr; cell tables (QuPath, inForm, HALO, CODEX, Horizon, MACS iQ, MCMICRO, steinbock, CellProfiler, "
    "SPRM, ark, or any CSV, Excel, Parquet or FCS); images (TIFF, OME-Zarr, raw IMC as .mcd or .txt, CZI, ND2, LIF, a "
    "folder of channels such as a MACSima's); or .npz archives. Files or folders, all of one kind. "
    "They are never changed"
)


class _Parser(ArgumentParser):
    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        # Refused here, so that the message points to the command's help and not to the program's.
        parsed, extra = super().parse_known_args(*args, **kwargs)
        if extra and extra[0].startswith("-"):
            self.error(f"there is no option {extra[0]}")
        if extra:  # as after --masks *.tif
            self.error(f"{extra[0]} is one too many: an option takes one value. Repeat the option, or give a folder")
        return parsed, extra

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fluoroforest: error: {message}. See '{self.prog} --help'.\n")


def names(text: str) -> list[str]:
    """A list typed as ``A,B,C``."""
    if found := [name.strip() for name in text.split(",") if name.strip()]:
        return found
    raise ArgumentTypeError("expected names separated by commas")


class Headers(dict[str, str | None]):
    """The header for each role, typed as ``id=nr,x=east``. An empty one says that no column has the role."""

    def __init__(self, text: str) -> None:
        pairs = [pair.partition("=") for pair in names(text)]
        if not all(sign for _, sign, _ in pairs):
            raise ArgumentTypeError("expected ROLE=HEADER, as in id=nr,x=east")
        super().__init__({role.strip(): header.strip() or None for role, _, header in pairs})

    def __str__(self) -> str:
        return ",".join(f"{role}={header or ''}" for role, header in self.items())


def renamings(text: str) -> dict[str, str]:
    """Pairs typed as ``A=B,C=D``."""
    pairs = [[side.strip() for side in pair.split("=")] for pair in names(text)]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise ArgumentTypeError("expected pairs such as CD8a=CD8, separated by commas")
    return dict(pairs)


def path(text: str) -> Path:
    """A path, also where the shell left its ``~`` alone."""
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def names_or_file(text: str) -> list[str] | Path:
    """A list typed as ``A,B,C``, or the path of a table."""
    is_table = Path(text).suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".yaml", ".yml", ".json")
    return path(text) if is_table else names(text)


def at_least(least: int) -> Callable[[str], int]:
    """The type of a whole number with a lower limit."""

    def number(text: str) -> int:
        if int(text) < least:
            raise ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return number


def probability(text: str) -> float:
    """A number from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def _option(metavar: str | None, help: str, type: Any = str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type, **more}


# Options by the kind of INPUT that takes them. Each is named as the argument that it becomes.
IMAGE_OPTIONS = {
    "masks": _option(
        "PATH", "cell masks or QuPath GeoJSON: a file or a folder; may be repeated", path, action="append"
    ),
    "channels": _option("PANEL", "a panel file, or the channels' names as A,B,C"),
    "table": _option("FILE", "cells that are already measured, to join to the images", path),
    "nuclei": _option("PATH", "nuclear masks: a file or a folder", path),
    "background": _option("ID", "the masks' value between cells, if not 0", int),
    "mask_page": _option("N", "the page of a mask file that holds the cells, from 0", int),
    "pixel_size": _option("UM", "micrometres per pixel, if the files do not say", float),
}
SEGMENT_OPTIONS = {
    "segment": _option(None, "find the cells, for images with no masks", choices=("watershed", "cellpose", "stardist")),
    "nuclear": _option("A,B", "the nuclear stain, if its name is unusual", names),
    "membrane": _option("A,B", "channels that outline the cells", names),
    "diameter": _option("PX", "of a typical nucleus", float),
    "expand": _option("PX", "grow each nucleus by this much", float),
}
MEASURE_OPTIONS = {
    "extras": _option("A,B", "also measure any of nucleus,rim,ring,shape", names),
    "normalize_image": _option(None, "normalise each image before measuring", choices=("percentile", "clahe")),
}
TABLE_OPTIONS = {
    "compartment": _option("A,B", "of a cell table: any of cell,nucleus,cytoplasm,membrane", names),
    "statistic": _option("A,B", "of a cell table: mean, median, sum and so on", names),
    "also_markers": _option("A,B", "columns of a cell table that are markers, where that is not recognised", names),
    "not_markers": _option("A,B", "columns of a cell table that are no markers", names),
    "columns": _option("ROLE=HEADER", "the columns of id, x, y, image, sample or area, as id=nr,x=east", Headers),
}
ARCHIVE_OPTIONS = {"meta": _option("FILE", "the meta.yaml of .npz archives, if it is not beside them", path)}
CELL_OPTIONS = {
    "table_key": _option("NAME", "the table of a SpatialData store that has several"),
    "layer": _option("NAME", "use this layer as it is, in place of X"),
    "library_key": _option("COLUMN", "the column of samples (default: sample)"),
    "batch_key": _option("COLUMN", "the column of what was stained together (default: the samples)"),
}
FEATURE_OPTIONS = {"markers": _option("A,B,C", "the markers to learn from (default: all but controls)", names)}
MOST_CELLS = 500_000
COHORT_OPTIONS = {
    "max_cells": _option("N", f"of a cohort, to label and train on (default: {MOST_CELLS})", at_least(100)),
}


def flag(name: str) -> str:
    """How an argument is typed."""
    return f"--{name.replace('_', '-')}"


def make_parser() -> ArgumentParser:
    """The parser of the whole command line."""
    parser = _Parser(prog="fluoroforest", description=_OVERVIEW, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"fluoroforest {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_options, usage, summary in (
        ("demo", _demo, "[--annotate]", "run the whole job on simulated tissue, from pixels to a report"),
        ("annotate", _annotate, "INPUT... --cell-types TYPES --journal FILE", "label cells by eye, in a browser"),
        ("classify", _classify, "INPUT... --labels FILE -o OUT", "learn from the labels and type every cell"),
        ("predict", _predict, "INPUT... --model FILE -o OUT", "type new cells with a saved model"),
        ("add", _add_samples, "INPUT... --to STUDY -o OUT", "add another batch of samples to a study"),
        ("columns", _columns, "INPUT...", "list what is made of each column of a cell table, and why"),
        ("compare", _compare, "INPUT... --groupby COLUMN", "test whether the types differ between groups of patients"),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            prog=f"fluoroforest {name}",
            usage=f"%(prog)s {usage} [options]",
            allow_abbrev=False,
        )
        add_options(command)
        running = command.add_argument_group("running")
        running.add_argument("--scheduler", metavar="ADDRESS", help="work on this dask cluster, as tcp://HOST:8786")
        running.add_argument(
            "--n-jobs", type=at_least(1), metavar="N", help="threads to use (default: all granted cores)"
        )
        running.add_argument("--no-cache", action="store_true", help="neither reuse nor keep masks and measurements")
        running.add_argument("--traceback", action="store_true", help="show where an error arose")
    summary = "show or clear the masks and measurements that are kept between commands"
    cache = commands.add_parser("cache", help=summary, description=f"{summary.capitalize()}.")
    cache.add_argument("--clear", action="store_true", help="remove them")
    cache.set_defaults(scheduler=None, traceback=False, no_cache=True)
    return parser


def _add(parser: ArgumentParser, title: str, options: dict[str, dict[str, Any]]) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(flag(name), **settings)


def _inputs(parser: ArgumentParser, learns: bool) -> None:
    parser.add_argument("inputs", nargs="+", type=path, metavar="INPUT", help=_INPUT)
    _add(parser, "images", IMAGE_OPTIONS | SEGMENT_OPTIONS | (MEASURE_OPTIONS if learns else {}))
    _add(parser, "tables and archives", TABLE_OPTIONS | ARCHIVE_OPTIONS)
    _add(parser, "cells", (FEATURE_OPTIONS | COHORT_OPTIONS if learns else {}) | CELL_OPTIONS)


def _outputs(parser: ArgumentParser, required: bool = True, types_anew: bool = True) -> None:
    help = "the typed cells: .h5ad, .zarr, .csv or .geojson; may be repeated. A folder gets a result for each input"
    parser.add_argument("-o", "--output", **_option("OUT", help, path, action="append", required=required))
    parser.add_argument("--format", **_option("A,B", "of the results in a folder (default: h5ad)", names))
    parser.add_argument("--report", **_option("FILE", "write a report for a pathologist (.html)", path))
    if types_anew:
        parser.add_argument(
            "--min-confidence", **_option("P", "call less probable cells Unknown", probability, default=0)
        )
    help = "whether a .zarr output holds the images too (default: up to 1 GiB)"
    parser.add_argument("--copy-images", action=BooleanOptionalAction, help=help)
    help = "replace outputs even if they hold labels that the new ones lack, or are another program's"
    parser.add_argument("--overwrite", action="store_true", help=help)


def _viewer(parser: ArgumentParser) -> None:
    parser.add_argument("--journal", **_option("FILE", "where labels are saved as you go; resumes if it exists", path))
    parser.add_argument("--port", **_option("N", "the page's port, as for an SSH tunnel (default: a free one)", int))
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def _demo(parser: ArgumentParser) -> None:
    default = Path("fluoroforest-demo")
    parser.add_argument("-o", "--output", **_option("FOLDER", f"where to write ({default})", path, default=default))
    parser.add_argument("--cells", **_option("N", "how many cells to simulate (6000)", int, default=6000))
    parser.add_argument("--annotate", action="store_true", help="label the cells yourself, in a browser")
    _viewer(parser)


def _annotate(parser: ArgumentParser) -> None:
    help = "the types on offer, as A,B,C or as a file with their parents and markers (default: the journal's)"
    parser.add_argument("--cell-types", **_option("TYPES", help, names_or_file))
    _viewer(parser)
    help = "a table of the markers that each type has and lacks, or a column of named clusters, for suggestions"
    parser.add_argument("--prior", metavar="FILE", help=help)
    _state(
        parser, "answer yes or no to this marker, in place of labelling types", "label only the cells of these types"
    )
    readers = parser.add_argument_group("several readers")
    readers.add_argument("--annotator", metavar="NAME", help="your name, so that each person's labels are kept")
    help = "other people's journals or labels, for a second reading; may be repeated"
    readers.add_argument("--labels", **_option("FILE", help, path, action="append"))
    readers.add_argument("--read-only", action="store_true", help="only look, as a reviewer")
    _outputs(parser, required=False)
    _inputs(parser, learns=True)


def _classify(parser: ArgumentParser) -> None:
    help = "a journal, a table of ids or positions with labels, or QuPath's GeoJSON or points; may be repeated"
    parser.add_argument("--labels", **_option("FILE", help, path, action="append"))
    help = "a file of types with their parents and markers. With markers, a first map needs no labels"
    parser.add_argument("--cell-types", **_option("TYPES", help, names_or_file))
    parser.add_argument("--model", **_option("FILE", "save the model (.npz), for predict", path))
    _stain(parser)
    _outputs(parser)
    help = "call this marker positive or negative, and keep the types that INPUT has. Label files then answer it"
    _state(parser, help, "the types that --state is asked of")
    labels = parser.add_argument_group("labels")
    labels.add_argument("--label-key", metavar="COLUMN", default="ff_label", help="learn from this column of INPUT")
    labels.add_argument("--label-column", metavar="COLUMN", help="the column of --labels that holds them")
    help = "whose labels those are, if they do not say: one name, or one for each --labels"
    labels.add_argument("--annotator", **_option("A,B", help, names, action="extend"))
    labels.add_argument("--by", choices=("auto", "id", "position"), default="auto", help="how labels find their cells")
    labels.add_argument("--label-sample", metavar="NAME", help="the sample that --labels are in, if they do not say")
    labels.add_argument("--label-unit", choices=("px", "um"), help="of the positions in --labels")
    labels.add_argument("--overwrite-labels", action="store_true", help="let --labels replace labels that INPUT has")
    labels.add_argument("--ignore-missing", action="store_true", help="skip labels of cells that INPUT lacks")
    model = parser.add_argument_group("model")
    forests = ("guided_forest", "random_forest", "balanced_forest")
    model.add_argument("--classifier", choices=forests, default=forests[0], help=f"(default: {forests[0]})")
    model.add_argument("--balance", choices=("smote", "downsample"), help="even out the types before training")
    model.add_argument("--n-folds", type=at_least(2), metavar="N", help="of the cross-validation (default: 5)")
    model.add_argument("--groupby", metavar="COLUMN", help="cross-validate on whole groups, such as image")
    model.add_argument("--seed", type=at_least(0), metavar="N", default=0, help="of the random draws (default: 0)")
    _inputs(parser, learns=True)


def _predict(parser: ArgumentParser) -> None:
    parser.add_argument("--model", **_option("FILE", "a model that classify saved", path, required=True))
    _rename(parser)
    _stain(parser)
    _outputs(parser)
    _inputs(parser, learns=False)


def _add_samples(parser: ArgumentParser) -> None:
    parser.add_argument("--to", **_option("STUDY", "the study so far (.h5ad or .zarr)", path, required=True))
    _rename(parser)
    _outputs(parser, types_anew=False)
    _inputs(parser, learns=False)


def _state(parser: ArgumentParser, state: str, within: str) -> None:
    options = {"state": _option("MARKER", state), "within": _option("A,B", f"{within} (default: all)", names)}
    _add(parser, "states", options)


def _rename(parser: ArgumentParser) -> None:
    help = "markers that INPUT calls otherwise, as CD8a=CD8,Keratin=PanCK"
    parser.add_argument("--rename", **_option("A=B", help, renamings))


def _stain(parser: ArgumentParser) -> None:
    help = "overrule the stain check: failed, ok, or auto to leave it to the check again; may be repeated"
    parser.add_argument("--stain", nargs=3, metavar=("SAMPLE", "MARKER", "VERDICT"), action="append", help=help)


def _columns(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=path, metavar="INPUT", help="cell tables: files or folders")
    _add(parser, "tables", TABLE_OPTIONS)


def _compare(parser: ArgumentParser) -> None:
    help = "typed cells (.h5ad or .zarr), or a cohort's table of counts by sample"
    parser.add_argument("inputs", nargs="+", type=path, metavar="INPUT", help=help)
    help = "the column that tells the groups apart, or several as A,B"
    parser.add_argument("--groupby", **_option("COLUMN", help, names, required=True))
    help = "a group to compare, the reference first; may be repeated (default: all)"
    parser.add_argument("--groups", **_option("NAME", help, action="append"))
    options = {
        "clinical": _option("FILE", "a table with a row for each sample, whose columns may be named here", path),
        "patient_key": _option("COLUMN", "the column of patients (default: each sample is one)"),
        "of": _option("A,B", "the denominator: a type with subtypes, or several types (default: all cells)", names),
        "state": _option("MARKER", "compare the share that is positive for this state, in place of the types"),
        "level": _option("N", "the depth in the tree of types, from 1 (default: the leaves)", at_least(1)),
    }
    _add(parser, "the question", options | {name: CELL_OPTIONS[name] for name in CELL_OPTIONS if name != "layer"})
    parser.add_argument("-o", "--output", **_option("FILE", "save a row for each type (.csv)", path))
    parser.add_argument("--plot", **_option("FILE", "draw every patient as a point (.png, .pdf or .svg)", path))
    parser.add_argument("--report", **_option("FILE", "write a report with the comparison (.html)", path))
    parser.add_argument("--overwrite", action="store_true", help="replace --output even if it is no comparison")
