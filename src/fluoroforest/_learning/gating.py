"""Soft gates: how surely a cell has a marker, without any labels."""

import numpy as np
from scipy.special import expit


def positivity(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each of `values`, against the `reference` cells of one marker. 0.5 where it cannot be told."""
    reference = reference[np.isfinite(reference)].astype(np.float64)
    if not len(reference) or reference.min() == reference.max():
        return np.full(len(values), 0.5)
    if reference.min() >= 0:  # intensities: the noise grows with the signal
        reference, values = np.sqrt(reference), np.sqrt(np.maximum(values, 0))
    threshold, gap = otsu(reference)
    return np.nan_to_num(expit(8 * (values - threshold) / gap), nan=0.5)


def otsu(values: np.ndarray) -> tuple[float, float]:
    """Otsu's threshold, and the distance between the means on its two sides. Equal values all lie below it."""
    ordered = np.sort(values).astype(np.float64)
    if ordered[0] == ordered[-1]:
        return ordered[0] + 1, 1
    ceiling = ordered[int(0.999 * (len(ordered) - 1))]
    if ceiling > ordered[0]:
        ordered = np.minimum(ordered, ceiling)  # or a few specks would be the positive class
    below = np.arange(1, len(ordered))
    above = len(ordered) - below
    sums = np.cumsum(ordered)[:-1]
    low, high = sums / below, (ordered.sum() - sums) / above
    best = np.argmax(below * above * (high - low) ** 2)
    return (low[best] + high[best]) / 2, high[best] - low[best]
