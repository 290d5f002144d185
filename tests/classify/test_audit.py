import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import fluoroforest as ff

TYPES = np.array(["Tumour", "T", "Mono/Neu", "Treg"], dtype=object)


def typed(n=4000, seed=0):
    """Calls that give a third of T cells to Tumour, and miss half of the rare Tregs."""
    rng = np.random.default_rng(seed)
    truth = TYPES[rng.choice(4, n, p=[0.55, 0.3, 0.14, 0.01])]
    called, chance = truth.copy(), rng.random(n)
    called[(truth == "T") & (chance < 0.33)] = "Tumour"
    called[(truth == "Treg") & (chance < 0.5)] = "T"
    obs = {"truth": truth, "ff_predicted": called, "ff_cell_type": called, "sample": rng.choice(["a", "b"], n)}
    return ad.AnnData(obs=pd.DataFrame(obs, index=[f"c{i}" for i in range(n)], dtype="category"))


def draw(cells, n=200, seed=0):
    drawn = np.random.default_rng(seed).permutation(cells.n_obs) < n
    cells.obs["ff_audit"] = drawn
    cells.obs["ff_label"] = cells.obs["truth"].astype(object).where(drawn)
    return cells


def audited(cells):
    ff.tl.audit(cells)
    return ff.get.abundances(cells).assign(width=lambda frame: frame["high"] - frame["low"])


def test_intervals_cover_the_truth_and_beat_the_audit_cells_alone():
    cells = typed()
    truth = cells.obs["truth"].value_counts(normalize=True)
    accuracy = (cells.obs["truth"] == cells.obs["ff_predicted"]).mean()
    frames, hits = [], []
    for seed in range(100):
        frame = audited(draw(cells, seed=seed))
        counts = cells.obs["ff_label"].value_counts().reindex(frame.index, fill_value=0)
        frame["alone"] = [np.ptp(binomtest(count, 200).proportion_ci(method="wilson")) for count in counts]
        frames.append(frame.assign(covered=truth[frame.index].between(frame["low"], frame["high"])))
        hits.append(cells.uns["ff"]["audit"]["accuracy_low"] <= accuracy <= cells.uns["ff"]["audit"]["accuracy_high"])
    mean = pd.concat(frames).groupby("cell_type").mean()
    assert mean["covered"].min() >= 0.9 and np.mean(hits) >= 0.9
    assert (mean["width"] < mean["alone"]).all()
    assert (mean["estimate"] - truth).abs().max() < 0.006 and (mean["called"] - truth).abs().max() > 0.08


def test_the_accuracy_interval_is_close_to_an_exact_binomial_one():
    cells = draw(typed(100_000))
    ff.tl.audit(cells)
    result, sample = cells.uns["ff"]["audit"], cells.obs[cells.obs["ff_audit"]]
    right = int((sample["truth"] == sample["ff_predicted"]).sum())
    assert (result["n_correct"], result["n_labelled"]) == (right, 200)
    assert result["accuracy"] == pytest.approx(right / 200)
    exact = binomtest(right, 200).proportion_ci()
    assert (result["accuracy_low"], result["accuracy_high"]) == pytest.approx(tuple(exact), abs=0.005)


@given(st.integers(1, 299), st.integers(0, 99))
def test_estimates_are_shares_inside_intervals_of_some_width(n, seed):
    cells = draw(typed(300, seed), n, seed)
    frame = audited(cells)
    assert frame["estimate"].sum() == pytest.approx(1) and (frame["width"] > 0).all()
    for shares in (frame, ff.get.abundances(cells, groupby="sample")):
        assert shares.eval("0 <= low <= estimate <= high <= 1").all()


