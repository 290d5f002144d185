"""What is shown of a cell: the places and colours of markers, "Not a cell", and a hidden suggestion."""

import itertools

import numpy as np
import pytest
from playwright.sync_api import expect
from skimage.color import deltaE_ciede2000, rgb2lab
from viewer_support import Client, actions, cards, cell, labels_of, press, suggestion, teach

import fluoroforest as ff
from fluoroforest._cells.colors import COUNTERSTAIN_COLOR, VIEWER_COLORS

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
}
IN_VIEW = """tiles => tiles.filter((tile) => tile.getBoundingClientRect().bottom <= innerHeight)
    .map((tile) => tile.dataset.channel)"""
TYPES = {"Tumour": "PanCK+", "Immune": "CD45+", "B": "CD20+", "T cell": "CD3+", "CD8 T": "CD8+", "Treg": "CD4+; FOXP3+"}
PARENTS = {"B": "Immune", "T cell": "Immune", "CD8 T": "T cell", "Treg": "T cell"}


def least_difference(colors, vision):
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in colors]) / 255
    seen = rgb2lab((rgb**2.2 @ np.transpose(VISION[vision])).clip(0, 1) ** (1 / 2.2))
    return min(deltaE_ciede2000(*pair) for pair in itertools.combinations(seen, 2))


def in_view(page):
    cell(page)
    return page.locator(".ff-tile").evaluate_all(IN_VIEW)


def composite(page):
    return page.locator(".ff-label .ff-chip")


def remembered(page, journal):
    page.wait_for_timeout(400)
    while not actions(journal, "display"):
        page.wait_for_timeout(50)


@pytest.mark.parametrize("vision", VISION)
def test_the_composites_colours_stay_apart(vision):
    assert least_difference([*VIEWER_COLORS[:4], COUNTERSTAIN_COLOR], vision) > 20


@pytest.mark.slow
def test_markers_keep_their_places_and_those_of_the_likely_types_are_in_view(tissue, annotate, visit, tmp_path):
    rows = [f"{name},{PARENTS.get(name, '')},{rule}" for name, rule in TYPES.items()]
    (tmp_path / "types.csv").write_text("\n".join(["type,parent,markers", *rows]))
    ff.pp.add_types(tissue, tmp_path / "types.csv")
    viewer = annotate(tissue)
    page = visit(viewer.url)
    page.set_viewport_size({"width": 1280, "height": 600})
    suggestion(page)
    for _ in range(5):
        assert in_view(page)[:8] == ["PanCK", "CD45", "CD20", "CD3", "CD8", "CD4", "FOXP3", "DAPI"]
        assert 2 <= composite(page).count() <= 4
        press(page, " ")

    page.locator(".ff-tile[data-channel=SMA]").hover()
    page.locator(".ff-tile[data-channel=SMA] .ff-pin").click()
    page.locator(".ff-label").get_by_label("Set of channels").select_option("T cell")
    page.locator(".ff-tile[data-channel=CD8]").click()
    expect(composite(page)).to_have_text(["DAPI", "CD3", "CD4", "FOXP3"])
    remembered(page, viewer.journal)
    again = visit(viewer.url)
    expect(composite(again)).to_have_text(["DAPI", "CD3", "CD4", "FOXP3"])
    assert in_view(again)[8] == "SMA"


@pytest.mark.slow
def test_a_small_window_shows_what_defines_the_suggestion_and_gallery_tiles_compare(annotate, visit):
    table = ff.datasets.cells(400)
    teach(table)
    viewer = annotate(table)
    client = Client(viewer)
    client.until(lambda state: state["model"]["source"] == "model")
    page, markers = visit(viewer.url), client("hello")["markers"]
    page.set_viewport_size({"width": 1280, "height": 420})
    suggestion(page)
    for _ in range(5):
        (card,) = client("cells", rows=[table.obs_names.get_loc(cell(page))])
        shown = page.locator(".ff-marker").evaluate_all(IN_VIEW.replace("dataset.channel", "textContent"))
        assert {markers[i] for i in card["lead"]} <= set(shown) < set(markers)
        press(page, " ")
    page.keyboard.press("]")
    assert len(cards(page)) > 1
    assert len(set(page.locator(".ff-minis").all_text_contents())) == 1


def test_the_markers_of_an_audit_cell_do_not_depend_on_the_model(annotate):
    shown = []
    for taught in (False, True):
        ff.tl.sample(table := ff.datasets.cells(400), 10, strategy="audit")
        if taught:
            teach(table)
        client = Client(annotate(table, ["Tumour"]))
        client.until(lambda state, taught=taught: bool(state["model"]["source"]) == taught)
        found = client("cells", rows=np.flatnonzero(table.obs["ff_audit"]).tolist())
        shown.append([(card["lead"], card["deciding"]) for card in found])
    assert shown[0] == shown[1]


@pytest.mark.slow
def test_one_key_says_not_a_cell_and_the_model_suggests_it(annotate, visit):
    table = ff.datasets.cells(400, not_cells=0.2)
    viewer = annotate(table, ["Tumour"])
    name = press(visit(viewer.url), ";")
    assert labels_of(table) == {name: "Not a cell"}
    teach(table)
    client = Client(viewer)
    client("set_mode", mode="useful")
    client.until(lambda state: state["model"]["labels"] >= 100)
    assert "Not a cell" not in client.types
    shown = client("gallery", types=["Not a cell"], order="sure", start=0, n=10)["cells"]
    assert [table.obs["cell_type"][card["name"]] for card in shown] == ["Not a cell"] * 10


@pytest.mark.slow
def test_the_suggestion_follows_the_answer_unless_the_journal_says_otherwise(tissue, annotate, visit):
    teach(tissue["table"])
    ff.pp.add_types(tissue, {"Any": {name: {} for name in tissue["table"].obs["ff_label"].dropna()}})
    viewer = annotate(tissue)
    page = visit(viewer.url)
    expect(page.locator(".ff-verdict")).to_have_text("The suggestion follows your answer")
    suggested = suggestion(page)
    page.get_by_label("Suggest before I answer").uncheck()
    expect(page.locator(".ff-suggestion, .ff-example, .ff-shared, .ff-usual")).to_have_count(0)
    for key in (",", "Enter"):
        page.keyboard.press(key)
        expect(page.locator(".ff-toast")).to_contain_text("To see it first")
    name = press(page, "0")
    expect(page.locator(".ff-toast")).to_contain_text(f"The suggestion was {suggested}")
    (line,) = actions(viewer.journal, "label")
    assert [(entry["name"], entry["label"], entry["suggested"]) for entry in line["cells"]] == [(name, "Unknown", None)]
    suggestion(page)
    while not any(line["options"].get("suggest") for line in actions(viewer.journal, "display")[-1:]):
        page.wait_for_timeout(50)
    expect(visit(viewer.url).get_by_label("Suggest before I answer")).to_be_checked()


@pytest.mark.slow
def test_a_small_laptop_shows_every_type_that_has_a_key(annotate, visit):
    page = visit(annotate(ff.datasets.cells(100), list("ABCDEFGHIJ"), annotator="A").url)
    page.set_viewport_size({"width": 1280, "height": 600})
    for _ in range(5):  # until the pace is shown
        press(page, "1")
    last, below = (page.locator(f'[data-type="{name}"]').bounding_box() for name in ("I", "Not a cell"))
    assert last["y"] + last["height"] <= below["y"]
