"""A marker table as a model. It starts as the table's soft gates, and labels move its thresholds and its rules."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from .gating import otsu
from .linear import fit_discriminant, minimised, softmax

# Over the distance between a marker's dim and bright cells, a gate's log odds rise by this much.
_SLOPE = 5.0
_DOUBT = 0.02  # no single gate rules a type out
# Having a marker speaks for a type. Most cells lack most markers, so lacking one says little.
_REWARD = 2.2
# Past its gate, a brighter marker still speaks a little more for a type.
_BRIGHTER = 0.5
# A type with no rule would otherwise fit every cell perfectly.
_HANDICAP = 2.0
# How far labels are expected to move each kind of number from where the table puts it, as standard deviations.
_SHIFT, _STEEPNESS, _RULE, _NO_RULE, _NAMED, _UNNAMED, _OFFSET = 0.3, 0.3, 0.7, 0.2, 0.15, 0.08, 1.0
_SLIPS = 0.2


@dataclass(frozen=True)
class Rules:
    """What a marker table asks of cells. A type may have several ways to fit."""

    members: np.ndarray
    """Gates × markers. A cell passes a gate if it has any marker that is 1 here, or lacks any that is -1."""
    asked: np.ndarray
    """Ways × gates: 1 must pass, -1 must not, 0 either."""
    types: np.ndarray
    """The type of each way, in order. Every type has one, if only an empty one."""
    threshold: np.ndarray
    gap: np.ndarray
    """For each marker, how far its bright cells are from its dim ones."""

    @classmethod
    def on(cls, tissue: np.ndarray, members: np.ndarray, asked: np.ndarray, types: np.ndarray) -> Self:
        """With each marker's threshold found in the features of some cells."""
        splits = [otsu(column) if signs.any() else (0, 1) for column, signs in zip(tissue.T, members.T, strict=True)]
        return cls(members, asked, types, *np.array(splits, dtype=np.float32).T.copy())

    def select(self, columns: np.ndarray) -> Self:
        """For some of the markers. A gate that loses one asks nothing any more."""
        whole = np.abs(self.members[:, columns]).sum(axis=1) == np.abs(self.members).sum(axis=1)
        members, asked = self.members[whole][:, columns], self.asked[:, whole]
        return replace(self, members=members, asked=asked, threshold=self.threshold[columns], gap=self.gap[columns])

    def merged(self, types: np.ndarray) -> Self | None:
        """With some types as one, the last, of which is asked what all of theirs have in common."""
        inside = types[self.types]
        others = np.cumsum(~types)[self.types[~inside]] - 1
        asked = np.vstack([self.asked[~inside], self._common(inside)])
        return self._asking(asked, np.append(others, np.count_nonzero(~types)))

    def within(self, types: np.ndarray) -> Self | None:
        """What tells some types from each other."""
        inside = types[self.types]
        return self._asking(self.asked[inside] - self._common(inside), np.cumsum(types)[self.types[inside]] - 1)

    def _common(self, ways: np.ndarray) -> np.ndarray:
        return self.asked[ways][0] * (np.ptp(self.asked[ways], axis=0) == 0)

    def _asking(self, asked: np.ndarray, types: np.ndarray) -> Self | None:
        used = asked.any(axis=0)
        return replace(self, members=self.members[used], asked=asked[:, used], types=types) if used.any() else None

    @property
    def signs(self) -> np.ndarray:
        """Types × markers: above 0 for those that a type has, below for those that it lacks."""
        return self.by_type((self.asked.astype(int) @ self.members).T).T

    def heights(self, features: np.ndarray) -> np.ndarray:
        """Cells × gates: how far each cell is past each gate, in gaps."""
        past = (features.T - self.threshold[:, None]) / self.gap[:, None]
        heights = np.empty((len(self.members), len(features)), dtype=past.dtype)
        for height, signs in zip(heights, self.members, strict=True):
            (past[signs != 0] * signs[signs != 0, None]).max(axis=0, out=height)
        return heights.T

    def fits(self, features: np.ndarray, slack: float) -> np.ndarray:
        """Cells × types: whether a cell misses none of a type's gates by more than `slack` gaps."""
        heights = self.heights(features)
        missed = (heights < -slack) @ (self.asked.T > 0) | (heights > slack) @ (self.asked.T < 0)
        return self.by_type((~missed).astype(int)) > 0

    def by_type(self, by_way: np.ndarray) -> np.ndarray:
        """Cells × types, added up from cells × ways."""
        firsts = np.flatnonzero(np.diff(self.types, prepend=-1))
        return by_way if len(firsts) == len(self.types) else np.add.reduceat(by_way, firsts, axis=1)


