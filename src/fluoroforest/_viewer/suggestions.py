"""What one model, or the user's prior, makes of the cells."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils import keys
from .samples import Tissue

_LEAST_PROBABILITY = 0.02
_LEAST_DOUBT = 0.1


class Advice:
    """Probabilities for any cell, and what follows from those of a `pool` of cells. It never changes once made."""

    def __init__(
        self,
        tissue: Tissue,
        source: str,
        cell_types: list[str],
        predict: Callable[[np.ndarray], np.ndarray],
        pool: np.ndarray,
        importance: np.ndarray | None = None,
    ) -> None:
        self.tissue, self.source, self.cell_types, self.pool = tissue, source, cell_types, pool
        self._predict = predict
        self.pooled = self.probabilities(pool)
        weights = self.pooled**2
        self._profiles = weights.T @ tissue.scores(pool) / np.maximum(weights.sum(axis=0), 1e-9)[:, None]
        self._importance = np.ones_like(self._profiles) if importance is None else importance
        self._calls = np.full(tissue.table.n_obs, -2, dtype=np.int16)
        self._calls[pool] = _best(self.pooled)

    @property
    def of_cells(self) -> np.ndarray:
        """The probabilities of those in the pool that are called a type."""
        return self.pooled[
            np.array([*(name != keys.NOT_A_CELL for name in self.cell_types), False])[_best(self.pooled)]
        ]

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Cells × types; all 0 for a cell about which there is nothing to say."""
        return np.nan_to_num(self._predict(rows)) if len(rows) else np.zeros((0, len(self.cell_types)))

    def calls(self, rows: np.ndarray) -> np.ndarray:
        """The likeliest type of each cell, as a position in `cell_types`, or -1."""
        new = rows[self._calls[rows] == -2]
        self._calls[new] = _best(self.probabilities(new))
        return self._calls[rows]

    def ranked(self, probabilities: np.ndarray) -> list[str]:
        """The types that a cell may be, the likeliest first."""
        return [self.cell_types[i] for i in np.argsort(-probabilities, kind="stable") if probabilities[i] > 0]

    def opinion(self, probabilities: np.ndarray) -> dict[str, Any]:
        """The ``likely`` types of one cell, and who says so."""
        shares = [(name, float(probabilities[self.cell_types.index(name)])) for name in self.ranked(probabilities)[:5]]
        likely = [[name, round(share, 3)] for name, share in shares if share >= _LEAST_PROBABILITY]
        return {"likely": likely, "source": self.source} if shares else {}

    def defines(self, name: str) -> np.ndarray:
        """How much each marker speaks for a type."""
        own = self.cell_types.index(name)
        return self._profiles[own] * _say(self._importance[own])

    def apart(self, name: str, other: str) -> np.ndarray:
        """How much each marker speaks for one type against another."""
        first, second = self.cell_types.index(name), self.cell_types.index(other)
        return (self._profiles[first] - self._profiles[second]) * _say(self._importance[[first, second]].sum(axis=0))

    def rivals(self, name: str) -> list[str]:
        """The types that compete for the cells of one, most of all first."""
        if name not in self.cell_types:
            return []
        return [
            other for other in self.ranked(self.pooled[:, self.cell_types.index(name)] @ self.pooled) if other != name
        ]

    def profile(self, name: str) -> list[int]:
        """The usual level of each marker in a type."""
        return self.tissue.levels(self._profiles[self.cell_types.index(name)]).tolist()

    def confused_pairs(self, n: int) -> list[list[str]]:
        """The pairs of types between which the most cells hang."""
        if len(self.cell_types) < 2:
            return []
        top = np.argsort(-self.pooled, axis=1)[:, :2]
        doubt = self.pooled[np.arange(len(top)), top[:, 1]]
        totals = np.bincount(top.min(axis=1) * len(self.cell_types) + top.max(axis=1), doubt)
        pairs = (divmod(code, len(self.cell_types)) for code in np.argsort(-totals)[:n] if totals[code] > 0)
        return [[self.cell_types[a], self.cell_types[b]] for a, b in pairs]

    def gallery(self, names: list[str], order: str, allowed: np.ndarray) -> np.ndarray:
        """The rows of the `allowed` cells that are called one type, or hang between two."""
        if not set(names) <= set(self.cell_types):
            return np.empty(0, dtype=np.intp)
        columns = [self.cell_types.index(name) for name in names]
        top = np.argsort(-self.pooled, axis=1)[:, : len(names)]
        own, least = self.pooled[:, columns], 0 if len(names) == 1 else _LEAST_DOUBT
        fits = np.flatnonzero(np.isin(top, columns).all(axis=1) & (own > least).all(axis=1) & allowed[self.pool])
        sure = own[fits, 0] if len(names) == 1 else -own[fits].min(axis=1)
        by = {"unsure": sure, "sure": -sure, "random": np.random.default_rng(0).random(len(self.pool))[fits]}[order]
        return self.pool[fits[np.argsort(by, kind="stable")]]


def _say(importance: np.ndarray) -> np.ndarray:
    return np.sqrt(importance / max(importance.max(), 1e-9) + 0.02)


def _best(probabilities: np.ndarray) -> np.ndarray:
    return np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1)
