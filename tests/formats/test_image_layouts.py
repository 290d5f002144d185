"""Files and folders that hold more, or less, than one image with its mask."""

import json
import re

import numpy as np
import pytest
import tifffile
import zarr
from image_files import NAMES, SHAPE, cell_mask, means, only_slide, pixels, write, write_ome
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fluoroforest as ff
from fluoroforest._tissue.locate import open_slides


def ome(*images, more=""):
    pixels = "".join(
        f'<Image ID="Image:{i}"><Pixels DimensionOrder="XYCZT" {image}</Pixels></Image>'
        for i, image in enumerate(images)
    )
    return f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{pixels}{more}</OME>'


def sizes(c=1, z=1, t=1):
    return f'Type="uint16" SizeX="90" SizeY="70" SizeC="{c}" SizeZ="{z}" SizeT="{t}">'


CHANNELS = "".join(f'<Channel Name="{name}"/>' for name in NAMES)


def write_ngff(path, image, names=(), **about):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array(
        "0", data=image[None, :, None], chunks=(1, 1, 1, 32, 32), chunk_key_encoding={"name": "v2", "separator": "/"}
    )
    group.attrs["multiscales"] = [{"datasets": [{"path": "0"}], **about}]
    group.attrs["omero"] = {"channels": [{"label": name} for name in names]}
    return path


def check_measured_and_found_again(sdata, tmp_path, image=None):
    image = pixels() if image is None else image
    ff.pp.quantify(sdata)
    assert_allclose(sdata["table"].X, means(image, cell_mask()), rtol=1e-6)
    ff.io.write(sdata, tmp_path / "cells.h5ad")
    again = only_slide(ff.io.read_table(tmp_path / "cells.h5ad"))
    assert_array_equal(again.levels[0], image)
    assert_array_equal(again.mask, only_slide(sdata).mask)


@pytest.mark.parametrize("axis", ["t", "z"])
def test_planes_saved_as_time_or_depth_are_channels_if_their_pages_have_names(tmp_path, axis):
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff", ome=False) as file:
        for plane, name in zip(pixels(), NAMES, strict=True):
            header = ome(f"{sizes(**{axis: 5})}<Channel/><TiffData/>") if name == NAMES[0] else None
            file.write(plane, description=header, metadata=None, extratags=[(285, "s", 0, name)])
    assert only_slide(ff.io.read_images(tmp_path / "a.ome.tiff")).channels == NAMES


@pytest.mark.parametrize("order", [1, -1])
def test_an_image_with_no_pixels_is_passed_over(tmp_path, order):
    images = [f'{sizes(5)}{CHANNELS}<TiffData IFD="0" PlaneCount="5"/>', f"{sizes(2)}<MetadataOnly/>"][::order]
    slide = only_slide(
        ff.io.read_images(write(tmp_path / "a.ome.tif", pixels(), description=ome(*images), metadata=None))
    )
    assert slide.channels == NAMES
    assert_array_equal(slide.levels[0], pixels())


def test_levels_saved_as_images_are_one_pyramid_and_a_region_of_half_the_size_is_not(tmp_path):
    images = [pixels(), pixels()[:, ::2, ::2], pixels()[:, ::4, ::4], pixels(1), pixels(2, shape=(35, 45))]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for image in images:
            file.write(image, photometric="minisblack", metadata={"axes": "CYX", "PhysicalSizeX": 0.5})
    sdata = ff.io.read_images(
        tmp_path / "a.ome.tif", masks={"a_1": cell_mask(), "a_2": cell_mask(), "a_3": cell_mask()[:35, :45]}
    )
    ff.pp.quantify(sdata)
    ff.io.write(sdata, tmp_path / "cells.h5ad")
    slides = open_slides(ff.io.read_table(tmp_path / "cells.h5ad"))
    assert {name: len(slide.levels) for name, slide in slides.items()} == {"a_1": 3, "a_2": 1, "a_3": 1}
    for level, image in zip((level for slide in slides.values() for level in slide.levels), images, strict=True):
        assert_array_equal(level, image)


@pytest.mark.parametrize("given", [".", "s.companion.ome", "s_c3.ome.tif"])
def test_a_companion_file_names_the_channels_of_its_tiffs(tmp_path, given):
    folder, planes = tmp_path / "img", ""
    for i, plane in enumerate(pixels()):
        header = ome(more='<BinaryOnly MetadataFile="s.companion.ome"/>').replace("<OME ", f'<OME UUID="u{i}" ')
        write(folder / f"s_c{i}.ome.tif", plane, description=header, metadata=None)
        planes += (
            f'<TiffData FirstC="{i}" IFD="0" PlaneCount="1"><UUID FileName="s_c{i}.ome.tif">u{i}</UUID></TiffData>'
        )
    (folder / "s.companion.ome").write_text(ome(sizes(5) + CHANNELS + planes))
    sdata = ff.io.read_images(folder / given, masks=cell_mask())
    assert (only_slide(sdata).name, only_slide(sdata).channels) == ("s", NAMES)
    check_measured_and_found_again(sdata, tmp_path)
    (folder / "s_c1.ome.tif").unlink()
    with pytest.raises(ValueError, match=r"no s_c1\.ome\.tif beside it"):
        ff.io.read_images(folder / given)


