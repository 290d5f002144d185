"""The classifiers, from finite features and type codes to probabilities."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._utils.messages import check_choice
from .balancing import BALANCERS, median_type_size, repeat_rare
from .forest_fit import grow_forest
from .forest_predict import Forest
from .linear import fit_discriminant, fit_logistic, linear_votes, marker_strength

ClassifierName = Literal["guided_forest", "random_forest", "balanced_forest"]
Balance = Literal["smote", "downsample"] | None

_N_TREES, _TREES_PER_TYPE = 200, 32
# The say of the logistic regression and of the discriminant. The trees have the rest.
_LINEAR_SHARES = (0.35, 0.15)
# Keeps scikit-learn's forests to a size that can be saved, when whole named clusters are the labels.
_MOST_LEAVES = 10_000


@dataclass(frozen=True)
class Classifier:
    """A forest, and for the guided forest the linear models that vote with it."""

    forest: Forest
    coefficients: np.ndarray | None = None

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Uncalibrated probabilities, cells × types."""
        votes = self.forest.predict_proba(features)
        if self.coefficients is not None:
            votes += np.float32(1e-3 / votes.shape[1])  # no type's trees may have claimed the cell
            votes *= np.float32(1 - sum(_LINEAR_SHARES)) / votes.sum(axis=1, keepdims=True)
            for share, linear in zip(_LINEAR_SHARES, self.coefficients, strict=True):
                votes += np.float32(share) * linear_votes(features, linear)
        return votes


@dataclass(frozen=True)
class ClassifierSpec:
    """How to fit a classifier."""

    classifier: ClassifierName = "guided_forest"
    balance: Balance = None

    def __post_init__(self) -> None:
        check_choice("classifier", self.classifier, _FITTERS)
        check_choice("balance", self.balance, [None, *BALANCERS])

    def fit(self, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
        """Fit on cells whose types are coded from 0 to `n_types` - 1. Some types may have no cell."""
        # Resampling belongs here, inside every fold: outside, synthetic copies of test cells leak into training.
        if self.balance is not None and codes.min() < codes.max():
            features, codes = BALANCERS[self.balance](features, codes, rng)
        return _FITTERS[self.classifier](features, codes, n_types, rng)


def _guided_forest(features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
    """Extra trees for each type, half of whose tries go to the markers on which a sparse linear model relies."""
    linear = np.array([fit(features, codes, n_types) for fit in (fit_logistic, fit_discriminant)], dtype=np.float32)
    reliance = marker_strength(linear[0]) ** 2 + 1e-12
    return Classifier(grow_forest(features, codes, n_types, reliance + reliance.mean(), _TREES_PER_TYPE, rng), linear)


def _random_forest(features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
    from sklearn.ensemble import RandomForestClassifier

    return _fitted(RandomForestClassifier(_N_TREES), features, codes, n_types, rng)


def _balanced_forest(features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
    from imblearn.ensemble import BalancedRandomForestClassifier

    if codes.min() == codes.max():
        return _random_forest(features, codes, n_types, rng)
    # Every tree sees as many cells of each type as the rarest has, so a single label would starve them all.
    features, codes = repeat_rare(features, codes, median_type_size(codes))
    return _fitted(BalancedRandomForestClassifier(_N_TREES), features, codes, n_types, rng)


def _fitted(forest: Any, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator) -> Classifier:
    most_leaves = _MOST_LEAVES if len(codes) > 2 * _MOST_LEAVES else None
    forest.set_params(random_state=int(rng.integers(2**31)), max_leaf_nodes=most_leaves)
    return Classifier(Forest.from_sklearn(forest.fit(features, codes), n_types))


_FITTERS = {"guided_forest": _guided_forest, "random_forest": _random_forest, "balanced_forest": _balanced_forest}


def marker_importance(
    classifier: Classifier, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator
) -> np.ndarray:
    """Types × markers: the votes that a type's cells lose when a marker is shuffled, as shares of the type's loss."""
    rows = np.arange(len(codes))
    before = classifier.predict_proba(features)[rows, codes]
    losses = np.empty((n_types, features.shape[1]))
    for m in range(features.shape[1]):
        shuffled = features.copy()
        shuffled[:, m] = rng.permutation(features[:, m])
        losses[:, m] = np.bincount(codes, before - classifier.predict_proba(shuffled)[rows, codes], n_types)
    losses = np.maximum(losses, 0) + 1e-9
    return (losses / losses.sum(axis=1, keepdims=True)).astype(np.float32)
