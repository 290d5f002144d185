import pickle

import numpy as np
import pandas as pd
import pytest
from image_files import NAMES, cell_mask, means, only_slide, pixels, write
from instrument_files import write_czi, write_imc_text, write_lif, write_macsima, write_mcd, write_nd2
from numpy.testing import assert_allclose, assert_array_equal

import fluoroforest as ff
from fluoroforest._tissue.locate import open_slides

WRITERS = {
    "mcd": lambda path, images: write_mcd(path, dict(enumerate(images, 1))),
    "txt": lambda path, images: write_imc_text(path, images[0]),
    "czi": write_czi,
    "lif": write_lif,
    "nd2": write_nd2,
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_an_instruments_file_is_measured_and_found_again_by_its_saved_table(tmp_path, kind):
    path = WRITERS[kind](tmp_path / f"scan.{kind}", [pixels()])
    sdata = ff.io.read_images(path, masks=cell_mask())
    slide = only_slide(sdata)
    assert (slide.name, slide.channels) == ("scan_001" if kind == "mcd" else "scan", NAMES)
    assert slide.pixel_size == (None if kind == "txt" else pytest.approx(0.5))
    ff.pp.quantify(sdata)
    assert_allclose(sdata["table"].X, means(pixels(), cell_mask()), rtol=1e-6)
    ff.io.write(sdata, tmp_path / "cells.h5ad")
    again = pickle.loads(pickle.dumps(only_slide(ff.io.read_table(tmp_path / "cells.h5ad"))))
    assert_array_equal(again.read(slice(9, 40), slice(45, 60), [3, 1]), pixels()[[3, 1], 9:40, 45:60])


@pytest.mark.parametrize("kind", ["mcd", "czi", "lif"])
def test_each_scene_is_a_sample(tmp_path, kind):
    images = [pixels(0), pixels(1, shape=(40, 60))]
    WRITERS[kind](tmp_path / f"scan.{kind}", images)
    for slide, image in zip(open_slides(ff.io.read_images(tmp_path)).values(), images, strict=True):
        assert_array_equal(slide.levels[0], image)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, kind):
    path = WRITERS[kind](tmp_path / f"scan.{kind}", [pixels()])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(ValueError, match=rf"scan\.{kind} is damaged, truncated"):
        ff.pp.quantify(ff.io.read_images(path, masks=cell_mask()))


def test_a_z_stack_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"Z-stack.*Z = 2"):
        ff.io.read_images(write_czi(tmp_path / "scan.czi", [pixels()], depth=2))


def test_raw_imc_takes_steinbocks_names_and_panel_and_passes_over_its_text_copies(tmp_path):
    write_mcd(tmp_path / "run.mcd", {1: pixels(0), 2: pixels(1), 4: pixels(2)}, held={2: 0, 4: 90 * 30})
    write_imc_text(tmp_path / "run_ROI_001_1.txt", pixels(0))
    (tmp_path / "notes.txt").write_text("Stained on Monday")
    panel = pd.DataFrame({"channel": ["Dy162", "Ir191", "Nd148"], "name": ["T8", "DNA", "CK"], "keep": [1, 1, 0]})
    with pytest.warns(UserWarning, match="no pixels.*: 2"), pytest.warns(UserWarning, match="stopped early.*: 4"):
        slides = open_slides(ff.io.read_images(tmp_path, channels=panel))
    assert {name: slide.channels for name, slide in slides.items()} == {
        "run_001": ["DNA", "T8"],
        "run_004": ["DNA", "T8"],
    }
    assert_array_equal(slides["run_004"].levels[0], pixels(2)[[0, 2]] * (np.arange(70) < 30)[:, None])
    with pytest.raises(ValueError, match="keeps Yb176"):
        ff.io.read_images(tmp_path / "run_ROI_001_1.txt", channels=panel.replace("Dy162", "Yb176"))


