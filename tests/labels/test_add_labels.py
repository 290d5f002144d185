import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import fluoroforest as ff
from fluoroforest._labels import cell_identity, journal


def labels(table):
    return table.obs["ff_label"].dropna().astype(str).to_dict()


def written(tmp_path, text, name="labels.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def clicks(cells, scale=1.0):
    """Points near the centres of every third cell of image a."""
    xy = (cells.obsm["spatial"][:100:3] + np.random.default_rng(1).uniform(-3, 3, (34, 2))) * scale
    return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "label": cells.obs["truth"].to_numpy()[:100:3]})


def test_labels_follow_ids_when_rows_are_shuffled(cells):
    given = cells.obs["truth"].sample(50, random_state=0)
    ff.pp.add_labels(cells, given)
    assert labels(cells) == given.to_dict()
    assert len(cells.uns["ff_label_colors"]) == len(cells.obs["ff_label"].cat.categories) == 3


@pytest.mark.parametrize(
    "text",
    [
        ",0\na_2,T\nb_1,B\n",
        "a_2,T\nb_1,B\n",
        "Cell type;Cell\nT;a_2\nB;b_1\n;b_2\n",
        "which,what\na_2,T\nb_1,B\n",
        '"","cell","label"\n"1","a_2","T"\n"2","b_1","B"\n',
        "Image,Object ID,Classification\na.ome.tif,2,T\nb.ome.tif,1.0,B\nb.ome.tif,2,Ignore*\n",
        '"","x"\n"a_2","T"\n"b_1","B"\n',
        "Slide ID,Patient,cell_id,label\na,p1,2,T\nb,p2,1,B\n",
        "fov,label,cell_type\na,2,T\nb,1,B\n",
    ],
)
def test_files_as_people_make_them(tmp_path, cells, text):
    ff.pp.add_labels(cells, written(tmp_path, text))
    assert labels(cells) == {"a_2": "T", "b_1": "B"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",label\n0,B\n1,T\n2,B\n", "row number"),
        ("B,T\na_1,a_2\na_3,a_4\n", "names of cells"),
        ("core,x,y,label\nC-7,10,10,B\n", "are in C-7, but the table has a"),
    ],
)
def test_files_that_would_misplace_labels_are_refused(tmp_path, cells, text, cause):
    with pytest.raises(ValueError, match=cause):
        ff.pp.add_labels(cells[:100].copy(), written(tmp_path, text), ignore_missing=True)


def test_a_first_label_that_reads_like_a_header_is_kept(tmp_path, cells):
    ff.pp.add_labels(cells, written(tmp_path, "a_2,Cell\nb_1,B\n"))
    assert labels(cells) == {"a_2": "Cell", "b_1": "B"}


def test_a_bare_id_must_be_unique_and_a_view_keeps_to_itself(cells):
    with pytest.raises(ValueError, match=r"several images.*sample="):
        ff.pp.add_labels(cells, {2: "T"})
    view = cells[100:]
    ff.pp.add_labels(view, {2: "T", 3: 0})
    assert labels(view) == {"b_2": "T", "b_3": "0"}
    assert "ff_label" not in cells.obs
    assert labels(ff.pp.add_labels(cells, {2: "T"}, sample="a", copy=True)) == {"a_2": "T"}
    assert "ff_label" not in cells.obs


def test_numbers_of_another_image_do_not_land_on_this_one(cells):
    with pytest.raises(ValueError, match="2 in b"):
        ff.pp.add_labels(cells[:100].copy(), pd.DataFrame({"image": ["b"], "cell_id": [2], "label": ["T"]}))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"a_1": "T", "c_9": "B"}, "no cell for 1 .* c_9"),
        (pd.Series(["T", "B"]), "row number"),
        ([{"a_1": "T"}, {"a_1": "B"}], "a_1 is T .* but B"),
        ({"a_1": None}, "no labels"),
        (pd.DataFrame({"cell": ["a_1"], "label": ["T"], "phenotype": ["B"]}), "several columns"),
        (pd.DataFrame({"cell": ["a_1"], "ff_cell_type": ["T"]}), "predictions"),
        (pd.DataFrame({"x": [10], "y": [10], "label": ["T"]}), "which sample"),
    ],
)
def test_refusals_leave_the_table_unchanged(cells, source, cause):
    with pytest.raises(ValueError, match=cause):
        ff.pp.add_labels(cells, source)
    assert "ff_label" not in cells.obs
    assert not cells.uns


