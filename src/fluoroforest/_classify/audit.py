"""What the audit cells say of a table's calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._cells import obs
from .._labels import audit_design
from .._labels.label_set import LabelSet
from .._learning import audit_intervals
from .._learning.audit_intervals import AuditCounts, Census
from .._utils import keys
from .._utils.messages import listed
from .counts import Naming, naming_at

_CELLS_IN_CACHE = 65_536


class AuditTable:
    """The cells that are not excluded, with their labels and calls as positions in `types`; -1 for no type."""

    def __init__(self, known: LabelSet, calls: pd.Categorical, naming: Naming) -> None:
        self._table, self._naming = known.table, naming
        self.kept = kept = ~known.excluded & ~known.outside
        self._names = [*calls.categories, *_listed_types(known)]
        self.types = [name for name in dict.fromkeys(map(naming, self._names)) if name not in keys.RESERVED_TYPES]
        self.label, self.call = (self._codes(names[kept]) for names in (known.labels, calls))
        self.samples = obs.samples(known.table)[kept]
        self.chance, answered = audit_design.read(known).chance[kept], known.seen[kept]
        reached = np.bincount(self.samples.codes, self.chance)[self.samples.codes] > 0
        self.covered = (self.chance > 0) | (reached & (answered | known.audit[kept]))
        self.drawn = known.audit[kept] & (self.chance > 0)
        self.known = self.label >= 0
        self.not_cell = np.asarray(known.labels[kept] == keys.NOT_A_CELL)
        self.unclear = answered & ~self.known
        """Looked at, but given no type: Unknown, no cell at all, too coarse a name, or readers who differ."""
        rounds = known.rounds[kept]
        audit_rounds = np.sort(rounds[self.drawn])
        is_late = rounds > audit_rounds.min(initial=np.iinfo(rounds.dtype).max)
        self.blank = ~answered & (known.audit[kept] | (known.sampled[kept] & ~is_late) | ~self.covered)
        """Without an answer, and not among the cells that the audit stands for."""
        self.unseen = ~answered & ~self.blank
        self.right = self.known & (self.label == self.call)
        # The share of the audit that was drawn before each known cell was chosen, and that could have had it.
        lateness = np.searchsorted(audit_rounds, rounds[self.known]) / max(len(audit_rounds), 1)
        self.late = np.where(self.drawn[self.known], 0, lateness)

    def accuracy(self) -> dict[str, Any]:
        """The fields of ``tl.audit`` that describe the calls as a whole. Some audit cell must have a type."""
        labelled, left_open = self.drawn & self.known, self.drawn & self.blank
        weights = self._weights(labelled | left_open)
        worth = weights.sum() / (weights**2).sum()
        drawn, wrong, blank = (
            worth * self._weights(which).sum() for which in (labelled | left_open, labelled & ~self.right, left_open)
        )
        found = AuditCounts(drawn, wrong, blank, expected=wrong / (drawn - blank))
        known, unseen, blanks = self.known & self.covered, self.unseen.sum(), (self.blank & self.covered).sum()
        can_call, unknown = self._share(self.known), self.unclear & ~self.not_cell
        errors = audit_intervals.wrong_calls(can_call * unseen, can_call * blanks, self.late.sum(), found)
        n_callable = known.sum() + can_call * (unseen + blanks)
        accuracy, high, low = (float(1 - ((known & ~self.right).sum() + count) / n_callable) for count in errors)
        n_unknown = (unknown & self.covered).sum() + self._share(unknown) * (unseen + blanks)
        uncovered = np.bincount(self.samples.codes, ~self.covered, len(self.samples.categories))
        return {
            "accuracy": accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "level": audit_intervals.LEVEL,
            "callable": float(n_callable / (n_callable + n_unknown)),
            "n_cells": int(self.covered.sum()),
            "n_uncovered": int(uncovered.sum()),
            "uncovered": self.samples.categories[uncovered > 0].to_numpy(dtype=object),
            "n_top_up": int(np.ceil(uncovered.sum() * np.median(self.chance[self.drawn]))),
            "n_drawn": int(self.drawn.sum()),
            "n_labelled": int(labelled.sum()),
            "n_correct": int((labelled & self.right).sum()),
            "n_unknown": int((self.drawn & unknown).sum()),
            "n_not_cells": int((self.drawn & self.not_cell).sum()),
            "n_open": int(left_open.sum()),
        }

    def census(self, key: str, groups: np.ndarray, n_groups: int) -> Census:
        """Count by type in each group. `groups` has a position for each of the table's cells, or -1 to leave it out."""
        group, n_types = groups[self.kept].astype(np.intp) % (n_groups + 1), len(self.types)

        def by_type(which: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            pairs = group[which] * (n_types + 1) + codes[which] + 1
            return np.bincount(pairs, weights, (n_groups + 1) * (n_types + 1)).reshape(n_groups + 1, -1)[:-1] * 1.0

        def called_and_others(which: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            counts = by_type(which, self.call, weights)
            return np.stack([counts[:, 1:], counts.sum(axis=1, keepdims=True) - counts[:, 1:]])

        def weighed(which: np.ndarray) -> np.ndarray:
            return called_and_others(self.drawn & which, self._weights(self.drawn & which))

        # Cells of unequal weight are worth fewer cells (Kish).
        drawn, squares = weighed(self.drawn), called_and_others(self.drawn, self._weights(self.drawn) ** 2)
        worth = np.where(drawn > 1e-9, drawn / np.maximum(squares, 1e-18), 0)
        mistaken = self.drawn & self.known & ~self.right
        missed = by_type(mistaken, self.label, self._weights(mistaken))[:, 1:]
        wrong = worth * np.stack([weighed(mistaken | self.unclear)[0], missed])
        drawn, blank, unseen = worth * drawn, worth * weighed(self.blank), called_and_others(self.unseen)
        others = np.stack([wrong[0], np.maximum(drawn - blank - wrong, 0)[1]])
        false, missed = np.clip(self._doubts(key, group, n_groups + 1)[:, :-1] / np.maximum(unseen, 1), 0, 1)
        can_call, none = self._share(self.known), np.zeros_like(unseen)
        return Census(
            known=by_type(self.known, self.label)[:, 1:],
            late=by_type(self.known, self.label, self.late)[:, 1:],
            unseen=unseen,
            blank=called_and_others(self.blank),
            findings=AuditCounts(drawn, wrong, blank, np.stack([1 - (1 - false) * can_call, missed * can_call])),
            unclear=AuditCounts(others, np.minimum(worth * weighed(self.unclear), others), none, none + 1 - can_call),
        )

    def _codes(self, names: pd.Categorical) -> np.ndarray:
        places = pd.Index(self.types, dtype=object).get_indexer([self._naming(name) for name in names.categories])
        return np.append(places, -1).astype(np.int16)[names.codes]

    def _weights(self, which: np.ndarray) -> np.ndarray:
        """For how many cells each of these audit cells stands, relative to the others."""
        return self.chance[self.drawn].max() / self.chance[which].astype(float)

    def _share(self, which: np.ndarray) -> float:
        """Of the audit cells with an answer."""
        return float(self._weights(self.drawn & which).sum() / self._weights(self.drawn & ~self.blank).sum())

    def _doubts(self, key: str, group: np.ndarray, n_groups: int) -> np.ndarray:
        """Errors × groups × types: how many the model itself expects among the unseen cells."""
        doubts = np.zeros((len(self.types), 2 * n_groups))
        rows = np.flatnonzero(self.kept)[self.unseen]
        call, group, cells = self.call[self.unseen], group[self.unseen], self._table.obs
        for i, name in enumerate(self.types):
            parts = {keys.probability(part, key) for part in self._names if self._naming(part) == name}
            columns = [cells[part].to_numpy(dtype=np.float32) for part in sorted(parts) if part in cells]
            for start in range(0, len(rows) if columns else 0, _CELLS_IN_CACHE):
                some = slice(start, start + _CELLS_IN_CACHE)
                p, is_other = np.nan_to_num(sum(column[rows[some]] for column in columns)), call[some] != i
                doubts[i] += np.bincount(is_other * n_groups + group[some], np.where(is_other, p, 1 - p), 2 * n_groups)
        return doubts.T.reshape(2, n_groups, -1)


def measure_accuracy(labels: LabelSet, calls: pd.Categorical, level: int | None = None) -> dict[str, Any] | None:
    """The accuracy of any `calls`, which matter only for labelled cells. None until an audit cell has a type."""
    cells = AuditTable(labels, calls, naming_at(labels.table, level))
    return cells.accuracy() if (cells.drawn & cells.known).any() else None


def describe(audit: Mapping[str, Any]) -> str:
    """The accuracy, with what it is of."""
    figure, low, high = (f"{audit[name]:.1%}" for name in ("accuracy", "accuracy_low", "accuracy_high"))
    measured = f"{figure} ({audit['level']:.0%} interval {low} to {high}), from {audit['n_labelled']:,} random cells."
    if audit["n_unknown"]:
        text = f"The reader could call {audit['callable']:.0%} of the cells. Audited accuracy on those: {measured}"
    else:
        text = f"Audited accuracy: {measured}"
    if "model_agreement" in audit:
        text += (
            f" On the {audit['n_read_twice']:,} cells that were called twice, the readers agree with each other on "
            f"{audit['reader_agreement']:.0%}, and the model agrees with them on {audit['model_agreement']:.0%}."
        )
    return f"{text} {coverage(audit)}".strip()


def coverage(audit: Mapping[str, Any]) -> str:
    """What the audit leaves out; empty if nothing."""
    if not audit["n_uncovered"]:
        return ""
    return (
        f"It covers {audit['n_cells']:,} cells, and says nothing of {audit['n_uncovered']:,} that were excluded or "
        f"absent when it was drawn, in {listed(audit['uncovered'], 5)}. "
        f"Draw {audit['n_top_up']:,} more audit cells to cover them."
    )


def _listed_types(labels: LabelSet) -> pd.Index:
    """The labels' categories, unused ones too: "under 1.3%" is worth saying of a type that was looked for."""
    column, cells = labels.question.label, labels.table.obs
    return obs.as_labels(pd.Series(pd.Categorical(cells[column]).categories if column in cells else [])).categories
