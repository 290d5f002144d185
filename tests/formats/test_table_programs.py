"""Programs whose tables need more than their header read: several files, other rows, other containers."""

import flowio
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import fluoroforest as ff

N = 20
CD3, CD8, X, Y, NUCLEAR = np.random.default_rng(0).uniform(1, 900, (5, N)).round(2)
IDS = np.arange(N) + 1


def saved(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False, **options)
    return path


def assert_cells(table, first=CD3):
    assert list(table.var_names) == ["CD3", "CD8"]
    np.testing.assert_allclose(table.X, np.c_[first, CD8], rtol=1e-6)
    np.testing.assert_allclose(table.obsm["spatial"], np.c_[X, Y], rtol=1e-6)
    assert list(table.obs["cell_id"]) == list(IDS)


def test_fcs_channels_go_by_their_stains(tmp_path):
    events = np.c_[IDS, CD3, CD8, Y, X].ravel().tolist()
    with (tmp_path / "t.fcs").open("wb") as file:
        detectors = ["Object", "Er170Di", "Dy162Di", "centroid-0", "centroid-1"]
        flowio.create_fcs(file, events, detectors, opt_channel_names=["", "CD3", "CD8", "", ""])
    assert_cells(ff.io.read_table(tmp_path))
    (tmp_path / "t.fcs").write_bytes((tmp_path / "t.fcs").read_bytes()[:-50])
    with pytest.raises(ValueError, match="damaged"):
        ff.io.read_table(tmp_path / "t.fcs")


def test_sprm_s_x_is_the_row_and_its_nuclei_are_a_compartment(tmp_path):
    stem = tmp_path / "sprm_outputs/reg1.ome.tiff"
    files = {
        "cell_channel_mean": {"ID": IDS, "CD3": CD3, "CD8": CD8},
        "cell_channel_total": {"ID": IDS, "CD3": CD3 * 9, "CD8": CD8 * 9},
        "nuclei_channel_mean": {"ID": IDS, "CD3": NUCLEAR, "CD8": CD8},
        "cell_centers": {"ID": [0, *IDS], "x": [0, *Y], "y": [0, *X], "z": 0},
    }
    for name, columns in files.items():
        saved(stem.with_name(f"{stem.name}-{name}.csv"), columns)
    assert_cells(table := ff.io.read_table(tmp_path))
    assert table.obs_names[0] == "reg1_1"
    assert_cells(ff.io.read_table(tmp_path, compartment="nucleus"), NUCLEAR)


def test_horizon_s_regions_are_not_cells(tmp_path):
    cells = {
        "Annotation Group": "Main/Nuclei Segmentation",
        "Annotation Index": IDS,
        "Cells (distance 5 px)/X Position in μm": X,
        "Cells (distance 5 px)/Y Position in μm": Y,
        "Cells (distance 5 px)/Mean Intensity (CD3 - TRITC Protein Autofluo)": CD3,
        "Nuclei/Mean Intensity (CD8 - Cy5 (1))": CD8,
        "Nuclei/Mean Intensity (CD8 - Cy5 (1))/Threshold (440)": IDS % 2,
    }
    region = {"Annotation Group": ["Main"], "Annotation Index": 1, "X Position in μm": 5.5, "Y Position in μm": 6.5}
    table = ff.io.read_table(saved(tmp_path / "t.csv", pd.concat([pd.DataFrame(region), pd.DataFrame(cells)])))
    assert_cells(table)
    assert set(table.obs["spatial_unit"]) == {"µm"}


@pytest.mark.parametrize("form", ["{}", "{} Cell Intensity Average", "{} Biomarker Exp"])
@pytest.mark.parametrize("place", [("Nuc X", "Nuc Y Inv"), ("Cell Center X", "Cell Center Y Inverted")])
def test_macs_iq(tmp_path, form, place):
    columns = {"Cell Id": IDS, place[0]: X, place[1]: Y, form.format("CD3"): CD3, "Nucleus DNA Mean": NUCLEAR}
    assert_cells(ff.io.read_table(saved(tmp_path / "t.csv", columns | {form.format("CD8"): CD8})))


