"""Turning votes into probabilities that come true as often as they say."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

_FLOOR = np.float32(1e-3)
_FEWEST_UNLABELLED = 100
# These were measured on five public tables, with labels that were chosen, random, obvious or fallible.
_SELECTION_EXPONENT = 0.55
_POWER_OF_GATES, _POWER_IF_OBVIOUS = 0.55, 0.95
_SLIPS_PER_DOUBT, _MOST_DOUBTS, _POWER_OF_SLIPS = 0.7, 0.3, 0.4
# Labelled cells are obvious if they leave less than this share of the doubt that the others of their types leave.
_OBVIOUS = 0.85
_LABELS_TO_TEST_GATES = 20


class Calibration(NamedTuple):
    """How to turn a model's votes into probabilities."""

    power: float
    untested: bool = False
    """Whether too few labels have tested a marker table."""
    obvious: bool = False
    """Whether the labels say nothing of how hard the other cells are."""


def sharpen(votes: np.ndarray, power: float) -> np.ndarray:
    """Temperature scaling, in place: each row raised to a power and made to sum to one."""
    if power != 1:
        votes += _FLOOR
        np.power(votes, np.float32(power), out=votes)
        votes /= votes.sum(axis=1, keepdims=True)
    return votes


def calibrate(
    votes: np.ndarray, codes: np.ndarray, tissue_votes: np.ndarray, *, gated: bool, own_choice: bool, doubts: float
) -> Calibration:
    """From the out-of-fold `votes` on labelled cells, and the votes on others.

    `own_choice` is whether the person chose the cells, and `doubts` the share of answers that named no single type.
    """
    if not len(votes):
        return Calibration(_POWER_OF_GATES, untested=True)
    ratio, error = _difficulty(votes, codes, tissue_votes)
    # Who is often unsure is also sometimes wrong, which the folds would otherwise count against the model.
    slips = _SLIPS_PER_DOUBT * min(doubts, _MOST_DOUBTS)
    # A cell that was asked about was a close call, so a firm vote on it is more often a fluke than elsewhere.
    power = fit_power(votes, codes, slips) * np.clip(ratio, 0.5, 2) ** _SELECTION_EXPONENT
    if own_choice and ratio + error < _OBVIOUS:
        weight = min((_OBVIOUS - ratio) / 0.2, 1)
        return Calibration(float(power ** (1 - weight) * _POWER_IF_OBVIOUS**weight), obvious=True)
    if gated and len(codes) < _LABELS_TO_TEST_GATES:
        weight = len(codes) / _LABELS_TO_TEST_GATES
        return Calibration(float(power**weight * _POWER_OF_GATES ** (1 - weight)), untested=True)
    return Calibration(float(power))


def fit_power(votes: np.ndarray, codes: np.ndarray, slips: float = 0) -> float:
    """The power that makes the labels most likely, if a share of them slip to any type that the cell resembles."""
    testable = np.flatnonzero(np.bincount(codes)[codes] > 1)
    votes, codes = votes[testable], codes[testable]
    by_slip = slips * sharpen(votes.copy(), _POWER_OF_SLIPS)[np.arange(len(codes)), codes]

    def loss(log_power: float) -> float:
        right = sharpen(votes.copy(), np.exp(log_power))[np.arange(len(codes)), codes]
        # The second term holds a handful of labels, all called rightly, back from claiming certainty.
        return -np.log((1 - slips) * right + by_slip + 1e-30).sum() + 2 * log_power**2

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def _difficulty(votes: np.ndarray, codes: np.ndarray, tissue_votes: np.ndarray) -> tuple[float, float]:
    """The doubt about the labelled cells over that about other cells of their types, and its margin of error."""
    called = tissue_votes.argmax(axis=1)
    counts = np.bincount(called, minlength=votes.shape[1])
    # A type's only label is always in doubt, whatever the cell.
    known = (counts[codes] > 0) & (np.bincount(codes)[codes] > 1)
    if len(tissue_votes) < _FEWEST_UNLABELLED or not known.any():
        return 1, 0
    usual = np.bincount(called, 1.001 - tissue_votes.max(axis=1), len(counts))[codes[known]] / counts[codes[known]]
    doubt = 1.001 - votes[known].max(axis=1)
    ratio = doubt.mean() / usual.mean()
    return float(ratio), float(2 * (doubt - ratio * usual).std() / usual.mean() / np.sqrt(len(doubt)))
