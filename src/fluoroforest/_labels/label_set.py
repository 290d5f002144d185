"""Everything that people answered to one question. Nothing else reads or writes those columns of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.colors import store_categories, type_colors
from .._cells.table import detach
from .._utils import keys
from .._utils.messages import named
from . import states
from .type_tree import TypeTree

_COLUMNS = ("labels", "read", "sampled", "rounds", "audit", "excluded", "failed_qc", "signed_off", "tree", "outside")


@dataclass(frozen=True)
class Question:
    """The ``obs`` columns of one question. By default it is "which type?"."""

    label: str = keys.LABEL
    sampled: str = keys.SAMPLED
    round: str = keys.ROUND
    audit: str = keys.AUDIT
    signed_off: str = keys.SIGNED_OFF
    within: tuple[str, ...] = ()
    """The types whose cells it is asked of; all if there are none."""
    state: str | None = None
    """The marker, if the question is whether a cell is positive for it."""

    @classmethod
    def of_state(cls, table: AnnData, state: str, label_key: str) -> Self:
        """A state's answers have a column of their own, unless `label_key` names another."""
        marker = states.find(table, state)
        return cls.about(marker, states.declared(table)[marker], label_key)

    @classmethod
    def about(cls, marker: str, within: Sequence[str] = (), label_key: str = keys.LABEL) -> Self:
        """The same for a state that no table need have declared."""
        own = (keys.LABEL, keys.SAMPLED, keys.ROUND, keys.AUDIT, keys.SIGNED_OFF)
        label, sampled, in_round, audit, signed = (keys.state(marker) + name.removeprefix(keys.DEFAULT) for name in own)
        return cls(
            label if label_key == keys.LABEL else label_key, sampled, in_round, audit, signed, (*within,), marker
        )


