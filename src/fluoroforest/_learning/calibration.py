"""Turning votes into probabilities that come true as often as they say."""

import numpy as np
from scipy.optimize import minimize_scalar

_FLOOR = np.float32(1e-3)


def sharpen(votes: np.ndarray, power: float) -> np.ndarray:
    """Temperature scaling, in place: each row raised to a power and made to sum to one."""
    if power != 1:
        votes += _FLOOR
        np.power(votes, np.float32(power), out=votes)
        votes /= votes.sum(axis=1, keepdims=True)
    return votes


def fit_power(votes: np.ndarray, codes: np.ndarray) -> float:
    """The power that makes out-of-fold votes most likely."""
    testable = np.flatnonzero(np.bincount(codes)[codes] > 1)
    votes, codes = votes[testable], codes[testable]

    def loss(log_power: float) -> float:
        right = sharpen(votes.copy(), np.exp(log_power))[np.arange(len(codes)), codes]
        # The second term holds a handful of labels, all called rightly, back from claiming certainty.
        return -np.log(right + 1e-30).sum() + 2 * log_power**2

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))
