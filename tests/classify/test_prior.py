import io

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from fluoroforest._classify.prior import prior_scores
from fluoroforest._formats import marker_table

PANEL = ["PanCK", "CD45", "CD3", "CD4", "CD8", "FOXP3", "CD68", "CD163", "HLA-DR"]
TYPES = {
    "Tumour": ["PanCK"],
    "Immune": ["CD45"],
    "CD4 T": ["CD45", "CD3", "CD4"],
    "CD8 T": ["CD45", "CD3", "CD8"],
    "Treg": ["CD45", "CD3", "CD4", "FOXP3"],
    "Macrophage": ["CD45", "CD68", "HLA-DR"],
}
GRID = pd.DataFrame([[int(m in has) for m in PANEL] for has in TYPES.values()], list(TYPES), PANEL)

CELESTA = """\
,Lineage_level,PanCK,CD45,CD3,CD4,CD8,FOXP3,CD68,HLA.DR
Tumour,1_0_1,1,0,0,0,0,0,0,0
Immune,1_0_2,0,1,NA,NA,NA,NA,NA,NA
CD4 T,2_2_3,0,NA,1,1,0,NA,0,0
CD8 T,2_2_4,0,NA,1,0,1,0,0,0
Macrophage,2_2_5,0,NA,0,0.5,0,0,1,1
Treg,3_3_6,0,NA,NA,NA,0,1,0,0
"""
SCIMAP = """\
,,PANCK,CD45,CD3,CD4,CD8,FOXP3,CD68,CD163
all,Tumour,pos,,,,,,,
all,Immune,,pos,,,,,,
Immune,Macrophage,,,,,,,anypos,anypos
Immune-rest,CD4 T,,,allpos,allpos,neg,,,
Immune-rest,CD8 T,,,allpos,,allpos,,,
CD4 T,Treg,,,,,,pos,,
"""
ASTIR = "cell_states:\n  active:\n    - Ki67\ncell_types:\n" + "".join(
    f"  {name}:\n" + "".join(f"    - {marker}\n" for marker in has) for name, has in TYPES.items()
)
LISTS = "Cell type;Markers\n" + "".join(f"{name};{'+, '.join(has)}+\n" for name, has in TYPES.items())


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    kinds = rng.choice(list(TYPES), 600, p=[0.5, 0.1, 0.15, 0.1, 0.03, 0.12])
    values = rng.lognormal(0, 0.25, (600, len(PANEL))) * (1 + 15 * GRID.loc[kinds].to_numpy())
    values[:, PANEL.index("CD163")] *= 1 + 15 * ((kinds == "Macrophage") & (rng.random(600) < 0.5))
    obs = pd.DataFrame({"kind": kinds}, index=[f"c{i}" for i in range(600)])
    return ad.AnnData(values * np.logspace(-2, 4, len(PANEL)), obs=obs, var=pd.DataFrame(index=PANEL))


def agreement(cells, prior):
    scores = prior_scores(cells, prior, np.arange(cells.n_obs))
    np.testing.assert_allclose(scores.sum(axis=1), 1, rtol=1e-5)
    assert set(scores.columns) == set(TYPES)
    return (scores.idxmax(axis=1) == cells.obs["kind"]).groupby(cells.obs["kind"]).mean().min()


@pytest.mark.parametrize(
    "prior",
    [
        TYPES,
        {"cell_types": TYPES, "cell_states": {"active": ["Ki67"]}},
        {name: "+ ".join(has) + "+ " + ("CD45-" if name == "Tumour" else "PanCK-") for name, has in TYPES.items()},
        {name: {"positive": has, "negative": [] if name == "Tumour" else ["panck"]} for name, has in TYPES.items()},
        GRID.to_dict("index"),
        GRID.drop(columns="CD163"),
        GRID.T,
        GRID.astype(bool),
        2 * GRID - 1,
        GRID.map(["-", "+"].__getitem__).rename_axis("type").reset_index(),
        pd.read_csv(io.StringIO(CELESTA)),
        pd.read_csv(io.StringIO(CELESTA), index_col=0),
        pd.read_csv(io.StringIO(SCIMAP)),
        pd.read_csv(io.StringIO(SCIMAP), index_col=[0, 1]),
    ],
)
def test_each_way_to_write_a_marker_table_finds_the_types(cells, prior):
    assert agreement(cells, prior) > 0.95


