# ruff: noqa: C408
import numpy as np
import pytest
from image_files import NAMES, cell_mask, only_slide, pixels, write, write_ome
from numpy.testing import assert_array_equal

import fluoroforest as ff
from fluoroforest._tissue.locate import open_slides
from fluoroforest._utils.names import pair_by_name

IMAGE = pixels()


def planes(slide):
    """Which plane of IMAGE each channel is."""
    found = zip(slide.channels, slide.levels[0][:], strict=True)
    return {name: next(i for i in range(5) if (plane == IMAGE[i]).all()) for name, plane in found}


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["core1", "core10", "core11"], ["core1_mask.tif", "core10_mask.tif", "core11_mask.tif"]),
        (["a", "a_b"], ["a_cp_masks.png", "a_b_cp_masks.png"]),
        (["ROI 1", "ROI 2"], ["roi_1_ilastik_s2_Object Identities.tif", "roi_2_ilastik_s2_Object Identities.tif"]),
        (["s1_full", "s2_full"], ["segmentationmask_s1.tiff", "segmentationmask_s2.tiff"]),
        (["scan_A", "scan_B"], ["scan_A.qptiff - resolution #1", "scan_B.qptiff - resolution #1"]),
    ],
)
def test_names_pair(images, masks):
    assert pair_by_name(images, masks[::-1]) == dict(zip(images, masks, strict=True))


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["core1"], ["core10.tif", "core11.tif"]),
        (["core_1"], ["core_1_2.tif", "other.tif"]),
        (["core1"], ["core1_v1.tif", "core1_v2.tif"]),
        (["p1_left", "p1_right"], ["p1_mask.tif"]),
        (["p1_roi_1"], ["p2_roi_1.tif", "1.tif"]),
    ],
)
def test_doubtful_names_do_not_pair(images, masks):
    assert pair_by_name(images, masks) == {}


def test_folders_of_channel_files_with_cell_and_nuclear_masks(tmp_path):
    for number, sample in enumerate(["fov1", "fov10"], 1):
        for name, plane in zip(NAMES, IMAGE, strict=True):
            write(tmp_path / "images" / sample / "TIFs" / f"{name}.tiff", plane)
        (tmp_path / "images" / sample / "TIFs" / "._CD3.tiff").write_bytes(b"left by macOS")
        write(tmp_path / "masks" / f"{sample}_whole_cell.tiff", cell_mask() * number)
        write(tmp_path / "masks" / f"{sample}_nuclear.tiff", cell_mask() * 7)
    slides = open_slides(ff.io.read_images(tmp_path / "images", masks=tmp_path / "masks"))
    assert planes(slides["fov10"]) == {name: i for i, name in enumerate(NAMES)}
    assert_array_equal(slides["fov10"].mask, cell_mask() * 2)
    assert_array_equal(slides["fov1"].nuclei, cell_mask() * 7)


def test_numbered_channel_files_are_in_the_order_of_their_numbers(tmp_path):
    for number, plane in zip([1, 2, 9, 10, 11], IMAGE, strict=True):
        write(tmp_path / f"ch{number}.tif", plane)
    assert planes(only_slide(ff.io.read_images(tmp_path, channels=NAMES))) == {n: i for i, n in enumerate(NAMES)}


def test_a_list_finds_channel_files_by_the_marker_in_their_names(tmp_path):
    for name, plane in zip(["DNA1_Ir191", "CD45_RO_Er170", "CD45_Sm152", "Ki-67_Er168"], IMAGE, strict=False):
        write(tmp_path / f"{name}.tiff", plane)
    slide = only_slide(ff.io.read_images(tmp_path, channels=["DNA1", "CD45RO", "CD45", "Ki67"]))
    assert planes(slide) == dict(DNA1=0, CD45RO=1, CD45=2, Ki67=3)
    with pytest.raises(ValueError, match="'CD45RO' to another channel"):
        ff.io.read_images(tmp_path, channels=["Iridium", "CD45", "CD45RO", "Ki67"])


