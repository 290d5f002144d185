"""Prediction-powered estimates with intervals that hold for small counts.

The cells of a type are those called so, less the false calls, plus the missed cells. The audit measures the rate of
each of these two errors. Each rate gets a Jeffreys interval, which keeps its width when no error was seen, and the two
are combined by recovering their variances from their limits (MOVER).

Shares are of the cells that the reader can call. A cell that the reader cannot is of no type, and leaves the
denominator. How many of the cells that are not of a type are such is a further rate, which is measured in the same way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

LEVEL = 0.95

# Samples differ, so however many cells the others have in the audit, they weigh as no more than this many errors.
_BORROWED_ERRORS = 0.5
_BORROWED_UNCLEAR = 2.0

FALSE, MISSED = 0, 1
"""The first axis of every array with errors: among the cells called a type, and among the others."""


class Interval(NamedTuple):
    """An estimate with its limits."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class AuditCounts:
    """What the audit cells showed. Where they were drawn with unequal chances, counts are what they are worth."""

    drawn: np.ndarray
    wrong: np.ndarray
    blank: np.ndarray
    """Left open. These may well be the hard cells, so the limits allow for any answer."""
    expected: np.ndarray
    """The model's own estimate of the rate. It weighs as one cell, so it decides only where none was drawn."""

    @property
    def rate(self) -> np.ndarray:
        """The share of errors."""
        return (self.wrong + self.expected) / (self.drawn - self.blank + 1)

    def errors(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        """Among `cells` others: the errors if no blank is one, with a margin below; if all are, with one above."""
        tail, worst = (1 - LEVEL) / 2, self.wrong + self.blank
        least, most = ((wrong + self.expected) / (self.drawn + 1) for wrong in (self.wrong, worst))
        floor = np.where(self.wrong > 0, betaincinv(self.wrong + 0.5, self.drawn - self.wrong + 0.5, tail), 0)
        ceiling = np.where(worst < self.drawn, betaincinv(worst + 0.5, self.drawn - worst + 0.5, 1 - tail), 1)
        reach = np.sqrt(cells * (cells + self.drawn))  # the rate is uncertain, and so is its outcome in these cells
        below, above = np.maximum(least - floor, 0), np.maximum(ceiling - most, 0)
        return cells * least, reach * below, cells * most, reach * above


@dataclass(frozen=True)
class Census:
    """The cells of each group. Arrays are groups × types, or errors × groups × types."""

    known: np.ndarray
    """Labelled with the type."""
    late: np.ndarray
    """Of those, the ones chosen after the audit was drawn. Errors among them are mended, but it still counts them."""
    unseen: np.ndarray
    """Those that the audit cells stand for."""
    blank: np.ndarray
    """Neither known nor stood for."""
    findings: AuditCounts
    unclear: AuditCounts
    """Of the audit cells that are not of the type, those that the reader could not call."""


def abundances(census: Census) -> Interval:
    """The share of each type in each group, among the cells that the reader can call."""
    unseen, blank, findings = census.unseen, census.blank, _with_other_groups(census.findings, census.unseen)
    n_unseen, n_blank = unseen.sum(axis=0), blank.sum(axis=0)
    unclear = _with_other_groups(census.unclear, np.ones_like(unseen), _BORROWED_UNCLEAR)

    errors = (unseen + blank) * findings.rate
    guessed = (unseen + blank)[FALSE] - errors[FALSE] + errors[MISSED]
    others = np.stack([errors[FALSE], (unseen + blank)[MISSED] - errors[MISSED]])
    n_unclear = (others * unclear.rate).sum(axis=0)
    # Each type's strata give their own count of the unclear cells. The largest types' are the surest.
    n_callable = n_unseen + n_blank - _ratio((guessed * n_unclear).sum(axis=1), guessed.sum(axis=1))[:, None]
    count = census.known + n_callable * _ratio(guessed, guessed.sum(axis=1, keepdims=True))
    total = count.sum(axis=1, keepdims=True)
    share = _ratio(count, total)

    least, below, most, above = findings.errors(unseen)
    least = np.maximum(least - census.late, 0)
    # A cell that proves to be of the type may have been counted as unclear, and then adds to the denominator too.
    below, above = (margin * (1 - share * unclear.rate) for margin in (below, above))
    _, fewer, _, more = (share * margin * census.unclear.wrong.any() for margin in unclear.errors(others))
    low = unseen[FALSE] - most[FALSE] + least[MISSED] - _in_quadrature(above[FALSE], below[MISSED], *fewer)
    high = unseen[FALSE] - least[FALSE] + most[MISSED] + _in_quadrature(below[FALSE], above[MISSED], *more)
    low, high = (census.known + np.clip(limit, 0, n_unseen) for limit in (np.floor(low), np.ceil(high)))
    return Interval(share, np.minimum(_ratio(low, total), share), np.clip(_ratio(high + n_blank, total), share, 1))


def wrong_calls(unseen: float, blank: float, late: float, findings: AuditCounts) -> Interval:
    """The number of wrong calls among the cells without a label."""
    least, below, most, above = findings.errors(np.asarray(unseen, dtype=float))
    estimate = (unseen + blank) * findings.rate
    # Later rounds take the hardest cells. At worst, all of the `late` ones were errors that the audit still counts.
    low, high = np.floor(least - below - late * (1 - findings.rate)), np.ceil(most + above)
    return Interval(estimate, np.clip(low, 0, estimate), np.maximum(np.minimum(high, unseen) + blank, estimate))


def _with_other_groups(own: AuditCounts, unseen: np.ndarray, at_most: float = _BORROWED_ERRORS) -> AuditCounts:
    """Each group's own audit cells, and as many imagined ones as the other groups' are worth to it."""
    drawn, wrong, blank, cells, doubts = (
        count.sum(axis=1, keepdims=True) - count
        for count in (own.drawn, own.wrong, own.blank, unseen, unseen * own.expected)
    )
    # Errors are carried over in proportion to the model's doubts. By head, every type would be put in every sample.
    doubt = (own.expected + 1e-6) / (_ratio(doubts, cells) + 1e-6)
    blanks = _ratio(blank, drawn)
    rate = np.minimum(doubt * _ratio(wrong, drawn), 1 - blanks)
    worth = drawn / (np.maximum(doubt, 1) + drawn * rate / at_most)
    return AuditCounts(own.drawn + worth, own.wrong + worth * rate, own.blank + worth * blanks, own.expected)


def _in_quadrature(*margins: np.ndarray) -> np.ndarray:
    return np.linalg.norm(margins, axis=0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
