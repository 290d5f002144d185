"""Estimating how strongly each batch was stained, for markers that are zero in many cells, as in MIBI.

Which markers show in a cell at all says what kind of cell it is, and a gain does not change that. So that pattern
predicts how bright each marker that shows should be, and what is left over in a batch is its gain. A stray count on a
cell of another type is expected to be dim, so a batch that lacks a type is not taken for a weakly stained one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .batch_alignment import LEAST_CELLS, LEAST_POSITIVE, believed_gains, unchanged

# Fewer make no pattern.
_LEAST_MARKERS = 4
_LEAST_SHOWING = 5
_MOST_CELLS = 24_000
_RIDGE = 10
# How far a batch's log level strays from the prediction by its biology alone, and how much further when the prediction
# was learned from a single batch.
_DOUBT, _DOUBT_OF_ONE = 0.25, 0.45


@dataclass(frozen=True)
class SparseReference:
    """How bright each marker is where it shows, given the markers that show with it."""

    markers: list[str]
    shares: np.ndarray
    """Of cells in which each marker shows."""
    company: np.ndarray
    """Markers × markers: a column predicts whether its marker shows, from the others."""
    levels: np.ndarray
    """(Markers + 1) × markers: a column predicts its marker's logarithm from the pattern and its chance to show."""
    variances: np.ndarray
    doubt: float

    @classmethod
    def fit(cls, markers: list[str], batches: Sequence[np.ndarray]) -> SparseReference | None:
        """From the raw values of some cells of each batch; None if they offer nothing to align by."""
        batches = [cells[: max(_MOST_CELLS // len(batches), LEAST_CELLS)] for cells in batches if len(cells)]
        pooled = np.vstack(batches)
        n_showing, n_zero = (pooled > 0).sum(axis=0), (pooled == 0).sum(axis=0)
        usable = (n_zero > (1 - LEAST_POSITIVE) * len(pooled)) & (n_showing >= LEAST_CELLS) & ~(pooled < 0).any(axis=0)
        if usable.sum() < _LEAST_MARKERS:
            return None
        values = pooled[:, usable]
        patterns = [_shows(cells[:, usable]) for cells in batches]
        centred = np.vstack([pattern - pattern.mean(axis=0) for pattern in patterns])
        precision = np.linalg.inv(centred.T @ centred + _RIDGE * np.eye(usable.sum()))
        company = np.eye(usable.sum()) - precision / np.diag(precision)

        shows, chances = np.vstack(patterns), np.vstack([_chances(pattern, company) for pattern in patterns])
        levels, variances = np.empty((len(company) + 1, len(company))), np.empty(len(company))
        for m, rows in enumerate(shows.T > 0):
            design, logs = np.c_[shows[rows], chances[rows, m]], np.log(values[rows, m])
            # A marker's own column is all ones, and so holds the intercept.
            ridge = np.r_[np.where(np.arange(len(company)) == m, 0, _RIDGE), 1]
            levels[:, m] = np.linalg.solve(design.T @ design + np.diag(ridge), design.T @ logs)
            variances[m] = np.var(logs - design @ levels[:, m])
        names = [name for name, is_usable in zip(markers, usable, strict=True) if is_usable]
        doubt = _DOUBT**2 + _DOUBT_OF_ONE**2 / len(batches)
        return cls(names, shows.mean(axis=0), company, levels, variances, doubt)

    def staining(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        """Batches × (gain, stretch) × markers, from the raw values of some cells of each; 1 where those are few."""
        result = unchanged(len(batches), len(self.markers))
        for row, cells in zip(result, batches, strict=True):
            shows = _shows(cells)
            counts = shows.sum(axis=0)
            judged = counts >= _LEAST_SHOWING
            if len(cells) < LEAST_CELLS or judged.sum() < _LEAST_MARKERS:
                continue
            pattern = np.where(np.isnan(cells).all(axis=0), self.shares, shows)
            expected = pattern @ self.levels[:-1] + _chances(pattern, self.company) * self.levels[-1]
            rest = ((np.log(np.where(shows, cells, 1)) - expected) * shows).sum(axis=0)[judged] / counts[judged]
            noise = self.doubt + self.variances[judged] / counts[judged]
            row[0, judged] = np.exp(believed_gains(rest[None], noise[None], np.zeros(1))[0])
        return result


def _shows(cells: np.ndarray) -> np.ndarray:
    return (np.isfinite(cells) & (cells > 0)).astype(float)


def _chances(pattern: np.ndarray, company: np.ndarray) -> np.ndarray:
    """How often each marker shows in cells like these, in this batch."""
    shares = pattern.mean(axis=0)
    return np.clip(shares + (pattern - shares) @ company, 0, 1)
