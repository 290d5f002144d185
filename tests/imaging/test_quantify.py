import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tifffile
from cell_images import as_sdata, in_chunks, squares
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.exposure import equalize_adapthist
from skimage.measure import regionprops_table
from skimage.morphology import disk

import fluoroforest as ff
from fluoroforest._imaging.measure import measure
from fluoroforest._imaging.measure.sums import Regions
from fluoroforest._imaging.slide import Slide
from fluoroforest._tissue.elements import build_spatialdata
from fluoroforest._tissue.quantify import measure_slides

EXTRAS = ["nucleus", "rim", "ring", "shape"]


def quantified(*arrays, **options):
    return ff.pp.quantify(as_sdata(*arrays), copy=True, **options)["table"]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(measure, "_TILE_SIDE", 50)


@pytest.mark.parametrize("storage", ["numpy", "dask", "zarr"])
def test_means_and_shapes_match_regionprops_for_cells_that_cross_tiles(core, small_tiles, storage):
    arrays = [a if storage == "numpy" else in_chunks(a, 100, storage) for a in (core.levels[0], core.mask)]
    table = quantified(*arrays, extras="shape")
    shape = ("area", "axis_major_length", "axis_minor_length", "eccentricity")
    properties = ("label", "centroid", "intensity_mean", *shape)
    expected = pd.DataFrame(regionprops_table(core.mask, np.moveaxis(core.levels[0], 0, -1), properties))
    assert list(table.obs_names) == [f"a_{i}" for i in expected["label"]]
    np.testing.assert_allclose(table.X[:, :5], expected.filter(like="intensity"), rtol=1e-6)
    np.testing.assert_allclose(table.X[:, 5:], expected[list(shape)], rtol=1e-5)
    np.testing.assert_allclose(table.obsm["spatial"], expected[["centroid-1", "centroid-0"]])
    np.testing.assert_array_equal(table.obs["area"], expected["area"])


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30), st.sampled_from(["u2", ">u2", "f2", "f4", "?"]))
def test_any_mask_and_pixel_type_give_scipys_means(seed, height, width, dtype):
    rng = np.random.default_rng(seed)
    mask = rng.choice([0, 1, 7, 2**31 + 5, 2**52], (height, width))
    mask[0, 0] = 7
    image = (rng.integers(0, 2, (2, height, width)) * rng.uniform(0, 65000, (2, height, width))).astype(dtype)
    table = measure_slides([Slide("a", ["x", "y"], [image], mask)], max_area=np.inf)
    ids = np.setdiff1d(mask, 0)
    assert list(table.obs["cell_id"]) == list(ids)
    np.testing.assert_allclose(table.X, [image[:, mask == i].mean(axis=1, dtype=float) for i in ids], rtol=1e-6)


def test_compartments_match_morphology_across_tiles(core, small_tiles):
    image, mask = core.levels[0][:2], core.mask
    nuclei = np.where((core.nuclei > 0) & (mask != 5), 9999 - core.nuclei, 0).astype(np.uint32)
    values = quantified(*(in_chunks(a, 100) for a in (image, mask, nuclei)), extras=EXTRAS, band_width=3).to_df()
    assert values.filter(like="nucleus").loc["a_5"].isna().all()
    for i in np.setdiff1d(mask[98:102], [0, 5]):
        cell = mask == i
        parts = {
            "nucleus": cell & (nuclei > 0),
            "rim": cell & ~ndimage.binary_erosion(cell, disk(3)),
            "ring": ndimage.binary_dilation(cell, disk(3)) & ~cell,
        }
        for name, pixels in parts.items():
            assert values.loc[f"a_{i}", f"M1 ({name})"] == pytest.approx(image[1][pixels].mean(), rel=1e-6)


def test_a_crop_gives_a_cell_the_values_it_has_in_the_whole_image(core):
    ys, xs = (slice(s.start - 2, s.stop + 2) for s in ndimage.find_objects(core.mask)[200])
    crop = core.levels[0][:, ys, xs], (core.mask * (core.mask == 201))[ys, xs], core.nuclei[ys, xs]
    whole = quantified(core.levels[0], core.mask, core.nuclei, extras=EXTRAS)
    np.testing.assert_allclose(quantified(*crop, extras=EXTRAS).X, whole["a_201"].X, rtol=1e-6)


def test_missing_pixels_reach_only_their_own_cell():
    image, mask = squares()
    image = np.where(mask == 0, np.nan, image).astype(np.float32)
    image[1, 4, 4] = np.nan
    assert np.argwhere(np.isnan(quantified(image, mask).X)).tolist() == [[0, 1]]


@pytest.mark.parametrize("method", ["percentile", "clahe"])
@pytest.mark.slow
def test_normalised_images_do_not_depend_on_tiles_or_gain(core, monkeypatch, method):
    whole = quantified(core.levels[0], core.mask, normalize_image=method)
    monkeypatch.setattr(measure, "_TILE_SIDE", 50)
    tiled = quantified(in_chunks(core.levels[0] * np.float32(4), 100), core.mask, normalize_image=method)
    np.testing.assert_allclose(tiled.X, whole.X, rtol=1e-5)
    assert json.loads(whole.uns["ff_quantify"])["normalize_image"] == method


