"""Which markers the call of each type rests on."""

import numpy as np

from .classifier import Classifier


def marker_importance(
    classifier: Classifier, features: np.ndarray, codes: np.ndarray, n_types: int, rng: np.random.Generator
) -> np.ndarray:
    """Types × markers: the votes that a type's cells lose when a marker is shuffled, as shares of the type's loss."""
    rows = np.arange(len(codes))
    before = classifier.predict_proba(features)[rows, codes]
    losses = np.empty((n_types, features.shape[1]))
    for m in range(features.shape[1]):
        shuffled = features.copy()
        shuffled[:, m] = rng.permutation(features[:, m])
        losses[:, m] = np.bincount(codes, before - classifier.predict_proba(shuffled)[rows, codes], n_types)
    losses = np.maximum(losses, 0) + 1e-9
    return (losses / losses.sum(axis=1, keepdims=True)).astype(np.float32)
