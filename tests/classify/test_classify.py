import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fluoroforest as ff


def right(adata):
    return adata.obs["ff_predicted"].astype(str) == adata.obs["cell_type"].astype(str)


def probabilities(adata, model, **options):
    return ff.get.probabilities(ff.tl.predict(adata, model, copy=True, **options))


def test_calls_are_mostly_right_and_the_estimate_says_so(typed):
    assert right(typed).mean() > 0.88
    assert typed.uns["ff"]["expected_accuracy"] == pytest.approx(right(typed).mean(), abs=0.04)
    frame = ff.get.probabilities(typed)
    np.testing.assert_allclose(frame.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(frame.max(axis=1), typed.obs["ff_confidence"])
    assert (frame.idxmax(axis=1) == typed.obs["ff_predicted"].astype(str)).all()


@pytest.mark.parametrize(
    ("classifier", "balance"), [("random_forest", "downsample"), ("balanced_forest", None), ("guided_forest", "smote")]
)
@pytest.mark.slow
def test_a_type_with_one_label_does_not_spoil_the_others(labelled, classifier, balance):
    labelled.obs["ff_label"] = labelled.obs["ff_label"].astype(object)
    labelled.obs.loc[labelled.obs_names[1], "ff_label"] = "Odd one"
    ff.tl.classify(labelled, classifier=classifier, balance=balance)
    assert right(labelled).mean() > 0.75


def test_labels_win_and_thresholds_give_unknown(labelled, model):
    labelled.obs["ff_label"] = ["Mast", "unknown", *[None] * (labelled.n_obs - 2)]
    before = labelled.obs["ff_label"].copy()
    ff.tl.predict(labelled, model, min_confidence=0.8)
    expected = labelled.obs["ff_predicted"].astype(str).where(labelled.obs["ff_confidence"] >= 0.8, "Unknown")
    assert labelled.obs["ff_cell_type"].tolist() == ["Mast", *expected[1:]]
    assert set(labelled.obs["ff_cell_type"].cat.categories) == set(labelled.obs["ff_cell_type"])
    assert len(labelled.uns["ff_cell_type_colors"]) == labelled.obs["ff_cell_type"].nunique()
    pd.testing.assert_series_equal(labelled.obs["ff_label"], before)


def test_unmeasured_and_excluded_cells_are_unknown(labelled):
    labelled.X[:, 4], labelled.X[1], labelled.X[2, :3] = 5, np.nan, np.nan
    labelled.obs["ff_qc"] = pd.Categorical([None] * 3 + ["excluded"] + [None] * (labelled.n_obs - 4))
    ff.tl.classify(labelled)
    assert (labelled.obs["ff_cell_type"] == "Unknown").to_numpy().nonzero()[0].tolist() == [1, 3]
    assert labelled.obs["ff_confidence"].isna().to_numpy().nonzero()[0].tolist() == [1]


def test_audit_excluded_and_unknown_cells_are_never_trained_on(labelled):
    labelled.obs["mine"] = labelled.obs["ff_label"].astype(object)
    labelled.obs.loc[labelled.obs_names[[1, 2, 3]], "mine"] = ["Audited", "Folded", "Unknown"]
    labelled.obs["ff_audit"] = np.arange(labelled.n_obs) == 1
    labelled.obs["ff_qc"] = np.where(np.arange(labelled.n_obs) == 2, "excluded", None)
    assert ff.tl.train(labelled, label_key="mine").training == ff.tl.train(labelled).training


def test_awkward_type_names_survive_saving(labelled, tmp_path):
    names = {"Tumour": "0", "B": "Mono/Neu", "CD4 T": "CD4+ T", "CD8 T": "CD4- T", "Treg": "γδ"}
    labelled.obs["ff_label"] = labelled.obs["ff_label"].map(names)
    ff.tl.classify(labelled)
    ff.io.write(labelled, tmp_path / "typed.h5ad")
    frame = ff.get.probabilities(ad.read_h5ad(tmp_path / "typed.h5ad"))
    assert set(frame.columns) == set(names.values())
    np.testing.assert_array_equal(frame, ff.get.probabilities(labelled))


def test_running_again_with_fewer_types_leaves_nothing_stale(typed):
    colors = dict(zip(typed.obs["ff_cell_type"].cat.categories, typed.uns["ff_cell_type_colors"], strict=True))
    typed.obs["ff_label"] = typed.obs["ff_label"].where(typed.obs["ff_label"].isin(["Tumour", "CD8 T"]))
    with pytest.warns(UserWarning, match="labels have changed"):
        ff.get.cv_metrics(typed)
    ff.tl.predict(typed, ff.tl.train(typed))
    assert list(typed.obs.filter(like="ff_prob")) == ["ff_prob_CD8_T", "ff_prob_Tumour"]
    assert list(typed.uns["ff_cell_type_colors"]) == [colors["CD8 T"], colors["Tumour"]]
    with pytest.raises(ValueError, match="cross_validate"):
        ff.get.cv_metrics(typed)


def test_the_three_steps_equal_classify_in_any_order(typed):
    steps = ad.AnnData(
        typed.X, typed.obs[["sample", "ff_label"]], typed.var, {"ff_normalize": typed.uns["ff_normalize"]}
    )
    steps.layers["ff_raw"] = typed.layers["ff_raw"]
    ff.tl.cross_validate(steps)
    ff.tl.predict(steps, ff.tl.train(steps))
    pd.testing.assert_frame_equal(ff.get.probabilities(steps), ff.get.probabilities(typed))
    pd.testing.assert_frame_equal(ff.get.confusion(steps), ff.get.confusion(typed))


def test_a_second_key_leaves_the_first_alone(typed):
    first = typed.obs.copy()
    ff.tl.classify(typed, markers=["CD3", "PanCK"], key_added="two")
    pd.testing.assert_frame_equal(typed.obs[first.columns], first)
    assert ff.get.model(typed, key="two").markers == ["CD3", "PanCK"]
    typed.uns["leiden"] = {"params": 1}
    with pytest.raises(ValueError, match="something other"):
        ff.tl.classify(typed, key_added="leiden")


@given(st.integers(0, 1000))
@pytest.mark.slow
def test_the_order_of_rows_and_markers_does_not_change_a_models_calls(_cells, _typed, model, seed):
    rng = np.random.default_rng(seed)
    shuffled = _cells[rng.permutation(_cells.n_obs), rng.permutation(_cells.n_vars)]
    found = probabilities(shuffled, model).loc[_cells.obs_names]
    np.testing.assert_allclose(found, ff.get.probabilities(_typed), atol=1e-5)


def test_a_subset_gets_the_calls_that_it_has_in_the_whole(model):
    other = ff.pp.normalize(ff.datasets.cells(900, rng=5), copy=True)
    subset = (other.obs["cell_type"] == "Tumour").to_numpy()
    np.testing.assert_allclose(probabilities(other[subset], model), probabilities(other, model)[subset], atol=1e-5)


def test_sparse_values_and_layers_give_the_dense_result(labelled):
    other = ad.AnnData(obs=labelled.obs, var=labelled.var, layers={"means": sparse.csr_matrix(labelled.X)})
    ff.tl.classify(other, layer="means")
    ff.tl.classify(labelled)
    pd.testing.assert_frame_equal(ff.get.probabilities(other), ff.get.probabilities(labelled))


def test_values_changed_after_normalising_are_used_as_they_are(typed):
    typed.X = typed.X[:, ::-1].copy()
    before = typed.X.copy()
    ff.tl.predict(typed, ff.tl.train(typed))
    assert right(typed).mean() > 0.85
    assert ff.get.model(typed).source is None
    np.testing.assert_array_equal(typed.X, before)


@pytest.mark.parametrize("change", [lambda x: x * 1000, lambda x: x / 255, lambda x: (x - x.mean(0)) / x.std(0)])
def test_data_on_another_scale_is_refused(labelled, model, change):
    labelled.X = change(labelled.X)
    with pytest.raises(ValueError, match="another scale"):
        ff.tl.predict(labelled, model)
    assert "ff_cell_type" not in labelled.obs


def test_similar_new_data_gives_no_warning(model):
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert right(ff.tl.predict(ff.datasets.cells(900, rng=3), model, copy=True)).mean() > 0.85


def test_a_view_and_joined_tables_work(typed):
    view, before = typed[:800], typed.uns["ff"]["expected_accuracy"]
    ff.tl.classify(view)
    assert typed.uns["ff"]["expected_accuracy"] == before != view.uns["ff"]["expected_accuracy"]
    joined = ad.concat([view, typed[800:]])
    ff.tl.classify(joined)
    assert right(joined).mean() > 0.88


def _relabel(values):
    return lambda adata: adata.obs.__setitem__("ff_label", np.resize(np.array(values, dtype=object), adata.n_obs))


@pytest.mark.filterwarnings("ignore:.* names are not unique")
@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (_relabel([None]), {}, "no labels"),
        (_relabel(["B", "Unknown"]), {}, "one type, 'B'"),
        (_relabel(["Treg", "treg", "B"]), {}, "differ only in case"),
        (_relabel(range(500)), {}, "500 different labels"),
        (lambda a: setattr(a, "obs_names", ["x", "x", *a.obs_names[2:]]), {}, "duplicates: x"),
        (lambda a: setattr(a, "var_names", ["y", "y", *a.var_names[2:]]), {}, "duplicates: y"),
        (id, {"markers": ["CD3", "cd8"]}, "lacks: cd8. The table has CD8"),
        (id, {"label_key": "typo"}, "not a column"),
        (
            lambda a: a.obs.insert(0, "my_cell_type", a.obs["ff_label"]),
            {"label_key": "my_cell_type", "key_added": "my"},
            "would overwrite the labels",
        ),
        (id, {"layer": "counts"}, "no layer 'counts'"),
        (id, {"classifier": "svm"}, "Choose from"),
        (id, {"min_confidence": 80}, "from 0 to 1"),
        (id, {"n_folds": 1}, "2 or more"),
        (id, {"n_folds": 4, "groupby": "sample"}, "there are 3"),
    ],
)
def test_bad_input_names_the_cause_and_changes_nothing(labelled, spoil, options, message):
    spoil(labelled)
    obs, uns = labelled.obs.copy(), set(labelled.uns)
    with pytest.raises(ValueError, match=message):
        ff.tl.classify(labelled, **options)
    pd.testing.assert_frame_equal(labelled.obs, obs)
    assert set(labelled.uns) == uns


def test_gaps_that_were_turned_into_text_are_no_type(typed, model):
    typed.obs["ff_label"] = [str(label) for label in typed.obs["ff_label"]]
    assert ff.tl.train(typed).training == model.training
