import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import fluoroforest as ff
from fluoroforest.cli import main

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


@pytest.mark.slow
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
@pytest.mark.slow
def test_estimates_are_shares_inside_intervals_of_some_width(n, seed):
    cells = draw(typed(300, seed), n, seed)
    frame = audited(cells)
    assert frame["estimate"].sum() == pytest.approx(1) and (frame["width"] > 0).all()
    for shares in (frame, ff.get.abundances(cells, groupby="sample")):
        assert shares.eval("0 <= low <= estimate <= high <= 1").all()


@pytest.mark.filterwarnings("ignore:.*no label yet")
def test_open_audit_cells_widen_the_intervals_enough_if_they_are_the_errors():
    cells = draw(typed())
    complete = audited(cells)
    cells.obs.loc[cells.obs["ff_audit"] & (cells.obs["truth"] != cells.obs["ff_predicted"]), "ff_label"] = None
    frame, truth = audited(cells), cells.obs["truth"].value_counts(normalize=True)
    assert (frame["width"] > complete["width"]).all()
    assert truth[frame.index].between(frame["low"], frame["high"]).all()
    result = cells.uns["ff"]["audit"]
    assert result["accuracy_low"] < (cells.obs["truth"] == cells.obs["ff_predicted"]).mean()
    assert result["n_open"] == 200 - result["n_labelled"] > 0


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
    assert audited(cells)["estimate"].isna().all()
    result = cells.uns["ff"]["audit"]
    assert (result["n_cells"], result["n_uncovered"], list(result["uncovered"])) == (4000, 4000, ["later"])
    by_sample = ff.get.abundances(cells, groupby="sample")["estimate"].unstack()
    assert by_sample.notna().all(axis=1).to_dict() == {"a": True, "b": True, "later": False}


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


def answer_audit(cells, column="truth"):
    labels = cells.obs.get("ff_label", pd.Series(index=cells.obs_names)).astype(object)
    cells.obs["ff_label"] = labels.mask(cells.obs["ff_audit"].isin([True]), cells.obs[column].astype(object))


def covers(cells, truth):
    return cells.uns["ff"]["audit"]["accuracy_low"] <= truth <= cells.uns["ff"]["audit"]["accuracy_high"]


@pytest.mark.slow
def test_figures_are_of_the_cells_that_the_reader_can_call(caplog):
    cells = typed()
    wrong = cells.obs["truth"] != cells.obs["ff_predicted"]
    complete = np.mean([audited(draw(cells, seed=seed))["width"].mean() for seed in range(10)])
    unsure = np.random.default_rng(1).random(cells.n_obs) < np.where(wrong, 0.4, 0.12)
    shares = cells.obs["truth"][~unsure].value_counts(normalize=True)
    cells.obs["truth"] = cells.obs["truth"].astype(object).mask(unsure, "Unknown")
    frames, hits, can_call = [], [], []
    for seed in range(60):
        frame = audited(draw(cells, seed=seed))
        frames.append(frame.assign(covered=shares[frame.index].between(frame["low"], frame["high"])))
        hits.append(covers(cells, 1 - wrong[~unsure].mean()))
        can_call.append(cells.uns["ff"]["audit"]["callable"])
    found = pd.concat(frames)
    assert found["covered"].mean() >= 0.92 and np.mean(hits) >= 0.9 and found["width"].mean() < 1.3 * complete
    assert np.mean(can_call) == pytest.approx(1 - unsure.mean(), abs=0.01)
    assert caplog.messages[-1].startswith(f"The reader could call {can_call[-1]:.0%} of the cells.")


def test_objects_that_are_not_cells_leave_every_denominator():
    cells = typed()
    debris = np.arange(cells.n_obs) % 5 == 0
    for column in ("truth", "ff_predicted", "ff_cell_type"):
        cells.obs[column] = cells.obs[column].astype(object).mask(debris, "Not a cell")
    frame, result, real = audited(draw(cells)), cells.uns["ff"]["audit"], cells.obs[~debris]
    assert frame["called"].to_dict() == pytest.approx(real["ff_cell_type"].value_counts(normalize=True).to_dict())
    assert frame["estimate"].sum() == pytest.approx(1) and result["callable"] == 1
    drawn = real[real["ff_audit"]]
    assert result["accuracy"] == pytest.approx((drawn["truth"] == drawn["ff_predicted"]).mean())


