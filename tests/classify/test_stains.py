"""A failed stain is noticed, and is a missing measurement in its sample."""

from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff
from fluoroforest._cells.stains import uncalled

pytestmark = pytest.mark.filterwarnings("ignore:.*(failed in|not measured in|stains are weak)")
TREE = {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}}


@pytest.fixture(scope="module")
def _study():
    adata = ff.datasets.cells(4000, n_samples=4)
    adata.obs["ff_label"] = adata.obs["cell_type"].where(np.arange(adata.n_obs) % 10 == 0)
    return adata


@pytest.fixture
def study(_study):
    return _study.copy()


@pytest.fixture(scope="module")
def trained(_study):
    return ff.tl.train(ff.pp.normalize(_study, copy=True))


def here(adata):
    return (adata.obs["sample"] == "core2").to_numpy()


def spoil(adata, marker, how, rows=None):
    rows, column = here(adata) if rows is None else rows, adata.var_names.get_loc(marker)
    values = adata.X[rows, column]
    background = np.random.default_rng(0).choice(values[values <= np.quantile(values, 0.6)], len(values))
    adata.X[rows, column] = {"zero": 0, "background": background, "dim": values / 10, "absent": np.nan}[how]
    return adata


def failures(adata):
    verdicts = ff.get.stains(adata).stack()
    return list(verdicts.index[verdicts == "failed"])


def reasons(adata):
    return uncalled(adata, adata.obs["sample"].array)


@pytest.mark.filterwarnings("error::UserWarning")
def test_sound_samples_raise_no_alarm(study, trained):
    for table in (study, ff.datasets.cells(2000, rng=1)):
        ff.tl.predict(table, trained)
        assert failures(table) == []
        assert (ff.get.stains(table) == "ok").to_numpy().mean() > 0.9
        assert "ff_missing" not in table.obs


@pytest.mark.parametrize(("marker", "how"), [("CD8", "zero"), ("CD20", "background"), ("PanCK", "absent")])
def test_a_dead_stain_is_found_by_classify_and_by_predict(study, trained, marker, how):
    spoil(study, marker, how)
    assert failures(ff.tl.predict(study[here(study)], trained, copy=True)) == [("core2", marker)]
    ff.pp.normalize(study)
    ff.tl.classify(study)
    assert failures(study) == [("core2", marker)]


@pytest.mark.slow
def test_a_stain_that_failed_in_every_sample_of_a_larger_batch_is_found(trained):
    batch = ff.datasets.cells(6000, n_samples=8, rng=1)
    ff.tl.predict(spoil(batch, "CD3", "background", np.ones(batch.n_obs, bool)), trained)
    assert set(ff.get.stains(batch)["CD3"]) == {"failed"}


def test_a_dim_stain_is_weak_and_mended(study, trained):
    shares = []
    for table in (study.copy(), spoil(study, "CD8", "dim")):
        ff.tl.predict(table, trained)
        shares.append((table.obs["ff_predicted"][here(table)] == "CD8 T").mean())
    assert ff.get.stains(study).loc["core2", "CD8"] == "weak"
    assert shares[1] == pytest.approx(shares[0], rel=0.2)


@pytest.mark.parametrize(("name", "marker"), [("B", "CD20"), ("Neutrophil", "MPO")])
@pytest.mark.slow
def test_a_sample_that_lacks_a_type_is_not_accused_and_does_not_get_it(study, trained, name, marker):
    lacking = study[~(here(study) & (study.obs["cell_type"] == name))].copy()
    ff.tl.predict(lacking, trained)
    assert ff.get.stains(lacking).loc["core2", marker] in ("ok", "unclear")
    assert (lacking.obs["ff_predicted"][here(lacking)] == name).mean() < 0.01


def test_a_type_that_needs_the_marker_is_missing_with_a_reason_and_backs_off(study, trained):
    before = ff.tl.predict(study, trained, copy=True).obs["ff_predicted"].astype(str)
    ff.pp.add_types(study, TREE)
    ff.pp.set_stain(study, "core2", "FOXP3", "failed")
    with pytest.warns(UserWarning, match="Without FOXP3, Treg is called (CD4 T|T cell)"):
        ff.tl.predict(study, trained)
    after = study.obs["ff_predicted"].astype(str)
    assert list(after[~here(study)]) == list(before[~here(study)])
    assert "Treg" not in set(after[here(study)])
    assert after[here(study) & (before == "Treg")].isin(["CD4 T", "T cell"]).mean() > 0.8
    assert list(reasons(study)["Treg"]) == ["", "FOXP3 failed in core2", "", ""]
    assert not {"T cell", "Tumour"} & set(reasons(study))
    assert list(study.obs["ff_missing"] == "FOXP3") == list(here(study))


