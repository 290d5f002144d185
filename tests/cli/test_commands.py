import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import yaml

import fluoroforest as ff
from fluoroforest._cli.annotate import _command_line
from fluoroforest._labels import cell_identity
from fluoroforest._labels.journal import Journal
from fluoroforest._utils.messages import named
from fluoroforest.cli import main

IMAGES = "images --masks masks --channels panel.csv"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def probabilities(path):
    return ff.get.probabilities(anndata.read_h5ad(path))


@pytest.mark.slow
def test_classify_gives_what_the_library_gives_and_predict_repeats_it(run, here):
    before = contents(here)
    printed = run("classify cells.h5ad --labels labels.csv -o out/a.h5ad -o out/a.csv --model out/m.npz --seed 3")
    assert before.items() <= contents(here).items()

    adata = anndata.read_h5ad("cells.h5ad")
    ff.pp.add_labels(adata, "labels.csv")
    ff.pp.normalize(adata)
    ff.tl.classify(adata, rng=3)
    np.testing.assert_allclose(probabilities("out/a.h5ad"), ff.get.probabilities(adata), atol=1e-6)
    assert list(pd.read_csv("out/a.csv")["ff_cell_type"]) == list(adata.obs["ff_cell_type"])
    scores = ff.get.cv_metrics(adata).loc["Tumour"]
    row = next(line for line in printed.out.splitlines() if line.startswith("Tumour"))
    assert row.split()[-3:] == [f"{scores[name]:.2f}" for name in ("precision", "recall", "f1")]
    assert f"Expected accuracy: {adata.uns['ff']['expected_accuracy']:.1%}" in printed.out
    assert "Audited accuracy:  none" in printed.out
    assert "Reading cells.h5ad" in printed.err
    assert "Reading" not in printed.out

    assert "Cross-validation" not in run("predict cells.h5ad --model out/m.npz -o b.h5ad").out
    np.testing.assert_allclose(probabilities("b.h5ad"), probabilities("out/a.h5ad"), atol=1e-5)


@pytest.mark.parametrize(
    "given", [IMAGES, "cells.csv", "table.zarr", "store.zarr", "tables", f"{IMAGES} --table cells.csv"]
)
@pytest.mark.slow
def test_every_kind_of_input_gives_the_same_calls(run, given):
    adata = anndata.read_h5ad("cells.h5ad")
    if given == "table.zarr":
        ff.io.write(adata, given)
    if given == "store.zarr":
        ff.io.write(ff.io.read_images("images", masks="masks", channels="panel.csv"), given)
    if given == "tables":
        for name in ("core1", "core2"):
            ff.io.write(adata[adata.obs["image"] == name], f"tables/{name}.csv")
    run(f"predict {given} --model model.npz -o out.h5ad")
    ff.tl.predict(adata, ff.Model.load("model.npz"))
    found = anndata.read_h5ad("out.h5ad").obs
    assert found["ff_predicted"].to_dict() == adata.obs["ff_predicted"].to_dict()


@pytest.mark.slow
def test_archives_are_classified_by_their_own_types_and_new_images_are_measured_alike(run):
    adata, codes = anndata.read_h5ad("cells.h5ad"), {"Tumour": 1, "CD8 T": 2, "Other": 3}
    Path("npz").mkdir()
    meta = {"targets": list(adata.var_names), "cell_types": {code: name for name, code in codes.items()}}
    Path("npz/meta.yaml").write_text(yaml.safe_dump(meta))
    for name, cells in adata.obs.groupby("image", observed=True):
        X, mask = (tifffile.imread(f"{kind}/{name}.tif") for kind in ("images", "masks"))
        types = {int(cell): codes[label] for cell, label in zip(cells["cell_id"], cells["cell_type"], strict=True)}
        np.savez(f"npz/{name}.npz", X=X.transpose(1, 2, 0)[None], y=np.stack([mask, mask], -1)[None], cell_types=types)
    options = "--label-key cell_type --groupby image --extras rim --normalize-image percentile"
    assert "in 2 folds" in run(f"classify npz {options} -o a.h5ad --model m.npz").out
    run(f"predict {IMAGES} --model m.npz -o b.h5ad")
    np.testing.assert_allclose(probabilities("b.h5ad"), probabilities("a.h5ad"), atol=1e-4)


