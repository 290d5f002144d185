"""A person's decisions. Each goes to the journal first, and reaches the table only once it is on disk."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._utils import keys
from .._utils.messages import listed, named
from . import cell_identity
from . import journal as _journal
from .cell_types import CellTypes, clean_name
from .label_set import LabelSet


@dataclass(frozen=True)
class Step:
    """Something that can be undone."""

    text: str
    undo: Callable[[], object]
    row: int | None = None


class LabelEditor:
    """The labels, exclusions and types of one table. The table itself is the only copy in memory."""

    def __init__(
        self, current: Callable[[], AnnData], journal: _journal.Journal, cell_types: Sequence[str], label_key: str
    ) -> None:
        self._current, self.journal, self._label_key = current, journal, label_key
        self.table = current()
        self._names = self.table.obs_names
        self.types = CellTypes(cell_types)
        self.steps: list[Step] = []
        self._qc_before: dict[int, str | None] = {}
        self._audit_saved = np.zeros(self.table.n_obs, dtype=bool)
        journal.append({"action": "open", "types": list(cell_types), "markers": list(map(str, self.table.var_names))})
        self.notices = self._restore()
        self._save_audit()

    def now(self) -> LabelSet:
        """The labels and flags as the table has them now, with the types on offer."""
        if self._current() is not self.table or not self.table.obs_names.equals(self._names):
            raise ValueError(
                f"The table's cells have changed since this viewer opened. Run {named('ff.tl.annotate')} again."
            )
        now = LabelSet.of(self.table, self._label_key, may_be_new=True)
        self.types.update(self.table, self.journal.contents, now.labels.categories)
        now.cell_types, now.renamed = list(self.types.names), dict(self.journal.contents.renamed)
        return now

    def catch_up(self) -> None:
        """Take in what another process has added to the journal."""
        self.now()
        if self.journal.refresh():
            self._restore()

    def label(self, rows: np.ndarray, names: Sequence[str | None], suggested: Sequence[str | None], via: str) -> None:
        """Give each cell a type, or None to remove its label. `suggested` is what the person was shown."""
        before = self.now().names(rows)
        if strange := {name for name in names if name is not None and self.types.find(name) != name}:
            raise ValueError(f"There is no cell type {strange.pop()!r}; it may have been renamed.")
        self._set_labels(rows, names, suggested, via)

        def undo() -> None:
            unchanged = np.flatnonzero([a == b for a, b in zip(self.now().names(rows), names, strict=True)])
            self._set_labels(rows[unchanged], [before[i] for i in unchanged], [None] * len(unchanged), "undo")

        if len(rows) == 1:
            self.steps.append(Step(f"{names[0] or 'no label'} on {self._names[rows[0]]}", undo, int(rows[0])))
        else:
            self.steps.append(Step(f"{len(rows):,} labels", undo))

    def exclude(self, rows: np.ndarray, excluded: bool) -> int:
        """Rule cells out, or in again. Returns how many that changed."""
        rows = rows[self.now().excluded[rows] != excluded]

        def record(value: bool) -> None:
            self._append({"action": "exclude", "excluded": value, "cells": cell_identity.describe(self.table, rows)})
            self._set_excluded(rows, value)

        if len(rows):
            record(excluded)
            text = f"{'excluding' if excluded else 'including'} {len(rows):,} cells"
            self.steps.append(Step(text, lambda: record(not excluded)))
        return len(rows)

    def add_type(self, name: str) -> str:
        """Offer another type. Returns its name, which for a type that exists is its first spelling."""
        name = clean_name(name)
        if known := self.types.find(name):
            return known
        self._append({"action": "add_type", "name": name})
        self.steps.append(Step(f"adding {name}", lambda: self._append({"action": "remove_type", "name": name})))
        return name

    def rename_type(self, old: str, new: str) -> None:
        """Rename a type. If the new name is another type's, the two merge."""
        rows, new = np.flatnonzero(self.now().labels == old), clean_name(new)
        if old not in self.types.names:
            raise ValueError(f"There is no cell type {old!r}; it may have been renamed.")
        other = self.types.find(new)
        if other == keys.UNKNOWN:
            raise ValueError(f"{keys.UNKNOWN} is reserved for cells that you could not tell. Choose another name.")
        if other in (None, old):
            if new != old:
                self._rename(old, new)
                self.steps.append(Step(f"renaming {old} to {new}", lambda: self._rename(new, old)))
            return
        # Cells of the journal that this table lacks are merged too, so undoing must name them.
        journalled = [entry.cell for entry in self.journal.contents.entries.values() if entry.has(old)]
        self._rename(old, str(other))

        def undo() -> None:
            cells = {cell_identity.key(cell): cell for cell in journalled + cell_identity.describe(self.table, rows)}
            self._append({"action": "add_type", "name": old}, _relabelling(cells.values(), str(other), old, "undo"))
            self.now().set_labels(rows, old, self.types.colors)

        self.steps.append(Step(f"merging {old} into {other}", undo))

    def undo(self) -> Step | None:
        """Take back the last step, by adding its opposite to the journal."""
        if not self.steps:
            return None
        self.now()
        self.steps[-1].undo()
        return self.steps.pop()

    def add_audit(self, rows: np.ndarray) -> None:
        """Make cells a new round of the blind audit."""
        in_round = np.full(len(rows), self.now().rounds.max() + 1)
        self._append(self._audit_action(rows, in_round))
        self.now().set_chosen(rows, in_round, audit=True)
        self._audit_saved[rows] = True

    def note(self, action: str, **fields: Any) -> None:
        """Record something that changes no cell."""
        self._append({"action": action, **fields})

    def _append(self, *actions: _journal.Action) -> None:
        if self.journal.append(*actions):
            self._restore()

    def _set_labels(self, rows: np.ndarray, names: Sequence[str | None], shown: Sequence[str | None], via: str) -> None:
        self._save_audit()
        now = self.now()
        rounds = now.rounds
        # The audit needs to know which labels came after it.
        last = rounds.max()
        latest = last if last and not (rounds[self._audit_saved] == last).any() else last + 1
        in_round = np.where(rounds[rows] > 0, rounds[rows], latest)
        cells = cell_identity.describe(self.table, rows)
        before = now.names(rows)
        for cell, name, was, suggested, number in zip(cells, names, before, shown, in_round.tolist(), strict=True):
            accepted = name is not None and name == suggested and via in ("enter", "gallery")
            cell.update(label=name, was=was, suggested=suggested, accepted=accepted, round=number)
        self._append({"action": "label", "via": via, "cells": cells})
        now.set_labels(rows, list(names), self.types.colors)
        now.set_chosen(rows, in_round)

    def _rename(self, old: str, new: str) -> None:
        rows = np.flatnonzero(self.now().labels == old)
        # Labels that came with the table are named one by one, so that those it gains later are never renamed.
        journalled = {key for key, entry in self.journal.contents.entries.items() if entry.has(old)}
        others = [
            cell for cell in cell_identity.describe(self.table, rows) if cell_identity.key(cell) not in journalled
        ]
        relabelling = [_relabelling(others, old, new, "rename")] if others else []
        self._append({"action": "rename_type", "old": old, "new": new}, *relabelling)
        self.types.colors.setdefault(new, self.types.colors[old])
        self.now().set_labels(rows, new, self.types.colors)

    def _set_excluded(self, rows: np.ndarray, excluded: bool) -> None:
        rows = rows[obs.excluded(self.table)[rows] != excluded]
        if not len(rows):
            return
        if excluded:
            self._qc_before.update(zip(rows.tolist(), obs.names_of(obs.qc_reasons(self.table)[rows]), strict=True))
        self.now().set_qc(rows, [keys.EXCLUDED if excluded else self._qc_before.get(r) for r in rows.tolist()])

    def _save_audit(self) -> None:
        """Journal the audit cells that were drawn elsewhere, or after a restart their labels would be trained on."""
        now = self.now()
        rows = np.flatnonzero(now.audit & ~self._audit_saved)
        if len(rows):
            self._append(self._audit_action(rows, now.rounds[rows]))
            self._audit_saved[rows] = True

    def _audit_action(self, rows: np.ndarray, in_round: np.ndarray) -> _journal.Action:
        cells = zip(cell_identity.describe(self.table, rows), in_round.tolist(), strict=True)
        return {"action": "audit", "cells": [cell | {"round": number} for cell, number in cells]}

    def _restore(self) -> list[str]:
        cells = _journal.match_cells(self.journal.contents, self.table)
        notices = _restore_labels(self.now(), self.journal, cells)
        cells = cells[cells["row"] >= 0]
        self._set_excluded(cells.loc[cells["excluded"].isin([True]), "row"].to_numpy(), True)  # keeps their QC flags
        self.now().restore_flags(cells)
        self._audit_saved[cells.loc[cells["audit"], "row"].to_numpy()] = True
        self.now()
        return notices


