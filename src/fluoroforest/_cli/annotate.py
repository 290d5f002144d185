"""``fluoroforest annotate``."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

import fluoroforest as ff

from .._cells.table import get_table
from .._utils import keys
from . import arguments, paths, reading

_SHARED_WITH_CLASSIFY = (
    *arguments.IMAGE_OPTIONS,
    *arguments.SEGMENT_OPTIONS,
    *arguments.MEASURE_OPTIONS,
    *arguments.TABLE_OPTIONS,
    *arguments.ARCHIVE_OPTIONS,
    *arguments.FEATURE_OPTIONS,
    *arguments.CELL_OPTIONS,
)


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    paths.check_outputs(args, {"--journal": [args.journal]})


def run(args: Namespace) -> None:
    """Prepare the cells, serve the viewer until the person is done, and say how to go on."""
    data = reading.read_cells(args, reading.given(args, arguments.MEASURE_OPTIONS), segment_unasked=True)
    came_labelled = keys.LABEL in get_table(data, args.table_key).obs
    reading.flag_cells(data, args)
    reading.normalize(data, args)
    options = ["cell_types", "journal", "prior", "markers", "layer", "library_key", "port", "table_key"]
    viewer = ff.tl.annotate(data, open_browser=not args.no_browser, block=True, **reading.given(args, options))

    labels = get_table(data, args.table_key).obs.get(keys.LABEL)
    print(f"\n{0 if labels is None else labels.notna().sum():,} cells are labelled, and saved in {viewer.journal}.")
    print("Run the same command to go on labelling. To type every cell:\n")
    print(f"  {_command_line(_classify_command(args, viewer.journal, came_labelled))}")


def _command_line(words: Iterable[str], system: str = os.name) -> str:
    """Quoted for the user's shell. Windows' cmd knows only double quotes, which PowerShell takes too."""
    if system != "nt":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w.:/\\=-]+", word) else f'"{word}"' for word in words)


def _classify_command(args: Namespace, journal: Path, came_labelled: bool) -> Iterator[str]:
    yield from ("fluoroforest", "classify", *(str(p.absolute() if str(p).startswith("-") else p) for p in args.inputs))
    for name, value in reading.given(args, _SHARED_WITH_CLASSIFY).items():
        texts = value if name == "masks" else [",".join(value) if isinstance(value, list) else value]
        for text in map(str, texts):
            yield from [f"{arguments.flag(name)}={text}"] if text.startswith("-") else [arguments.flag(name), text]
    yield from ("--labels", str(journal), *["--overwrite-labels"] * came_labelled)
    name = args.inputs[0].resolve().name.partition(".")[0].lstrip("-") or "cells"
    yield from ("-o", f"{name}-typed.h5ad", "--report", f"{name}-report.html")
