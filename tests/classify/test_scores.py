import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import fluoroforest as ff


def test_evaluation_matches_scikit_learn_on_the_cells_that_the_model_never_saw(typed, model):
    typed.obs_names = "renamed_" + typed.obs_names
    typed.obs["truth"] = typed.obs["cell_type"].astype(str).replace({"NK": "Never taught"})
    ff.tl.evaluate(typed, model, label_key="truth")
    unseen = typed.obs[typed.obs["ff_label"].isna()]
    truth, calls = unseen["truth"].to_numpy(str), unseen["ff_predicted"].to_numpy(str)
    scores, confusion = ff.get.cv_metrics(typed, scores="evaluation"), ff.get.confusion(typed, scores="evaluation")
    expected = precision_recall_fscore_support(truth, calls, labels=list(scores.index), zero_division=0)
    np.testing.assert_allclose(scores.T, expected)
    np.testing.assert_array_equal(confusion, confusion_matrix(truth, calls, labels=list(confusion.index)))
    assert scores.attrs["accuracy"] == pytest.approx((truth == calls).mean())


def test_evaluation_refuses_the_training_cells_alone(typed, model):
    with pytest.raises(ValueError, match="nothing to evaluate"):
        ff.tl.evaluate(typed, model)


@pytest.mark.parametrize("balance", [None, "smote", "downsample"])
def test_shuffled_labels_cross_validate_at_chance(unlabelled, balance):
    adata = unlabelled[:500].copy()
    adata.obs["ff_label"] = np.random.default_rng(0).choice(["a", "b", "c"], 500, p=[0.7, 0.2, 0.1])
    ff.tl.cross_validate(adata, balance=balance)
    assert ff.get.cv_metrics(adata)["recall"].mean() == pytest.approx(1 / 3, abs=0.07)


def test_grouped_folds_hold_out_whole_groups(labelled):
    labelled.obs["ff_label"] = labelled.obs["sample"].where(labelled.obs["ff_label"].notna())
    ff.tl.cross_validate(labelled, groupby="sample")
    assert ff.get.cv_metrics(labelled).attrs == {"accuracy": 0, "accuracy_sd": 0, "n_folds": 3}


def test_other_folds_change_the_scores_and_not_the_calls(typed):
    other = ff.tl.classify(typed, n_folds=2, copy=True)
    assert ff.get.cv_metrics(other).attrs["n_folds"] == 2
    assert ff.get.confusion(other).to_numpy().sum() == typed.obs["ff_label"].notna().sum()
    np.testing.assert_array_equal(other.obs["ff_confidence"], typed.obs["ff_confidence"])


def test_slips_head_the_suspects(labelled):
    slips = labelled.obs_names[labelled.obs["ff_label"] == "Tumour"][:5]
    wrong = ["B", "CD4 T", "CD8 T", "Fibroblast", "Macrophage"]
    labelled.obs.loc[slips, "ff_label"] = wrong
    ff.tl.classify(labelled)
    suspects = ff.get.suspect_labels(labelled, 10)
    assert set(slips) <= set(suspects.index)
    assert suspects.loc[slips, ["label", "suggested"]].to_numpy().tolist() == [[name, "Tumour"] for name in wrong]
    with pytest.raises(ValueError, match="not a number of cells"):
        ff.get.suspect_labels(labelled, -1)
