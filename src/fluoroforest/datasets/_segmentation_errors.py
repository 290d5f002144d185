"""What a segmenter gets wrong: two cells in one outline, and a piece of a cell with an outline of its own."""

import numpy as np
from scipy import ndimage

_MOST = 0.3
_PIECE = (0.12, 0.4)
"""A fragment's share of the cell that it comes from."""


def n_of_each(share: float, n_cells: int) -> int:
    """How many merged cells, and how many fragments, make up a `share` of the objects."""
    if not 0 <= share <= _MOST:
        raise ValueError(f"not_cells={share!r} is not a share of the objects that can be simulated. Give 0 to {_MOST}.")
    return round(share * n_cells / 2)


def spoil_masks(mask: np.ndarray, nuclei: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Merge neighbours and cut pieces off others, in place. Returns the ids that are no longer one cell.

    Each piece takes the id that a merger freed, so the ids stay the same.
    """
    boxes = ndimage.find_objects(mask)
    if not (n := n_of_each(share, len(boxes))):
        return np.empty(0, dtype=int)
    left, right = np.hstack([[mask[:, :-1].ravel(), mask[:, 1:].ravel()], [mask[:-1].ravel(), mask[1:].ravel()]])
    touching = np.column_stack([left, right])[(left != right) & (left > 0) & (right > 0)]
    used: set[int] = set()
    pairs: list[list[int]] = []
    for pair in rng.permutation(touching).tolist():
        if len(pairs) < n and used.isdisjoint(pair):
            pairs.append(pair)
            used.update(pair)
    whole = np.setdiff1d(np.flatnonzero(np.bincount(mask.ravel()) >= 1 / _PIECE[0]), [0, *used])
    spoilt = []
    for (kept, freed), cut in zip(pairs, rng.permutation(whole), strict=False):
        for ids in (mask[boxes[freed - 1]], nuclei[boxes[freed - 1]]):
            ids[ids == freed] = kept
        ids, angle = mask[boxes[cut - 1]], rng.uniform(0, 2 * np.pi)
        y, x = np.nonzero(ids == cut)
        piece = np.argsort(x * np.cos(angle) + y * np.sin(angle))[: round(rng.uniform(*_PIECE) * len(x))]
        ids[y[piece], x[piece]] = freed
        inside = nuclei[boxes[cut - 1]]
        inside[(inside == cut) & (ids == freed)] = freed
        spoilt += [kept, freed]
    return np.array(spoilt, dtype=int)


def spoil_means(
    values: np.ndarray, areas: np.ndarray, is_nuclear: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The same for a table of one sample, in place. Returns the rows that are no longer one cell."""
    if not (n := n_of_each(share, len(values))):
        return np.empty(0, dtype=int)
    merged, others, pieces = rng.choice(len(values), (3, n), replace=False)
    own = (areas[merged] / (areas[merged] + areas[others]))[:, None]
    values[merged] = own * values[merged] + (1 - own) * values[others]
    areas[merged] += areas[others]
    sizes = rng.uniform(*_PIECE, n)
    # The smaller a piece of a cell's edge, the less of the nucleus it holds.
    values[pieces] *= np.where(is_nuclear, 2 * sizes[:, None], 1)
    areas[pieces] = np.round(sizes * areas[pieces])
    return np.append(merged, pieces)
