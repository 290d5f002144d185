"""Growing extremely randomised trees (Geurts et al. 2006) that each tell one type from all the others.

A tree shared by every type spends its first splits on the common ones. A type's own trees go straight for its markers.
"""

import numpy as np

from .._utils.parallel import kernel
from .forest_predict import Forest, Nodes, join

# Bounds the size of a model that is trained on whole named clusters.
_MOST_CELLS_PER_TREE = 15_000
# Markers are drawn from a table of this length, a power of two.
_LOTS = 1024


def grow_forest(
    features: np.ndarray,
    own: np.ndarray,
    against: np.ndarray,
    marker_odds: np.ndarray,
    trees_per_type: int,
    seed: int,
) -> Forest:
    """Grow each tree to purity. A node takes the best of its random splits, one more than there are markers.

    `own` and `against` are cells × types: the share of a type's trees that a cell joins as one of the type, and
    whether it joins them as one of the others. `marker_odds` is types × markers.
    """
    features = np.ascontiguousarray(features, dtype=np.float32)
    parts, n_types = [], own.shape[1]
    # A race, in which a slight change of the odds changes few winners.
    luck = 1 / (np.random.default_rng(seed).standard_exponential((_LOTS, features.shape[1]), np.float32) + 1e-20)
    distinct, of_type = np.unique(marker_odds.astype(np.float32), axis=0, return_inverse=True)
    lots = (luck * distinct[:, None]).argmax(axis=2).astype(np.uint32)
    for share, is_other, markers in zip(own.T, against.T, lots[of_type.ravel()], strict=True):
        shares = [some * min(_MOST_CELLS_PER_TREE / 2 / max(some.sum(), 1), 1.0) for some in (share, is_other)]
        # The type counts as much as all the others together.
        weight = float(max(shares[1].sum(), 1) / max(shares[0].sum(), 1))
        chance = np.add(*shares, dtype=np.float64)
        parts.append(Nodes(*_grow_trees(features, share > 0, weight, chance, markers, trees_per_type, seed)))
    return Forest.pack(join(parts), np.eye(n_types), np.repeat(np.arange(n_types), trees_per_type))


@kernel
def _scrambled(key: np.uint64, step: int) -> np.uint64:
    """SplitMix64. A node's draws follow from its place alone, so a few more labels leave most of a tree as it was."""
    bits = key + np.uint64(step + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _fraction(bits: np.uint64) -> float:
    return np.int64(bits >> np.uint64(11)) / 2.0**53


@kernel
def _grow_trees(
    features: np.ndarray,
    is_own: np.ndarray,
    weight: float,
    chance: np.ndarray,
    markers: np.ndarray,
    n_trees: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    drawn, joined = [], np.empty(len(chance), np.uint32)
    for t in range(n_trees):
        root, n_joined = _scrambled(np.uint64(seed), n_trees + t), 0
        for cell in range(len(chance)):
            joined[n_joined] = cell
            n_joined += chance[cell] >= 1 or _fraction(_scrambled(root, cell)) < chance[cell]
        drawn.append(joined[:n_joined].copy())
    most = sum([2 * len(cells) + 1 for cells in drawn])
    tree, marker, threshold = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.float32)
    first, size, answer = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    children = np.empty((most, 2), np.int32)
    key, bounds = np.empty(most, np.uint64), np.empty((2, features.shape[1]), np.float32)
    node = 0
    for t, cells in enumerate(drawn):
        first[node], size[node], n_nodes = 0, len(cells), node + 1
        key[node] = _scrambled(np.uint64(seed), t)
        while node < n_nodes:
            here = cells[first[node] : first[node] + size[node]]
            n_own = 0
            for i in range(len(here)):
                if is_own[here[i]]:
                    here[i], here[n_own] = here[n_own], here[i]
                    n_own += 1
            m, limit = -1, np.float32(0)
            if 0 < n_own < len(here):
                m, limit = _best_split(features, here[:n_own], here[n_own:], weight, markers, key[node], bounds)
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
                key[n_nodes], key[n_nodes + 1] = _scrambled(key[node], 0), _scrambled(key[node], 1)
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
    key: np.uint64,
    bounds: np.ndarray,
) -> tuple[int, np.float32]:
    """The marker, or -1 if the cells are all alike, and its threshold. Each of the type's `own` cells has `weight`."""
    low, high = bounds[0], bounds[1]
    low[:], high[:] = np.inf, -np.inf
    for cells in (own, others):
        for cell in cells:
            for m in range(len(low)):
                value = features[cell, m]
                low[m], high[m] = value if value < low[m] else low[m], value if value > high[m] else high[m]
    best, marker, threshold, tried = np.inf, -1, np.float32(0), 0
    for draw in range(16 * len(low)):
        bits = _scrambled(key, 2 + draw)
        m = markers[bits & np.uint64(len(markers) - 1)]
        limit = np.float32(low[m] + _fraction(bits) * (high[m] - low[m]))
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
