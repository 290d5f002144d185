"""Writing what a person decided into the table, and bringing it back from a journal."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._utils import keys
from .._utils.messages import listed
from . import journal as _journal
from .label_set import set_labels


def default_journal(table: AnnData) -> _journal.Journal:
    """The journal in the working folder that belongs to this study, going by its cells or its panel; else a new one."""
    for number in count(1):
        journal = _journal.Journal(Path(f"fluoroforest-labels{f'-{number}' if number > 1 else ''}.jsonl"))
        panel = set(journal.contents.markers)
        same_panel = len(panel & set(table.var_names)) >= 0.8 * min(len(panel), table.n_vars)
        if same_panel or (_journal.match_cells(journal.contents, table)["row"] >= 0).any():
            break
    return journal


def set_chosen(table: AnnData, rows: np.ndarray, in_round: np.ndarray, audit: bool = False) -> None:
    """Flag cells as `tl.sample` does."""
    for name in (keys.SAMPLED, keys.AUDIT) if audit else (keys.SAMPLED,):
        flags = obs.flag(table, name)
        flags[rows] = True
        table.obs[name] = flags
    known = obs.rounds(table)
    known[rows] = np.where(known[rows] > 0, known[rows], in_round)
    table.obs[keys.ROUND] = known


def qc_reasons(table: AnnData) -> pd.Categorical:
    """Why each cell is not offered; missing where it is."""
    return obs.as_names(table.obs[keys.QC] if keys.QC in table.obs else pd.Series(None, range(table.n_obs), object))


def set_qc(table: AnnData, rows: np.ndarray, reasons: Sequence[str | None]) -> None:
    """Give cells a reason not to be offered, or none."""
    column = qc_reasons(table)
    column = column.add_categories(sorted({r for r in reasons if r is not None} - set(column.categories)))
    column[rows] = np.array(reasons, dtype=object)
    table.obs[keys.QC] = column.remove_unused_categories()


def restore_labels(table: AnnData, journal: _journal.Journal, cells: pd.DataFrame) -> list[str]:
    """Bring the table's labels up to date with the journal's `cells`. Returns what the person should be told."""
    notices, labels = [], obs.labels(table)
    here = cells[(cells["row"] >= 0) & cells["earlier"].astype(bool)]
    now = names_of(labels[here["row"].to_numpy()])
    # A label that the journal never saw was made elsewhere, and perhaps later.
    known = np.array(
        [a == b or a in old or a is None for a, b, old in zip(now, here["label"], here["earlier"], strict=True)], bool
    )
    if known.any():
        set_labels(table, here["row"].to_numpy()[known], here["label"].to_numpy()[known])
    if not known.all():
        notices.append(
            f"The table and the journal disagree on {(~known).sum():,} cells ({listed(here['name'][~known], 3)}), and "
            "the table's labels were kept. To take the journal's, run ff.pp.add_labels(data, journal, overwrite=True)."
        )
    labelled = cells[cells["label"].notna()]
    # A subset lacks some of the cells. If it lacks all, they may have new names, as QuPath gives at each detection.
    if strays := int(labelled["moved"].sum()) if (labelled["row"] >= 0).any() else len(labelled):
        notices.append(
            f"{strays:,} of the labels in {journal.path.name} could not be restored: this table has other cells, as "
            "after a new segmentation or in other data. They stay in the journal. "
            'To match them by position, run ff.pp.add_labels(data, journal, by="position").'
        )
    return notices


def names_of(values: pd.Categorical) -> list[str | None]:
    """Categories as a list, with None where they are missing."""
    return [value if isinstance(value, str) else None for value in values]
