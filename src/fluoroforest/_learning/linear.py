"""Sparse multinomial logistic regression: the smooth partner of the forest, and its guide to the markers."""

import numpy as np
from scipy.optimize import minimize

_REWEIGHTINGS = 2
_INTERCEPT_PENALTY = 0.01


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn each row of scores into probabilities, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def fit_linear(features: np.ndarray, codes: np.ndarray, type_weights: np.ndarray) -> np.ndarray:
    """Coefficients, (markers + 1) × types, with the intercepts last.

    A type is defined by a few markers, so each refit penalises most the coefficients that were small before.
    """
    design = np.c_[features, np.ones(len(features))]
    penalty = np.ones((design.shape[1], len(type_weights)))
    penalty[-1] = _INTERCEPT_PENALTY
    coefficients = _ridge(design, codes, type_weights[codes], penalty)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(coefficients[:-1])
        room = marker_strength(coefficients)[:, None] * (sizes + 0.3 * sizes.mean()) + 1e-4
        penalty[:-1] = room.mean() / room
        coefficients = _ridge(design, codes, type_weights[codes], penalty)
    return coefficients.astype(np.float32)


def marker_strength(coefficients: np.ndarray) -> np.ndarray:
    """How much each marker counts, over all types."""
    return np.sqrt(np.mean(coefficients[:-1] ** 2, axis=1))


def _ridge(design: np.ndarray, codes: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Logistic regression with a penalty of its own for every coefficient, which scikit-learn's does not take."""
    rows = np.arange(len(codes))
    # Steps in units of the expected curvature converge several times sooner.
    unit = 1 / np.sqrt(penalty + 0.2 * (weights @ design**2)[:, None] / penalty.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(penalty.shape) * unit
        error = softmax(design @ coefficients)
        value = -weights @ np.log(error[rows, codes] + 1e-30) + (penalty * coefficients**2).sum() / 2
        error[rows, codes] -= 1
        return value, ((design.T @ (error * weights[:, None]) + penalty * coefficients) * unit).ravel()

    best = minimize(loss, np.zeros(penalty.size), jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-5})
    return best.x.reshape(penalty.shape) * unit
