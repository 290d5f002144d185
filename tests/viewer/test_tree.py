"""The tree of types on the page, in the journal and in QuPath."""

import json

import pytest
from playwright.sync_api import expect
from viewer_support import cell, labels_of, press, saved, suggestion

import fluoroforest as ff
from fluoroforest._labels.type_tree import TypeTree

TREE = {
    "Tumour": "PanCK+",
    "T cell": {"markers": "CD3+", "CD4 T": "CD4+", "CD8 T": "CD8+"},
    "B": "CD20+",
}


def names(page):
    return page.locator(".ff-type").evaluate_all("rows => rows.map((row) => row.dataset.type)")


def edit(page, name, new=None, parent=None):
    page.get_by_label(f"Rename or merge {name}", exact=True).click()
    page.get_by_label("Name", exact=True).fill(new or name)
    if parent is not None:
        page.get_by_label("Subtype of").select_option(parent)
    page.locator(".ff-dialog .ff-primary").click()


@pytest.mark.slow
def test_the_viewer_opens_on_a_first_map_and_a_parent_has_a_key(tissue, annotate, visit):
    page = visit(annotate(tissue, TREE).url)
    suggestion(page)
    expect(page.get_by_text("from your markers")).to_be_visible()
    assert names(page) == ["Tumour", "T cell", "CD4 T", "CD8 T", "B", "Not a cell", "Unknown"]
    first = press(page, "2")
    while not page.locator(".ff-shared").count():
        press(page, " ")
    second = press(page, ",")
    assert labels_of(tissue["table"]) == {first: "T cell", second: "T cell"}


@pytest.mark.slow
def test_a_rearranged_tree_is_saved_undone_and_travels_with_the_journal(tissue, annotate, visit):
    table, fresh = tissue["table"], tissue["table"].copy()
    page = visit((viewer := annotate(tissue, TREE)).url)
    press(page, "2")
    edit(page, "T cell", new="Lymphocyte")
    expect(page.locator("[data-type=Lymphocyte]")).to_be_visible()
    edit(page, "B", parent="Lymphocyte")
    edit(page, "Tumour", parent="Lymphocyte")
    expect(page.locator("[data-type=Tumour]")).to_have_css("margin-left", "10px")
    cell(page)
    page.keyboard.press("Control+z")
    expect(page.locator("[data-type=Tumour]")).to_have_css("margin-left", "0px")
    saved(page)
    expected = {"Tumour": None, "Lymphocyte": None} | dict.fromkeys(["CD4 T", "CD8 T", "B"], "Lymphocyte")
    assert TypeTree.of(table).parents == expected
    assert TypeTree.of(table).rules["Lymphocyte"] == [{"CD3": "pos"}]
    viewer.close()

    assert TypeTree.of(ff.pp.add_labels(fresh, viewer.journal, copy=True)).parents == expected
    annotate(fresh, TREE | {"B": {"Naive B": {}, "Memory B": {}}})  # the same table of types, with one split since
    assert TypeTree.of(fresh).parents == expected | {"Naive B": "B", "Memory B": "B"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("T", "B", {"I": None, "B": "I", "4": "B"}),
        ("I", "4", {"4": None, "T": "4", "B": "4"}),
        ("4", "I", {"I": None, "T": "I", "B": "I"}),
        ("T", None, {"I": None, "4": "I", "B": "I"}),
    ],
)
def test_a_merge_leaves_a_tree(old, new, expected):
    assert TypeTree({"I": None, "T": "I", "4": "T", "B": "I"}).renamed(old, new).parents == expected


@pytest.mark.slow
def test_within_offers_only_that_lineage(typed, annotate, visit):
    ff.pp.add_types(typed, {"Macrophage": {"M1": {}, "M2": {}}})
    page = visit(annotate(typed, within="Macrophage").url)
    assert {typed.obs.loc[press(page, " "), "ff_cell_type"] for _ in range(8)} == {"Macrophage"}


@pytest.mark.slow
def test_qupath_gets_derived_classes_and_gives_back_only_a_persons_changes(typed, tmp_path):
    ff.pp.add_types(typed, TREE)
    core = typed[typed.obs["sample"] == "core1"].copy()
    for level, wanted in ((1, "T cell"), (None, "T cell: CD8 T")):
        ff.io.write(core, tmp_path / "cells.geojson", level=level, overwrite=True)
        written = json.loads((tmp_path / "cells.geojson").read_text())
        classes = [feature["properties"]["classification"] for feature in written["features"]]
        assert classes[core.obs["ff_cell_type"].tolist().index("CD8 T")]["name"] == wanted
    changed = next(i for i, row in enumerate(core.obs.itertuples()) if row.ff_label != row.ff_cell_type == "Tumour")
    classes[changed]["name"] = "T cell: CD4 T"
    (tmp_path / "edited.geojson").write_text(json.dumps(written))
    before = labels_of(core)
    ff.pp.add_labels(core, tmp_path / "edited.geojson")
    assert labels_of(core) == before | {core.obs_names[changed]: "CD4 T"}
