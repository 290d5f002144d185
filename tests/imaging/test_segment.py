import numpy as np
import pytest
from cell_images import as_sdata, f1, in_chunks, same_cells, segmented, squares
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.segmentation import expand_labels

import fluoroforest as ff
from fluoroforest._imaging.segment import segmenter, stitch
from fluoroforest._imaging.segment.nuclear_channels import guess_nuclear


@pytest.mark.parametrize(("zoom", "gain"), [(1, 1), (2.5, 1e-5)])
def test_the_watershed_finds_nuclei_at_any_scale_and_brightness(core, zoom, gain):
    stain = ndimage.zoom(core.levels[0][0] * gain, zoom, order=1)
    assert f1(ndimage.zoom(core.nuclei, zoom, order=0), segmented(stain[None])) > 0.9


@pytest.mark.parametrize("radius", [5, 8, 14])
def test_saturated_nuclei_that_touch_are_split(radius):
    y, x = np.mgrid[: 16 * radius, : 16 * radius] / radius % 8
    pairs = (np.hypot(y - 3, x - 2) < 1) | (np.hypot(y - 3, x - 3.75) < 1)
    assert segmented(255 * pairs[None].astype(np.uint8)).max() == 8


def test_tiles_give_the_cells_of_the_whole_image_and_none_on_bare_glass(core):
    stain = np.pad(core.levels[0][:1], [(0, 0), (0, 0), (0, 300)])
    stain = stain + np.random.default_rng(0).normal(500, 100, stain.shape)
    tiled = segmented(in_chunks(stain, 150), tile_size=110)
    assert same_cells(tiled, segmented(stain))
    assert list(np.unique(tiled)) == list(range(tiled.max() + 1))
    assert not tiled[:, -280:].any()


@given(st.integers(48, 150), st.integers(0, 200))
def test_a_function_s_cells_are_neither_cut_nor_doubled(core, tile_size, corner):
    mask = core.mask[corner : corner + 130, corner : corner + 110]
    assert same_cells(segmented(mask[None], lambda ids: ids, tile_size=tile_size, overlap=40), mask)


def test_tiles_that_disagree_still_give_each_cell_once(core):
    rng = np.random.default_rng(0)
    found = segmented(
        core.mask[None], lambda ids: ndimage.shift(ids, rng.integers(-1, 2, 2), order=0, mode="nearest"), tile_size=90
    )
    assert found.max() == core.mask.max()
    assert f1(core.mask, found) > 0.98


def test_an_object_too_large_for_the_overlap_is_reported_and_not_cut():
    image = np.zeros((1, 200, 200), np.uint8)
    image[0, 60:140, 60:140] = 1
    with pytest.warns(UserWarning, match="overlap="):
        assert not segmented(image, lambda tile: tile > 0, tile_size=100, overlap=10).any()
    assert same_cells(segmented(image, lambda tile: tile > 0, tile_size=100, overlap=50), image[0])


def test_expansion_matches_scikit_image_across_tiles(core, monkeypatch):
    monkeypatch.setattr(stitch, "_GROWING_TILE", 100)
    sdata = as_sdata(core.levels[0])
    ff.pp.segment(sdata, expand=3)
    np.testing.assert_array_equal(sdata["a_cells"], expand_labels(sdata["a_nuclei"].to_numpy(), 3))
    ff.pp.quantify(sdata, extras="nucleus")
    means = sdata["table"].to_df()
    assert (means["DAPI (nucleus)"] > means["DAPI"]).mean() > 0.99


@pytest.mark.parametrize("method", ["watershed", "stardist", "cellpose"])
def test_by_default_nuclei_grow_to_take_in_a_membrane_marker(monkeypatch, method):
    monkeypatch.setattr(segmenter, "Network", lambda *_: lambda stains: stains[0] > 0.5)
    y, x = np.mgrid[:160, :160] % 40
    distance = np.hypot(y - 20, x - 20)
    sdata = as_sdata(200 * np.array([distance < 8, (distance > 9) & (distance < 11)], np.uint8))
    ff.pp.segment(sdata, method)
    ff.pp.quantify(sdata, extras="nucleus")
    means = sdata["table"].to_df()
    assert len(means) == 16
    assert (means["M1"] > 40).all()
    assert (means["M1 (nucleus)"] == 0).all()
    assert 3 < sdata.attrs["ff_segment"]["a"]["expand"] < 6


