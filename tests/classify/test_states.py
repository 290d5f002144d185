import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fluoroforest as ff

T_CELLS = ["CD4 T", "CD8 T", "Treg"]


def answer(cells, n, marker="PD-1", **options):
    ff.tl.sample(cells, n, state=marker, **options)
    ff.pp.add_labels(cells, cells.obs[f"true_{marker}"][cells.obs[f"ff_state_{marker}_sampled"]], state=marker)


@pytest.fixture(scope="module")
def _study():
    cells = ff.datasets.cells(6000, n_samples=6)
    cells.obs["ff_label"] = cells.obs["cell_type"][::15]
    ff.pp.normalize(cells)
    ff.pp.add_types(cells, {"T cell": {name: {} for name in T_CELLS}})
    ff.tl.classify(cells)
    ff.pp.add_state(cells, "pd1", within="T cell")
    for _ in range(4):
        answer(cells, 10)
    ff.tl.classify(cells, state="PD-1")
    return cells


@pytest.fixture
def study(_study):
    return _study.copy()


def f1(cells):
    called = cells.obs["ff_state_PD-1"].dropna()
    return f1_score(cells.obs["true_PD-1"][called.index], called == "positive")


def test_forty_answers_call_a_state_in_its_own_types_alone(study):
    in_lineage = study.obs["ff_cell_type"].isin(T_CELLS)
    assert study.obs["ff_state_PD-1"].notna().equals(in_lineage)
    assert in_lineage[study.obs["ff_state_PD-1_sampled"]].sum() == 40
    assert f1(study) > 0.82
    assert "ff_sampled" not in study.obs
    assert "provisional" not in study.uns["ff_state_PD-1"]


def test_the_probability_rises_with_the_marker_in_each_sample_and_with_nothing_else(study):
    for _, own in study.obs[study.obs["ff_state_PD-1"].notna()].groupby("sample", observed=True):
        order = np.argsort(np.ravel(study[own.index, "PD-1"].layers["ff_raw"]))
        assert (np.diff(own["ff_state_PD-1_prob_positive"].to_numpy()[order]) >= -1e-6).all()


def test_a_cell_with_no_signal_is_never_positive():
    cells = ff.datasets.cells(300)
    cells.X[:100, cells.var_names.get_loc("Ki67")] = 0
    ff.pp.add_state(cells, "Ki67")
    ff.pp.add_labels(cells, pd.Series(True, cells.obs_names[100:]), state="Ki67")
    ff.tl.classify(cells, state="Ki67")
    assert (cells.obs["ff_state_Ki67"][:100] == "negative").all()


def test_before_any_answer_the_gate_is_provisional(typed):
    ff.pp.add_state(typed, "Ki67", within="Tumour")
    ff.tl.classify(typed, state="Ki67")
    called = typed.obs["ff_state_Ki67"].dropna()
    assert f1_score(typed.obs["true_Ki67"][called.index], called == "positive") > 0.7
    assert typed.uns["ff_state_Ki67"]["provisional"]
    assert "expected_accuracy" not in typed.uns["ff_state_Ki67"]


@pytest.mark.parametrize(
    "pair", [(True, False), (1, 0), (1.0, 0.0), ("+", "-"), ("Yes", "no "), ("pos", "NEG"), ("Ki-67+", "Ki67 low")]
)
@pytest.mark.slow
def test_the_usual_answers_are_understood_from_a_series_a_file_or_a_column(unlabelled, tmp_path, pair):
    ff.pp.add_state(unlabelled, "Ki67")
    given = pd.Series(pair, unlabelled.obs_names[:2])
    given.rename("label").rename_axis("cell").to_csv(tmp_path / "answers.csv")
    for source in (given, tmp_path / "answers.csv"):
        found = ff.pp.add_labels(unlabelled, source, state="Ki67", copy=True)
        assert found.obs["ff_state_Ki67_label"].dropna().tolist() == ["positive", "negative"]
        assert "ff_label" not in found.obs
    unlabelled.obs["mine"] = given.astype(object)
    ff.tl.classify(unlabelled, state="Ki67", label_key="mine")
    assert unlabelled.obs["ff_state_Ki67"][:2].tolist() == ["positive", "negative"]


@pytest.mark.parametrize("other", ["maybe so", 2, -1, "Tumour", "CD3+"])
def test_any_other_answer_is_refused(unlabelled, other):
    ff.pp.add_state(unlabelled, "Ki67")
    with pytest.raises(ValueError, match="not answers to whether a cell is positive for Ki67"):
        ff.pp.add_labels(unlabelled, pd.Series([1, other], unlabelled.obs_names[:2]), state="Ki67")
    assert "ff_state_Ki67_label" not in unlabelled.obs