def test_changing_a_label_takes_overwrite(cells):
    ff.pp.add_labels(cells, {"a_1": "T", "a_2": "B", "gone": "B"}, ignore_missing=True)
    color = cells.uns["ff_label_colors"][list(cells.obs["ff_label"].cat.categories).index("B")]
    ff.pp.add_labels(cells, {"a_1": "T", "a_2": None})
    with pytest.raises(ValueError, match="a_1 from T to B"):
        ff.pp.add_labels(cells, {"a_1": "B", "a_3": "B"})
    assert labels(cells) == {"a_1": "T", "a_2": "B"}
    ff.pp.add_labels(cells, {"a_1": "B"}, overwrite=True)
    assert labels(cells) == {"a_1": "B", "a_2": "B"}
    assert cells.uns["ff_label_colors"] == [color]


def test_spellings_become_one_type_but_signs_stay_apart(cells):
    with pytest.warns(UserWarning, match="'treg' as 'Treg'"):
        ff.pp.add_labels(
            cells, dict(zip(cells.obs_names, ["treg", "Treg", "Treg ", "CD4+", "CD4-", "unknown"], strict=False))
        )
    assert list(labels(cells).values()) == ["Treg", "Treg", "Treg", "CD4+", "CD4-", "Unknown"]


def test_points_find_their_cells_and_strays_are_reported(cells):
    points = pd.concat([clicks(cells), pd.DataFrame({"x": [900], "y": [900], "label": ["B"]})], ignore_index=True)
    with pytest.warns(UserWarning, match=r"1 of the labels .* B at \(900, 900\)"):
        ff.pp.add_labels(cells, points, sample="a")
    assert labels(cells) == cells.obs["truth"][:100:3].to_dict()


@pytest.mark.parametrize("scale", [0.325, 0.5, 0.65, 2.0])
def test_another_unit_is_noticed(cells, scale):
    with pytest.raises(ValueError, match="µm"):
        ff.pp.add_labels(cells, clicks(cells, scale), sample="a")
    stated = clicks(cells, scale).rename(columns={"x": "Centroid X µm", "y": "Centroid Y µm"})
    with pytest.raises(ValueError, match="Give pixel_size="):
        ff.pp.add_labels(cells, stated, sample="a")
    ff.pp.add_labels(cells, stated, sample="a", pixel_size=scale)
    assert labels(cells) == cells.obs["truth"][:100:3].to_dict()


def test_qupath_points_go_to_the_cell_under_them(tmp_path):
    sdata = ff.datasets.tissue(100, n_samples=1, n_markers=8)
    mask = np.asarray(sdata["core1_cells"])
    ids = sdata["table"].obs["cell_id"].to_numpy()[::10]
    corners = [(np.argwhere(mask == i)[0][::-1] + 0.5).tolist() for i in ids]
    properties = {"objectType": "annotation", "classification": {"names": ["CD3", "CD8"], "color": [0, 0, 0]}}
    feature = {"type": "Feature", "geometry": {"type": "MultiPoint", "coordinates": corners}, "properties": properties}
    ff.pp.add_labels(sdata, written(tmp_path, json.dumps(feature), "points.geojson"))
    assert labels(sdata["table"]) == {f"core1_{i}": "CD3: CD8" for i in ids}


def test_qupaths_table_of_points_is_in_pixels(tmp_path, cells):
    cells.obs["spatial_unit"] = "µm"
    rows = [f"{x}\t{y}\t{name}\t255" for x, y, name in clicks(cells, 2).to_numpy()]
    path = written(tmp_path, "\n".join(["x\ty\tclass\tcolor\t", *rows]), "a-points.tsv")
    ff.pp.add_labels(cells, path, pixel_size=0.5)
    assert labels(cells) == cells.obs["truth"][:100:3].to_dict()


def renumbered(cells):
    """The same tissue after a new segmentation, in which each id is another cell's."""
    new = cells.copy()
    order = np.r_[np.roll(np.arange(100), 7), 100:200]
    new.obsm["spatial"] = cells.obsm["spatial"][order] + np.random.default_rng(0).uniform(-1, 1, (200, 2))
    new.obs["truth"] = cells.obs["truth"].to_numpy()[order]
    return new


