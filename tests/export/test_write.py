import csv
import enum
import json
import uuid

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
import spatialdata
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import fluoroforest as ff
from fluoroforest._export import geometry, stores
from fluoroforest._imaging.outlines import Outlines

READERS = {"t.h5ad": anndata.read_h5ad, "t.zarr": anndata.read_zarr}


@pytest.fixture
def sdata():
    return ff.datasets.tissue(60, n_samples=1, n_markers=8)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", READERS)
def test_awkward_tables_are_saved_and_not_changed(tmp_path, cells, name):
    cells.X = sparse.csr_matrix(cells.X)
    cells.obs["CD4/CD8"] = 1.5
    cells.obs["note"] = pd.array(["x", None] * 100, dtype="string")
    cells.obs["flag"] = np.array([True, np.nan] * 100, dtype=object)
    view, before = cells[10:], cells.obs.copy()
    with pytest.warns(UserWarning, match="CD4/CD8 to CD4.2fCD8"):
        ff.io.write(view, tmp_path / name)
    assert view.is_view
    pd.testing.assert_frame_equal(cells.obs, before)
    back = READERS[name](tmp_path / name)
    assert (back.X != view.X).nnz == 0
    assert list(back.obs["truth"]) == list(view.obs["truth"])
    assert back.obs["note"].isna().sum() == back.obs["flag"].isna().sum() == 95


def test_no_strings_that_only_the_newer_anndata_saves(tmp_path, cells):
    cells.obs_names = cells.obs_names.astype("string")
    cells.obs["kind"] = cells.obs["truth"].astype("string").astype("category")
    cells.uns["nested"] = {"frame": pd.DataFrame({"name": pd.array(["a", "b"], dtype="string")})}
    ff.io.write(cells, tmp_path / "t.h5ad")
    encodings = set()
    with h5py.File(tmp_path / "t.h5ad") as file:
        file.visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
    assert "string-array" in encodings
    assert "nullable-string-array" not in encodings


@pytest.mark.parametrize("name", READERS)
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, cells, name):
    ff.io.write(cells, tmp_path / name)
    before = contents(tmp_path)
    cells.uns["unsaveable"] = object()
    with pytest.raises(Exception, match="object"):
        ff.io.write(cells, tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["t.zarr", "t.h5ad", "t.csv"])
def test_other_folders_are_never_replaced(tmp_path, cells, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "zarr.json").write_text('{"attributes": {"multiscales": []}}')
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="left alone"):
        ff.io.write(cells, tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", READERS)
def test_a_lazy_matrix_survives_the_replacing_of_its_store(tmp_path, cells, name):
    import zarr

    ff.io.write(cells, tmp_path / name)
    doubled = cells.X * 2
    root = zarr.open_group(tmp_path / name, mode="r") if name == "t.zarr" else h5py.File(tmp_path / name)
    cells.X = anndata.experimental.read_elem_lazy(root["X"]) * 2
    ff.io.write(cells, tmp_path / name)
    np.testing.assert_array_equal(READERS[name](tmp_path / name).X, doubled)
    np.testing.assert_array_equal(np.asarray(cells.X), doubled)


@pytest.mark.slow
def test_over_its_own_store_pixels_are_not_written_again(tmp_path, sdata):
    path, pixels, mask = tmp_path / "s.zarr", np.asarray(sdata["core1"]), np.asarray(sdata["core1_cells"])
    ff.io.write(sdata, path)
    assert sdata.path is None
    chunks = {file: file.stat().st_ino for file in (path / "images").rglob("0") if file.is_file()}
    lazy = spatialdata.read_zarr(path)
    lazy.labels["core1_nuclei"] = lazy["core1_cells"].copy(data=lazy["core1_nuclei"].data * 2)
    nuclei = np.asarray(lazy["core1_nuclei"])
    lazy["table"].obs["my note"] = lazy["table"].obs["Area"] = 1
    with pytest.warns(UserWarning, match="my note to my_note"):
        ff.io.write(lazy, path)
    assert chunks
    assert chunks == {file: file.stat().st_ino for file in chunks}
    assert "my note" in lazy["table"].obs
    for found in (lazy, spatialdata.read_zarr(path)):
        for name, expected in (("core1", pixels), ("core1_cells", mask), ("core1_nuclei", nuclei)):
            np.testing.assert_array_equal(found[name], expected)

    only_table = spatialdata.read_zarr(path, selection=("tables",))
    ff.io.write(only_table, path)
    np.testing.assert_array_equal(spatialdata.read_zarr(path)["core1"], pixels)
    with pytest.raises(ValueError, match="holds a SpatialData"):
        ff.io.write(sdata["table"], path)


@pytest.mark.slow
def test_a_slide_is_not_copied_unasked(tmp_path, sdata, monkeypatch):
    monkeypatch.setattr(stores, "MAX_UNASKED_BYTES", 1000)
    with pytest.raises(ValueError, match="images=True"):
        ff.io.write(sdata, tmp_path / "s.zarr")
    assert not any(tmp_path.iterdir())
    ff.io.write(sdata, tmp_path / "table.zarr", images=False)
    assert anndata.read_zarr(tmp_path / "table.zarr").shape == sdata["table"].shape
    ff.io.write(sdata, tmp_path / "s.zarr", images=True)
    assert (tmp_path / "s.zarr" / "images" / "core1").is_dir()


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path, cells):
    cells.obs["shift"], cells.obs["cluster"] = -1.5, pd.Categorical(["-1"] * 200)
    ff.io.write(cells, tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()))
    assert {row["truth"] for row in rows} == {"B", "Mono/Neu", "'=A1"}
    assert (rows[0]["shift"], rows[0]["cluster"]) == ("-1.5", "-1")
    np.testing.assert_allclose([float(row["'-CD3"]) for row in rows], cells.X[:, 1], rtol=1e-6)
    back = ff.io.read_table(tmp_path / "t.csv")
    assert (list(back.obs_names), list(back.var_names)) == (list(cells.obs_names), list(cells.var_names))
    assert list(back.obs["truth"]) == list(cells.obs["truth"])
    np.testing.assert_array_equal(back.X, cells.X)


