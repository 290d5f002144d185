import drawn
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import fluoroforest as ff


def placed(xy, **obs):
    frame = pd.DataFrame(obs, index=np.arange(len(xy)).astype(str))
    return AnnData(np.zeros((len(xy), 1), np.float32), obs=frame, obsm={"spatial": np.asarray(xy, dtype=float)})


def test_each_cell_is_drawn_in_its_sample_at_its_place_in_its_types_colour(typed):
    figure, colors = ff.pl.spatial(typed), drawn.stored_colors(typed)
    assert [ax.get_title() for ax in figure.axes] == ["core1", "core2", "core3"]
    for ax in figure.axes:
        cells = typed[typed.obs["sample"] == ax.get_title()]
        positions = map(tuple, cells.obsm["spatial"].tolist())
        assert drawn.dots(ax) == dict(zip(positions, cells.obs["ff_cell_type"].map(colors), strict=True))
        assert ax.yaxis_inverted()
        assert ax.get_aspect() == 1


def test_many_cells_are_painted_where_they_lie_and_a_rare_type_still_shows():
    xy = np.random.default_rng(0).uniform(0, [2000, 1000], (120_000, 2))
    types = np.where((xy[:, 0] < 600) & (xy[:, 1] < 300), "top left", "rest").astype(object)
    xy[0], types[0] = (1500, 800), "rare"
    adata = placed(xy, cell_type=pd.Categorical(types))
    ax = ff.pl.spatial(adata, size=2.5)
    colors = drawn.legend(ax)
    assert not ax.collections
    inside, outside = [(20, 20), (580, 280)], [(620, 280), (580, 320), (1980, 980)]
    assert drawn.rendered_at(ax, inside + outside) == [colors["top left"]] * 2 + [colors["rest"]] * 3
    assert drawn.dots(ff.pl.spatial(adata, groups="rare")) == {(1500, 800): colors["rare"]}


def test_groups_grey_out_the_other_types(typed):
    ax = ff.pl.spatial(typed, groups=["Tumour"], samples="core2")
    tumour = drawn.stored_colors(typed)["Tumour"]
    assert drawn.legend(ax) == {"Tumour": tumour}
    assert set(drawn.dots(ax).values()) == {tumour, "#dddddd"}
    assert len(ax.collections[-1].get_offsets()) == len(
        typed.obs.query("sample == 'core2' and ff_cell_type == 'Tumour'")
    )


def test_named_clusters_beside_the_calls_share_their_colours(typed):
    typed.obs["named"] = pd.Categorical(np.where(typed.obs["ff_cell_type"] == "Tumour", "Tumour", "Mixed"))
    typed.uns["named_colors"] = ["#111111", "#222222"]
    figure = ff.pl.spatial(typed, ["named", "ff_cell_type"], samples="core1")
    colors, (left, right) = drawn.legend(figure), map(drawn.dots, figure.axes)
    assert len(set(colors.values())) == len(colors)
    assert {xy for xy in left if left[xy] == colors["Tumour"]} == {xy for xy in right if right[xy] == colors["Tumour"]}


def test_a_column_of_other_names_keeps_scanpys_colours(typed):
    typed.uns["ff_cluster_colors"] = ["red", "blue", "green", "black", "orange", "pink"]
    assert list(drawn.legend(ff.pl.spatial(typed, "ff_cluster")).values()) == list(
        map(to_hex, typed.uns["ff_cluster_colors"])
    )


def test_numbers_are_on_one_scale_in_every_sample_and_missing_ones_are_grey():
    adata = placed([(i, 0) for i in range(5)], sample=list("aabbb"), level=[0, 0, 9, 9, np.nan])
    first, second = (drawn.dots(ax) for ax in ff.pl.spatial(adata, "level").axes)
    low, high = (to_hex(plt.get_cmap("viridis")(end)) for end in (0.0, 1.0))
    assert [first[0, 0], second[2, 0], second[4, 0]] == [low, high, "#dddddd"]


def test_region_and_missing_positions_leave_cells_out():
    adata = placed([(1, 1), (5, 5), (np.nan, 2)], cell_type=list("abc"))
    assert set(drawn.dots(ff.pl.spatial(adata))) == {(1, 1), (5, 5)}
    assert set(drawn.dots(ff.pl.spatial(adata, region=(4, 4, 9, 9)))) == {(5, 5)}


def test_images_are_never_drawn_over_each_other_and_come_in_natural_order():
    adata = placed([(0, 0)] * 3, image=["core10", "core2", "core1"], cell_type=list("abc"))
    assert [ax.get_title() for ax in ff.pl.spatial(adata).axes] == ["core1", "core2", "core10"]


def test_the_scale_bar_is_as_long_as_it_says():
    ax = ff.pl.spatial(placed(np.mgrid[:900:30, :900:30].reshape(2, -1).T, cell_type="a", spatial_unit="µm"))
    (bar,) = ax.artists
    assert (bar.txt_label.get_text(), bar.size_bar.get_children()[0].get_width()) == ("200 µm", 200)


def test_too_many_samples_are_cut_short_with_a_warning(monkeypatch):
    monkeypatch.setattr("fluoroforest.pl._spatial.MOST_PANELS", 2)
    with pytest.warns(UserWarning, match="first 2 of 3 samples"):
        assert len(ff.pl.spatial(ff.datasets.cells(90)).axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "CD33"}, "neither a column of obs nor a marker"),
        ({"color": "name"}, "1,500 different values"),
        ({"groups": "Tumor"}, "groups= names Tumor, but the choices are .*Tumour"),
        ({"samples": "core9"}, "core1, core2, core3"),
        ({"region": (5, 5, 1, 9)}, "left < right"),
        ({"region": (-9, -9, -5, -5)}, "No cell has a position inside"),
        ({"size": 0}, "positive"),
    ],
)
def test_bad_arguments_name_the_cause(typed, options, message):
    typed.obs["name"] = typed.obs_names
    with pytest.raises(ValueError, match=message):
        ff.pl.spatial(typed, **options)


def test_a_list_of_axes_must_have_one_for_each_panel(typed):
    axes = plt.subplots(1, 3)[1]
    ff.pl.spatial(typed, ax=axes)
    assert axes[2].get_title() == "core3"
    with pytest.raises(ValueError, match="3 panels, but ax= has 2"):
        ff.pl.spatial(typed, ax=axes[:2])


def test_pca_rings_the_sampled_cells_but_not_the_audit(typed):
    rings = ff.pl.pca(typed).collections[-1].get_offsets()
    chosen = typed.obs["ff_sampled"] & ~typed.obs["ff_audit"]
    np.testing.assert_allclose(rings, typed.obsm["X_ff_pca"][chosen.to_numpy(), :2])


def test_pca_of_a_bare_table_matches_scikit_learn():
    values = np.random.default_rng(0).normal(size=(200, 4)) @ np.triu(np.ones((4, 4)))
    points = ff.pl.pca(AnnData(values)).collections[0].get_offsets()
    expected = PCA(2).fit_transform(scale(values))
    np.testing.assert_allclose(np.sort(np.abs(points), axis=0), np.sort(np.abs(expected), axis=0), atol=1e-4)
