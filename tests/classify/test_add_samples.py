"""Another batch joins a study without costing it anything, and changes to earlier calls are seen."""

import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture(scope="module")
def _study(_cells):
    study = _cells.copy()
    ff.pp.add_types(study, {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}})
    study.obs["ff_qc"] = pd.Categorical(np.where(np.arange(study.n_obs) % 50 == 1, "excluded", None))
    ff.pp.normalize(study)
    ff.tl.sample(study, 90, strategy="audit")
    study.obs["ff_label"] = study.obs["cell_type"].where(study.obs["ff_label"].notna() | study.obs["ff_audit"])
    ff.tl.classify(study)
    ff.tl.audit(study)
    return study


@pytest.fixture
def study(_study):
    return _study.copy()


@pytest.fixture
def batch():
    """Its samples and cells have the same names as the study's."""
    return ff.datasets.cells(1000, n_samples=2, rng=1)


def label_more(study):
    study.obs["ff_label"] = study.obs["cell_type"].where(
        study.obs["ff_label"].notna() | (np.arange(study.n_obs) % 9 == 0)
    )


def test_all_that_the_study_holds_carries_over_and_the_new_cells_are_typed(study, batch, tmp_path):
    before = study.copy()
    ff.io.write(ff.pp.add_samples(study, batch), tmp_path / "both.h5ad")
    both = ff.io.read_table(tmp_path / "both.h5ad")
    old, new = both.obs[: study.n_obs], both.obs[study.n_obs :]
    pd.testing.assert_frame_equal(study.obs, before.obs)
    for column in ("sample", "ff_label", "ff_qc", "ff_audit", "ff_cell_type", "ff_level_1"):
        assert old[column].dropna().to_dict() == study.obs[column].dropna().to_dict(), column
    np.testing.assert_array_equal(both.layers["ff_raw"], np.vstack([study.layers["ff_raw"], batch.X]))
    assert set(new["sample"]) == {"batch2_core1", "batch2_core2"}
    assert (new["ff_cell_type"].astype(str) == new["cell_type"].astype(str)).mean() > 0.8
    assert "audit" in both.uns["ff"]
    colors = [
        dict(zip(t.obs["ff_cell_type"].cat.categories, t.uns["ff_cell_type_colors"], strict=True))
        for t in (study, both)
    ]
    assert colors[0].items() <= colors[1].items()


@pytest.mark.slow
def test_rounds_go_to_the_new_samples_until_they_have_caught_up(study, batch):
    both = ff.pp.add_samples(study, batch)
    shares = []
    for _ in range(3):
        ff.tl.sample(both, 50)
        shares.append(both.obs["ff_added"][both.obs["ff_round"] == both.obs["ff_round"].max()].mean())
    assert shares[:2] == [1, 1]
    assert shares[2] < 0.8


@pytest.mark.slow
def test_a_batch_with_another_panel_is_typed_without_what_it_lacks(study, batch):
    batch = batch[:, batch.var_names != "FOXP3"][:, ::-1].copy()
    batch.var = batch.var.rename({"CD8": "CD8a", "PanCK": "PANCK"})
    with pytest.warns(UserWarning, match="FOXP3 was not measured in batch2_core1, batch2_core2"):
        both = ff.pp.add_samples(study, batch, rename={"CD8a": "CD8"})
    np.testing.assert_array_equal(both[study.n_obs :, "CD8"].layers["ff_raw"], batch[:, "CD8a"].X)
    tregs = ff.get.abundances(both, groupby="sample").xs("Treg", level=-1)["called"]
    assert list(tregs.isna()) == [name.startswith("batch2") for name in tregs.index]


def test_a_batch_that_is_there_already_or_on_another_scale_is_refused(study, batch):
    for table, again in ((study, study[:700]), (ff.pp.add_samples(study, batch), batch)):
        with pytest.raises(ValueError, match=r"already has cells of .*core1"):
            ff.pp.add_samples(table, again)
    batch.X *= 100
    with pytest.raises(ValueError, match="another scale"):
        ff.pp.add_samples(study, batch)


def test_changed_calls_are_listed(study):
    earlier = study.obs["ff_cell_type"].astype(str)
    label_more(study)
    ff.tl.classify(study)
    changed = (study.obs["ff_cell_type"].astype(str) != earlier) & study.obs["ff_label"].isna()
    assert changed.any()
    assert study.obs["ff_changed_from"].dropna().to_dict() == earlier[changed].to_dict()
    by_sample = ff.get.changes(study).groupby("sample", observed=False)["cells"].sum()
    assert by_sample.to_dict() == changed.groupby(study.obs["sample"], observed=False).sum().to_dict()
    ff.tl.classify(study)
    assert ff.get.changes(study).empty


def test_a_signed_off_sample_keeps_its_calls_but_takes_new_labels(study):
    study.obs["ff_signed_off"] = signed = study.obs["sample"] == "core1"
    earlier = study.obs.copy()
    label_more(study)
    ff.tl.classify(study)
    labelled = study.obs["ff_label"].notna() & study.obs["ff_qc"].isna()
    for column in ("ff_cell_type", "ff_confidence", "ff_prob_B"):
        assert list(study.obs[column][signed & ~labelled]) == list(earlier[column][signed & ~labelled])
    assert list(study.obs["ff_cell_type"][labelled]) == list(study.obs["ff_label"][labelled])
    assert set(ff.get.changes(study)["sample"]) == {"core2", "core3"}
