import numpy as np
import pandas as pd
import pytest
import tifffile
from anndata import AnnData
from cell_images import as_sdata, squares
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel, TableModel

import fluoroforest as ff
from fluoroforest._tissue.elements import set_masks

LABELS = {"a_1": "T", "a_2": "T", "a_3": "T", "a_20": "B", "a_21": "B", "a_22": "B"}


@pytest.fixture
def sdata():
    sdata = as_sdata(*squares())
    ff.pp.quantify(sdata)
    sdata["table"].obs["ff_label"] = pd.Series(LABELS, dtype="category")
    return sdata


def labels(sdata):
    return sdata["table"].obs["ff_label"].dropna().to_dict()


def test_annotations_follow_cells_through_a_shuffled_table(sdata):
    raw = sdata["table"].X.copy()
    sdata["table"] = old = sdata["table"][::-1].copy()
    old.obs["sample"] = pd.Categorical(np.where(old.obs["cell_id"] > 18, "lower", "upper"))
    old.obsm["X_umap"] = old.obsm["spatial"] * 2
    old.var.loc["M1", "ff_feature"] = False
    ff.pp.normalize(sdata)
    ff.pp.quantify(sdata, extras="rim")
    new = sdata["table"]
    assert labels(sdata) == LABELS
    assert list(new.obs["sample"]) == ["upper"] * 18 + ["lower"] * 18
    assert list(new.var_names[~new.var["ff_feature"]]) == ["M1"]
    np.testing.assert_array_equal(new.obsm["X_umap"], new.obsm["spatial"] * 2)
    np.testing.assert_array_equal(new.X[:, :3], raw)
    assert "ff_raw" not in new.layers
    assert "ff_normalize" not in new.uns


@pytest.mark.parametrize(
    "change",
    [
        lambda mask: mask * (mask != 20),
        lambda mask: np.where(mask > 0, 37 - mask, 0),
        lambda mask: np.where(mask == 19, 20, mask),
    ],
    ids=["gone", "renumbered", "merged"],
)
def test_losing_a_labelled_cell_is_refused(sdata, change):
    before = sdata["table"]
    set_masks(sdata, "a", change(squares()[1]))
    with pytest.raises(ValueError, match=r"labelled.*a_20"):
        ff.pp.quantify(sdata)
    assert sdata["table"] is before
    assert labels(sdata) == LABELS


def test_labels_in_a_column_that_a_model_learnt_from_are_guarded_too(sdata):
    sdata["table"].obs["mine"] = sdata["table"].obs.pop("ff_label")
    ff.tl.classify(sdata, label_key="mine")
    set_masks(sdata, "a", np.roll(squares()[1], 10, axis=0))
    with pytest.raises(ValueError, match="6 labelled"):
        ff.pp.quantify(sdata)


def test_new_cells_get_no_annotations_and_end_the_old_calls(sdata, tmp_path):
    sdata["table"] = sdata["table"][:30].copy()
    sdata["table"].obs[["ff_sampled", "ff_round", "mine", "note"]] = True, 1, True, "seen"
    ff.tl.classify(sdata)
    ff.pp.quantify(sdata)
    obs = sdata["table"].obs
    assert labels(sdata) == LABELS
    assert (
        list(obs["ff_sampled"]) == list(obs["ff_round"] == 1) == list(obs["note"].notna()) == [True] * 30 + [False] * 6
    )
    assert set(obs["sample"]) == {"a"}
    assert not {"ff_cell_type", "ff_prob_T"} & set(obs)
    ff.io.write(sdata, tmp_path / "cells.h5ad")


def test_own_layers_and_table_name_are_kept(sdata):
    sdata["cells"] = sdata.tables.pop("table")[::-1].copy()
    sdata["cells"].layers["doubled"] = 2 * sdata["cells"].X
    ff.pp.quantify(sdata)
    assert list(sdata.tables) == ["cells"]
    np.testing.assert_array_equal(sdata["cells"].layers["doubled"], 2 * sdata["cells"].X)


@pytest.mark.parametrize("n_exported", [36, 30])
@pytest.mark.slow
def test_an_export_s_own_ids_still_name_the_same_cells(sdata, tmp_path, n_exported):
    image, mask = squares()
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="minisblack")
    export = sdata["table"][:n_exported]
    obs = pd.DataFrame({"image": "a", "cell_id": 37 - export.obs["cell_id"].to_numpy(), "spatial_unit": "px"})
    export = AnnData(export.X.copy(), obs.set_axis([f"a_{i}" for i in obs["cell_id"]]), obsm=dict(export.copy().obsm))
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    joined = ff.io.read_images(tmp_path / "a.tif", masks=tmp_path / "mask.tif", table=export)
    for _ in range(2):
        ff.pp.quantify(joined)
    ff.pp.add_labels(joined, pd.DataFrame({"image": ["a"], "cell_id": [36], "label": ["T"]}))
    labelled = joined["table"][joined["table"].obs["ff_label"].notna()]
    assert labelled.obsm["spatial"].tolist() == [[4.5, 4.5]]
    assert joined["table"].obs_names.is_unique
    ff.io.write(joined, tmp_path / "joined.zarr")


def test_another_tools_table_is_kept_and_lends_its_labels():
    image, mask = squares()
    table = ff.datasets.cells(3, n_samples=1)
    table.obs = pd.DataFrame(
        {"in": pd.Categorical(["seg"] * 3), "id": [9, 4, 30], "ff_label": list("TBT")}, list("xyz")
    )
    sdata = SpatialData(
        images={"slide": Image2DModel.parse(image, c_coords=list("abc"))},
        labels={"seg": Labels2DModel.parse(mask)},
        tables={"table": TableModel.parse(table, region="seg", region_key="in", instance_key="id")},
    )
    ff.pp.quantify(sdata)
    assert sdata["table"].obs.dropna(subset="ff_label")["cell_id"].to_dict() == {"x": 9, "y": 4, "z": 30}
    assert sdata["table_original"].shape == (3, 23)
