"""``fluoroforest columns``: what is made of each column of a cell table, and why."""

from argparse import Namespace

import fluoroforest as ff

from . import reading
from .arguments import TABLE_OPTIONS
from .messages import one_line


def check(args: Namespace) -> None:
    """Nothing is written, so nothing can be refused early."""


def run(args: Namespace) -> None:
    """Print a line for each column."""
    account = ff.get.columns(ff.io.read_table(args.inputs, **reading.given(args, TABLE_OPTIONS))).map(one_line)
    rows = [list(account.columns), *account.itertuples(index=False)]
    widths = [max(map(len, values)) for values in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())
