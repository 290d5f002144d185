import numpy as np
import pandas as pd
import pytest
import xarray as xr
from anndata import AnnData
from image_files import NAMES, cell_mask, centres, means, pixels
from numpy.testing import assert_allclose, assert_array_equal

import fluoroforest as ff
from fluoroforest.get import _crops

IMAGES, MASK = {"a": pixels(0), "b": pixels(1)}, cell_mask()


@pytest.fixture(scope="module")
def sdata():
    sdata = ff.io.read_images(IMAGES, masks=dict.fromkeys(IMAGES, MASK), channels=NAMES)
    ff.pp.quantify(sdata)
    sdata["table"].obs["ff_label"] = pd.Series({"b_1": "CD4/T", "a_7": "B"})
    return sdata


def test_views_are_centred_padded_and_in_the_order_asked_for(sdata):
    views = ff.get.crops(sdata, ["b_1", "a_12", "a_7"], size=31, markers=["CD8", "DAPI"])
    assert list(views["label"].values) == ["CD4/T", "", "B"]
    for name in views["cell"].values:
        image, cell = name.split("_")
        x, y = np.rint(centres(MASK)[int(cell) - 1]).astype(int)
        view, window = views.sel(cell=name), np.s_[..., y : y + 31, x : x + 31]
        assert_array_equal(view["pixels"], np.pad(IMAGES[image][[2, 0]], [(0, 0), (15, 15), (15, 15)])[window])
        assert_array_equal(view["mask"], np.pad(MASK, 15)[window] == int(cell))


def test_means_under_the_masks_are_the_cells_means(sdata):
    views = ff.get.crops(sdata, (sdata["table"].obs["image"] == "b")[::-1], size=24)
    assert_allclose(views["pixels"].where(views["mask"]).mean(["y", "x"]), means(IMAGES["b"], MASK), rtol=1e-5)


def test_views_saved_in_batches_equal_those_in_memory(sdata, tmp_path, monkeypatch):
    expected = ff.get.crops(sdata, size=16)
    for name, value in {"_CHUNK_BYTES": 15_000, "_BATCH_BYTES": 30_000, "_MAX_IN_MEMORY": 30_000}.items():
        monkeypatch.setattr(_crops, name, value)
    with pytest.raises(ValueError, match="path="):
        ff.get.crops(sdata, size=16)
    ff.get.crops(sdata, [0], size=16, path=tmp_path / "views.zarr")
    saved = ff.get.crops(sdata, size=16, path=tmp_path / "views.zarr")
    assert saved["pixels"].chunks[0] == (5, 5, 5, 5, 4)
    for name in ("pixels", "mask", "label", "cell", "channel"):
        assert (
            xr.open_zarr(tmp_path / "views.zarr", consolidated=False)[name].values.tolist()
            == expected[name].values.tolist()
        )


def test_another_store_is_never_replaced(sdata, tmp_path):
    sdata["table"].copy().write_zarr(tmp_path / "mine.zarr")
    with pytest.raises(ValueError, match="something other"):
        ff.get.crops(sdata, path=tmp_path / "mine.zarr")
    assert (tmp_path / "mine.zarr" / "obs").is_dir()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cells": ["a_99"]}, "a_99"),
        ({"cells": [24]}, "not in the table"),
        ({"cells": []}, "No cells"),
        ({"cells": [True]}, "1 booleans"),
        ({"markers": ["CD4"]}, "CD4"),
        ({"size": 0}, "size=0"),
    ],
)
def test_bad_arguments(sdata, options, cause):
    with pytest.raises(ValueError, match=cause):
        ff.get.crops(sdata, **options)


def test_a_table_without_images():
    with pytest.raises(ValueError, match="no images"):
        ff.get.crops(AnnData(np.ones((2, 2))))