@pytest.mark.filterwarnings("ignore:.*no label yet")
@pytest.mark.parametrize("answer", [None, "Unknown"])
def test_blank_audit_cells_widen_the_intervals_enough_if_they_are_the_errors(answer):
    cells = draw(typed())
    complete = audited(cells)
    cells.obs.loc[cells.obs["ff_audit"] & (cells.obs["truth"] != cells.obs["ff_predicted"]), "ff_label"] = answer
    frame, truth = audited(cells), cells.obs["truth"].value_counts(normalize=True)
    assert (frame["width"] > complete["width"]).all()
    assert truth[frame.index].between(frame["low"], frame["high"]).all()
    result = cells.uns["ff"]["audit"]
    assert result["accuracy_low"] < (cells.obs["truth"] == cells.obs["ff_predicted"]).mean()
    assert result["n_unknown" if answer else "n_open"] == 200 - result["n_labelled"] > 0


def test_earlier_labels_count_as_known():
    cells = typed()
    tregs = (cells.obs["truth"] == "Treg").to_numpy()
    cells.obs["ff_audit"] = ~tregs & (np.arange(cells.n_obs) < 200)
    cells.obs["ff_label"] = cells.obs["truth"].where(tregs | cells.obs["ff_audit"])
    assert audited(cells).loc["Treg", "low"] == pytest.approx(tregs.mean())


def test_later_rounds_that_take_the_errors_do_not_leave_the_accuracy_below_its_interval():
    cells = draw(typed())
    errors = (cells.obs["truth"] != cells.obs["ff_predicted"]) & ~cells.obs["ff_audit"]
    cells.obs["ff_round"] = np.select([cells.obs["ff_audit"], errors], [1, 2])
    for column in ("ff_label", "ff_predicted"):
        cells.obs.loc[errors, column] = cells.obs["truth"]
    ff.tl.audit(cells)
    assert cells.uns["ff"]["audit"]["accuracy_high"] >= (cells.obs["truth"] == cells.obs["ff_predicted"]).mean()


def test_excluded_cells_are_as_if_absent():
    cells = draw(typed())
    fold = np.arange(cells.n_obs) < 1000
    expected = audited(cells[~fold].copy())
    cells.obs["ff_qc"] = pd.Categorical(np.where(fold, "excluded", "small"))
    pd.testing.assert_frame_equal(audited(cells), expected)


def test_a_type_that_only_the_audit_found_gets_a_row():
    cells = draw(typed())
    cells.obs.loc[cells.obs_names[cells.obs["ff_audit"]][:4], "ff_label"] = "Mast"
    mast = audited(cells).loc["Mast"]
    assert mast["called"] == 0 and mast["estimate"] == pytest.approx(4 / 200, abs=0.002)


def test_without_an_audit_there_are_only_the_calls():
    cells = typed()
    frame = ff.get.abundances(cells, groupby="sample")
    expected = pd.crosstab(cells.obs["sample"], cells.obs["ff_cell_type"], normalize="index")
    np.testing.assert_allclose(frame["called"].unstack().loc[expected.index, expected.columns], expected)
    assert frame[["estimate", "low", "high"]].isna().all(axis=None) and not frame.attrs["audited"]


def test_missed_cells_go_to_the_samples_where_the_model_suspects_them():
    cells = typed()
    cells = draw(cells[(cells.obs["sample"] == "a") | (cells.obs["truth"] == "Tumour")].copy())
    doubtful = np.where(cells.obs["sample"] == "a", 0.15, 0.001)
    cells.obs["ff_prob_T"] = np.where(cells.obs["ff_predicted"] == "T", 0.95, doubtful)
    cells.obs["ff_prob_Tumour"] = np.where(cells.obs["ff_predicted"] == "Tumour", 1 - doubtful, 0)
    ff.tl.audit(cells)
    frame = ff.get.abundances(cells, groupby="sample")
    assert frame.loc[("b", "T"), "estimate"] < 0.005
    assert frame.loc[("a", "T"), "low"] < 0.3 < frame.loc[("a", "T"), "high"]


