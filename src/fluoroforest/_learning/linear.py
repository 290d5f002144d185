"""Linear models, the smooth partners of the forest. Coefficients are (markers + 1) × types, the intercepts last."""

import numpy as np
from scipy.optimize import minimize

_REWEIGHTINGS = 2
_PENALTY, _INTERCEPT_PENALTY = 1.5, 0.01
_SHRINKAGE = 0.3


def linear_votes(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The softmax of each cell's scores, cells × types. Stored type by type, as a forest's votes are."""
    scores = (coefficients[:-1].T @ features.T).T
    scores += coefficients[-1]
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def fit_logistic(features: np.ndarray, codes: np.ndarray, n_types: int) -> np.ndarray:
    """A sparse logistic regression, in which the cells of rare types count for more.

    A type is defined by a few markers, so each refit penalises most the coefficients that were small before.
    """
    design = np.c_[features, np.ones(len(features))]
    weights = np.bincount(codes)[codes] ** -0.5
    weights /= weights.mean()
    penalty = np.full((design.shape[1], n_types), _PENALTY)
    penalty[-1] = _INTERCEPT_PENALTY
    coefficients = _ridge(design, codes, weights, penalty)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(coefficients[:-1])
        room = marker_strength(coefficients)[:, None] * (sizes + 0.3 * sizes.mean()) + 1e-4
        penalty[:-1] = _PENALTY * room.mean() / room
        coefficients = _ridge(design, codes, weights, penalty)
    return coefficients


def fit_discriminant(features: np.ndarray, codes: np.ndarray, n_types: int) -> np.ndarray:
    """A linear discriminant with a shrunken covariance. It goes by each type's centre, which a slip hardly moves."""
    sizes = np.bincount(codes, minlength=n_types)
    means = np.array([np.bincount(codes, column, n_types) for column in features.T]) / np.maximum(sizes, 1)
    residuals = features - means.T[codes]
    covariance = residuals.T @ residuals / max(len(codes) - n_types, 1)
    sphere = np.eye(len(covariance)) * (np.diag(covariance).mean() + 1e-3)
    slopes = np.linalg.solve((1 - _SHRINKAGE) * covariance + _SHRINKAGE * sphere, means)
    return np.vstack([slopes, np.where(sizes > 0, -(means * slopes).sum(axis=0) / 2, -1e9)])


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
        error = linear_votes(design[:, :-1], coefficients)
        value = -weights @ np.log(error[rows, codes] + 1e-30) + (penalty * coefficients**2).sum() / 2
        error[rows, codes] -= 1
        return value, ((design.T @ (error * weights[:, None]) + penalty * coefficients) * unit).ravel()

    best = minimize(
        loss, np.zeros(penalty.size), jac=True, method="L-BFGS-B", options={"maxiter": 60, "maxcor": 5, "ftol": 1e-4}
    )
    return best.x.reshape(penalty.shape) * unit
