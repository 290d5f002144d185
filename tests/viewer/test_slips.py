"""Habits and slips of the hand make no label."""

import re

import pytest
from playwright.sync_api import expect
from viewer_support import (
    Client,
    actions,
    cards,
    cell,
    confirm,
    count_of,
    labels_of,
    press,
    saved,
    showing,
    suggestion,
    teach,
)

import fluoroforest as ff
from fluoroforest._viewer import background


@pytest.fixture
def table():
    return ff.datasets.cells(400)


@pytest.mark.slow
def test_a_double_click_labels_one_cell_and_a_merge_moves_no_key(table, annotate, visit):
    page = visit(annotate(table, ["A", "B", "C"]).url)
    first = cell(page)
    page.locator("[data-type=A] .ff-choose").dblclick(delay=60)
    saved(page)
    assert labels_of(table) == {first: "A"}

    page.get_by_label("Rename or merge A").click()
    page.keyboard.type("B\n")
    expect(page.locator("[data-type=A]")).to_have_count(0)
    cell(page)
    page.keyboard.press("1")
    second = press(page, "3")
    assert labels_of(table) == {first: "B", second: "C"}


def test_a_type_keeps_its_key_and_colour_through_merges_renames_and_restarts(table, annotate):
    def styles(client):
        return {entry["name"]: (entry["key"], entry["color"]) for entry in client.state["types"]}

    fresh, client = table.copy(), Client(annotate(table, ["A", "B", "C"]))
    given = styles(client)
    client("rename_type", old="A", new="C")
    assert styles(client) == {"B": given["B"], "C": given["C"]}
    client("undo")
    client("add_type", name="Typo")
    client("undo")
    client("add_type", name="NK")
    added = styles(client)["NK"]
    client("rename_type", old="NK", new="NKT")
    client("add_type", name="NK")
    client.label([0], "NK")
    found = styles(client)
    assert list(found.items())[:4] == [*given.items(), ("NKT", added)]
    assert [key for key, _ in found.values()] == [1, 2, 3, 4, 5]
    assert len({color for _, color in found.values()}) == 5

    assert styles(Client(annotate(fresh))) == found
    assert list(fresh.uns["ff_label_colors"]) == [found["NK"][1]]
    reordered = styles(Client(annotate(fresh, ["C", "B", "A"])))
    assert (reordered["C"], reordered["A"]) == ((1, given["C"][1]), (3, given["A"][1]))


@pytest.mark.slow
def test_the_gallery_confirms_only_what_was_meant_and_keeps_its_page(annotate, visit, monkeypatch):
    monkeypatch.setattr(background, "_POOL", 500)
    table = ff.datasets.cells(1200)
    teach(table)
    page = visit(annotate(table, ["Tumour", "Fibroblast"]).url)
    suggestion(page)
    page.keyboard.press("]")
    shown, selected = cards(page), page.locator(".ff-card[aria-pressed=true]")
    estimate = int(page.locator(".ff-gallery .ff-bar .ff-hint").inner_text().split("about ")[1])
    assert estimate == pytest.approx(
        ((table.obs["cell_type"] == "Tumour") & table.obs["ff_label"].isna()).sum(), rel=0.3
    )

    page.locator(".ff-card").first.click()
    confirm(page)
    expect(page.locator(".ff-toast")).to_contain_text("selected cells' type first")
    page.locator(".ff-card").nth(1).dblclick()
    showing(page, shown[1])
    page.keyboard.press("]")
    expect(selected).to_have_attribute("data-name", shown[0])
    page.keyboard.press("2")
    expect(page.locator(".ff-done")).to_have_count(1)
    page.locator(".ff-card").nth(2).click()
    page.keyboard.press("Control+z")
    expect(page.locator(".ff-done")).to_have_count(0)
    expect(selected).to_have_attribute("data-name", shown[2])
    assert (cards(page), len(labels_of(table))) == (shown, 300)

    page.keyboard.press("Escape")
    page.evaluate("""() => {
        const first = () => document.querySelector(".ff-card").dataset.name;
        const [before, enter] = [first(), new KeyboardEvent("keydown", { key: "Enter" })];
        const turned = new Promise((done) => new MutationObserver(() => first() !== before && setTimeout(done, 250))
            .observe(document.querySelector(".ff-grid"), { childList: true }));
        window.again = turned.then(() => document.querySelector(".ff-app").dispatchEvent(enter));
    }""")
    page.keyboard.press("Enter")
    page.evaluate("() => window.again")
    saved(page)
    assert len(labels_of(table)) == 300 + len(shown)

    page.keyboard.press("Control+z")
    count_of(page, 300)
    expect(page.locator(".ff-card").first).to_have_attribute("data-name", shown[0])
    assert not table.obs["ff_sampled"].any()


@pytest.mark.slow
def test_keys_after_typing_a_contrast_label_and_arrows_on_a_slider_do_not(tissue, annotate, visit):
    viewer = annotate(tissue, ["A", "B"])
    page = visit(viewer.url)
    page.locator(".ff-label .ff-chip", has_text="DAPI").click()
    white = page.get_by_label("White value of DAPI")
    white.fill("4000")
    page.keyboard.press("Enter")
    first = press(page, "2")
    expect(white).to_have_value("4000")

    second, slider = cell(page), page.get_by_label("White of DAPI")
    slider.click()
    start = float(slider.input_value())
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert float(slider.input_value()) == pytest.approx(start + 0.006)
    assert press(page, "1") == second
    assert (labels_of(tissue["table"]), actions(viewer.journal, "skip")) == ({first: "B", second: "A"}, [])


