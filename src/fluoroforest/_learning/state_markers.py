"""Markers of a state, such as Ki-67, help tell types apart only where the labels show that a type is defined by one.

Otherwise a model learns that tumour cells divide, and takes a dividing lymphocyte for one.
"""

import numpy as np

_LEAST_LABELS = 2
# In standard errors.
_CLEAR = 3


def defining(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which markers are, for some two types, clearly the greatest difference between them."""
    found, sizes = np.zeros(features.shape[1], dtype=bool), np.bincount(codes)
    types = np.flatnonzero(sizes >= _LEAST_LABELS)
    if len(types) < 2:
        return found
    means = np.array([features[codes == code].mean(axis=0) for code in types])
    variances = np.array([features[codes == code].var(axis=0, ddof=1) for code in types])
    # A few labels can be alike by chance, so each type's variance leans on that of all.
    errors = (variances + variances.mean(axis=0)) / 2 / sizes[types, None]
    for mean, error in zip(means, errors, strict=True):
        gaps = np.abs(means - mean)
        greatest = gaps.argmax(axis=1)
        is_clear = (gaps > _CLEAR * np.sqrt(errors + error))[np.arange(len(gaps)), greatest]
        found[greatest[is_clear]] = True
    return found
