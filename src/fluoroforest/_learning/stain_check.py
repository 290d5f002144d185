"""Judging whether each marker's stain worked in each sample.

The other markers say which cells should be positive, by a regression learned on the whole tissue. Where a sample has
such cells and they do not stand out, the stain failed. Where it has none, it may just lack the type: that is unclear.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils.keys import FAILED, OK, UNCLEAR, WEAK
from .._utils.parallel import thread_map

_TISSUE_CELLS = 3_000
# A table with this many more samples than a model has seen is the better reference.
_MORE_SAMPLES = 3
# The fewest cells that can vouch for a stain, and their least share of a sample.
_WITNESSES, _WITNESS_SHARE = 10, 0.01
_RIDGE = 0.1
# Features are standard scores. One wild marker must not raise the expectation of all that go with it.
_WILD = 6
# Of the expected contrast. A working stain has about 1.
_SILENT, _FAINT = 0.2, 0.35
# Of the marker's usual spread.
_NO_TAIL, _FLAT = 0.12, 0.6
# How bright the witnesses must be expected, in standard scores, to accuse a marker that is hardly ever silent, and one
# that often is, as p53 is in many tumours; and the shares of samples that count as such.
_EXPECTED, _SILENT_SAMPLES = (0.45, 1.05), (0.08, 0.25)
# The same for a marker that still shows faintly in the right cells, as their neighbours' spill or a true few would.
_EXPECTED_FOR_WEAK, _FIRMLY_EXPECTED = 1.5, 2
# A stain that alignment had to raise this much more than the sample's others was weak, even though it is mended.
_WEAK_GAIN = 1 / 4


class Evidence(NamedTuple):
    """What the check measured, each as samples × markers."""

    expected: np.ndarray
    """How bright the likeliest positives should be, in standard scores."""
    level: np.ndarray
    """How bright the cells are on average, likewise."""
    contrast: np.ndarray
    """How far they stand out, as a share of what is expected. NaN where the marker was not measured."""
    error: np.ndarray
    """The standard error of `contrast`."""
    spread: np.ndarray
    """How far the marker's brighter half lies above its median, as a share of the usual."""
    is_related: np.ndarray
    """Whether it goes with any other marker at all, as noise does not."""

    @property
    def is_silent(self) -> np.ndarray:
        """Where the expected positives do not stand out, and no other cells do."""
        is_level = (self.contrast + self.error < _SILENT) | (self.spread < _NO_TAIL)
        # In a sample of one type, all cells are as bright as its likeliest positives.
        all_are_positive = np.abs(self.level - self.expected) < self.expected / 2
        return is_level & ~all_are_positive & ((self.spread < _FLAT) | ~self.is_related)


