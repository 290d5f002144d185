"""Estimating how strongly each batch was stained, without mistaking its mix of cells for staining.

A gain shifts a marker's logarithm and leaves the covariance of the logarithms as it is. So a batch's covariance says
what it is made of: the usual mix of populations, mostly one of them, or something else. Each such guess predicts the
batch's mean, and what is left over is its gain. The guesses are averaged by how well they fit, and the less usual
the mix, the less of the remainder is believed. A batch of the usual mix also has its contrast evened out, a little.

Only markers with a background take part. Those with many cells at zero, as in MIBI, are for `sparse_alignment`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .drift import nearest
from .selection import cluster_centres

LEAST_CELLS = 30
LEAST_POSITIVE = 0.9
_POPULATIONS = 24
_MOST_CELLS = 8_000
# The shares to which one population may have grown. The first is still ordinary, as beside a follicle.
_DOMINANCE = (0.25, 0.5, 0.8, 1.0)
# Real samples differ in more ways than these guesses cover, so their covariance counts as that of a few cells only.
_EFFECTIVE_CELLS = 8
# The chance that one marker of a batch with the usual mix is far off by itself, as with a new lot of antibody.
_ODD = 0.0005
_MOST_LOG_STRETCH = 0.25
# The priors on a batch's log gains: their standard deviation, and whether they share an exposure.
_OWN, _EXPOSED = (grid.reshape(-1, 1, 1) for grid in np.meshgrid([0.03, 0.1, 0.2, 0.35, 0.5, 0.7], [0, 1]))


class _Guesses(NamedTuple):
    """What a batch may be made of, one guess a row."""

    mean: np.ndarray
    doubt: np.ndarray
    """The variance of a batch's true mean around `mean`."""
    ordinary: np.ndarray
    """Whether it is the usual mix, or near it."""
    variance: np.ndarray
    """That of the usual mix alone."""
    precision: np.ndarray
    log_weight: np.ndarray
    """The prior, with the part of the likelihood that does not depend on the batch."""


