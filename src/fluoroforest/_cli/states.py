"""``--state`` and ``--within``, and what the commands say of states."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

import fluoroforest as ff

from .._cells.table import Data, get_table
from .._classify.abundances import current_audit
from .._classify.audit import describe
from .._classify.state_counts import counted_states
from .._classify.states import stored_rule
from .._formats.counts import read_counts
from .._labels import snapshots, states
from .._labels.journal import Journal, is_journal, read_cells
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.messages import listed, warn
from . import reading
from .messages import one_line, say


def add_labels(data: Data, args: Namespace, sources: Sequence[Path], add: Callable[..., object]) -> None:
    """Declare --state, and `add` the sources. A journal says what it answers; any other file answers that state."""
    journals = [path for path in sources if not args.state or (path.is_file() and is_journal(path))]
    if journals:
        add(journals, **({"label_key": keys.LABEL} if args.state else {}))
    is_declared = args.state and states.spelt_in(states.declared(get_table(data, args.table_key)), args.state)
    if args.state and (args.within or not is_declared):
        ff.pp.add_state(data, args.state, within=args.within, table_key=args.table_key)
    if others := [path for path in sources if path not in journals]:
        add(others, state=args.state)


def restore(data: Data, args: Namespace, journal: Path, types_too: bool) -> None:
    """Bring in what a journal has for these cells beyond the viewer's own question."""
    table = get_table(data, args.table_key)
    held = [marker for marker in Journal(journal).contents.states if marker in table.var_names]
    here = [own for own in (None, *held) if journal.exists() and (read_cells(journal, table, own)["row"] >= 0).any()]
    for state in [None] * bool(here) if types_too else filter(None, here):
        ff.pp.add_labels(data, journal, state=state, overwrite=True, ignore_missing=True, table_key=args.table_key)


def can_type(table: AnnData) -> bool:
    """Whether there are labels of two types, or markers in the tree."""
    labels = LabelSet.of(table)
    return len(labels.labels[labels.called].unique()) > 1 or any(any(ways) for ways in labels.tree.rules.values())


def types_are_due(table: AnnData) -> bool:
    """Whether the cells can be typed, and have no calls or only outdated ones."""
    return can_type(table) and (keys.cell_type() not in table.obs or snapshots.is_stale(table, keys.MODEL))


def check_typed(table: AnnData, within: Sequence[str] | None) -> None:
    """Refuse to work `within` types that cannot be told."""
    if within and keys.cell_type() not in table.obs and not can_type(table):
        raise ValueError(
            f"To find the cells of {listed(within)}, every cell needs a type. Give typed cells as INPUT, or first "
            "label the types in the same journal."
        )


def call(data: Data, args: Namespace, were_typed: bool) -> None:
    """Call and audit every state. Typing has called them already."""
    table = get_table(data, args.table_key)
    asked = args.state and states.find(table, args.state)
    for marker, within in states.declared(table).items():
        options: dict[str, Any] = {"state": marker, "label_key": args.label_key if marker == asked else keys.LABEL}
        if marker not in table.var_names:
            continue
        if not were_typed or options["label_key"] != keys.LABEL:
            check_typed(table, within)
            say(f"Calling {marker}")
            ff.tl.classify(table, **options, **reading.given(args, ["layer", "library_key"]))
        labels = LabelSet.of(table, options["label_key"], state=marker)
        if (labels.audit & labels.called).any():
            try:
                ff.tl.audit(table, **options)
            except ValueError as error:  # the calls are still worth having
                warn(f"There is no audited accuracy of {marker}. {error}")


def print_summary(table: AnnData) -> None:
    """Print each state's positive share, and what it rests on."""
    for marker in states.called(table):
        calls, rule = table.obs[keys.state(marker)].dropna(), stored_rule(table, marker)
        basis = f"from {rule.n_answers:,} answers" if rule and rule.n_answers else "by a provisional automatic gate"
        share = _share(marker, states.declared(table)[marker], (calls == keys.POSITIVE).sum(), len(calls))
        print(f"\n{share}, {basis}.")
        if audit := current_audit(table, keys.state(marker)):
            print(describe(audit[0]))


def print_totals(counts: pd.DataFrame) -> None:
    """The same for a cohort's table of counts."""
    for marker, state in counted_states(read_counts(counts)).items():
        share = _share(marker, state.within, state.answers[keys.POSITIVE].sum(), state.answers.to_numpy().sum())
        print(f"{share}{', by a provisional automatic gate' * state.provisional}.")


def _share(marker: str, within: Sequence[str], positive: float, n: float) -> str:
    name = f"{marker} in {listed(within)}" if within else marker
    return one_line(
        f"{name}: {positive / n:.1%} positive ({positive:,.0f} of {n:,.0f} cells)" if n else f"{name}: no cell called"
    )
