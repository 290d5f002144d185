"""``fluoroforest annotate``."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from anndata import AnnData

import fluoroforest as ff

from .._cells import obs
from .._cells.table import get_table
from .._utils import keys
from .._utils.messages import listed
from . import arguments, classify, outputs, paths, reading, states
from .draw import draw, is_too_large
from .messages import say

_SHARED_WITH_CLASSIFY = (
    *arguments.IMAGE_OPTIONS,
    *arguments.SEGMENT_OPTIONS,
    *arguments.MEASURE_OPTIONS,
    *arguments.TABLE_OPTIONS,
    *arguments.ARCHIVE_OPTIONS,
    *arguments.FEATURE_OPTIONS,
    *arguments.CELL_OPTIONS,
    *arguments.COHORT_OPTIONS,
    "format",
)


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    if args.state and args.prior:
        raise ValueError("--prior suggests types, and --state asks yes or no. Leave one of them out.")
    paths.check_outputs(
        args, {"--journal": [args.journal], "--output": args.output or (), "--report": [args.report]}, args.labels or ()
    )


def run(args: Namespace) -> None:
    """Prepare the cells, serve the viewer until the person is done, and type every cell or say how to."""
    if not args.output and (args.max_cells or is_too_large(args)):
        args.output = [Path(f"{_name(args)}-typed")]
    drawn = draw(args, partial(_add_earlier_labels, args=args), segment=True) if paths.is_cohort(args) else None
    measurement = reading.given(args, arguments.MEASURE_OPTIONS)
    data = drawn.table if drawn else reading.read_cells(args, measurement, segment_unasked=True)
    table = get_table(data, args.table_key)
    came_labelled = keys.LABEL in table.obs or keys.STATES in table.uns
    came_normalized = keys.NORMALIZE in table.uns
    if args.state and args.cell_types:
        ff.pp.add_types(data, args.cell_types, table_key=args.table_key)
    if args.state or args.within:
        states.restore_journal(table, args)
    if args.state and args.within and keys.TYPES not in table.uns:
        states.check_typed(table, args.within)
    add = partial(ff.pp.add_labels, data, ignore_missing=False, table_key=args.table_key)
    states.add_labels(data, args, args.labels or (), add)
    reading.flag_cells(data, args)
    reading.normalize(data, args)
    marker = states.asked(table, args)
    if within := args.within if marker is None else ff.get.states(table).loc[marker, "within"]:
        _type_first(table, args, within)
    options = [
        *(["state"] if args.state else ["cell_types", "within"]),
        "journal",
        "annotator",
        "read_only",
        "prior",
        "markers",
        "layer",
        "library_key",
        "port",
        "table_key",
    ]
    viewer = ff.tl.annotate(data, open_browser=not args.no_browser, block=True, **reading.given(args, options))

    if args.read_only:
        return
    n_labels = len(states.answers(table, keys.LABEL if marker is None else states.label_column(marker)))
    print(f"\n{n_labels:,} cells are labelled{f' for {args.state}' * bool(args.state)}, and saved in {viewer.journal}.")
    command = list(_classify_command(args, viewer.journal, came_labelled))
    if not viewer.finished or not (args.state or states.can_type(table)):
        need = ", once two types have labels" if viewer.finished else ""
        print(f"Run the same command to go on labelling. To type every cell{need}:\n\n  {_command_line(command)}")
        return

    # That very command, less the reading, which may have taken hours.
    then = arguments.make_parser().parse_args(command[1:])
    then.n_jobs, then.copy_images, then.overwrite = args.n_jobs, args.copy_images, args.overwrite
    classify.check(then)
    states.restore_states(table, viewer.journal)
    outputs.check(data, then)
    if not came_normalized and obs.excluded(table).any():  # excluded cells must not set the scale
        reading.normalize(data, args, again=True)
    classify.type_and_save(data, then, drawn)
    print(f"\nOpen {then.report}. The typed cells are in {listed(then.output)}. The same command resumes labelling.")


def _type_first(table: AnnData, args: Namespace, within: Sequence[str]) -> None:
    """To ask about the cells of some types, every cell needs a call."""
    if args.cell_types and not args.state and keys.cell_type() not in table.obs:
        ff.pp.add_types(table, args.cell_types)
    states.check_typed(table, within)
    if states.types_are_due(table):
        say("Typing")
        ff.tl.classify(table, **reading.given(args, ["min_confidence", "markers", "layer", "library_key", "n_jobs"]))


def _add_earlier_labels(table: AnnData, args: Namespace) -> None:
    journals = [args.journal] if args.journal else sorted(Path().glob("fluoroforest-labels*.jsonl"))
    if sources := [path for path in (*(args.labels or ()), *journals) if path.exists()]:
        ff.pp.add_labels(table, sources, overwrite=True, ignore_missing=True)


def _command_line(words: Iterable[str], system: str = os.name) -> str:
    """Quoted for the user's shell. Windows' cmd knows only double quotes, which PowerShell takes too."""
    if system != "nt":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w.:/\\=-]+", word) else f'"{word}"' for word in words)


def _classify_command(args: Namespace, journal: Path, came_labelled: bool) -> Iterator[str]:
    yield from ("fluoroforest", "classify", *map(_plain, args.inputs))
    for name, value in reading.given(args, _SHARED_WITH_CLASSIFY).items():
        texts = value if name == "masks" else [",".join(value) if isinstance(value, list) else value]
        for text in map(str, texts):
            yield from [f"{arguments.flag(name)}={text}"] if text.startswith("-") else [arguments.flag(name), text]
    if args.state:
        yield from ("--state", args.state, *(["--within", ",".join(args.within)] if args.within else ()))
    if args.state and args.cell_types:
        yield from ("--cell-types", ",".join(types) if isinstance(types := args.cell_types, list) else _plain(types))
    for other in args.labels or ():
        yield from ("--labels", _plain(other))
    came_labelled |= bool(args.labels)
    yield from ("--labels", str(journal), *["--overwrite-labels"] * came_labelled)
    name = _name(args)
    for output in args.output or [f"{name}-typed.h5ad"]:
        yield from ("-o", _plain(output))
    yield from ("--report", _plain(args.report or f"{name}-report.html"))
    yield from ("--min-confidence", str(args.min_confidence)) if args.min_confidence else ()


def _name(args: Namespace) -> str:
    return args.inputs[0].resolve().name.partition(".")[0].lstrip("-") or "cells"


def _plain(path: Path | str) -> str:
    """A path that cannot be taken for an option."""
    return str(Path(path).absolute() if str(path).startswith("-") else path)