def default_journal(table: AnnData, label_key: str) -> _journal.Journal:
    """The journal in the working folder that belongs to this study, going by its cells or its panel; else a new one."""
    stem = "fluoroforest-labels" + ("" if label_key == keys.LABEL else f".{keys.escape(label_key)}")
    for number in count(1):
        journal = _journal.Journal(Path(f"{stem}{f'-{number}' if number > 1 else ''}.jsonl"))
        panel = set(journal.contents.markers)
        same_panel = len(panel & set(table.var_names)) >= 0.8 * min(len(panel), table.n_vars)
        if same_panel or (_journal.match_cells(journal.contents, table)["row"] >= 0).any():
            break
    return journal


def _relabelling(cells: Iterable[cell_identity.Cell], was: str, label: str, via: str) -> _journal.Action:
    change = {"label": label, "was": was, "suggested": None, "accepted": False}
    return {"action": "label", "via": via, "cells": [cell | change for cell in cells]}


def _restore_labels(labels: LabelSet, journal: _journal.Journal, cells: pd.DataFrame) -> list[str]:
    """Bring the table's labels up to date with the journal's `cells`. Returns what the person should be told."""
    notices = []
    here = cells[(cells["row"] >= 0) & cells["earlier"].astype(bool)]
    now = labels.names(here["row"].to_numpy())
    # A label that the journal never saw was made elsewhere, and perhaps later.
    known = np.array(
        [a == b or a in old or a is None for a, b, old in zip(now, here["label"], here["earlier"], strict=True)], bool
    )
    if known.any():
        labels.set_labels(here["row"].to_numpy()[known], here["label"].to_numpy()[known])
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