def test_a_coarse_label_counts_at_the_levels_that_it_reaches():
    cells = draw(typed())
    ff.pp.add_types(cells, {"T cell": {"T": {}, "Treg": {}}})
    coarse = cells.obs["ff_label"].isin(["T", "Treg"]) & (np.arange(cells.n_obs) % 2 == 0)
    cells.obs.loc[coarse, "ff_label"] = "T cell"
    assert "T cell" not in audited(cells).index and cells.uns["ff"]["audit"]["n_unknown"] == coarse.sum()
    from_leaves = ff.get.abundances(cells, level=1)
    ff.tl.audit(cells, level=1)
    top = cells.obs[["truth", "ff_predicted"]].astype(object).replace(["T", "Treg"], "T cell")
    assert cells.uns["ff"]["audit"]["n_correct"] == (top["truth"] == top["ff_predicted"])[cells.obs["ff_audit"]].sum()
    pd.testing.assert_frame_equal(ff.get.abundances(cells, level=1), from_leaves)
    assert from_leaves.loc["T cell", "low"] < (top["truth"] == "T cell").mean() < from_leaves.loc["T cell", "high"]


@pytest.mark.parametrize("how", ["included again", "joined"])
def test_a_further_draw_tops_up_what_the_audit_did_not_cover(how):
    later = typed(2000, seed=1)
    later.obs["sample"], later.obs["ff_predicted"], later.obs["ff_cell_type"] = "later", "Tumour", "Tumour"
    if how == "joined":
        ff.tl.sample(first := typed(), 40, strategy="audit")
        cells = ad.concat([first, later], join="outer", index_unique="-")
    else:
        cells = ad.concat([typed(), later], index_unique="-")
        cells.obs["ff_qc"] = np.where(cells.obs["sample"] == "later", "excluded", None)
        ff.tl.sample(cells, 40, strategy="audit")
        del cells.obs["ff_qc"]
    answer_audit(cells)
    ff.tl.audit(cells)
    assert list(cells.uns["ff"]["audit"]["uncovered"]) == ["later"] and cells.uns["ff"]["audit"]["n_top_up"] == 20
    ff.tl.sample(cells, 20, strategy="audit")
    assert cells.obs["ff_audit"][cells.obs["sample"] == "later"].sum() == 20
    ff.tl.sample(cells, 240, strategy="audit")
    answer_audit(cells)
    assert audited(cells)["estimate"].notna().all() and cells.uns["ff"]["audit"]["n_uncovered"] == 0
    assert covers(cells, (cells.obs["truth"].astype(str) == cells.obs["ff_predicted"].astype(str)).mean())


@pytest.mark.slow
def test_tables_that_were_audited_apart_are_weighed_by_their_draws():
    good, bad = typed(1000), typed(4000, seed=1)
    good.obs["ff_predicted"], bad.obs["ff_predicted"] = good.obs["truth"], "Tumour"
    truth, found = (1000 + (bad.obs["truth"] == "Tumour").sum()) / 5000, []
    for seed in range(20):
        parts = [ff.tl.sample(part, 100, strategy="audit", rng=seed, copy=True) for part in (good, bad)]
        cells = ad.concat(parts, index_unique="-")
        answer_audit(cells)
        ff.tl.audit(cells)
        found.append((cells.uns["ff"]["audit"]["accuracy"], covers(cells, truth)))
    accuracy, coverage = np.mean(found, axis=0)
    assert accuracy == pytest.approx(truth, abs=0.025) and coverage >= 0.85