def test_a_function_s_cells_do_not_grow_unasked():
    image, mask = squares()
    assert same_cells(segmented(image, lambda _: mask, expand=None), mask)


def test_cells_meet_at_the_membrane_and_not_halfway():
    image = np.zeros((2, 40, 60), np.uint8)
    image[0, 17:23, 17:23] = image[0, 17:23, 37:43] = image[1, :, 26] = 200
    found = segmented(image, lambda stains: stains[0] > 0, membrane="M1", expand=14)
    assert (found[20, 25], found[20, 28]) == (1, 2)


@pytest.mark.parametrize("rate", [0.1, 50])
def test_counting_noise_alone_gives_next_to_no_cells(rate):
    assert segmented(np.random.default_rng(0).poisson(rate, (1, 300, 300))).max() <= 10


def test_a_blank_image_has_no_cells():
    assert not segmented(np.full((1, 50, 2), 7, np.uint16), expand=2).any()


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        (["CD3", "HH3", "DAPI-01", "DAPI-02"], "DAPI-01"),
        (["CD3_Er170", "HistoneH3_Yb176", "DNA1_Ir191"], "DNA1_Ir191"),
        (["pHH3", "Phospho-Histone H3", "DNA-PK", "Histone H3"], "Histone H3"),
        (["CD4", "HOECHST1"], "HOECHST1"),
        (["CD4", "H3K27Ac"], None),
    ],
)
def test_the_nuclear_stain_is_guessed(channels, expected):
    assert guess_nuclear(channels) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mesmer"}, "'cellpose'"),
        ({"nuclear": "Hoechst"}, "no channel Hoechst.*DAPI"),
        ({"images": "b"}, "'a'"),
        ({"diameter": 0}, "diameter"),
        ({"model": "cpsam"}, "Name the method"),
        ({"method": lambda image: image[1:]}, "shape"),
        ({"method": lambda image: (image, None)}, "tuple"),
        ({"method": lambda image: image / 1000}, "probabilities"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(options, message):
    image, mask = squares()
    sdata = as_sdata(image, mask)
    ff.pp.quantify(sdata)
    with pytest.raises(ValueError, match=message):
        ff.pp.segment(sdata, **options)
    np.testing.assert_array_equal(sdata["a_cells"], mask)
    assert sdata["table"].n_obs == 36


class TestSegmentingAgain:
    @pytest.fixture
    def sdata(self):
        return ff.datasets.tissue(120, n_samples=2, n_markers=3)

    def test_annotations_go_only_on_request_and_only_for_the_images_segmented(self, sdata):
        ff.pp.add_labels(sdata, {"core1_5": "Treg"})
        with pytest.raises(ValueError, match=r"cell_type.*overwrite=True"):
            ff.pp.segment(sdata, images="core2")
        ff.pp.segment(sdata, images="core2", overwrite=True)
        assert set(sdata["table"].obs["image"]) == {"core1"}
        ff.pp.quantify(sdata)
        obs = sdata["table"].obs
        assert obs["ff_label"].dropna().to_dict() == {"core1_5": "Treg"}
        assert list(obs["cell_type"].isna()) == list(obs["image"] == "core2")

    def test_labels_block_it_and_the_way_out_keeps_them_on_their_cells(self, sdata):
        labelled = sdata["table"].obs["cell_type"].iloc[::7]
        ff.pp.add_labels(sdata, labelled)
        with pytest.raises(ValueError, match=r"18 labelled.*by='position'"):
            ff.pp.segment(sdata, overwrite=True)
        old = sdata.tables.pop("table")
        ff.pp.segment(sdata, expand=3)
        ff.pp.quantify(sdata)
        ff.pp.add_labels(sdata, old, by="position")
        new = sdata["table"][sdata["table"].obs["ff_label"].notna()]
        assert new.n_obs == len(labelled)
        for (x, y), image, label in zip(new.obsm["spatial"], new.obs["image"], new.obs["ff_label"], strict=True):
            same_image = old[old.obs["image"] == image]
            assert same_image.obs["ff_label"].iloc[np.hypot(*(same_image.obsm["spatial"] - [x, y]).T).argmin()] == label

    def test_a_plain_table_needs_no_permission(self, sdata):
        del sdata["table"].obs["cell_type"]
        ff.pp.segment(sdata, expand=0)
        assert not sdata.tables
        assert "core1_nuclei" not in sdata.labels
