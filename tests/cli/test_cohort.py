import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff
from fluoroforest._cli.draw import Decisions
from fluoroforest._labels import cell_identity
from fluoroforest._labels.journal import Journal
from fluoroforest._viewer.viewer import Viewer

PREDICT = "predict cohort --model model.npz -o out"


@pytest.fixture
def cohort(here):
    """Three tables of 300 cells, in which the names of cells and of samples repeat."""
    for i, name in enumerate("abc"):
        adata = anndata.read_h5ad("cells.h5ad")
        adata.X, adata.obs["patient"] = adata.X * (1 + i / 10), f"={name}"
        ff.io.write(adata, f"cohort/{name}.h5ad")


def counts():
    return pd.read_csv("out/counts.csv")


def written():
    return {path.name: path.stat().st_ino for path in Path("out").glob("*.h5ad")}


@pytest.mark.slow
def test_each_input_gets_its_result_and_all_are_counted(run, cohort):
    printed = run(f"{PREDICT} --format h5ad,csv --min-confidence 0.9")
    assert "900 cells in 6 samples of 3 inputs" in printed.out
    found = counts().set_index(["sample", "cell_type"])
    for name in "abc":
        expected = anndata.read_h5ad(f"cohort/{name}.h5ad")
        ff.tl.predict(expected, ff.Model.load("model.npz"), min_confidence=0.9)
        np.testing.assert_array_equal(
            anndata.read_h5ad(f"out/{name}.h5ad").obs["ff_confidence"], expected.obs["ff_confidence"]
        )
        assert list(pd.read_csv(f"out/{name}.csv")["ff_cell_type"]) == list(expected.obs["ff_cell_type"])
        for (sample, cell_type), n in expected.obs.groupby(["sample", "ff_cell_type"], observed=False).size().items():
            assert list(found.loc[(f"{name}_{sample}", cell_type), ["count", "patient"]]) == [n, f"'={name}"]


@pytest.mark.slow
def test_a_bad_input_costs_no_other_and_a_second_run_does_only_what_changed(run, cohort):
    whole = Path("cohort/b.h5ad").read_bytes()
    Path("cohort/b.h5ad").write_bytes(whole[:5000])
    printed = run(PREDICT, code=1)
    assert "b failed: " in printed.err
    assert "1 of 3 inputs could not be typed" in printed.err.splitlines()[-1]
    assert set(counts()["file"]) == {"a", "c"}
    first = written()

    Path("cohort/b.h5ad").write_bytes(whole)
    assert "2 of 3 inputs were typed by an earlier run" in run(PREDICT).err
    assert first.items() < written().items()
    assert counts()["count"].sum() == 900

    ff.io.write(anndata.read_h5ad("cohort/a.h5ad")[:200], "cohort/a.h5ad")
    Path("out/c.h5ad").write_bytes(b"cut")
    assert "1 of 3 inputs were typed by" in run(PREDICT).err
    assert (counts()["count"].sum(), anndata.read_h5ad("out/c.h5ad").n_obs) == (800, 300)
    assert "earlier run" not in run(f"{PREDICT} --min-confidence 0.9").err
    ff.tl.train(anndata.read_h5ad("cells.h5ad")[::2], label_key="cell_type").save("model.npz")
    assert "earlier run" not in run(f"{PREDICT} --min-confidence 0.9").err


def test_no_earlier_result_passes_for_a_new_one(run, cohort):
    run(PREDICT)
    Path("cohort/b.h5ad").write_text("damaged")
    Path("cohort/c.h5ad").unlink()
    assert "from an earlier run, and are not in counts.csv: b.h5ad, c.h5ad." in run(PREDICT, code=1).err
    Path("cohort/a.h5ad").write_text("damaged")
    run(PREDICT, code=1)
    assert not Path("out/counts.csv").exists()


@pytest.mark.slow
def test_compare_takes_the_cohorts_folder_and_never_writes_over_its_counts(run, cohort):
    run(PREDICT)
    Path("groups.csv").write_text("sample,arm\n" + "".join(f"{n}_core{i},arm{i}\n" for n in "abc" for i in (1, 2)))
    options = "--clinical groups.csv --groupby arm --patient-key sample"
    assert run(f"compare out {options}").out == run(f"compare out/counts.csv {options}").out
    assert "would write over an input" in run(f"compare out {options} -o out/counts.csv", code=1).err


@pytest.mark.parametrize("kind", ["images", "tables"])
@pytest.mark.slow
def test_a_damaged_slide_or_export_hides_no_other(run, kind):
    adata = anndata.read_h5ad("cells.h5ad")
    if kind == "images":
        Path("images/core0.tif").write_bytes(b"II*\0")
        for name in ("masks/core0.tif", "masks/other.tif", "images/unmasked.tif"):
            shutil.copy(f"{Path(name).parent}/core1.tif", name)
    else:
        for name in ("core1", "core2"):
            ff.io.write(adata[adata.obs["image"] == name], f"tables/{name}.csv")
        Path("tables/core0.csv").write_text("id,x\n")
        shutil.copy("panel.csv", "tables")
    options = "--masks masks --channels panel.csv" * (kind == "images")
    last = run(f"predict {kind} {options} --model model.npz -o out", code=1).err.splitlines()[-1]
    assert f"counts.csv: core0{', unmasked' * (kind == 'images')}." in last
    ff.tl.predict(adata, ff.Model.load("model.npz"))
    found = pd.concat([anndata.read_h5ad(f"out/{name}.h5ad").obs["ff_predicted"] for name in ("core1", "core2")])
    assert found.to_dict() == adata.obs["ff_predicted"].to_dict()


