import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from image_files import NAMES, SHAPE, cell_mask, only_slide, pixels, write, write_ome, write_qptiff
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import fluoroforest as ff
from fluoroforest._imaging.lazy import windows
from fluoroforest._tissue.locate import open_slides

IMAGE = pixels()
LAYOUTS = {
    "contiguous": {},
    "big endian": {"byteorder": ">"},
    "bigtiff": {"bigtiff": True},
    "tiles": {"tile": (32, 16)},
    "compressed tiles": {"tile": (16, 32), "compression": "zlib", "predictor": True},
    "strips": {"rowsperstrip": 8, "compression": "lzw"},
    "one strip": {"compression": "zstd"},
    "planar samples": {"planarconfig": "separate", "tile": (32, 32)},
    "planar rows": {"planarconfig": "separate", "rowsperstrip": 9},
    "interleaved": {"planarconfig": "contig"},
    "interleaved tiles": {"planarconfig": "contig", "tile": (32, 32), "compression": "zlib"},
    "imagej": {"imagej": True},
    "imagej over 4 GB": {"imagej": True, "truncate": True},
}


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    for name, options in LAYOUTS.items():
        write(folder / f"{name}.tif", IMAGE.transpose(1, 2, 0) if "interleaved" in name else IMAGE, **options)
    return {name: slide.levels[0] for name, slide in open_slides(ff.io.read_images(folder)).items()}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(channels=st.lists(st.integers(0, 4), max_size=3) | st.slices(5), ys=st.slices(70), xs=st.slices(90))
def test_windows_equal_numpy_slices(arrays, layout, channels, ys, xs):
    assert_array_equal(arrays[layout][channels, ys, xs], IMAGE[channels, ys, xs], strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pickled_arrays_read_on_many_threads(arrays, layout):
    array = pickle.loads(pickle.dumps(arrays[layout]))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.stack(list(pool.map(lambda y: array[:, y], range(70))), axis=1), IMAGE)


def test_windows_follow_strips_and_tiles(arrays):
    assert {(xs.start, xs.stop, ys.start % 8) for ys, xs in windows(arrays["strips"], 32)} == {(0, 90, 0)}
    assert {(ys.start % 32, xs.start % 16) for ys, xs in windows(arrays["tiles"], 40)} == {(0, 0)}


def test_narrow_window_of_a_wide_uncompressed_file(tmp_path):
    image = pixels(shape=(6, 6000))
    slide = only_slide(ff.io.read_images(write(tmp_path / "wide.tif", image)))
    assert_array_equal(slide.read(slice(1, 5), slice(5000, 5020)), image[:, 1:5, 5000:5020])


