import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import zscore
from sklearn.preprocessing import scale

import fluoroforest as ff


def normalised(adata, **options):
    return ff.pp.normalize(adata, copy=True, **options).X


def accuracy(adata, cells=slice(None)):
    return (adata.obs["ff_predicted"].astype(str) == adata.obs["cell_type"].astype(str))[cells].mean()


def test_log1p_is_the_papers_log_and_z_score(labelled):
    np.testing.assert_allclose(
        normalised(labelled, method="log1p"), scale(np.log1p(labelled.X.astype(float))), atol=1e-4
    )


@given(st.integers(0, 1000))
@pytest.mark.slow
def test_the_unit_of_each_marker_does_not_matter(_cells, seed):
    other = _cells.copy()
    other.X = other.X * 2.0 ** np.random.default_rng(seed).integers(-12, 12, other.n_vars)
    np.testing.assert_allclose(normalised(other), normalised(_cells), atol=1e-3)


def test_the_order_of_rows_and_markers_does_not_matter(labelled):
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(labelled.n_obs), rng.permutation(labelled.n_vars)
    np.testing.assert_allclose(normalised(labelled[rows, columns]), normalised(labelled)[rows][:, columns], atol=1e-3)


def test_raw_values_are_kept_and_never_transformed_twice(labelled):
    raw = labelled.X.copy()
    ff.pp.normalize(labelled)
    once = labelled.X.copy()
    ff.pp.normalize(labelled, method="log1p")
    ff.pp.normalize(labelled)
    np.testing.assert_array_equal(labelled.layers["ff_raw"], raw)
    np.testing.assert_array_equal(labelled.X, once)


@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csc_array, lambda x: x.astype(np.uint16)])
def test_sparse_and_integer_values_give_the_dense_result(labelled, store):
    labelled.X = labelled.X.round()
    other = ad.AnnData(store(labelled.X), obs=labelled.obs, var=labelled.var)
    np.testing.assert_array_equal(normalised(other), normalised(labelled))


def test_negative_missing_and_constant_values(labelled):
    labelled.X[:, 0] -= np.median(labelled.X[:, 0])
    labelled.X[:, 1], labelled.X[:, 2], labelled.X[:5, 3], labelled.X[5, 3] = 7, np.nan, np.nan, np.inf
    values = normalised(labelled)
    np.testing.assert_array_equal(np.isnan(values), ~np.isfinite(labelled.X))
    np.testing.assert_allclose(values[:, 1], 0, atol=1e-5)
    with pytest.raises(ValueError, match=f"negative values of {labelled.var_names[0]}"):
        ff.pp.normalize(labelled, method="log1p")
    assert "ff_raw" not in labelled.layers


def test_values_that_the_user_scaled_stay_as_they_are(labelled):
    labelled.X = scale(np.log1p(labelled.X.astype(float)))
    np.testing.assert_allclose(normalised(labelled), labelled.X, atol=1e-4)


def test_clipping_cuts_at_the_percentiles(labelled):
    expected = scale(np.log1p(np.clip(labelled.X, *np.percentile(labelled.X, [1, 95], axis=0))))
    np.testing.assert_allclose(normalised(labelled, method="log1p", clip=(1, 95)), expected, atol=1e-3)
    with pytest.raises(ValueError, match="percentiles"):
        ff.pp.normalize(labelled, clip=0.99)


def test_excluded_cells_do_not_affect_the_others(labelled):
    fold = np.arange(labelled.n_obs) < 100
    labelled.obs["ff_qc"] = pd.Categorical(np.where(fold, "excluded", None))
    labelled.X[fold] *= 100
    np.testing.assert_allclose(normalised(labelled)[~fold], normalised(labelled[~fold]), atol=1e-4)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_raw_cells_joined_to_normalised_ones_keep_their_values(labelled, form):
    labelled.X = form(labelled.X)
    joined = ad.concat([ff.pp.normalize(labelled[:600], copy=True), labelled[600:]], join="outer")
    with pytest.raises(ValueError, match="Normalise each table before joining"):
        ff.pp.normalize(joined)
    np.testing.assert_array_equal(joined[600:].to_df(), labelled[600:].to_df())


