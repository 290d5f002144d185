import drawn
import numpy as np
import pytest

import fluoroforest as ff

pytestmark = pytest.mark.filterwarnings("ignore:CD8 failed")


@pytest.fixture
def spoiled(labelled):
    model = ff.tl.train(ff.pp.normalize(labelled, copy=True))
    labelled.X[labelled.obs["sample"] == "core2", labelled.var_names.get_loc("CD8")] = 0
    return ff.tl.predict(labelled, model, copy=True)


def test_the_failed_stain_is_marked_in_its_row_and_column(spoiled):
    ax = ff.pl.stains(spoiled)
    ((column, row),) = [text.get_position() for text in ax.texts if text.get_text() == "×"]
    assert (ax.get_yticklabels()[row].get_text(), ax.get_xticklabels()[column].get_text()) == ("core2", "CD8")


def test_the_evidence_sets_the_sample_beside_a_good_one_on_one_scale(spoiled):
    figure = ff.pl.stains(spoiled, "core2", "CD8", beside="core3")
    assert {"CD8 in core2: failed", "CD8 in core3: ok"} <= set(drawn.texts(figure))
    bad, good = figure.axes[:2]
    assert bad.get_ylim() == good.get_ylim()
    assert not bad.collections[1].get_offsets()[:, 1].any()
    others, likeliest = (np.ma.median(points.get_offsets()[:, 1]) for points in good.collections)
    assert likeliest > 2 * others
    with pytest.raises(ValueError, match="marker=None is not known"):
        ff.pl.stains(spoiled, "core2")


@pytest.mark.slow
def test_the_evidence_has_pictures_where_there_are_images():
    sdata = ff.datasets.tissue(600, n_samples=2, n_markers=8)
    ff.tl.classify(sdata, label_key="cell_type")
    assert [len(ax.images) for ax in ff.pl.stains(sdata, "core1", "PanCK").axes] == [0, 0, 1, 1]