@pytest.mark.slow
def test_a_sample_is_typed_as_by_a_model_that_never_saw_its_failed_marker(study, trained):
    others = [name for name in trained.markers if name != "CD8"]
    blind = ff.tl.train(ff.pp.normalize(study, copy=True), markers=others)
    expected = ff.tl.predict(study, blind, copy=True).obs["ff_predicted"][here(study)]
    ff.tl.predict(spoil(study, "CD8", "zero"), trained)
    likeliest = ff.get.probabilities(study)[here(study)].idxmax(axis=1)
    assert (likeliest == expected.astype(str)).mean() > 0.95


def test_a_person_overrules_the_check_either_way_and_that_is_saved(study, trained, tmp_path):
    ff.tl.predict(spoil(study, "CD8", "zero"), trained)
    ff.pp.set_stain(study, "core2", "cd8", "ok")
    ff.pp.set_stain(study, ["core1", "core3"], "CD20", "failed")
    ff.pp.set_stain(study, "core3", "CD20", None)
    ff.io.write(study, tmp_path / "study.h5ad")
    saved = ff.io.read_table(tmp_path / "study.h5ad")
    with pytest.warns(UserWarning, match="verdict has changed"):
        ff.get.stains(saved)
    ff.tl.predict(saved, trained)
    assert failures(saved) == [("core1", "CD20")]
    assert set(saved.obs["ff_missing"].dropna()) == {"CD20"}
    for wrong in (("core9", "CD8", "ok"), ("core1", "CD99", "ok"), ("core1", "CD8", "bad")):
        with pytest.raises(ValueError, match="is not known"):
            ff.pp.set_stain(saved, *wrong)


@pytest.mark.slow
def test_the_check_is_the_same_for_lazy_and_shuffled_tables_and_outlives_renaming(study, trained):
    spoil(study, "FOXP3", "absent")
    lazy = study[np.random.default_rng(0).permutation(study.n_obs)].copy()
    lazy.X = da.from_array(lazy.X, chunks=(700, -1))
    for table in (study, lazy):
        ff.tl.predict(table, trained)
    pd.testing.assert_frame_equal(ff.get.stains(lazy), ff.get.stains(study))
    assert list(lazy.obs["ff_predicted"][study.obs_names]) == list(study.obs["ff_predicted"])
    study.obs["sample"] = study.obs["sample"].cat.rename_categories(list("abcd"))
    assert list(reasons(study)["Treg"] != "") == [False, True, False, False]


@pytest.mark.slow
def test_markers_that_are_mostly_zero_are_aligned_too(study):
    rng = np.random.default_rng(0)
    study.X = rng.poisson(study.X / np.quantile(study.X, 0.99, axis=0) * 6).astype(np.float32) * rng.uniform(
        0.8, 1.2, (4000, 1)
    )
    study.X *= rng.lognormal(0, 0.7, (4, study.n_vars))[study.obs["sample"].cat.codes]
    first, scores = study.obs["sample"] == "core1", {}
    for align in (False, True):
        model = ff.tl.train(ff.pp.normalize(study[first], align=align, copy=True), label_key="cell_type")
        calls = ff.tl.predict(study[~first], model, copy=True).obs
        scores[align] = (calls["ff_predicted"].astype(str) == calls["cell_type"]).mean()
    assert {"CD8", "CD20"} <= set(model.recipe.sparse_reference.markers)
    assert scores[True] > scores[False] + 0.02


@pytest.mark.slow
def test_cd8_at_zero_in_a_real_patient_gives_no_false_finding(public_data):
    table = ad.read_h5ad(public_data / "tables" / "keren2018_mibi.h5ad")[::3].copy()
    table.obs["ff_label"] = table.obs["cell_type"].sample(600, random_state=0)
    model = ff.tl.train(ff.pp.normalize(table, copy=True))
    ff.tl.predict(spoil(table, "CD8", "zero", (table.obs["sample"] == "patient13").to_numpy()), model)
    assert ("patient13", "CD8") in failures(table)
    assert len(failures(table)) < 0.02 * ff.get.stains(table).size
    assert reasons(table).loc["patient13", "CD8-T"] == "CD8 failed in patient13"


