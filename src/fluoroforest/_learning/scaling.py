"""The recipe that turns intensities into the values that a model sees."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .batch_alignment import Reference

Transform = Literal["asinh", "log1p", "none"]

# Staining differs severalfold between runs; a change of unit differs by more.
_GROSS_RATIO = 15
_CELLS_TO_JUDGE = 30
# Where asinh puts a marker's median, which is its cofactor.
_MEDIAN = np.float32(np.arcsinh(1))


@dataclass(frozen=True)
class Scaler:
    """Per marker: divide by the batch's gain, clip, transform, stretch by the batch's factor, then centre and scale."""

    markers: list[str]
    transform: Transform
    cofactor: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    magnitude: np.ndarray
    """The mean absolute value of the input, by which data on another scale is recognised."""
    negative: np.ndarray
    """The share of the input below zero, for the same purpose."""
    reference: Reference | None = None
    """What batches are aligned to; None if they are left as they are."""

    @classmethod
    def draft(
        cls, markers: list[str], cells: np.ndarray, transform: Transform, clip: tuple[float, float] | None = None
    ) -> "Scaler":
        """The recipe for a random sample of cells, short of centring and scaling."""
        ones = np.ones(len(markers), dtype=np.float32)
        cofactor, low, high, magnitude = ones.copy(), -np.inf * ones, np.inf * ones, 0 * ones
        for m, column in enumerate(cells.T):
            measured = column[np.isfinite(column)]
            magnitude[m] = np.abs(measured).sum() / max(len(measured), 1)
            if transform == "asinh" and measured.any():
                cofactor[m] = np.median(np.abs(measured[measured != 0]))
            if clip is not None and len(measured):
                low[m], high[m] = np.percentile(measured, clip)
        negative = (cells < 0).sum(axis=0) / max(len(cells), 1)
        return cls(markers, transform, cofactor, low, high, 0 * ones, ones, magnitude, negative)

    def standardised(self, moments: np.ndarray) -> "Scaler":
        """The draft, completed to give mean 0 and variance 1 on the cells whose `moments` were added up."""
        count, total, squares = moments
        mean = total / np.maximum(count, 1)
        deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
        constant = deviation <= 1e-5 * np.abs(mean)
        return replace(self, center=mean.astype(np.float32), scale=np.where(constant, 1, deviation).astype(np.float32))

    def apply(self, values: np.ndarray, staining: np.ndarray | None = None, batches: Any = 0) -> np.ndarray:
        """New float32 features for cells × markers, each cell stained as its batch. What is not finite is NaN."""
        features = np.array(values, dtype=np.float32, order="C")
        features[np.isinf(features)] = np.nan
        if staining is not None:
            features /= staining[:, 0].take(batches, axis=0)
        if np.isfinite(self.high).any():
            np.clip(features, self.low, self.high, out=features)
        if self.transform == "asinh":
            features /= self.cofactor
            np.arcsinh(features, out=features)
            if staining is not None:
                features -= _MEDIAN
                features *= staining[:, 1].take(batches, axis=0)
                features += _MEDIAN
        elif self.transform == "log1p":
            np.log1p(np.maximum(features, 0, out=features), out=features)
        features -= self.center
        features /= self.scale
        return features

    def select(self, markers: list[str]) -> "Scaler":
        """The recipe for some of its markers."""
        columns = [self.markers.index(name) for name in markers]
        parts: dict[str, Any] = {
            name: part[columns] for name, part in vars(self).items() if isinstance(part, np.ndarray)
        }
        return replace(self, markers=markers, **parts)

    def mismatch(self, cells: np.ndarray) -> str | None:
        """How the input for some cells is on a grossly different scale from this recipe's, if it is."""
        cells = np.where(np.isfinite(cells), cells, np.nan)
        magnitude = np.nansum(np.abs(cells), axis=0) / np.maximum((~np.isnan(cells)).sum(axis=0), 1)
        shared = (magnitude > 0) & (self.magnitude > 0)
        if not shared.any():
            return None
        # A few cells can be dim in most markers, and only many have a shape to judge.
        many = len(cells) >= _CELLS_TO_JUDGE
        lower, upper = np.quantile(magnitude[shared] / self.magnitude[shared], [0.25, 0.75])
        if lower > _GROSS_RATIO * (1 if many else 3):
            return f"most markers are over {lower:,.0f} times as large"
        if upper < 1 / _GROSS_RATIO / (1 if many else 10):
            return f"most markers are under 1/{1 / upper:,.0f} as large"
        if many and self.negative.mean() < 0.05 and (looks_centred(cells) or (cells < 0).mean() > 0.35):
            return "they are centred on zero, and it expects raw intensities"
        if many and self.transform == "none" and self.negative.mean() > 0.25 and not (cells < 0).any():
            return "they look like raw intensities, and it expects values centred on zero"
        return None


def moments(features: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares per marker. Those of several blocks of cells add up."""
    measured = ~np.isnan(features)
    values = features if measured.all() else np.where(measured, features, 0)
    squares = np.einsum("ij,ij->j", values, values, dtype=np.float64)
    return np.array([np.count_nonzero(measured, axis=0), values.sum(axis=0, dtype=np.float64), squares])


def looks_centred(cells: np.ndarray) -> bool:
    """Whether values have been centred on zero, which intensities never are, even less their background."""
    count, total, squares = moments(np.where(np.isfinite(cells), cells, np.nan))
    varying = squares > 0
    near_zero = np.abs(total[varying]) < 0.25 * np.sqrt(squares * count)[varying]
    negative = (cells[:, varying] < 0).mean(axis=0) > 0.25 if len(cells) else near_zero
    return bool(varying.any() and (near_zero & negative).mean() >= 0.8)
