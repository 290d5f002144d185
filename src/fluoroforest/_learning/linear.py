"""Linear models, the smooth partners of the forest. Coefficients are (markers + 1) × types, the intercepts last.

Labels come as cells × types: `allowed` says which types each label may mean, and `shares` how likely each is.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

_REWEIGHTINGS = 2
_PENALTY, _INTERCEPT_PENALTY = 1.5, 0.01


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities from cells × types scores, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def linear_votes(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The softmax of each cell's scores, cells × types. Stored type by type, as a forest's votes are."""
    scores = (coefficients[:-1].T @ features.T).T
    scores += coefficients[-1]
    return softmax(scores)


def label_weights(allowed: np.ndarray) -> np.ndarray:
    """How much each cell counts: 1 on average, and more in a rare type."""
    shares = allowed / allowed.sum(axis=1, keepdims=True)
    weights = (shares @ shares.sum(axis=0)) ** -0.5
    return weights * len(weights) / max(weights.sum(), 1e-30)


def fit_logistic(features: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A sparse logistic regression.

    A type is defined by a few markers, so each refit penalises most the coefficients that were small before.
    """
    design, weights = np.c_[features, np.ones(len(features))], label_weights(allowed)
    penalty = np.full((design.shape[1], allowed.shape[1]), _PENALTY)
    penalty[-1] = _INTERCEPT_PENALTY
    coefficients = _ridge(design, allowed, weights, penalty)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(coefficients[:-1])
        room = marker_strength(coefficients)[:, None] * (sizes + 0.3 * sizes.mean()) + 1e-4
        penalty[:-1] = _PENALTY * room.mean() / room
        coefficients = _ridge(design, allowed, weights, penalty, coefficients)
    return coefficients


def fit_discriminant(features: np.ndarray, shares: np.ndarray, shrinkage: float = 0.3) -> np.ndarray:
    """A linear discriminant with a shrunken covariance. It goes by each type's centre, which a slip hardly moves."""
    features, sizes = features.astype(np.float64), shares.sum(axis=0, dtype=np.float64)
    means = features.T @ shares / np.maximum(sizes, 1e-30)
    covariance = (features.T @ features - (means * sizes) @ means.T) / max(len(features) - len(sizes), 1)
    sphere = np.eye(len(covariance)) * (np.trace(covariance) / max(len(covariance), 1) + 1e-3)
    slopes = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * sphere, means)
    return np.vstack([slopes, np.where(sizes > 0, -(means * slopes).sum(axis=0) / 2, -1e9)])


def marker_strength(coefficients: np.ndarray) -> np.ndarray:
    """How much each marker counts, over all types."""
    return np.sqrt(np.mean(coefficients[:-1] ** 2, axis=1))


def minimised(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray) -> np.ndarray:
    """Roughly where a function, which gives its value and its gradient, is least."""
    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "maxcor": 5, "ftol": 1e-4}).x


def _ridge(
    design: np.ndarray, allowed: np.ndarray, weights: np.ndarray, penalty: np.ndarray, start: np.ndarray | float = 0
) -> np.ndarray:
    """Logistic regression with a penalty of its own for every coefficient, which scikit-learn's does not take."""
    allowed = np.asfortranarray(allowed)
    # Steps in units of the expected curvature converge several times sooner.
    unit = 1 / np.sqrt(penalty + 0.2 * (weights @ design**2)[:, None] / penalty.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(penalty.shape) * unit
        error = linear_votes(design[:, :-1], coefficients)
        meant = (error + 1e-30) * allowed
        right = meant.sum(axis=1)
        error -= meant / right[:, None]
        value = -weights @ np.log(right) + (penalty * coefficients**2).sum() / 2
        return value, ((design.T @ (error * weights[:, None]) + penalty * coefficients) * unit).ravel()

    return minimised(loss, (start / unit).ravel()).reshape(penalty.shape) * unit
