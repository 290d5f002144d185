"""Clustering a bounded number of cells, in a way that extends to any number."""

import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors

from .drift import nearest
from .selection import cluster_centres

Assign = Callable[[np.ndarray], np.ndarray]
"""Gives the cluster of each of some points."""

GRAPH_METHODS = ("leiden", "louvain")
_CELLS_PER_PROTOTYPE = 100
_MOST_PROTOTYPES = 2_000


@dataclass(frozen=True)
class Settings:
    """What the methods can be told."""

    resolution: float
    n_neighbors: int
    n_clusters: int
    seed: int


def communities(points: np.ndarray, method: str, settings: Settings) -> np.ndarray:
    """The Leiden or Louvain community of each point, in the graph of shared nearest neighbours."""
    import igraph

    # Copies of one point would be each other's only neighbours, and fall into arbitrary communities.
    distinct, back = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) < 3:
        return back
    edges = _shared_neighbours(distinct, min(settings.n_neighbors, len(distinct) - 1))
    graph = igraph.Graph(len(distinct), np.column_stack([edges.row, edges.col]))
    options = {"weights": edges.data.tolist(), "resolution": settings.resolution}
    igraph.set_random_number_generator(random.Random(settings.seed))
    try:
        if method == "leiden":
            found = graph.community_leiden("modularity", n_iterations=2, **options)
        else:
            found = graph.community_multilevel(**options)
    finally:
        igraph.set_random_number_generator(random)
    return np.array(found.membership)[back]


def extend(points: np.ndarray, clusters: np.ndarray, seed: int) -> Assign:
    """Cover each cluster with k-means prototypes, so that any point can take the cluster of the nearest."""
    cells_per_prototype = max(_CELLS_PER_PROTOTYPE, len(points) / _MOST_PROTOTYPES)
    members = [points[clusters == cluster] for cluster in range(clusters.max() + 1)]
    rng = np.random.default_rng(seed)
    centres = [cluster_centres(own, int(np.ceil(len(own) / cells_per_prototype)), rng) for own in members]
    owner = np.repeat(np.arange(len(centres)), [len(own) for own in centres])
    prototypes = np.vstack(centres)
    return lambda others: owner[nearest(others, prototypes)]


def kmeans(points: np.ndarray, settings: Settings) -> Assign:
    """Fit k-means."""
    centres = cluster_centres(points, settings.n_clusters, np.random.default_rng(settings.seed), steps=300)
    return lambda others: nearest(others, centres)


def gmm(points: np.ndarray, settings: Settings) -> Assign:
    """Fit a mixture of Gaussians."""
    # A marker that is exactly zero in many cells would otherwise draw a component of no width.
    mixture = GaussianMixture(settings.n_clusters, reg_covar=0.1, tol=0.01, random_state=settings.seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(points).predict


MODELS = {"kmeans": kmeans, "gmm": gmm}


def _shared_neighbours(points: np.ndarray, k: int) -> sparse.coo_array:
    """Each pair of neighbours once, weighted by the Jaccard index of their neighbourhoods."""
    n = len(points)
    found = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors(return_distance=False)
    linked = sparse.csr_array((np.ones(n * k, np.float32), found.ravel(), np.arange(n + 1) * k), shape=(n, n))
    edges = sparse.triu(linked + linked.T, format="coo")
    around = linked + sparse.eye_array(n, dtype=np.float32, format="csr")
    shared = around[edges.row].multiply(around[edges.col]).sum(axis=1)
    edges.data = shared / (2 * (k + 1) - shared)
    return edges
