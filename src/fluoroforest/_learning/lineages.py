"""Trees that follow the tree of types: each tells a type or a lineage from its siblings alone.

A rare type then need not learn again what its lineage's many labels already show.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .forest_fit import grow_forest
from .forest_predict import Forest

_FLOOR = 0.01


@dataclass(frozen=True)
class Branches:
    """A type's vote is the product of those on the way down to it."""

    forest: Forest
    members: np.ndarray
    """Nodes × types: the leaves of each lineage, then each type by itself."""
    parents: np.ndarray
    """The position of each node's parent, or -1 at the top."""

    @classmethod
    def grow(
        cls,
        features: np.ndarray,
        allowed: np.ndarray,
        lineages: np.ndarray,
        marker_odds: np.ndarray,
        signs: np.ndarray,
        trees_per_node: int,
        seed: int,
    ) -> Self:
        """Trees try more often the markers in whose `signs`, types × markers, the siblings differ."""
        members = np.vstack([lineages, np.eye(allowed.shape[1], dtype=bool)])
        sizes = members.sum(axis=1)
        is_under = (members.astype(int) @ members.T == sizes[:, None]) & (sizes[:, None] < sizes)
        parents = np.where(is_under.any(axis=1), np.where(is_under, sizes, np.inf).argmin(axis=1), -1)
        families = np.vstack([members, np.ones(members.shape[1], dtype=bool)])[parents]
        meant = allowed.astype(np.float32)
        own, against = meant @ ~members.T == 0, (meant @ members.T == 0) & (meant @ ~families.T == 0)
        telling = np.array([np.ptp(signs[family], axis=0) > 0 for family in families])
        odds = marker_odds / marker_odds.sum() + 0.5 * telling / np.maximum(telling.sum(axis=1, keepdims=True), 1)
        return cls(grow_forest(features, own, against, odds, trees_per_node, seed), members, parents)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Cells × types."""
        votes = self.forest.predict_proba(features).T + np.float32(_FLOOR / len(self.members))
        votes /= (self.parents[:, None] == self.parents).astype(np.float32) @ votes
        return np.exp(self.members.T.astype(np.float32) @ np.log(votes)).T
