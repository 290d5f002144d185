import drawn
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.text import Text
from skimage.color import deltaE_ciede2000, rgb2lab

import fluoroforest as ff

SINGLE = ["pca", "sankey", "marker_panel", "confusion", "cv_metrics", "confidence", "importance", "abundances"]
SEVERAL = ["spatial", "qc", "learning_curve"]
NEED_RESULTS = ["sankey", "confusion", "cv_metrics", "confidence", "importance", "abundances", "learning_curve"]


def assert_nothing_is_cut_off(figure):
    figure.draw_without_rendering()
    content, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(content.x0, content.y0, width - content.x1, height - content.y1) > -0.02


@pytest.mark.parametrize("name", SINGLE + SEVERAL)
@pytest.mark.slow
def test_a_plot_fits_its_figure_shows_names_as_typed_and_changes_nothing(typed, name):
    obs, uns, style = typed.obs.copy(), set(typed.uns), dict(plt.rcParams)
    result = getattr(ff.pl, name)(typed)
    assert isinstance(result, Axes if name in SINGLE else Figure)
    assert_nothing_is_cut_off(result.figure)
    assert name == "qc" or {"$T_{reg$", "_B/plasma"} <= set(drawn.texts(result.figure))
    pd.testing.assert_frame_equal(typed.obs, obs)
    assert (set(typed.uns), dict(plt.rcParams)) == (uns, style)


@pytest.mark.parametrize("name", SINGLE + SEVERAL)
def test_a_plot_keeps_to_the_axes_it_is_given(typed, name):
    figure, (given, other) = plt.subplots(1, 2)
    assert getattr(ff.pl, name)(typed, ax=given) is (given if name in SINGLE else figure)
    assert all(panel.has_data() for panel in ([given] if name in SINGLE else given.child_axes))
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("name", NEED_RESULTS)
def test_a_missing_result_names_the_step_to_run(name):
    with pytest.raises(ValueError, match=r"Run ff\.tl\."):
        getattr(ff.pl, name)(ff.datasets.cells(100))
    assert not plt.get_fignums()


@pytest.mark.slow
def test_every_plot_follows_the_colours_that_the_user_set(typed):
    typed.uns["ff_cell_type_colors"] = [f"#0000{i:02x}" for i in range(len(typed.uns["ff_cell_type_colors"]))]
    wanted = drawn.stored_colors(typed)
    seen = [drawn.row_colors(getattr(ff.pl, name)(typed)) for name in SINGLE[2:]]
    seen += [
        drawn.legend(plot)
        for plot in (ff.pl.spatial(typed, "cell_type"), ff.pl.pca(typed), ff.pl.abundances(typed, "sample"))
    ]
    for colors in seen:
        assert {name: colors[name] for name in wanted} == wanted


@pytest.mark.parametrize("name", ["spatial", "marker_panel", "confusion", "confidence", "abundances"])
def test_a_plot_warns_when_labels_have_changed_since(typed, name):
    typed.obs.loc[typed.obs["ff_label"] == "Tumour", "ff_label"] = "Fibroblast"
    with pytest.warns(UserWarning, match="labels have changed"):
        getattr(ff.pl, name)(typed)


def test_25_types_have_colours_that_can_be_told_apart_and_lineages_keep_theirs():
    def colors(names):
        adata = AnnData(obs=pd.DataFrame({"cell_type": names}, index=names), obsm={"spatial": np.eye(len(names), 2)})
        return drawn.legend(ff.pl.spatial(adata))

    many = colors(["CD8T", "Tregs", "Unknown", *(f"A{i}" for i in range(23))])
    lab = rgb2lab(to_rgba_array(list(many.values()))[:, :3])
    assert deltaE_ciede2000(lab[:, None], lab[None])[np.triu_indices(len(lab), 1)].min() > 12
    assert colors(["CD8 T cell", "Treg"]) == {"CD8 T cell": many["CD8T"], "Treg": many["Tregs"]}


def test_key_selects_another_models_results(typed):
    typed.obs["coarse"] = typed.obs["ff_label"].map(
        lambda name: "Tumour" if name == "Tumour" else "Other", na_action="ignore"
    )
    ff.tl.classify(typed, label_key="coarse", key_added="two")
    for name in SINGLE[2:]:
        assert sorted(drawn.rows(getattr(ff.pl, name)(typed, key="two"))) == ["Other", "Tumour"]
    with pytest.raises(ValueError, match="three_cell_type"):
        ff.pl.spatial(typed, key="three")


@pytest.mark.parametrize("name", ["marker_panel", "sankey", "spatial"])
@pytest.mark.slow
def test_no_names_overlap_with_25_types_50_markers_and_38_samples(name):
    adata = ff.datasets.cells(3800, n_samples=38, n_markers=50)
    codes = np.concatenate([np.arange(25), np.random.default_rng(0).geometric(0.5, 3775) % 25])
    adata.obs["cell_type"] = pd.Categorical.from_codes(codes, [f"Follicular helper T cell {i}" for i in range(25)])
    adata.obs["ff_cluster"] = pd.Categorical(codes.astype(str))
    figure = getattr(ff.pl, name)(adata).figure
    assert_nothing_is_cut_off(figure)
    names = {*adata.obs["cell_type"], *adata.var_names, *adata.obs["sample"]}
    boxes = [
        text.get_window_extent()
        for text in set(figure.findobj(Text))
        if text.get_visible() and text.get_text() in names
    ]
    assert len(boxes) >= 25
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