def test_a_state_must_be_declared_on_a_marker_and_types_that_exist(typed):
    with pytest.raises(ValueError, match="add_state"):
        ff.tl.classify(typed, state="Ki67")
    with pytest.raises(ValueError, match="LAG3"):
        ff.pp.add_state(typed, "LAG3")
    with pytest.raises(ValueError, match="names no cell type: CD9 T"):
        ff.pp.add_state(typed, "Ki67", within="CD9 T")


def test_a_state_travels_with_the_model_to_another_spelling(study, tmp_path):
    ff.get.model(study).save(tmp_path / "model.npz")
    others = ff.datasets.cells(3000, rng=1)
    others.var_names = others.var_names.str.replace("PD-1", "PD1")
    ff.tl.predict(others, ff.Model.load(tmp_path / "model.npz"))
    assert others.obs["ff_state_PD1"].notna().equals(others.obs["ff_cell_type"].isin(T_CELLS))
    assert f1(ad.AnnData(obs=others.obs.rename(columns={"ff_state_PD1": "ff_state_PD-1"}))) > 0.8


def test_a_state_follows_the_types_and_survives_saving(study, tmp_path):
    ff.io.write(study, tmp_path / "study.h5ad")
    saved = ad.read_h5ad(tmp_path / "study.h5ad")
    ff.tl.classify(saved, min_confidence=0.95)
    assert saved.obs["ff_state_PD-1"].notna().equals(saved.obs["ff_cell_type"].isin([*T_CELLS, "T cell"]))


def test_where_the_stain_failed_the_state_is_missing_with_the_reason(study):
    study.X = study.layers.pop("ff_raw")
    del study.uns["ff_normalize"]
    study.X[(study.obs["sample"] == "core2").to_numpy(), study.var_names.get_loc("PD-1")] = 0
    ff.pp.normalize(study)
    with pytest.warns(UserWarning, match="PD-1 failed in core2"):
        ff.tl.classify(study)
    assert study.obs["ff_state_PD-1"][study.obs["sample"] == "core2"].isna().all()
    shares = ff.get.abundances(study, state="PD-1", groupby="sample").xs("positive", level="cell_type")
    assert shares["called"].isna().tolist() == [False, True, False, False, False, False]
    assert "PD-1 failed" in shares.loc["core2", "reason"]


def test_a_state_has_an_audit_of_its_own(study):
    answer(study, 150, strategy="audit")
    ff.tl.classify(study, state="PD-1")
    ff.tl.audit(study, state="PD-1")
    asked, audit = study.obs[study.obs["ff_state_PD-1"].notna()], study.uns["ff_state_PD-1"]["audit"]
    accuracy = ((asked["ff_state_PD-1_predicted"] == "positive") == asked["true_PD-1"]).mean()
    assert audit["accuracy_low"] < accuracy < audit["accuracy_high"]
    share = ff.get.abundances(study, state="PD-1").loc["positive"]
    assert share["low"] < asked["true_PD-1"].mean() < share["high"]
    assert "audit" not in study.uns["ff"]


def test_groups_are_compared_by_each_patients_positive_share(study):
    study.obs["arm"] = np.where(study.obs["sample"].isin(["core1", "core2", "core3"]), "A", "B")
    ff.tl.compare(study, groupby="arm", state="PD-1", of="CD8 T")
    cd8 = study.obs[study.obs["ff_cell_type"] == "CD8 T"]
    shares = (cd8["ff_state_PD-1"] == "positive").groupby(cd8["sample"], observed=True).mean().to_numpy()
    found = ff.get.comparison(study, state="PD-1").loc["positive"]
    assert found["difference"] == pytest.approx(shares[3:].mean() - shares[:3].mean())
    within = ff.get.abundances(study, state="PD-1", within="CD8 T", groupby="sample")["called"].unstack()
    np.testing.assert_allclose(within["positive"], shares)


@pytest.mark.parametrize("name", ["state", "spatial", "abundances", "marker_panel", "confidence", "pca"])
def test_the_plots_show_a_state(study, name):
    figure = getattr(ff.pl, name)(study, state="PD-1").figure
    figure.draw_without_rendering()
    assert any("positive" in text.get_text() for text in figure.findobj(plt.Text))
    plt.close(figure)