@dataclass(frozen=True)
class StainReference:
    """A tissue against which stains are judged."""

    tissue: np.ndarray
    """The features of some random cells of every sample."""
    n_samples: int = 1
    silent: np.ndarray | None = None
    """In how many of those samples each marker was silent."""

    @classmethod
    def draft(cls, samples: Sequence[np.ndarray]) -> StainReference:
        """From the features of some cells of each sample, in random order; short of counting silent samples."""
        each = -(-_TISSUE_CELLS // len(samples))
        tissue = np.nan_to_num(np.vstack([cells[:each] for cells in samples]))
        return cls(np.clip(tissue, -1e4, 1e4).astype(np.float16), len(samples))

    @cached_property
    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Its own, since a model that was scaled on one sample can be far off in another."""
        mean, deviation = self.tissue.mean(axis=0, dtype=float), self.tissue.std(axis=0, dtype=float)
        return mean.astype(np.float32), np.where(deviation > 1e-3, deviation, 1).astype(np.float32)

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Markers × markers: a column predicts its marker's standard score from the others'."""
        tissue = self._scores(self.tissue).astype(float)
        precision = np.linalg.inv(tissue.T @ tissue / len(tissue) + _RIDGE * np.eye(tissue.shape[1]))
        return (np.eye(len(precision)) - precision / np.diag(precision)).astype(np.float32)

    def expected(self, features: np.ndarray) -> np.ndarray:
        """What each feature of each cell should be, going by its others."""
        return self._scores(features) @ self._slopes * self._scale[1] + self._scale[0]

    def filled(self, features: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The features, with what is expected in place of the `missing` ones. A cell that has no other gets none."""
        others = np.where(missing, np.float32(np.nan), features)
        return np.where(missing & ~np.isnan(others).all(axis=1, keepdims=True), self.expected(others), others)

    def examine(self, samples: Sequence[np.ndarray], n_jobs: int | None) -> Evidence:
        """The evidence in the features of some cells of each sample."""
        usual = _upper_spread(self._scores(self.tissue)) + 1e-6
        found = thread_map(lambda cells: self._examine(cells, usual), samples, n_jobs)
        return Evidence(*map(np.array, zip(*found, strict=True)))

    def judge(self, evidence: Evidence, gains: np.ndarray) -> np.ndarray:
        """Samples × markers of verdicts. `gains` are those that alignment has divided out."""
        is_silent = evidence.is_silent
        others = 0 if self.silent is None else np.maximum(self.silent - 1, 0)  # the one may be the accused itself
        needed = np.interp((others + 0.5) / self.n_samples, _SILENT_SAMPLES, _EXPECTED)
        stands_out = (evidence.contrast > 3 * evidence.error) & (evidence.spread > evidence.contrast / 2)
        # A marker that has a background in the other samples cannot be wholly dark for a lack of positive cells.
        is_dark = (evidence.spread < 1e-3) & (evidence.level < -1)
        is_expected = is_dark | (evidence.expected > np.where(stands_out, _FIRMLY_EXPECTED, needed))
        is_faint = (evidence.contrast < _FAINT) & (evidence.spread < _FLAT) & (evidence.level < evidence.expected / 2)
        was_dim = gains < _WEAK_GAIN * np.median(gains, axis=1, keepdims=True)
        works = ~is_faint & ~is_silent & (stands_out | evidence.is_related)
        cases = {
            FAILED: np.isnan(evidence.contrast) | (is_silent & is_expected),
            WEAK: (is_faint & stands_out & (evidence.expected > _EXPECTED_FOR_WEAK)) | (works & was_dim),
            OK: works,
        }
        return np.select(list(cases.values()), list(cases), UNCLEAR).astype(object)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        scores = (features - self._scale[0]) / self._scale[1]
        scores[np.isnan(scores)] = 0
        return np.clip(scores, -_WILD, _WILD, out=scores)

    def _examine(self, features: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, ...]:
        gaps = np.isnan(features)
        cells = self._scores(features[~gaps.all(axis=1)] if gaps.any() else features)
        n, nothing = len(cells), np.zeros(len(usual))
        absent = np.where(gaps.all(axis=0) & (n >= 3 * _WITNESSES), np.nan, 0)
        if n < 3 * _WITNESSES:
            return nothing, nothing, absent, nothing + np.inf, nothing + 1, nothing > 0
        expected = cells @ self._slopes
        ranked = np.sort(expected.T, axis=1).T
        # Only the upper end counts: a background may well rise a little with the other markers.
        weights = np.maximum(expected - ranked[n * 2 // 3], 0)
        weights -= weights.mean(axis=0)
        cells -= (level := cells.mean(axis=0))
        covariance = (cells.T @ cells).astype(float) / n
        deviation = np.sqrt(np.diag(covariance)) + 1e-3
        due = np.einsum("ij,ij->j", weights, expected) + 1e-6
        contrast = np.einsum("ij,ij->j", weights, cells) / due
        error = deviation * np.sqrt(np.einsum("ij,ij->j", weights, weights)) / due

        correlation = covariance / np.outer(deviation, deviation)
        np.fill_diagonal(correlation, 1.001)
        explained = 1 - 1 / np.diag(np.linalg.inv(correlation))
        by_chance = (len(usual) + 5 * np.sqrt(2 * len(usual))) / n
        witness = ranked[-max(_WITNESSES, int(_WITNESS_SHARE * n))]
        return witness, level, contrast + absent, error, _upper_spread(cells) / usual, explained > by_chance + 0.02


class Judgement(NamedTuple):
    """The outcome of the check."""

    verdicts: np.ndarray
    evidence: Evidence
    reference: StainReference


def check_stains(
    samples: Sequence[np.ndarray], gains: np.ndarray, trained_in: StainReference | None, n_jobs: int | None = None
) -> Judgement:
    """Judge the features of some cells of each sample, against each other or the tissue that a model was trained in."""
    if trained_in is not None and trained_in.n_samples + _MORE_SAMPLES > len(samples):
        evidence = trained_in.examine(samples, n_jobs)
        return Judgement(trained_in.judge(evidence, gains), evidence, trained_in)
    own = StainReference.draft(samples)
    evidence = own.examine(samples, n_jobs)
    own = replace(own, silent=evidence.is_silent.sum(axis=0))
    verdicts = own.judge(evidence, gains)
    # Many samples judge each other better than a few others can, but miss a stain that failed in all of them.
    if trained_in is not None and (is_doubted := np.mean(verdicts == OK, axis=0) < 0.5).any():
        outside = trained_in.examine(samples, n_jobs)
        from_outside = trained_in.judge(outside, gains)
        never_works = np.mean(np.isin(from_outside, [OK, WEAK]), axis=0) < 0.1
        failed = is_doubted & never_works & (from_outside == FAILED)
        verdicts[failed] = FAILED
        evidence = Evidence(*(np.where(failed, new, old) for new, old in zip(outside, evidence, strict=True)))
    return Judgement(verdicts, evidence, own)


def _upper_spread(cells: np.ndarray) -> np.ndarray:
    """How far the brighter half of the cells lies above the median."""
    above = np.maximum(cells - np.median(cells[:300], axis=0), 0)
    return np.sqrt(np.einsum("ij,ij->j", above, above) / len(cells))
