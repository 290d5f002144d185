"""Answering a state on the page, and bringing the answers back from the journal."""

import numpy as np
import pytest
from playwright.sync_api import expect
from viewer_support import Client, actions, cards, confirm, count_of, press, saved

import fluoroforest as ff

T_CELLS = ["CD4 T", "CD8 T"]


@pytest.fixture(scope="module")
def _untyped():
    return ff.datasets.cells(2500, n_samples=3)


@pytest.fixture(scope="module")
def _typed(_untyped):
    cells = _untyped.copy()
    cells.obs["ff_label"] = cells.obs["cell_type"][::10]
    ff.tl.classify(cells)
    ff.pp.add_state(cells, "PD-1", within=T_CELLS)
    return cells


@pytest.fixture
def typed(_typed):
    return _typed.copy()


def answers(table, marker="PD-1"):
    return table.obs[f"ff_state_{marker}_label"].dropna().to_dict()


def answer_row(client, cells, marker="PD-1"):
    rows = [card["row"] for card in client.until(lambda state: state["queue"])["queue"]]
    types = np.where(cells.obs[f"true_{marker}"].iloc[rows], "positive", "negative").tolist()
    client("label", rows=rows, types=types, was=[None] * len(rows), suggested=[None] * len(rows), via="key")


def test_four_rows_give_the_share_that_classify_then_stores(typed, annotate):
    client = Client(annotate(typed, state="pd1"))
    assert client.types == ["positive", "negative"]
    for _ in range(4):
        answer_row(client, typed)
    gate = client.until(lambda state: state["model"]["labels"] == 40)["gate"]
    assert typed.obs["ff_cell_type"][list(answers(typed))].isin(T_CELLS).all()
    assert typed.obs["ff_label"].notna().sum() == 250
    ff.tl.classify(typed, state="PD-1")
    called = typed.obs["ff_state_PD-1"].dropna() == "positive"
    assert (gate["cells"], gate["share"]) == (len(called), pytest.approx(called.mean()))
    assert (called == typed.obs["true_PD-1"][called.index]).mean() > 0.85
    for op, args in (("add_type", {"name": "dim"}), ("rename_type", {"old": "positive", "new": "bright"})):
        with pytest.raises(RuntimeError, match="cannot change"):
            client(op, **args)


@pytest.mark.slow
def test_one_journal_brings_back_the_types_and_every_state_with_its_audit(typed, _untyped, annotate):
    ff.pp.add_state(typed, "Ki67")
    for marker in ("PD-1", "Ki67"):
        with annotate(typed, state=marker) as viewer:
            answer_row(client := Client(viewer), typed, marker)
            client("draw_audit", n=20)
            answer_row(client, typed, marker)
    with annotate(typed) as viewer:
        Client(viewer)("rename_type", old="CD4 T", new="Helper")

    fresh = _untyped.copy()
    ff.pp.add_labels(fresh, viewer.journal)
    assert fresh.uns["ff_states"] == typed.uns["ff_states"] == '{"PD-1": ["Helper", "CD8 T"], "Ki67": []}'
    for marker in ("PD-1", "Ki67"):
        assert answers(fresh, marker) == answers(typed, marker)
        assert len(answers(fresh, marker)) == 20
        assert fresh.obs[f"ff_state_{marker}_audit"].equals(typed.obs[f"ff_state_{marker}_audit"])
    assert "ff_audit" not in fresh.obs
    fresh.obs["ff_label"] = typed.obs["ff_label"]
    ff.tl.classify(fresh)
    with pytest.warns(UserWarning, match="no label yet"):
        ff.tl.audit(fresh, state="PD-1")
    assert fresh.uns["ff_state_PD-1"]["audit"]["n_drawn"] >= 18

    with pytest.warns(UserWarning, match="Ki67 were not added"):
        ff.pp.add_labels(_untyped[:, _untyped.var_names != "Ki67"].copy(), viewer.journal)
    rest = _untyped[~_untyped.obs_names.isin(list(answers(typed)))].copy()
    with pytest.warns(UserWarning, match="all 20 answers to PD-1"):
        ff.pp.add_labels(rest, viewer.journal)


def test_a_state_that_only_the_journal_knows_resumes(_untyped, annotate):
    first, second = ff.pp.add_state(_untyped, "Ki67", copy=True), _untyped.copy()
    with annotate(first, state="Ki67") as viewer:
        answer_row(Client(viewer), first, "Ki67")
    annotate(second, state="Ki67")
    assert answers(second, "Ki67") == answers(first, "Ki67")
    with pytest.raises(ValueError, match="add_state"):
        annotate(second, state="PD-1")


@pytest.mark.slow
def test_a_row_is_answered_by_keys_by_a_click_or_all_at_once(tissue, annotate, visit):
    table = tissue["table"]
    ff.pp.add_state(tissue, "CD8")
    page = visit((viewer := annotate(tissue, state="CD8")).url)
    row = cards(page)
    expect(page.locator("[data-figure=share]")).to_contain_text("provisional")
    assert len(row) == 10
    assert (np.diff(np.ravel(table[row, "CD8"].X)) >= 0).all()
    expect(page.locator(".ff-add")).to_be_hidden()

    for key in ("n", "y", "2"):
        page.keyboard.press(key)
    count_of(page, 3)
    confirm(page)
    expect(page.locator(".ff-toast")).to_contain_text("Click the first positive cell")
    page.locator(".ff-card").nth(8).click()
    confirm(page)
    count_of(page, 10)
    given = dict(zip(row, ["negative", "positive", *["negative"] * 6, "positive", "positive"], strict=True))
    assert answers(table, "CD8") == given

    expect(page.locator(".ff-card").first).not_to_have_attribute("data-name", row[0])
    second = cards(page)
    page.wait_for_timeout(900)
    page.keyboard.press("Shift+N")
    count_of(page, 20)
    assert answers(table, "CD8") == given | dict.fromkeys(second, "negative")
    expect(page.locator(".ff-card").first).not_to_have_attribute("data-name", second[0])
    page.keyboard.press("Control+z")
    count_of(page, 10)
    expect(page.locator(".ff-card").first).to_have_attribute("data-name", second[0])
    expect(page.locator(".ff-done")).to_have_count(0)
    expect(page.locator("[data-figure=share]")).not_to_contain_text("provisional")

    page.get_by_role("tab", name="Label").click()
    name = press(page, "y")
    saved(page)
    assert answers(table, "CD8") == given | {name: "positive"}
    assert {line["state"] for line in actions(viewer.journal)} == {"CD8"}
    assert "ff_label" not in table.obs
