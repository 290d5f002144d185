"""From doubted labels, through the audit, to the typed table."""

import re
import subprocess
import sys
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from viewer_support import Client, actions, cell, labels_of, press, showing, suggestion, teach

import fluoroforest as ff


@pytest.fixture
def table():
    table = ff.datasets.cells(400)
    teach(table)
    return table


@pytest.mark.slow
def test_a_doubted_label_that_is_kept_is_not_offered_again(table, annotate, visit):
    slip = table.obs_names[table.obs["ff_label"] == "Tumour"][0]
    table.obs.loc[slip, "ff_label"] = "Fibroblast"
    fresh, page = table.copy(), visit(annotate(table).url)
    suggestion(page)
    page.get_by_label("Which cells to offer").select_option("suspects")
    expect(page.locator(".ff-badge")).to_have_text("Second look")
    while (name := cell(page)) != slip:
        press(page, " ")
    page.get_by_role("button", name="Keep").click()
    expect(page.locator(".ff-app")).not_to_have_attribute("data-cell", name)
    expect(page.locator(".ff-saved")).to_have_text("Saved")

    client = Client(annotate(fresh))
    client.until(lambda state: state["model"]["source"] == "model")
    client("set_mode", mode="suspects")
    assert client("cells", rows=[fresh.obs_names.get_loc(slip)])[0]["source"] == "doubt"
    assert slip not in [card["name"] for card in client.state["queue"]]
    assert labels_of(fresh)[slip] == "Fibroblast"


def test_classify_names_the_journal_that_has_the_labels_of_a_table_loaded_again(annotate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Client(annotate(ff.datasets.cells(100), ["A"], journal=None)).label([0, 1], "A")
    again = ff.datasets.cells(100)
    with pytest.raises(ValueError, match=r"fluoroforest-labels\.jsonl has labels for 2 of these cells"):
        ff.tl.classify(again)
    with pytest.raises(ValueError, match="Label cells with"):
        ff.tl.classify(ff.datasets.cells(100, rng=1))
    ff.pp.add_types(again, pd.DataFrame({"PanCK": ["+", "-"], "CD45": ["-", "+"]}, ["Tumour", "Immune"]))
    with pytest.warns(UserWarning, match="markers alone. The journal"):
        ff.tl.classify(again)


def test_undo_covers_a_sign_off_and_a_draw_and_audit_cells_stay_in_their_own_queue(table, annotate):
    fresh, viewer = table.copy(), annotate(table)
    client = Client(viewer)
    client.label([1], "Tumour")
    client("sign_off", place=0, signed_off=True)
    client("sign_off", place=1, signed_off=True)
    client("draw_audit", n=200)
    client("set_mode", mode="useful")
    assert not any(card["audit"] for card in client.until(lambda state: state["queue"])["queue"])
    assert [client("undo")["text"] for _ in range(2)] == ["drawing 200 audit cells", "signing off core2"]

    resumed = fresh.copy()
    annotate(resumed)
    ff.pp.add_labels(fresh, viewer.journal)
    for result in (table, resumed, fresh):
        assert result.obs["ff_signed_off"].equals(table.obs["sample"] == "core1")
        assert not np.any(result.obs.get("ff_audit", False))
        assert labels_of(result)[table.obs_names[1]] == "Tumour"


@pytest.mark.slow
def test_an_audit_is_made_smaller_and_its_result_replaces_the_estimate(table, annotate, visit):
    fresh, types = table.copy(), list(table.obs["cell_type"].value_counts().index[:9])
    page = visit(annotate(table, types).url)
    expect(page.locator("[data-figure=accuracy]")).to_contain_text("%")
    page.get_by_label("Which cells to offer").select_option("audit")
    page.keyboard.press("Enter")
    expect(page.locator("[data-figure=audit]")).to_contain_text("0/200")
    skipped, keys = press(page, " "), {name: str(i + 1) for i, name in enumerate(types)}
    press(page, keys.get(table.obs["cell_type"][cell(page)], "0"))

    page.get_by_role("button", name="Make the audit smaller").click()
    expect(page.get_by_role("dialog")).to_contain_text("seen 2 of its 200")
    page.keyboard.type("10\n")
    expect(page.locator("[data-figure=audit]")).to_contain_text("1/10")
    for _ in range(8):
        press(page, keys.get(table.obs["cell_type"][cell(page)], "0"))
    page.get_by_role("button", name="skipped again").click()
    showing(page, skipped)
    press(page, "0")
    called = (table.obs["ff_label"][table.obs["ff_audit"]] != "Unknown").sum()
    expect(page.locator("[data-figure=audited]")).to_have_text(re.compile(rf"\d+% audited .*–\d+%, {called} cells"))
    expect(page.locator("[data-figure=accuracy]")).to_have_count(0)
    expect(page.locator(".ff-label .ff-empty")).to_contain_text("interval")

    annotate(fresh)
    assert fresh.obs["ff_audit"].equals(table.obs["ff_audit"])
    assert fresh.obs["ff_audit"].sum() == 10


@pytest.mark.slow
def test_excluding_auditing_including_and_finishing_gives_the_table_and_the_report(table, visit, tmp_path):
    ff.io.write(table, tmp_path / "cells.h5ad")
    command = [sys.executable, "-m", "fluoroforest", "annotate", "cells.h5ad", "--journal", "j.jsonl", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.strip() for line in process.stdout if line.startswith("http"))
            client = Client(SimpleNamespace(url=url))
            client("exclude", place=2, polygon=None, excluded=True)
            client("draw_audit", n=40)
            while queue := client.state["queue"]:
                name = table.obs["cell_type"].iloc[queue[0]["row"]]
                client.label([queue[0]["row"]], name if name in client.types else "Unknown")
            client("exclude", place=2, polygon=None, excluded=False)
            page = visit(url)
            expect(page.locator("[data-figure=audited]")).to_have_attribute("title", re.compile("says nothing.*core3"))
            page.keyboard.press("[")
            page.get_by_label("Sample", exact=True).select_option(label="core1")
            page.get_by_role("button", name="Sign off").click()
            page.get_by_role("button", name="Finish").click()
            page.keyboard.press("Enter")
            expect(page.locator(".ff-splash")).to_contain_text("the report")
            printed = process.communicate()[0]
        finally:
            process.kill()

    typed = anndata.read_h5ad(tmp_path / "cells-typed.h5ad")
    drawn = {entry["name"] for line in actions(tmp_path / "j.jsonl", "audit") for entry in line["cells"]}
    assert (process.returncode, len(drawn)) == (0, 40)
    assert set(typed.obs_names[typed.obs["ff_audit"]]) == drawn
    assert typed.obs["ff_cell_type"].notna().all()
    assert typed.obs["ff_signed_off"].equals(typed.obs["sample"] == "core1")
    assert re.search("says nothing of .* core3", printed)
    report = (tmp_path / "cells-report.html").read_text("utf-8")
    assert "says nothing" in report
    assert "Signed off" in report