def test_geojson_points_are_in_pixels_one_file_for_each_image(tmp_path, cells):
    cells.obs["spatial_unit"], cells.obs["cell_id"] = "µm", [str(uuid.UUID(int=i)) for i in range(200)]
    ff.pp.add_labels(cells, cells.obs["truth"][:40])
    ff.tl.classify(cells)
    with pytest.raises(ValueError, match="pixel_size="):
        ff.io.write(cells, tmp_path / "c.geojson")
    assert not any(tmp_path.iterdir())
    ff.io.write(cells, tmp_path / "c.geojson", pixel_size=0.5)
    features = [f for image in "ab" for f in json.loads((tmp_path / f"c_{image}.geojson").read_text())["features"]]
    assert [f["id"] for f in features] == list(cells.obs["cell_id"])
    np.testing.assert_allclose([f["geometry"]["coordinates"] for f in features], cells.obsm["spatial"] * 2, atol=1e-3)
    colors = dict(zip(cells.obs["ff_cell_type"].cat.categories, cells.uns["ff_cell_type_colors"], strict=True))
    expected = ff.get.probabilities(cells)["Mono/Neu"]
    for feature, name, probability in zip(features, cells.obs["ff_cell_type"], expected, strict=True):
        assert feature["properties"]["classification"] == {"name": name, "color": list(bytes.fromhex(colors[name][1:]))}
        assert feature["properties"]["measurements"]["ff_prob_Mono/Neu"] == pytest.approx(probability, abs=1e-5)


def test_geojson_files_have_readable_names_and_stay_in_their_folder(tmp_path, cells):
    cells.obs["image"] = np.where(np.arange(cells.n_obs) % 2, "Slide 1 (series 02)", "../up")
    ff.io.write(cells, tmp_path / "c.geojson")
    assert {path.name for path in tmp_path.iterdir()} == {"c_Slide_1_series_02.geojson", "c_.._up.geojson"}


def test_geojson_outlines_cover_the_mask(tmp_path, sdata):
    ff.io.write(sdata, tmp_path / "c.geojson")
    mask = np.asarray(sdata["core1_cells"])
    features = json.loads((tmp_path / "c.geojson").read_text())["features"]
    for feature, i in zip(features, sdata["table"].obs["cell_id"], strict=True):
        outline, (y, x) = shapely.geometry.shape(feature["geometry"]), np.nonzero(mask == i)
        assert outline.area == len(x)
        assert shapely.contains_xy(outline, x + 0.5, y + 0.5).all()
    assert len({uuid.UUID(feature["id"]) for feature in features}) == len(features)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("kind", ["category", object, int])
