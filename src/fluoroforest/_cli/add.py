"""``fluoroforest add``."""

import json
from argparse import Namespace

import fluoroforest as ff

from .._utils import keys
from . import outputs, paths, reading
from .messages import say


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    if args.layer is not None or args.batch_key is not None:
        raise ValueError("The new cells are normalised as the study's were. Leave out --layer and --batch-key.")
    if paths.is_cohort(args):
        raise ValueError("The study stays one table. Name a file with --output, such as study.h5ad.")
    paths.check_outputs(args, {"--output": args.output, "--report": [args.report]}, [args.to])


def run(args: Namespace) -> None:
    """Measure new cells as the study's were measured, join them to it, and save."""
    say(f"Reading {args.to}")
    study = ff.io.read_table(args.to, lazy=args.scheduler is not None)
    new = reading.read_cells(args, reading.repeatable(json.loads(study.uns.get(keys.QUANTIFY, "{}"))))
    say("Adding")
    both = ff.pp.add_samples(study, new, **reading.given(args, ["rename", "library_key", "n_jobs", "table_key"]))
    outputs.check(both, args)
    outputs.save(both, args)
