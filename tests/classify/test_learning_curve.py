import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fluoroforest as ff


def separable(n_labels):
    """A and B are far apart. 'C/D' differs from A a little, in many markers."""
    rng = np.random.default_rng(0)
    kind = np.array(["A", "B", "C/D"])[rng.choice(3, 1500, p=[0.6, 0.3, 0.1])]
    values = rng.normal(size=(1500, 12))
    values[kind == "B", :2] += 12
    values[kind == "C/D", 2:] += 0.9
    cells = ad.AnnData(
        values - values.mean(axis=0), obs=pd.DataFrame({"kind": kind}, index=np.arange(1500).astype(str))
    )
    cells.obs["ff_label"] = cells.obs["kind"][:n_labels]
    return cells


def f1_by_type(cells):
    ff.tl.classify(cells)
    rest = cells.obs[500:].astype(object)
    return pd.Series(f1_score(rest["kind"], rest["ff_predicted"], average=None), ["A", "B", "C/D"])


@pytest.fixture(scope="module")
def early():
    return ff.tl.learning_curve(separable(50), copy=True)


def test_the_type_it_asks_for_is_the_one_that_more_labels_help(early):
    types = ff.get.learning_curve(early, by="type")
    real = f1_by_type(separable(400)) - f1_by_type(separable(50))
    assert types.index[0] == real.idxmax() == "C/D" and real.max() > 0.03
    assert types["label_more"].to_dict() == {"C/D": True, "A": False, "B": False}
    assert types.attrs["go_on"] and "C/D" in types.attrs["advice"]
    assert types["n_labels"].to_dict() == early.obs["ff_label"].value_counts().to_dict()


def test_it_says_to_stop_when_the_types_are_learned():
    cells = separable(60)
    cells = cells[cells.obs["kind"] != "C/D"].copy()
    ff.tl.learning_curve(cells)
    curve = ff.get.learning_curve(cells)
    assert not curve.attrs["go_on"] and curve["accuracy"].iloc[-1] == 1
    assert curve.attrs["advice"].startswith("You can stop")


def test_shuffled_labels_stay_at_chance():
    cells = separable(0)
    cells.obs["ff_label"] = pd.Series(np.tile(["x", "y"], 100), cells.obs_names[:200])
    ff.tl.learning_curve(cells)
    curve = ff.get.learning_curve(cells)
    assert curve.index.tolist() == [20, 40, 80, 120, 160] and curve["accuracy"].between(0.35, 0.65).all()


def test_the_result_survives_a_file_and_tells_when_it_is_old(early, tmp_path):
    ff.io.write(early, tmp_path / "cells.h5ad")
    saved = ad.read_h5ad(tmp_path / "cells.h5ad")
    for by in ("labels", "type"):
        pd.testing.assert_frame_equal(ff.get.learning_curve(saved, by=by), ff.get.learning_curve(early, by=by))
    saved.obs["ff_label"] = saved.obs["kind"]
    with pytest.warns(UserWarning, match="labels have changed"):
        ff.get.learning_curve(saved)


def test_ten_labels_suffice_even_if_a_type_has_one():
    cells = separable(0)
    cells.obs["ff_label"] = pd.Series(["A"] * 8 + ["B"], cells.obs_names[:9])
    with pytest.raises(ValueError, match="needs 10 labels"):
        ff.tl.learning_curve(cells)
    cells.obs.loc["9", "ff_label"] = "A"
    ff.tl.learning_curve(cells)
    assert ff.get.learning_curve(cells, by="type").index[0] == "B"