def test_results_are_snapshots_that_survive_a_file(tmp_path):
    cells = draw(typed())
    frame = audited(cells).drop(columns="width")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    saved = ad.read_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(*(ff.get.abundances(table, groupby="sample") for table in (cells, saved)))
    saved.obs["ff_label"] = saved.obs["ff_label"].cat.remove_categories("T")
    with pytest.warns(UserWarning, match="labels have changed"):
        pd.testing.assert_frame_equal(ff.get.abundances(saved), frame)
    with pytest.warns(UserWarning, match="4,000 cells"):
        assert not ff.get.abundances(cells[:100]).attrs["audited"]


@pytest.mark.parametrize(
    ("column", "message"), [("ff_predicted", "classify"), ("ff_audit", 'strategy="audit"'), ("ff_label", "label_key=")]
)
def test_a_missing_step_is_named(column, message):
    cells = draw(typed())
    del cells.obs[column]
    with pytest.raises(ValueError, match=message):
        ff.tl.audit(cells)
    assert not cells.uns


def test_cells_that_were_chosen_before_the_audit_and_left_open_could_be_anything():
    cells = draw(typed())
    skipped = (cells.obs["truth"] == "Treg") & ~cells.obs["ff_audit"]
    cells.obs["ff_sampled"] = skipped | cells.obs["ff_audit"]
    cells.obs["ff_round"] = np.select([skipped, cells.obs["ff_audit"]], [1, 2])
    before = audited(cells)
    cells.obs["ff_round"] = np.select([skipped, cells.obs["ff_audit"]], [2, 1])
    assert (before["width"] > audited(cells)["width"]).all()


def test_a_model_that_learned_the_audit_cells_is_refused_until_it_is_trained_again():
    cells = ff.datasets.cells(400)
    ff.tl.classify(cells, label_key="cell_type")
    ff.tl.sample(cells, 100, strategy="audit")
    cells.obs["ff_label"] = cells.obs["cell_type"].where(cells.obs["ff_audit"])
    with pytest.raises(ValueError, match="trained on 100 of the audit cells"):
        ff.tl.audit(cells)
    ff.tl.classify(cells, label_key="cell_type")
    ff.tl.audit(cells)
    sample = cells.obs[cells.obs["ff_audit"]].astype(object)
    assert cells.uns["ff"]["audit"]["n_correct"] == (sample["ff_predicted"] == sample["cell_type"]).sum() < 100


def test_a_listed_type_that_was_never_met_gets_an_upper_limit():
    cells = draw(typed())
    cells.obs["ff_label"] = pd.Categorical(cells.obs["ff_label"], [*TYPES, "Mast"])
    mast = audited(cells).loc["Mast"]
    assert mast["estimate"] == mast["low"] == 0 and 0.01 < mast["high"] < 0.02


def test_an_audit_of_some_samples_does_not_speak_for_those_joined_later():
    later = typed(seed=1)
    later.obs["sample"] = "later"
    cells = ad.concat([draw(typed()), later], join="outer", index_unique="-")
    with pytest.raises(ValueError, match="do not stand for this table"):
        ff.tl.audit(cells)
    ff.tl.audit(cells[cells.obs["sample"] != "later"])


def test_audit_labels_in_another_spelling_are_not_counted_as_errors():
    cells = draw(typed())
    cells.obs["ff_label"] = cells.obs["ff_label"].replace("Tumour", "tumour")
    with pytest.raises(ValueError, match="differ only in case"):
        ff.tl.audit(cells)


def test_an_audit_lasts_as_long_as_the_calls_that_it_measured():
    cells = ff.datasets.cells(300)
    ff.tl.sample(cells, 30, strategy="audit")
    cells.obs["ff_label"] = cells.obs["cell_type"].where(cells.obs["ff_audit"] | (np.arange(300) % 10 == 0))
    ff.tl.classify(cells)
    ff.tl.audit(cells)
    ff.tl.predict(cells, ff.get.model(cells), min_confidence=0.5)
    assert "audit" in cells.uns["ff"]
    cells.layers["other"] = cells.X[::-1].copy()
    ff.tl.predict(cells, ff.get.model(cells), layer="other")
    assert "audit" not in cells.uns["ff"]
