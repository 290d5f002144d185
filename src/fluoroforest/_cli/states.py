"""``--state`` and ``--within``, and what the commands say of states."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData

import fluoroforest as ff

from .._cells import obs
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.input_kinds import is_journal
from .._utils.messages import listed, silenced, warn
from .._utils.names import marker_key
from . import reading
from .messages import one_line, say


def asked(table: AnnData, args: Namespace) -> str | None:
    """The table's state that --state names, if it has one."""
    with silenced():
        known = list(ff.get.states(table).index) if args.state else []
    alike = (marker for marker in known if marker_key(marker) == marker_key(args.state))
    return args.state if args.state in known else next(alike, None)


def label_column(marker: str) -> str:
    """Where a state's answers are."""
    return f"{keys.state(marker)}_label"


def answers(table: AnnData, column: str) -> pd.Series:
    """The labels in a column, which need not exist."""
    return pd.Series(obs.as_labels(table.obs[column]) if column in table.obs else [], dtype=object).dropna()


def add_labels(data: Data, args: Namespace, sources: Sequence[Path], add: Callable[..., object]) -> None:
    """Declare --state, and `add` the sources. A journal says what it answers; any other file answers that state."""
    journals = [path for path in sources if not args.state or (path.is_file() and is_journal(path))]
    if journals:
        add(journals, **({"label_key": keys.LABEL} if args.state else {}))
    if args.state and (args.within or asked(get_table(data, args.table_key), args) is None):
        ff.pp.add_state(data, args.state, within=args.within, table_key=args.table_key)
    if others := [path for path in sources if path not in journals]:
        add(others, state=args.state)


def restore_journal(table: AnnData, args: Namespace) -> None:
    """Bring in the types and the states of --journal, or else of the one here that is about these cells."""
    add = partial(ff.pp.add_labels, table, overwrite=True, ignore_missing=True)
    if args.journal is None:
        for path in sorted([*Path().glob("fluoroforest-labels.jsonl"), *Path().glob("fluoroforest-labels-*.jsonl")]):
            with suppress(ValueError):  # it is another study's
                add(path)
    elif args.journal.exists():
        add(args.journal)


def restore_states(table: AnnData, journal: Path) -> None:
    """Bring in a journal's states, and leave the labels of the types as the viewer left them."""
    trial = AnnData(table.X, obs=table.obs.copy(), var=table.var, obsm=dict(table.obsm))
    trial.uns, trial.layers = dict(table.uns), {name: layer for name, layer in table.layers.items() if name == keys.RAW}
    with silenced():
        with suppress(ValueError):  # none of its cells is here, which the viewer has said
            ff.pp.add_labels(trial, journal, overwrite=True, ignore_missing=True)
        held = ff.get.states(trial).index
    for marker in held:
        try:
            ff.pp.add_labels(table, journal, state=marker, overwrite=True, ignore_missing=True)
        except ValueError as error:  # the typed cells are still worth having
            warn(f"The answers to {marker} stay in the journal. {error}")


def can_type(table: AnnData) -> bool:
    """Whether there are labels of two types, or markers in the tree."""
    has_markers = any(ways != "[]" for ways in table.uns.get(keys.TYPES, {}).get("markers", ()))
    return has_markers or len(set(answers(table, keys.LABEL)) - {keys.UNKNOWN}) > 1


def types_are_due(table: AnnData) -> bool:
    """Whether the cells can be typed, and have no calls or only outdated ones."""
    with silenced() as outdated:
        if keys.MODEL in table.uns.get(keys.DEFAULT, ()):
            ff.get.model(table)  # warns if the labels have changed since
    return can_type(table) and (keys.cell_type() not in table.obs or bool(outdated))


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
    with silenced():  # of audits that are about to be renewed
        known, own = ff.get.states(table)["within"], asked(table, args)
    for marker, within in known[known.index.isin(table.var_names)].items():
        label_key = args.label_key if marker == own else keys.LABEL
        if not were_typed or label_key != keys.LABEL:
            check_typed(table, within)
            say(f"Calling {marker}")
            ff.tl.classify(table, state=marker, label_key=label_key, **reading.given(args, ["layer", "library_key"]))
        given = answers(table, label_column(marker) if label_key == keys.LABEL else label_key)
        audit = table.obs.get(f"{keys.state(marker)}_audit")
        if audit is not None and audit.iloc[given.index[given != keys.UNKNOWN]].isin([True]).any():
            try:
                ff.tl.audit(table, state=marker, label_key=label_key)
            except ValueError as error:  # the calls are still worth having
                warn(f"There is no audited accuracy of {marker}. {error}")


def print_summary(data: AnnData | pd.DataFrame) -> None:
    """Print each state's positive share, and what it rests on, of some cells or of a cohort's counts."""
    for row in ff.get.states(data).itertuples():
        name = f"{row.Index} in {listed(row.within)}" if row.within else row.Index
        share = f"{row.share:.1%} positive ({row.positive:,} of {row.cells:,} cells)" if row.cells else "no cell called"
        basis = "" if pd.isna(row.answers) else f", from {row.answers:,} answers"
        print(
            one_line(f"{name}: {share}{', by a provisional automatic gate' if row.provisional else basis}. {row.audit}")
        )
