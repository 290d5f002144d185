import warnings

import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture
def quantified(public_data):
    def quantify(folder, images, masks, **options):
        here = public_data / "images" / folder
        sdata = ff.io.read_images(next(here.glob(images)), masks=next(here.glob(masks)), **options)
        ff.pp.quantify(sdata)
        return sdata["table"], here

    return quantify


@pytest.mark.parametrize("images", ["img", "ome"])
@pytest.mark.slow
def test_steinbock_s_means_and_centres(quantified, public_data, images):
    panel = public_data / "images" / "steinbock_imc" / "panel.csv"
    table, here = quantified("steinbock_imc", images, "masks_deepcell", channels=panel)
    files = sorted((here / "intensities_deepcell").glob("*.csv"))
    assert table.obs["image"].nunique() == len(files) == 15
    for file in files:
        means, cells = pd.read_csv(file, index_col=0), table[table.obs["image"] == file.stem]
        np.testing.assert_allclose(cells.to_df()[means.columns], means, rtol=1e-6)
        centres = pd.read_csv(here / "regionprops_deepcell" / file.name)[["centroid-1", "centroid-0"]]
        np.testing.assert_allclose(cells.obsm["spatial"], centres)


def test_the_lymph_node_s_sums_and_controls(quantified):
    table, here = quantified("lymphnode_mibi", "TIFsNoAgg", "segmentationMask.tif")
    reference = pd.read_csv(here / "data.csv", header=None, index_col=0).loc[table.obs["cell_id"]].to_numpy()
    channels = [name.removesuffix(".tiff") for name in sorted(file.name for file in (here / "TIFsNoAgg").iterdir())]
    np.testing.assert_allclose(table.to_df()[channels], reference[:, 1:] / reference[:, :1], rtol=1e-6)
    assert set(table.var_names[~table.var["ff_feature"]]) == set("CD28 GATA3 Au C Fe Na P S Ta".split())


def test_inform_s_nuclear_means(quantified):
    table, here = quantified("inform_vectra", "*component_data.tif", "*seg_maps.tif")
    reference = pd.read_csv(next(here.glob("*cell_seg_data.txt")), sep="\t", index_col="Cell ID")
    means = table.to_df().set_axis(table.obs["cell_id"]).loc[reference.index]
    for channel in table.var_names:
        (column,) = reference.filter(regex=rf"^Nucleus {channel} Mean").columns
        np.testing.assert_allclose(means[channel], reference[column], atol=0.001)


@pytest.mark.parametrize(
    ("folder", "images", "masks", "n_cells", "warning"),
    [
        ("dcis_mibi", "TIFs", "*labels.tiff", 602, None),
        ("codex_crop", "input.tiff", "segmentation.tiff", 3640, None),
        ("granuloma_mibi", "TIFsNoAgg", "segmentationmask*", 1830, "ids 1,"),
        ("spleen_imc", "ROI002", "*Identities.tif", 4224, "has no 0"),
    ],
)
@pytest.mark.slow
def test_the_other_folders_give_tables(quantified, folder, images, masks, n_cells, warning):
    with pytest.warns(UserWarning, match=warning) if warning else warnings.catch_warnings():
        table = quantified(folder, images, masks)[0]
    assert table.n_obs == n_cells
    assert np.isfinite(table.X).all()


def test_a_background_of_1_can_be_stated(quantified):
    assert quantified("granuloma_mibi", "TIFsNoAgg", "segmentationmask*", background=1)[0].shape == (1830, 42)