def test_several_saved_tables_keep_their_cells_and_samples_apart(run):
    adata = anndata.read_h5ad("cells.h5ad")
    other = adata[:, ::-1].copy()
    ff.pp.normalize(other)  # so that its X is on another scale
    ff.io.write(other, "other.h5ad")
    run("predict cells.h5ad other.h5ad --model model.npz -o out.h5ad")
    out = anndata.read_h5ad("out.h5ad")
    assert set(out.obs["sample"]) == {"cells_core1", "cells_core2", "other_core1", "other_core2"}
    np.testing.assert_array_equal(out["cells_" + adata.obs_names].X, out["other_" + adata.obs_names].X)


@pytest.mark.slow
def test_labelled_audit_cells_are_audited(run):
    adata = anndata.read_h5ad("cells.h5ad")
    ff.tl.sample(adata, 60, strategy="audit")
    ff.io.write(adata, "drawn.h5ad")
    printed = run("classify drawn.h5ad --label-key cell_type -o out.h5ad")
    accuracy = anndata.read_h5ad("out.h5ad").uns["ff"]["audit"]["accuracy"]
    assert f"Audited accuracy:  {accuracy:.1%}" in printed.out


def test_images_are_segmented_only_on_request(run):
    assert "Give --masks" in run("predict images --channels panel.csv --model model.npz -o out.h5ad", 1).err
    run("predict images --channels panel.csv --segment watershed --expand 3 --model model.npz -o out.h5ad")
    assert 240 < anndata.read_h5ad("out.h5ad").n_obs < 360


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("classify absent.h5ad --labels labels.csv -o o.h5ad", "no file or folder absent.h5ad"),
        ("classify cells.h5ad --labels absent.csv -o o.h5ad", "no file or folder absent.csv"),
        ("classify cut.h5ad --labels labels.csv -o o.h5ad", "cut.h5ad"),
        ("classify cells.h5ad -o o.h5ad", "Give --labels"),
        ("classify cells.csv -o o.h5ad", "columns of text are: image, "),
        ("classify slide.ims --labels labels.csv -o o.h5ad", "Export its channels as OME-TIFF"),
        ("classify cells.h5ad --label-key typo -o o.h5ad", "--label-key 'typo' is not a column"),
        ("classify cells.h5ad --label-key cell_type --markers CD3,CD99 -o o.h5ad", "CD99"),
        ("classify cells.h5ad --labels labels.csv -o o.txt", "must end in .h5ad"),
        ("classify cells.h5ad --labels labels.csv -o o.h5ad --model m.pkl", "must end in .npz"),
        ("classify cells.h5ad --labels labels.csv -o o.h5ad -o ./o.h5ad", "two outputs"),
        ("classify cells.h5ad --labels labels.csv -o labels.csv/o.h5ad", "not a folder"),
        ("classify cells.h5ad --labels labels.csv -o images/../cells.h5ad", "over the input cells.h5ad"),
        ("classify cells.h5ad --labels labels.csv -o link.h5ad", "over the input cells.h5ad"),
        ("classify cells.h5ad --labels labels.csv -o labels.csv", "over the input labels.csv"),
        (f"classify {IMAGES} --labels labels.csv -o panel.csv", "over the input panel.csv"),
        ("classify cells.h5ad --labels o_core1.geojson -o o.geojson", "over the input o_core1.geojson"),
        ("predict . --model model.npz -o cells.csv", "over the input ."),
        ("predict cells.h5ad --model labels.csv -o o.h5ad", "not a model file"),
        ("predict cells.h5ad cells.csv --model model.npz -o o.h5ad", "INPUT mixes"),
        ("predict cells.h5ad cells.h5ad --model model.npz -o o.h5ad", "same path twice"),
        ("predict cells.csv --masks masks --model model.npz -o o.h5ad", "--masks cannot be used with cell tables"),
        (f"predict {IMAGES} --expand 2 --model model.npz -o o.h5ad", "only apply with --segment"),
        ("predict images --masks masks --channels a,b --model model.npz -o o.h5ad", "channels"),
        ("annotate cells.csv --cell-types A,B --journal cells.csv --no-browser", "over the input"),
        ("demo -o images", "other files than the demo's"),
        ("demo --cells 5", "out of range"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, here, command, message):
    Path("cut.h5ad").write_bytes(Path("cells.h5ad").read_bytes()[:5000])
    Path("o_core1.geojson").write_text("[]")
    Path("slide.ims").write_bytes(b"ZISRAWFILE")
    os.link("cells.h5ad", "link.h5ad")
    before = contents(here)
    printed = run(command, code=1)
    last = printed.err.splitlines()[-1]
    assert last.startswith("fluoroforest: error: ")
    assert message in last
    assert not printed.out
    assert contents(here) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--masks a.tif b.tif", "b.tif is one too many"),
        ("--label l.csv", "there is no option --label"),
        ("--seed -1", "--seed: -1 is less than 0"),
    ],
)
def test_mistyped_options_point_to_the_commands_own_help(capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        main(f"classify images -o o.h5ad {options}".split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert line.endswith("See 'fluoroforest classify --help'.")


def test_predict_takes_the_pixel_size_that_a_geojson_needs(run):
    adata = anndata.read_h5ad("cells.h5ad")[:20]
    table = adata.to_df().assign(**{"Centroid X µm": np.arange(20.0), "Centroid Y µm": 3.0})
    table.to_csv("microns.csv", index=False)
    command = "predict microns.csv --model model.npz -o out.geojson"
    refused = run(f"{command} -o first.h5ad", code=1).err
    assert "Give --pixel-size" in refused
    assert "Typing" not in refused
    run(f"{command} --pixel-size 0.5")
    assert shapely.from_geojson(Path("out.geojson").read_text()).centroid.coords[0] == pytest.approx((19, 6), abs=0.6)


def test_labels_of_the_input_change_only_on_request(run):
    adata = anndata.read_h5ad("cells.h5ad")
    adata.obs["ff_label"] = pd.Categorical(["Mine"] + [None] * (adata.n_obs - 1))
    ff.io.write(adata, "mine.h5ad")
    command = "classify mine.h5ad --labels labels.csv -o out.h5ad"
    assert "--overwrite-labels" in run(command, code=1).err
    run(f"{command} --overwrite-labels")
    assert "Mine" not in set(anndata.read_h5ad("out.h5ad").obs["ff_label"])


@pytest.mark.parametrize(
    ("parts", "python", "typed"),
    [
        (["markers"], "markers=", "--markers"),
        (["by", "position"], "by='position'", "--by 'position'"),
        (["overwrite", True], "overwrite=True", "--overwrite-labels"),
        (["ff.pp.segment"], "ff.pp.segment", "with --segment watershed"),
        (["ff.tl.annotate"], "ff.tl.annotate", "fluoroforest annotate"),
        (["ff.pp.add_labels"], "ff.pp.add_labels", "--labels"),
        (["max_area"], "max_area=", "max_area="),
    ],
)
def test_messages_name_options_as_they_are_typed(run, monkeypatch, parts, python, typed):
    def fail(*_, **__):
        raise ValueError(f"In data/sample=3/a.csv,\n the type \x1b[2J needs {named(*parts)}.")

    monkeypatch.setattr(ff.io, "read_table", fail)
    printed = run("classify cells.h5ad -o o.h5ad", code=1)
    assert printed.err.endswith(f"In data/sample=3/a.csv, the type ?[2J needs {typed}.\n")
    assert named(*parts) == python


def test_predict_does_not_replace_the_only_copy_of_labels(run):
    for _ in range(2):
        run("classify cells.h5ad --labels labels.csv -o typed.h5ad")
    before, command = Path("typed.h5ad").read_bytes(), "predict cells.h5ad --model model.npz -o typed.h5ad"
    refused = run(command, code=1).err
    assert "holds 150 labels" in refused
    assert refused.endswith("replace it with --overwrite.\n")
    assert "Typing" not in refused
    assert Path("typed.h5ad").read_bytes() == before
    run(f"{command} --overwrite")


def test_excluded_cells_are_neither_unknown_nor_passing(run, caplog):
    adata = anndata.read_h5ad("cells.h5ad")
    cells = cell_identity.describe(adata, np.arange(1, 41, 2))
    Journal("j.jsonl").append({"action": "exclude", "excluded": True, "cells": cells})
    printed = run("classify cells.h5ad --labels labels.csv --labels j.jsonl -o out.h5ad").out
    assert "Unknown" not in printed
    assert "Excluded:          20 cells" in printed
    assert "280 of 300 cells pass, 20 excluded" in caplog.text


def test_the_printed_command_is_quoted_for_windows():
    words = ["fluoroforest", r"C:\my data\a&b.h5ad", "--markers", "CD3,CD8", "-o", r"out\a.h5ad"]
    assert _command_line(words, "nt") == r'fluoroforest "C:\my data\a&b.h5ad" --markers "CD3,CD8" -o out\a.h5ad'
