"""Pointing someone whose table has no labels to the journal that has them."""

from contextlib import suppress
from pathlib import Path

from .._utils import keys
from .._utils.messages import named, warn
from .journal import read_cells
from .label_set import LabelSet

#: The journals of this notebook's viewers. Running its load cell again gives a table without their labels.
used_in_notebook: set[Path] = set()


def point_to_journal(labels: LabelSet) -> None:
    """Refuse a table whose labels are all in a journal; only warn if the types' markers can do without them."""
    if elsewhere := _unread_journal(labels):
        if labels.question.state is not None:
            return warn(f"The calls of {labels.question.state} rest on none of these answers. {elsewhere}")
        if not any(any(ways) for ways in labels.tree.rules.values()):
            raise ValueError(f"There are no labels to learn from in obs[{keys.LABEL!r}]. {elsewhere}")
        warn(f"These calls rest on the types' markers alone. {elsewhere}")
    return None


def _unread_journal(labels: LabelSet) -> str:
    """A sentence on a journal, of this notebook or in the working folder, that has labels of these cells; or none."""
    state = labels.question.state
    if labels.question.label != LabelSet.of(labels.table, state=state).question.label or labels.answered.any():
        return ""
    for path in [*sorted(used_in_notebook), *sorted(Path().glob("fluoroforest-labels*.jsonl"))]:
        with suppress(OSError, ValueError):  # it was not asked for, so it cannot be the error
            cells = read_cells(path, labels.table, state)
            if n := cells.loc[(cells["row"] >= 0) & cells["label"].notna(), "row"].nunique():
                return (
                    f"The journal {path} has labels for {n:,} of these cells, which the table lacks. "
                    f"Load them with {named('ff.pp.add_labels')}."
                )
    return ""
