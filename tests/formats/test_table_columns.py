"""No column and no row of a cell table is lost unseen."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff

N = 80


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def read(tmp_path, rng):
    """Reads a table whose columns are lognormal unless they are given."""

    def read(header, given=(), **options):
        given = {"cell_id": np.arange(N) + 1, "x": rng.uniform(0, 900, N), "y": rng.uniform(0, 900, N), **dict(given)}
        columns = {name: given.get(name, rng.lognormal(size=N).round(3)) for name in header.split(",")}
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        return ff.io.read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize("form", ["{}", "{} Intensity", "{}_mean"])
@pytest.mark.parametrize("name", ["COL1", "SOM", "PC2", "Tumor", "Membrane", "Stroma", "647", "MAX"])
def test_a_stain_named_like_metadata_is_a_marker_among_or_beside_the_markers(read, form, name):
    for names in (["CD3", name, "SMA"], ["CD3", "SMA", name]):
        assert list(read(",".join(["cell_id", *map(form.format, names), "x", "y"])).var_names) == names


def test_the_same_names_are_metadata_where_their_values_say_so(read, rng):
    given = {"SOM": rng.integers(1, 9, N), "Tumor": rng.integers(0, 2, N)}
    given |= {name: rng.normal(size=N) for name in ("PC1", "PC2", "emb_0", "emb_1")}
    table = read("cell_id,CD3,CD8,SMA,SOM,Tumor,PC1,PC2,emb_0,emb_1", given)
    assert list(table.var_names) == ["CD3", "CD8", "SMA"]
    for name, values in given.items():
        np.testing.assert_allclose(table.obs[name], values, rtol=1e-6)


def test_classes_that_end_in_cell_are_no_compartments(read, rng):
    classes = {f"{name} cell": rng.integers(0, 2, N) for name in ("T", "B", "NK", "Mast")}
    assert list(read(",".join(["CD3", "Vim", *classes]), classes).var_names) == ["CD3", "Vim"]


def test_scaled_markers_are_no_embedding(read, rng):
    names = ["CD3", "MHC1", "MHC2", "Vim", "BG1", "BG2", "BG3", "SMA"]
    assert list(read(",".join(names), {name: rng.normal(size=N) for name in names}).var_names) == names


def test_shapes_among_markers_in_alphabetical_order_are_shapes(read):
    assert list(read("Actin,CD3,Eccentricity,FoxP3,Perimeter,Vimentin").var_names) == "Actin CD3 FoxP3 Vimentin".split()


@pytest.mark.parametrize(
    ("header", "doubtful"),
    [
        ("CD3,Density,CD8", "Density"),
        ("CD3,visit,CD8", "visit"),
        ("CD3,CD8,meta20", "meta20"),
        ("CD3,CD8,drift", "drift"),
        ("CD3,CD8,x,y,Tumor", "Tumor"),
        ("Centroid X px,Centroid Y px,Cell: CD3 mean,Cell: CD8 mean,CD20", "CD20"),
    ],
)
def test_a_doubtful_column_stops_the_reading_until_it_is_settled(read, rng, header, doubtful):
    given = {"visit": rng.integers(1, 9, N), "meta20": rng.integers(1, 21, N), "drift": rng.normal(size=N)}
    with pytest.raises(ValueError, match=rf"(?s)not clear.*'{doubtful}'.*also_markers= or in not_markers=") as stop:
        read(header, given)
    assert str(pickle.loads(pickle.dumps(stop.value))) == str(stop.value)
    assert set(read(header, given, also_markers=[doubtful]).var_names) == {"CD3", "CD8", doubtful}
    for options in ({"not_markers": doubtful}, {"markers": ["CD3", "CD8"]}):
        table = read(header, given, **options)
        assert list(table.var_names) == ["CD3", "CD8"]
        assert doubtful in table.obs


@pytest.mark.parametrize("option", ["also_markers", "not_markers"])
def test_a_mistyped_name_is_refused(read, option):
    with pytest.raises(ValueError, match="CD99"):
        read("CD3,CD8", **{option: ["CD99"]})


def test_a_flag_is_no_marker_even_if_there_is_nothing_else(read, rng):
    with pytest.raises(ValueError, match="no marker intensities: passed has only two values"):
        read("Area,passed", {"passed": rng.choice([-1, 1], N)})


def test_markers_that_a_person_moved_out_of_a_program_s_span_are_kept(read):
    table = read("CellID,CD3,X_centroid,Y_centroid,ELANE,CD8", {"CellID": np.arange(N)})
    assert list(table.var_names) == ["CD3", "ELANE", "CD8"]


def test_the_account_has_every_column_and_survives_saving(read, rng, tmp_path):
    header = "cell_id,x,y,Notes,CD3_mean,CD3_max,CD8_mean,Perimeter,arm"
    table = read(header, {"Notes": "fine", "arm": rng.integers(0, 2, N)})
    ff.io.write(table, tmp_path / "t.h5ad")
    account = ff.get.columns(anndata.read_h5ad(tmp_path / "t.h5ad"))
    assert list(account["column"]) == header.split(",")
    assert list(account["used_as"]) == ["id", "x", "y", "obs", "marker", "left out", "marker", "obs", "obs"]
    assert list(account["name"][account["used_as"] == "marker"]) == list(table.var_names)
    assert set(account["name"][account["used_as"] == "obs"]) <= set(table.obs)
    assert account["reason"].str.len().min() > 5


@pytest.mark.parametrize("last", [["SD"], ["SD"] * 9, ["Min", "Max"]])
def test_cells_whose_first_value_is_the_name_of_a_statistic_are_cells(read, last):
    table = read("Response,cell_id,x,y,CD3", {"Response": ["PD"] * (N - len(last)) + last})
    assert list(table.obs["cell_id"]) == list(range(1, N + 1))


@pytest.mark.parametrize("first", ["Response", "cell_id"])
def test_rows_that_do_sum_up_the_others_are_not_cells(tmp_path, rng, first):
    cells = pd.DataFrame(rng.uniform(1, 900, (N, 3)), columns=["x", "y", "CD3"])
    summary = cells.agg(["sum", "mean", "std"]).round(2).set_axis(["Total", "Mean", "SD"])
    cells.index = ["PD"] * N if first == "Response" else range(N)
    pd.concat([cells, summary]).to_csv(tmp_path / "t.csv", index_label=first)
    np.testing.assert_allclose(ff.io.read_table(tmp_path / "t.csv").X[:, 0], cells["CD3"], rtol=1e-6)


def test_files_may_spell_a_marker_differently_and_differ_in_metadata(tmp_path):
    values = np.random.default_rng(0).lognormal(size=(2, N, 2))
    pd.DataFrame(values[0], columns=["PD-1", "HLA DR"]).to_csv(tmp_path / "a.csv", index=False)
    other = pd.DataFrame(values[1], columns=["pd1", "HLA_DR"]).assign(arm=np.arange(N) % 2)
    other.iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    table = ff.io.read_table(tmp_path)
    assert list(table.var_names) == ["PD-1", "HLA DR"]
    np.testing.assert_allclose(table.X, np.concatenate(values), rtol=1e-6)
    assert table.obs["arm"].isna().sum() == N