@dataclass(frozen=True)
class Reference:
    """The cell populations of the most varied batches, in logarithms, at the staining that all are aligned to."""

    markers: list[str]
    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def fit(cls, markers: list[str], batches: Sequence[np.ndarray]) -> Reference | None:
        """From the raw values of some cells of each batch; None if they offer nothing to align by."""
        pooled = np.vstack(batches)
        usable = ((pooled > 0).mean(axis=0) > LEAST_POSITIVE) & (np.fmax.reduce(pooled) > np.fmin.reduce(pooled))
        logs = [y for y, present in (_logarithms(cells[:, usable]) for cells in batches) if present.all() and len(y)]
        if not usable.any() or not logs:
            return None
        variety = np.array([y.var(axis=0).sum() for y in logs])
        varied = [logs[i] for i in np.argsort(-variety)[: -(-len(logs) // 2)]]
        levels = np.array([y.mean(axis=0) for y in varied])
        # An odd number, since a level halfway between two batches of different types would fit neither.
        level = np.median(levels[: len(levels) - 1 + len(levels) % 2], axis=0)
        cells = np.vstack([y[: max(_MOST_CELLS // len(varied), 1)] - y.mean(axis=0) for y in varied])

        standard = cells / (cells.std(axis=0) + 1e-9)
        centres = cluster_centres(standard, min(_POPULATIONS, len(cells) // 10), np.random.default_rng(0))
        clusters = nearest(standard, centres)
        members = [cells[clusters == k] for k in np.unique(clusters)]
        sizes, means = np.array([len(m) for m in members]), np.array([m.mean(axis=0) for m in members])
        scatter = np.array([(m - mean).T @ (m - mean) for m, mean in zip(members, means, strict=True)])
        covariances = (scatter + 50 * scatter.sum(axis=0) / len(cells)) / (sizes + 50)[:, None, None]
        names = [name for name, is_usable in zip(markers, usable, strict=True) if is_usable]
        return cls(names, sizes / len(cells), means + level, covariances.astype(np.float32))

    def staining(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        """Batches × (gain, stretch) × markers, from the raw values of some cells of each; 1 where those are few."""
        result = unchanged(len(batches), len(self.markers))
        guesses: dict[bytes, _Guesses] = {}
        for row, cells in zip(result, batches, strict=True):
            logs, present = _logarithms(cells)
            if len(logs) and present.any():
                if present.tobytes() not in guesses:
                    guesses[present.tobytes()] = self._guesses(present)
                row[:, present] = np.exp(_log_staining(logs, guesses[present.tobytes()]))
        return result

    def _guesses(self, present: np.ndarray) -> _Guesses:
        means, covariances = self.means[:, present], self.covariances[:, present][:, :, present].astype(float)
        alone = np.eye(len(self.shares))
        mixes = np.vstack([self.shares, *((1 - share) * self.shares + share * alone for share in _DOMINANCE)])
        mean = mixes @ means
        covariance = np.tensordot(mixes, covariances + means[:, :, None] * means[:, None, :], 1)
        covariance -= mean[:, :, None] * mean[:, None, :]
        ordinary = np.arange(len(mixes) + 1) <= len(alone)
        variance, unusual = np.diag(covariance[0]), np.abs(mixes - self.shares).sum(axis=1) / 2 * ~ordinary[:-1]
        doubt = 0.05**2 + unusual[:, None] ** 2 * variance
        prior = np.r_[20, np.where(ordinary[1:-1], 10, 1 / 3) / len(alone), 0.15]
        # The last guess is one population that the reference lacks, which could lie anywhere.
        covariance = np.r_[covariance, [np.tensordot(self.shares, covariances, 1)]] + 0.01 * np.eye(len(variance))
        log_weight = np.log(prior) - _EFFECTIVE_CELLS / 2 * np.linalg.slogdet(covariance)[1]
        mean, doubt = np.r_[mean, mean[:1]], np.r_[doubt, [2 * variance]]
        return _Guesses(mean, doubt, ordinary, variance, np.linalg.inv(covariance), log_weight)


def unchanged(n_batches: int, n_markers: int) -> np.ndarray:
    """The staining of batches that are left as they are."""
    return np.ones((n_batches, 2, n_markers), dtype=np.float32)


def _logarithms(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the markers that show in most cells, and which those are. No rows if cells are too few."""
    present = (np.isfinite(cells) & (cells > 0)).sum(axis=0) > 0.5 * np.isfinite(cells).any(axis=1).sum()
    values = np.maximum(cells[:, present], 0, dtype=float)
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < LEAST_CELLS:
        return values[:0], present
    # The offset tames the dimmest cells, and is scaled by a gain just as the values are.
    return np.log(values + 0.15 * np.median(values, axis=0) + 1e-30), present


def _log_staining(logs: np.ndarray, guesses: _Guesses) -> np.ndarray:
    """Gain and stretch as posterior means, over every guess at the mix and every prior on the size of gains."""
    centred = logs - logs.mean(axis=0)
    covariance = centred.T @ centred / len(logs)
    fit = guesses.log_weight - _EFFECTIVE_CELLS / 2 * np.tensordot(guesses.precision, covariance)
    fit[guesses.ordinary] += 3.3 * np.log(len(logs) / 200)  # the more cells, the likelier an ordinary mix

    rest = logs.mean(axis=0) - guesses.mean
    noise = guesses.doubt + np.diag(covariance) / len(logs)
    estimate, weights = believed_gains(rest, noise, fit)

    # One stretch for all markers: a marker's own would make an absent type out of its noise.
    shortfall = np.median(np.log((guesses.variance + 0.01) / (np.diag(covariance) + 0.01))) / 2
    stretch = np.clip(shortfall * weights[:, guesses.ordinary].sum(), -_MOST_LOG_STRETCH, _MOST_LOG_STRETCH)

    # Staining moves one marker, or all of them. A few that move far while the rest stay are another type of cell,
    # which the guesses miss when no batch holds a mix.
    apart = np.abs(estimate - np.median(estimate))
    is_other_type = np.count_nonzero(apart > max(7 * np.median(apart), 1)) > 1
    return np.c_[[np.median(estimate), 0]] if is_other_type else np.array([estimate, np.full_like(estimate, stretch)])


def believed_gains(rest: np.ndarray, noise: np.ndarray, fit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of what the guesses leave over is a log gain, and the posterior weights as priors × guesses.

    `rest` and its variance `noise` are guesses × markers, the usual mix first. `fit` is each guess's log weight.
    """
    exposure = _EXPOSED * np.median(rest, axis=1, keepdims=True)
    odd = _ODD * np.eye(len(rest), 1)
    usual_fit = (1 - odd) * _gaussian(rest - exposure, _OWN**2 + noise)
    odd_fit = odd * _gaussian(rest - exposure, 1 + noise)
    fit = fit + np.log(usual_fit + odd_fit).sum(axis=2) - (3 * _EXPOSED + exposure**2)[..., 0]
    believed = (usual_fit * _OWN**2 / (_OWN**2 + noise) + odd_fit / (1 + noise)) / (usual_fit + odd_fit)
    weights = np.exp(fit - fit.max())
    weights /= weights.sum()
    return np.tensordot(weights, exposure + (rest - exposure) * believed), weights


def _gaussian(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The density, less the constant that every guess shares."""
    return np.exp(-(value**2) / variance / 2) / np.sqrt(variance) + 1e-200
