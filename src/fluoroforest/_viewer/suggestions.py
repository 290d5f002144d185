"""What one model, or the user's prior, makes of the cells."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .samples import Tissue

_LEADS = 8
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

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Cells × types; all 0 for a cell about which there is nothing to say."""
        return np.nan_to_num(self._predict(rows)) if len(rows) else np.zeros((0, len(self.cell_types)))

    def calls(self, rows: np.ndarray) -> np.ndarray:
        """The likeliest type of each cell, as a position in `cell_types`, or -1."""
        new = rows[self._calls[rows] == -2]
        self._calls[new] = _best(self.probabilities(new))
        return self._calls[rows]

    def opinion(self, probabilities: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
        """For one cell: its ``likely`` types, and the markers that ``lead`` its strip."""
        order = np.argsort(-probabilities, kind="stable")
        if probabilities[order[0]] == 0:
            return {}
        first, second = order[0], order[min(1, len(order) - 1)]
        weight = self._importance[first] + self._importance[second]
        apart = (self._profiles[first] - self._profiles[second]) * np.sqrt(weight / max(weight.max(), 1e-9) + 0.02)
        # In turn: what speaks for the first type and for the second, what defines each, and what is bright here.
        defining = [self._profiles[own] * np.sqrt(self._importance[own]) for own in (first, second)]
        measures = [(apart, 0.2), (-apart, 0.2), *((by, 0.3 * max(by.max(), 0)) for by in defining), (scores, 1)]
        ranks = [[m for m in np.argsort(-by)[:_LEADS] if by[m] > least] for by, least in measures]
        named = [m for own in (first, second) for m in self._named(self.cell_types[own])]
        lead = dict.fromkeys([*named, *(int(ranked[i]) for i in range(_LEADS) for ranked in ranks if i < len(ranked))])
        likely = [
            [self.cell_types[i], round(float(probabilities[i]), 3)]
            for i in order[:5]
            if probabilities[i] >= _LEAST_PROBABILITY
        ]
        return {"likely": likely, "lead": list(lead)[:_LEADS], "source": self.source}

    def _named(self, cell_type: str) -> list[int]:
        """The markers in a type's name. Anyone asked about a "CD4 T cell" looks for CD4 first."""
        words = set(re.findall(r"[^\W_]+", cell_type.casefold()))
        markers = map(str.casefold, self.tissue.markers)
        return [i for i, marker in enumerate(markers) if words & {marker, *re.findall(r"cd\d+", marker)}]

    def key_markers(self, names: list[str]) -> list[int]:
        """For one type the marker that defines it, and for two the marker that speaks most for each."""
        if not set(names) <= set(self.cell_types):
            return []
        own = [self.cell_types.index(name) for name in names]
        profiles = self._profiles[own] - (self._profiles[own[::-1]] if len(own) == 2 else 0)
        best = (profiles * np.sqrt(self._importance[own].sum(axis=0))).argmax(axis=1).tolist()
        return [[*self._named(name), marker][0] for name, marker in zip(names, best, strict=True)]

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


def _best(probabilities: np.ndarray) -> np.ndarray:
    return np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1)
