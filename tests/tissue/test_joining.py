import numpy as np
import pandas as pd
import pytest
import spatialdata
from anndata import AnnData
from image_files import NAMES, cell_mask, centres, means, only_slide, pixels, write_geojson, write_qptiff
from numpy.testing import assert_allclose, assert_array_equal

import fluoroforest as ff
from fluoroforest._tissue.locate import locate_cells

IMAGE, MASK = pixels(), cell_mask()
ORDER = np.random.default_rng(0).permutation(12)
CENTRES = centres(MASK)[ORDER]


def table(xy=CENTRES, **obs):
    found = AnnData(np.ones((12, 2), np.float32), obs=pd.DataFrame(obs, index=[f"c{i}" for i in range(12)]))
    if xy is not None:
        found.obsm["spatial"] = xy.copy()
    return found


@pytest.fixture(scope="module")
def qupath(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qupath")
    write_qptiff(folder / "scan.qptiff", IMAGE)
    ids = np.array(write_geojson(folder / "cells.geojson", MASK))
    x, y = (CENTRES.T + 0.5) * 0.5
    export = pd.DataFrame({"Image": "scan.qptiff - resolution #1", "Object ID": ids[ORDER]})
    export = export.assign(**{"Centroid X µm": x, "Centroid Y µm": y, "Cell: Area µm^2": 25.0})
    export[[f"{name}: Cell: Mean" for name in NAMES]] = means(IMAGE, MASK)[ORDER]
    export.to_csv(folder / "cells.tsv", sep="\t", index=False)
    export.drop(columns="Object ID").to_csv(folder / "no_ids.tsv", sep="\t", index=False)
    return folder, ids


def test_geojson_cells_are_measured_under_their_own_ids(qupath):
    folder, ids = qupath
    sdata = ff.io.read_images(folder / "scan.qptiff", masks=folder / "cells.geojson")
    assert_array_equal(only_slide(sdata).mask, MASK)
    assert 0 < np.count_nonzero(only_slide(sdata).nuclei) < np.count_nonzero(MASK)
    ff.pp.quantify(sdata)
    assert list(sdata["table"].obs["cell_id"]) == list(sdata["scan_cells"].index) == list(ids)
    assert_allclose(sdata["table"].X, means(IMAGE, MASK), rtol=1e-6)


@pytest.mark.parametrize("export", ["cells.tsv", "no_ids.tsv"])
@pytest.mark.parametrize("masks", ["cells.geojson", MASK])
def test_a_qptiff_opens_with_its_qupath_export(qupath, export, masks):
    folder, _ = qupath
    masks = folder / masks if isinstance(masks, str) else masks
    sdata = ff.io.read_images(folder / "scan.qptiff", masks=masks, table=folder / export)
    places = locate_cells(sdata)
    assert_array_equal(places["mask_id"], ORDER + 1)
    assert_allclose(places[["x", "y"]], CENTRES, atol=0.51)
    assert_allclose(sdata["table"].obs["area"], 100)


@pytest.mark.parametrize("export", [None, "no_ids.tsv"])
@pytest.mark.slow
def test_polygons_stay_linked_in_a_store(qupath, tmp_path, export):
    folder, ids = qupath
    images, masks = (dict.fromkeys(["scan", "again"], folder / name) for name in ("scan.qptiff", "cells.geojson"))
    sdata = ff.io.read_images(images, masks=masks, table=export and folder / export)
    if export is None:
        ff.pp.quantify(sdata)
    sdata.write(tmp_path / "all.zarr")
    shapes, _ = spatialdata.match_element_to_table(spatialdata.read_zarr(tmp_path / "all.zarr"), "scan_cells", "table")
    assert list(shapes["scan_cells"].index) == list(ids if export is None else ids[ORDER])


def test_an_export_needs_no_mask(qupath):
    folder, ids = qupath
    sdata = ff.io.read_images(folder / "scan.qptiff", table=folder / "cells.tsv")
    assert list(sdata["table"].obs["cell_id"]) == list(ids[ORDER])
    assert_allclose(locate_cells(sdata)[["x", "y"]], CENTRES, atol=0.51)
    with pytest.raises(ValueError, match="pixel_size="):
        ff.io.read_images(IMAGE, table=folder / "cells.tsv")
    with pytest.raises(ValueError, match="outside the image"):
        ff.io.read_images(IMAGE, table=folder / "cells.tsv", pixel_size=0.1)


def test_channels_take_the_spelling_of_the_table():
    markers = ["PD.L1", "CD8", "CD3 (Opal 520)", "Ki67", "KI-67"]
    cells = AnnData(np.ones((12, 5), np.float32), var=pd.DataFrame(index=markers), obsm={"spatial": CENTRES})
    images = ff.io.read_images(IMAGE, channels=["CD8 (Opal 570)", "PD-L1", "CD3", "ki67", "DAPI"])
    channels = only_slide(ff.io.read_images(images, table=cells)).channels
    assert channels == ["CD8", "PD.L1", "CD3 (Opal 520)", "ki67", "DAPI"]


def test_geojson_of_another_image_is_refused(qupath):
    with pytest.raises(ValueError, match=r"cells\.geojson.*outside the image"):
        ff.io.read_images(IMAGE[:, :30, :30], masks=qupath[0] / "cells.geojson")


@pytest.mark.parametrize(
    "given",
    [
        table(None, cell_id=ORDER + 1),
        table(CENTRES * 0.3 + 5000, cell_id=ORDER + 1, spatial_unit="µm"),
        table(CENTRES[:, ::-1], cell_id=ORDER + 1),
        table(cell_id=np.arange(1, 13)),
        table(cell_id=ORDER),
        table(CENTRES * 0.5),
        table(sample=["A-1", "A-2"] * 6, **{"Cell Area": 1.0}),
    ],
    ids=["ids", "stage positions", "x for y", "row numbers", "ids from 0", "unstated µm", "cores"],
)
def test_rows_find_their_own_objects(given):
    before = given.copy()
    sdata = ff.io.read_images(IMAGE, masks=MASK, table=given, pixel_size=0.5)
    assert_array_equal(locate_cells(sdata)["mask_id"], ORDER + 1)
    assert_allclose(sdata["table"].obsm["spatial"], CENTRES)
    assert list(sdata["table"].obs_names) == list(given.obs_names)
    pd.testing.assert_frame_equal(given.obs, before.obs)


def test_rows_without_an_object_stay():
    with pytest.warns(UserWarning, match="2 cells have no object"):
        sdata = ff.io.read_images(IMAGE, masks=np.where(MASK > 10, 0, MASK), table=table(cell_id=ORDER + 1))
    assert_array_equal(locate_cells(sdata)["mask_id"], np.where(ORDER < 10, ORDER + 1, 0))
    assert_allclose(sdata["table"].obsm["spatial"], CENTRES)


@pytest.mark.parametrize("given", [table(CENTRES + 9), table(None, cell_id=ORDER)])
def test_another_segmentation_is_refused(given):
    with pytest.raises(ValueError, match=r"do not fit the mask|not all in the mask"):
        ff.io.read_images(IMAGE, masks=MASK, table=given)


def test_cells_of_other_images_are_left_out_unless_labelled():
    given = table(image=["b.ome.tif", "a.ome.tif"] * 6)
    both = ff.io.read_images({"a": IMAGE, "b": IMAGE}, table=given)
    assert list(locate_cells(both)["image"]) == ["b", "a"] * 6
    with pytest.warns(UserWarning, match="6 cells are left out"):
        assert ff.io.read_images({"a": IMAGE}, table=given)["table"].n_obs == 6
    given.obs["ff_label"] = ["T cell", *[None] * 11]
    with pytest.raises(ValueError, match="labelled cells"):
        ff.io.read_images({"a": IMAGE}, table=given)
    with pytest.raises(ValueError, match="which cells belong to which image"):
        ff.io.read_images({"x": IMAGE, "y": IMAGE}, table=given)


@pytest.mark.parametrize("per_pixel", [1, 0.5, 2])
def test_with_no_mask_and_no_unit_the_image_tells_microns_from_pixels(per_pixel):
    tissue = ff.datasets.tissue(300, n_samples=1, n_markers=8)
    cells = tissue["table"]
    plain = AnnData(cells.to_df(), obsm={"spatial": cells.obsm["spatial"] * per_pixel})
    size = 0.5 if per_pixel == 1 else per_pixel
    sdata = ff.io.read_images(tissue["core1"].to_numpy(), channels=cells.var_names, table=plain, pixel_size=size)
    assert_allclose(sdata["table"].obsm["spatial"], cells.obsm["spatial"], rtol=1e-6)
