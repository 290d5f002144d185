"""Seeded properties that span several steps."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fluoroforest as ff
from fluoroforest._formats.numbers import unguard
from fluoroforest._imaging.measure import measure

TYPE_NAMES = [["CD4/CD8", "=1+1", "γδ T", 'say "B"', "a,b;c", "NK+", "<b>", "x"], ["0", "1", "2", "10"]]


@pytest.fixture(scope="module")
def tissue():
    return ff.datasets.tissue(60, n_samples=2, n_markers=5)


def measured(tissue, images, channels):
    sdata = ff.io.read_images(
        {name: tissue[name].sel(c=channels).to_numpy() for name in images},
        masks={name: tissue[f"{name}_cells"].to_numpy() for name in images},
        nuclei={name: tissue[f"{name}_nuclei"].to_numpy() for name in images},
        channels=channels,
    )
    ff.pp.quantify(sdata, extras=["nucleus", "rim", "ring", "shape"])
    return sdata["table"]


@pytest.fixture(scope="module")
def whole(tissue):
    return measured(tissue, list(tissue.images), list(tissue["table"].var_names))


@settings(max_examples=8)
@given(data=st.data(), tile_side=st.integers(16, 80))
def test_the_order_of_images_channels_and_tiles_does_not_change_a_cells_measurements(tissue, whole, data, tile_side):
    images, channels = (data.draw(st.permutations(list(names))) for names in (tissue.images, tissue["table"].var_names))
    with patch.object(measure, "_TILE_SIDE", tile_side):
        found = measured(tissue, images, channels)
    assert found.shape == whole.shape
    found = found[whole.obs_names, whole.var_names]
    np.testing.assert_allclose(found.X, whole.X, rtol=1e-5)
    np.testing.assert_allclose(found.obsm["spatial"], whole.obsm["spatial"])


@pytest.fixture(scope="module", params=range(len(TYPE_NAMES)))
def cells(request):
    """Cells in no order, with awkward names, markers of any scale, a few gaps, some labels and a model's results."""
    rng = np.random.default_rng(request.param)
    cells = ff.datasets.cells(60, n_samples=2, n_markers=5, rng=rng)[rng.permutation(60)].copy()
    cells.var_names = ["DAPI", "CD298/B2M", "HLA-DR", "α SMA", "Ki-67"]
    cells.X = np.where(rng.random(cells.shape) < 0.02, np.nan, cells.X * 10.0 ** rng.integers(-6, 6, 5)).astype("f4")
    ff.pp.add_labels(cells, dict(zip(cells.obs_names, TYPE_NAMES[request.param] * 5, strict=False)))
    ff.pp.normalize(cells)
    ff.tl.classify(cells, n_folds=2)
    return cells


def values(column):
    return column.dropna().to_dict()


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr", ".csv"])
def test_a_written_table_reads_back_equal(cells, tmp_path, suffix):
    ff.io.write(cells, tmp_path / f"cells{suffix}")
    back = ff.io.read_table(tmp_path / f"cells{suffix}")
    assert (list(back.obs_names), list(back.var_names)) == (list(cells.obs_names), list(cells.var_names))
    np.testing.assert_array_equal(back.X, cells.X)
    np.testing.assert_array_equal(back.obsm["spatial"], cells.obsm["spatial"])
    assert values(back.obs["sample"]) == values(cells.obs["sample"])
    if suffix == ".csv":  # its classes are ordinary columns, and only the labels can be added
        ff.pp.add_labels(back, back.obs["given_ff_label"])
        for column in ("ff_cell_type", "ff_predicted"):
            back.obs[column] = back.obs[f"given_{column}"].astype(str).map(unguard)
    for column in ("ff_label", "ff_cell_type", "ff_predicted"):
        assert values(back.obs[column]) == values(cells.obs[column])
    if suffix != ".csv":
        np.testing.assert_array_equal(back.layers["ff_raw"], cells.layers["ff_raw"])
        pd.testing.assert_frame_equal(ff.get.cv_metrics(back), ff.get.cv_metrics(cells))
        ff.tl.predict(back, ff.get.model(back))
        np.testing.assert_array_equal(ff.get.probabilities(back), ff.get.probabilities(cells))


def test_a_saved_model_reads_back_equal(cells, tmp_path):
    ff.get.model(cells).save(tmp_path / "model.npz")
    again = ff.tl.predict(cells, ff.Model.load(tmp_path / "model.npz"), copy=True)
    pd.testing.assert_frame_equal(again.obs, cells.obs, check_exact=True, check_like=True)


@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".h5ad"])
def test_exported_labels_return_to_their_cells_and_predictions_do_not(cells, tmp_path, suffix):
    ff.io.write(cells, tmp_path / f"cells{suffix}")
    fresh = cells[::-1].copy()
    fresh.obs = fresh.obs.filter(regex="^(?!ff_)")
    ff.pp.add_labels(fresh, sorted(tmp_path.iterdir()))
    assert values(fresh.obs["ff_label"]) == values(cells.obs["ff_label"])