@pytest.mark.slow
def test_an_index_may_be_named_like_a_column(tmp_path, cells, name, kind):
    cells.obs["key"] = pd.Series(np.arange(200) if kind is int else cells.obs_names, cells.obs_names).astype(kind)
    cells.obs_names = pd.Index(cells.obs["key"].astype(str).tolist(), name="key")
    cells.var["marker"], cells.var_names.name = ["b", "a"], "marker"
    ff.io.write(cells, tmp_path / name)
    back = READERS[name](tmp_path / name)
    assert (list(back.obs_names), list(back.obs["key"])) == (list(cells.obs_names), list(cells.obs["key"]))
    assert (list(back.var_names), list(back.var["marker"])) == (["CD20", "-CD3"], ["b", "a"])


def test_enums_are_saved_as_their_values_and_none_is_left_out(tmp_path, cells):
    keys = enum.Enum("Keys", {"REGION": "region", "ID": "id"}, type=str)
    cells.obs[keys.REGION] = pd.Categorical([keys.ID] * 200)
    cells.obs["plain"] = np.array([keys.ID] * 200, dtype=object)
    cells.uns.update(log1p={"base": None}, link={keys.ID: keys.REGION, "all": [keys.ID]}, nothing=None)
    ff.io.write(cells, tmp_path / "t.h5ad")
    back = anndata.read_h5ad(tmp_path / "t.h5ad")
    assert set(back.obs["region"]) == set(back.obs["plain"]) == {"id"}
    assert (back.uns["log1p"], back.uns["link"]["id"], list(back.uns["link"]["all"])) == ({}, "region", ["id"])
    assert "nothing" not in back.uns


@pytest.mark.parametrize("name", ["t.csv", "t.geojson"])
def test_repeated_ids_are_neither_typed_nor_exported(tmp_path, labelled, model, name):
    labelled.obs_names = [*labelled.obs_names[:750]] * 2
    for step in (lambda: ff.tl.predict(labelled, model), lambda: ff.io.write(labelled, tmp_path / name)):
        with pytest.raises(ValueError, match="must be unique"):
            step()


def test_geojson_refuses_two_cells_of_an_image_with_one_uuid(tmp_path, cells):
    cells.obs["cell_id"] = [str(uuid.UUID(int=i // 2)) for i in range(200)]
    with pytest.raises(ValueError, match="share the ids"):
        ff.io.write(cells, tmp_path / "c.geojson")


def test_geojson_classes_have_no_empty_part_and_come_back_as_they_were(tmp_path, cells):
    cells, names = cells[:100].copy(), ["A::B", ":x", "y:", "T: CD4"]
    ff.pp.add_labels(cells, pd.Series(names * 25, cells.obs_names))
    ff.io.write(cells, tmp_path / "c.geojson")
    features = json.loads((tmp_path / "c.geojson").read_text())["features"]
    written = {feature["properties"]["classification"]["name"] for feature in features}
    assert len(written) == 4
    assert "T: CD4" in written
    assert all(part.strip() for name in written for part in name.split(":"))
    assert [f["id"] for f in features] == [str(uuid.uuid5(uuid.NAMESPACE_OID, name)) for name in cells.obs_names]
    ff.pp.add_labels(cells, tmp_path / "c.geojson")
    assert list(cells.obs["ff_label"]) == names * 25


@given(arrays(np.int32, (9, 11), elements=st.sampled_from([0, 1, 1, 2, 3]), fill=st.nothing()), st.integers(0, 99))
def test_geometry_is_the_same_from_masks_polygons_and_wkt(mask, seed):
    ids = np.array([3, 7, 1, 2])
    outlines = Outlines.trace(mask, ids)
    expected = outlines.polygons(ids)
    moved = shapely.transform(expected, lambda xy: xy * 1.125 + np.random.default_rng(seed).integers(-20, 2000) / 100)
    for texts, shapes in (
        (geometry.of_outlines(outlines, ids), expected),
        (geometry.of_shapes(moved), moved),
        (geometry.of_wkt(shapely.to_wkt(moved)), moved),
    ):
        found = shapely.from_geojson(texts.to_pylist())
        assert (
            shapely.equals_exact(found, shapes, 1e-6) | shapely.is_missing(found) & shapely.is_missing(shapes)
        ).all()