@pytest.mark.slow
def test_the_overview_labels_no_excluded_cell_and_outlives_a_rename(table, annotate, visit):
    teach(table)
    page = visit(annotate(table, ["Tumour"]).url)
    cell(page)
    page.keyboard.press("[")
    page.keyboard.press("1")
    expect(page.locator(".ff-type.ff-marked")).to_have_count(1)
    page.get_by_label("Rename or merge Tumour").click()
    page.keyboard.type("Cancer\n")
    expect(page.locator("[data-type=Cancer]")).to_be_visible()
    page.wait_for_function("""() => {
        const canvas = document.querySelector(".ff-overview canvas");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.some((value, i) => i % 4 < 3 && value);
    }""")

    page.get_by_label("Exclude the sample").click()
    expect(page.locator(".ff-toast")).to_contain_text("Excluded")
    box = page.locator(".ff-overview .ff-scene").bounding_box()
    for shift in range(0, 200, 10):
        page.mouse.click(box["x"] + box["width"] / 2 + shift, box["y"] + box["height"] / 2)
        if page.locator(".ff-app").get_attribute("data-view") == "label":
            break
    expect(page.locator(".ff-badge")).to_have_text("Excluded")
    before = labels_of(table)
    page.keyboard.press("2")
    expect(page.locator(".ff-toast")).to_contain_text("Include it in the Overview")
    assert labels_of(table) == before


@pytest.mark.slow
def test_long_names_differ_on_screen_and_cells_without_positions_have_no_shares(table, annotate, visit):
    names = [f"CD8 positive tissue resident memory T cell, {end}" for end in ("exhausted", "activated")]
    table.obs["ff_label"] = [names[0], names[1]] * 10 + [None] * 380
    del table.obsm["spatial"]
    page = visit(annotate(table, names).url)
    suggestion(page)
    expect(page.locator(".ff-suggestion b")).to_have_text(re.compile("^…(exhausted|activated)$"))
    fits = "names => names.map((name) => name.scrollWidth <= name.clientWidth)"
    assert page.locator(".ff-choose .ff-name").evaluate_all(fits) == [True] * 4
    page.keyboard.press("[")
    expect(page.locator(".ff-overview")).to_contain_text("no positions")
    assert page.locator(".ff-choose .ff-tally").all_inner_texts() == ["10", "10", "0", "0"]


def double_click(page, between):
    """At a person's speed, so that the page has changed before the second click."""
    page.mouse.down()
    page.mouse.up()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(300)


@pytest.mark.slow
def test_a_double_click_settles_one_disagreement(table, annotate, visit):
    for name in "AB":
        ff.pp.add_labels(table, dict.fromkeys(table.obs_names[:3], name), annotator=name)
    page = visit(annotate(table, annotator="C").url)
    page.get_by_label("Which cells to offer").select_option("disagreements")
    page.locator(".ff-reading").first.hover()
    first = cell(page)
    double_click(page, lambda: page.wait_for_selector(f"[data-cell]:not([data-cell='{first}'])"))
    saved(page)
    assert labels_of(table) == {first: "A"}


@pytest.mark.slow
def test_a_double_click_in_the_overview_opens_that_cell_and_not_a_neighbour(tissue, annotate, visit):
    page, opened = visit(annotate(tissue, ["A"]).url), []
    cell(page)
    page.keyboard.press("[")
    page.wait_for_timeout(1000)
    for x in range(660, 720, 6):
        page.mouse.move(x, 300)
        if page.locator(".ff-tip").is_visible():
            double_click(page, lambda: (page.wait_for_timeout(400), opened.append(cell(page))))
            showing(page, opened[-1])
            page.keyboard.press("[")
            page.wait_for_timeout(300)
    assert opened


@pytest.mark.slow
def test_a_double_enter_accepts_nothing_for_the_next_cell(table, annotate, visit):
    teach(table)
    viewer = annotate(table)
    page = visit(viewer.url)
    suggestion(page)
    first = cell(page)
    page.keyboard.type("treg")
    # From inside the page, so that a busy machine cannot draw the two apart.
    page.evaluate("""async () => {
        const [one, two] = [0, 1].map(() => new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        document.activeElement.dispatchEvent(one);
        while (!document.querySelector("[data-cell] .ff-suggestion")) await new Promise(requestAnimationFrame);
        document.activeElement.dispatchEvent(two);
    }""")
    saved(page)
    assert [line["cells"][0]["name"] for line in actions(viewer.journal, "label")] == [first]


@pytest.mark.slow
def test_a_key_straight_after_undo_does_not_label_the_cell_that_is_leaving(table, annotate, visit):
    page = visit(annotate(table, ["A", "B"]).url)
    first = press(page, "1")
    cell(page)
    page.evaluate("""() => [{ key: "z", ctrlKey: true }, { key: "2" }].forEach(
        (keys) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", keys)))""")
    showing(page, first)
    saved(page)
    assert labels_of(table) == {}