@pytest.mark.parametrize(
    "columns",
    [
        {"CellID": IDS, "CD3_cellMask": CD3, "CD8_cellMask": NUCLEAR, "X_centroid": X, "Y_centroid": Y, "Area": IDS}
        | {"CD3_nucleiMask": NUCLEAR, "CD8_nucleiMask": CD8},
        {"CellID": IDS, "X_centroid": X, "Y_centroid": Y, "CD3_nucleiMask": NUCLEAR, "CD8_nucleiMask": CD8},
        {"cell_size": IDS, "CD3": CD3, "CD8": NUCLEAR, "label": IDS, "centroid-0": Y, "centroid-1": X}
        | {"cell_size_nuclear": IDS, "CD3_nuclear": NUCLEAR, "CD8_nuclear": CD8, "label_nuclear": IDS}
        | {"area_nuclear": CD3, "centroid-0_nuclear": Y, "fov": "a"},
    ],
)
def test_nuclear_columns_after_the_shapes_are_a_compartment(tmp_path, columns):
    assert_cells(ff.io.read_table(saved(tmp_path / "t.csv", columns), compartment="nucleus"), NUCLEAR)


@pytest.mark.parametrize("form", ["Intensity_Mean_{}", "Intensity_MeanIntensity_{}"])
def test_cellprofiler_s_derived_maps_are_no_markers(tmp_path, form):
    columns = {"ObjectNumber": IDS, "Intensity_MeanIntensity_VesselDistance_c101": NUCLEAR}
    columns |= {form.format("CD3"): CD3, form.format("CD8"): CD8, "Location_Center_X": X, "Location_Center_Y": Y}
    assert_cells(ff.io.read_table(saved(tmp_path / "t.csv", columns)))


def test_qupath_s_detections_are_cells_unless_they_are_spots_in_one(tmp_path):
    cells = pd.DataFrame({"Object ID": IDS, "Object type": ["Cell"] * 5 + ["Detection"] * (N - 5), "Parent": "Image"})
    cells[["Centroid X px", "Centroid Y px", "Cell: CD3 mean", "Cell: CD8 mean"]] = np.c_[X, Y, CD3, CD8]
    spots = cells[-2:].assign(**{"Object ID": [98, 99], "Parent": "Cell"})
    assert_cells(ff.io.read_table(saved(tmp_path / "t.csv", pd.concat([cells, spots]))))


def test_an_image_without_cells_is_reported_and_costs_no_other(tmp_path):
    for name, n in (("a", N), ("b", 0)):
        saved(tmp_path / f"intensities/{name}.csv", {"Object": IDS[:n], "CD3": CD3[:n], "CD8": CD8[:n]})
        saved(tmp_path / f"regionprops/{name}.csv", {"Object": IDS[:n], "centroid-0": Y[:n], "centroid-1": X[:n]})
    with pytest.warns(UserWarning, match=r"no cells were left out: b\.csv"):
        assert_cells(ff.io.read_table(tmp_path))


@pytest.mark.parametrize("pushes", [{}, {"Start_push": IDS, "End_push": IDS, "Pushes_duration": 384}])
def test_raw_imc_pixels_are_never_cells(tmp_path, pushes):
    path = saved(tmp_path / "roi.txt", pushes | {"X": IDS, "Y": 0, "Z": IDS, "CD3(Er170Di)": CD3}, sep="\t")
    for options in ({}, {"markers": ["CD3(Er170Di)"]}):
        with pytest.raises(ValueError, match="pixels of an IMC acquisition"):
            ff.io.read_table(path, **options)


