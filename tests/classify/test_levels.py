import drawn
import numpy as np
import pytest

import fluoroforest as ff

T_CELLS = ["CD4 T", "CD8 T", "Treg"]


@pytest.fixture
def typed(typed):
    ff.pp.add_types(typed, {"T cell": {name: {} for name in T_CELLS}})
    return typed


def test_a_lineage_has_the_probability_of_its_leaves(typed):
    leaves, top = ff.get.probabilities(typed), ff.get.probabilities(typed, level=1)
    np.testing.assert_allclose(top["T cell"], leaves[T_CELLS].sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(top.sum(axis=1), 1, rtol=1e-4)
    assert ff.get.probabilities(typed, level=5).equals(leaves)


def test_mixing_up_subtypes_is_no_error_at_the_level_above(typed):
    leaves = ff.get.confusion(typed)
    right = leaves.loc[T_CELLS, T_CELLS].to_numpy().sum()
    assert ff.get.confusion(typed, level=1).loc["T cell", "T cell"] == right
    metrics = ff.get.cv_metrics(typed, level=1)
    assert metrics.loc["T cell", "recall"] == right / leaves.loc[T_CELLS].to_numpy().sum()
    assert metrics.attrs["accuracy"] > ff.get.cv_metrics(typed).attrs["accuracy"]


@pytest.mark.parametrize("name", ["marker_panel", "confusion", "cv_metrics", "confidence", "importance"])
def test_a_plot_at_a_level_shows_lineages_in_their_own_colour(typed, name):
    colors = drawn.row_colors(getattr(ff.pl, name)(typed, level=1))
    stored = dict(zip(typed.obs["ff_level_1"].cat.categories, typed.uns["ff_level_1_colors"], strict=True))
    assert colors["T cell"] == stored["T cell"]
    assert not set(T_CELLS) & set(colors)


def test_a_map_at_a_level_shows_lineages(typed):
    assert set(drawn.legend(ff.pl.spatial(typed, level=1))) == set(typed.obs["ff_level_1"])


@pytest.mark.parametrize("level", [0, -1, 1.5, "T cell"])
def test_a_level_is_a_depth(typed, level):
    with pytest.raises(ValueError, match="not a depth"):
        ff.get.confusion(typed, level=level)
