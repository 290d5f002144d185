"""Growing extremely randomised trees (Geurts et al. 2006).

scikit-learn spends about a millisecond in Python on every tree, many times what a few hundred labels need,
and the labelling loop fits a forest after every few labels.
"""

import numpy as np

from .._parallel import kernel
from .forest import Forest, Nodes, join

# Bounds the size of a model that is trained on whole named clusters.
_MOST_CELLS_PER_TREE = 15_000


def grow_forest(
    features: np.ndarray,
    codes: np.ndarray,
    type_weights: np.ndarray,
    marker_odds: np.ndarray,
    n_trees: int,
    n_tries: int,
    share: float,
    rng: np.random.Generator,
) -> Forest:
    """Grow each tree to purity on a `share` of the cells, taking at each node the best of `n_tries` random splits."""
    columns = np.ascontiguousarray(features.T, dtype=np.float32)
    chance = np.full(len(codes), share)
    if chance.sum() > _MOST_CELLS_PER_TREE:
        chance = np.minimum(type_weights[codes] * _MOST_CELLS_PER_TREE / type_weights[codes].sum(), share)
    weights = type_weights[codes] * share / chance
    ladder = np.cumsum(marker_odds) / marker_odds.sum()
    markers = np.searchsorted(ladder, (np.arange(4096) + 0.5) / 4096).astype(np.uint32)
    trees = []
    for _ in range(n_trees):
        drawn = np.flatnonzero(rng.random(len(codes)) < chance).astype(np.uint32)
        cells = drawn if len(drawn) else np.arange(len(codes), dtype=np.uint32)
        parts = _grow_tree(columns, codes.astype(np.uint32), weights, len(type_weights), cells, markers, n_tries, rng)
        trees.append(Nodes(np.zeros(len(parts[0]), dtype=int), *parts))
    return Forest.pack(join(trees))


@kernel
def _grow_tree(
    columns: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_types: int,
    cells: np.ndarray,
    markers: np.ndarray,
    n_tries: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    most = 2 * len(cells)
    marker = np.zeros(most, dtype=np.int32)
    threshold = np.zeros(most, dtype=np.float32)
    children = np.full((most, 2), -1, dtype=np.int32)
    first, size = np.zeros(most, dtype=np.int32), np.zeros(most, dtype=np.int32)
    shares = np.zeros((len(cells), n_types), dtype=np.float32)
    total, right = np.empty(n_types), np.empty(n_types)
    size[0], node, n_nodes, n_leaves = len(cells), 0, 1, 0
    while node < n_nodes:
        here = cells[first[node] : first[node] + size[node]]
        total[:] = 0
        for cell in here:
            total[codes[cell]] += weights[cell]
        best, tried = -np.inf, 0
        for _ in range(8 * (n_tries + len(columns)) if np.count_nonzero(total) > 1 else 0):
            m = markers[int(rng.random() * len(markers))]
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for cell in here:
                low, high = min(low, columns[m, cell]), max(high, columns[m, cell])
            limit = np.float32(low + rng.random() * (high - low))
            if limit >= high:
                continue
            right[:] = 0
            for cell in here:
                right[codes[cell]] += weights[cell] * (columns[m, cell] > limit)
            purity = _purity(total, right)
            if purity > best:
                best, marker[node], threshold[node] = purity, m, limit
            tried += 1
            if tried == n_tries:
                break
        if tried:
            n_left = 0
            for i in range(len(here)):
                if columns[marker[node], here[i]] <= threshold[node]:
                    here[i], here[n_left] = here[n_left], here[i]
                    n_left += 1
            children[node, 0], children[node, 1] = n_nodes, n_nodes + 1
            first[n_nodes], size[n_nodes] = first[node], n_left
            first[n_nodes + 1], size[n_nodes + 1] = first[node] + n_left, len(here) - n_left
            n_nodes += 2
        else:
            weight = total.sum()
            for t in range(n_types):
                shares[n_leaves, t] = total[t] / weight
            n_leaves += 1
        node += 1
    return marker[:n_nodes], threshold[:n_nodes], children[:n_nodes], size[:n_nodes], shares[:n_leaves]


@kernel
def _purity(total: np.ndarray, right: np.ndarray) -> float:
    """Gini purity of the two sides of a split, weighted by their sizes."""
    left_sum = right_sum = left_squares = right_squares = 0.0
    for t in range(len(total)):
        left = total[t] - right[t]
        left_sum, left_squares = left_sum + left, left_squares + left * left
        right_sum, right_squares = right_sum + right[t], right_squares + right[t] * right[t]
    return left_squares / left_sum + right_squares / right_sum