@pytest.mark.parametrize("name", ["old.h5ad", "old.csv"])
def test_labels_of_an_old_segmentation_follow_position_not_id(tmp_path, cells, name):
    new = renumbered(cells)
    ff.pp.add_labels(cells, cells.obs["truth"][::4])
    ff.io.write(cells, tmp_path / name)
    ff.pp.add_labels(new, tmp_path / name)
    assert len(labels(new)) == 50
    assert labels(new).items() <= new.obs["truth"].to_dict().items()


def test_journal_restores_labels_exclusions_and_the_audit(tmp_path, cells):
    new = renumbered(cells)[:100].copy()
    described = cell_identity.describe(cells, np.arange(0, 40, 4))
    truth = cells.obs["truth"][:36:4]
    journal.Journal(tmp_path / "j.jsonl").append(
        {"action": "audit", "cells": [described[0] | {"round": 2}]},
        {"action": "label", "cells": [cell | {"label": name} for cell, name in zip(described, truth, strict=False)]},
        {"action": "exclude", "excluded": True, "cells": described[-1:]},
    )
    ff.pp.add_labels(cells, tmp_path / "j.jsonl")
    assert labels(cells) == truth.to_dict()
    assert list(cells.obs_names[cells.obs["ff_audit"]]) == ["a_1"]
    assert list(cells.obs_names[cells.obs["ff_qc"] == "excluded"]) == ["a_37"]
    with pytest.raises(ValueError, match="by='position'"):
        ff.pp.add_labels(new, tmp_path / "j.jsonl")
    ff.pp.add_labels(new, tmp_path / "j.jsonl", by="position")
    assert len(labels(new)) == 9
    assert labels(new).items() <= new.obs["truth"].to_dict().items()


def test_predictions_never_come_back_but_corrections_do(tmp_path, cells):
    cells = cells[:100].copy()
    fresh, given = cells.copy(), cells.obs["truth"][:30]
    ff.pp.add_labels(cells, given)
    ff.tl.classify(cells)
    for name in ("out.csv", "out.geojson"):
        ff.io.write(cells, tmp_path / name)
        assert labels(ff.pp.add_labels(fresh, tmp_path / name, copy=True)) == given.to_dict()
    with pytest.raises(ValueError, match="predictions"):
        ff.pp.add_labels(fresh, tmp_path / "out.csv", column="ff_predicted")

    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    features[50]["properties"]["classification"]["name"] = "Treg"
    rows = [
        {"Image": "a.tif", "Object ID": f["id"], "Name": p["name"], "Classification": p["classification"]["name"]}
        | p["measurements"]
        for f in features
        for p in [f["properties"]]
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "back.tsv", sep="\t", index=False)
    for path in (written(tmp_path, json.dumps(features), "back.geojson"), tmp_path / "back.tsv"):
        assert labels(ff.pp.add_labels(fresh, path, copy=True)) == given.to_dict() | {"a_51": "Treg"}

    unmarked = pd.DataFrame(rows)[["Name", "Classification"]].rename(columns={"Name": "cell"})
    with pytest.warns(UserWarning, match="repeat this table's predictions"):
        ff.pp.add_labels(cells, unmarked)
    assert labels(cells) == given.to_dict() | {"a_51": "Treg"}


def test_the_papers_files_by_id_and_by_position(public_data):
    files = [public_data / "labels" / name for name in ("C7_annotations.csv", "C-7_coords.csv")]
    expected, coords = (pd.read_csv(file, index_col=0) for file in files)
    obs = pd.DataFrame({"sample": "C-7", "cell_id": coords.index, "spatial_unit": "µm"}, index="C-7_" + coords.index)
    table = AnnData(obs=obs, obsm={"spatial": coords.iloc[:, :2].to_numpy()})
    anew = AnnData(obs=obs.drop(columns="cell_id").set_axis([f"n{i}" for i in range(len(obs))]), obsm=dict(table.obsm))
    ff.pp.add_labels(table, files[0])
    assert labels(table) == expected["0"].add_prefix("C-7_").to_dict()
    ff.pp.add_labels(anew, files)
    assert list(anew.obs["ff_label"].astype(object).fillna("")) == list(table.obs["ff_label"].astype(object).fillna(""))
