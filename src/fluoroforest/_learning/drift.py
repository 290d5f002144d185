"""Noticing cells that are unlike every labelled one."""

import numpy as np

# In standard deviations of a marker over the training tissue.
_FAR = 2.5
# A sample is reported once this share of its cells, and at least this many, are far in one marker.
_SHARE, _LEAST = 0.15, 10


def nearest(cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each cell, the row of the closest of `others`."""
    # The closest maximises c·o - |o|²/2, which a column of ones turns into a single product.
    right = np.vstack([others.T, -np.einsum("ij,ij->i", others, others) / 2])
    left = np.column_stack([cells, np.ones(len(cells), cells.dtype)])
    blocks = np.array_split(left, len(cells) // 512 + 1)  # so that each product stays in the cache
    return np.concatenate([(block @ right).argmax(axis=1) for block in blocks])


def far_markers(cells: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Cells × markers: where a cell differs greatly from the labelled cell most like it, or has a gap and few do."""
    # Clipped, or one wild marker would pick the match and make the sound ones look far too.
    matches = nearest(np.clip(cells, *np.quantile(labelled, [0.02, 0.98], axis=0).astype(np.float32)), labelled)
    # A gap has been filled with exactly 0, the tissue's mean, which would otherwise look near to everything.
    is_gap_new = np.count_nonzero(labelled == 0, axis=0) < min(_LEAST, len(labelled))
    return (np.abs(cells - labelled[matches]) > _FAR) | ((cells == 0) & is_gap_new)


def drifted(far: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Samples × markers: where too many cells are `far` for that to be the odd rare cell."""
    counts = np.zeros((samples.max(initial=0) + 1, far.shape[1]), dtype=int)
    rows, markers = np.nonzero(far)
    np.add.at(counts, (samples[rows], markers), 1)
    return counts >= np.maximum(_SHARE * np.bincount(samples, minlength=1), _LEAST)[:, None]
