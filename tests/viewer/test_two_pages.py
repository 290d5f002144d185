"""Two tabs on one viewer."""

import numpy as np
import pytest
from playwright.sync_api import expect
from viewer_support import Client, cards, cell, confirm, count_of, labels_of, press, saved, showing, suggestion, teach

import fluoroforest as ff


@pytest.fixture
def table():
    return ff.datasets.cells(400)


@pytest.mark.slow
def test_each_tab_has_its_own_cells_and_undoes_its_own_labels(table, annotate, visit):
    viewer = annotate(table, ["A", "B"])
    one, two = visit(viewer.url), visit(viewer.url)
    made = [(press(page, key), name) for _ in range(3) for page, key, name in ((one, "1", "A"), (two, "2", "B"))]
    assert sorted(labels_of(table).items()) == sorted(made)

    one.keyboard.press("Control+Z")  # as with Caps Lock
    undone = made.pop(-2)[0]
    showing(one, undone)
    assert labels_of(table) == dict(made)
    assert undone not in (press(two, "2"), cell(two))


def test_the_last_cells_can_be_taken_from_another_page_and_a_closed_page_gives_up_its_own(table, annotate):
    ff.tl.sample(table, 5, strategy="audit")
    viewer = annotate(table, ["A"])
    one, two = Client(viewer), Client(viewer)
    assert (len(one.state["queue"]), two.state["queue"], two.state["elsewhere"]) == (5, [], 5)
    two("take_over")
    assert (len(two.state["queue"]), one("state")["queue"]) == (5, [])
    two.socket.close()
    one.until(lambda state: len(state["queue"]) == 5)


def test_undoing_follows_a_rename_on_another_page_and_spares_its_labels(table, annotate):
    viewer = annotate(table, ["A", "B", "C"])
    one, two = Client(viewer), Client(viewer)
    one.label([0], "A")
    one.label([0], "B", was="A")
    one.label([1], "A")
    two.label([1], "C", was="A")
    two("rename_type", old="A", new="Alpha")
    with pytest.raises(RuntimeError, match="changed elsewhere"):
        one("undo")
    one("undo")
    assert labels_of(table) == {table.obs_names[0]: "Alpha", table.obs_names[1]: "C"}


@pytest.mark.slow
def test_a_gallery_withdraws_the_cells_that_another_tab_audits_or_excludes(table, annotate, visit):
    teach(table)
    viewer = annotate(table, ["Tumour"])
    page, other = visit(viewer.url), Client(viewer)
    suggestion(page)
    page.keyboard.press("]")
    shown = cards(page)
    other("exclude", place=0, polygon=None, excluded=True)
    other("draw_audit", n=80)
    obs = table.obs.loc[shown]
    out = obs["ff_audit"] | (obs["ff_qc"] == "excluded")
    assert obs["ff_audit"].any()
    expect(page.locator(".ff-withdrawn")).to_have_count(int(out.sum()))
    assert not any("Tumour" in text for text in page.locator(".ff-withdrawn").all_inner_texts())
    before = labels_of(table)
    confirm(page)
    count_of(page, other.state["labelled"] + (~out).sum())
    assert set(labels_of(table)) - set(before) == set(obs.index[~out])

    row = int(np.flatnonzero((table.obs["ff_qc"] == "excluded") & table.obs["ff_label"].isna())[0])
    with pytest.raises(RuntimeError, match="is excluded"):
        other.label([row], "Tumour")


@pytest.mark.slow
def test_one_tabs_colour_leaves_the_others_limits_and_the_options_are_remembered(tissue, annotate, visit):
    viewer = annotate(tissue, ["A"])
    one, two = visit(viewer.url), visit(viewer.url)
    for page in (one, two):
        page.locator(".ff-label .ff-chip", has_text="DAPI").click()
    one.get_by_label("White value of DAPI").fill("4000")
    one.keyboard.press("Enter")
    one.wait_for_timeout(400)
    saved(one)
    two.get_by_label("Colour of DAPI").fill("#123456")
    two.get_by_label("Suggest before I answer").check()
    two.wait_for_timeout(400)
    saved(two)

    page = visit(annotate(tissue).url)
    page.locator(".ff-label .ff-chip", has_text="DAPI").click()
    expect(page.get_by_label("White value of DAPI")).to_have_value("4000")
    expect(page.get_by_label("Colour of DAPI")).to_have_value("#123456")
    expect(page.get_by_label("Suggest before I answer")).to_be_checked()
