"""Recognising values that are on another scale than those that a recipe was made for."""

from collections.abc import Callable

import numpy as np

# Staining differs severalfold between runs; a change of unit differs by more.
_GROSS_RATIO = 15
_CELLS_TO_JUDGE, _CELLS_FOR_QUANTILES = 30, 100
_MARKERS_TO_JUDGE = 4
_QUANTILES = (0.1, 0.5, 0.98)
_CURVES: list[Callable[..., np.ndarray]] = [
    np.sqrt,
    *(lambda x, base=base: np.log1p(x) / np.log(base) for base in (np.e, 2, 10)),
    *(lambda x, cofactor=cofactor: np.arcsinh(x / cofactor) for cofactor in (0.01, 1, 5, 150)),
]


def magnitudes(cells: np.ndarray) -> np.ndarray:
    """The mean absolute value of each marker."""
    measured = np.isfinite(cells)
    return np.abs(cells).sum(axis=0, where=measured, dtype=float) / np.maximum(measured.sum(axis=0), 1)


def quantiles(cells: np.ndarray) -> np.ndarray:
    """(Dim, middle, bright) × markers, of the values above zero; 0 where those are few."""
    shown = (column[(column > 0) & np.isfinite(column)] for column in np.asfortranarray(cells).T)
    found = [np.quantile(v, _QUANTILES) if len(v) >= _CELLS_FOR_QUANTILES else np.zeros(3) for v in shown]
    return np.array(found, dtype=np.float32).T


def looks_centred(cells: np.ndarray) -> bool:
    """Whether values have been centred on zero, which intensities never are, even less their background."""
    measured = np.isfinite(cells)
    values = np.where(measured, cells, 0)
    squares = np.einsum("ij,ij->j", values, values, dtype=float)
    near_zero = np.abs(values.sum(axis=0, dtype=float)) < 0.25 * np.sqrt(squares * measured.sum(axis=0))
    negative = (cells < 0).sum(axis=0) > 0.25 * len(cells)
    return bool(squares.any() and (near_zero & negative)[squares > 0].mean() >= 0.8)


def other_unit(cells: np.ndarray, magnitude: np.ndarray) -> str | None:
    """How the size of values is grossly unlike the expected `magnitude`, if it is."""
    ratios = _ratios(cells, magnitude)
    if not len(ratios):
        return None
    many = len(cells) >= _CELLS_TO_JUDGE  # a few cells can be dim in most markers
    lower, upper = np.quantile(ratios, [0.25, 0.75])
    if lower > _GROSS_RATIO * (1 if many else 3):
        return f"most markers are over {lower:,.0f} times as large"
    if upper < 1 / _GROSS_RATIO / (1 if many else 10):
        return f"most markers are under 1/{1 / upper:,.0f} as large"
    return None


def other_centre(cells: np.ndarray, negative: float, is_transformed: bool) -> str | None:
    """How values are centred where they should not be, or the reverse, given the expected share that is `negative`."""
    if len(cells) < _CELLS_TO_JUDGE:
        return None
    if negative < 0.05 and (looks_centred(cells) or (cells < 0).mean() > 0.35):
        return "they are centred on zero, and it expects raw intensities"
    if is_transformed and negative > 0.25 and not (cells < 0).any():
        return "they look like raw intensities, and it expects values centred on zero"
    return None


def other_curve(cells: np.ndarray, expected: np.ndarray) -> str | None:
    """How values went through a logarithm, asinh or root and the `expected` quantiles did not, or the reverse."""
    found = quantiles(cells)
    shared = (found[0] > 0) & (expected[0] > 0)
    if _is_compressed(found[:, shared], expected[:, shared]):
        return "they look like logarithms, asinh or roots of the values that it expects"
    if _is_compressed(expected[:, shared], found[:, shared]):
        return "they look like raw intensities, and it expects their logarithm, asinh or root"
    return None


def other_range(cells: np.ndarray, expected: np.ndarray) -> str | None:
    """How values miss the range of the `expected` quantiles in nearly every marker, so that all cells look alike."""
    found = quantiles(cells)
    shared = (found[0] > 0) & (expected[0] > 0)
    if shared.sum() < _MARKERS_TO_JUDGE:
        return None
    if (found[2] < expected[1])[shared].mean() >= 0.95:
        return "in nearly every marker, the brightest cells are dimmer than its typical cell"
    if (found[0] > expected[2])[shared].mean() >= 0.95:
        return "in nearly every marker, the dimmest cells are brighter than its brightest"
    return None


def fits_better_after(change: Callable[[np.ndarray], np.ndarray], cells: np.ndarray, magnitude: np.ndarray) -> bool:
    """Whether `change` brings the size of values nearer to the expected `magnitude`."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        before, after = (_ratios(values, magnitude) for values in (cells, change(cells.astype(float))))
    return len(before) == len(after) > 0 and bool(np.linalg.norm(np.log(after)) < np.linalg.norm(np.log(before)))


def _ratios(cells: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
    found = magnitudes(cells)
    shared = (found > 0) & (magnitude > 0)
    return found[shared] / magnitude[shared]


def _is_compressed(small: np.ndarray, large: np.ndarray) -> bool:
    """Whether a usual curve takes the quantiles `large` to `small` far better than a gain does, or any has halved them.

    A sample of a single type also lacks most markers' bright tails, but it keeps those of its own.
    """
    if small.shape[1] < _MARKERS_TO_JUDGE:
        return False
    by_gain = np.log(small / large).std()
    by_curve = min(np.sqrt(np.mean(np.log(small / curve(large)) ** 2)) for curve in _CURVES)
    widths = np.diff(np.log(small), axis=0) / (np.diff(np.log(large), axis=0) + 1e-6)
    is_halved = np.quantile(widths[1], 0.9) < 0.6 and np.median(widths[0]) < 0.8
    return bool(is_halved or by_curve + 0.03 < 0.65 * by_gain)
