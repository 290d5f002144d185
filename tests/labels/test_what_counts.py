"""Placeholders and a model's own calls are not labels, and a journal's labels are never lost quietly."""

import json

import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff
from fluoroforest._labels.cell_identity import describe
from fluoroforest._labels.journal import Journal
from fluoroforest._labels.label_set import LabelSet
from fluoroforest.cli import main


def labels(table):
    return table.obs["ff_label"].dropna().astype(str).to_dict()


def filled(table, filler):
    return table.obs["ff_label"].astype(object).fillna(filler)


@pytest.mark.parametrize("filler", ["NA", "n/a", "#N/A", "None", "unlabeled", "Not labelled", "Unclassified", -1, "-"])
def test_a_placeholder_is_no_label_on_any_route(labelled, tmp_path, filler):
    expected, column = labels(labelled), filled(labelled, filler)
    labelled.obs["mine"] = column.astype(str)
    del labelled.obs["ff_label"]
    column.rename("label").to_csv(tmp_path / "labels.csv")
    column.rename("Classification").to_csv(tmp_path / "qupath.csv")
    for source in (column, column.to_dict(), column.to_frame(), tmp_path / "labels.csv", tmp_path / "qupath.csv"):
        assert labels(ff.pp.add_labels(labelled, source, copy=True)) == expected
    assert labels(ff.pp.add_labels(labelled, labelled, column="mine", copy=True)) == expected
    assert list(labelled.obs_names[LabelSet.of(labelled, "mine").trainable]) == list(expected)


def test_a_filled_column_gives_the_same_calls_as_a_clean_one(typed):
    expected = list(typed.obs["ff_cell_type"])
    typed.obs["ff_label"] = filled(typed, "NA")
    ff.tl.classify(typed)
    assert list(typed.obs["ff_cell_type"]) == expected


def test_types_that_resemble_placeholders_stay_and_doubts_are_unknown(cells):
    names = ["Other", "Unidentified", "NK", "0", "+", "-", "Naive", "Unclear", "?"]
    ff.pp.add_labels(cells, dict(zip(cells.obs_names, names, strict=False)))
    assert list(labels(cells).values()) == [*names[:-2], "Unknown", "Unknown"]


@pytest.mark.parametrize("filler", ["Other", "unidentified", "Unassigned", "0"])
def test_a_name_that_could_be_either_and_covers_most_cells_is_asked_about(labelled, filler):
    labelled.obs["mine"] = filled(labelled, filler)
    with pytest.raises(ValueError, match=f"labelled '{filler}'.*a type, or a filler"):
        ff.tl.classify(labelled, label_key="mine")
    with pytest.raises(ValueError, match="a type, or a filler"):
        ff.pp.add_labels(labelled, labelled.obs["mine"])
    ff.pp.add_labels(labelled, labelled.obs["mine"].replace(filler, f"{filler} cells"))


def test_other_may_be_the_largest_type(cells):
    ff.pp.add_labels(cells, cells.obs["truth"].where(cells.obs["truth"] == "B", "Other"))
    assert (cells.obs["ff_label"] == "Other").mean() > 0.6


@pytest.mark.parametrize(
    "copy_of",
    [
        lambda obs: obs["ff_cell_type"],
        lambda obs: obs["ff_predicted"][:20].astype(str).replace("Treg", "CD4 T"),
        lambda obs: obs["ff_cell_type"].to_dict(),
        lambda obs: obs["ff_cell_type"].astype(str).replace("Treg", "CD4 T").rename("coarse"),
        lambda obs: obs["ff_predicted"].sample(frac=0.6, random_state=0).to_frame("label"),
    ],
)
def test_a_copy_of_the_calls_is_refused(typed, copy_of):
    before = labels(typed)
    with pytest.raises(ValueError, match="predictions"):
        ff.pp.add_labels(typed, copy_of(typed.obs), overwrite=True)
    assert labels(typed) == before


@pytest.mark.slow
def test_the_calls_cannot_be_learned_from(typed):
    with pytest.raises(ValueError, match="predictions"):
        ff.tl.classify(typed, label_key="ff_cell_type")
    typed.obs["ff_label"] = typed.obs["ff_cell_type"].astype(str).replace("Treg", "CD4 T")
    with pytest.raises(ValueError, match="repeat this table's predictions"):
        ff.tl.classify(typed)
    typed.obs["ff_label"] = typed.obs["cell_type"]
    ff.tl.classify(typed)
    ff.tl.classify(typed)


@pytest.mark.parametrize("n", [30, 200, 1500])
def test_true_labels_are_taken_however_well_the_model_agrees(typed, n):
    truth = typed.obs["cell_type"][:n]
    ff.pp.add_labels(typed, truth)
    assert truth.to_dict().items() <= labels(typed).items()