@pytest.mark.slow
def test_a_journal_carries_a_verdict_and_its_undoing(study, annotate):
    viewer = annotate(study, ["B", "Tumour"])
    editor = viewer._session.book
    editor.set_stain("core2", "FOXP3", "failed")
    editor.set_stain("core1", "CD8", "failed").undo()
    viewer.close()
    fresh = study.copy()
    del fresh.uns["ff_stain_decisions"]
    ff.pp.add_labels(fresh, viewer.journal)
    ff.tl.classify(fresh)
    assert failures(fresh) == [("core2", "FOXP3")]


def test_a_model_of_format_1_goes_around_a_failed_stain_only_when_told():
    folder = Path(__file__).parents[1] / "package" / "stored" / "1"
    model, table = ff.Model.load(folder / "model.npz"), ff.io.read_table(folder / "typed.h5ad")
    marker, sample = model.markers[model.importance.max(axis=0).argmax()], table.obs["sample"].iloc[0]
    table.layers["ff_raw"][table.obs["sample"] == sample, table.var_names.get_loc(marker)] = 0
    with pytest.warns(UserWarning, match=f"format 1 .*{marker} in {sample}"):
        ff.tl.predict(table, model)
    assert "ff_missing" not in table.obs
    ff.pp.set_stain(table, sample, marker, "failed")
    ff.tl.predict(table, model)
    assert list(table.obs["ff_missing"] == marker) == list(table.obs["sample"] == sample)


def test_a_type_that_no_sample_can_have_is_missing_in_the_table_and_the_plots(study, trained):
    alone = ff.tl.predict(spoil(study, "CD8", "zero")[here(study)], trained, copy=True)
    del alone.obs["ff_label"]
    ff.tl.predict(alone, trained)
    row = ff.get.abundances(alone).loc["CD8 T"]
    assert np.isnan(row["called"]) and row["reason"] == "CD8 failed in core2"
    assert "not called" in [text.get_text() for text in ff.pl.abundances(alone).child_axes[0].get_yticklabels()]
    bars = ff.pl.abundances(ff.tl.predict(study, trained, copy=True), "sample")
    assert [text.get_text() for text in bars.get_yticklabels()] == ["core1", "core2 *", "core3", "core4"]


def test_there_is_no_share_among_a_type_that_could_not_be_called(study, trained):
    ff.tl.predict(spoil(study, "CD8", "zero"), trained)
    assert (study.obs["ff_cell_type"][here(study)] == "CD8 T").any()  # those that a person labelled
    ff.pp.add_state(study, "PD-1", within="CD8 T")
    ff.tl.classify(study, state="PD-1")
    for options in ({"state": "PD-1"}, {"within": ["CD8 T", "B"]}):
        shares = ff.get.abundances(study, groupby="sample", **options)
        assert shares.loc["core2", "called"].isna().all() and shares.drop("core2")["called"].notna().all()
        assert set(shares.loc["core2", "reason"]) == {"CD8 failed in core2"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*are left out")
def test_a_marker_that_may_be_dead_is_named_beside_its_type_until_a_person_decides(public_data, tmp_path):
    table = ad.read_h5ad(public_data / "tables" / "keren2018_mibi.h5ad")
    rich = [f"patient{n}" for n in (12, 13, 4, 11, 17, 9)]
    model = ff.tl.train(ff.pp.normalize(table[::100], copy=True), label_key="cell_type")
    table = table[table.obs["sample"].isin(rich)][::2].copy()
    table.obs["arm"] = np.where(is_dead := table.obs["sample"].isin(rich[:3]).to_numpy(), "B", "A")
    ff.tl.predict(spoil(table, "FoxP3", "zero", is_dead), model)
    tregs = ff.get.abundances(table, groupby="sample").xs("Tregs", level="cell_type")
    assert list(tregs.loc[["patient12", "patient11"], "doubt"]) == ["FoxP3 is unclear in patient12", ""]
    with pytest.warns(UserWarning, match="Tregs may be one of staining.* 3 of 3 samples of B, and 0 of 3 of A"):
        ff.tl.compare(table, groupby="arm")
    ff.pl.report(table, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Tregs (FoxP3 is unclear in" in page and "<small>0 ?</small>" in page
    ff.pp.set_stain(table, rich[:3], "FoxP3", "ok")
    assert ff.get.abundances(table).loc["Tregs", "doubt"] == ""
