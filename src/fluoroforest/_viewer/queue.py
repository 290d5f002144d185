"""The order in which cells are offered, and to which page."""

from collections import defaultdict

import numpy as np

from .._labels.label_set import LabelSet
from .page import Page

MODES = ("useful", "suspects", "audit")


class Queue:
    """Cells stay in it once labelled and are passed over, so that undoing a label brings the cell back."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rows = np.empty(0, dtype=np.intp)
        self._holders: dict[str, dict[int, Page]] = defaultdict(dict)
        self._rng = rng

    def add(self, rows: np.ndarray) -> None:
        """Put cells at the end."""
        self.rows = np.concatenate([self.rows, rows[~np.isin(rows, self.rows)]])

    def add_sampled(self, rows: np.ndarray, rounds: np.ndarray) -> None:
        """Put first the cells that the user sampled. Shuffled within a round, so that half an audit is still random."""
        new = self._rng.permutation(rows[~np.isin(rows, self.rows)])
        self.rows = np.concatenate([new[np.argsort(rounds[new], kind="stable")], self.rows])

    def forget(self, rows: np.ndarray) -> None:
        """Take cells out."""
        self.rows = self.rows[~np.isin(self.rows, rows)]

    def waiting(self, now: LabelSet, mode: str | None = None) -> np.ndarray:
        """The cells still to be labelled: those of the audit, the useful ones, or all."""
        rows = self.rows[(now.labels.codes[self.rows] < 0) & ~now.read[self.rows] & ~now.excluded[self.rows]]
        return rows if mode is None else rows[now.audit[rows] == (mode == "audit")]

    def n_spare(self, now: LabelSet) -> int:
        """How many useful cells no page has been given."""
        return int((~np.isin(self.waiting(now, "useful"), self.held("useful"))).sum())

    def held(self, mode: str, but: Page | None = None) -> list[int]:
        """The cells that belong to some page, other than `but`."""
        holders = self._holders[mode]
        others = {page for page in set(holders.values()) if page is not but and page.present}
        return [row for row, page in holders.items() if page in others] if others else []

    def deal(self, page: Page, rows: np.ndarray, n: int) -> tuple[list[int], int]:
        """The first `n` of `rows` that no other page has, which become this one's; and how many the others have."""
        rows = rows[~np.isin(rows, list(page.skipped))]
        elsewhere = np.isin(rows, self.held(page.mode, but=page))
        hand = rows[~elsewhere][:n].tolist()
        self._holders[page.mode].update(dict.fromkeys(hand, page))
        return hand, int(elsewhere.sum())

    def release(self, page: Page) -> None:
        """Let others have the cells of a page."""
        self._holders[page.mode] = {row: other for row, other in self._holders[page.mode].items() if other is not page}

    def take_over(self, page: Page) -> None:
        """Give a page the cells of all the others."""
        self._holders[page.mode] = dict.fromkeys(self._holders[page.mode], page)
