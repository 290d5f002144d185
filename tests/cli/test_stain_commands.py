"""Verdicts on stains, other panels and further batches, from the command line."""

import pandas as pd
import pytest

import fluoroforest as ff


@pytest.mark.slow
def test_a_verdict_is_followed_and_stays_with_the_table(run):
    printed = run("classify cells.h5ad --labels labels.csv --stain core2 CD8 failed -o typed.h5ad")
    assert "CD8 failed in core2" in printed.err
    run("predict typed.h5ad --model model.npz -o again.h5ad")
    assert ff.get.stains(ff.io.read_table("again.h5ad")).loc["core2", "CD8"] == "failed"
    run("predict typed.h5ad --model model.npz --stain core2 CD8 auto -o again.h5ad")
    assert ff.get.stains(ff.io.read_table("again.h5ad")).loc["core2", "CD8"] != "failed"
    assert "core9" in run("predict cells.h5ad --model model.npz --stain core9 CD8 failed -o x.csv", 1).err


@pytest.mark.slow
def test_each_member_of_a_cohort_takes_the_verdicts_on_its_own_samples(run):
    cells = ff.io.read_table("cells.h5ad")
    for name in ("core1", "core2"):
        ff.io.write(cells[cells.obs["sample"] == name].copy(), f"{name}.h5ad")
    run("predict core1.h5ad core2.h5ad --model model.npz -o out/")
    run("predict core1.h5ad core2.h5ad --model model.npz --stain core2 CD8 failed -o out/")
    assert ["ff_missing" in ff.io.read_table(f"out/{name}.h5ad").obs for name in ("core1", "core2")] == [False, True]


@pytest.mark.slow
def test_markers_are_renamed_for_a_model(run):
    cells = ff.io.read_table("cells.h5ad")
    cells.var = cells.var.rename({"CD8": "Leu2"})
    ff.io.write(cells, "other.h5ad")
    run("predict cells.h5ad --model model.npz -o a.csv")
    run("predict other.h5ad --model model.npz --rename Leu2=CD8 -o b.csv")
    assert list(pd.read_csv("a.csv")["ff_confidence"]) == list(pd.read_csv("b.csv")["ff_confidence"])


@pytest.mark.slow
def test_a_batch_of_images_joins_a_study_with_its_pixels(run):
    first = "images/core1.tif --masks masks/core1.tif --channels panel.csv"
    run(f"classify {first} --labels labels.csv --ignore-missing -o study.h5ad")
    run("add images/core2.tif --masks masks/core2.tif --channels panel.csv --to study.h5ad -o both.h5ad")
    study, both = ff.io.read_table("study.h5ad"), ff.io.read_table("both.h5ad")
    assert both.obs["ff_label"].dropna().to_dict() == study.obs["ff_label"].dropna().to_dict()
    assert both.obs["ff_cell_type"].notna().all()
    assert set(ff.get.crops(both, size=16)["image"].to_numpy()) == {"core1", "core2"}
