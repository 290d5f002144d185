"""``fluoroforest classify``."""

from argparse import Namespace
from functools import partial

import fluoroforest as ff

from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.messages import listed, warn
from . import arguments, cohort, outputs, paths, reading, results, stains, states
from .draw import Draw, draw
from .members import list_members
from .messages import say


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    if args.within and not args.state:
        raise ValueError("--within names the types that a state is asked of. Give --state MARKER too.")
    paths.check_outputs(
        args, {"--output": args.output, "--model": [args.model], "--report": [args.report]}, args.labels or ()
    )


def run(args: Namespace) -> None:
    """Learn from the labels, type every cell, and save."""
    drawn = None
    if paths.is_cohort(args):
        drawn = draw(args, partial(_add_labels, args=args, lenient=True) if args.labels else None)
    data = drawn.table if drawn else reading.read_cells(args, reading.given(args, arguments.MEASURE_OPTIONS))
    if args.cell_types:
        ff.pp.add_types(data, args.cell_types, table_key=args.table_key)
    table = get_table(data, args.table_key)
    obs, has_tree = table.obs, keys.TYPES in table.uns
    if not (args.labels or has_tree or args.state) and args.label_key == keys.LABEL and keys.LABEL not in obs:
        texts = ", ".join(map(str, obs.select_dtypes(exclude=["number", "bool"]).columns[:20])) or "none"
        raise ValueError(
            "There are no labels. Give --labels FILE, or name a column of INPUT with --label-key. "
            f"Its columns of text are: {texts}. For a first map, give --cell-types a table of markers."
        )
    if args.annotator and not args.labels:
        raise ValueError("--annotator says whose labels --labels holds. Give both, or neither.")
    is_flagged = keys.QC in obs
    _add_labels(data, args)
    outputs.check(data, args)
    stains.overrule(data, args)
    # After the labels, since cells that a journal excludes must neither pass nor set the scale.
    if not is_flagged:
        ff.pp.qc(data, **reading.given(args, ["layer", "library_key", "table_key"]))
    reading.normalize(data, args)
    type_and_save(data, args, drawn)


def _add_labels(data: Data, args: Namespace, lenient: bool = False) -> None:
    add = partial(
        ff.pp.add_labels,
        data,
        column=args.label_column,
        annotator=args.annotator,
        by=args.by,
        sample=args.label_sample,
        unit=args.label_unit,
        pixel_size=args.pixel_size,
        overwrite=args.overwrite_labels or lenient,
        ignore_missing=args.ignore_missing or lenient,
        **reading.given(args, ["label_key", "table_key"]),
    )
    # One input of a cohort may lack the types of --within.
    states.add_labels(data, Namespace(**vars(args) | {"within": None}) if lenient else args, args.labels or (), add)


def type_and_save(data: Data, args: Namespace, drawn: Draw | None = None) -> None:
    """The part that comes once the cells are labelled and normalised."""
    table, label_key = get_table(data, args.table_key), keys.LABEL if args.state else args.label_key
    shared = {"label_key": label_key, "table_key": args.table_key}
    only_states = keys.STATES in table.uns and label_key == keys.LABEL and not states.can_type(table)
    is_typed = drawn is not None or (states.types_are_due(table) if args.state else not only_states)
    if is_typed:
        say("Training, cross-validating and typing")
        options = "classifier balance min_confidence n_folds groupby markers layer library_key n_jobs".split()
        ff.tl.classify(data, rng=args.seed, **shared, **reading.given(args, options))
    states.call(data, args, is_typed)
    if {keys.AUDIT, label_key, keys.cell_type()} <= set(table.obs):
        answers = table.obs.loc[table.obs[keys.AUDIT].isin([True]), label_key].dropna()
        if (answers != keys.UNKNOWN).any():
            try:
                ff.tl.audit(data, **shared)
            except ValueError as error:  # the typed cells are still worth having
                warn(f"There is no audited accuracy. {error}")

    model = args.model or (args.output[0] / paths.TRAINING / "model.npz" if drawn else None)
    if model is not None:
        say(f"Writing {model}")
        ff.get.model(table).save(model)
    outputs.save(data, args)
    if drawn is not None:
        print(f"Of the {table.n_obs:,} cells that were drawn for training:\n")
    if keys.MODEL in table.uns.get(keys.DEFAULT, ()):
        results.print_summary(table)
    states.print_summary(table)
    if drawn is not None and model is not None:
        if left := list(ff.get.states(table).query("provisional").index):
            warn(f"The cohort gets only states that have answers, so not {listed(left)}.")
        print("\nOf the whole cohort:\n")
        args.label_key = label_key
        args.stain = [*stains.stored(data, args), *(args.stain or ())]
        members, decisions = list_members(args), drawn.decisions(label_key) if args.labels else None
        cohort.refuse_failures(cohort.type_each(args, members, model, decisions), len(members))