def test_pyramidal_ome_keeps_levels_names_and_pixel_size(tmp_path):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3", "DAPI", "DAPI_2", "DAPI"]}}
    metadata |= {"PhysicalSizeX": 325, "PhysicalSizeXUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(IMAGE, tile=(32, 32), subifds=1, metadata=metadata)
        file.write(IMAGE[:, ::2, ::2], tile=(32, 32), subfiletype=1)
        file.write(np.zeros((20, 30, 3), np.uint8), metadata={"Name": "macro"})
    sdata = ff.io.read_images(tmp_path / "slide.ome.tif")
    slide = only_slide(sdata)
    assert (slide.name, slide.pixel_size) == ("slide", pytest.approx(0.325))
    assert slide.channels == ["DAPI", "CD3", "DAPI_3", "DAPI_2", "DAPI_4"]
    assert_array_equal(sdata["slide"]["scale1"]["image"], IMAGE[:, ::2, ::2])


def test_each_scene_is_a_sample(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(IMAGE, metadata={"axes": "CYX"})
        file.write(IMAGE[:, :40], metadata={"axes": "CYX"})
    slides = open_slides(ff.io.read_images(tmp_path / "slide.ome.tif"))
    assert {name: slide.shape for name, slide in slides.items()} == {"slide_1": SHAPE, "slide_2": (40, 90)}


def test_an_ome_tiff_that_spans_files_is_one_image(tmp_path):
    parts = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    for c in range(2):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            '<Image><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="90" SizeY="70" SizeC="2" SizeZ="1" SizeT="1">'
            f'<Channel Name="DAPI"/><Channel Name="CD3"/>{parts}</Pixels></Image></OME>'
        )
        write(tmp_path / f"c{c}.ome.tif", IMAGE[c], description=xml, metadata=None)
    slide = only_slide(ff.io.read_images(tmp_path))
    assert slide.channels == NAMES[:2]
    assert_array_equal(slide.levels[0], IMAGE[:2])
    (tmp_path / "c0.ome.tif").unlink()
    with pytest.raises(ValueError, match="claims"):
        ff.io.read_images(tmp_path)


def test_qptiff_is_named_by_biomarker(tmp_path):
    slide = only_slide(ff.io.read_images(write_qptiff(tmp_path / "scan.qptiff", IMAGE)))
    assert (slide.channels, slide.pixel_size) == (NAMES, 0.5)
    assert_array_equal(slide.levels[1], IMAGE[:, ::2, ::2])


def test_imagej_labels_name_slices_and_cycles_are_channels(tmp_path):
    metadata = {"axes": "ZYX", "Labels": NAMES, "unit": "micron"}
    slide = only_slide(
        ff.io.read_images(write(tmp_path / "a.tif", IMAGE, imagej=True, resolution=(4, 4), metadata=metadata))
    )
    assert (slide.channels, slide.pixel_size) == (NAMES, 0.25)
    cycles = write(tmp_path / "b.tif", IMAGE[:4].reshape(2, 2, *SHAPE), imagej=True, metadata={"axes": "TCYX"})
    assert_array_equal(only_slide(ff.io.read_images(cycles)).levels[0], IMAGE[:4])


def test_channels_saved_last_or_one_at_a_time(tmp_path):
    write(tmp_path / "last.tif", IMAGE.transpose(1, 2, 0))
    for plane in IMAGE:
        write(tmp_path / "appended.tif", plane, append=True)
    slides = open_slides(ff.io.read_images(tmp_path))
    for name in ("last", "appended"):
        assert_array_equal(slides[name].levels[0], IMAGE)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_with_its_own_labels(tmp_path, version):
    def store(path, array, names, more):
        group = zarr.open_group(path, mode="a", zarr_format=version)
        group.create_array("0", data=array, chunks=(*[1] * (array.ndim - 2), 32, 32))
        axes = [{"name": name, "unit": "micrometer"} for name in names]
        steps = [{"type": "scale", "scale": [*[1] * (array.ndim - 2), 0.4, 0.4]}]
        metadata = {"multiscales": [{"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}]}
        group.attrs.update(metadata | more if version == 2 else {"ome": metadata | more})

    path = tmp_path / "core.ome.zarr"
    store(path, IMAGE[None, :, None], "tczyx", {"omero": {"channels": [{"label": name} for name in NAMES]}})
    store(path / "labels" / "cells", cell_mask(), "yx", {})
    slide = pickle.loads(pickle.dumps(only_slide(ff.io.read_images(path))))
    assert (slide.name, slide.channels, slide.pixel_size) == ("core", NAMES, 0.4)
    assert_array_equal(slide.levels[0][[3, 1], 5:50], IMAGE[[3, 1], 5:50])
    assert_array_equal(slide.mask, cell_mask())
    store(tmp_path / "deep.zarr", np.stack([IMAGE, IMAGE], axis=1), "czyx", {})
    with pytest.raises(ValueError, match=r"deep\.zarr is a Z-stack"):
        ff.io.read_images(tmp_path / "deep.zarr")


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "u4", "i8", "u8", "f4", "f8"])
def test_masks_of_any_type(tmp_path, dtype):
    mask = only_slide(ff.io.read_images(IMAGE, masks=write(tmp_path / "m.tif", cell_mask(dtype)))).mask[:]
    assert mask.dtype.kind in "iu"
    assert_array_equal(mask, cell_mask())


def test_png_and_npy_masks(tmp_path):
    (tmp_path / "m.png").write_bytes(imagecodecs.png_encode(cell_mask() * 1000))
    np.save(tmp_path / "m.npy", cell_mask() * 1000)
    for name in ("m.png", "m.npy"):
        assert_array_equal(only_slide(ff.io.read_images(IMAGE, masks=tmp_path / name)).mask, cell_mask() * 1000)


@pytest.mark.parametrize("background", [-1, 65535])
def test_another_background(background):
    mask = np.where(cell_mask() == 0, background, cell_mask(int))
    assert_array_equal(only_slide(ff.io.read_images(IMAGE, masks=mask, background=background)).mask, cell_mask())


def test_a_page_of_a_mask_can_be_chosen(tmp_path):
    path = write(tmp_path / "m.tif", np.stack([cell_mask() * 0, cell_mask()]))
    assert_array_equal(only_slide(ff.io.read_images(IMAGE, masks=path, mask_page=1)).mask, cell_mask())


@pytest.mark.parametrize(
    ("mask", "options", "cause"),
    [
        (cell_mask()[:-1], {}, r"has shape \(69, 90\).*\(70, 90\)"),
        (cell_mask().T, {}, "swapped"),
        (np.zeros((*SHAPE, 3), np.uint8), {"photometric": "rgb"}, "RGB"),
        (cell_mask(np.float32) / 13, {}, "probability map"),
        (np.where(cell_mask() > 0, 1, np.nan), {}, "holds nan"),
        (pixels(dtype=np.uint8)[0], {}, "probability map"),
        (gaussian_filter((cell_mask() > 0) * 255.0, 2).astype(np.uint8), {}, "probability map"),
        (gaussian_filter((cell_mask() > 0) * 65535.0, 3).astype(np.uint16), {}, "probability map"),
        ((cell_mask() > 0).astype(np.uint8) * 255, {}, "binary mask"),
        (IMAGE, {}, "5 planes"),
        (-cell_mask(np.int16), {}, "negative"),
    ],
)
def test_what_is_no_mask_is_refused(tmp_path, mask, options, cause):
    with pytest.raises(ValueError, match=cause) as error:
        ff.io.read_images(IMAGE, masks=write(tmp_path / "wrong.tif", mask, **options))
    assert "wrong.tif" in str(error.value)


@pytest.mark.parametrize("options", [{}, {"metadata": None, "compression": "zlib"}, {"ome": True}, {"imagej": True}])
@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.97])
def test_truncated_files_are_refused(tmp_path, options, share):
    path = write(tmp_path / "cut.tif", IMAGE, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"cut\.tif.*(truncated|claims)"):
        ff.io.read_images(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_header_that_claims_more_pixels_is_refused(tmp_path, compression):
    path = write(tmp_path / "huge.tif", IMAGE[0], metadata=None, compression=compression)
    content = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            struct.pack_into("<I", content, file.pages[0].tags[tag].valueoffset, 2_000_000)
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"huge\.tif.*claims"):
        ff.io.read_images(path)


