"""Cells stay on their pixels when a SpatialData is changed around its table."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import spatialdata
from anndata import AnnData
from image_files import NAMES, boxes, cell_mask, centres, pixels, write_geojson
from numpy.testing import assert_allclose, assert_array_equal
from spatialdata.models import Image2DModel, Labels2DModel, ShapesModel, TableModel

import fluoroforest as ff

IMAGE, MASK = pixels(), cell_mask()
TYPES = [f"type {i}" for i in range(1, 13)]


@pytest.mark.parametrize("polygons", [False, True])
def test_cells_are_found_and_keep_their_labels_after_a_crop(tmp_path, polygons):
    write_geojson(tmp_path / "cells.geojson", MASK)
    sdata = ff.io.read_images(IMAGE, masks=tmp_path / "cells.geojson" if polygons else MASK)
    ff.pp.quantify(sdata)
    sdata["table"].obs["ff_label"] = TYPES
    part = spatialdata.bounding_box_query(sdata, ("x", "y"), [22, 22], [90, 70], "global")
    names = part["table"].obs_names
    assert len(names) == 6
    assert ff.get.crops(part, size=8).identical(ff.get.crops(sdata, names, size=8))
    ff.pp.quantify(part)
    assert part["table"].obs["ff_label"].to_dict() == sdata["table"].obs["ff_label"][names].to_dict()
    assert_allclose(part["table"][names].obsm["spatial"] + 22, sdata["table"][names].obsm["spatial"])


def test_another_tool_s_table_keeps_its_own_mask_after_segmenting():
    obs = pd.DataFrame({"region": pd.Categorical(["theirs"] * 12), "id": np.arange(1, 13), "ff_label": TYPES})
    table = AnnData(np.ones((12, 1)), obs=obs.rename(index=str))
    sdata = spatialdata.SpatialData(
        images={"scan": Image2DModel.parse(IMAGE, c_coords=NAMES)},
        labels={"theirs": Labels2DModel.parse(MASK)},
        tables={"table": TableModel.parse(table, region="theirs", region_key="region", instance_key="id")},
    )
    ff.pp.segment(sdata, lambda _: MASK[::-1])
    assert_array_equal(ff.get.crops(sdata)["mask"].sum(("y", "x")), np.bincount(MASK.ravel())[1:])
    with pytest.raises(ValueError, match="labelled"):
        ff.pp.quantify(sdata)
    ff.pp.quantify(sdata, table_key="ours")
    assert_allclose(sdata["ours"].obsm["spatial"], centres(sdata["scan_cells"].to_numpy()))


def test_outlines_that_hold_no_pixel_are_reported():
    outlines = geopandas.GeoDataFrame(geometry=[boxes(MASK)[0].buffer(-2), *boxes(MASK)])
    sdata = spatialdata.SpatialData(
        images={"scan": Image2DModel.parse(IMAGE, c_coords=NAMES)}, shapes={"cells": ShapesModel.parse(outlines)}
    )
    with pytest.warns(UserWarning, match="1 outlines of 'scan' are left out"):
        ff.pp.quantify(sdata)
    assert list(sdata["table"].obs["cell_id"]) == list(range(1, 13))
