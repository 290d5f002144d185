"""What the commands say: progress on stderr, and results on stdout."""

import sys
from argparse import Namespace

from .._utils.messages import is_silenced
from .arguments import flag

_RENAMED = {
    "overwrite=True": "--overwrite-labels",
    "ff.io.write(overwrite=True)": "--overwrite",
    "ignore_missing=True": "--ignore-missing",
    "images=True": "--copy-images",
    "column=": "--label-column",
    "sample=": "--label-sample",
    "unit=": "--label-unit",
    "columns={'id': None}": "--columns id=",
    "columns={'image': 'NAME'}": "--columns image=NAME",
    "ff.get.columns": "'fluoroforest columns'",
    "ff.pl.stains": "ff.pl.stains in Python",
    "ff.pp.set_stain": "--stain SAMPLE MARKER ok",
    "ff.get.changes": "the column ff_changed_from",
    "ff.pp.segment": "with --segment watershed",
    "ff.tl.annotate": "fluoroforest annotate",
    "ff.tl.sample": "fluoroforest annotate",
    "ff.tl.classify": "fluoroforest classify",
    "ff.pp.add_state": "'fluoroforest classify --state MARKER'",
    "ff.pp.add_labels": "--labels",
}


def spellings(args: Namespace) -> dict[str, str]:
    """How this command spells the library's arguments and functions."""
    return {f"{name}=": flag(name) for name in vars(args)} | _RENAMED


def say(text: str) -> None:
    """Report progress."""
    if not is_silenced():
        print(text, file=sys.stderr, flush=True)


def one_line(message: str) -> str:
    """A message on a single line, without the characters that steer a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(message.split()))