@pytest.mark.parametrize(("unit", "size"), [("in", 0.5 / 25_400), ("Å", 5000), ("\u212b", 5000), ("pm", 5e5)])
def test_pixel_sizes_in_rare_units(tmp_path, unit, size):
    metadata = {"axes": "CYX", "PhysicalSizeX": size, "PhysicalSizeXUnit": unit}
    path = write(tmp_path / "a.ome.tif", pixels(), metadata=metadata)
    assert only_slide(ff.io.read_images(path)).pixel_size == pytest.approx(0.5)


def test_the_tissue_is_found_behind_larger_photographs_of_the_slide(tmp_path):
    zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    write_ngff(tmp_path / "a.zarr/0", np.ones((3, 200, 200), np.uint8), ["Channel 0", "Channel 1", "Channel 2"])
    write_ngff(tmp_path / "a.zarr/1", np.ones((1, 300, 300), np.uint16), ["DAPI"], name="overview")
    write_ngff(tmp_path / "a.zarr/2", np.ones((1, 40, 40), np.uint16), ["DAPI"])
    write_ngff(tmp_path / "a.zarr/3", pixels(), NAMES)
    with pytest.warns(UserWarning, match="Left out.*scene 0, overview, scene 2"):
        check_measured_and_found_again(ff.io.read_images(tmp_path / "a.zarr", masks=cell_mask()), tmp_path)


def test_maps_of_the_tissue_inside_a_store_are_not_its_cells(tmp_path):
    path = write_ngff(tmp_path / "a.zarr", pixels())
    write_ngff(path / "labels/tissue", np.ones((1, 35, 45), np.uint8))
    write_ngff(path / "labels/foreground", (cell_mask()[None] > 0).astype(np.uint8))
    assert only_slide(ff.io.read_images(path)).mask is None
    write_ngff(path / "labels/cells", cell_mask()[None])
    assert_array_equal(only_slide(ff.io.read_images(path)).mask, cell_mask())


def test_an_old_store_that_does_not_say_where_its_chunks_are(tmp_path):
    header = write_ngff(tmp_path / "a.zarr", pixels(), version="0.2") / "0/.zarray"
    header.write_text(json.dumps({k: v for k, v in json.loads(header.read_text()).items() if "separator" not in k}))
    check_measured_and_found_again(ff.io.read_images(tmp_path / "a.zarr", masks=cell_mask()), tmp_path)


@pytest.mark.parametrize("kind", ["tif", "png", "palette.png"])
def test_ids_saved_as_colours(tmp_path, kind):
    ids = cell_mask(np.uint32) * (1 if "palette" in kind else 70_001)
    picture = Image.fromarray(np.dstack([ids >> 16, ids >> 8, ids]).astype(np.uint8))
    if "palette" in kind:
        picture = Image.fromarray(ids.astype(np.uint8))
        picture.putpalette([255, 255, 255, *[200, 0, 0] * 255])
    picture.save(tmp_path / f"mask.{kind}")
    sdata = ff.io.read_images(write_ome(tmp_path / "a.ome.tif", pixels()), masks=tmp_path / f"mask.{kind}")
    assert_array_equal(only_slide(sdata).mask, ids)
    check_measured_and_found_again(sdata, tmp_path)


@pytest.mark.parametrize("picture", [pixels()[:3], 20 * np.stack([cell_mask() % 3, cell_mask() > 0, 0 * cell_mask()])])
def test_a_photograph_or_a_drawing_in_few_colours_is_no_mask(picture):
    with pytest.raises(ValueError, match="RGB picture"):
        ff.io.read_images(pixels(), masks=picture.transpose(1, 2, 0).astype(np.uint8))


@pytest.mark.parametrize("axes", [(1, 2, 0), (0, 1, 2)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_cellsighters_archives(tmp_path, axes, order):
    for folder, array in (("images", pixels().transpose(axes)), ("cells", cell_mask())):
        (tmp_path / folder).mkdir()
        np.savez_compressed(tmp_path / folder / "fov1.npz", data=np.asarray(array, order=order))
    check_measured_and_found_again(ff.io.read_images(tmp_path / "images", masks=tmp_path / "cells"), tmp_path)


def test_channels_a_few_pixels_short_are_padded_and_far_shorter_ones_refused(tmp_path):
    image = pixels()[:2]
    write(tmp_path / "roi/a.tif", image[0, :-2])
    write(tmp_path / "roi/b.tif", image[1, :, :-3])
    image[0, -2:] = image[1, :, -3:] = 0
    with pytest.warns(UserWarning, match=re.escape(f"padded with 0 to {SHAPE}")):
        sdata = ff.io.read_images(tmp_path / "roi", masks=write(tmp_path / "mask.tif", cell_mask()[:-2]))
    check_measured_and_found_again(sdata, tmp_path, image)
    write(tmp_path / "roi/c.tif", image[1, :50])
    with pytest.raises(ValueError, match=r"c\.tif differ in shape"):
        ff.io.read_images(tmp_path / "roi")


@pytest.mark.parametrize("masked", ["a", "ab"])
def test_an_image_with_no_mask_costs_no_other(masked):
    masks = {f"{name}{role}": cell_mask() for name in masked for role in ("_mask", "_nuclei")}
    with pytest.warns(UserWarning, match="no mask.* c"):
        slides = open_slides(ff.io.read_images(dict.fromkeys("abc", pixels()), masks=masks))
    assert [name for name, s in slides.items() if s.mask is not None and s.nuclei is not None] == list(masked)
    with pytest.raises(ValueError, match="Masks without an image: d"):
        ff.io.read_images(dict.fromkeys("abc", pixels()), masks=masks | {"d": cell_mask()})
