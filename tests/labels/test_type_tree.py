import anndata as ad
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff
from fluoroforest._labels.type_tree import TypeTree

PARENTS = {"Immune": None, "T cell": "Immune", "CD4 T": "T cell", "CD8 T": "T cell", "Tumour": None}
NESTED = {"Immune": {"T cell": {"CD4 T": {}, "CD8 T": {}}}, "Tumour": {}}
FILES = {
    "parents.csv": "type,parent,markers\nImmune,,CD45+\nT cell,Immune,CD3+\nCD4 T,T cell,CD4+; CD8-\n"
    "CD8 T,T cell,CD8+\nTumour,,PanCK+\n",
    "from_r.csv": '"";"Parent";"Cell type";"Markers";"Note"\n"1";"Immune";"T cell";"CD3+";NA\n"2";NA;"Immune";NA;"x"\n'
    '"3";"T cell";"CD4 T";"CD4+ CD8-";NA\n"4";"T cell";"CD8 T";"CD8+";NA\n"5";NA;"Tumour";"PanCK+";NA\n',
    "grid.csv": "type,parent,CD3,CD4,CD8,PanCK\nT cell,Immune,1,,,\nCD4 T,T cell,,1,0,\n"
    "CD8 T,T cell,,,1,\nTumour,,,,,1\n",
    "celesta.csv": ",Lineage_level,CD45,CD3,CD4,CD8,PanCK\nImmune,1_0_1,1,NA,NA,NA,NA\nTumour,1_0_2,NA,NA,NA,NA,1\n"
    "T cell,2_1_3,NA,1,NA,NA,NA\nCD4 T,3_3_4,NA,NA,1,0,NA\nCD8 T,3_3_5,NA,NA,NA,1,NA\n",
    "scimap.csv": ",,CD45,CD3,CD4,CD8,PanCK\nall,Immune,pos,,,,\nall,Tumour,,,,,pos\nImmune,T cell,,pos,,,\n"
    "T cell,CD4 T,,,pos,neg,\nT cell,CD8 T,,,,pos,\n",
    "astir.yml": "cell_types:\n  CD4 T: [CD4, CD8-]\n  CD8 T: [CD8]\n  Tumour: [PanCK]\n"
    "hierarchy:\n  Immune:\n    T cell:\n      - CD4 T\n      - CD8 T\n",
    "nested.yaml": "Immune:\n  T cell:\n    markers: CD3+\n    CD4 T: CD4+ CD8-\n    CD8 T: [CD8]\nTumour:\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_tree(unlabelled, tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    ff.pp.add_types(unlabelled, tmp_path / name)
    tree = TypeTree.of(unlabelled)
    assert tree.parents == PARENTS
    assert tree.rules["CD4 T"] == [{"CD4": "pos", "CD8": "neg"}]


@pytest.mark.parametrize(
    "steps",
    [
        [NESTED],
        [pd.DataFrame({"type": list(PARENTS), "parent": list(PARENTS.values())})],
        [["Tumour", "CD4 T"], {"T cell": ["CD4 T", "CD8 T"]}, {"Immune": {"t cell": None}}],
        [{"Immune": {"CD4 T": {}}, "Tumour": {}}, {"Immune": {"T cell": {"CD4 T": {}, "CD8 T": {}}}}],
    ],
)
def test_a_tree_needs_no_markers_and_can_grow(unlabelled, steps):
    for source in steps:
        ff.pp.add_types(unlabelled, source)
    assert TypeTree.of(unlabelled).parents == PARENTS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"CD4 T": {"Immune": {}}}, "cycle"),
        ({"A": {"A": {}}}, "cycle"),
        ({"A": {"C": {}}, "B": {"C": {}}}, "two parents"),
        ({"Tumour": {"CD4 T": {}}}, "two parents"),
        ({"NK": ["CD56", "NKp46-"]}, "NKp46"),
        ({"NK": ["Missing"]}, "Missing"),
        ({"Tumour": {"Unknown": {}}}, "no place in the tree"),
        ({}, "no types"),
        (pd.DataFrame({"type": [f"t{i}" for i in range(30)], "parent": [f"t{i + 1}" for i in range(30)]}), "deep"),
    ],
)
def test_a_bad_tree_is_refused_and_changes_nothing(unlabelled, source, message):
    ff.pp.add_types(unlabelled, NESTED)
    with pytest.raises(ValueError, match=message):
        ff.pp.add_types(unlabelled, source)
    assert TypeTree.of(unlabelled).parents == PARENTS


def test_the_tree_survives_saving_with_any_name(unlabelled, tmp_path):
    ff.pp.add_types(unlabelled, {"Mono/Neu": {"markers": "CD68+", "=A1": {}}})
    ff.io.write(unlabelled, tmp_path / "cells.h5ad")
    assert TypeTree.of(ad.read_h5ad(tmp_path / "cells.h5ad")) == TypeTree.of(unlabelled)


def test_levels_are_the_ancestors_of_the_answer_and_follow_the_tree(typed):
    ff.pp.add_types(typed, NESTED)
    answer = typed.obs["ff_cell_type"].astype(str)
    for level, lineage in ((1, "Immune"), (2, "T cell")):
        assert typed.obs[f"ff_level_{level}"].tolist() == answer.replace(["CD4 T", "CD8 T"], lineage).tolist()
        assert typed.obs[f"ff_level_{level}"].value_counts().all()
    assert typed.obs["ff_level_3"].tolist() == answer.tolist()
    ff.pp.add_types(typed, ["Tumour"], replace=True)
    assert "ff_level_2" not in typed.obs


def test_a_doubtful_call_backs_off_to_the_deepest_lineage_that_passes(unlabelled, model):
    ff.pp.add_types(unlabelled, {"Immune": {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}, "Macrophage": {}}})
    ff.tl.predict(unlabelled, model, min_confidence=0.97)
    p = ff.get.probabilities(unlabelled)
    t_cell = p[["CD4 T", "CD8 T", "Treg"]].sum(axis=1)
    passes = [p.max(axis=1) >= 0.97, t_cell >= 0.97, t_cell + p["Macrophage"] >= 0.97]
    expected = np.select(passes, [p.idxmax(axis=1), "T cell", "Immune"], "Unknown")
    assert unlabelled.obs["ff_cell_type"].tolist() == expected.tolist()
    assert {"T cell", "Unknown"} <= set(expected)


def test_a_cell_with_a_coarse_label_gets_its_likeliest_leaf(unlabelled, model):
    ff.pp.add_types(unlabelled, NESTED)
    unlabelled.obs["ff_label"] = pd.Series("T cell", unlabelled.obs_names[:200])
    ff.tl.predict(unlabelled, model)
    expected = ff.get.probabilities(unlabelled)[["CD4 T", "CD8 T"]].idxmax(axis=1)
    assert unlabelled.obs["ff_cell_type"][:200].tolist() == expected[:200].tolist()


def test_a_subtype_may_be_spelled_nearly_as_its_parent(unlabelled):
    for _ in range(2):
        ff.pp.add_types(unlabelled, {"Immune": {"T cell": {"TCELL": {}, "CD4T": {}}}})
        tree = unlabelled.uns["ff_types"]
        assert dict(zip(tree["types"], tree["parents"], strict=True))["TCELL"] == "T cell"


def test_moving_a_type_leaves_the_order_of_the_others():
    tree = TypeTree(dict.fromkeys("ABCD"))
    assert tree.moved("D", "C").moved("D", None).nodes == list("ABCD")
    assert tree.moved("A", "E").nodes == list("BCDEA")
