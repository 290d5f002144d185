import anndata
import drawn
import numpy as np
import pandas as pd
import pytest
import tifffile
from matplotlib.colors import to_hex

import fluoroforest as ff

CHANNELS = ["DAPI", "CD3", "CD20", "Au"]


def squares():
    """Four rows of six square cells: T cells with CD3 in the upper half, and B cells with CD20 in the lower."""
    mask = np.kron(np.arange(1, 25).reshape(4, 6), np.pad(np.ones((10, 10), int), 15)).astype(np.uint16)
    return np.stack([0 * mask, 100 * ((mask > 0) & (mask <= 12)), 40 * (mask > 12), mask]).astype(np.uint16), mask


def measured(image, mask):
    sdata = ff.io.read_images({"core": image}, masks=mask, channels=CHANNELS, pixel_size=0.5)
    ff.pp.quantify(sdata)
    sdata["table"].obs["cell_type"] = pd.Categorical(["T"] * 12 + ["B"] * 12)
    return sdata


@pytest.fixture
def sdata():
    return measured(*squares())


def pixel(ax, x, y):
    """The colour of the picture at a position in the data."""
    picture, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    row, column = int((y - top) / (bottom - top) * len(picture)), int((x - left) / (right - left) * picture.shape[1])
    return to_hex(picture[row, column] / 255)


def test_channels_show_each_marker_in_its_colour_between_its_limits(sdata):
    ax = ff.pl.channels(sdata, {"CD3": "red", "CD20": "blue"}, limits={"CD20": (0, 200)}, outlines=False)
    assert [pixel(ax, 20, 20), pixel(ax, 20, 140), pixel(ax, 40, 40)] == ["#ff0000", "#000033", "#000000"]
    assert ax.artists[0].txt_label.get_text() == "20 µm"
    assert ax.artists[0].size_bar.get_children()[0].get_width() == 40


def test_outlines_have_the_colour_of_their_own_cells_type_whatever_the_order_of_rows(sdata):
    sdata["table"] = sdata["table"][::-1].copy()
    ax = ff.pl.channels(sdata, "DAPI", region=(40, 40, 200, 120))
    colors = drawn.legend(ax)
    assert [pixel(ax, 54.6, 60), pixel(ax, 54.6, 100), pixel(ax, 60, 60)] == [colors["T"], colors["B"], "#000000"]
    only_b = ff.pl.channels(sdata, "DAPI", groups="B")
    assert [pixel(only_b, 54.6, 60), pixel(only_b, 54.6, 100)] == ["#000000", colors["B"]]


def test_fill_tints_the_inside_of_the_chosen_cells_only(sdata):
    ax = ff.pl.channels(sdata, "DAPI", groups="B", fill=1)
    assert [pixel(ax, 60, 100), pixel(ax, 60, 60), pixel(ax, 80, 100)] == [drawn.legend(ax)["B"], "#000000", "#000000"]


def test_default_channels_are_the_types_markers_and_the_nuclei_but_no_control(sdata):
    assert set(drawn.legend(ff.pl.channels(sdata, outlines=False))) == {"CD3", "CD20", "DAPI"}
    assert list(drawn.legend(ff.pl.channels(ff.io.read_images(squares()[0], channels=CHANNELS)))) == [
        "CD3",
        "CD20",
        "DAPI",
    ]


@pytest.mark.parametrize("pyramid", [False, True])
def test_a_wide_view_is_thinned_out_and_stays_in_place(tmp_path, pyramid):
    image = np.zeros((2, 256, 6000), np.uint8)
    image[0, 100:200, 5000:5500] = 9
    with tifffile.TiffWriter(tmp_path / "wide.ome.tif") as file:
        options = {"tile": (256, 256), "photometric": "minisblack", "compression": "zlib"}
        file.write(image, subifds=int(pyramid), metadata={"axes": "CYX"}, **options)
        if pyramid:
            file.write(image[:, ::2, ::2], subfiletype=1, **options)
    sdata = ff.io.read_images(tmp_path / "wide.ome.tif", channels=["a", "b"])
    ax = ff.pl.channels(sdata, {"a": "red"}, region=(300, 50, 5900, 256))
    assert ax.images[0].get_array().shape[1] <= 2560
    assert [pixel(ax, x, y) for x, y in [(5010, 110), (5490, 190)]] == ["#ff0000"] * 2
    assert [pixel(ax, x, y) for x, y in [(4990, 110), (5510, 190), (5010, 90), (5010, 210)]] == ["#000000"] * 4


