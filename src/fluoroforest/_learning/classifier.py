"""The classifiers, from finite features and type codes to probabilities."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._messages import check_choice
from .balancing import BALANCERS, median_type_size, repeat_rare
from .forest import Forest
from .growing import grow_forest
from .linear import fit_linear, marker_strength, softmax

ClassifierName = Literal["guided_forest", "random_forest", "balanced_forest"]
Balance = Literal["smote", "downsample"] | None

N_TREES = 200
_LINEAR_SHARE = 0.5
# Keeps scikit-learn's forests to a size that can be saved, when whole named clusters are the labels.
_MOST_LEAVES = 10_000


@dataclass(frozen=True)
class Classifier:
    """A forest, and for the guided forest the linear model that votes with it."""

    forest: Forest
    coefficients: np.ndarray | None = None

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Uncalibrated probabilities, cells × types."""
        votes = self.forest.predict_proba(features)
        if self.coefficients is not None:
            linear = softmax(features @ self.coefficients[:-1] + self.coefficients[-1])
            votes += np.float32(_LINEAR_SHARE) * (linear - votes)
        return votes


@dataclass(frozen=True)
class Method:
    """How to fit a classifier."""

    classifier: ClassifierName = "guided_forest"
    balance: Balance = None
    n_trees: int = N_TREES

    def __post_init__(self) -> None:
        check_choice("classifier", self.classifier, _FITTERS)
        check_choice("balance", self.balance, [None, *BALANCERS])

    def fit(self, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
        """Fit on cells whose types are coded from 0 to `n_types` - 1. Some types may have no cell."""
        # Resampling belongs here, inside every fold: outside, synthetic copies of test cells leak into training.
        if self.balance is not None and codes.min() < codes.max():
            features, codes = BALANCERS[self.balance](features, codes, rng)
        return _FITTERS[self.classifier](features, codes, n_types, self.n_trees, rng)


def _guided_forest(
    features: np.ndarray, codes: np.ndarray, n_types: int, n_trees: int, rng: np.random.Generator
) -> Classifier:
    """Extra trees that mostly try the markers on which a sparse linear model relies."""
    weights = 1 / np.maximum(np.bincount(codes, minlength=n_types), 1)
    weights /= weights[codes].mean()
    coefficients = fit_linear(features, codes, weights)
    odds = marker_strength(coefficients) ** 2 + 1e-6
    n_tries = max(2, features.shape[1] // 3)
    return Classifier(grow_forest(features, codes, weights, odds, n_trees, n_tries, 1.0, rng), coefficients)


def _random_forest(
    features: np.ndarray, codes: np.ndarray, n_types: int, n_trees: int, rng: np.random.Generator
) -> Classifier:
    from sklearn.ensemble import RandomForestClassifier

    return _fitted(RandomForestClassifier(n_trees), features, codes, n_types, rng)


def _balanced_forest(
    features: np.ndarray, codes: np.ndarray, n_types: int, n_trees: int, rng: np.random.Generator
) -> Classifier:
    from imblearn.ensemble import BalancedRandomForestClassifier

    if codes.min() == codes.max():
        return _random_forest(features, codes, n_types, n_trees, rng)
    # Every tree sees as many cells of each type as the rarest has, so a single label would starve them all.
    features, codes = repeat_rare(features, codes, median_type_size(codes))
    return _fitted(BalancedRandomForestClassifier(n_trees), features, codes, n_types, rng)


def _fitted(forest: Any, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
    most_leaves = _MOST_LEAVES if len(codes) > 2 * _MOST_LEAVES else None
    forest.set_params(random_state=int(rng.integers(2**31)), max_leaf_nodes=most_leaves)
    return Classifier(Forest.from_sklearn(forest.fit(features, codes), n_types))


_FITTERS = {"guided_forest": _guided_forest, "random_forest": _random_forest, "balanced_forest": _balanced_forest}