def test_instrument_channels_are_no_features_however_their_tags_are_strung_together(tmp_path):
    controls = ["ArAr80 80ArArArAr80Di", "134Xe(Xe134Di)", "Pb206_206PbPb206Di", "Ruthenium_1", "Ru96", "Na", "C12"]
    markers = ["PCNA", "AR", "P53", "S100", "c13", "CD3(Er170Di)"]
    table = ff.io.read_table(saved(tmp_path / "t.csv", dict.fromkeys(controls + markers, CD3)))
    assert table.var["ff_feature"].to_dict() == dict.fromkeys(controls, False) | dict.fromkeys(markers, True)


def test_qupath_s_z_planes_are_not_laid_over_each_other(tmp_path):
    columns = {"Image": "a.tif", "Object ID": IDS, "Centroid X µm": X, "Centroid Y µm": Y, "Z-slice": IDS % 2}
    columns |= {"Cell: CD3 mean": CD3, "Cell: CD8 mean": CD8}
    with pytest.raises(ValueError, match=r"2 Z planes.*'Z-slice'"):
        ff.io.read_table(path := saved(tmp_path / "t.tsv", columns, sep="\t"))
    assert ff.io.read_table(path, columns={"sample": "Z-slice"}).obs["sample"].nunique() == 2
    assert_cells(ff.io.read_table(saved(path, columns | {"Image": np.where(IDS % 2, "a", "b")}, sep="\t")))


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("is_inverted", [True, False])
def test_macs_iq_s_inverted_y_is_laid_on_the_image(tmp_path, has_mask, is_inverted):
    rng = np.random.default_rng(0)
    row, column = np.divmod(rng.choice(100, 60, replace=False), 10)
    grid = np.zeros((10, 10), np.uint16)
    grid[row, column] = np.arange(60) + 1
    mask, values = np.kron(grid, np.ones((7, 7), np.uint16)), rng.uniform(1, 900, (2, 61))
    x, y = column * 7 + 3, row * 7 + 3
    columns = {"Cell Id": [f"{i}@1" for i in range(60)], "Nuc X": x, "Nuc Y Inv": 69 - y if is_inverted else y}
    table = saved(tmp_path / "t.csv", columns | {"CD3": values[0, 1:], "CD8": values[1, 1:]})
    for _ in range(2):  # a table that was laid on its image is not turned again
        masks = mask if has_mask else None
        table = ff.io.read_images(values[:, mask], masks=masks, channels=["CD3", "CD8"], table=table)["table"]
        np.testing.assert_allclose(table.obsm["spatial"], np.c_[x, y])


def test_a_total_protein_is_a_marker_unless_most_markers_have_a_total(tmp_path):
    columns = {"CellID": IDS, "CD3": CD3, "CD8": CD8, "ERK": X, "Total ERK": Y, "Lineage": NUCLEAR}
    assert list(ff.io.read_table(saved(tmp_path / "t.csv", columns)).var_names) == list(columns)[1:]
    columns = {"CellID": IDS, "CD3": CD3, "ERK": X, "Total CD3": CD8, "Total ERK": Y}
    assert list(ff.io.read_table(saved(tmp_path / "t.csv", columns)).var_names) == ["CD3", "ERK"]


def test_a_stain_called_core_does_not_make_each_cell_a_sample(tmp_path):
    path = saved(tmp_path / "t.csv", {"CellID": IDS, "CD3": CD3, "Core": NUCLEAR, "CD8": CD8})
    with pytest.raises(ValueError, match=r"'Core'.*among the markers"):
        ff.io.read_table(path)


@pytest.mark.parametrize("ids", [{}, {"cell_id": IDS}])
def test_cells_named_by_numbers_keep_their_names_in_our_csv(tmp_path, ids):
    table = AnnData(np.c_[CD3, CD8], obs=ids or None, obsm={"spatial": np.c_[X, Y]})
    table.var_names = ["CD3", "CD8"]
    ff.io.write(table, tmp_path / "t.csv")
    assert list(ff.io.read_table(tmp_path / "t.csv").obs_names) == list(map(str, range(N)))
