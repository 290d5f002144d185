import json
import logging
import re

import anndata
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff

N = 24
RNG = np.random.default_rng(0)
CD3, FOXP3, X, Y = (RNG.uniform(1, 900, N).round(3) for _ in range(4))
IDS = np.arange(N, 0, -1) * 3


def noise():
    return RNG.uniform(1, 900, N).round(3)


def others(names):
    return {name: noise() for name in names.split("|")}


def saved(tmp_path, columns, name="cells.csv"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
    return tmp_path / name


def qupath(pattern, extra):
    head = {"Image": "s1.ome.tif", "Object ID": IDS, "Object type": "Cell", "Classification": "Tumor", "ROI": "Polygon"}
    place = {"Centroid X µm": X, "Centroid Y µm": Y}
    return head | place | others(extra) | {pattern.format("CD3"): CD3, pattern.format("FoxP3"): FOXP3}


INFORM = "{} Mean (Normalized Counts, Total Weighting)"
BOX = {"XMin": X - 4, "XMax": X + 4, "YMin": Y - 6, "YMax": Y + 6}
# Each has the markers CD3 and FoxP3, the positions X and Y, and the ids IDS.
FORMS = {
    "qupath": qupath(
        "Cell: {} mean",
        "Nucleus: Area|Nucleus: Max caliper|Nucleus: CD3 mean|Cell: CD3 std dev|Cell: CD3 max|Delaunay: Mean distance"
        "|Smoothed: 25 µm: Cell: CD3 mean|Cluster mean: Cell: CD3 mean|Distance to annotation Tumor µm",
    ),
    "qupath stardist": qupath("{}: Cell: Mean", "CD3: Nucleus: Mean|CD3: Cell: Std.Dev.|Cell: Max diameter µm"),
    "qupath nuclei": qupath("{}: Mean", "CD3: Median|Area µm^2|Max diameter µm|Detection probability"),
    "qupath instanseg": qupath("Cell: {}: Mean", "Nucleus: CD3: Mean|Cell: CD3: Variance|Cell: Length µm"),
    "qupath rings": qupath(
        "{}: Cell: Mean", "Cell: Ring_1: CD3: Mean|Cell: Ring_1: FoxP3: Mean|Cell: Area µm^2|Delaunay: Area mean"
    ),
    "qupath features": qupath(
        "ROI: 0.50 µm per pixel: {}: Mean",
        "ROI: 0.50 µm per pixel: CD3: Max|Circle: Diameter 25.0 µm: 0.50 µm per pixel: CD3: Mean",
    ),
    "inform": {"Sample Name": "s1.im3", "Cell ID": IDS, "Cell X Position": X, "Cell Y Position": Y}
    | others(f"Entire Cell Area (square microns)|Nucleus Compactness|{INFORM.format('Nucleus CD3 (Opal 520)')}")
    | others("Entire Cell CD3 (Opal 520) Total (Normalized Counts, Total Weighting)|Total Cells")
    | {INFORM.format("Entire Cell CD3 (Opal 520)"): CD3, INFORM.format("Entire Cell FoxP3 (Opal 570)"): FOXP3},
    "codex": {"cell_id:cell_id": IDS, "region:region": 1, "tile_num:tile_num": 4, "x:x": X, "y:y": Y}
    | others("z:z|x_tile:x_tile|y_tile:y_tile|size:size|homogeneity:homogeneity")
    | {"cyc001_ch002:CD3": CD3, "cyc002_ch003:FoxP3": FOXP3},
    "codex toolkit": {"CD3 - T cells:Cyc_2_ch_2": CD3, "FoxP3:Cyc_2_ch_3": FOXP3, "cell_id:cell_id": IDS}
    | {"X:X": X, "Y:Y": Y}
    | others("Profile_Homogeneity:Fiter1|X_withinTile:X_withinTile"),
    "halo": {"Image Location": r"D:\slides\s1.qptiff", "Object Id": IDS}
    | BOX
    | others("CD3 (Opal 520) Nucleus Intensity|CD3 (Opal 520) % Cytoplasm Completeness|Cell Area (µm²)")
    | {"CD3 (Opal 520) Positive Classification": IDS % 2, "CD3 (Opal 520) Cell Intensity": CD3}
    | {"FoxP3 (Opal 570) Nucleus Intensity": FOXP3},
    "halo dyes": {"Analysis Inputs": "Zoom:1;Dye 1:CD3;Dye 1 Nucleus Weight:1;Dye 2:FoxP3", "Object Id": IDS}
    | BOX
    | {"Dye 1 Positive": 1, "Dye 1 Cytoplasm Intensity": CD3, "Dye 2 Nucleus Intensity": FOXP3},
    "mcmicro": {"CellID": IDS, "CD3": CD3, "FoxP3": FOXP3, "CD3_intensity_median": noise()}
    | {"X_centroid": X, "Y_centroid": Y}
    | others("Area|MajorAxisLength|Eccentricity|Extent|Orientation|wiggliness"),
    "mcmicro masks": {"CellID": IDS, "CD3_nucleiMask": noise(), "CD3_cellRingMask": CD3, "FoxP3_cellRingMask": FOXP3}
    | {"X_centroid": X, "Y_centroid": Y}
    | others("column_centroid|row_centroid"),
    "mcmicro textures": {"CellID": IDS, "CD3": CD3, "FoxP3": FOXP3}
    | others("CD3_contrast|FoxP3_contrast|CD3_ASM|FoxP3_ASM")
    | {"X_centroid": X, "Y_centroid": Y},
    "ark": {"cell_size": noise(), "CD3": CD3, "FoxP3": FOXP3, "label": IDS, "centroid-0": Y, "centroid-1": X}
    | others("area|perim_square_over_area|centroid_dif|CD3_nuclear|nc_ratio")
    | {"fov": "fov1"},
    "cellprofiler": {"ImageNumber": 1, "ObjectNumber": IDS, "Location_Center_X": X, "Location_Center_Y": Y}
    | others("AreaShape_Area|Intensity_MeanIntensityEdge_CD3|Intensity_MaxIntensity_CD3|Texture_Contrast_CD3_3_00")
    | {"Intensity_MeanIntensity_CD3": CD3, "Intensity_MeanIntensity_FoxP3": FOXP3, "Parent_Nuclei": IDS},
    "cellprofiler objects": {"ObjectNumber": IDS, "Tcells_Location_Center_X": X, "Tcells_Location_Center_Y": Y}
    | {"Tcells_Intensity_MeanIntensity_CD3": CD3, "Tcells_Intensity_MeanIntensity_FoxP3": FOXP3}
    | others("Mean_Spots_Intensity_MeanIntensity_CD3"),
    "plain rows": {"id": IDS, "centroid_row": Y, "centroid_col": X, "CD3": CD3, "FoxP3": FOXP3}
    | others("z_CD3|z_FoxP3|Major|minor_len|Circ.|nuc_frac|latent_0|cell_vol|BMI"),
    "plain": {"cell_id": IDS, "CD3": CD3, "x": X, "FoxP3": FOXP3, "y": Y, "Notes": None}
    | others("UMAP1|tSNE_2|cellSize|dist_to_tumor|PatientAge|Z|leiden"),
    "plain statistics": {"label": IDS, "centroid_x": X, "centroid_y": Y, "CD3_mean": CD3, "FoxP3_mean": FOXP3}
    | others("CD3_median|FoxP3_std|wiggliness"),
    "histocat": {"ImageId": 7, "CellId": IDS, "Cell_CD3": CD3, "Cell_FoxP3": FOXP3, "X_position": X, "Y_position": Y}
    | others("Area|Percent_Touching|Number_Neighbors"),
}
REWRITES = {
    "as written": str,
    "by R": lambda name: re.sub(r"[^\w.]", ".", name),
    "shouted": lambda name: f" {name.upper().replace('Μ', 'µ')} ",
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_each_form_gives_its_markers_and_nothing_else(tmp_path, form, rewrite):
    table = ff.io.read_table(saved(tmp_path, {REWRITES[rewrite](name): v for name, v in FORMS[form].items()}))
    assert [name.upper() for name in table.var_names] == ["CD3", "FOXP3"]
    np.testing.assert_allclose(table.X, np.c_[CD3, FOXP3], rtol=1e-6)
    np.testing.assert_allclose(table.obsm["spatial"], np.c_[X, Y])
    assert list(table.obs["cell_id"]) == list(IDS)
    assert table.obs_names[0] == f"{table.obs['image'].iloc[0]}_{IDS[0]}"
    assert set(table.obs["spatial_unit"]) == {"µm" if form.startswith(("qupath", "inform")) else "px"}
    assert all(re.fullmatch(r"\w+", name) for name in table.obs)


def test_one_log_line_says_what_was_taken_and_classes_are_not_labels(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "fluoroforest"):
        table = ff.io.read_table(saved(tmp_path, FORMS["qupath"] | {"ff_label": "B"}))
    (line,) = caplog.messages
    assert all(part in line for part in ("QuPath", "CD3, FoxP3", "'Object ID'", "'Centroid X µm'", "'Image'"))
    assert "ff_label" not in table.obs
    table.write_h5ad(tmp_path / "t.h5ad")
    assert set(anndata.read_h5ad(tmp_path / "t.h5ad").obs["Classification"]) == {"Tumor"}


def test_markers_whose_names_sound_like_metadata_stay(tmp_path):
    names = "HLA class 1|MHC Class II|Collagen X|H2A.X|ID2|Mast cell tryptase|Tissue factor|Background|DNA1|CD298/B2M"
    table = ff.io.read_table(saved(tmp_path, others(names) | {"Blank": 0}))
    assert list(table.var_names) == [*names.split("|"), "Blank"]
    assert not table.var["ff_feature"]["Blank"]


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("qupath", "Cell: {} mean"),
        ("qupath stardist", "{}: Cell: Mean"),
        ("qupath instanseg", "Cell: {}: Mean"),
        ("inform", INFORM.format("Entire Cell {}")),
        ("cellprofiler", "Intensity_MeanIntensity_{}"),
    ],
)
def test_a_program_s_channels_are_markers_whatever_their_names(tmp_path, form, pattern):
    names = ["Tumor", "Membrane", "488", "Sample AF", "PC1", "Negative control"]
    table = ff.io.read_table(saved(tmp_path, FORMS[form] | {pattern.format(name): noise() for name in names}))
    assert list(table.var_names) == ["CD3", "FoxP3", *names]