@pytest.fixture(scope="module")
def _noisy():
    cells = ff.datasets.cells(3000)
    cells.X = cells.X * np.random.default_rng(0).lognormal(0, 0.8, cells.shape).astype("f4")
    ff.tl.sample(cells, 150, strategy="random")
    ff.tl.sample(cells, 300, strategy="audit")
    cells.obs["ff_label"] = cells.obs["cell_type"].where(cells.obs["ff_sampled"])
    ff.tl.classify(cells)
    ff.tl.audit(cells)
    return cells


@pytest.fixture
def noisy(_noisy):
    return _noisy.copy()


def true_accuracy(cells):
    return (cells.obs["ff_predicted"].astype(str) == cells.obs["cell_type"].astype(str)).mean()


@pytest.mark.filterwarnings("ignore:.*abels have changed")
class TestFilters:
    @pytest.mark.parametrize("typed_again", [False, True])
    def test_dropping_the_unsure_cells_leaves_a_true_audit(self, noisy, typed_again):
        ff.tl.predict(noisy, ff.get.model(noisy), min_confidence=0.8)
        sure = noisy[noisy.obs["ff_cell_type"] != "Unknown"].copy()
        n_sure = (sure.obs["ff_audit"] & (sure.obs["ff_confidence"] >= 0.8)).sum()
        if typed_again:
            ff.tl.classify(sure)
        ff.tl.audit(sure)
        assert (
            covers(sure, true_accuracy(sure)) and abs(sure.uns["ff"]["audit"]["n_drawn"] - n_sure) <= 2 < 300 - n_sure
        )

    @pytest.mark.parametrize(("n_types", "typed_again"), [(1, False), (3, False), (3, True)])
    @pytest.mark.slow
    def test_keeping_some_types_needs_a_new_draw(self, noisy, n_types, typed_again):
        some = noisy[noisy.obs["ff_cell_type"].isin(noisy.obs["ff_cell_type"].value_counts().index[:n_types])].copy()
        if typed_again:
            ff.tl.classify(some)
        with pytest.raises(ValueError, match="filtered by cell type"):
            ff.tl.audit(some)
        found = []
        for seed in range(12):
            again = ff.tl.sample(some, 150, strategy="audit", rng=seed, copy=True)
            answer_audit(again, "cell_type")
            ff.tl.audit(again)
            assert again.uns["ff"]["audit"]["n_drawn"] == 150
            found.append((again.uns["ff"]["audit"]["accuracy"], covers(again, true_accuracy(some))))
        accuracy, coverage = np.mean(found, axis=0)
        assert accuracy == pytest.approx(true_accuracy(some), abs=0.02) and coverage > 0.8

    def test_a_filter_is_noticed_in_an_audit_that_left_no_record(self, noisy):
        noisy.obs = noisy.obs.drop(columns=["ff_audit_chance", "ff_audit_size"])
        ff.tl.audit(noisy[noisy.obs["sample"] == "core1"].copy())
        with pytest.raises(ValueError, match="filtered by cell type"):
            ff.tl.audit(noisy[(noisy.obs["ff_cell_type"] == "Tumour") & (noisy.obs["ff_confidence"] > 0.8)].copy())

    def test_the_command_saves_the_typed_cells_whatever_the_audit(self, noisy, tmp_path, capsys):
        noisy[noisy.obs["ff_cell_type"].isin(["Tumour", "Fibroblast"])].copy().write_h5ad(tmp_path / "some.h5ad")
        assert main(["classify", str(tmp_path / "some.h5ad"), "-o", str(tmp_path / "typed.csv")]) == 0
        assert "filtered by cell type" in capsys.readouterr().err and "ff_cell_type" in pd.read_csv(
            tmp_path / "typed.csv"
        )

    def test_subsets_that_ignore_the_labels_keep_their_audit(self, noisy):
        obs = noisy.obs
        commonest = obs["ff_predicted"] == obs["ff_predicted"].mode()[0]
        for kept in (obs["sample"] == obs["sample"].iloc[0], np.arange(3000) % 2 == 0, obs["ff_confidence"] > 0.8):
            ff.tl.audit(part := noisy[kept].copy())
            assert part.uns["ff"]["audit"]["n_drawn"] == obs["ff_audit"][kept].sum()
        ff.tl.audit(part := noisy[commonest].copy())
        assert covers(part, true_accuracy(part))


