"""Counting a table's cells by what is known of them, for the audit and the abundances."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._labels.label_set import LabelSet
from .._learning.audit_intervals import AuditCounts, Census
from .._utils import keys

_CELLS_IN_CACHE = 65_536


class AuditTable:
    """The cells that are not excluded, with their labels and the model's calls as positions in `types`."""

    def __init__(self, known: LabelSet, key: str) -> None:
        table, label_key = known.table, known.question.label
        if keys.predicted(key) not in table.obs:
            raise ValueError(f"There are no calls in obs[{keys.predicted(key)!r}]. Run ff.tl.classify first.")
        self._obs, self._key = table.obs, key
        self._kept = kept = ~known.excluded
        labels, calls = known.labels[kept], obs.as_names(table.obs[keys.predicted(key)])[kept]
        found = [*calls.categories, *_listed_types(table, label_key)]
        self.types = [name for name in dict.fromkeys(found) if name != keys.UNKNOWN]
        self.label, self.call = (names.set_categories(self.types).codes for names in (labels, calls))
        self.drawn = known.audit[kept]
        self.known = self.label >= 0
        self.unknown = np.asarray(labels == keys.UNKNOWN)
        rounds = known.rounds[kept]
        audit_rounds = np.sort(rounds[self.drawn])
        is_late = rounds > audit_rounds.min(initial=np.iinfo(rounds.dtype).max)
        passed_over = known.sampled[kept] & ~is_late
        self.blank = ~self.known & (self.unknown | self.drawn | passed_over)
        """Without a type, and not among the cells that the audit stands for."""
        self.unseen = ~self.known & ~self.blank
        self.drawable = self.unseen | self.drawn | is_late
        """Open when the audit was drawn."""
        self.right = self.known & (self.label == self.call)
        # The share of the audit that was drawn before each known cell was chosen, and that could have had it.
        lateness = np.searchsorted(audit_rounds, rounds[self.known]) / max(len(audit_rounds), 1)
        self.late = np.where(self.drawn[self.known], 0, lateness)

    def census(self, groups: pd.Categorical | None = None) -> Census:
        """Count by type, in each of the `groups` of the table's cells or in one for all."""
        group = np.zeros(len(self.label), np.int8) if groups is None else groups.codes[self._kept]
        n_groups, n_types = 1 if groups is None else len(groups.categories), len(self.types)

        def by_type(which: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            pairs = group[which].astype(np.intp) * (n_types + 1) + codes[which] + 1
            return np.bincount(pairs, weights, n_groups * (n_types + 1)).reshape(n_groups, -1).astype(float)

        def called_and_others(which: np.ndarray) -> np.ndarray:
            counts = by_type(which, self.call)
            return np.stack([counts[:, 1:], counts.sum(axis=1, keepdims=True) - counts[:, 1:]])

        unseen, mistaken = called_and_others(self.unseen), self.drawn & self.known & ~self.right
        findings = AuditCounts(
            drawn=called_and_others(self.drawn),
            wrong=np.stack([by_type(mistaken, codes)[:, 1:] for codes in (self.call, self.label)]),
            blank=called_and_others(self.drawn & self.blank),
            expected=np.clip(self._doubts(group, n_groups) / np.maximum(unseen, 1), 0, 1),
        )
        return Census(
            known=by_type(self.known, self.label)[:, 1:],
            late=by_type(self.known, self.label, self.late)[:, 1:],
            unseen=unseen,
            blank=called_and_others(self.blank),
            findings=findings,
        )

    def findings(self) -> AuditCounts:
        """The wrong calls among the audit cells."""
        drawn, blank = self.drawn.sum(), (self.drawn & self.blank).sum()
        wrong = (self.drawn & self.known & ~self.right).sum()
        return AuditCounts(drawn, wrong, blank, expected=wrong / max(drawn - blank, 1))

    def unevenness(self, samples: pd.Categorical) -> float:
        """The Kolmogorov distance between the audit's spread over the samples and that of the cells open to it."""
        sample = pd.factorize(samples.codes[self._kept][self.drawable])[0]  # in order, so joined tables lie apart
        drawn = np.bincount(sample, self.drawn[self.drawable])
        return float(np.abs(np.cumsum(drawn / drawn.sum() - np.bincount(sample) / len(sample))).max())

    def _doubts(self, group: np.ndarray, n_groups: int) -> np.ndarray:
        """Errors × groups × types: how many the model itself expects among the unseen cells."""
        doubts = np.zeros((len(self.types), 2 * n_groups))
        rows = np.flatnonzero(self._kept)[self.unseen]
        call, group = self.call[self.unseen], group[self.unseen]
        for i, name in enumerate(self.types):
            if (column := keys.probability(name, self._key)) not in self._obs:
                continue
            probabilities = self._obs[column].to_numpy(dtype=np.float32)
            for part in (slice(start, start + _CELLS_IN_CACHE) for start in range(0, len(rows), _CELLS_IN_CACHE)):
                p, is_other = np.nan_to_num(probabilities[rows[part]]), call[part] != i
                doubts[i] += np.bincount(is_other * n_groups + group[part], np.where(is_other, p, 1 - p), 2 * n_groups)
        return doubts.T.reshape(2, n_groups, -1)


def called_counts(table: AnnData, calls: pd.Categorical, groups: pd.Categorical | None = None) -> np.ndarray:
    """Groups × the categories of `calls`: how many cells that are not excluded have each answer."""
    kept = ~obs.excluded(table) & (calls.codes >= 0)
    n_groups, n_types = 1 if groups is None else len(groups.categories), len(calls.categories)
    pairs = calls.codes[kept] + (0 if groups is None else groups.codes[kept].astype(np.intp) * n_types)
    return np.bincount(pairs, minlength=n_groups * n_types).reshape(n_groups, n_types)


def _listed_types(table: AnnData, label_key: str) -> pd.Index:
    """The labels' categories, unused ones too: "under 1.3%" is worth saying of a type that was looked for."""
    categories = pd.Categorical(table.obs[label_key]).categories if label_key in table.obs else []
    return obs.as_labels(pd.Series(categories)).categories
