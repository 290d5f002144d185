"""A label that names a lineage is evidence for its leaves, and never their rival."""

import numpy as np
import pytest

import fluoroforest as ff

T_CELLS = ["CD4 T", "CD8 T", "Treg"]


@pytest.fixture
def adata(unlabelled):
    ff.pp.add_types(unlabelled, {"T cell": {name: {} for name in T_CELLS}})
    return unlabelled


def coarsely(adata, n_fine):
    """Every sixth cell's type, but 'T cell' beyond the first `n_fine` of each subtype."""
    labels = adata.obs["cell_type"][::6].astype(str)
    return labels.mask(labels.isin(T_CELLS) & (labels.groupby(labels).cumcount() >= n_fine), "T cell")


@pytest.mark.parametrize("classifier", ["guided_forest", "random_forest"])
@pytest.mark.slow
def test_coarse_labels_find_more_of_the_lineage_than_leaving_them_out(adata, classifier):
    labels, found = coarsely(adata, 2), []
    for some in (labels[labels != "T cell"], labels):
        adata.obs["ff_label"] = some
        ff.tl.classify(adata, classifier=classifier)
        calls = ff.get.probabilities(adata, level=1).idxmax(axis=1)
        found.append((calls[adata.obs["cell_type"].isin(T_CELLS)] == "T cell").mean())
    assert "T cell" not in ff.get.model(adata).cell_types
    assert ff.get.model(adata).n_labels == len(labels)
    assert found[1] > max(found[0], 0.9)


def test_a_lineage_with_only_coarse_labels_is_found_and_its_leaves_are_in_doubt(adata):
    adata.obs["ff_label"] = coarsely(adata, 0)
    ff.tl.classify(adata, min_confidence=0.6)
    calls = adata.obs["ff_cell_type"][adata.obs["cell_type"].isin(T_CELLS) & adata.obs["ff_label"].isna()]
    assert (calls == "T cell").mean() > 0.85


def test_rounds_within_a_lineage_stay_in_it_and_learn_its_leaves(adata):
    adata.obs["ff_label"] = coarsely(adata, 0)
    ff.tl.classify(adata)
    for _ in range(3):
        inside = adata.obs["ff_level_1"] == "T cell"
        ff.tl.sample(adata, 10, within="T cell")
        assert inside[adata.obs["ff_sampled"]].all()
        truth = adata.obs["cell_type"].astype(str)
        adata.obs["ff_label"] = truth.where(adata.obs["ff_sampled"], adata.obs["ff_label"].astype(object))
    ff.tl.classify(adata)
    assert np.mean((adata.obs["ff_predicted"].astype(str) == truth)[truth.isin(T_CELLS)]) > 0.85


def test_splitting_a_type_later_leaves_the_other_cells_as_they_were(unlabelled):
    adata, truth = unlabelled, unlabelled.obs["cell_type"].astype(str)
    adata.obs["ff_label"] = coarsely(adata, 0)
    ff.tl.classify(adata)
    before = adata.obs["ff_predicted"].astype(str)
    ff.pp.add_types(adata, {"T cell": {name: {} for name in T_CELLS}})
    ff.tl.sample(adata, 30, within="T cell")
    adata.obs["ff_label"] = truth.where(adata.obs["ff_sampled"], adata.obs["ff_label"].astype(object))
    ff.tl.classify(adata)
    assert (adata.obs["ff_predicted"].astype(str) != before)[before != "T cell"].mean() < 0.01
