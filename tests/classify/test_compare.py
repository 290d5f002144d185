import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import fluoroforest as ff
from fluoroforest.cli import main

TYPES = ["Tumour", "CD4 T", "Treg", "Mono/Neu"]
TREE = {"T cell": {"CD4 T": {}, "Treg": {}}}


def cohort(n=12, tregs=1.0, seed=0):
    """Counts of `n` samples that vary as patients do. The odd ones, of arm B, have `tregs` times as many Tregs."""
    rng = np.random.default_rng(seed)
    weights = [60, 20, 4, 16] * rng.lognormal(0, 0.25, (n, 4))
    weights[1::2, 2] *= tregs
    wide = pd.DataFrame(rng.multinomial(500, weights / weights.sum(axis=1, keepdims=True)), columns=TYPES)
    return wide.set_axis([f"s{i}" for i in range(n)])


def clinical(wide):
    number = np.arange(len(wide))
    return pd.DataFrame({"sample": wide.index, "arm": np.where(number % 2, "B", "A"), "person": number // 2})


def as_counts(wide):
    return wide.stack().rename_axis(["sample", "cell_type"]).reset_index(name="count")


def as_cells(wide):
    rows = as_counts(wide).merge(clinical(wide)).rename(columns={"cell_type": "ff_cell_type"})
    return ad.AnnData(obs=rows.loc[rows.index.repeat(rows.pop("count"))].reset_index(drop=True).rename(index=str))


def compared(cells, **options):
    ff.tl.compare(cells, **{"groupby": "arm"} | options)
    return ff.get.comparison(cells)


def scores(wide, name, total=500):
    return logit((wide[name] + 0.5) / (total + 1)).to_numpy()


def test_a_planted_difference_is_found_as_scipy_finds_it():
    wide = cohort(tregs=3)
    frame = compared(as_cells(wide))
    assert frame.index[0] == "Treg" and frame["q"].iloc[0] < 0.01 < frame["q"].iloc[-1]
    p = [stats.ttest_ind(scores(wide, name)[1::2], scores(wide, name)[::2]).pvalue for name in frame.index]
    assert list(frame["p"]) == pytest.approx(p) and list(frame["q"]) == pytest.approx(stats.false_discovery_control(p))
    a, b = wide["Treg"][::2] / 500, wide["Treg"][1::2] / 500
    assert frame.loc["Treg", "difference"] == pytest.approx(b.mean() - a.mean())
    assert np.log(frame.loc["Treg", "odds_ratio"]) == pytest.approx(scores(wide, "Treg") @ np.resize([-1, 1], 12) / 6)
    welch = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert list(frame.loc["Treg", ["low", "high"]]) == pytest.approx(list(welch))
    assert list(frame.loc["Treg", ["reference", "group", "n_reference", "n_group"]]) == ["A", "B", 6, 6]


def test_patients_in_both_groups_are_paired():
    wide = cohort(tregs=2)
    frame = compared(as_cells(wide), patient_key="person")
    assert frame["paired"].all()
    expected = stats.ttest_rel(scores(wide, "Treg")[1::2], scores(wide, "Treg")[::2]).pvalue
    assert frame.loc["Treg", "p"] == pytest.approx(expected)


def test_more_samples_of_the_same_patients_add_no_certainty():
    wide = cohort(tregs=1.5)
    once = as_cells(wide)
    once.obs["patient"] = once.obs["sample"]
    twice = once.copy()
    twice.obs["sample"] += np.where(np.arange(twice.n_obs) % 2, "x", "y")
    assert list(compared(twice, patient_key="patient")["p"]) == pytest.approx(list(compared(once)["p"]))
    assert list(compared(twice)["p"]) == pytest.approx(list(compared(once)["p"]))
    assert (compared(twice, patient_key="sample")["n_group"] == 12).all()


def test_a_lone_patient_in_both_groups_counts_once():
    cells = as_cells(cohort())
    cells.obs["person"] = cells.obs["sample"].replace("s1", "s0")
    with pytest.warns(UserWarning, match="only in the smaller: s0"):
        frame = compared(cells, patient_key="person")
    assert (frame["n_group"] + frame["n_reference"] == 11).all() and not frame["paired"].any()


@pytest.mark.slow
def test_random_splits_seldom_give_a_discovery():
    counts, rng = as_counts(cohort(20)), np.random.default_rng(0)
    arms = [pd.DataFrame({"sample": counts["sample"].unique(), "arm": rng.permutation(20) < 6}) for _ in range(40)]
    assert sum(ff.tl.compare(counts, groupby="arm", clinical=arm)["q"].min() < 0.05 for arm in arms) <= 4


def rare_row(counts, totals, in_b):
    """The row of a rare type, from each sample's count of it among its total."""
    wide = pd.DataFrame({"rare": counts, "rest": totals - counts}, [f"s{i}" for i in range(len(totals))])
    arms = pd.DataFrame({"sample": wide.index, "arm": np.where(in_b, "B", "A")})
    return ff.tl.compare(as_counts(wide), groupby="arm", clinical=arms).loc["rare"]


@pytest.mark.parametrize(("few", "many", "share"), [(500, 50_000_000, 0.001), (20, 500, 0.03), (500, 50_000, 0.999)])
def test_a_group_of_smaller_samples_does_not_seem_to_have_less_of_a_rare_type(few, many, share):
    rng, is_small = np.random.default_rng(0), np.arange(400) < 200
    totals = np.where(is_small, few, many)
    row = rare_row(rng.binomial(totals, expit(logit(share) + rng.normal(0, 0.5, 400))), totals, is_small)
    assert row["odds_ratio"] == pytest.approx(1, abs=0.15) and row["p"] > 0.05
    row = rare_row(rng.binomial(totals, expit(logit(share) + rng.normal(0, 0.5, 400) + is_small)), totals, is_small)
    assert row["odds_ratio"] > 1.2 and row["p"] < 0.001


def test_a_small_group_that_varies_more_is_judged_by_its_own_spread():
    counts, in_b = np.array([*[98, 100, 102] * 5, 90, 150, 240]), np.arange(18) >= 15
    logits = logit((counts + 0.5) / 1001)
    assert stats.ttest_ind(logits[15:], logits[:15]).pvalue < 0.01
    expected = stats.ttest_ind(logits[15:], logits[:15], equal_var=False).pvalue
    assert rare_row(counts, np.full(18, 1000), in_b)["p"] == pytest.approx(expected)


def test_a_patient_with_a_cell_or_two_to_count_is_left_out():
    counts, totals = np.array([5, 6, 4, 5, 6, 4, 1]), np.array([100] * 6 + [1])
    with pytest.warns(UserWarning, match="under 10 cells to count: s6"):
        row = rare_row(counts, totals, np.arange(7) >= 3)
    assert row["n_group"] == 3 and row["share_group"] == pytest.approx(0.05)


def test_patients_are_not_said_to_lose_a_sample_to_a_pair_of_groups_that_is_not_shown():
    cells = as_cells(cohort().assign(Treg=[20, 21, 19, 22, 20, 18, 90, 91, 89, 88, 92, 90]))
    cells.obs["site"] = np.where(cells.obs["person"] < 3, "x", "y")
    frame = compared(cells, groupby=["arm", "site"], patient_key="person", of=["Treg", "Tumour"])
    assert not frame["paired"].any() and frame.attrs["notes"] == []


def test_levels_and_denominators():
    wide = cohort(tregs=2)
    cells = as_cells(wide.assign(**{"T cell": 10, "Unknown": 20, "Not a cell": 30}))
    ff.pp.add_types(cells, TREE)
    t_cells = wide["CD4 T"] + wide["Treg"] + 10
    assert compared(cells, level=1).loc["T cell", "share_group"] == pytest.approx(t_cells[1::2].mean() / 530)
    within = compared(cells, of="T cell")
    assert sorted(within.index) == ["CD4 T", "Treg"]
    assert within.loc["Treg", "share_group"] == pytest.approx((wide["Treg"] / t_cells)[1::2].mean())
    assert "T cell" in ff.get.comparison(cells, level=1).index
    with pytest.raises(ValueError, match="always be 100%"):
        compared(cells, of="Treg")


def test_three_groups_and_several_columns():
    cells = as_cells(cohort(tregs=4))
    cells.obs["site"] = np.where(cells.obs["person"] < 3, "x", "y")
    frame = compared(cells, groupby=["arm", "site"])
    assert frame.attrs["groups"] == ["A, x", "A, y", "B, x", "B, y"]
    pair = list(frame.loc["Treg", ["reference", "group"]])
    alone = compared(cells, groupby=["arm", "site"], groups=pair)
    assert pair[0][0] != pair[1][0] and frame.loc["Treg", "p"] == pytest.approx(6 * alone.loc["Treg", "p"])


def test_a_group_of_one_patient_is_refused():
    cells = as_cells(cohort())
    cells.obs.loc[cells.obs["sample"] == "s0", "arm"] = "C"
    with pytest.raises(ValueError, match="C has 1"):
        compared(cells)
    assert not cells.uns and compared(cells, groups=["B", "A"])["reference"].eq("B").all()


def test_groups_that_coincide_with_batches_are_named():
    cells = as_cells(cohort())
    cells.obs["batch"] = cells.obs["person"] % 2
    assert compared(cells).attrs["notes"] == []
    cells.obs["batch"] = cells.obs["arm"] + cells.obs["batch"].astype(str)
    with pytest.warns(UserWarning, match="coincide with staining batches"):
        compared(cells)


def test_a_type_that_could_not_be_called_is_missing_and_not_zero():
    wide = cohort()
    counts = as_counts(wide)
    lost = counts["sample"].isin(["s1", "s3"]) & (counts["cell_type"] == "Treg")
    counts = counts.assign(count=counts["count"].mask(lost), reason=np.where(lost, "FOXP3 failed", ""))
    with pytest.warns(UserWarning, match="For Treg.*FOXP3 failed"):
        frame = ff.tl.compare(counts, groupby="arm", clinical=clinical(wide))
    assert frame["n_group"].to_dict() == {"Treg": 4, "Tumour": 6, "CD4 T": 6, "Mono/Neu": 6}
    assert frame.loc["Treg", "share_group"] == pytest.approx(wide["Treg"][5::2].mean() / 500)


def test_clinical_data_join_by_sample_as_people_type_them(tmp_path):
    wide = cohort(tregs=2)
    cells = as_cells(wide)
    expected = compared(cells[cells.obs["sample"] != "s4"].copy())
    sheet = clinical(wide).rename(columns={"sample": "Core", "arm": "Response"})[::-1]
    sheet["Core"], sheet.loc[4, "Response"], sheet.loc[5, "Response"] = sheet["Core"].str.upper(), "n/a", "b "
    sheet.to_csv(path := tmp_path / "clinical.csv", sep=";", index=False, encoding="utf-8-sig")
    with pytest.warns(UserWarning, match="no response: s4"):
        frame = compared(cells, groupby="response", clinical=path)
    assert list(frame["p"]) == pytest.approx(list(expected["p"]))
    for faulty, message in (
        (pd.concat([sheet, sheet.assign(Response="C")[:1]]), "s11 more than one"),
        (sheet.assign(Core="x" + sheet["Core"]).drop(columns="person"), "no column that names the samples"),
    ):
        with pytest.raises(ValueError, match=message):
            compared(cells, groupby="Response", clinical=faulty)


def test_a_comparison_survives_a_file_and_knows_when_it_is_outdated(tmp_path):
    cells = as_cells(cohort())
    frame = compared(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(ff.get.comparison(ad.read_h5ad(tmp_path / "cells.h5ad")), frame)
    with pytest.raises(ValueError, match="have changed"):
        ff.get.comparison(cells[:2000])


def test_the_plot_has_a_point_for_every_patient():
    wide = cohort()
    cells = as_cells(wide)
    compared(cells)
    (panel,) = ff.pl.comparison(cells, "Treg").axes
    for points, shares in zip(panel.collections, (wide["Treg"][::2], wide["Treg"][1::2]), strict=False):
        assert sorted(points.get_offsets()[:, 1]) == pytest.approx(sorted(shares / 500))


@pytest.mark.parametrize("source", ["counts.csv", "cells.h5ad"])
@pytest.mark.slow
def test_the_command_saves_what_the_function_finds(tmp_path, monkeypatch, capsys, source):
    monkeypatch.chdir(tmp_path)
    wide = cohort(tregs=3)
    cells = as_cells(wide)
    ff.pp.add_types(cells, TREE)
    expected = compared(cells, of="T cell")
    ad.AnnData(np.ones((cells.n_obs, 1)), cells.obs[["sample", "ff_cell_type"]], uns=cells.uns).write_h5ad("cells.h5ad")
    counts = as_counts(wide)
    counts.assign(lineage=counts["cell_type"].map({"Treg": "T cell", "CD4 T": "T cell"})).to_csv("counts.csv")
    clinical(wide).to_csv("clinical.csv", index=False)
    command = ["compare", source, "--clinical", "clinical.csv", "--groupby", "arm", "--of", "T cell", "-o"]
    assert main([*command, "out.csv", "--plot", "out.png"]) == 0 and "Treg" in capsys.readouterr().out
    assert list(pd.read_csv("out.csv")["q"]) == pytest.approx(list(expected["q"]))
    assert main([*command, "out.csv"]) == 0 and main([*command, "clinical.csv"]) == main([*command, "counts.csv"]) == 1


def test_a_sample_with_a_failed_stain_leaves_the_shares_and_the_test_of_its_type():
    cells = ff.datasets.cells(4000, n_samples=6)
    model, failed = ff.tl.train(cells[::5].copy(), label_key="cell_type"), cells.obs["sample"] == "core2"
    cells.X[failed.to_numpy(), cells.var_names.get_loc("FOXP3")] = 0
    cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2", "core3"])
    with pytest.warns(UserWarning, match="core2"):
        ff.tl.predict(cells, model)
    assert np.isnan(ff.get.abundances(cells, groupby="sample").loc[("core2", "Treg"), "called"])
    assert ff.get.abundances(cells).loc["Treg", "called"] == pytest.approx(
        (cells.obs["ff_cell_type"][~failed] == "Treg").mean()
    )
    with pytest.warns(UserWarning, match="Treg.*FOXP3 failed in core2"):
        assert list(compared(cells).loc[["Treg", "Tumour"], "n_group"]) == [2, 3]
