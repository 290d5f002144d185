"""Which cells to ask a person about. Every function returns positions among the candidates that it is given."""

import warnings

import numpy as np

from .drift import nearest

# Beyond this many clusters, a random draw covers the tissue as well.
_MOST_REPRESENTATIVES = 1_000
# Cells × clusters in one step of k-means.
_MOST_DISTANCES = 2_000_000
# The share of a type's cells that are clearer than its first candidate.
_TYPICAL = 0.3


def turns(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """How many cells of its own group come before each cell in `order`."""
    by_group = order[np.argsort(groups[order], kind="stable")]
    sizes = np.bincount(groups)
    result = np.empty(len(groups), dtype=np.intp)
    result[by_group] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return result


def take_turns(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`order` rearranged so that every group gives its first cell, then every group its second, and so on."""
    return order[np.argsort(turns(groups, order)[order], kind="stable")]


def evenly(groups: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `n` random cells, equally many from each group as far as it has them."""
    sizes = np.bincount(groups)
    ascending = np.sort(sizes)
    quotas = (n - (np.cumsum(ascending) - ascending)) / np.arange(len(sizes), 0, -1)
    # Thinning first spares a sort of millions of cells; the margin makes a short group all but impossible.
    chance = (1.5 * quotas.max(initial=0) + 100) / np.maximum(sizes, 1)
    kept = np.flatnonzero(rng.random(len(groups), dtype=np.float32) < chance.astype(np.float32)[groups])
    turn = turns(groups[kept], rng.permutation(len(kept)))
    return kept[np.lexsort((rng.permutation(len(sizes))[groups[kept]], turn))[:n]]


def per_cluster(clusters: np.ndarray, samples: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Equal random draws from every cluster, each spread over the samples."""
    strata = clusters.astype(np.intp) * (samples.max() + 1) + samples
    kept = evenly(strata, min(len(strata), 20 * n + 100_000), rng)
    kept = np.union1d(kept, evenly(clusters, n, rng))
    order = take_turns(strata[kept], rng.permutation(len(kept)))
    return kept[take_turns(clusters[kept], order)[:n]]


def best(scores: np.ndarray, samples: np.ndarray, n: int) -> np.ndarray:
    """`n` cells of high score, taken from the samples in turn among a shortlist of the highest."""
    length = min(len(scores), 3 * n)
    shortlist = np.flatnonzero(scores >= np.partition(scores, -length)[-length])
    shortlist = shortlist[np.argsort(-scores[shortlist], kind="stable")[:length]]
    return shortlist[take_turns(samples[shortlist], np.arange(length))[:n]]


def representatives(features: np.ndarray, samples: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `n` cells that stand for all: a typical one of each k-means cluster, from the least used sample."""
    n = min(n, _MOST_REPRESENTATIVES, len(features))
    if n == 0:
        return np.empty(0, dtype=np.intp)
    most = max(_MOST_DISTANCES // n, 5 * n)
    fitted = features if len(features) <= most else features[rng.permutation(len(features))[:most]]
    centres = cluster_centres(fitted, n, rng)
    clusters = nearest(features, centres)
    distance = ((features - centres[clusters]) ** 2).sum(axis=1)
    used = np.zeros(samples.max() + 1)
    chosen: list[int] = []
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        central = members[np.argsort(distance[members])[: len(members) // 5 + 1]]
        fair_share = len(chosen) // len(used)
        chosen.append(central[np.maximum(used[samples[central]] - fair_share, 0).argmin()])
        used[samples[chosen[-1]]] += 1
    return np.array(chosen)


def cluster_centres(features: np.ndarray, n: int, rng: np.random.Generator, steps: int = 10) -> np.ndarray:
    """The centres of up to `n` k-means clusters."""
    # scipy's, since importing scikit-learn's takes a third of the time in which the viewer opens.
    from scipy.cluster.vq import kmeans2

    mean = features.mean(axis=0)
    centred = features - mean
    centres = _seeds(centred, n, np.random.RandomState(int(rng.integers(2**31))))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of fewer distinct cells than clusters
        for _ in range(steps):
            before, centres = centres, kmeans2(centred, centres, 1, minit="matrix", check_finite=False)[0]
            if np.array_equal(before, centres):
                break
    return centres + mean


def _seeds(features: np.ndarray, n: int, random_state: np.random.RandomState) -> np.ndarray:
    """Greedy k-means++. scikit-learn's converts every cell to float64 for each seed, which is slow."""
    lengths, ones = np.einsum("ij,ij->i", features, features), np.ones(len(features), features.dtype)
    # With these, squared distances are a single product.
    left, right = np.c_[-2 * features, lengths, ones], np.vstack([features.T, ones, lengths])
    seeds = [int(random_state.uniform() * len(features))]
    closest = left[seeds[0]] @ right
    for _ in range(n - 1):
        ladder = np.cumsum(np.maximum(closest, 0), dtype=float)
        tried = np.searchsorted(ladder, random_state.uniform(size=2 + int(np.log(n))) * ladder[-1])
        with_each = np.minimum(left[tried] @ right, closest)
        winner = with_each.sum(axis=1).argmin()
        seeds.append(tried[winner])
        closest = with_each[winner]
    return features[seeds]


def margins(probabilities: np.ndarray) -> np.ndarray:
    """How far each cell's likeliest type is ahead of the next."""
    top = np.partition(probabilities, -2, axis=1)
    return top[:, -1] - top[:, -2]


def informative(probabilities: np.ndarray, n_labels: np.ndarray, n: int) -> np.ndarray:
    """The `n` closest calls, taken from the predicted types in turn and first from those with few labels."""
    called = probabilities.argmax(axis=1)
    order = np.argsort(margins(probabilities), kind="stable")
    return order[np.argsort((turns(called, order) + 0.5 * n_labels[called])[order], kind="stable")[:n]]


def typical(probabilities: np.ndarray, n_labels: np.ndarray, n: int) -> np.ndarray:
    """Fairly clear cells of each type that has no label, while labels are few. The clearest are often artefacts."""
    called, n_types = probabilities.argmax(axis=1), len(n_labels)
    if n_labels.sum() > 2 * n_types:
        return np.empty(0, dtype=np.intp)
    place = turns(called, np.argsort(-probabilities.max(axis=1), kind="stable")) / np.bincount(called)[called]
    order = np.argsort(np.abs(place - _TYPICAL), kind="stable")
    turn = turns(called, order)
    chosen = np.flatnonzero((n_labels[called] == 0) & (turn < np.clip(n // (2 * n_types), 1, 3)))
    return chosen[np.argsort(turn[chosen], kind="stable")[:n]]


def middle_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median and standard deviation of one marker."""
    measured = values[np.isfinite(values)]
    return (float(np.median(measured)), float(measured.std()) + 1e-30) if len(measured) else (0, 1)


def marker_fit(values: np.ndarray, high: bool, middle: float, spread: float) -> np.ndarray:
    """From 0 to 1: how far towards the brightest cells each cell is, or if not `high`, away from them."""
    measured = np.isfinite(values)
    excess = (np.where(measured, values, middle) - middle) / spread
    # Saturating, so that an extreme in one marker cannot make up for a miss in another; never quite flat, for ties.
    bright = excess / (1 + np.abs(excess))
    return np.where(measured, bright if high else 1 - np.maximum(bright, 0) - 1e-3 * bright, -1)
