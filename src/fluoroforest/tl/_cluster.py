from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from .._cells import obs, results
from .._cells.matrix import choose_markers, map_blocks, marker_columns, marker_values, stored_matrix
from .._cells.table import Data, copy_if, detach, get_table
from .._classify import pca
from .._learning import clustering
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice, log
from .._utils.parallel import serial_blas, thread_count

_QUICK_CELLS = 20_000


@shared_arguments
@serial_blas
def cluster(
    data: Data,
    *,
    method: Literal["leiden", "louvain", "kmeans", "gmm"] = "leiden",
    resolution: float = 1.0,
    n_neighbors: int = 15,
    n_clusters: int | None = None,
    n_pcs: int = 50,
    max_cells: int = pca.FITTED_CELLS,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = keys.DEFAULT,
    n_jobs: int | None = None,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Cluster the cells on the principal components of their z-scored markers.

    The clusters are found among at most `max_cells` random cells, and then extended to all. Raw intensities are
    read through an asinh; :func:`fluoroforest.pp.normalize` also aligns the samples, so run it first.

    Parameters
    ----------
    data
    method
        ``"leiden"`` or ``"louvain"`` on a graph of shared nearest neighbours, ``"kmeans"``, or ``"gmm"`` for a
        Gaussian mixture.
    resolution
        Higher gives more Leiden or Louvain clusters.
    n_neighbors
        The neighbours of each cell in the graph.
    n_clusters
        The number of clusters for k-means and the mixture: 20 by default.
    n_pcs
        The most principal components to keep.
    max_cells
        The most cells to find clusters among. Raise it to resolve populations under about 0.1%.
    markers
    layer
    key_added
    n_jobs
    rng
    table_key
    copy

    Returns
    -------
    Sets ``obsm["X_ff_pca"]`` and ``obs["ff_cluster"]``. Clusters are named ``"0"``, ``"1"``, … from the largest.
    Excluded cells and cells with no measurements have none. ``key_added="fine"`` gives ``obs["fine_cluster"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.normalize(sdata)
    >>> ff.tl.cluster(sdata, resolution=0.5)
    """
    counts = {"n_neighbors": n_neighbors, "n_clusters": n_clusters, "n_pcs": n_pcs, "max_cells": max_cells}
    _check(method, resolution, counts)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table, key_added)  # refuses a foreign uns["ff"] before anything is written
    names, generator = choose_markers(table, markers), np.random.default_rng(rng)
    rows = obs.survey(table, max_cells, generator)
    values = marker_values(table, names, layer, rows)
    values = values[np.isfinite(values).any(axis=1)]
    if len(values) < (needed := n_clusters or 2):
        raise ValueError(f"Clustering needs at least {needed} cells with measurements, but there are {len(values)}.")
    settings = clustering.Settings(
        resolution, n_neighbors, n_clusters or min(20, len(values)), seed=int(generator.integers(2**31))
    )
    if len(values) > _QUICK_CELLS:
        log.info(f"Finding clusters among {len(values):,} cells.")
    included, columns = ~obs.excluded(table), marker_columns(table, names)

    with threadpool_limits(thread_count(n_jobs), "openmp"):
        project = pca.Projection.fit(table, names, layer, values, n_pcs)
        points, assign = project(values), None
        if method in clustering.MODELS:
            assign = clustering.MODELS[method](points, settings)
        else:
            communities = clustering.communities(points, method, settings)
    components, codes = np.empty((table.n_obs, points.shape[1]), np.float32), np.empty(table.n_obs, np.int32)
    if assign is None and len(rows) < included.sum():
        assign = clustering.extend(points, communities, settings.seed)
    work = partial(_place, columns, project, assign)
    for block, placed in map_blocks(work, stored_matrix(table, layer), included, "Clustering", n_jobs):
        components[block], codes[block] = placed
    if assign is None:  # every cell was in the graph
        codes[codes >= 0] = communities

    column = keys.cluster(key_added)
    detach(table)
    table.obsm[keys.pca(key_added)] = components
    table.obs[column] = clusters = _named_by_size(codes)
    table.uns.pop(keys.colors(column), None)
    used = {"resolution": resolution, "n_neighbors": n_neighbors}
    if method in clustering.MODELS:
        used = {"n_clusters": settings.n_clusters}
    shared = {"n_pcs": points.shape[1], "n_fitted": len(points), "markers": names, "layer": layer, "rng": rng}
    results.store_params(table, "cluster", {"method": method, **used, **shared}, key_added)
    log.info(f"Found {len(clusters.categories)} clusters ({method}), in obs[{column!r}].")
    return data if copy else None


def _check(method: str, resolution: float, counts: dict[str, int | None]) -> None:
    check_choice("method", method, [*clustering.GRAPH_METHODS, *clustering.MODELS])
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, but is {count!r}.")
    if not resolution > 0:
        raise ValueError(f"resolution must be above 0, but is {resolution!r}.")
    if method in clustering.GRAPH_METHODS and counts["n_clusters"] is not None:
        raise ValueError(f"{method} finds the number of clusters itself. Set resolution=, or use method='kmeans'.")


def _place(
    columns: np.ndarray,
    project: pca.Projection,
    assign: clustering.Assign | None,
    block: np.ndarray,
    included: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The components of a block of cells, and their clusters: -1 for those that get none."""
    values = block.take(columns, axis=1)
    points = project(values)
    return points, np.where(included & np.isfinite(values).any(axis=1), assign(points) if assign else 0, -1)


def _named_by_size(codes: np.ndarray) -> pd.Categorical:
    sizes = np.bincount(codes + 1)[1:]
    rank = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    names = pd.Index([str(i) for i in range(np.count_nonzero(sizes))], dtype=object)
    return pd.Categorical.from_codes(np.append(rank, np.int32(-1))[codes], categories=names)
