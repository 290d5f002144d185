import random

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from sklearn.preprocessing import scale

import fluoroforest as ff
from fluoroforest._classify.pca import principal_components


def blobs(n=900):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    values = rng.normal(size=(n, 9)) + 7 * np.repeat(np.eye(3), 3, axis=1)[kind]
    values -= values.mean(axis=0)
    return ad.AnnData(values.astype(np.float32), obs=pd.DataFrame({"kind": kind}, index=[f"c{i}" for i in range(n)]))


@pytest.mark.parametrize("max_cells", [300, 50_000])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "leiden", "resolution": 0.05},
        {"method": "louvain", "resolution": 0.05},
        {"method": "kmeans", "n_clusters": 3},
        {"method": "gmm", "n_clusters": 3},
    ],
)
def test_every_method_finds_separate_populations_largest_first(options, max_cells):
    cells = blobs()
    ff.tl.cluster(cells, max_cells=max_cells, **options)
    assert cells.obs["ff_cluster"].astype(int).tolist() == cells.obs["kind"].tolist()


def test_components_match_scikit_learn():
    cells = blobs()
    ff.tl.cluster(cells, method="kmeans", n_pcs=2)
    expected = PCA(2).fit_transform(scale(cells.X.astype(float)))
    np.testing.assert_allclose(np.abs(cells.obsm["X_ff_pca"]), np.abs(expected), atol=1e-3)
    rows = np.array([5, 2, 700])
    np.testing.assert_allclose(principal_components(cells, rows=rows), cells.obsm["X_ff_pca"][rows], atol=1e-5)


def test_raw_intensities_give_the_same_components_in_any_unit():
    raw = ad.AnnData(np.exp(blobs().X))
    scaled = ad.AnnData(raw.X * np.logspace(-3, 3, 9))
    np.testing.assert_allclose(principal_components(raw), principal_components(scaled), atol=1e-3)
    ff.tl.cluster(raw, method="kmeans", n_clusters=3)
    assert adjusted_rand_score(blobs().obs["kind"], raw.obs["ff_cluster"]) == 1


@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csc_matrix, lambda x: da.from_array(x, chunks=100)])
def test_storage_does_not_change_the_clusters(store):
    cells = blobs()
    other = ad.AnnData(store(cells.X.copy()))
    ff.tl.cluster(cells, max_cells=400)
    ff.tl.cluster(other, max_cells=400)
    assert adjusted_rand_score(cells.obs["ff_cluster"], other.obs["ff_cluster"]) == 1


@pytest.mark.parametrize("max_cells", [400, 50_000])
def test_excluded_and_unmeasured_cells_get_no_cluster_and_do_no_harm(max_cells):
    cells = blobs()
    cells.X[:, 0] = 0.1
    cells.X[:, 3] = np.nan
    cells.X[::7, 6] = np.nan
    cells.X[20, 1] = np.inf
    cells.X[10] = np.nan
    cells.X[:10] = 1e9
    cells.obs["ff_qc"] = pd.Categorical(["excluded"] * 10 + [None] * 890)
    ff.tl.cluster(cells, max_cells=max_cells)
    assert cells.obs["ff_cluster"].isna().tolist() == [True] * 11 + [False] * 889
    assert homogeneity_score(cells.obs["kind"][11:], cells.obs["ff_cluster"][11:]) > 0.97
    assert np.isfinite(cells.obsm["X_ff_pca"]).all()


def test_identical_cells_share_a_cluster():
    cells = blobs()
    cells.X[:200] = 0
    ff.tl.cluster(cells)
    assert cells.obs["ff_cluster"][:200].nunique() == 1


def test_a_seed_repeats_without_touching_the_global_generator_or_a_parent():
    cells, state = blobs(), random.getstate()
    view = cells[:500]
    ff.tl.cluster(view, resolution=2)
    again = ff.tl.cluster(cells[:500], resolution=2, copy=True)
    assert view.obs["ff_cluster"].equals(again.obs["ff_cluster"])
    assert random.getstate() == state
    assert "ff_cluster" not in cells.obs and not cells.uns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "umap"}, "leiden"),
        ({"n_clusters": 5}, "resolution="),
        ({"method": "kmeans", "n_clusters": 1000}, "at least 1000 cells"),
        ({"n_pcs": 0}, "n_pcs"),
        ({"resolution": -1}, "resolution"),
        ({"markers": ["CD3"]}, "CD3"),
    ],
)
def test_bad_options_leave_the_table_unchanged(options, message):
    cells = blobs()
    with pytest.raises(ValueError, match=message):
        ff.tl.cluster(cells, **options)
    assert list(cells.obs) == ["kind"] and not cells.obsm and not cells.uns


def test_a_second_clustering_can_stand_beside_the_first(unlabelled):
    ff.tl.cluster(unlabelled, method="kmeans", n_clusters=3)
    ff.tl.cluster(unlabelled, method="kmeans", n_clusters=7, key_added="fine")
    assert (unlabelled.obs["ff_cluster"].nunique(), unlabelled.obs["fine_cluster"].nunique()) == (3, 7)
