"""``fluoroforest predict``."""

from argparse import Namespace

import fluoroforest as ff

from .._cells.table import get_table
from . import cohort, outputs, paths, reading, results, stains, states
from .members import list_members
from .messages import say


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    paths.check_outputs(args, {"--output": args.output, "--report": [args.report]}, [args.model])


def run(args: Namespace) -> None:
    """Measure new cells as the model's own were measured, type them, and save."""
    model = ff.Model.load(args.model)
    if paths.is_cohort(args):
        members = list_members(args)
        failed = cohort.type_each(args, members, args.model)
        if len(failed) < len(members):
            outputs.report(args.output[0] / paths.COUNTS, args)
        cohort.refuse_failures(failed, len(members))
        return
    data = reading.read_cells(args, reading.repeatable(model.measurement))
    outputs.check(data, args)
    stains.overrule(data, args)
    say("Typing")
    ff.tl.predict(data, model, **reading.given(args, reading.PREDICT_OPTIONS))
    outputs.save(data, args)
    results.print_summary(table := get_table(data, args.table_key))
    states.print_summary(table)
