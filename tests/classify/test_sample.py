import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fluoroforest as ff
from fluoroforest._learning.selection import evenly

STRATEGIES = {
    "auto": {},
    "cluster": {"groupby": "cell_type"},
    "uncertain": {},
    "marker": {"high": "FOXP3"},
    "random": {},
    "audit": {},
}


def newest(adata):
    return adata.obs[adata.obs["ff_round"] == adata.obs["ff_round"].max()]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_exactly_n_new_cells_until_none_is_left(labelled, strategy):
    adata = labelled[:400].copy()
    adata.obs["ff_qc"] = pd.Categorical(["excluded"] * 16 + ["border"] * 16 + [None] * 368)
    barred = adata.obs["ff_label"].notna() | (np.arange(400) < (16 if strategy == "audit" else 32))
    for number, n in enumerate([1, 30, (~barred).sum() - 31], start=1):
        ff.tl.sample(adata, n, strategy=strategy, **STRATEGIES[strategy])
        assert (adata.obs["ff_round"] == number).sum() == n
    assert (adata.obs["ff_sampled"] == ~barred).all()
    with pytest.raises(ValueError, match="more than the 0 cells"):
        ff.tl.sample(adata, 1, strategy=strategy, **STRATEGIES[strategy])


@given(st.lists(st.integers(0, 400), min_size=1, max_size=8), st.integers(1, 900))
def test_even_draws_differ_by_at_most_one_unless_a_group_runs_out(sizes, n):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    drawn = evenly(groups, n, np.random.default_rng(0))
    counts = np.bincount(groups[drawn], minlength=len(sizes))
    assert len(set(drawn)) == min(n, len(groups))
    assert ((counts == sizes) | (counts >= counts.max() - 1)).all()


def test_the_first_round_finds_the_types_and_visits_every_sample():
    adata = ff.datasets.cells(4000, n_samples=20)
    ff.tl.sample(adata, 100)
    assert newest(adata)["cell_type"].nunique() >= 11
    assert newest(adata)["sample"].nunique() == 20


def test_later_rounds_ask_about_hard_cells(typed):
    ff.tl.sample(typed, 40)
    assert newest(typed)["ff_confidence"].mean() < typed.obs["ff_confidence"].mean() - 0.15
    assert newest(typed)["sample"].nunique() == 3


def test_clusters_give_equal_draws(unlabelled):
    unlabelled.obs["leiden"] = np.digitize(np.arange(1500), [30, 200])
    ff.tl.sample(unlabelled, 45, strategy="cluster", groupby="leiden")
    assert newest(unlabelled)["leiden"].value_counts().tolist() == [15, 15, 15]


def test_markers_hunt_a_rare_type(unlabelled):
    ff.tl.sample(unlabelled, 8, strategy="marker", high=["FOXP3", "CD4"], low="CD8")
    assert (newest(unlabelled)["cell_type"] == "Treg").sum() >= 6


def test_a_prior_puts_every_type_in_the_first_round(unlabelled):
    ff.tl.sample(unlabelled, 12, prior="cell_type")
    assert newest(unlabelled)["cell_type"].nunique() == 12


def test_a_seed_repeats_and_another_differs(unlabelled):
    first, same, other = (ff.tl.sample(unlabelled, 20, rng=seed, copy=True).obs["ff_sampled"] for seed in (1, 1, 2))
    assert first.equals(same)
    assert not first.equals(other)


def test_flags_that_concat_left_missing_count_as_false(unlabelled):
    first, second = unlabelled[:700].copy(), unlabelled[700:].copy()
    ff.tl.sample(first, 20, strategy="audit")
    joined = ad.concat([first, second], join="outer")
    ff.tl.sample(joined, 30)
    assert (joined.obs["ff_sampled"].sum(), joined.obs["ff_audit"].sum()) == (50, 20)


def test_cells_without_measurements_are_not_offered(unlabelled):
    unlabelled.X[::2] = np.nan
    ff.tl.sample(unlabelled, 50)
    assert not unlabelled.obs["ff_sampled"][::2].any()


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_strange_sample_is_named_and_then_asked_about(labelled, has_labels):
    strange = (labelled.obs["sample"] == "core3").to_numpy()
    labelled.obs.loc[strange, "ff_label"] = None
    model = ff.tl.train(labelled[~strange])
    labelled.X[strange, labelled.var_names.get_loc("CD8")] += 100 * labelled[:, "CD8"].X.max()
    if not has_labels:
        del labelled.obs["ff_label"]
    with pytest.warns(UserWarning, match="CD8 failed in core3"):
        ff.tl.predict(labelled, model)
    ff.pp.set_stain(labelled, "core3", "CD8", "ok")
    ff.tl.sample(labelled, 20)
    assert (newest(labelled)["sample"] == "core3").sum() >= 10


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (0, {}, "whole number"),
        (2.5, {}, "whole number"),
        (5, {"strategy": "best"}, "Choose from 'auto'"),
        (5, {"strategy": "cluster"}, "ff.tl.cluster"),
        (5, {"strategy": "uncertain"}, "two types"),
        (5, {"strategy": "marker"}, "high="),
        (5, {"strategy": "marker", "high": "FoxP3"}, "lacks: FoxP3. The table has FOXP3"),
        (5, {"strategy": "marker", "high": "CD4", "low": ["CD8", "CD4"]}, "both high and low in CD4"),
        (5, {"high": "FOXP3"}, "strategy='marker'"),
        (5, {"library_key": "slide"}, "not a column"),
    ],
)
def test_bad_arguments_name_the_cause_and_change_nothing(unlabelled, n, options, message):
    before = unlabelled.obs.copy()
    with pytest.raises(ValueError, match=message):
        ff.tl.sample(unlabelled, n, **options)
    pd.testing.assert_frame_equal(unlabelled.obs, before)


def test_a_sample_that_lacks_a_marker_is_named_whether_or_not_it_has_labels(labelled):
    lacking = (labelled.obs["sample"] == "core3").to_numpy()
    labelled.X[lacking, labelled.var_names.get_loc("CD8")] = np.nan
    ff.pp.normalize(labelled)
    for labels in (labelled.obs["ff_label"], labelled.obs["ff_label"].mask(lacking)):
        labelled.obs["ff_label"] = labels
        with pytest.warns(UserWarning, match="CD8 was not measured in core3"):
            ff.tl.classify(labelled)


def test_a_first_round_may_name_a_column_of_labels_that_does_not_exist_yet(unlabelled):
    ff.tl.sample(unlabelled, 20, label_key="fine")
    assert unlabelled.obs["ff_sampled"].sum() == 20


@pytest.mark.parametrize("options", [{"strategy": "random"}, {"strategy": "cluster", "groupby": "sample"}, {}])
def test_cells_without_measurements_are_never_offered(unlabelled, options):
    unlabelled.X[30:] = np.nan
    ff.tl.sample(unlabelled, 25, **options)
    assert unlabelled.obs["ff_sampled"][:30].sum() == 25
    with pytest.raises(ValueError, match="more than the 5 cells"):
        ff.tl.sample(unlabelled, 6, **options)
