"""``fluoroforest predict``."""

from argparse import Namespace

import fluoroforest as ff

from .._cells.table import get_table
from . import outputs, paths, reading, results
from .messages import say

_MEASUREMENT = ("extras", "band_width", "normalize_image")


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    paths.check_outputs(args, {"--output": args.output, "--report": [args.report]}, [args.model])


def run(args: Namespace) -> None:
    """Measure new cells as the model's own were measured, type them, and save."""
    model = ff.Model.load(args.model)
    data = reading.read_cells(args, {name: value for name, value in model.measurement.items() if name in _MEASUREMENT})
    outputs.check(data, args)
    say("Typing")
    options = ["min_confidence", "layer", "library_key", "batch_key", "n_jobs", "table_key"]
    ff.tl.predict(data, model, **reading.given(args, options))
    outputs.save(data, args)
    results.print_summary(get_table(data, args.table_key))