def test_an_imc_channel_with_no_label_is_named_by_its_metal(tmp_path):
    path = write_imc_text(tmp_path / "roi.txt", pixels(), ["", *NAMES[1:]])
    assert only_slide(ff.io.read_images(path)).channels == ["Ir191", *NAMES[1:]]


def test_imc_text_below_a_title_is_refused_for_that(tmp_path):
    path = write_imc_text(tmp_path / "roi.txt", pixels())
    path.write_bytes(b"Exported on Monday\n\n" + path.read_bytes())
    with pytest.raises(ValueError, match=r"above its header.*line 3"):
        ff.io.read_images(path)


def test_a_public_mcd_equals_the_instruments_own_text(public_data):
    folder = public_data / "images" / "raw_imc"
    raw, texts = (open_slides(ff.io.read_images(given)) for given in (folder, sorted(folder.glob("*.txt"))))
    assert len(raw) == 3
    for slide, text in zip(raw.values(), texts.values(), strict=True):
        assert slide.channels == text.channels
        assert_allclose(slide.levels[0], text.levels[0], atol=1e-3)


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("ROI{roi}", ["ROI1", "ROI2"]),
        ("R1/A1/ROI{roi}/Cycle{cycle}", ["ROI1", "ROI2"]),
        ("Cycle{cycle}", ["R-01_W-A-1_ROI-01", "R-01_W-A-1_ROI-02"]),
        (".", ["R-01_W-A-1_ROI-01", "R-01_W-A-1_ROI-02"]),
        ("run{roi}/ROI1/Cycle{cycle}", ["run1_ROI1", "run2_ROI1"]),
    ],
)
def test_macsima_regions_are_samples_however_their_cycles_are_sorted(tmp_path, layout, names):
    scans = [("DAPI", 0, "DAPI", "S"), ("HLA-DR", 1, "APC", "S"), ("CD8a", 1, "PE", "S"), ("CD3", 2, "PE", "B")]
    for roi in (1, 2):
        for plane, (antigen, cycle, dye, scan) in zip(pixels(roi), [*scans, ("CD3", 2, "PE", "S")], strict=True):
            folder = tmp_path / "img" / layout.format(roi=roi, cycle=cycle)
            write_macsima(folder, plane, antigen, cycle, dye, 1 if "run" in layout else roi, scan)
    sdata = ff.io.read_images(tmp_path / "img", masks=dict.fromkeys(names, cell_mask()))
    ff.pp.quantify(sdata)
    table = sdata["table"]
    assert table.var["ff_feature"].to_dict() == {"DAPI": 1, "HLA-DR": 1, "CD8a": 1, "CD3_background": 0, "CD3": 1}
    assert list(table.obs["image"].unique()) == names
    assert_allclose(table.X, np.vstack([means(pixels(roi), cell_mask()) for roi in (1, 2)]), rtol=1e-6)


def test_macsima_cycles_that_drifted_are_laid_on_each_other(tmp_path):
    image, mask = pixels()[:2], cell_mask()
    write_macsima(tmp_path, image[0, 2:, 1:], "DAPI", 0, "DAPI", corner=(12, 11))
    write_macsima(tmp_path, image[1, :-1, :-3], "CD3", corner=(10, 10))
    for seen in (mask, mask[2:, 1:], mask[2:-1, 1:-3]):
        with pytest.warns(UserWarning, match="padded with 0"):
            sdata = ff.io.read_images(tmp_path, masks=seen)
        ff.pp.quantify(sdata)
        assert_allclose(sdata["table"].X, means(image, mask), rtol=1e-6)


def test_macsimas_raw_tiles_are_refused(tmp_path):
    for field in (1, 2):
        write(tmp_path / f"CYC-001_SCN-001_ST-S_R-01_W-B01_ROI-001_F-00{field}_A-CD3_C-_D-PE_EXP-17.tif", pixels()[0])
    with pytest.raises(ValueError, match="raw tiles"):
        ff.io.read_images(tmp_path)