def test_normalised_images_match_numpy_and_scikit_image(core):
    image, mask = core.levels[0][:1, 40:296, 40:296], core.mask[40:296, 40:296]
    scaled = np.clip(image[0] / np.percentile(image[image > 0], 99.9), 0, 1)
    expected = {"percentile": (scaled, 1e-6), "clahe": (equalize_adapthist(scaled, 128), 0.03)}
    for method, (plane, tolerance) in expected.items():
        table = quantified(image, mask, normalize_image=method)
        np.testing.assert_allclose(table.X[:, 0], ndimage.mean(plane, mask, table.obs["cell_id"]), atol=tolerance)


def test_channels_are_matched_by_name():
    image, mask = squares()
    slides = [Slide("a", ["x", "y", "z"], [image], mask), Slide("b", ["z", "x", "y"], [image[[2, 0, 1]]], mask)]
    values = ff.pp.quantify(build_spatialdata(slides), copy=True)["table"].X
    np.testing.assert_array_equal(values[:36], values[36:])

    sdata = build_spatialdata([*slides, Slide("c", ["z", "x"], [image[[2, 0]]], mask)])
    with pytest.raises(ValueError, match=r"'c' lacks the channels y.*markers="):
        ff.pp.quantify(sdata)
    assert not sdata.tables
    ff.pp.quantify(sdata, markers=["z", "x"])
    np.testing.assert_array_equal(sdata["table"].X, np.tile(values[:36, [2, 0]], (3, 1)))


@pytest.mark.filterwarnings("ignore:.*has no 0")
@pytest.mark.parametrize(("n", "keeps_a_zero"), [(3, False), (12, False), (12, True)])
def test_a_background_with_an_id_does_not_become_a_cell(n, keeps_a_zero):
    image, mask = squares(n)
    mask = np.where(mask == 0, 5000, mask)
    mask[0, 0] = 0 if keeps_a_zero else 5000
    with pytest.warns(UserWarning, match=r"5000.*background="):
        assert quantified(image, mask).n_obs == n * n
    assert quantified(image, mask, max_area=np.inf).n_obs == n * n + 1


def test_stroma_cut_into_pieces_is_flagged():
    image, mask = squares(12)
    mask = np.where(mask == 0, 1000 + np.arange(120)[:, None] // 10, mask)
    with pytest.warns(UserWarning, match="has no 0"):
        obs = quantified(image, mask).obs
    assert list(obs["ff_qc"] == "too large") == list(obs["cell_id"] >= 1000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mask: 255 * (mask > 0), "regions, not cells"),
        (np.ones_like, "regions, not cells"),
        (lambda mask: mask.astype(int) - 1, "negative ids"),
        (lambda mask: None, "has no mask"),
    ],
)
def test_what_is_no_mask_of_cells_is_refused(change, message):
    image, mask = squares()
    with pytest.raises(ValueError, match=message):
        quantified(image, change(mask))


def test_an_image_without_cells_is_passed_over():
    image, mask = squares()
    sdata = build_spatialdata([Slide(name, list("xyz"), [image], m) for name, m in (("a", 0 * mask), ("b", mask))])
    with pytest.warns(UserWarning, match="'a' has no cells"):
        ff.pp.quantify(sdata, extras=["rim", "shape"])
    assert set(sdata["table"].obs["image"]) == {"b"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extras": "nucleus"}, "nuclear mask"),
        ({"extras": ["cytoplasm"]}, "'rim'"),
        ({"band_width": 0}, "band_width"),
        ({"normalize_image": True}, "'clahe'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        quantified(*squares(), **options)


@pytest.mark.slow
def test_memory_follows_the_tile_and_not_the_file(tmp_path):
    image, mask = squares(40, 80, 100)
    mask[mask > 0] += 4_000_000_000
    for name, array in {"a.tif": image, "mask.tif": mask}.items():
        tifffile.imwrite(tmp_path / name, array, tile=(256, 256), photometric="minisblack")
    sdata = ff.io.read_images(tmp_path / "a.tif", masks=tmp_path / "mask.tif")
    ff.pp.quantify(sdata, markers=sdata["a"].c.values[0])  # compiles
    tracemalloc.start()
    ff.pp.quantify(sdata, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (image.nbytes + mask.nbytes) / 6
    np.testing.assert_allclose(sdata["table"].X[-1], image[:, -90:-10, -90:-10].mean(axis=(1, 2)), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("window", [np.s_[3:11, 5:14], np.s_[:16:2, 11:], np.s_[15:7:-1, :9], np.s_[:8, :18:2]])
def test_sums_of_a_view_equal_those_of_its_copy(window, dtype):
    rng = np.random.default_rng(0)
    plane, mask = rng.integers(1000, size=(16, 20)).astype(dtype)[window], rng.integers(4, size=(8, 9))
    regions = Regions(mask)
    np.testing.assert_array_equal(
        regions.sums([plane])[:, 0], ndimage.sum_labels(plane.astype(float), mask, regions.ids)
    )
