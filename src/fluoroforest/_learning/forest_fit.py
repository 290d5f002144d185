"""Growing extremely randomised trees (Geurts et al. 2006) that each tell one type from all the others.

A tree shared by every type spends its first splits on the common ones. A type's own trees go straight for its markers.
"""

import numpy as np

from .._utils.parallel import kernel
from .forest_predict import Forest, Nodes, join

# Bounds the size of a model that is trained on whole named clusters.
_MOST_CELLS_PER_TREE = 15_000


def grow_forest(
    features: np.ndarray,
    shares: np.ndarray,
    marker_odds: np.ndarray,
    trees_per_type: int,
    rng: np.random.Generator,
) -> Forest:
    """Grow each tree to purity. A node takes the best of its random splits, one more than there are markers.

    `shares` is cells × types. A cell that may be of several types joins that share of each one's trees, and is never
    held against them.
    """
    n_types = shares.shape[1]
    features = np.ascontiguousarray(features, dtype=np.float32)
    ladder = np.cumsum(marker_odds) / marker_odds.sum()
    markers = np.searchsorted(ladder, (np.arange(4096) + 0.5) / 4096).astype(np.uint32)
    parts = []
    for share in shares.T:
        is_own = share > 0
        chance = np.where(is_own, share, 1.0)
        chance *= np.minimum(_MOST_CELLS_PER_TREE / 2 / np.where(is_own, share.sum(), (~is_own).sum()), 1)
        # The type counts as much as all the others together.
        weight = max(chance[~is_own].sum(), 1) / max(chance[is_own].sum(), 1)
        parts.append(Nodes(*_grow_trees(features, is_own, weight, chance, markers, trees_per_type, rng)))
    return Forest.pack(join(parts), np.eye(n_types), np.repeat(np.arange(n_types), trees_per_type))


@kernel
def _grow_trees(
    features: np.ndarray,
    is_own: np.ndarray,
    weight: float,
    chance: np.ndarray,
    markers: np.ndarray,
    n_trees: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    drawn = [np.flatnonzero(rng.random(len(chance)) < chance).astype(np.uint32) for _ in range(n_trees)]
    most = sum([2 * len(cells) + 1 for cells in drawn])
    tree, marker, threshold = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.float32)
    first, size, answer = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    children = np.empty((most, 2), np.int32)
    node = 0
    for t, cells in enumerate(drawn):
        first[node], size[node], n_nodes = 0, len(cells), node + 1
        while node < n_nodes:
            here = cells[first[node] : first[node] + size[node]]
            n_own = 0
            for i in range(len(here)):
                if is_own[here[i]]:
                    here[i], here[n_own] = here[n_own], here[i]
                    n_own += 1
            m, limit = -1, np.float32(0)
            if 0 < n_own < len(here):
                m, limit = _best_split(features, here[:n_own], here[n_own:], weight, markers, rng)
            tree[node], marker[node], threshold[node], children[node] = t, m, limit, -1
            answer[node] = weight * n_own > len(here) - n_own
            if m >= 0:
                n_left = 0
                for i in range(len(here)):
                    if features[here[i], m] <= limit:
                        here[i], here[n_left] = here[n_left], here[i]
                        n_left += 1
                children[node, 0], children[node, 1] = n_nodes, n_nodes + 1
                first[n_nodes], size[n_nodes] = first[node], n_left
                first[n_nodes + 1], size[n_nodes + 1] = first[node] + n_left, len(here) - n_left
                n_nodes += 2
            node += 1
    return tree[:node], marker[:node], threshold[:node], children[:node], size[:node], answer[:node]


@kernel
def _best_split(
    features: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    weight: float,
    markers: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, np.float32]:
    """The marker, or -1 if the cells are all alike, and its threshold. Each of the type's `own` cells has `weight`."""
    low, high = features[own[0]].copy(), features[own[0]].copy()
    for cells in (own, others):
        for cell in cells:
            for m, value in enumerate(features[cell]):
                low[m], high[m] = value if value < low[m] else low[m], value if value > high[m] else high[m]
    best, marker, threshold, tried = np.inf, -1, np.float32(0), 0
    for _ in range(16 * len(low)):
        m = markers[int(rng.random() * len(markers))]
        limit = np.float32(low[m] + rng.random() * (high[m] - low[m]))
        if limit >= high[m]:
            continue
        n_own = right_other = 0
        for cell in own:
            n_own += features[cell, m] > limit
        for cell in others:
            right_other += features[cell, m] > limit
        right_own, left_own, left_other = weight * n_own, weight * (len(own) - n_own), len(others) - right_other
        gini = left_own * left_other / (left_own + left_other) + right_own * right_other / (right_own + right_other)
        if gini < best:
            best, marker, threshold = gini, int(m), limit
        tried += 1
        if tried > len(low):
            break
    return marker, threshold
