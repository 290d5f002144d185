"""Telling cells from fragments, debris and merged cells, with evidence that the types themselves never rest on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from .linear import fit_logistic, linear_votes

_RIDGE, _ROUNDS_OF_TRIMMING, _OUTLYING = 0.02, 3, 3.7
_SAY_OF_TYPES = 3
# Size comes first. The signal and single markers count as far as the answers insist.
_SAY_OF_MEASURES, _SAY_OF_MARKERS = np.array([1, 1, 0.4, 0.4, 0.4]), 0.08
_FREEDOM = 3
# Keeps the share that is estimated for the tissue from falling to nothing, where the evidence is weak.
_SAY_OF_LABELS = 0.1


@dataclass(frozen=True)
class Debris:
    """The chance that an object is not one cell. A size is the log of its area over the usual one in its sample."""

    code: int
    """The position of that answer among the model's types."""
    types: np.ndarray
    """A linear model of the real cells' types."""
    usual_size: np.ndarray
    """The size of a cell, as a linear function of its markers and its likely types."""
    scale: np.ndarray
    """The mean and the spread of each measure."""
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls,
        code: int,
        codes: np.ndarray,
        labelled: tuple[np.ndarray, np.ndarray],
        tissue: tuple[np.ndarray, np.ndarray],
    ) -> Self | None:
        """From the features and sizes of `labelled` objects and of random ones. None without both kinds of label."""
        from sklearn.linear_model import LogisticRegression

        is_debris = codes == code
        if is_debris.all() or not is_debris.any():
            return None
        types = fit_logistic(labelled[0][~is_debris], codes[~is_debris, None] == np.unique(codes[~is_debris]))
        usual_size = _robust_line(_design(tissue[0], types), tissue[1])
        measures = _measures(*tissue, types, usual_size)
        scale = np.array([measures.mean(axis=0), np.maximum(measures.std(axis=0), 0.02)])
        found = cls(code, types, usual_size, scale, np.empty(0))
        line = LogisticRegression(C=_FREEDOM, max_iter=300).fit(found._evidence(*labelled), is_debris)
        # Odd objects are labelled more often than they occur (Saerens et al. 2002).
        scores, labelled_share = line.decision_function(found._evidence(*tissue)), is_debris.mean()
        shift = 0.0
        for _ in range(20):
            share = np.average([expit(scores + shift).mean(), labelled_share], weights=[1, _SAY_OF_LABELS])
            shift = min(logit(share) - logit(labelled_share), 0)
        return cls(code, types, usual_size, scale, np.append(line.coef_, line.intercept_ + shift))

    def chance(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For each object. An unknown size counts as the usual one."""
        return expit(self._evidence(features, sizes) @ self.coefficients[:-1] + self.coefficients[-1])

    def revised(self, probabilities: np.ndarray, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The `probabilities`, in place, with this chance for its own answer and the rest shared among the types."""
        chance = np.where(np.isnan(probabilities[:, 0]), np.nan, self.chance(np.nan_to_num(features), sizes))
        probabilities += 1e-9
        probabilities[:, self.code] = 0
        probabilities *= ((1 - chance) / probabilities.sum(axis=1))[:, None]
        probabilities[:, self.code] = chance
        return probabilities

    def _evidence(self, features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        scores = (_measures(features, sizes, self.types, self.usual_size) - self.scale[0]) / self.scale[1]
        scores *= _SAY_OF_MEASURES
        # Too much and too little of a measure are different faults.
        return np.c_[scores.clip(min=0), (-scores).clip(min=0), _SAY_OF_MARKERS * features]


def _design(features: np.ndarray, types: np.ndarray) -> np.ndarray:
    return np.c_[features, np.ones(len(features)), _SAY_OF_TYPES * linear_votes(features, types)]


def _measures(features: np.ndarray, sizes: np.ndarray, types: np.ndarray, usual_size: np.ndarray) -> np.ndarray:
    """Size, size for a cell of its kind, total signal, how unusual the signal is, and how clearly it is of one type."""
    design = _design(features, types)
    by_size = np.nan_to_num(np.c_[sizes, sizes - design @ usual_size])
    clearness = design[:, -types.shape[1] :].max(axis=1)
    return np.c_[by_size, features.mean(axis=1), np.sqrt((features**2).mean(axis=1)), clearness]


def _robust_line(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A ridge regression that leaves out what lies far from it, as the very objects that are sought do."""
    design, values = design[np.isfinite(values)], values[np.isfinite(values)]
    line, kept = np.zeros(design.shape[1]), np.ones(len(values), dtype=bool)
    for _ in range(_ROUNDS_OF_TRIMMING if len(values) else 0):
        penalty = _RIDGE * len(values) * np.eye(len(line))
        line = np.linalg.solve(design[kept].T @ design[kept] + penalty, design[kept].T @ values[kept])
        errors = np.abs(values - design @ line)
        kept = errors <= _OUTLYING * np.median(errors)
    return line
