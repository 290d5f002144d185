"""A person's decisions. Each goes to the journal first, and reaches the table only once it is on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
    rows: Sequence[int] = ()
    """The cells whose labels it changed."""


class LabelEditor:
    """The labels, exclusions and types of one table. The table itself is the only copy in memory.

    A change returns the `Step` that takes it back, by adding its opposite to the journal.
    """

    def __init__(
        self, current: Callable[[], AnnData], journal: _journal.Journal, cell_types: Sequence[str], label_key: str
    ) -> None:
        self._current, self.journal, self._label_key = current, journal, label_key
        self.table = current()
        self._names = self.table.obs_names
        self.types = CellTypes(cell_types, self.table, label_key, journal)
        self.reviewed: set[int] = set()
        """The cells whose label has had a second look."""
        self._qc_before: dict[int, str | None] = {}
        self._audit_saved = np.zeros(self.table.n_obs, dtype=bool)
        journal.append({"action": "open", "types": list(cell_types), "markers": list(map(str, self.table.var_names))})
        self.notices = self._restore()
        self._save_audit()
        self._append()

    def now(self) -> LabelSet:
        """The labels and flags as the table has them now, with the types on offer."""
        if self._current() is not self.table or not self.table.obs_names.equals(self._names):
            raise ValueError(
                f"The table's cells have changed since this viewer opened. Run {named('ff.tl.annotate')} again."
            )
        now = self._label_set()
        self.types.update(self.table, now.labels.categories)
        now.cell_types, now.renamed = list(self.types.names), dict(self.journal.contents.renamed)
        return now

    def catch_up(self) -> None:
        """Take in what another process has added to the journal."""
        self.now()
        if self.journal.refresh():
            self._restore()

    def label(self, rows: np.ndarray, names: Sequence[str | None], suggested: Sequence[str | None], via: str) -> Step:
        """Give each cell a type, or None to remove its label. `suggested` is what the person was shown."""
        now = self.now()
        before, was_chosen = now.names(rows), now.sampled[rows]
        if strange := {name for name in names if name is not None and self.types.find(name) != name}:
            raise ValueError(f"There is no cell type {strange.pop()!r}; it may have been renamed.")
        self._set_labels(rows, names, suggested, via)

        def undo() -> None:
            same = np.flatnonzero([a == self._name_now(b) for a, b in zip(self.now().names(rows), names, strict=True)])
            if not len(same):
                raise ValueError("That label has since been changed elsewhere, so it was not undone.")
            earlier = [self._name_now(before[i]) for i in same]
            self._set_labels(rows[same], earlier, [None] * len(same), "undo", was_chosen[same])

        text = f"{names[0] or 'no label'} on {self._names[rows[0]]}" if len(rows) == 1 else f"{len(rows):,} labels"
        return Step(text, undo, rows.tolist())

    def keep(self, rows: np.ndarray) -> Step:
        """Note that labels have had a second look, and stand."""

        def record(kept: bool) -> None:
            self._append({"action": "keep", "kept": kept, "cells": cell_identity.describe(self.table, rows)})
            self.reviewed = self.reviewed | set(rows.tolist()) if kept else self.reviewed - set(rows.tolist())

        record(True)
        return Step(f"keeping the label of {listed(self._names[rows])}", lambda: record(False), rows.tolist())

    def exclude(self, rows: np.ndarray, excluded: bool) -> Step:
        """Rule cells out, or in again."""

        def record(value: bool) -> None:
            self._append({"action": "exclude", "excluded": value, "cells": cell_identity.describe(self.table, rows)})
            self._set_excluded(rows, value)

        record(excluded)
        return Step(f"{'excluding' if excluded else 'including'} {len(rows):,} cells", lambda: record(not excluded))

    def sign_off(self, sample: str, library_key: str | None, rows: np.ndarray, signed_off: bool) -> Step:
        """Note that a person has looked over the `rows` of a sample, or take that back."""

        def record(value: bool) -> None:
            self._append({"action": "sign_off", "sample": sample, "library_key": library_key, "signed_off": value})
            self.now().set_signed_off(rows, value)

        record(signed_off)
        return Step(f"{'signing off' if signed_off else 'reopening'} {sample}", lambda: record(not signed_off))

    def add_type(self, name: str) -> Step | None:
        """Offer another type, unless it exists."""
        name = clean_name(name)
        if self.types.find(name):
            return None
        # The key of a type that was merged away is not this step's to give back.
        styles = {} if name in self.types.styles else {name: None}
        self.types.give_styles(self.table, [name])
        self._append({"action": "add_type", "name": name})
        self.now()

        def undo() -> None:
            if name in self.now().labels.categories:
                raise ValueError(f"{name} has since been given labels elsewhere, so it stays.")
            self._append({"action": "remove_type", "name": name}, styles=styles)

        return Step(f"adding {name}", undo)

    def rename_type(self, old: str, new: str) -> Step | None:
        """Rename a type. If the new name is another type's, the two merge."""
        rows, new = np.flatnonzero(self.now().labels == old), clean_name(new)
        if old not in self.types.names:
            raise ValueError(f"There is no cell type {old!r}; it may have been renamed.")
        other = self.types.find(new)
        if other == keys.UNKNOWN:
            raise ValueError(f"{keys.UNKNOWN} is reserved for cells that you could not tell. Choose another name.")
        if new == old:
            return None
        if other in (None, old):
            self._rename(old, new)

            def rename_back() -> None:
                if new not in self.types.names or old in self.types.names:
                    raise ValueError(f"The types have since been changed elsewhere, so {new} was not renamed back.")
                self._rename(new, old)

            return Step(f"renaming {old} to {new}", rename_back)
        # Cells of the journal that this table lacks are merged too, so undoing must name them.
        journalled = [entry.cell for entry in self.journal.contents.entries.values() if entry.has(old)]
        self._rename(old, str(other))

        def undo() -> None:
            changed = np.asarray(self.now().labels[rows] != self._name_now(other))  # on another page
            absent = [
                cell
                for cell, row in zip(journalled, cell_identity.find(self.table, journalled)[0], strict=True)
                if row < 0
            ]
            cells = absent + cell_identity.describe(self.table, rows[~changed])
            self._append({"action": "add_type", "name": old}, _relabelling(cells, str(other), old, "undo"))
            self._label_set().set_labels(rows[~changed], old, self.types.colors)

        return Step(f"merging {old} into {other}", undo)

    def add_audit(self, rows: np.ndarray, rounds: np.ndarray | None = None) -> None:
        """Put cells in the blind audit, by default as a new round."""
        in_round = np.full(len(rows), self.now().rounds.max() + 1) if rounds is None else rounds
        self._append(self._audit_action(rows, in_round))
        self.now().set_chosen(rows, in_round, audit=True)
        self._audit_saved[rows] = True

    def cancel_audit(self, rows: np.ndarray) -> None:
        """Take cells out of the audit, as if they had never been drawn."""
        self._append({"action": "cancel_audit", "cells": cell_identity.describe(self.table, rows)})
        self.now().unchoose(rows)
        self._audit_saved[rows] = False

    def note(self, action: str, **fields: Any) -> None:
        """Record something that changes no cell."""
        self._append({"action": action, **fields})

    def _label_set(self) -> LabelSet:
        """While the table is behind the journal, `now` would take a renamed type's old name for a new type."""
        return LabelSet.of(self.table, self._label_key, may_be_new=True)

    def _append(self, *actions: _journal.Action, styles: Mapping[str, object] | None = None) -> None:
        """Journal actions, and with them the keys and colours that are new."""
        styles = {**self.types.unsaved, **(styles or {})}
        others_wrote = self.journal.append(*[{"action": "style_types", "types": styles}] * bool(styles), *actions)
        self.types.unsaved = {}
        if others_wrote:
            self._restore()

    def _set_labels(
        self,
        rows: np.ndarray,
        names: Sequence[str | None],
        shown: Sequence[str | None],
        via: str,
        chosen: np.ndarray | bool = True,
    ) -> None:
        self._save_audit()
        now = self.now()
        rounds = now.rounds
        # The audit needs to know which labels came after it.
        last = rounds.max()
        latest = last if last and not (rounds[self._audit_saved] == last).any() else last + 1
        in_round = np.where(rounds[rows] > 0, rounds[rows], latest) * (chosen | now.audit[rows])
        cells = cell_identity.describe(self.table, rows)
        before = now.names(rows)
        for cell, name, was, suggested, number in zip(cells, names, before, shown, in_round.tolist(), strict=True):
            accepted = name is not None and name == suggested and via in ("enter", "gallery")
            cell.update(label=name, was=was, suggested=suggested, accepted=accepted, round=number)
        self._append({"action": "label", "via": via, "cells": cells})
        now.set_labels(rows, list(names), self.types.colors)
        now.set_chosen(rows[in_round > 0], in_round[in_round > 0])
        now.unchoose(rows[in_round == 0])
        self.reviewed -= set(rows.tolist())
        self.reviewed |= {row for row, was in zip(rows.tolist(), before, strict=True) if was and via != "undo"}

    def _name_now(self, name: str | None) -> str | None:
        """What has become of a type, which another page may have renamed."""
        return name if name is None or name in self.types.names else self.journal.contents.renamed.get(name, name)

    def _rename(self, old: str, new: str) -> None:
        rows = np.flatnonzero(self.now().labels == old)
        # Labels that came with the table are named one by one, so that those it gains later are never renamed.
        journalled = {key for key, entry in self.journal.contents.entries.items() if entry.has(old)}
        others = [
            cell for cell in cell_identity.describe(self.table, rows) if cell_identity.key(cell) not in journalled
        ]
        relabelling = [_relabelling(others, old, new, "rename")] if others else []
        styles = {} if new in self.types.names else {new: self.types.styles[old], old: None}
        self._append({"action": "rename_type", "old": old, "new": new}, *relabelling, styles=styles)
        self._label_set().set_labels(rows, new, self.types.colors)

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
        notices = _restore_labels(self._label_set(), self.journal, cells, self.types.colors)
        cells = cells[cells["row"] >= 0]
        self._set_excluded(cells.loc[cells["excluded"].isin([True]), "row"].to_numpy(), True)  # keeps their QC flags
        self.now().restore_flags(cells)
        self.reviewed = set(cells.loc[cells["reviewed"], "row"].tolist())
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


def _restore_labels(
    labels: LabelSet, journal: _journal.Journal, cells: pd.DataFrame, colors: dict[str, str]
) -> list[str]:
    """Bring the table's labels up to date with the journal's `cells`. Returns what the person should be told."""
    notices = []
    here = cells[(cells["row"] >= 0) & cells["earlier"].astype(bool)]
    now = labels.names(here["row"].to_numpy())
    # A label that the journal never saw was made elsewhere, and perhaps later.
    known = np.array(
        [a == b or a in old or a is None for a, b, old in zip(now, here["label"], here["earlier"], strict=True)], bool
    )
    if known.any():
        labels.set_labels(here["row"].to_numpy()[known], here["label"].to_numpy()[known], colors)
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
