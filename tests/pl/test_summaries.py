import dask.array as da
import drawn
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import confusion_matrix

import fluoroforest as ff


def grid(ax):
    return pd.DataFrame(ax.images[0].get_array().filled(np.nan), drawn.rows(ax), drawn.columns(ax))


def assert_same(frame, expected):
    assert (set(frame.index), set(frame.columns)) == (set(expected.index), set(expected.columns))
    np.testing.assert_allclose(frame, expected.loc[frame.index, frame.columns], atol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix, da.from_array])
def test_marker_panel_matches_pandas_with_gaps_and_excluded_cells(store):
    adata = ff.datasets.cells(10_000, n_markers=8)  # more than is read at once
    adata.X[::7, 2] = np.nan
    adata.obs["ff_qc"] = pd.Categorical(["excluded"] * 40 + [None] * (adata.n_obs - 40))
    adata.var["ff_feature"] = [True] * 7 + [False]
    cells = adata.to_df().astype(float).iloc[40:, :7]
    types = adata.obs["cell_type"].astype(str)
    means = cells.groupby(types).mean()
    adata.X = store(adata.X)
    assert_same(grid(ff.pl.marker_panel(adata)), (means - cells.mean()) / cells.std(ddof=0))
    assert_same(grid(ff.pl.marker_panel(adata, values="mean")), means)
    assert_same(grid(ff.pl.marker_panel(adata, values="scaled")), (means - means.min()) / (means.max() - means.min()))


def test_marker_panel_puts_markers_beside_their_type_and_a_constant_one_at_zero():
    values = pd.DataFrame({"of b": [0, 0, 5, 5], "flat": 0.1, "of a": [5, 5, 0, 0]}, index=list("wxyz"))
    adata = AnnData(values.astype(np.float32), obs=pd.DataFrame({"cell_type": list("aabb")}, index=values.index))
    assert grid(ff.pl.marker_panel(adata)).loc["a"].to_dict() == {"of a": 1, "flat": 0, "of b": -1}
    assert drawn.columns(ff.pl.marker_panel(adata)) == ["of a", "flat", "of b"]
    assert drawn.columns(ff.pl.marker_panel(adata, markers=["of b", "of a"])) == ["of b", "of a"]


def test_sankey_ribbons_join_the_right_names_and_are_as_thick_as_their_cells(typed):
    ax = ff.pl.sankey(typed)
    clusters, types = (
        {drawn.shown(t): bar for t, bar in zip([t for t in ax.texts if t.get_ha() == side], bars, strict=True)}
        for side, bars in zip(("right", "left"), ax.containers, strict=True)
    )

    def at(bars, y):
        return next(name for name, bar in bars.items() if bar.get_y() <= y <= bar.get_y() + bar.get_height())

    found = {}
    for ribbon in ax.collections[0].get_paths():
        start, end = (ribbon.vertices[ribbon.vertices[:, 0] == x, 1] for x in (0, 1))
        found[at(clusters, start.mean()), at(types, end.mean())] = round(np.ptp(start) * typed.n_obs)
    assert found == typed.obs.groupby(["ff_cluster", "ff_cell_type"], observed=True).size().to_dict()


def test_held_out_confusion_matches_scikit_learn():
    adata = ff.datasets.cells(600, n_samples=2)
    held_out = adata[adata.obs["sample"] == "core2"].copy()
    model = ff.tl.train(adata[adata.obs["sample"] == "core1"], label_key="cell_type")
    ff.tl.predict(held_out, model)
    ff.tl.evaluate(held_out, model, label_key="cell_type")
    ax = ff.pl.confusion(held_out, scores="evaluation")
    written = np.zeros(grid(ax).shape, int)
    for text in ax.texts:
        written[text.get_position()[::-1]] = text.get_text()
    truth, calls = held_out.obs["cell_type"], held_out.obs["ff_predicted"]
    assert drawn.rows(ax) == drawn.columns(ax)
    np.testing.assert_array_equal(written, confusion_matrix(truth, calls, labels=drawn.rows(ax)))
    np.testing.assert_allclose(grid(ax), confusion_matrix(truth, calls, labels=drawn.rows(ax), normalize="true"))
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("Label", "Predicted")
    assert ax.get_title().startswith("Held-out evaluation on 300 labelled cells")


def test_the_title_says_when_whole_samples_were_held_out(typed):
    ff.tl.cross_validate(typed, groupby="sample", n_folds=2)
    assert ff.pl.confusion(typed).get_title().startswith("2-fold cross-validation by sample on")


def test_cv_metrics_has_a_bar_for_each_score(typed):
    ax, metrics = ff.pl.cv_metrics(typed), ff.get.cv_metrics(typed)
    assert drawn.rows(ax) == list(metrics.index)
    for bars in ax.containers:
        np.testing.assert_allclose([bar.get_width() for bar in bars], metrics[bars.get_label().lower()])
    assert drawn.rows(ax.child_axes[0]) == [str(count) for count in metrics["support"]]


