"""The order in which cells are offered."""

from collections.abc import Iterable

import numpy as np

from .._labels.label_set import LabelSet

MODES = ("useful", "suspects", "audit")


class Queue:
    """Cells stay in it once labelled and are passed over, so that undoing a label brings the cell back."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.mode = "useful"
        self.similar: list[int] = []
        """Cells asked for with "more like this", which come first."""
        self.skipped: set[int] = set()
        self.reviewed: set[int] = set()
        """Cells whose label has had a second look."""
        self.rows = np.empty(0, dtype=np.intp)
        self._rng = rng

    def add(self, rows: np.ndarray) -> None:
        """Put cells at the end."""
        self.rows = np.concatenate([self.rows, rows[~np.isin(rows, self.rows)]])

    def add_sampled(self, rows: np.ndarray, rounds: np.ndarray) -> None:
        """Put first the cells that the user sampled. Shuffled within a round, so that half an audit is still random."""
        new = self._rng.permutation(rows[~np.isin(rows, self.rows)])
        self.rows = np.concatenate([new[np.argsort(rounds[new], kind="stable")], self.rows])

    def waiting(self, now: LabelSet) -> np.ndarray:
        """The cells still to be labelled."""
        rows = self.rows[(now.labels.codes[self.rows] < 0) & ~now.excluded[self.rows]]
        return rows[~np.isin(rows, list(self.skipped))]

    def doubted(self, now: LabelSet, suspects: Iterable[int]) -> np.ndarray:
        """The `suspects` that still want a second look."""
        trainable, passed = now.trainable, self.skipped | self.reviewed
        return np.array([row for row in suspects if trainable[row] and row not in passed], int)

    def upcoming(self, now: LabelSet, doubted: np.ndarray, n: int) -> list[tuple[int, str]]:
        """The next `n` cells, each with the reason that it is offered."""
        if self.mode == "suspects":
            rows, reason = doubted, "suspect"
        else:
            rows, reason = self.waiting(now), "useful"
            rows = rows[now.audit[rows]] if self.mode == "audit" else rows
        is_open = now.open
        cells = {row: "similar" for row in self.similar if is_open[row] and row not in self.skipped}
        for row in rows[:n].tolist():
            cells.setdefault(row, reason)
        return list(cells.items())[:n]