@dataclass(frozen=True)
class Gates:
    """A logistic regression on soft gates and on the markers themselves."""

    rules: Rules
    shift: np.ndarray
    slope: np.ndarray
    weights: np.ndarray
    """For each way, in rows: passing each gate, failing each gate, each marker, and an intercept."""

    @classmethod
    def as_written(cls, rules: Rules) -> Self:
        """The table's own gates."""
        has, lacks, n_gates = rules.asked.T > 0, rules.asked.T < 0, len(rules.members)
        alone = np.abs(rules.members).sum(axis=1, keepdims=True) == 1
        brighter = _BRIGHTER * (rules.members * alone / rules.gap).T @ has
        intercept = np.log(_REWARD) * has.sum(axis=0) - _HANDICAP * ~(has | lacks).any(axis=0)
        weights = np.vstack([has, lacks, brighter, intercept - rules.threshold @ brighter], dtype=np.float32)
        return cls(rules, np.zeros(n_gates, np.float32), np.full(n_gates, _SLOPE, np.float32), weights)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Cells × types."""
        return self.rules.by_type(softmax(self._scores(features)))

    def fitted(self, features: np.ndarray, allowed: np.ndarray, importance: np.ndarray) -> Gates:
        """Moved as far as some labelled cells demand. `allowed` is cells × types: what each label may mean."""
        rules, n_gates = self.rules, len(self.shift)
        heights, allowed = rules.heights(features), allowed[:, rules.types]
        by_marker = np.where(rules.members.any(axis=0), _NAMED, _UNNAMED)
        room = np.where(self.weights != 0, _RULE, _NO_RULE)
        room[2 * n_gates :] = np.append(by_marker, _OFFSET)[:, None]

        def moved(steps: np.ndarray) -> Gates:
            shift, steepness, weights = np.split(steps, [n_gates, 2 * n_gates])
            return replace(
                self,
                shift=(_SHIFT * shift).astype(np.float32),
                slope=(self.slope * np.exp(_STEEPNESS * steepness)).astype(np.float32),
                weights=(self.weights + room * weights.reshape(room.shape)).astype(np.float32),
            )

        def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
            now = moved(steps)
            odds = (heights - now.shift) * now.slope
            passing = _passing(odds)
            design = _design(passing, features)
            votes = softmax(design @ now.weights)
            right = (votes * allowed).sum(axis=1)
            likelihood = right + _SLIPS / votes.shape[1]
            error = votes * (right[:, None] - allowed) * (importance / likelihood)[:, None]
            to_pass, to_fail = np.split(error @ now.weights[: 2 * n_gates].T, 2, axis=1)
            to_odds = (to_pass / passing - to_fail / (1 - passing)) * (passing - _DOUBT) * (1 - _DOUBT - passing)
            to_odds /= 1 - 2 * _DOUBT
            slopes = [-to_odds.sum(axis=0) * now.slope * _SHIFT, (to_odds * odds).sum(axis=0) * _STEEPNESS]
            gradient = np.concatenate([*slopes, (design.T @ error * room).ravel()])
            return steps @ steps / 2 - importance @ np.log(likelihood), steps + gradient

        return moved(minimised(loss, np.zeros(2 * n_gates + room.size))) if len(features) else self

    def settled(self, tissue: np.ndarray, say: float) -> Self:
        """With a `say` for where each type's gated cells really lie, which mends thresholds that cut through them."""
        named = np.append(self.rules.members.any(axis=0), True)
        cells, gated = tissue[:, named[:-1]], self._scores(tissue)
        centres = np.zeros((np.count_nonzero(named), gated.shape[1]), np.float32)
        for _ in range(2):
            shares = softmax(3 * (gated + cells @ centres[:-1] + centres[-1]))
            found = fit_discriminant(cells, shares, shrinkage=0.1)
            found[-1] = np.maximum(found[-1], -1e4) + np.log(shares.mean(axis=0) + 1e-9)
            centres[:] = say * found
        weights = self.weights.copy()
        weights[2 * len(self.shift) + np.flatnonzero(named)] += centres
        return replace(self, weights=weights)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        passing = _passing((self.rules.heights(features) - self.shift) * self.slope)
        return (self.weights.T @ _design(passing, features).T).T


def _passing(odds: np.ndarray) -> np.ndarray:
    return _DOUBT + (1 - 2 * _DOUBT) * expit(odds)


def _design(passing: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.vstack([np.log(passing.T), np.log(1 - passing.T), features.T, np.ones(len(features), passing.dtype)]).T