def test_other_antibodies_and_later_cycles_are_no_statistics_of_a_marker(tmp_path):
    names = "S6|ERK|CD45|p-S6|p-ERK|CD45 RA|S6_2|ERK_2"
    assert list(ff.io.read_table(saved(tmp_path, others(names))).var_names) == names.split("|")


@pytest.mark.parametrize("unit", ["?m", "\ufffdm", ".m", "Âµm", "mm"])
def test_a_garbled_micro_sign_keeps_positions_and_their_unit(tmp_path, unit):
    table = ff.io.read_table(saved(tmp_path, {name.replace("µm", unit): v for name, v in FORMS["qupath"].items()}))
    np.testing.assert_allclose(table.obsm["spatial"], np.c_[X, Y])
    assert set(table.obs["spatial_unit"]) == {"µm"}


@pytest.mark.parametrize(
    ("places", "last", "sample"),
    [
        ({"Image Location": "s.tif", "Analysis Region": ["Tumor", "Stroma"]}, "s_Stroma_12", "s"),
        ({"Image Location": "s.tif", "Spot Id": ["A1", "A2"]}, "s_A2_12", "A2"),
        ({"Image Tag": ["a.tif", "b.tif"]}, "b_12", "b"),
        ({"sample": ["p", "q"], "fov": 1}, "q_1_12", "q"),
        ({"slide": ["p", "q"], "ROI": 1}, "q_1_12", "q_1"),
        ({"patient": ["p", "q"]}, "q_12", "q"),
    ],
)
def test_ids_that_start_again(tmp_path, places, last, sample):
    places = {name: np.repeat(value, N // np.size(value)) for name, value in places.items()}
    table = ff.io.read_table(saved(tmp_path, places | {"Object Id": np.arange(N) % 12 + 1, "CD3": CD3}))
    assert table.obs_names.is_unique
    assert (table.obs_names[-1], table.obs["sample"].iloc[-1]) == (last, sample)


def test_ids_with_a_point_are_text_and_a_few_levels_are_no_marker(tmp_path):
    ids = [f"1.{i}" for i in range(N)]
    table = ff.io.read_table(saved(tmp_path, {"cell_id": ids, "dose": IDS % 2 + 0.5, "CD3": CD3}))
    assert (list(table.obs["cell_id"]), list(table.var_names)) == (ids, ["CD3"])


def test_ark_s_rows_for_other_masks_are_no_cells(tmp_path):
    whole = pd.DataFrame(FORMS["ark"] | {"mask_type": "whole_cell"})
    table = ff.io.read_table(saved(tmp_path, pd.concat([whole.assign(mask_type="nuclear", CD3=0.5), whole])))
    np.testing.assert_allclose(table.X[:, 0], CD3, rtol=1e-6)


@pytest.mark.parametrize(
    "names", [["Run_Cells", "Run_Nuclei", "Run_Cytoplasm", "Run_Image"], ["s--unmicst_cell", "s--unmicst_nuclei"]]
)
def test_a_folder_s_files_of_nuclei_do_not_double_its_cells(tmp_path, names):
    for i, name in enumerate(names):
        saved(tmp_path, {"CellID": IDS, "CD3": CD3 + i}, f"{name}.csv")
    np.testing.assert_allclose(ff.io.read_table(tmp_path).X[:, 0], CD3, rtol=1e-6)


def test_cellprofiler_s_objects_side_by_side_give_the_whole_cell(tmp_path):
    own = "AreaShape_Area,Location_Center_X,Location_Center_Y,Intensity_MeanIntensity_CD3"
    text = f"Image{',Nuclei' * 5}{',Cells' * 4}\nImageNumber,ObjectNumber,{own},{own}\n1,7,20,3,4,0.25,50,5,6,0.5\n"
    (tmp_path / "t.csv").write_text(text)
    table = ff.io.read_table(tmp_path / "t.csv")
    assert (table.to_df().to_dict(), table.obs["area"].item()) == ({"CD3": {"1_7": 0.5}}, 50)
    np.testing.assert_array_equal(table.obsm["spatial"], [[5, 6]])


@pytest.mark.parametrize("counts", [False, True])
def test_metadata_under_any_name_is_told_by_its_values(tmp_path, counts):
    markers = {name: values.round() if counts else values for name, values in others("CD3|CD8|SMA|PanCK").items()}
    metadata = {"bmi": np.repeat([21.5, 30.2], N // 2), "arm": IDS % 2 + 1, "seq": np.arange(N), "CD3+": IDS % 2}
    table = ff.io.read_table(saved(tmp_path, {"sample": np.repeat(["a", "b"], N // 2)} | metadata | markers))
    assert list(table.var_names) == list(markers)
    assert {"bmi", "arm", "seq", "CD3_pos"} <= set(table.obs)


COMPARTMENTS = {"Centroid X px": X, "Centroid Y px": Y} | others(
    "Nucleus: DAPI mean|Nucleus: CD3 mean|Cytoplasm: CD3 mean|Nucleus: CD8 mean|Cell: CD8 mean|Cell: CD8 max"
)


@pytest.mark.parametrize(
    ("options", "names", "last"),
    [
        ({}, ["DAPI", "CD3 (nucleus)", "CD3 (cytoplasm)", "CD8"], "Cell: CD8 mean"),
        ({"compartment": "Nucleus"}, ["DAPI", "CD3", "CD8"], "Nucleus: CD8 mean"),
        ({"markers": ["CD8", "dapi"]}, ["CD8", "DAPI"], "Nucleus: DAPI mean"),
        ({"markers": ["CD8"], "statistic": ["mean", "max"]}, ["CD8", "CD8 (max)"], "Cell: CD8 max"),
        ({"markers": ["Cytoplasm: CD3 mean"]}, ["Cytoplasm: CD3 mean"], "Cytoplasm: CD3 mean"),
    ],
)
def test_compartments_statistics_and_markers(tmp_path, options, names, last):
    table = ff.io.read_table(saved(tmp_path, COMPARTMENTS), **options)
    assert list(table.var_names) == names
    np.testing.assert_allclose(table.X[:, -1], COMPARTMENTS[last], rtol=1e-6)


def test_markers_that_lack_the_compartment_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="DAPI, CD3"):
        assert list(ff.io.read_table(saved(tmp_path, COMPARTMENTS), compartment="cell").var_names) == ["CD8"]


def test_cores_are_samples_and_annotations_are_not_cells(tmp_path):
    cores = {"TMA core": np.resize(["A-1", "B-2"], N), "Object type": ["Annotation"] + ["Cell"] * (N - 1)}
    one = saved(tmp_path, FORMS["qupath"] | cores)
    table = ff.io.read_table(one)
    assert table.n_obs == N - 1
    assert set(table.obs["image"]) == {"s1"}
    assert list(table.obs["sample"][:2]) == ["B-2", "A-1"]
    both = ff.io.read_table([one, saved(tmp_path, FORMS["qupath"] | cores | {"Image": "s2.tif"}, "2.csv")])
    assert set(both.obs["sample"]) == {"s1_A-1", "s1_B-2", "s2_A-1", "s2_B-2"}


@pytest.mark.parametrize("form", ["mcmicro", "codex", "qupath"])
def test_several_files_get_distinct_ids_whatever_their_column_order(tmp_path, form):
    swapped = {
        name.replace("CD3", "@").replace("FoxP3", "CD3").replace("@", "FoxP3"): v for name, v in FORMS[form].items()
    }
    table = ff.io.read_table([saved(tmp_path, FORMS[form], "a/cells.csv"), saved(tmp_path, swapped, "b/cells.csv")])
    assert table.obs_names.is_unique
    assert table.obs["sample"].nunique() == 2
    np.testing.assert_allclose(table.X[:, 0], np.r_[CD3, FOXP3], rtol=1e-6)


def test_differing_panels_are_refused_with_the_way_out(tmp_path):
    saved(tmp_path, others("CD3|CD8"), "a.csv")
    saved(tmp_path, others("CD3|CD20"), "b.csv")
    with pytest.raises(ValueError, match=r"lacks CD8 and adds CD20.*markers=\['CD3'\]"):
        ff.io.read_table(tmp_path)
    assert ff.io.read_table(tmp_path, markers=["CD3"]).shape == (2 * N, 1)


def test_steinbock_folder_joins_shapes_by_object(tmp_path):
    shapes = pd.DataFrame({"Object": IDS, "area": IDS, "centroid-0": Y, "centroid-1": X, "eccentricity": 0.5})
    for image in ("a", "b"):
        saved(tmp_path, {"Object": IDS, "CD3": CD3}, f"intensities/{image}.csv")
        saved(tmp_path, shapes[::-1], f"regionprops/{image}.csv")
    saved(tmp_path, {"channel": ["Er170"], "name": ["CD3"]}, "panel.csv")
    table = ff.io.read_table(tmp_path)
    assert list(table.var_names) == ["CD3"]
    assert table.obs_names[N] == f"b_{IDS[0]}"
    np.testing.assert_allclose(table.obsm["spatial"][N:], np.c_[X, Y])


def test_cellprofiler_channels_follow_the_panel_by_mass(tmp_path):
    panel = {"Metal Tag": ["Er170", "Ir191", "Nd142"], "Target": ["CD3", "DNA", "FoxP3"], "full": [1, 0, 1]}
    saved(tmp_path, panel, "panel.csv")
    stacks = {f"Intensity_MeanIntensity_{name}": noise() for name in ("FullStack_c2", "FullStack_c1", "ProbabStack_c1")}
    path = saved(tmp_path, {"ImageNumber": 1, "ObjectNumber": IDS, "AreaShape_Area": IDS, "Z": 0} | stacks)
    path.write_text(f"Image{',Cells' * 6}\n{path.read_text()}")
    assert list(ff.io.read_table(path).var_names) == ["CD3", "FoxP3"]


@pytest.mark.parametrize("version", ["0.3", "0.5"])
def test_geojson_cells_go_back_with_their_ids_and_outlines(tmp_path, version):
    def square(x, side):
        return {"type": "Polygon", "coordinates": [[[x, 0], [x + side, 0], [x + side, side], [x, side], [x, 0]]]}

    def cell(i):
        values = {"CD3: Cell: Mean": i + 0.5, "CD8: Cell: Mean": "NaN", "Cell: Area µm^2": 4.0}
        feature = {"type": "Feature", "geometry": square(10 * i, 4), "nucleusGeometry": square(10 * i, 2)}
        if version == "0.3":
            listed = [{"name": name, "value": value} for name, value in values.items()]
            return feature | {"id": "PathCellObject", "properties": {"measurements": listed}}
        return feature | {
            "id": f"{i:08}-0000-4000-8000-{0:012}",
            "properties": {"objectType": "cell", "measurements": values},
        }

    around = [
        {"type": "Feature", "geometry": square(0, 15), "properties": {"objectType": kind, "name": "A-1"}}
        for kind in ("annotation", "tmaCore")
    ]
    cells = [cell(i) for i in range(3)]
    (tmp_path / "s.geojson").write_text(json.dumps(around + cells))
    table = ff.io.read_table(tmp_path / "s.geojson")
    np.testing.assert_array_equal(table.X, [[0.5, np.nan], [1.5, np.nan], [2.5, np.nan]])
    np.testing.assert_array_equal(table.obsm["spatial"], [[2, 2], [12, 2], [22, 2]])
    assert list(table.obs["sample"]) == ["A-1", "A-1", "s"]
    assert (set(table.obs["area"]), set(table.obs["Cell_Area_um_2"])) == ({16}, {4})
    ff.io.write(table, tmp_path / "t.h5ad")
    ff.io.write(ff.io.read_table(tmp_path / "t.h5ad")[1:], tmp_path / "out.geojson")
    written = json.loads((tmp_path / "out.geojson").read_text())["features"]
    for key in ["geometry", "nucleusGeometry"] + ["id"] * (version == "0.5"):
        assert [feature[key] for feature in written] == [feature[key] for feature in cells[1:]]


def test_shapes_that_slid_in_a_short_row_are_left_out(tmp_path):
    header = "Centroid X px\tCentroid Y px\tCD3: Cell: Mean\tNucleus: Solidity\tCell: Area\tCell: Circularity"
    (tmp_path / "t.tsv").write_text(f"{header}\n1\t1\t5.5\t0.9\t80\t0.7\n2\t2\t6.5\t90\t0.6\n3\t3\t7.5\t1\t70\t0.8\n")
    with pytest.warns(UserWarning, match="rows 2 .* fewer values"):
        table = ff.io.read_table(tmp_path / "t.tsv")
    np.testing.assert_array_equal(table.X[:, 0], [5.5, 6.5, 7.5])
    np.testing.assert_array_equal(table.obs["area"], [80, np.nan, 70])


def test_row_numbers_from_r_are_not_positions(tmp_path):
    table = ff.io.read_table(saved(tmp_path, {"X": np.arange(N), "x": X, "y": Y} | others("CD3|PC1|PC_2")))
    assert list(table.var_names) == ["CD3"]
    np.testing.assert_allclose(table.obsm["spatial"], np.c_[X, Y])


def test_columns_can_be_named(tmp_path):
    path = saved(tmp_path, {"nr": IDS, "east": X, "north": Y, "who": "p1", "CD3": CD3})
    table = ff.io.read_table(path, columns={"id": "nr", "x": "east", "y": "north", "sample": "who"})
    assert (list(table.var_names), table.obs_names[0]) == (["CD3"], f"p1_{IDS[0]}")
    np.testing.assert_allclose(table.obsm["spatial"], np.c_[X, Y])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Image,Object type,Centroid X px,Centroid Y px,Cell: Area\na,Cell,1,2,3\n", "no marker intensities"),
        ("channel_number,marker_name,exposure\n1,DNA,100\n2,CD3,200\n", "as a panel has"),
        ("1,20,3.5\n2,30,4.5\n", "no header"),
        ("cell_id,CD3\n", "no cells"),
        ("XMin,Analysis Inputs,Dye 1 Cell Intensity\n1,Dye 1:CD3,0.5\n2,Dye 1:CD8,1.5\n", "CD3 for some cells and CD8"),
        ("cell_id,CD3\n1,2.5\n1,3.5\n", "repeats 1"),
        ("cell_id,CD3\n1,2.5\n2,3.5\n3,high\n", "'CD3' .* 'high' in data row 3"),
        ("cell_id,CD3,CD8\n1,2.5,1\n2,3.5,1\n3,4", "incomplete"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        ff.io.read_table(tmp_path / "t.csv")


@pytest.mark.filterwarnings("ignore:Data rows")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("exports/ark/example_cell_table.csv", (300, 43)),
        ("exports/cellprofiler/cell.csv", (239, 5)),
        ("exports/codex/tiny_codex.csv.gz", (9, 8)),
        ("exports/halo/AMMIT_halo_output.csv", (300, 8)),
        ("exports/halo/tiny_halo.csv.gz", (10, 24)),
        ("exports/inform/FIHC4__0929309_HP_IM3_2_comma_cell_seg_data.txt", (270, 5)),
        ("exports/inform/FIHC4_merge_cell_seg_data.txt", (300, 5)),
        ("exports/mcmicro/exemplar-001--unmicst_cell.csv", (300, 12)),
        ("exports/mcmicro/scimap_example_data.csv", (300, 48)),
        ("exports/qupath/cell_detection.csv", (300, 3)),
        ("exports/qupath/cells_with_nuclei.geojson", (136, 2)),
        ("exports/qupath/script_export.tsv.zip", (102, 24)),
        ("images/steinbock_imc", (404, 5)),
    ],
)
@pytest.mark.slow
def test_real_exports(public_data, name, shape):
    table = ff.io.read_table(public_data / name)
    assert table.shape == shape
    assert table.obs_names.is_unique
    assert np.isfinite(table.obsm["spatial"]).all()
