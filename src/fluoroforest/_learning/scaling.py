"""The recipe that turns intensities into the values that a model sees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from . import scale_check
from .batch_alignment import Reference
from .sparse_alignment import SparseReference

Transform = Literal["asinh", "log1p", "none"]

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
    """What the markers with a background are aligned to; None if they are left as they are."""
    sparse_reference: SparseReference | None = None
    """The same for the markers that are zero in many cells."""
    quantiles: np.ndarray | None = None
    """Of the input, by which a transformed one is recognised."""

    @property
    def references(self) -> list[Reference | SparseReference]:
        """Those that it has. No two share a marker."""
        return [reference for reference in (self.reference, self.sparse_reference) if reference is not None]

    @property
    def aligned_markers(self) -> list[str]:
        """Those whose staining is evened out between batches."""
        return [name for name in self.markers if any(name in reference.markers for reference in self.references)]

    @classmethod
    def draft(
        cls, markers: list[str], cells: np.ndarray, transform: Transform, clip: tuple[float, float] | None = None
    ) -> Scaler:
        """The recipe for a random sample of cells, short of centring and scaling."""
        ones = np.ones(len(markers), dtype=np.float32)
        cofactor, low, high = ones.copy(), -np.inf * ones, np.inf * ones
        for m, column in enumerate(cells.T):
            measured = column[np.isfinite(column)]
            if transform == "asinh" and measured.any():
                cofactor[m] = np.median(np.abs(measured[measured != 0]))
            if clip is not None and len(measured):
                low[m], high[m] = np.percentile(measured, clip)
        negative = (cells < 0).sum(axis=0) / max(len(cells), 1)
        magnitude, quantiles = scale_check.magnitudes(cells).astype(np.float32), scale_check.quantiles(cells)
        return cls(markers, transform, cofactor, low, high, 0 * ones, ones, magnitude, negative, quantiles=quantiles)

    def standardised(self, moments: np.ndarray) -> Scaler:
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
            _asinh(features)
            if staining is not None:
                features -= _MEDIAN
                features *= staining[:, 1].take(batches, axis=0)
                features += _MEDIAN
        elif self.transform == "log1p":
            np.log1p(np.maximum(features, 0, out=features), out=features)
        features -= self.center
        features /= self.scale
        return features

    def select(self, markers: list[str]) -> Scaler:
        """The recipe for some of its markers."""
        columns = [self.markers.index(name) for name in markers]
        parts: dict[str, Any] = {
            name: part[..., columns] for name, part in vars(self).items() if isinstance(part, np.ndarray)
        }
        return replace(self, markers=markers, **parts)

    def renamed(self, names: Mapping[str, str]) -> Scaler:
        """The recipe with new names for some of its markers."""

        def rename(part: Any) -> Any:
            return part and replace(part, markers=[names.get(name, name) for name in part.markers])

        return replace(rename(self), reference=rename(self.reference), sparse_reference=rename(self.sparse_reference))

    def mismatch(self, cells: np.ndarray, logged: bool = False) -> str | None:
        """How the input for some cells is on another scale than this recipe's, if it is.

        `logged` is whether the table says that they went through log1p, as it may also after that was undone.
        """
        if logged and self.transform != "none" and scale_check.fits_better_after(np.expm1, cells, self.magnitude):
            return "they went through scanpy.pp.log1p, which numpy.expm1 undoes, and it expects raw intensities"
        return (
            scale_check.other_unit(cells, self.magnitude)
            or scale_check.other_centre(cells, self.negative.mean(), self.transform == "none")
            or (None if self.quantiles is None else scale_check.other_curve(cells, self.quantiles))
            or (None if self.quantiles is None else scale_check.other_range(cells, self.quantiles))
        )


def _asinh(values: np.ndarray) -> None:
    """In place. On most processors numpy has vector code for the logarithm and none for asinh."""
    with np.errstate(over="ignore"):
        result = values * values
    result += 1
    np.sqrt(result, out=result)
    result += np.abs(values)
    np.log(result, out=result)
    if (overflowed := np.isinf(result)).any():
        result[overflowed] = np.arcsinh(values[overflowed])
    np.copysign(result, values, out=values)


def moments(features: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares per marker. Those of several blocks of cells add up."""
    measured = ~np.isnan(features)
    values = features if measured.all() else np.where(measured, features, 0)
    squares = np.einsum("ij,ij->j", values, values, dtype=np.float64)
    return np.array([np.count_nonzero(measured, axis=0), values.sum(axis=0, dtype=np.float64), squares])
