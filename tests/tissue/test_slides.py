import shutil

import anndata
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import spatialdata
from image_files import NAMES, boxes, cell_mask, centres, means, only_slide, pixels, write, write_geojson, write_ome
from numpy.testing import assert_allclose, assert_array_equal
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel, ShapesModel, TableModel
from spatialdata.transformations import Scale, Translation

import fluoroforest as ff
from fluoroforest._tissue import elements, image_links, locate

IMAGE, MASK = pixels(), cell_mask()


def image(**options):
    return Image2DModel.parse(IMAGE, c_coords=NAMES, **options)


def annotating(region, ids):
    obs = pd.DataFrame({"where": pd.Categorical([region] * len(ids)), "which": ids}, index=list(map(str, ids)))
    table = anndata.AnnData(np.ones((len(ids), 2)), obs=obs, obsm={"spatial": np.full((len(ids), 2), -99.0)})
    return TableModel.parse(table, region=region, region_key="where", instance_key="which")


def foreign(kind):
    """The same cells in the same pixels, as other tools store them."""
    doubled = {"global": Scale([2, 2], axes=("x", "y"))}
    if kind == "multiscale":
        labels = Labels2DModel.parse(MASK, scale_factors=[2])
        elements = {"images": {"scan": image(scale_factors=[2])}, "labels": {"seg": labels}}
    elif kind == "translated":
        moved = {"global": Translation([3, 2], axes=("x", "y"))}
        labels = Labels2DModel.parse(MASK[2:, 3:], transformations=moved)
        elements = {"images": {"he": Image2DModel.parse(IMAGE[:3]), "scan": image()}, "labels": {"seg": labels}}
    elif kind == "finer labels":
        labels = Labels2DModel.parse(MASK.repeat(2, axis=0).repeat(2, axis=1))
        elements = {"images": {"scan": image(transformations=doubled)}, "labels": {"seg": labels}}
    else:
        polygons = shapely.transform(boxes(MASK), lambda points: points * 2)
        shapes = ShapesModel.parse(geopandas.GeoDataFrame(geometry=polygons, index=list("abcdefghijkl")))
        elements = {"images": {"scan": image(transformations=doubled)}, "shapes": {"seg": shapes}}
    return SpatialData(**elements, tables={"cells": annotating("seg", ["g", "b"] if kind == "polygons" else [7, 2])})


@pytest.mark.parametrize("kind", ["multiscale", "translated", "finer labels", "polygons"])
def test_other_tools_cells_are_found_in_the_pixels(kind):
    sdata = foreign(kind)
    for data in (sdata, ff.io.read_images(sdata, masks={"scan": "seg"})):
        places = locate.locate_cells(data)
        assert (list(places["image"]), list(places["mask_id"])) == (["scan"] * 2, [7, 2])
        assert_allclose(places[["x", "y"]], centres(MASK)[[6, 1]])
        assert_array_equal(locate.open_slides(data)["scan"].mask, MASK)
    del sdata.tables["cells"]
    ff.pp.quantify(sdata)
    assert_allclose(sdata["table"].X, means(IMAGE, MASK), rtol=1e-6)
    assert len(spatialdata.match_element_to_table(sdata, "seg", "table")[1]) == 12
    assert list(locate.locate_cells(sdata)["mask_id"]) == list(range(1, 13))


def test_several_masks_for_an_image_must_be_chosen_from():
    labels = {"run1": Labels2DModel.parse(MASK), "run2": Labels2DModel.parse(MASK * 2)}
    sdata = SpatialData(images={"scan": image()}, labels=labels)
    with pytest.raises(ValueError, match=r"Images: scan\. Masks: run1, run2"):
        ff.pp.quantify(sdata)
    assert_array_equal(only_slide(ff.io.read_images(sdata, masks="run2")).mask, MASK * 2)
    assert_array_equal(only_slide(ff.io.read_images(sdata, masks="run1", background=1)).mask, MASK * (MASK > 1))
    sdata["table"] = annotating("run2", [4])
    assert_array_equal(only_slide(sdata).mask, MASK * 2)


def test_an_edited_element_is_read_as_edited(tmp_path):
    sdata = ff.io.read_images(write_ome(tmp_path / "a.ome.tif", IMAGE))
    sdata["a"] = Image2DModel.parse(sdata["a"].data[:, ::-1] * 2, c_coords=NAMES)
    assert_array_equal(only_slide(sdata).read(slice(0, 70), slice(0, 90)), IMAGE[:, ::-1] * 2)


def test_a_store_keeps_names_pixel_sizes_and_links(tmp_path):
    write_geojson(tmp_path / "cells.geojson", MASK)
    path = write_ome(tmp_path / "a.ome.tif", IMAGE, tile=(32, 32))
    images = {"core 1/a": path, "Core_1.2fa": path}
    sdata = ff.io.read_images(images, masks=dict(zip(images, [MASK, tmp_path / "cells.geojson"], strict=True)))
    ff.pp.quantify(sdata)
    sdata.write(tmp_path / "all.zarr")
    path.unlink()
    stored = ff.io.read_images(tmp_path / "all.zarr")
    pd.testing.assert_frame_equal(
        locate.locate_cells(stored).astype({"image": str}),
        locate.locate_cells(sdata).astype({"image": str}),
        check_index_type=False,
    )
    locate.standalone_table(stored).write_h5ad(tmp_path / "cells.h5ad")
    slides = locate.open_slides(anndata.read_h5ad(tmp_path / "cells.h5ad"))
    for name in images:
        assert slides[name].pixel_size == 0.5
        assert_array_equal(slides[name].levels[0], IMAGE)
        assert_array_equal(slides[name].mask, MASK)