@pytest.fixture
def exported(typed, tmp_path):
    """One core, and its cells as QuPath has them after one was corrected."""
    core = typed[typed.obs["sample"] == "core1"].copy()
    ff.io.write(core, tmp_path / "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    features[1]["properties"]["classification"]["name"] = "Mast"
    return core, features


def back(tmp_path, features, without=(), merged=None):
    for properties in (feature["properties"] for feature in features):
        name = properties["classification"]["name"]
        properties["classification"]["name"] = (merged or {}).get(name, name)
        for field in without:
            del properties[field]
    (tmp_path / "back.geojson").write_text(json.dumps(features))
    return tmp_path / "back.geojson"


@pytest.mark.filterwarnings("ignore:.*predictions")
@pytest.mark.parametrize("without", [(), ("measurements",), ("measurements", "metadata")])
@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize("merged", [None, {"CD4 T": "T", "CD8 T": "T", "Treg": "T"}])
@pytest.mark.slow
def test_only_corrections_return_from_qupath(exported, tmp_path, without, share, merged):
    core, features = exported
    expected = {*labels(core), core.obs_names[1]}
    ff.pp.add_labels(core, back(tmp_path, features[: int(share * len(features))], without, merged), overwrite=True)
    assert set(labels(core)) == expected


def test_a_few_of_our_cells_without_their_marks_are_known_by_their_ids(exported, tmp_path):
    core, features = exported
    expected = labels(core) | {core.obs_names[1]: "Mast"}
    with pytest.warns(UserWarning, match="repeat this table's predictions"):
        ff.pp.add_labels(core, back(tmp_path, features[:15], ["measurements", "metadata"]))
    assert labels(core) == expected


def test_an_export_that_lost_its_marks_is_refused_by_a_table_without_calls(exported, unlabelled, tmp_path):
    core, features = exported
    kept = ff.pp.add_labels(unlabelled, back(tmp_path, features, ["measurements"]), copy=True)
    assert labels(kept) == labels(core) | {core.obs_names[1]: "Mast"}
    with pytest.raises(ValueError, match=r"predictions.*with their measurements"):
        ff.pp.add_labels(unlabelled, back(tmp_path, features, ["metadata"]))


@pytest.fixture
def study(cells, tmp_path):
    """Two exports, and a journal with 50 labels in each."""
    for image in "ab":
        part = cells[cells.obs["image"] == image]
        frame = pd.DataFrame(np.c_[part.obsm["spatial"], part.X], columns=["x", "y", "CD20", "CD3"])
        frame.assign(cell_id=np.arange(1, 101)).to_csv(tmp_path / f"{image}.csv", index=False)
    table, rows = ff.io.read_table([tmp_path / "a.csv", tmp_path / "b.csv"]), np.arange(0, 200, 2)
    answers = [
        cell | {"label": name} for cell, name in zip(describe(table, rows), cells.obs["truth"][::2], strict=True)
    ]
    Journal(tmp_path / "j.jsonl").append({"action": "label", "cells": answers})
    return table


def test_the_command_keeps_a_journals_labels_or_fails(study, tmp_path, capsys):
    rest = ["--labels", str(tmp_path / "j.jsonl"), "-o", str(tmp_path / "out.h5ad")]
    (tmp_path / "b.csv").rename(tmp_path / "b final.csv")
    assert main(["classify", str(tmp_path / "a.csv"), *rest]) != 0
    assert "50 of the 100 labels" in capsys.readouterr().err
    assert main(["classify", str(tmp_path / "a.csv"), str(tmp_path / "b final.csv"), *rest]) == 0
    assert len(labels(ff.io.read_table(tmp_path / "out.h5ad"))) == 100


def test_a_journal_fits_a_subset_but_not_an_image_that_was_segmented_anew(study, tmp_path):
    assert len(labels(ff.pp.add_labels(study[:60], tmp_path / "j.jsonl", copy=True))) == 30
    study.obsm["spatial"][100:] += 1
    with pytest.raises(ValueError, match=r"50 of the 100 labels.*in b\. .*by='position'"):
        ff.pp.add_labels(study, tmp_path / "j.jsonl")
    assert len(labels(ff.pp.add_labels(study, tmp_path / "j.jsonl", ignore_missing=True, copy=True))) == 50
    assert len(labels(ff.pp.add_labels(study, tmp_path / "j.jsonl", by="position", copy=True))) == 100
    study.obs["image"] = study.obs["sample"] = np.repeat(["a", "c"], 100)
    study.obs_names = study.obs_names.str.replace("b_", "c_")
    for by, cause in (("auto", "50 of the 100 labels"), ("position", "are in b, but the table has a, c")):
        with pytest.raises(ValueError, match=cause):
            ff.pp.add_labels(study, tmp_path / "j.jsonl", by=by)
