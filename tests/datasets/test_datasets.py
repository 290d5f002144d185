import subprocess
import sys

import numpy as np
import pytest
import spatialdata
from scipy import ndimage
from scipy.spatial import KDTree

import fluoroforest as ff


@pytest.fixture(scope="module")
def tissue():
    return ff.datasets.tissue()


@pytest.fixture(scope="module", params=["tissue", "cells"])
def table(request, tissue):
    return tissue["table"] if request.param == "tissue" else ff.datasets.cells()


def test_types_stain_for_their_markers(table):
    means = table.to_df().groupby(table.obs["cell_type"], observed=True).median()
    brightest = {"PanCK": "Tumour", "FOXP3": "Treg", "CD8": "CD8 T", "CD20": "B", "CD68": "Macrophage", "CD56": "NK"}
    assert means[list(brightest)].idxmax().to_dict() == brightest
    assert list(table.var_names[~table.var["ff_feature"]]) == ["Blank"]


def test_some_types_are_rare_and_samples_stain_differently(table):
    shares = table.obs["cell_type"].value_counts(normalize=True)
    assert len(shares) == 12
    assert shares.min() < 0.01
    tumour = table[table.obs["cell_type"] == "Tumour"]
    levels = tumour.to_df().groupby(tumour.obs["sample"], observed=True).median()
    assert (levels.max() / levels.min()).median() > 1.3


def test_signal_spills_from_neighbours(table):
    core = table[table.obs["sample"] == "core1"]
    is_tumour = (core.obs["cell_type"] == "Tumour").to_numpy()
    around = is_tumour[KDTree(core.obsm["spatial"]).query(core.obsm["spatial"], 7)[1][:, 1:]].mean(axis=1)
    keratin = core.to_df()["PanCK"].to_numpy()
    assert np.median(keratin[~is_tumour & (around > 0.6)]) > 1.3 * np.median(keratin[~is_tumour & (around == 0)])
    assert around[is_tumour].mean() > 2 * around[~is_tumour].mean()  # nests


def test_the_table_is_measured_from_the_pixels(tissue):
    rows = tissue["table"][tissue["table"].obs["image"] == "core2"]
    image, mask = tissue["core2"].sel(c="CD3").to_numpy(), tissue["core2_cells"].to_numpy()
    np.testing.assert_allclose(rows.to_df()["CD3"], ndimage.mean(image, mask, rows.obs["cell_id"]), rtol=1e-6)


@pytest.mark.parametrize(("n_cells", "n_samples", "n_markers"), [(1, 1, 1), (7, 3, 2), (101, 4, 30)])
def test_any_size_is_exact_and_repeatable(n_cells, n_samples, n_markers):
    for make in (ff.datasets.cells, lambda *args, **kwargs: ff.datasets.tissue(*args, **kwargs)["table"]):
        first, again, other = (make(n_cells, n_samples=n_samples, n_markers=n_markers, rng=rng) for rng in (0, 0, 1))
        assert first.shape == (n_cells, n_markers)
        assert first.obs["sample"].nunique() == n_samples
        assert np.array_equal(first.X, again.X)
        assert not np.array_equal(first.X, other.X)


def test_more_samples_than_cells_is_refused():
    with pytest.raises(ValueError, match="n_samples"):
        ff.datasets.cells(2, n_samples=3)


def test_tissue_survives_spatialdata_and_can_be_quantified_again(tmp_path):
    sdata = ff.datasets.tissue(40, n_samples=2, n_markers=3)
    sdata.write(tmp_path / "tissue.zarr")
    read = spatialdata.read_zarr(tmp_path / "tissue.zarr")
    ff.pp.quantify(read)
    np.testing.assert_array_equal(read["table"].X, sdata["table"].X)
    assert list(read["table"].obs["cell_type"]) == list(sdata["table"].obs["cell_type"])


@pytest.mark.slow
def test_a_table_alone_does_not_import_spatialdata():
    code = "import sys, fluoroforest as ff; ff.datasets.cells(9); sys.exit('spatialdata' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("make", [ff.datasets.cells, lambda n: ff.datasets.tissue(n)["table"]])
def test_cells_with_a_true_state_are_brighter_in_its_marker(make):
    cells = make(600)
    tumour = cells[cells.obs["cell_type"] == "Tumour"]
    signal, positive = np.ravel(tumour[:, "Ki67"].X), tumour.obs["true_Ki67"].to_numpy()
    assert np.median(signal[positive]) > 2 * np.median(signal[~positive])
    assert not tumour.obs["true_PD-1"].any()