def test_gallery_rows_hold_cells_of_their_type_on_one_contrast(sdata):
    ax = ff.pl.gallery(sdata, n=3, markers={"CD3": "red", "CD20": "blue"})
    centres = {name: [pixel(ax, x, y) for x in range(3)] for y, name in enumerate(drawn.rows(ax))}
    assert centres == {"B": ["#0000ff"] * 3, "T": ["#ff0000"] * 3}


def test_a_dim_type_stays_dim_when_it_is_shown_alone():
    image, mask = squares()
    image[1][mask > 12] = 20
    assert pixel(ff.pl.gallery(measured(image, mask), groups="B", markers={"CD3": "red"}), 0, 0) == "#330000"


def test_gallery_leads_each_row_with_its_own_marker(sdata):
    ax = ff.pl.gallery(sdata, n=1)
    assert [drawn.texts(names)[0] for names in ax.artists] == ["CD20", "CD3"]


def test_gallery_passes_over_audit_and_excluded_cells_and_can_pick_by_confidence(sdata):
    obs = sdata["table"].obs
    obs["ff_confidence"] = obs["cell_id"] / 24
    obs["ff_audit"] = obs["cell_id"].isin([1, 12])
    obs["ff_qc"] = pd.Categorical(np.where(obs["cell_id"] == 2, "excluded", None))

    def brightness(**options):  # Au is the cell's id
        ax = ff.pl.gallery(sdata, groups="T", n=12, markers={"Au": "red"}, **options)
        return [int(pixel(ax, x, 0)[1:3], 16) for x in range(round(ax.get_xlim()[1] + 0.5))]

    rising = brightness(select="uncertain")
    np.testing.assert_allclose(np.array(rising) / rising[-1] * 11, range(3, 12), atol=0.1)
    assert brightness(select="confident") == rising[::-1]


@pytest.mark.slow
def test_a_saved_table_finds_its_pictures_and_a_report_survives_their_loss(tmp_path):
    image, mask = squares()
    tifffile.imwrite(tmp_path / "core.tif", image, photometric="minisblack")
    sdata = measured(tmp_path / "core.tif", mask)
    ff.tl.classify(sdata, label_key="cell_type")
    ff.io.write(sdata, tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(*(ff.pl.gallery(data).images[0].get_array() for data in (sdata, saved)))
    ff.pl.report(saved, tmp_path / "with.html")
    assert 'alt="Example cells"' in (tmp_path / "with.html").read_text("utf-8")

    (tmp_path / "core.tif").unlink()
    with pytest.warns(UserWarning, match="no example cells"):
        ff.pl.report(anndata.read_h5ad(tmp_path / "cells.h5ad"), tmp_path / "without.html")
    assert "images could not be found" in (tmp_path / "without.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("channels", {"markers": ["CD4"]}, "CD4, but the image's channels are DAPI"),
        ("channels", {"image": "other"}, "the choices are core"),
        ("channels", {"region": (900, 0, 950, 50)}, "240 pixels wide"),
        ("channels", {"limits": {"Au": (0, 1)}}, "limits= names Au"),
        ("gallery", {"n": 0}, "1 to 1000"),
        ("gallery", {"size": 10**6}, "4 to 512"),
        ("gallery", {"select": "confident"}, "Run ff.tl.classify"),
    ],
)
def test_bad_arguments_name_the_cause(sdata, plot, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(ff.pl, plot)(sdata, **options)


@pytest.mark.parametrize("plot", ["channels", "gallery"])
def test_a_table_without_images_is_told_so(plot):
    with pytest.raises(ValueError, match="no images"):
        getattr(ff.pl, plot)(ff.datasets.cells(50))


def test_a_gallery_of_named_cells_has_only_their_rows(sdata):
    types = sdata["table"].obs["cell_type"]
    wanted = types.value_counts().index[1]
    ax = ff.pl.gallery(sdata, cells=types.index[types == wanted][:5])
    assert [label.get_text() for label in ax.get_yticklabels()] == [wanted]
    ax = ff.pl.gallery(sdata, cells=types == wanted, n=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == [wanted]
    with pytest.raises(ValueError, match="not in the table: nowhere"):
        ff.pl.gallery(sdata, cells=["nowhere"])
