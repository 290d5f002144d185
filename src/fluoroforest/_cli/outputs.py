"""Writing the typed cells and the report."""

from argparse import Namespace
from pathlib import Path

import fluoroforest as ff

from .._cells.table import Data
from .messages import say
from .paths import TRAINING, is_cohort
from .results import draw_without_windows


def _files(args: Namespace) -> list[Path]:
    """Of a cohort, only the cells that were drawn for training are written together."""
    return [args.output[0] / TRAINING / "cells.h5ad"] if is_cohort(args) else args.output


def check(data: Data, args: Namespace) -> None:
    """Refuse outputs that these cells could not be written to, before the cells are worked on."""
    for path in _files(args):
        write(data, path, args, dry_run=True)


def write(data: Data, path: Path, args: Namespace, dry_run: bool = False) -> None:
    """Write the cells to one file."""
    options = {"images": args.copy_images, "overwrite": args.overwrite, "table_key": args.table_key}
    pixel_size = args.pixel_size if path.suffix.lower() == ".geojson" else None
    ff.io.write(data, path, pixel_size=pixel_size, dry_run=dry_run, **options)


def save(data: Data, args: Namespace) -> None:
    """Write the cells, and then the report."""
    for path in _files(args):
        say(f"Writing {path}")
        write(data, path, args)
    report(data, args)


def report(data: Data | Path, args: Namespace) -> None:
    """Write the report of some cells or of a cohort's counts, if one was asked for."""
    if args.report is not None:
        say(f"Writing {args.report}")
        draw_without_windows()
        ff.pl.report(data, args.report, library_key=args.library_key, table_key=args.table_key)
