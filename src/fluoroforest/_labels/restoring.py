"""Finding a study's journal, and bringing a table up to date with it."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys
from .._utils.messages import listed
from . import states
from .journal import Journal
from .journal_contents import match_cells
from .readings import ANSWER, Readings


def default_journal(table: AnnData, label_key: str) -> Path:
    """The journal in the working folder that belongs to this study, going by its cells or its panel; else a new one."""
    stem = "fluoroforest-labels" + ("" if label_key == keys.LABEL else f".{keys.escape(label_key)}")
    for number in count(1):
        journal = Journal(Path(f"{stem}{f'-{number}' if number > 1 else ''}.jsonl"))
        panel = set(journal.contents.markers)
        same_panel = len(panel & set(table.var_names)) >= 0.8 * min(len(panel), table.n_vars)
        if same_panel or (match_cells(journal.contents, table)["row"] >= 0).any():
            break
    return journal.path


def declare_from(journal: Journal, table: AnnData, state: str) -> None:
    """Declare a state as the journal has it, unless the table has it."""
    held = journal.contents.states
    marker = states.spelt_in(held, state)
    if marker is not None and marker in table.var_names and marker not in states.declared(table):
        states.declare(table, marker, held[marker])


def seen_by_journal(readings: Readings, cells: pd.DataFrame) -> np.ndarray:
    """Where a journal's `cells` know of the table's answer. Any other was made elsewhere, and perhaps later."""
    cases = zip(readings.held(cells), cells["label"], cells["earlier"], strict=True)
    return np.array([held is None or held == label or held in earlier for held, label, earlier in cases], bool)


def restore_labels(readings: Readings, journal: Journal, cells: pd.DataFrame, colors: dict[str, str]) -> list[str]:
    """Bring the table's labels up to date with the journal's `cells`. Returns what the person should be told."""
    notices = []
    here = cells[(cells["row"] >= 0) & cells["earlier"].astype(bool)].sort_values("time", kind="stable")
    known = seen_by_journal(readings, here)
    if known.any():
        readings.store(here.loc[known, ANSWER], colors)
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
