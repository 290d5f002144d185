"""What a feature is for decides whether it is aligned, checked and learnt from."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


def probabilities(table, model):
    return ff.get.probabilities(ff.tl.predict(table, model, copy=True))


def test_kinds_are_guessed_from_names_and_a_misspelt_one_is_refused():
    names = ["CD3", "Ki-67", "LAG3 (nucleus)", "area (shape)", "Au197", "P53", "Podoplanin"]
    table = ad.AnnData(np.ones((5, len(names)), np.float32), var=pd.DataFrame(index=names))
    ff.pp.qc(table)
    assert list(table.var["ff_kind"]) == ["lineage", "state", "state", "shape", "control", "lineage", "lineage"]
    table.var["ff_kind"] = "linage"
    with pytest.raises(ValueError, match=r"holds linage.*one of lineage"):
        ff.pp.normalize(table)


def test_a_shape_gets_no_staining_gain(labelled):
    labelled.var = labelled.var.rename({"Vimentin": "area (shape)"})
    labelled.X[labelled.obs["sample"] == "core2"] *= 2
    ff.pp.normalize(labelled)
    for name, keeps_order in (("area (shape)", True), ("CD3", False)):
        by_raw = labelled.to_df()[name].to_numpy()[np.argsort(labelled.to_df("ff_raw")[name])]
        assert (np.diff(by_raw) >= -1e-6).all() == keeps_order


def test_a_state_sways_no_call_and_a_control_is_left_out_until_the_user_says_otherwise(labelled):
    dividing = labelled.copy()
    dividing.X[:, labelled.var_names.get_loc("Ki67")] = labelled.to_df()["Ki67"].to_numpy()[::-1]
    model = ff.tl.train(labelled)
    pd.testing.assert_frame_equal(probabilities(dividing, model), probabilities(labelled, model))
    labelled.var["ff_kind"] = pd.Series({"Ki67": "lineage", "DAPI": "control"})
    model = ff.tl.train(labelled)
    assert not probabilities(dividing, model).equals(probabilities(labelled, model))
    assert "DAPI" not in model.markers


def test_a_state_is_used_once_the_labels_show_that_it_defines_a_type(labelled):
    is_tumour, level = labelled.obs["cell_type"] == "Tumour", labelled.to_df()["Ki67"].to_numpy()
    is_cycling = is_tumour & (level > np.quantile(level[is_tumour], 0.7))
    labelled.obs["ff_label"] = labelled.obs["cell_type"].astype(str).mask(is_cycling, "Cycling")[::5]
    ff.tl.classify(labelled)
    assert ((labelled.obs["ff_predicted"] == "Cycling") == is_cycling)[is_tumour].mean() > 0.9
