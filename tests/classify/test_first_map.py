"""A marker table gives calls before any label, and labels overrule it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff

TYPES = {
    "Tumour": "PanCK+ CD45-",
    "Stroma": {"markers": "CD45- PanCK-", "Fibroblast": "SMA+ CD31-", "Endothelial": "CD31+"},
    "Plasma": "CD138+ PanCK-",
    "Immune": {
        "markers": "CD45+",
        "T cell": {"markers": "CD3+", "CD4 T": "CD4+ FOXP3-", "CD8 T": "CD8+", "Treg": "CD4+ FOXP3+"},
        "B": "CD20+",
        "NK": "CD56+ CD3-",
        "Macrophage": "CD68+",
        "Dendritic": "CD11c+ CD68-",
        "Neutrophil": "MPO+",
    },
}


@pytest.fixture
def adata(unlabelled):
    ff.pp.add_types(unlabelled, TYPES)
    return unlabelled


def right(adata):
    return adata.obs["ff_predicted"].astype(str) == adata.obs["cell_type"].astype(str)


def label(adata, n):
    ff.tl.sample(adata, n)
    adata.obs["ff_label"] = adata.obs["cell_type"].where(adata.obs["ff_sampled"])


def test_a_first_map_is_mostly_right_and_claims_no_accuracy(adata):
    ff.tl.classify(adata)
    assert right(adata).mean() > 0.8
    assert ff.get.model(adata).provisional
    assert not {"expected_accuracy", "cv"} & set(adata.uns["ff"])
    np.testing.assert_allclose(ff.get.probabilities(adata).sum(axis=1), 1, atol=1e-5)


def test_a_first_map_survives_its_file_and_brings_its_tree(adata, tmp_path):
    ff.tl.classify(adata)
    ff.get.model(adata).save(tmp_path / "model.npz")
    other = adata.copy()
    del other.uns["ff"], other.uns["ff_types"], other.obs["ff_level_1"]
    ff.tl.predict(other, ff.Model.load(tmp_path / "model.npz"))
    pd.testing.assert_frame_equal(ff.get.probabilities(other), ff.get.probabilities(adata))
    assert other.obs["ff_level_1"].equals(adata.obs["ff_level_1"])


def test_the_order_of_rows_does_not_change_the_model(adata):
    adata.obs["ff_label"] = adata.obs["cell_type"][::100]
    backwards = adata[::-1].copy()
    for each in (adata, backwards):
        ff.tl.classify(each)
    assert (adata.obs["ff_predicted"] == backwards.obs["ff_predicted"][::-1]).all()


@pytest.mark.parametrize("n", [1, 2, 5])
def test_the_first_labels_do_not_upset_the_map(adata, n):
    before = right(ff.tl.classify(adata, copy=True)).mean()
    label(adata, n)
    ff.tl.classify(adata)
    assert right(adata).mean() > before - 0.02
    assert not ff.get.model(adata).provisional


def test_the_first_round_finds_more_types_than_without_the_table(adata):
    blind = adata.copy()
    del blind.uns["ff_types"]
    for each in (adata, blind):
        label(each, 12)
    assert adata.obs["ff_label"].nunique() > blind.obs["ff_label"].nunique()


def test_labels_overrule_types_whose_markers_are_swapped(adata):
    ff.pp.add_types(adata, {"B": "MPO+", "Neutrophil": "CD20+"})
    swapped = adata.obs["cell_type"].isin(["B", "Neutrophil"])
    assert right(ff.tl.classify(adata, copy=True))[swapped].mean() < 0.1
    for n in (25, 25, 50):
        label(adata, n)
    ff.tl.classify(adata)
    assert right(adata)[swapped].mean() > 0.8


def test_a_type_that_the_tissue_lacks_fades(adata):
    ff.pp.add_types(adata, {"Ghost": "PanCK+ Ki67+"})
    assert (ff.tl.classify(adata, copy=True).obs["ff_predicted"] == "Ghost").mean() > 0.03
    for n in (25, 25, 50, 50):
        label(adata, n)
    ff.tl.classify(adata)
    assert (adata.obs["ff_predicted"] == "Ghost").mean() < 0.005


def test_a_type_may_have_any_of_several_markers_or_several_rows(unlabelled):
    rows = [
        ["all", "Tumour", "pos", "", "", "", ""],
        ["all", "Lymphocyte", "", "anypos", "anypos", "", ""],
        ["all", "Stroma", "", "", "", "pos", ""],
        ["all", "Stroma", "", "", "", "", "pos"],
    ]
    ff.pp.add_types(unlabelled, pd.DataFrame(rows, columns=["parent", "type", "PanCK", "CD3", "CD20", "SMA", "CD31"]))
    ff.tl.classify(unlabelled)
    shares = pd.crosstab(unlabelled.obs["cell_type"], unlabelled.obs["ff_predicted"], normalize="index")
    assert shares.loc[["B", "CD8 T"], "Lymphocyte"].min() > 0.8
    assert shares.loc[["Fibroblast", "Endothelial"], "Stroma"].min() > 0.8


@pytest.mark.filterwarnings("ignore:These samples lie far")
@pytest.mark.parametrize("n_labels", [0, 150])
def test_a_model_without_a_marker_loses_only_the_type_that_needs_it(adata, n_labels):
    adata.obs["ff_label"] = adata.obs["cell_type"][:n_labels]
    whole = ff.tl.train(adata)
    lacking = adata[:, adata.var_names != "FOXP3"].copy()
    ff.tl.predict(lacking, whole.without(["FOXP3"]))
    ff.tl.predict(adata, whole)
    others = ~adata.obs["cell_type"].isin(["CD4 T", "Treg"])
    assert right(lacking)[others].mean() > right(adata)[others].mean() - 0.03


class TestDisagreements:
    def found(self, adata, kind):
        ff.tl.classify(adata)
        return ff.get.disagreements(adata).query("kind == @kind")

    def test_a_true_table_has_none(self, adata, tmp_path):
        adata.obs["ff_label"] = adata.obs["cell_type"][::8]
        ff.tl.classify(adata)
        adata.write_h5ad(tmp_path / "typed.h5ad")
        assert ff.get.disagreements(ad.read_h5ad(tmp_path / "typed.h5ad")).empty

    def test_a_type_that_labels_define_by_other_markers(self, adata, caplog):
        ff.pp.add_types(adata, {"B": "MPO+"})
        adata.obs["ff_label"] = adata.obs["cell_type"][::8]
        (row,) = self.found(adata, "other markers").itertuples()
        assert (row.cell_type, row.markers) == ("B", "MPO+")
        assert "CD20" in row.message
        assert row.message in caplog.text

    def test_a_type_with_no_candidates(self, adata):
        ff.pp.add_types(adata, {"Chimera": "PanCK+ CD20+ CD31+ MPO+", "Mast": {}})
        assert set(self.found(adata, "no candidates")["cell_type"]) == {"Chimera", "Mast"}

    def test_a_large_group_that_fits_no_type(self, adata):
        ff.pp.add_types(adata, {name: rule for name, rule in TYPES.items() if name != "Tumour"}, replace=True)
        assert self.found(adata, "fits no type")["markers"].str.contains("PanCK").any()


def test_a_first_map_can_be_audited_and_stays_provisional(adata):
    ff.tl.sample(adata, 200, strategy="audit")
    adata.obs["ff_label"] = adata.obs["cell_type"].where(adata.obs["ff_sampled"])
    ff.tl.classify(adata)
    ff.tl.audit(adata)
    audit = adata.uns["ff"]["audit"]
    assert audit["accuracy_low"] <= right(adata).mean() <= audit["accuracy_high"]
    assert ff.get.abundances(adata).attrs == {"audited": True, "provisional": True}
