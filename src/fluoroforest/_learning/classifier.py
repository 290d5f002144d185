"""The classifiers, from finite features and type codes to probabilities."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._utils.messages import check_choice
from .balancing import BALANCERS, median_type_size, repeat_rare
from .forest_fit import grow_forest
from .forest_predict import Forest
from .gates import Gates
from .hints import Hints, gated, say_of_gates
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
    """A forest, for the guided forest the linear models that vote with it, and the gates of a marker table."""

    forest: Forest
    coefficients: np.ndarray | None = None
    gates: Gates | None = None
    say_of_gates: float = 0

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Uncalibrated probabilities, cells × types."""
        if self.gates is None:
            return self._learnt_votes(features)
        votes = self.gates.predict_proba(features)
        if self.say_of_gates < 1:
            votes *= np.float32(self.say_of_gates)
            votes += np.float32(1 - self.say_of_gates) * self._learnt_votes(features)
        return votes

    def _learnt_votes(self, features: np.ndarray) -> np.ndarray:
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
        check_choice("classifier", self.classifier, ["guided_forest", *_PLAIN_FORESTS])
        check_choice("balance", self.balance, [None, *BALANCERS])

    def fit(
        self,
        features: np.ndarray,
        codes: np.ndarray,
        n_types: int,
        rng: np.random.Generator,
        hints: Hints | None = None,
    ) -> Classifier:
        """Fit on cells whose types are coded from 0 to `n_types` - 1. Some types may have no cell."""
        types = np.eye(n_types, dtype=bool)
        if hints is None:
            hints = Hints(features[:0], types[:0], None, features[:0])
        gates, n_labels = None, len(codes) + len(hints.coarse)
        if hints.rules is not None:
            labelled = np.vstack([features, hints.coarse]), np.vstack([types[codes], hints.allowed])
            gates, rows, stand_ins = gated(hints.rules, hints.tissue, *labelled, rng)
            features, codes = np.vstack([features, hints.tissue[rows]]), np.append(codes, stand_ins)
        # Resampling belongs here, inside every fold: outside, synthetic copies of test cells leak into training.
        if self.balance is not None and len(np.unique(codes)) > 1:
            features, codes = BALANCERS[self.balance](features, codes, rng)
        features, allowed = np.vstack([features, hints.coarse]), np.vstack([types[codes], hints.allowed])
        if self.classifier == "guided_forest":
            learnt = _guided_forest(features, allowed, rng)
        else:
            learnt = _PLAIN_FORESTS[self.classifier](features, _drawn_types(features, allowed, rng), n_types, rng)
        return learnt if gates is None else replace(learnt, gates=gates, say_of_gates=say_of_gates(n_labels))


def _guided_forest(features: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> Classifier:
    """Extra trees for each type, half of whose tries go to the markers on which a sparse linear model relies."""
    logistic = fit_logistic(features, allowed)
    shares = _shares(features, allowed, logistic)
    linear = np.array([logistic, fit_discriminant(features, shares)], dtype=np.float32)
    reliance = marker_strength(logistic) ** 2 + 1e-12
    return Classifier(grow_forest(features, shares, reliance + reliance.mean(), _TREES_PER_TYPE, rng), linear)


def _shares(features: np.ndarray, allowed: np.ndarray, logistic: np.ndarray) -> np.ndarray:
    """Cells × types: how likely each type is, of those that a cell's label allows."""
    shares = (linear_votes(features, logistic) + 1e-9) * allowed
    return shares / shares.sum(axis=1, keepdims=True)


def _drawn_types(features: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One type for each cell, for the forests that take no coarse label."""
    if allowed.sum() == len(allowed):
        return allowed.argmax(axis=1)
    return rng.multinomial(1, _shares(features, allowed, fit_logistic(features, allowed))).argmax(axis=1)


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


_PLAIN_FORESTS = {"random_forest": _random_forest, "balanced_forest": _balanced_forest}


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