def test_a_panel_may_number_the_stain_that_a_file_repeats(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", IMAGE, ["DAPI", "Cy3", "DAPI", "Cy3", "DAPI"])
    names = ["DAPI", "CD3", "DNA2", "CD8", "DNA3"]
    assert only_slide(ff.io.read_images(path, channels=names)).channels == names


def test_samples_keep_their_names_out_of_their_channels_and_take_them_from_above_tifs(tmp_path):
    samples = ["Point1", "Point2"]
    for number, sample in enumerate(samples, 1):
        for name, plane in zip(NAMES, IMAGE, strict=True):
            write(tmp_path / sample / "TIFs" / f"{sample}_{name}.tif", plane)
        write(tmp_path / sample / "labels.tif", cell_mask() * number)
    masks = [tmp_path / sample / "labels.tif" for sample in samples[::-1]]
    slides = open_slides(ff.io.read_images([tmp_path / sample / "TIFs" for sample in samples], masks=masks))
    assert {name: slide.mask[:].max() for name, slide in slides.items()} == {"Point1": 12, "Point2": 24}
    assert planes(slides["Point1"]) == planes(slides["Point2"]) == {name: i for i, name in enumerate(NAMES)}


@pytest.mark.parametrize("kind", ["", "Ring"])
def test_the_folders_of_mcmicro(tmp_path, kind):
    for core in (1, 2, 10):
        write_ome(tmp_path / "dearray" / f"{core}.ome.tif", IMAGE)
        for part, factor in dict(cell=core, nuclei=20 + core, cyto=40).items():
            write(tmp_path / "segmentation" / f"unmicst-{core}" / f"{part}{kind}.ome.tif", cell_mask() * factor)
    slides = open_slides(ff.io.read_images(tmp_path / "dearray", masks=tmp_path / "segmentation"))
    found = {name: (slide.mask[:].max() // 12, slide.nuclei[:].max() // 12) for name, slide in slides.items()}
    assert found == {"1": (1, 21), "2": (2, 22), "10": (10, 30)}


def test_a_mask_as_mesmer_returns_it():
    assert_array_equal(only_slide(ff.io.read_images(IMAGE, masks=cell_mask()[None, ..., None])).mask, cell_mask())


def test_a_mask_among_the_channel_files_is_no_channel(tmp_path):
    for name, plane in zip(NAMES, IMAGE, strict=True):
        write(tmp_path / f"{name}.tif", plane)
    write(tmp_path / "SegmentationInterior.tif", cell_mask())
    slide = only_slide(ff.io.read_images(tmp_path, masks=write(tmp_path / "objects.tif", cell_mask())))
    assert sorted(slide.channels) == sorted(NAMES)


def test_images_and_masks_may_share_a_folder(tmp_path):
    for number, name in enumerate("ab", 1):
        write(tmp_path / f"{name}.tif", IMAGE)
        write(tmp_path / f"{name}_mask.tif", cell_mask() * number)
    slides = open_slides(ff.io.read_images(tmp_path, masks=tmp_path))
    assert {name: slide.mask[:].max() for name, slide in slides.items()} == {"a": 12, "b": 24}


def test_previews_are_no_samples_but_a_sample_may_be_called_seg(tmp_path):
    for name in ("liver_seg_4", "lung"):
        write(tmp_path / f"{name}.tif", IMAGE)
    write(tmp_path / "lung_composite.tif", np.zeros((70, 90, 3), np.uint8), photometric="rgb")
    write(tmp_path / "lung_binary_seg_maps.tif", IMAGE[:2])
    assert list(ff.io.read_images(tmp_path).images) == ["liver_seg_4", "lung"]


def test_ambiguous_masks_list_both_sides(tmp_path):
    masks = [write(tmp_path / f"{name}.tif", cell_mask()) for name in ("first", "second")]
    with pytest.raises(ValueError, match=r"left, right.*first\.tif, second\.tif"):
        ff.io.read_images({"left": IMAGE, "right": IMAGE}, masks=masks)


def test_missing_and_unreadable_input(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ff.io.read_images(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no images"):
        ff.io.read_images(tmp_path)
    (tmp_path / "scan.ims").write_bytes(b"ZISRAW")
    with pytest.raises(ValueError, match="Convert it"):
        ff.io.read_images(tmp_path / "scan.ims")
    (tmp_path / "cells.h5ad").touch()
    with pytest.raises(ValueError, match="is a table"):
        ff.io.read_images(tmp_path / "cells.h5ad")
    with pytest.raises(TypeError, match="not int"):
        ff.io.read_images(3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nb\nc\nd\ne\n", dict(a=0, b=1, c=2, d=3, e=4)),
        ("marker_name\na\nb\na\nNa\ne\n", dict(a=0, b=1, a_2=2, Na=3, e=4)),
        ("channel,name,keep\nM1,a,1\nM2,b,0\nM3,,1\nM4,d,1\nM5,e,0\n", dict(a=0, M3=2, d=3)),
        ("channel,name,keep\nM1,a,1\nM2,x,0\nM3,b,1\nM4,c,1\nM5,d,1\nM6,e,1\n", dict(a=0, b=1, c=2, d=3, e=4)),
        ("Channel Number;Marker Name;Remove\n2;b;\n1;a;TRUE\n3;c;\n4;d;TRUE\n5;e;\n", dict(b=1, c=2, e=4)),
        (
            "Metal Tag,Target,full\nYb172,e,1\nPr141,b,1\nSm147,c,1\nEu153,d,1\nAg107,a,1\n",
            dict(a=0, b=1, c=2, d=3, e=4),
        ),
    ],
)
def test_panels(tmp_path, text, expected):
    (tmp_path / "panel.csv").write_text(text)
    assert planes(only_slide(ff.io.read_images(IMAGE, channels=tmp_path / "panel.csv"))) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\na\nb\n", "has 2 channels, but .* has 5"),
        ("cycle,dye\n1,a\n1,b\n", "no column with channel names"),
        ("name,keep\na,1\nb,perhaps\n", "'perhaps'"),
        ("name,keep\n" + "a,0\n" * 5, "keeps none"),
    ],
)
def test_bad_panels(tmp_path, text, cause):
    (tmp_path / "panel.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"panel\.csv.*{cause}"):
        ff.io.read_images(IMAGE, channels=tmp_path / "panel.csv")


def test_a_panel_never_swaps_the_names_that_a_file_has(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", IMAGE)
    assert planes(only_slide(ff.io.read_images(path, channels=NAMES[::-1]))) == {n: i for i, n in enumerate(NAMES)}
    with pytest.raises(ValueError, match="'CD8' to another channel"):
        ff.io.read_images(path, channels=["Hoechst", "CD8", "CD3", "PanCK", "CD68"])
    renamed = only_slide(ff.io.read_images(path, channels={"CD3": "CD8", "CD8": "CD3"}))
    assert renamed.channels == ["DAPI", "CD8", "CD3", "PanCK", "CD68"]


def test_a_panel_finds_channel_files_by_their_metal(tmp_path):
    for name, plane in zip(["x_Sm149", "a_Dy161", "m_Er170"], IMAGE, strict=False):
        write(tmp_path / "roi" / f"{name}.tiff", plane)
    (tmp_path / "panel.csv").write_text("channel,name\nSm149,CD11b\nDy161,CD20\nEr170,CD3\n")
    slide = only_slide(ff.io.read_images(tmp_path / "roi", channels=tmp_path / "panel.csv"))
    assert planes(slide) == {"CD11b": 0, "CD20": 1, "CD3": 2}


def test_one_list_of_names_is_refused_for_samples_with_different_channels(tmp_path):
    write_ome(tmp_path / "a.ome.tif", IMAGE)
    write_ome(tmp_path / "b.ome.tif", IMAGE, ["DAPI", "CD8", "PanCK", "CD68", "FOXP3"])
    with pytest.raises(ValueError, match=r"'x' in .*a\.ome\.tif and 'w' in .*b\.ome\.tif"):
        ff.io.read_images(tmp_path, channels=list("vwxyz"))


@pytest.mark.parametrize("spelled", [str, str.lower])
def test_samples_whose_channels_differ_in_order_are_matched_by_name(tmp_path, spelled):
    order = [2, 0, 4, 1, 3]
    write_ome(tmp_path / "a.ome.tif", IMAGE)
    write_ome(tmp_path / "b.ome.tif", IMAGE[order], [spelled(NAMES[i]) for i in order])
    assert planes(open_slides(ff.io.read_images(tmp_path))["b"]) == {name: i for i, name in enumerate(NAMES)}
    slides = open_slides(ff.io.read_images(tmp_path, channels=list("vwxyz")))
    assert planes(slides["a"]) == planes(slides["b"]) == dict(v=0, w=1, x=2, y=3, z=4)
