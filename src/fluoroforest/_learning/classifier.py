"""The classifiers, from finite features and type codes to probabilities."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._utils.messages import check_choice
from .balancing import BALANCERS, median_type_size, repeat_rare
from .calibration import sharpen
from .forest_fit import grow_forest
from .forest_predict import Forest
from .gates import Gates
from .hints import Hints, gated, say_of_gates
from .lineages import Branches
from .linear import fit_discriminant, fit_logistic, linear_votes, marker_strength

ClassifierName = Literal["guided_forest", "random_forest", "balanced_forest"]
Balance = Literal["smote", "downsample"] | None

_N_TREES, _TREES_PER_TYPE = 200, 32
# The say of the logistic regression and of the discriminant. The trees have the rest.
_LINEAR_SHARES = (0.35, 0.15)
_OFTEN = 0.15
_SAY_OF_BRANCHES = 1 / 3
# Keeps scikit-learn's forests to a size that can be saved, when whole named clusters are the labels.
_MOST_LEAVES = 10_000


@dataclass(frozen=True)
class Classifier:
    """A forest, and whatever votes with it."""

    forest: Forest
    coefficients: np.ndarray | None = None
    """The guided forest's linear models."""
    branches: Branches | None = None
    gates: Gates | None = None
    say_of_gates: float = 0
    split: Split | None = None

    def predict_proba(self, features: np.ndarray, power: float = 1) -> np.ndarray:
        """Probabilities, cells × types, which a `power` calibrates."""
        if self.gates is None:
            votes = self._learnt_votes(features)
        else:
            votes = self.gates.predict_proba(features)
            if self.say_of_gates < 1:
                _blend(votes, self._learnt_votes(features), 1 - self.say_of_gates)
        # Before a lineage is shared out, or doubt between its leaves would count against it.
        votes = sharpen(votes, power)
        return votes if self.split is None else self.split.divided(votes, features, power)

    def check(self, n_markers: int) -> None:
        """Refuse trees that would send the kernel out of bounds."""
        for forest in [self.forest, *([self.branches.forest] if self.branches else [])]:
            forest.check(n_markers, forest.shares.shape[-1])
        split = self.split
        while split is not None:
            if split.leaves is not None:
                split.leaves.check(n_markers)
            split = split.earlier

    def _learnt_votes(self, features: np.ndarray) -> np.ndarray:
        votes = self.forest.predict_proba(features)
        if self.coefficients is not None:
            votes += np.float32(1e-3 / votes.shape[1])  # no type's trees may have claimed the cell
            votes *= np.float32(1 - sum(_LINEAR_SHARES)) / votes.sum(axis=1, keepdims=True)
            for share, linear in zip(_LINEAR_SHARES, self.coefficients, strict=True):
                votes += np.float32(share) * linear_votes(features, linear)
        if self.branches is not None:
            _blend(votes, self.branches.predict_proba(features), _SAY_OF_BRANCHES)
        return votes


@dataclass(frozen=True)
class Split:
    """A lineage that was learnt as one type, so that labels of its leaves hardly move the other types."""

    types: np.ndarray
    """Which types are its leaves."""
    leaves: Classifier | None
    """What tells them apart; None while nothing does."""
    earlier: Split | None

    def divided(self, votes: np.ndarray, features: np.ndarray, power: float) -> np.ndarray:
        """The votes, with those for the lineage, which come last, shared among its leaves."""
        if self.earlier is not None:
            votes = self.earlier.divided(votes, features, power)
        shares = 1 / self.types.sum() if self.leaves is None else self.leaves.predict_proba(features, power)
        result = np.empty((len(votes), len(self.types)), dtype=votes.dtype, order="F")
        result[:, ~self.types], result[:, self.types] = votes[:, :-1], votes[:, -1:] * shares
        return result