@pytest.mark.parametrize(
    ("options", "true", "false"),
    [
        ({"ome": True, "metadata": {"axes": "CYX"}}, 'SizeC="5"', 'SizeC="1900000000"'),
        ({"ome": True, "metadata": {"axes": "CYX"}}, 'SizeX="90"', 'SizeX="9000"'),
        ({"imagej": True}, "=5", "=9"),
        ({}, "[5,", "[9,"),
    ],
)
def test_a_description_that_claims_more_is_refused(tmp_path, options, true, false):
    path = write(tmp_path / "short.tif", IMAGE, **options)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(true, false))
    with pytest.raises(ValueError, match=r"short\.tif.*(claims|damaged)"):
        ff.io.read_images(path)


def test_z_stacks_are_refused_unless_their_planes_are_named(tmp_path):
    deep = write(tmp_path / "deep.ome.tif", np.stack([IMAGE, IMAGE]), metadata={"axes": "ZCYX"})
    with pytest.raises(ValueError, match=r"deep\.ome\.tif is a Z-stack"):
        ff.io.read_images(deep, channels=NAMES)
    slices = write(tmp_path / "slices.tif", IMAGE, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(ValueError, match=r"slices\.tif is a Z-stack"):
        ff.io.read_images(slices)
    assert only_slide(ff.io.read_images(slices, channels=NAMES)).channels == NAMES


def test_pixels_are_read_only_when_asked_for_and_damage_is_named(tmp_path):
    path = write_ome(tmp_path / "bad.ome.tif", IMAGE, tile=(32, 32), compression="zlib")
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        raw.seek(file.pages[2].dataoffsets[0])
        raw.write(bytes(40))
    slide = only_slide(ff.io.read_images(path))
    assert_array_equal(slide.levels[0][:, 32:], IMAGE[:, 32:])
    with pytest.raises(ValueError, match=r"bad\.ome\.tif is damaged"):
        slide.levels[0][2]


def test_a_file_replaced_while_open_is_not_misread(tmp_path):
    slide = only_slide(ff.io.read_images(write(tmp_path / "a.tif", IMAGE)))
    write(tmp_path / "a.tif", pixels(1), compression="zlib")
    with pytest.raises(ValueError, match="changed since it was opened"):
        slide.levels[0][0]
