"""A model's file types a panel that spells its markers otherwise, or lacks some."""

import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture(scope="module")
def sent(_cells, tmp_path_factory):
    """The model as a colleague gets it, with a tree of types that the colleague's table lacks."""
    study, tmp_path = ff.pp.normalize(_cells, copy=True), tmp_path_factory.mktemp("sent")
    ff.pp.add_types(study, {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}})
    ff.tl.train(study, label_key="cell_type").save(tmp_path / "model.npz")
    return ff.Model.load(tmp_path / "model.npz")


@pytest.fixture
def theirs():
    return ff.datasets.cells(1200, n_samples=2, rng=3)


def without(table, *markers):
    return table[:, ~table.var_names.isin(markers)].copy()


def test_other_spellings_and_renamed_markers_give_the_same_probabilities(theirs, sent):
    expected = ff.get.probabilities(ff.tl.predict(theirs, sent, copy=True))
    theirs.var = theirs.var.rename({"FOXP3": "FoxP3", "HLA-DR": "HLADR (Opal 520)", "CD8": "CD8a", "PanCK": "Keratin"})
    with pytest.warns(UserWarning, match="If .*CD8a is CD8.* rename="):
        ff.tl.predict(theirs, sent)
    ff.tl.predict(theirs, sent, rename={"CD8a": "CD8", "PanCK": "Keratin"})
    pd.testing.assert_frame_equal(ff.get.probabilities(theirs), expected)
    assert "CD8a" in ff.get.stains(theirs)
    with pytest.raises(ValueError, match="one must be a marker of the table"):
        ff.tl.predict(theirs, sent, rename={"CD8b": "CD8"})


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_panel_without_two_minor_markers_loses_next_to_nothing(theirs, sent):
    whole = ff.tl.predict(theirs, sent, copy=True).obs["ff_predicted"].astype(str)
    fewer = ff.tl.predict(without(theirs, "Ki67", "PD-L1"), sent, copy=True)
    assert (fewer.obs["ff_predicted"].astype(str) == whole).mean() > 0.98
    assert set(ff.get.stains(fewer)["Ki67"]) == {"failed"}


def test_a_missing_lineage_marker_costs_its_type_and_says_so(theirs, sent):
    fewer = without(theirs, "FOXP3")
    with pytest.warns(UserWarning, match="FOXP3 was not measured.*Without FOXP3, Treg is called CD4 T"):
        ff.tl.predict(fewer, sent)
    calls = fewer.obs["ff_cell_type"].astype(str)
    assert "Treg" not in set(calls)
    assert calls[fewer.obs["cell_type"] == "Treg"].isin(["CD4 T", "T cell"]).mean() > 0.8
    assert "Unknown" not in set(calls)


def test_a_panel_with_little_of_what_the_model_rests_on_is_refused(theirs, sent):
    few = theirs[:, ["DAPI", "CD45", "Ki67", "Vimentin"]].copy()
    with pytest.raises(ValueError, match=r"lacks: .* Only \d+% of what its calls rest on"):
        ff.tl.predict(few, sent)
    assert "ff_predicted" not in few.obs