def _blend(votes: np.ndarray, others: np.ndarray, say: float) -> None:
    votes *= np.float32(1 - say)
    votes += np.float32(say) * others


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
            hints = Hints(features[:0], types[:0], types[:0], None, features[:0])
        features, hints = hints.without_idle_states(features, codes)
        if (lineage := hints.split_lineage(codes)) is not None:
            return self._fit_split(features, codes, lineage, rng, hints)
        gates, say, seed = None, 0.0, int(rng.integers(2**62))
        if hints.rules is not None:
            labelled = np.vstack([features, hints.coarse]), np.vstack([types[codes], hints.allowed])
            gates, rows, stand_ins = gated(hints.rules, hints.tissue, *labelled, rng)
            say = say_of_gates(hints.rules, labelled[1])
            features, codes = np.vstack([features, hints.tissue[rows]]), np.append(codes, stand_ins)
        # Resampling belongs here, inside every fold: outside, synthetic copies of test cells leak into training.
        if self.balance is not None and len(np.unique(codes)) > 1:
            features, codes = BALANCERS[self.balance](features, codes, rng)
        features, allowed = np.vstack([features, hints.coarse]), np.vstack([types[codes], hints.allowed])
        if self.classifier == "guided_forest":
            learnt = _guided_forest(features, allowed, hints, seed)
        else:
            learnt = _PLAIN_FORESTS[self.classifier](features, _drawn_types(features, allowed, rng), n_types, rng)
        return replace(learnt, gates=gates, say_of_gates=say)

    def _fit_split(
        self, features: np.ndarray, codes: np.ndarray, lineage: np.ndarray, rng: np.random.Generator, hints: Hints
    ) -> Classifier:
        n_others, inside = np.count_nonzero(~lineage), lineage[codes]
        merged = np.where(inside, n_others, np.cumsum(~lineage)[codes] - 1)
        own = (hints.allowed == lineage).all(axis=1)
        rest, seed = hints.of_cells(~own).merged(lineage), rng.bit_generator.state

        def fit_with(kept: np.ndarray) -> Classifier:
            rng.bit_generator.state = seed
            cells = np.vstack([features[kept], hints.coarse[own]])
            return self.fit(cells, np.append(merged[kept], np.full(own.sum(), n_others)), int(n_others) + 1, rng, rest)

        # Labels of its leaves join the lineage's own only where they correct them, unless that is often.
        above = fit_with(~inside)
        if (missed := inside & (above.predict_proba(features).argmax(axis=1) != n_others)).any():
            above = fit_with(~inside | missed | (missed.sum() > _OFTEN * inside.sum()))
        hints = hints.within(lineage, hints.tissue[above.predict_proba(hints.tissue).argmax(axis=1) == n_others])
        leaves = None
        if inside.any() or len(hints.coarse) or hints.rules is not None:
            leaves = self.fit(features[inside], np.cumsum(lineage)[codes[inside]] - 1, lineage.sum(), rng, hints)
        return replace(above, split=Split(lineage, leaves, above.split))


def _guided_forest(features: np.ndarray, allowed: np.ndarray, hints: Hints, seed: int) -> Classifier:
    """Extra trees for each type, half of whose tries go to the markers on which a sparse linear model relies."""
    logistic = fit_logistic(features, allowed)
    shares = _shares(features, allowed, logistic)
    linear = np.array([logistic, fit_discriminant(features, shares)], dtype=np.float32)
    reliance = marker_strength(logistic) ** 2 + 1e-12
    odds = np.tile(reliance + reliance.mean(), (allowed.shape[1], 1))
    # A cell whose label allows several types joins some of each one's trees, and is never held against them.
    forest = grow_forest(features, shares, ~allowed, odds, _TREES_PER_TYPE, seed)
    sizes, branches = hints.lineages.sum(axis=1), None
    if len(lineages := np.unique(hints.lineages[(sizes > 1) & (sizes < allowed.shape[1])], axis=0)):
        signs = np.zeros_like(odds) if hints.rules is None else hints.rules.signs
        branches = Branches.grow(features, allowed, lineages, odds[0], signs, _TREES_PER_TYPE, seed + 1)
    return Classifier(forest, linear, branches)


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
