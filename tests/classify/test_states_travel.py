"""States in files, in counts and in the report, and through the steps that make a table anew."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fluoroforest as ff

T_CELLS = ["CD4 T", "CD8 T", "Treg"]
STATE = "ff_state_PD-1"


def answer(cells, n, marker="PD-1", **options):
    ff.tl.sample(cells, n, state=marker, **options)
    ff.pp.add_labels(cells, cells.obs[f"true_{marker}"][cells.obs[f"ff_state_{marker}_sampled"]], state=marker)


@pytest.fixture(scope="module")
def _fresh():
    cells = ff.datasets.cells(3000, n_samples=6)
    cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2", "core3"]).map({True: "A", False: "B"})
    return cells


@pytest.fixture(scope="module")
def _study(_fresh):
    cells = _fresh.copy()
    cells.obs["ff_label"] = cells.obs["cell_type"][::10]
    ff.pp.normalize(cells)
    ff.tl.classify(cells)
    ff.pp.add_state(cells, "PD-1", within=T_CELLS)
    ff.pp.add_state(cells, "Ki67")
    answer(cells, 30)
    answer(cells, 40, strategy="audit")
    ff.tl.classify(cells)
    ff.tl.audit(cells, state="PD-1")
    return cells


@pytest.fixture
def study(_study):
    return _study.copy()


def known(cells, column):
    return cells.obs[column].dropna().to_dict()


@pytest.mark.parametrize("suffix", ["csv", "h5ad", pytest.param("zarr", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_saved_table_gives_back_the_answers_and_their_audit_but_never_the_calls(study, _fresh, tmp_path, suffix):
    ff.io.write(study, path := tmp_path / f"cells.{suffix}")
    saved = ff.io.read_table(path)
    calls = "given_ff_state_PD_1" if suffix == "csv" else STATE
    assert known(saved, calls) == known(study, STATE)
    source = saved if suffix == "zarr" else path
    for options in ({}, {"state": "PD-1"}):
        fresh = _fresh.copy()
        if suffix == "csv":
            ff.pp.add_types(fresh, {name: {} for name in T_CELLS})
            ff.pp.add_state(fresh, "PD-1", within=T_CELLS)
        ff.pp.add_labels(fresh, source, **options)
        assert known(fresh, f"{STATE}_label") == known(study, f"{STATE}_label")
        assert fresh.obs[f"{STATE}_audit"].equals(study.obs[f"{STATE}_audit"])
        assert ("ff_label" in fresh.obs, "ff_audit" in fresh.obs) == (not options, False)
    for column in (STATE, f"{STATE}_predicted"):
        with pytest.raises(ValueError, match="not answers"):
            ff.pp.add_labels(fresh, source, state="PD-1", column=column)
    with pytest.raises(ValueError, match="not answers"):
        ff.tl.classify(ff.pp.add_state(saved, "PD-1", copy=True), state="PD-1", label_key=calls)
    if suffix == "csv":
        with pytest.warns(UserWarning, match="PD-1 were not added.*add_state"):
            ff.pp.add_labels(_fresh.copy(), source)
    else:
        ff.tl.classify(saved, state="PD-1")
        assert known(saved, STATE) == known(study, STATE)


@pytest.mark.parametrize("of", [None, "CD8 T"])
def test_a_table_of_counts_gives_the_same_comparison_as_the_cells(study, tmp_path, of):
    ff.io.write(counts := ff.get.counts(study), tmp_path / "counts.csv")
    assert counts["PD-1 positive cells"].sum() == (study.obs[STATE] == "positive").sum()
    assert set(counts.dropna(subset="PD-1 negative cells")["cell_type"]) == set(T_CELLS)
    found = ff.tl.compare(tmp_path / "counts.csv", groupby="arm", state="pd1", of=of)
    ff.tl.compare(study, groupby="arm", state="PD-1", of=of)
    pd.testing.assert_frame_equal(found, ff.get.comparison(study, state="PD-1"), check_dtype=False)


def test_the_list_of_states_is_the_same_from_the_cells_and_from_their_counts(study, _fresh, tmp_path):
    ff.io.write(ff.get.counts(study), tmp_path / "counts.csv")
    found, counted = ff.get.states(study), ff.get.states(ff.io.read_counts([tmp_path / "counts.csv"]))
    assert found.loc["PD-1", "share"] == (study.obs[STATE].dropna() == "positive").mean()
    assert (list(found["answers"]), list(found["provisional"])) == ([30, 0], [False, True])
    assert found.loc["PD-1", "audit"].startswith("Audited accuracy")
    pd.testing.assert_frame_equal(*(frame[["cells", "positive", "share", "provisional"]] for frame in (found, counted)))
    assert ff.get.states(_fresh).empty


def test_a_comparison_of_counts_says_what_is_provisional_or_missing(study):
    counts = ff.get.counts(study)
    for data in (counts, study):
        with pytest.warns(UserWarning, match="provisional"):
            ff.tl.compare(data, groupby="arm", state="Ki67")
    counts.loc[counts["sample"] == "core1", ["PD-1 positive cells", "PD-1 negative cells"]] = pd.NA
    with pytest.warns(UserWarning, match="PD-1 was not called in core1"):
        assert ff.tl.compare(counts, groupby="arm", state="PD-1")["n_reference"].item() == 2
    with pytest.raises(ValueError, match="not in Tumour"):
        ff.tl.compare(counts, groupby="arm", state="PD-1", of="Tumour")
    with pytest.raises(ValueError, match="which has PD-1, Ki67"):
        ff.tl.compare(counts, groupby="arm", state="CD8")


@pytest.mark.slow
def test_the_report_has_a_section_for_each_state(study, _fresh, tmp_path):
    ff.tl.compare(study, groupby="arm", state="PD-1")
    positive, called = (study.obs[STATE] == "positive").sum(), study.obs[STATE].notna().sum()
    for data in (ff.get.counts(study), study):
        ff.pl.report(data, path := tmp_path / "report.html")
        _, pd1, ki67 = (part.split("</section>")[0] for part in path.read_text().split('id="section-state-'))
        assert f"{positive:,} of the {called:,} cells" in pd1
        assert ("provisional" in pd1, "provisional" in ki67) == (False, True)
    assert all(text in pd1 for text in ("Audited accuracy", "PD-1 positive share of", "The signal in each sample"))
    methods = path.read_text().split('id="methods"')[1]
    assert all(text in methods for text in ("fitted to 30 answers", "Otsu", "The PD-1 positive share of"))

    ff.tl.classify(untyped := ff.pp.add_state(_fresh, "Ki67", copy=True), state="Ki67")
    ff.pl.report(untyped, path)
    assert "Ki67 positive" in path.read_text()


def test_qupath_gets_each_state_as_measurements(study, tmp_path):
    ff.io.write(one := study[study.obs["sample"] == "core1"].copy(), tmp_path / "cells.geojson")
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    found = pd.DataFrame({cell["properties"]["name"]: cell["properties"]["measurements"] for cell in features}).T
    assert found[STATE].dropna().map({1: "positive", 0: "negative"}).to_dict() == known(one, STATE)
    np.testing.assert_allclose(found[f"{STATE}_prob_positive"], one.obs[f"{STATE}_prob_positive"], atol=1e-5)


def test_another_batch_gets_the_states_and_the_study_keeps_its_answers(study, tmp_path):
    both = ff.pp.add_samples(study, ff.datasets.cells(600, n_samples=1, rng=1))
    assert known(both, f"{STATE}_label") == known(study, f"{STATE}_label")
    assert both.obs[STATE].notna().equals(both.obs["ff_cell_type"].isin(T_CELLS))
    assert both.uns[STATE]["audit"]["n_uncovered"] > 0
    ff.tl.sample(both, 5, state="PD-1")
    ff.io.write(both, tmp_path / "both.h5ad")


@pytest.mark.slow
def test_measuring_again_keeps_a_state():
    tissue = ff.datasets.tissue(300, n_samples=2, n_markers=12)
    ff.pp.add_state(tissue, "CD8")
    ff.pp.add_labels(tissue, (tissue["table"].obs["cell_type"] == "CD8 T")[::8], state="CD8")
    ff.tl.classify(tissue, state="CD8")
    before = tissue["table"].obs.filter(like="ff_state_")
    ff.pp.quantify(tissue, extras=["shape"])
    ff.tl.classify(tissue, state="CD8")
    pd.testing.assert_frame_equal(tissue["table"].obs[before.columns], before, atol=1e-3)


def test_a_table_that_was_never_normalised_allows_for_each_samples_staining(_fresh):
    cells = _fresh.copy()
    gains = np.array([0.2, 0.4, 1, 1, 2.5, 5], np.float32)[cells.obs["sample"].cat.codes]
    cells.X[:, cells.var_names.get_loc("Ki67")] *= gains
    ff.pp.add_state(cells, "Ki67")
    scores = []
    for table in (cells, ff.pp.normalize(cells, copy=True), ff.pp.normalize(cells, align=False, copy=True)):
        ff.tl.classify(table, state="Ki67")
        scores.append(f1_score(table.obs["true_Ki67"], table.obs["ff_state_Ki67"] == "positive"))
    assert scores[0] == pytest.approx(scores[1], abs=0.05)
    assert scores[0] > scores[2] + 0.15