def test_the_three_accuracies_are_worded_apart(typed):
    stored = typed.uns["ff"]
    titles = {
        "cross-validation": (ff.pl.cv_metrics(typed).get_title(), stored["cv"]["accuracy"]),
        "Expected": (ff.pl.confidence(typed).get_title(), stored["expected_accuracy"]),
        "Audited": (ff.pl.abundances(typed).get_title(), stored["audit"]["accuracy"]),
    }
    for word, (title, value) in titles.items():
        assert f"{value:.1%}" in title
        assert [other for other in titles if other in title] == [word]


def test_confidence_boxes_are_the_quartiles_of_cells_that_are_neither_excluded_nor_labelled(typed):
    typed.obs["ff_qc"] = pd.Categorical(np.where(typed.obs["sample"] == "core1", "excluded", None))
    ax = ff.pl.confidence(typed)
    by_type = typed.obs.query("sample != 'core1' and ff_label.isna()").groupby("ff_predicted", observed=True)[
        "ff_confidence"
    ]
    boxes = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.containers[0]]
    np.testing.assert_allclose(boxes, by_type.quantile([0.25, 0.75]).unstack().loc[drawn.rows(ax)], atol=1e-5)


def test_confidence_says_so_when_it_has_only_labelled_cells_to_show(typed):
    ff.tl.predict(typed, ff.get.model(typed), label_key="cell_type")
    ax = ff.pl.confidence(typed)
    assert "Every cell is labelled" in ax.get_xlabel()
    assert sum(int(count) for count in drawn.rows(ax.child_axes[0])) == typed.n_obs


def test_importance_is_the_models(typed):
    model = ff.get.model(typed)
    expected = pd.DataFrame(model.importance, model.cell_types, model.markers)
    assert_same(grid(ff.pl.importance(typed)), expected)
    assert set(drawn.columns(ff.pl.importance(typed, n_markers=1))) == set(expected.idxmax(axis=1))


def test_abundances_show_the_calls_and_the_audits_intervals(typed):
    ax = ff.pl.abundances(typed)
    called = typed.obs["ff_cell_type"].value_counts(normalize=True)
    np.testing.assert_allclose([bar.get_width() for bar in ax.containers[0]], called[drawn.rows(ax)])
    intervals = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(intervals, ff.get.abundances(typed).loc[drawn.rows(ax), ["low", "high"]])
    del typed.uns["ff"]["audit"]
    unaudited = ff.pl.abundances(typed)
    assert not unaudited.collections
    assert "not corrected" in unaudited.get_title()


def test_abundances_by_sample_match_a_crosstab(typed):
    ax = ff.pl.abundances(typed, "sample")
    widths = [[np.ptp(box.vertices[:, 0]) for box in layer.get_paths()] for layer in ax.collections]
    shares = pd.DataFrame(widths, list(drawn.legend(ax)), drawn.rows(ax))
    assert_same(shares, pd.crosstab(typed.obs["ff_cell_type"], typed.obs["sample"], normalize="columns"))


def test_learning_curve_draws_the_stored_curve_and_its_advice(typed):
    figure, curve = ff.pl.learning_curve(typed), ff.get.learning_curve(typed)
    np.testing.assert_allclose(figure.axes[0].lines[1].get_xydata(), curve["macro_f1"].reset_index())
    gains = ff.get.learning_curve(typed, by="type")["gain"][drawn.rows(figure.axes[1])]
    np.testing.assert_allclose([bar.get_width() for bar in figure.axes[1].containers[0]], 100 * gains)
    assert figure.get_suptitle().split() == curve.attrs["advice"].split()


def test_qc_counts_every_cell_and_the_flagged_share_of_each_sample(typed):
    by_area, by_signal, by_sample = ff.pl.qc(typed).axes
    small = typed.obs["ff_qc"] == "too small"
    for ax in (by_area, by_signal):
        assert [outline.get_data().values.sum() for outline in ax.patches] == [(~small).sum(), small.sum()]
    counts, edges, _ = by_area.patches[1].get_data()
    assert edges[counts.nonzero()[0].max()] <= typed.obs["area"][small].max()
    shares = small.groupby(typed.obs["sample"], observed=True).mean()[drawn.rows(by_sample)]
    np.testing.assert_allclose([bar.get_width() for bar in by_sample.containers[0]], shares)


@pytest.mark.parametrize("span", [(1200, 4600), (1000, 140_000), (0.05, 3), (100, 100.00001)])
def test_the_numbers_on_a_qc_histogram_do_not_overlap(span):
    figure = ff.pl.qc(AnnData(np.geomspace(*span, 50, dtype=np.float32)[:, None]))
    figure.draw_without_rendering()
    low, high = figure.axes[1].get_xlim()
    boxes = [t.get_window_extent() for t in figure.axes[1].get_xticklabels() if low <= t.get_position()[0] <= high]
    assert len(boxes) >= 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_qc_works_on_a_bare_table_and_says_what_it_lacks():
    figure = ff.pl.qc(AnnData(np.array([[-1.0], [2], [np.nan]])))
    assert {"Not measured", "ff.pp.qc has not run"} <= set(drawn.texts(figure))
