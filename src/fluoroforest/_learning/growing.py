"""Growing extremely randomised trees (Geurts et al. 2006) that each tell one type from all the others.

A tree shared by every type spends its first splits on the common ones. A type's own trees go straight for its markers.
"""

import numpy as np

from .._parallel import kernel
from .forest import Forest, Nodes, join

# Bounds the size of a model that is trained on whole named clusters.
_MOST_CELLS_PER_TREE = 15_000


def grow_forest(
    features: np.ndarray,
    codes: np.ndarray,
    n_types: int,
    marker_odds: np.ndarray,
    trees_per_type: int,
    rng: np.random.Generator,
) -> Forest:
    """Grow each tree to purity. A node takes the best of as many random splits as there are markers."""
    columns = np.ascontiguousarray(features.T, dtype=np.float32)
    ladder = np.cumsum(marker_odds) / marker_odds.sum()
    markers = np.searchsorted(ladder, (np.arange(4096) + 0.5) / 4096).astype(np.uint32)
    parts = []
    for code in range(n_types):
        is_own = codes == code
        sizes = np.where(is_own, is_own.sum(), (~is_own).sum())
        chance = np.minimum(_MOST_CELLS_PER_TREE / 2 / sizes, 1)
        # The type counts as much as all the others together.
        own, other = (np.where(side, 1 / (sizes * chance), 0) for side in (is_own, ~is_own))
        parts.append(Nodes(*_grow_trees(columns, own, other, chance, markers, trees_per_type, rng)))
    return Forest.pack(join(parts), np.eye(n_types), np.repeat(np.arange(n_types), trees_per_type))


@kernel
def _grow_trees(
    columns: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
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
            m, limit, is_own = _best_split(columns, own, other, here, markers, rng)
            tree[node], marker[node], threshold[node], answer[node], children[node] = t, m, limit, is_own, -1
            if m >= 0:
                n_left = 0
                for i in range(len(here)):
                    if columns[m, here[i]] <= limit:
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
    columns: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    cells: np.ndarray,
    markers: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, np.float32, bool]:
    """The marker, or -1 if the cells need no split or allow none; its threshold; and whether the type prevails."""
    all_own = all_other = 0.0
    for cell in cells:
        all_own, all_other = all_own + own[cell], all_other + other[cell]
    best, marker, threshold, tried = np.inf, -1, np.float32(0), 0
    for _ in range(16 * len(columns) if all_own and all_other else 0):
        m = markers[int(rng.random() * len(markers))]
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for cell in cells:
            low, high = min(low, columns[m, cell]), max(high, columns[m, cell])
        limit = np.float32(low + rng.random() * (high - low))
        if limit >= high:
            continue
        right_own = right_other = 0.0
        for cell in cells:
            is_right = columns[m, cell] > limit
            right_own, right_other = right_own + own[cell] * is_right, right_other + other[cell] * is_right
        left_own, left_other = all_own - right_own, all_other - right_other
        gini = left_own * left_other / (left_own + left_other) + right_own * right_other / (right_own + right_other)
        if gini < best:
            best, marker, threshold = gini, int(m), limit
        tried += 1
        if tried > len(columns):
            break
    return marker, threshold, all_own > all_other