@pytest.mark.slow
def test_training_draws_on_every_input_and_on_every_label(run, cohort):
    truth = anndata.read_h5ad("cells.h5ad").obs["cell_type"].astype(str)
    labels = pd.concat([truth[::10].add_prefix("a_"), truth[5::10].add_prefix("c_")])
    labels.iloc[0] = "Odd one"
    labels.to_csv("few.csv")
    command = "classify cohort --labels few.csv --max-cells 150 -o out"
    assert "of 900 cells" in run(command).err
    drawn = anndata.read_h5ad("out/training/cells.h5ad")
    assert drawn.obs["ff_label"].dropna().to_dict() == labels.to_dict()
    assert 150 <= drawn.n_obs <= 213
    assert drawn.obs["sample"].nunique() == 6
    assert ff.Model.load("out/training/model.npz").n_labels == 60
    typed = {name: anndata.read_h5ad(f"out/{name}.h5ad").obs["ff_cell_type"].astype(str) for name in "abc"}
    assert typed["a"].iloc[0] == "Odd one"
    assert (typed["b"] == truth).mean() > 0.85
    assert counts()["count"].sum() == 900
    assert "3 of 3 inputs were typed by" in run(command).err


def test_an_excluded_region_or_image_takes_the_cells_that_were_not_drawn_with_it(cells):
    x, in_a = cells.obsm["spatial"][:, 0], (cells.obs["image"] == "a").to_numpy()
    meant = ~in_a | (x < 100)
    meant[np.flatnonzero(in_a & (x > 180))[4]] = True  # debris, which takes no neighbour
    Decisions(pd.Series(), pd.Series(meant, cells.obs_names)[::2]).apply(cells, "ff_label")
    clear = ~in_a | (np.abs(x - 100) > 25)
    np.testing.assert_array_equal((cells.obs["ff_qc"] == "excluded")[clear], meant[clear])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o cohort", "could write over the input"),
        ("-o out -o b.h5ad", "only --output"),
        ("-o out --format xls", "--format xls is not known"),
        ("-o b.h5ad --format csv", "Name a folder"),
    ],
)
def test_unclear_outputs_are_refused(run, cohort, options, message):
    assert message in run(f"predict cohort --model model.npz {options}", code=1).err
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_killed_run_goes_on_and_leaves_nothing_behind(run, cohort):
    script = f"""
import os, h5py
from fluoroforest.cli import main
create = h5py.Group.create_dataset
h5py.Group.create_dataset = lambda g, *a, **k: os._exit(9) if g.file.filename.endswith("c.h5ad") else create(g, *a, **k)
main("{PREDICT} --n-jobs 1".split())
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert "2 of 3 inputs were typed by" in run(PREDICT).err
    assert {path.name for path in Path("out").iterdir()} == {"a.h5ad", "b.h5ad", "c.h5ad", "counts.csv", ".finished"}


@pytest.mark.slow
def test_a_cluster_gives_the_same_and_the_counts_are_reported(run, cohort):
    distributed = pytest.importorskip("distributed")
    Path("cohort/d.h5ad").write_text("damaged")
    run(f"{PREDICT} --report report.html", code=1)
    assert "Tumour" in Path("report.html").read_text("utf-8")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        assert "d failed" in run(f"{PREDICT}2 --scheduler {cluster.scheduler_address}", code=1).err
        assert cluster.scheduler.n_tasks == 4
    assert Path("out/counts.csv").read_bytes() == Path("out2/counts.csv").read_bytes()
    for name in "abc":
        pd.testing.assert_frame_equal(*(anndata.read_h5ad(f"{out}/{name}.h5ad").obs for out in ("out", "out2")))


@pytest.mark.slow
def test_the_drawn_cells_keep_their_pixels_and_new_slides_are_measured_alike(run):
    options = "--masks masks --channels panel.csv --labels labels.csv --extras rim --max-cells 100"
    run(f"classify images {options} -o out")
    drawn = ff.io.read_table("out/training/cells.h5ad")
    whole = ff.io.read_images("images", masks="masks", channels="panel.csv")
    ff.pp.quantify(whole)
    cells = list(drawn.obs_names[[0, -1]])
    for part in ("pixels", "mask"):
        np.testing.assert_array_equal(*(ff.get.crops(data, cells=cells)[part] for data in (drawn, whole)))
    assert "CD3 (rim)" in anndata.read_h5ad("out/core2.h5ad").var_names
    assert counts()["count"].sum() == 300


@pytest.mark.slow
def test_labels_made_on_a_draw_are_found_again_by_a_smaller_one(run, cohort, monkeypatch):
    given = {}

    def label(viewer):
        rows = np.arange(0, len(drawn[0]), 5)
        given.update(drawn[0].obs["cell_type"].iloc[rows].astype(str))
        cells = [cell | {"label": given[cell["name"]]} for cell in cell_identity.describe(drawn[0], rows)]
        Journal(viewer.journal).append({"action": "label", "cells": cells})

    drawn, annotate = [], ff.tl.annotate
    monkeypatch.setattr(ff.tl, "annotate", lambda data, **options: drawn.append(data) or annotate(data, **options))
    monkeypatch.setattr(Viewer, "wait", lambda viewer: (label(viewer), viewer.close()))
    printed = run("annotate cohort --max-cells 300 --cell-types A,B --journal j.jsonl --no-browser").out
    assert "--max-cells 300" in printed
    assert "-o cohort-typed " in printed
    run("classify cohort --max-cells 100 --labels j.jsonl -o out")
    assert anndata.read_h5ad("out/training/cells.h5ad").obs["ff_label"].dropna().to_dict() == given
