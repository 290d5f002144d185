"""A person's decisions. Each goes to the journal first, and reaches the table only once it is on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.stains import VERDICTS, decide, decisions
from .._utils import keys
from .._utils.messages import check_choice, listed, named
from . import audit_design, cell_identity, states
from .cell_types import CellTypes, clean_name
from .journal import Journal
from .journal_contents import Action, how_accepted, match_cells
from .journal_tree import journalled_tree, reconciled_tree, tree_action
from .label_set import LabelSet, Question
from .level_columns import store_tree
from .readings import Readings
from .restoring import restore_labels
from .type_tree import TypeTree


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
        self, current: Callable[[], AnnData], journal: Journal, cell_types: Sequence[str], question: Question
    ) -> None:
        self._current, self.journal, self._question = current, journal, question
        self.table = current()
        self._names = self.table.obs_names
        self.types = CellTypes(cell_types, self.table, question, journal)
        self.reviewed: set[int] = set()
        """The cells whose label has had a second look."""
        self._qc_before: dict[int, str | None] = {}
        self._audit_saved = np.zeros(self.table.n_obs, dtype=bool)
        self._n_restored = 0
        given, self._tree_seen = self._label_set().tree, journal.contents.tree
        if question.state is None and (tree := reconciled_tree(self.table, journal.contents)).parents:
            if not journal.read_only:
                journal.append(tree_action(tree, given))
            self._store_tree(tree)
        if not journal.read_only:
            asked = {} if question.state is None else {"within": states.declared(self.table)[question.state]}
            markers = [*map(str, self.table.var_names)]
            journal.append({"action": "open", "types": list(cell_types), "markers": markers, **asked})
        self.notices = self._restore()
        if not journal.read_only:
            self._save_audit()
            self._append()

    def now(self) -> LabelSet:
        """The labels and flags as the table has them now, with the types on offer."""
        if self._current() is not self.table or not self.table.obs_names.equals(self._names):
            raise ValueError(
                f"The table's cells have changed since this viewer opened. Run {named('ff.tl.annotate')} again."
            )
        now = self._label_set()
        read = [
            name for column in now.reading_columns.values() for name in obs.as_labels(self.table.obs[column]).categories
        ]
        self.types.update(self.table, now.tree, dict.fromkeys([*now.labels.categories, *read]))
        now.cell_types, now.renamed = list(self.types.names), dict(self.journal.contents.renamed)
        return now

    def catch_up(self) -> bool:
        """Take in what another process has added to the journal. True if there was any."""
        self.now()
        if added := self.journal.refresh():
            self._restore()
        return added

    def label(self, answers: pd.DataFrame, suggested: Sequence[str | None], via: str, seconds: float | None) -> Step:
        """Record an answer for each of some cells; a label of None removes one. `suggested` is what was shown."""
        now, rows, names = self.now(), answers["row"].to_numpy(), answers["label"].tolist()
        if strange := {name for name in names if name is not None and self.types.find(name) != name}:
            raise ValueError(f"There is no cell type {strange.pop()!r}; it may have been renamed.")
        opposite, chosen_before = Readings(now).opposite(answers), rows[now.sampled[rows]]
        accepted = [
            how_accepted(name is not None and name == hint and via in ("enter", "gallery"), via)
            for name, hint in zip(names, suggested, strict=True)
        ]
        self._set_labels(answers.assign(accepted=np.array(accepted, object)), suggested, via, seconds)

        def undo() -> None:
            same = Readings(self.now()).held(answers) == np.array([self._name_now(name) for name in names], object)
            if not same.any():
                raise ValueError("That label has since been changed elsewhere, so it was not undone.")
            back = opposite[opposite["row"].isin(rows[same])]
            back = back.assign(label=np.array([self._name_now(name) for name in back["label"]], object))
            self._set_labels(back, [None] * len(back), "undo", None, back["row"].isin(chosen_before).to_numpy())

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

    def set_stain(self, sample: str, marker: str, verdict: str | None) -> Step:
        """Overrule the stain check for a marker of a sample, or with None leave it to the check again."""
        check_choice("verdict", verdict, [*VERDICTS, None])
        before = decisions(self.now().table).get((sample, marker))

        def record(value: str | None) -> None:
            self._append({"action": "stain", "sample": sample, "marker": marker, "verdict": value})
            decide(self.now().table, {(sample, marker): value})

        record(verdict)
        return Step(f"the verdict on {marker} in {sample}", lambda: record(before))

    def add_type(self, name: str) -> Step | None:
        """Offer another type, unless it exists."""
        self._check_has_types()
        name = clean_name(name)
        if self.types.find(name):
            return None
        # The key of a type that was merged away is not this step's to give back.
        styles = {} if name in self.types.styles else {name: None}
        self.types.give_styles(self.table, [name])
        self._append({"action": "add_type", "name": name})
        self.now()

        def undo() -> None:
            if len(self._answers(name)):
                raise ValueError(f"{name} has since been given labels elsewhere, so it stays.")
            self._append(
                {"action": "remove_type", "name": name}, styles=styles, tree=self.now().tree.renamed(name, None)
            )

        return Step(f"adding {name}", undo)

    def move_type(self, name: str, parent: str | None) -> Step | None:
        """Make a type a subtype of another, or for None put it at the top."""
        self._check_has_types()
        before = self.now().tree.parent(name)

        def record(above: str | None) -> None:
            if strange := {name, above} - {None, *self.now().cell_types} or {name, above} & set(keys.RESERVED_TYPES):
                raise ValueError(f"There is no cell type {strange.pop()!r} in the tree; it may have been renamed.")
            self._append(tree=self.now().tree.moved(name, above))

        if parent == before:
            return None
        record(parent)
        return Step(f"moving {name}", lambda: record(before))

    def rename_type(self, old: str, new: str) -> Step | None:
        """Rename a type. If the new name is another type's, the two merge."""
        self._check_has_types()
        answers, new = self._answers(old), clean_name(new)
        if old not in self.types.names:
            raise ValueError(f"There is no cell type {old!r}; it may have been renamed.")
        other = self.types.find(new)
        if other in keys.RESERVED_TYPES:
            raise ValueError(f"{other} is reserved for an answer of its own. Choose another name.")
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
        journalled, tree = self.journal.contents.cells_labelled(old), self.now().tree
        self._rename(old, str(other))

        def undo() -> None:
            back = answers[
                Readings(self.now()).held(answers) == self._name_now(other)
            ]  # unless changed on another page
            absent = [
                cell
                for cell, row in zip(journalled, cell_identity.find(self.table, journalled)[0], strict=True)
                if row < 0
            ]
            cells = absent + self._cells(back)
            self._append({"action": "add_type", "name": old}, _relabelling(cells, str(other), old, "undo"), tree=tree)
            Readings(self._label_set()).store(back, self.types.colors)

        return Step(f"merging {old} into {other}", undo)

    def add_audit(self, rows: np.ndarray, chance: np.ndarray, rounds: np.ndarray | None = None) -> None:
        """Put cells in the blind audit, by default as a new round. `chance` is from `audit_design.plan`."""
        in_round = np.full(len(rows), self.now().rounds.max() + 1) if rounds is None else rounds
        self._append(self._audit_action(rows, in_round))
        self.now().set_chosen(rows, in_round, audit=True)
        audit_design.set_chances(self.now(), chance)
        self._audit_saved[rows] = True
        self._save_design()

    def cancel_audit(self, rows: np.ndarray) -> None:
        """Take cells out of the audit, as if they had never been drawn."""
        self._append({"action": "cancel_audit", "cells": cell_identity.describe(self.table, rows)})
        self._leave_audit(rows)
        self._save_design()

    def note(self, action: str, **fields: Any) -> None:
        """Record something that changes no cell."""
        if not self.journal.read_only:
            self._append({"action": action, **fields})

    def _check_has_types(self) -> None:
        if self._question.state is not None:
            raise ValueError(f"A cell is positive or negative for {self._question.state}. These answers cannot change.")

    def _label_set(self) -> LabelSet:
        """While the table is behind the journal, `now` would take a renamed type's old name for a new type."""
        return LabelSet(self.table, self._question)

    def _append(
        self, *actions: Action, styles: Mapping[str, object] | None = None, tree: TypeTree | None = None
    ) -> None:
        """Journal actions, and with them the keys, colours and tree that are new. The notebook too may change that."""
        styles, own = {**self.types.unsaved, **(styles or {})}, self._label_set().tree
        tree = own if tree is None else tree
        news: list[Action] = [{"action": "style_types", "types": styles}] * bool(styles)
        news += [tree_action(tree)] * (tree != TypeTree(**self._tree_seen))
        others_wrote = self.journal.append(*news, *actions)
        self.types.unsaved = {}
        if others_wrote:
            self._restore()
        else:
            self._follow_tree()

    def _follow_tree(self) -> None:
        if self.journal.contents.tree != self._tree_seen:
            self._store_tree(journalled_tree(self.journal.contents))

    def _store_tree(self, tree: TypeTree) -> None:
        self._tree_seen = self.journal.contents.tree
        if tree != TypeTree.of(self.table):
            store_tree(self.table, tree)

    def _set_labels(
        self,
        answers: pd.DataFrame,
        shown: Sequence[str | None],
        via: str,
        seconds: float | None,
        chosen: np.ndarray | bool = True,
    ) -> None:
        self._save_audit()
        now, rows = self.now(), answers["row"].to_numpy()
        rounds = now.rounds
        # The audit needs to know which labels came after it.
        last = rounds.max()
        latest = last if last and not (rounds[self._audit_saved] == last).any() else last + 1
        in_round = np.where(rounds[rows] > 0, rounds[rows], latest) * (chosen | now.audit[rows])
        cells, before = self._cells(answers), Readings(now).held(answers)
        for cell, was, suggested, number in zip(cells, before, shown, in_round.tolist(), strict=True):
            cell.update(was=was, suggested=suggested, round=number)
            if via != "undo":
                cell["accepted"] = bool(cell["accepted"])
        self._append(
            {"action": "label", "via": via, "cells": cells} | ({} if seconds is None else {"seconds": seconds})
        )
        now = self._label_set()  # another reader may just have written
        Readings(now).store(answers, self.types.colors)
        now.set_chosen(rows[in_round > 0], in_round[in_round > 0])
        now.unchoose(rows[in_round == 0])
        self.reviewed -= set(rows.tolist())
        if via != "undo":
            self.reviewed |= set(rows[pd.notna(before) | answers["settles"].to_numpy()].tolist())

    def _answers(self, label: str) -> pd.DataFrame:
        """Every reading and decision that is `label`."""
        answers = Readings(self.now()).answers()
        return answers[answers["label"] == label]

    def _cells(self, answers: pd.DataFrame) -> list[cell_identity.Cell]:
        """Answers as a journal's line has them. The line itself names this viewer's annotator."""
        cells = cell_identity.describe(self.table, answers["row"].to_numpy())
        for cell, answer in zip(cells, answers.astype(object).where(answers.notna(), None).itertuples(), strict=True):
            cell.update(label=answer.label, accepted=answer.accepted or False)
            cell.update({"annotator": answer.annotator} if answer.annotator != self.journal.annotator else {})
            cell.update({"settles": True} if answer.settles else {})
        return cells

    def _name_now(self, name: str | None) -> str | None:
        """What has become of a type, which another page may have renamed."""
        return name if name is None or name in self.types.names else self.journal.contents.renamed.get(name, name)

    def _rename(self, old: str, new: str) -> None:
        answers = self._answers(old)
        # Labels that came with the table are named one by one, so that those it gains later are never renamed.
        journalled = set(map(_voice, self.journal.contents.cells_labelled(old)))
        own = {"annotator": self.journal.annotator}
        others = [cell for cell in self._cells(answers) if _voice(own | cell) not in journalled]
        relabelling = [_relabelling(others, old, new, "rename")] if others else []
        styles = {} if new in self.types.names else {new: self.types.styles[old], old: None}
        self._append(
            {"action": "rename_type", "old": old, "new": new},
            *relabelling,
            styles=styles,
            tree=self.now().tree.renamed(old, new),
        )
        Readings(self._label_set()).store(answers.assign(label=new), self.types.colors)
        states.rename_within(self.table, old, new)

    def _set_excluded(self, rows: np.ndarray, excluded: bool) -> None:
        rows = rows[obs.excluded(self.table)[rows] != excluded]
        if not len(rows):
            return
        if excluded:
            self._qc_before.update(zip(rows.tolist(), obs.names_of(obs.qc_reasons(self.table)[rows]), strict=True))
        self.now().set_qc(rows, [keys.EXCLUDED if excluded else self._qc_before.get(r) for r in rows.tolist()])

    def _leave_audit(self, rows: np.ndarray) -> None:
        self.now().unchoose(rows)
        audit_design.rebase(self.now())
        self._audit_saved[rows] = False

    def _save_audit(self) -> None:
        """Journal the audit cells that were drawn elsewhere, or after a restart their labels would be trained on."""
        now = self.now()
        rows = np.flatnonzero(now.audit & ~self._audit_saved)
        if len(rows):
            self._append(self._audit_action(rows, now.rounds[rows]))
            self._audit_saved[rows] = True
            self._save_design()

    def _save_design(self) -> None:
        now = self.now()
        spoiled = list(self.table.obs_names[audit_design.spoiled(now)])
        self._append({"action": "audit_design", "samples": audit_design.by_sample(now), "spoiled": spoiled})

    def _audit_action(self, rows: np.ndarray, in_round: np.ndarray) -> Action:
        cells = zip(cell_identity.describe(self.table, rows), in_round.tolist(), strict=True)
        return {"action": "audit", "cells": [cell | {"round": number} for cell, number in cells]}

    def _restore(self) -> list[str]:
        self._follow_tree()
        cells = match_cells(self.journal.contents, self.table, self._n_restored)
        self._n_restored = self.journal.contents.n_actions
        notices = restore_labels(Readings(self._label_set()), self.journal, cells, self.types.colors)
        cells = cells[cells["row"] >= 0]
        self._set_excluded(cells.loc[cells["excluded"].isin([True]), "row"].to_numpy(), True)  # keeps their QC flags
        if len(cancelled := cells.loc[self._audit_saved[cells["row"]] & ~cells["audit"], "row"]):  # by another reader
            self._leave_audit(cancelled.to_numpy())
        audit_design.restore(self.now(), cells, self.journal.contents.audit_design.values())
        decide(self.table, self.journal.contents.stains)
        self.reviewed = self.reviewed - set(cells["row"].tolist()) | set(cells.loc[cells["reviewed"], "row"].tolist())
        self._audit_saved[cells.loc[cells["audit"], "row"].to_numpy()] = True
        self.now()
        return notices


def _relabelling(cells: Iterable[cell_identity.Cell], was: str, label: str, via: str) -> Action:
    change = {"label": label, "was": was, "suggested": None}
    return {"action": "label", "via": via, "cells": [cell | change for cell in cells]}


def _voice(cell: cell_identity.Cell) -> tuple[object, ...]:
    return cell_identity.key(cell), cell.get("annotator"), cell.get("settles", False)