def test_a_foreign_table_saved_alone_finds_its_pixels(tmp_path):
    foreign("polygons").write(tmp_path / "all.zarr")
    sdata = spatialdata.read_zarr(tmp_path / "all.zarr")
    locate.standalone_table(sdata).write_h5ad(tmp_path / "cells.h5ad")
    assert (list(sdata["cells"].obs), list(sdata["cells"].uns)) == (["where", "which"], ["spatialdata_attrs"])
    places = locate.locate_cells(anndata.read_h5ad(tmp_path / "cells.h5ad"))
    assert_allclose(places[["x", "y"]], centres(MASK)[[6, 1]])


@pytest.mark.slow
@pytest.mark.parametrize("polygons", [False, True])
def test_spatialdata_plot_draws_a_joined_table(tmp_path, polygons):
    # Earlier versions cannot colour labels from a table with rows that the labels lack.
    pytest.importorskip("spatialdata_plot", minversion=None if polygons else "0.4.3")
    write_geojson(tmp_path / "cells.geojson", np.where(MASK > 10, 0, MASK))
    obs = pd.DataFrame({"kind": pd.Categorical(["x", "y"] * 6)}, index=list("abcdefghijkl"))
    table = anndata.AnnData(means(IMAGE, MASK), obs=obs, obsm={"spatial": centres(MASK)})
    masks = tmp_path / "cells.geojson" if polygons else np.where(MASK > 10, 0, MASK)
    with pytest.warns(UserWarning, match="no object"):
        sdata = ff.io.read_images(write_ome(tmp_path / "a.ome.tif", IMAGE), masks=masks, table=table)
    plot = sdata.pl.render_images(channel="DAPI", colorbar=False).pl
    ax = (plot.render_shapes if polygons else plot.render_labels)("a_cells", color="kind").pl.show(return_ax=True)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["x", "y"]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    for name, plane in zip(NAMES, IMAGE, strict=True):
        write(folder / "images" / "roi" / f"{name}.tif", plane)
    write(folder / "masks" / "roi.tif", np.where(MASK == 0, 99, MASK))
    panel = pd.DataFrame({"name": NAMES, "keep": [1, 0, 1, 1, 0]})
    sdata = ff.io.read_images(folder / "images", masks=folder / "masks", channels=panel, background=99)
    ff.pp.quantify(sdata)
    (folder / "results").mkdir()
    sdata["table"].write_h5ad(folder / "results" / "cells.h5ad")
    return folder


def test_an_h5ad_finds_its_files_even_when_moved_with_them(project, tmp_path, monkeypatch):
    def check(table):
        slide = only_slide(table)
        assert_array_equal(slide.levels[0], IMAGE[[NAMES.index(name) for name in slide.channels]])
        assert sorted(slide.channels) == ["CD8", "DAPI", "PanCK"]
        assert_array_equal(slide.mask, MASK)

    check(anndata.read_h5ad(project / "results" / "cells.h5ad")[:3])
    moved = project.rename(tmp_path / "elsewhere") / "results" / "cells.h5ad"
    table = anndata.read_h5ad(moved)
    with pytest.raises(FileNotFoundError, match=r"roi, which is gone.*read_images"):
        locate.open_slides(table)
    joined = ff.io.read_images(moved.parents[1] / "images", masks=MASK, table=moved)
    assert list(locate.locate_cells(joined)["mask_id"]) == list(range(1, 13))
    image_links.relink(table, moved)
    check(table)
    monkeypatch.chdir(moved.parent)
    check(anndata.read_h5ad(moved))


def test_another_mask_under_the_same_name_is_not_used(project, tmp_path):
    shutil.copy(write(tmp_path / "new.tif", MASK[::-1]), project / "masks" / "roi.tif")
    with pytest.raises(FileNotFoundError, match=r"roi\.tif, which has changed"):
        locate.open_slides(anndata.read_h5ad(project / "results" / "cells.h5ad"))


def test_a_mask_that_is_in_no_file_is_saved_in_the_table(tmp_path):
    big = np.tile(MASK, (8, 7))
    sdata = ff.io.read_images(write(tmp_path / "a.tif", np.ones((2, *big.shape), np.uint8)))
    elements.set_masks(sdata, "a", big, big // 2)
    locate.attach_table(sdata, anndata.AnnData(obs=pd.DataFrame({"image": "a", "cell_id": [1]}, index=["a_1"])))
    sdata["table"].write_h5ad(tmp_path / "cells.h5ad")
    slide = only_slide(anndata.read_h5ad(tmp_path / "cells.h5ad"))
    assert_array_equal(slide.mask[100:530, 500:], big[100:530, 500:])
    assert_array_equal(slide.nuclei, big // 2)


def test_an_h5ad_finds_the_pixels_of_an_archive(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", X=IMAGE.transpose(1, 2, 0)[None], y=np.stack([MASK, MASK], -1)[None])
    (tmp_path / "meta.yaml").write_text(f"targets: {NAMES}")
    ff.io.read_npz(tmp_path)["table"].write_h5ad(tmp_path / "cells.h5ad")
    slide = only_slide(anndata.read_h5ad(tmp_path / "cells.h5ad"))
    assert_array_equal(slide.levels[0], IMAGE)
    assert_array_equal(slide.mask, MASK)