def test_a_view_leaves_its_parent_alone(labelled):
    raw, view = labelled.X.copy(), labelled[:600]
    ff.pp.normalize(view)
    assert abs(view.X.mean()) < 1e-4
    np.testing.assert_array_equal(labelled.X, raw)
    assert "ff_normalize" not in labelled.uns


def test_a_model_from_one_sample_survives_staining_drift(labelled):
    first = (labelled.obs["sample"] == "core1").to_numpy()
    labelled.X *= np.random.default_rng(0).lognormal(0, 0.7, (3, labelled.n_vars))[labelled.obs["sample"].cat.codes]
    scores = {}
    for align in (True, False):
        model = ff.tl.train(ff.pp.normalize(labelled[first], align=align, copy=True), label_key="cell_type")
        scores[align] = accuracy(ff.tl.predict(labelled[~first], model, copy=True))
    assert scores[True] > 0.88
    assert scores[True] > scores[False] + 0.05


def test_one_marker_from_a_brighter_lot_is_brought_back(labelled):
    before = normalised(labelled)
    labelled.X[(labelled.obs["sample"] == "core2").to_numpy(), labelled.var_names.get_loc("CD8")] *= 5
    assert np.abs(normalised(labelled) - before).mean(axis=0).max() < 0.1


@pytest.mark.slow
def test_no_type_is_invented_in_small_samples_of_a_single_type():
    tissue, rng = ff.datasets.cells(12_000, n_samples=1), np.random.default_rng(0)
    types = tissue.obs["cell_type"].to_numpy()
    single = ["Tumour", "B", "Fibroblast", "CD4 T"] * 10
    rows = [rng.choice(len(types), 60) for _ in range(160)] + [
        rng.choice(np.flatnonzero(types == t), 60) for t in single
    ]
    rows = np.concatenate(rows)
    adata = ad.AnnData(tissue.X[rows], var=tissue.var)
    adata.obs["sample"], adata.obs["cell_type"] = np.repeat(np.arange(200), 60), types[rows]
    adata.obs["ff_label"] = adata.obs["cell_type"].where(np.arange(len(rows)) < 400)
    pure, scores = (adata.obs["sample"] >= 160).to_numpy(), {}
    for align in (True, False):
        ff.pp.normalize(adata, align=align)
        ff.tl.classify(adata)
        scores[align] = accuracy(adata, pure)
    assert scores[True] > scores[False] - 0.02


@pytest.mark.slow
def test_a_sample_that_lacks_some_types_is_not_given_them_as_by_scaling_it_alone():
    adata = ff.datasets.cells(6000)
    absent, lacking = ["Treg", "CD8 T", "Neutrophil"], adata.obs["sample"] == "core3"
    assert set(absent) < set(adata.obs["cell_type"])
    adata = adata[~(lacking & adata.obs["cell_type"].isin(absent))].copy()
    adata.obs["ff_label"] = adata.obs["cell_type"].where(adata.obs["sample"] == "core1")
    adata.layers["alone"] = np.log1p(adata.to_df()).groupby(adata.obs["sample"], observed=True).transform(zscore).values
    ff.pp.normalize(adata)
    invented = {}
    for layer in (None, "alone"):
        ff.tl.classify(adata, layer=layer)
        invented[layer] = adata.obs.query("sample == 'core3'")["ff_predicted"].isin(absent).mean()
    assert invented[None] < min(0.02, invented["alone"] / 2)


def test_samples_that_each_hold_one_type_stay_apart():
    tissue = ff.datasets.cells(4000, n_samples=1)
    adata = tissue[tissue.obs["cell_type"].isin(["Tumour", "B", "Fibroblast"])].copy()
    adata.obs["sample"] = adata.obs["cell_type"]
    adata.obs["ff_label"] = adata.obs["cell_type"].where(np.arange(adata.n_obs) % 20 == 0)
    ff.pp.normalize(adata)
    ff.tl.classify(adata)
    assert accuracy(adata) > 0.97
