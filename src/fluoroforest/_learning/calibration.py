"""Turning votes into probabilities that come true as often as they say."""

import numpy as np
from scipy.optimize import minimize_scalar

_FLOOR = np.float32(1e-3)
_POWER_WITHOUT_LABELS = 0.7
_FEWEST_UNLABELLED = 100
# Measured on five public tables, from 100 to 1,500 labels, both chosen and random.
_SELECTION_EXPONENT = 1 / 3


def sharpen(votes: np.ndarray, power: float) -> np.ndarray:
    """Temperature scaling, in place: each row raised to a power and made to sum to one."""
    if power != 1:
        votes += _FLOOR
        np.power(votes, np.float32(power), out=votes)
        votes /= votes.sum(axis=1, keepdims=True)
    return votes


def calibrate(votes: np.ndarray, codes: np.ndarray, tissue_votes: np.ndarray) -> tuple[float, str]:
    """The power for a model's votes, and why its confidences give no estimate of its accuracy, if they do not."""
    if not len(votes):
        return _POWER_WITHOUT_LABELS, "These calls are provisional: no labels have tested them. Label some cells."
    return fit_power(votes, codes) * selection_factor(votes, tissue_votes), ""


def fit_power(votes: np.ndarray, codes: np.ndarray) -> float:
    """The power that makes out-of-fold votes most likely."""
    testable = np.flatnonzero(np.bincount(codes)[codes] > 1)
    votes, codes = votes[testable], codes[testable]

    def loss(log_power: float) -> float:
        right = sharpen(votes.copy(), np.exp(log_power))[np.arange(len(codes)), codes]
        # The second term holds a handful of labels, all called rightly, back from claiming certainty.
        return -np.log(right + 1e-30).sum() + 2 * log_power**2

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def selection_factor(votes: np.ndarray, tissue_votes: np.ndarray) -> float:
    """What to multiply the power by, where the labelled cells are harder or easier than the unlabelled ones.

    A cell that was asked about was a close call, so a firm out-of-fold vote on it is more often a fluke than the same
    vote elsewhere. For random labels the factor is near 1.
    """
    if len(tissue_votes) < _FEWEST_UNLABELLED:
        return 1.0
    doubt, usual_doubt = (1.001 - some.max(axis=1).mean(dtype=np.float64) for some in (votes, tissue_votes))
    return float(np.clip(doubt / usual_doubt, 0.5, 2) ** _SELECTION_EXPONENT)