class LabelSet:
    """A table's labels and flags. Each is read when first used, and again after a write through this object."""

    def __init__(self, table: AnnData, question: Question) -> None:
        self.table, self.question = table, question
        self.cell_types: list[str] = []
        """The answers on offer, while someone is labelling."""
        self.renamed: dict[str, str] = {}

    @classmethod
    def of(
        cls, table: AnnData, label_key: str = keys.LABEL, *, state: str | None = None, may_be_new: bool = False
    ) -> Self:
        """The types, or a `state`, in the column `label_key`. It must exist, unless the default or `may_be_new`."""
        if label_key != keys.LABEL and not may_be_new:
            obs.column(table, label_key, "label_key")
        return cls(table, Question(label_key) if state is None else Question.of_state(table, state, label_key))

    @classmethod
    def or_default(cls, table: AnnData, label_key: str, key: str = keys.DEFAULT) -> Self:
        """The labels behind the results `key`: those in `label_key`, or the default ones if there is no such column."""
        return cls.of(table, label_key if label_key in table.obs else keys.LABEL, state=states.of_key(table, key))

    def within(self, types: str | Sequence[str] | None) -> Self:
        """The same question, asked only of the cells of some types."""
        if types is None:
            return self
        return type(self)(self.table, replace(self.question, within=self.known_types(types)))

    def known_types(self, types: str | Sequence[str] | None) -> tuple[str, ...]:
        """The names that the user gave as ``within``, if the tree, the labels or the calls have them."""
        names = () if types is None else (types,) if isinstance(types, str) else tuple(types)
        others = [name for column in self._types() for name in column.categories]
        TypeTree.of(self.table).check_known(names, others, "within")
        return names

    def snapshot(self) -> Self:
        """Read everything now, so that another thread can work on it while the table changes."""
        for name in _COLUMNS:
            getattr(self, name)
        return self

    @cached_property
    def labels(self) -> pd.Categorical:
        """The label of every cell, missing where there is none."""
        if self.question.label in self.table.obs:
            column, state = self.table.obs[self.question.label], self.question.state
            return obs.as_labels(column) if state is None else states.as_answers(column, state)
        return obs.no_names(self.table.n_obs)

    @property
    def reading_columns(self) -> dict[str, str]:
        """The column of each annotator's own labels, by the name as a column spells it. `Readings` handles them."""
        prefix = keys.reading("", self.question.label)
        return {name.removeprefix(prefix): name for name in map(str, self.table.obs) if name.startswith(prefix)}

    @cached_property
    def read(self) -> np.ndarray:
        """Which cells an annotator has labelled."""
        found = np.zeros(self.table.n_obs, dtype=bool)
        for column in self.reading_columns.values():
            found |= obs.as_labels(self.table.obs[column]).codes >= 0
        return found

    @cached_property
    def sampled(self) -> np.ndarray:
        """Which cells were chosen for labelling."""
        return self._flag(self.question.sampled)

    @cached_property
    def audit(self) -> np.ndarray:
        """Which cells are in the blind random sample."""
        return self._flag(self.question.audit)

    @cached_property
    def rounds(self) -> np.ndarray:
        """The round in which each cell was chosen; 0 if it never was."""
        if self.question.round not in self.table.obs:
            return np.zeros(self.table.n_obs, dtype=np.int32)
        return pd.to_numeric(self.table.obs[self.question.round]).fillna(0).to_numpy(dtype=np.int32, copy=True)

    @cached_property
    def signed_off(self) -> np.ndarray:
        """Which cells are in a sample that a person has looked over."""
        return self._flag(self.question.signed_off)

    @cached_property
    def excluded(self) -> np.ndarray:
        """Which cells a person ruled out."""
        return obs.excluded(self.table)

    @cached_property
    def failed_qc(self) -> np.ndarray:
        """Which cells are not to be offered for labelling, the excluded ones among them."""
        return obs.qc_reasons(self.table).codes >= 0

    @cached_property
    def tree(self) -> TypeTree:
        """The study's types. A label that it lacks counts as a leaf at its top."""
        return TypeTree.of(self.table) if self.question.state is None else TypeTree()

    @cached_property
    def outside(self) -> np.ndarray:
        """Which cells the question is not asked of, going by their label or else by their call."""
        within, tree = self.question.within, TypeTree.of(self.table)
        inside = np.full(self.table.n_obs, not within)
        if not within and self.question.state is None:
            return ~inside
        if within and keys.cell_type() not in self.table.obs and not LabelSet.of(self.table).answered.all():
            raise ValueError(f"{named('within')} needs every cell's type. Run {named('ff.tl.classify')} first.")
        # A label above the wanted types, or Unknown, leaves the matter to the call.
        above = {keys.UNKNOWN}.union(*map(tree.ancestors, within))
        for types in self._types():
            names = types.categories
            wanted = tree.members(within, list(names)).any(axis=0) if within else names != keys.NOT_A_CELL
            decides = np.append(wanted | ~names.isin(above), False)[types.codes]
            inside[decides] = wanted[types.codes[decides]]
        return ~inside

    @property
    def answered(self) -> np.ndarray:
        """Which cells have a label, if only Unknown."""
        return self.labels.codes >= 0

    @property
    def seen(self) -> np.ndarray:
        """Which cells have a label, or lack one only because their readers differ."""
        return self.answered | self.read

    @property
    def called(self) -> np.ndarray:
        """Which cells have a label other than Unknown, and are not excluded."""
        return self.answered & np.asarray(self.labels != keys.UNKNOWN) & ~self.excluded

    @property
    def trainable(self) -> np.ndarray:
        """Which cells have a label to learn from."""
        return self.called & ~self.audit

    @property
    def open(self) -> np.ndarray:
        """Which cells may be offered with a suggestion."""
        return ~(self.seen | self.audit | self.failed_qc | self.outside)

    def names(self, rows: np.ndarray) -> list[str | None]:
        """The labels of some cells, with None where there is none."""
        return obs.names_of(self.labels[rows])

    def digest(self, with_audit_cells: bool) -> str:
        """A fingerprint of which cell has which label, whatever the order of rows."""
        rows = np.flatnonzero(self.answered & (with_audit_cells | ~self.audit))
        types = pd.util.hash_array(self.labels.categories.to_numpy(dtype=object), categorize=False) | np.uint64(1)
        return f"{obs.name_hashes(self.table, rows) @ types[self.labels.codes[rows]]:016x}"

    def set_labels(
        self,
        rows: Sequence[int] | np.ndarray,
        names: str | Iterable[str | None] | None,
        colors: dict[str, str] | None = None,
    ) -> None:
        """Label the cells at the positions `rows`, with one name for all or one each. None removes a label.

        The column stays categorical, with no unused category. A type keeps its colour, unless `colors` gives another.
        """
        self._reread()
        labels = with_names(self.labels, rows, names)
        palette = type_colors(self.table, labels.categories) | (colors or {})
        detach(self.table)
        store_categories(self.table, self.question.label, labels, palette)
        self._reread()

    def set_chosen(self, rows: np.ndarray, in_round: np.ndarray | int, audit: bool = False) -> None:
        """Flag cells as chosen for labelling. One that has a round keeps it."""
        self._reread()
        sampled, rounds, in_audit = self.sampled, self.rounds, self.audit
        sampled[rows], rounds[rows] = True, np.where(rounds[rows] > 0, rounds[rows], in_round)
        in_audit[rows] |= audit
        detach(self.table)
        self.table.obs[self.question.sampled], self.table.obs[self.question.round] = sampled, rounds
        if audit or self.question.audit in self.table.obs:
            self.table.obs[self.question.audit] = in_audit
        self._reread()

    def unchoose(self, rows: np.ndarray) -> None:
        """Take back the choice of cells, for the audit too."""
        if not len(rows):
            return
        self._reread()
        detach(self.table)
        question = self.question
        for name, values in (
            (question.sampled, self.sampled),
            (question.round, self.rounds),
            (question.audit, self.audit),
        ):
            if name in self.table.obs:
                values[rows] = 0
                self.table.obs[name] = values
        self._reread()

    def set_signed_off(self, rows: np.ndarray, signed_off: bool) -> None:
        """Flag the cells of a sample as looked over, or not."""
        flags = self._flag(self.question.signed_off)
        flags[rows] = signed_off
        detach(self.table)
        self.table.obs[self.question.signed_off] = flags
        self._reread()

    def set_qc(self, rows: np.ndarray, reasons: Sequence[str | None]) -> None:
        """Give cells a reason not to be offered, or none."""
        column = obs.qc_reasons(self.table)
        column = column.add_categories(sorted({r for r in reasons if r is not None} - set(column.categories)))
        column[rows] = np.array(reasons, dtype=object)
        detach(self.table)
        self.table.obs[keys.QC] = column.remove_unused_categories()
        self._reread()

    def restore_flags(self, cells: pd.DataFrame) -> None:
        """Set what a journal knows of its `cells` besides labels. Audit cells would otherwise be trained on."""
        cells = cells.reindex(columns=["row", "label", "excluded", "audit", "round"])
        rounds, audit = cells["round"].fillna(0).to_numpy(int), cells["audit"].isin([True]).to_numpy()
        for chosen, is_audit in (((rounds > 0) & cells["label"].notna().to_numpy(), False), (audit, True)):
            if chosen.any():
                self.set_chosen(cells["row"].to_numpy()[chosen], rounds[chosen], is_audit)
        decided = cells.dropna(subset="excluded").drop_duplicates("row", keep="last")
        decided = decided[decided["excluded"].to_numpy(bool) != self.excluded[decided["row"].to_numpy()]]
        if len(decided):
            self.set_qc(decided["row"].to_numpy(), [keys.EXCLUDED if out else None for out in decided["excluded"]])

    def _types(self) -> list[pd.Categorical]:
        """Each cell's call, if there are any, and its label."""
        calls = [obs.as_names(self.table.obs[keys.cell_type()])] if keys.cell_type() in self.table.obs else []
        return [*calls, LabelSet.of(self.table).labels]

    def _flag(self, name: str) -> np.ndarray:
        """A missing column or value, as after `concat`, is False."""
        if name not in self.table.obs:
            return np.zeros(self.table.n_obs, dtype=bool)
        values = self.table.obs[name]
        # Not np.array, whose search for attributes makes pandas build a hash table of every cell's name.
        return (values if values.dtype == bool else values.isin([True, "True"])).to_numpy(dtype=bool, copy=True)

    def _reread(self) -> None:
        for name in _COLUMNS:
            vars(self).pop(name, None)


def with_names(
    column: pd.Categorical, rows: Sequence[int] | np.ndarray, names: str | Iterable[str | None] | None
) -> pd.Categorical:
    """A new column with one name, or one each, at `rows`, and with no unused category."""
    given = pd.Categorical([names] if names is None or isinstance(names, str) else pd.Series(names, dtype=object))
    known = pd.Index(list(dict.fromkeys([*column.categories, *given.categories])), dtype=object)
    codes = column.codes.astype(np.int32)
    codes[np.asarray(rows, dtype=np.intp)] = np.append(known.get_indexer(given.categories), -1)[given.codes]
    return obs.as_names(pd.Series(pd.Categorical.from_codes(codes, categories=known, validate=False)))
