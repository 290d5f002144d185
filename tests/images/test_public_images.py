import numpy as np
import pandas as pd
import pytest
from image_files import only_slide
from numpy.testing import assert_allclose

import fluoroforest as ff


def quantified(images, **options):
    sdata = ff.io.read_images(images, **options)
    ff.pp.quantify(sdata)
    return sdata["table"]


@pytest.mark.parametrize("images", ["img", "ome"])
def test_steinbock_means(public_data, images):
    folder = public_data / "images" / "steinbock_imc"
    table = quantified(folder / images, masks=folder / "masks_deepcell", channels=folder / "panel.csv")
    expected = pd.concat({path.stem: pd.read_csv(path, index_col=0) for path in folder.glob("intensities_deepcell/*")})
    found = table.to_df().loc[[f"{image}_{cell}" for image, cell in expected.index], expected.columns]
    assert_allclose(found, expected, rtol=1e-5)


def test_inform_means_and_its_own_table(public_data):
    folder = public_data / "images" / "inform_vectra"
    (export,) = folder.glob("*.txt")
    table, expected = quantified(folder, masks=folder), pd.read_csv(export, sep="\t", index_col="Cell ID")
    assert_allclose(table.X, expected.loc[table.obs["cell_id"]].filter(regex="^Nucleus .* Mean"), atol=0.001)
    joined = ff.io.read_images(folder, masks=folder, table=export)["table"]
    assert list(joined.obs["ff_object"]) == list(expected.index)


def test_lymph_node_means(public_data):
    folder = public_data / "images" / "lymphnode_mibi"
    table = quantified(folder / "TIFsNoAgg", masks=folder / "segmentationMask.tif")
    sums = pd.read_csv(folder / "data.csv", header=None, index_col=0).loc[table.obs["cell_id"]].to_numpy()
    assert_allclose(table.X, sums[:, 1:50] / sums[:, :1], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The mask of")
@pytest.mark.parametrize(
    ("images", "mask", "background", "shape"),
    [
        ("dcis_mibi/TIFs", "Point2203_labels.tiff", 0, (602, 41)),
        ("granuloma_mibi/TIFsNoAgg", "segmentationmask_SampleID14.tif", 1, (1830, 42)),
        ("spleen_imc/ROI002", "ROI002_ilastik_s2_Object Identities.tif", 0, (4224, 13)),
        ("codex_crop/input.tiff", "segmentation.tiff", 0, (3640, 5)),
    ],
)
def test_other_folders_become_tables(public_data, images, mask, background, shape):
    images = public_data / "images" / images
    table = quantified(images, masks=images.parent / mask, background=background)
    assert table.shape == shape
    assert np.isfinite(table.X).all()


def test_headers_of_other_programs(public_data):
    exports = public_data / "exports"
    (path,) = exports.glob("tiff_headers/imctools*")
    slide = only_slide(ff.io.read_images(path, channels=exports / "cellprofiler" / "panel.csv"))
    assert slide.channels == ["Ag107", "Cytokeratin 5", "Laminin", "YBX1", "H3K27Ac"]
    with pytest.raises(ValueError, match="claims 19 channels"):
        ff.io.read_images(exports / "tiff_headers" / "rename_test.ome.tiff")