@pytest.mark.parametrize(("name", "text"), [("a.csv", CELESTA), ("a.csv", SCIMAP), ("a.yml", ASTIR), ("a.csv", LISTS)])
def test_files_find_the_types(cells, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert agreement(cells, str(tmp_path / name)) > 0.95


def test_scaled_values_find_the_types(cells):
    scaled = cells.copy()
    scaled.X = np.log(cells.X) - np.log(cells.X).mean(axis=0)
    assert agreement(scaled, TYPES) > 0.95


def test_a_subtype_needs_its_parents_markers(cells):
    odd = cells.copy()
    tumour = np.flatnonzero(odd.obs["kind"] == "Tumour")[:3]
    odd.X[tumour, PANEL.index("FOXP3")] *= 16
    assert set(prior_scores(odd, pd.read_csv(io.StringIO(SCIMAP)), tumour).idxmax(axis=1)) == {"Tumour"}


def test_zero_means_either_where_a_table_has_minus_one(cells):
    signed = pd.DataFrame({"CD3": [1, -1], "CD4": [0, 0]}, ["T", "Other"])
    rows = np.arange(50)
    expected = prior_scores(cells, {"T": ["CD3"], "Other": ["CD3-"]}, rows)
    pd.testing.assert_frame_equal(prior_scores(cells, signed, rows), expected)


def test_scores_do_not_depend_on_the_rows_asked_for_and_survive_missing_values(cells):
    holes = cells.copy()
    holes.X[3] = np.nan
    everything = prior_scores(holes, TYPES, np.arange(600))
    pd.testing.assert_frame_equal(prior_scores(holes, TYPES, np.array([9, 3])), everything.iloc[[9, 3]])
    np.testing.assert_allclose(everything.iloc[3], 1 / len(TYPES))


def test_a_column_suggests_its_names_and_nothing_where_it_has_none():
    table = ad.AnnData(np.zeros((4, 1)), obs=pd.DataFrame({"named": ["T", None, "B", "unknown"]}, index=list("abcd")))
    scores = prior_scores(table, "named", np.arange(4))
    assert scores.to_dict("list") == {"B": [0, 0.5, 1, 0.5], "T": [1, 0.5, 0, 0.5]}


def test_an_unmeasured_marker_that_no_type_depends_on_is_ignored_with_a_warning(cells):
    with pytest.warns(UserWarning, match="CD20"):
        assert agreement(cells, GRID.assign(CD20=0)) > 0.95


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        ({"B": ["CD45", "CD20"]}, ValueError, "'B'.*CD20"),
        ({"T": 3}, ValueError, "list of names"),
        ({}, ValueError, "no marker"),
        (GRID.map([0, "maybe"].__getitem__), ValueError, "'maybe' for PanCK"),
        (GRID.reset_index(drop=True), ValueError, "type names"),
        (GRID.add_prefix("Cell: "), ValueError, "No column"),
        ("leiden", ValueError, "neither a file nor a column"),
        ("absent.csv", FileNotFoundError, "absent.csv"),
        (["CD3"], TypeError, "list"),
    ],
)
def test_bad_priors_are_refused(cells, prior, error, message):
    with pytest.raises(error, match=message):
        prior_scores(cells, prior, np.arange(5))


@pytest.mark.parametrize("text", ["CD3+HLA-DR-CD8-CD4+", "CD3+/HLA-DR-/CD8-/CD4+", "CD3 CD4 HLA-DR- CD8-"])
def test_markers_may_be_run_together_as_immunologists_write_them(text):
    (definition,) = marker_table.read({"T": text}, ["CD3", "CD4", "CD8", "HLA-DR"])
    assert definition.rules == {"CD3": "pos", "CD4": "pos", "CD8": "neg", "HLA-DR": "neg"}


def test_an_absent_marker_is_not_cut_into_one_that_is_there():
    with pytest.warns(UserWarning, match="ignored: CD45-RO"):
        (definition,) = marker_table.read({"T": "CD3+ CD45-RO-"}, ["CD3", "CD45"])
    assert definition.rules == {"CD3": "pos"}