@pytest.mark.filterwarnings("ignore:.*abels have changed")
@pytest.mark.parametrize(
    "columns", [["ff_cell_type"], ["ff_cell_type", "ff_predicted"], ["ff_cell_type", "ff_label"], ["ff_label"]]
)
def test_types_that_were_merged_by_name_are_audited_as_one(noisy, columns):
    first, second = noisy.obs["cell_type"].value_counts().index[:2]
    for column in (*columns, "cell_type"):
        noisy.obs[column] = noisy.obs[column].astype(object).replace(first, second)
    truth, before = (noisy.obs["cell_type"] == second).mean(), ff.get.abundances(noisy).loc[second]
    assert not abs(before["estimate"] - before["called"]) > 0.06
    if columns == ["ff_label"]:
        with pytest.raises(ValueError, match=f"{first} is now {second}"):
            ff.tl.audit(noisy)
        return
    frame = audited(noisy)
    assert first not in frame.index and frame.loc[second, "low"] < truth < frame.loc[second, "high"]
    noisy.obs["ff_predicted"] = noisy.obs["ff_predicted"].astype(object).replace(first, second)
    assert covers(noisy, true_accuracy(noisy))


@pytest.mark.slow
def test_the_interval_of_a_group_includes_the_variation_between_its_samples():
    cells, rng = typed(8000), np.random.default_rng(0)
    leaning = np.where(cells.obs["truth"] == "Tumour", 0, 4) + rng.integers(0, 8, cells.n_obs)
    cells.obs["sample"] = pd.Categorical(leaning.astype(str))
    ff.tl.audit(draw(cells))
    apart = 0
    for _ in range(20):
        clinical = pd.DataFrame({"sample": rng.permutation(12), "arm": list("AB") * 6, "site": "x"})
        frame = ff.get.abundances(cells, groupby=["site", "arm"], clinical=clinical)
        a, b = frame.loc[("x", "A")], frame.loc[("x", "B")]
        apart += ((a["low"] > b["high"]) | (b["low"] > a["high"])).any()
    assert apart <= 1 and frame.index.names == ["site", "arm", "cell_type"]


@pytest.mark.parametrize("suffix", ["csv", "h5ad"])
def test_audit_cells_that_are_still_open_come_back_with_the_labels(noisy, tmp_path, suffix):
    noisy.obs.loc[noisy.obs_names[noisy.obs["ff_audit"]][::3], "ff_label"] = None
    ff.io.write(noisy, tmp_path / f"typed.{suffix}")
    fresh = ad.AnnData(noisy.X, noisy.obs[["sample"]], noisy.var)
    ff.pp.add_labels(fresh, tmp_path / f"typed.{suffix}")
    assert list(fresh.obs["ff_audit"]) == list(noisy.obs["ff_audit"])
    assert list(fresh.obs["ff_label"].isna()) == list(noisy.obs["ff_label"].isna())


@pytest.mark.parametrize("suffix", ["csv", "h5ad"])
@pytest.mark.slow
def test_our_own_table_read_back_as_labels_keeps_its_audit(noisy, tmp_path, suffix):
    last = (noisy.obs["sample"] == noisy.obs["sample"].iloc[-1]) & ~noisy.obs["ff_audit"]
    noisy.obs.loc[noisy.obs["sample"] == noisy.obs["sample"].iloc[-1], "ff_audit_chance"] = 0
    ff.io.write(noisy, tmp_path / f"typed.{suffix}")
    fresh = ad.AnnData(noisy.X, noisy.obs[["sample"]], noisy.var)
    ff.pp.add_labels(fresh, tmp_path / f"typed.{suffix}")
    for column in ("ff_audit", "ff_round"):
        assert list(fresh.obs[column]) == list(noisy.obs[column])
    ff.tl.classify(fresh)
    ff.tl.audit(fresh)
    assert ff.get.model(fresh).n_labels == 150 and fresh.uns["ff"]["audit"]["n_uncovered"] >= last.sum()
