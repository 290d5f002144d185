"""The stain check in the Overview."""

import pytest
from playwright.sync_api import expect
from viewer_support import Client, actions, saved, teach

import fluoroforest as ff


def without_cd8(table, sample):
    table.X[(table.obs["sample"] == sample).to_numpy(), table.var_names.get_loc("CD8")] = 0
    teach(table)


@pytest.mark.slow
def test_a_failed_stain_is_shown_beside_a_good_one_overruled_and_undone(annotate, visit):
    tissue = ff.datasets.tissue(1200, n_samples=3, n_markers=12)
    table = tissue["table"]
    first = table.obs["sample"].cat.categories[0]
    without_cd8(table, first)
    ff.pp.normalize(tissue)
    page = visit((viewer := annotate(tissue)).url)
    page.get_by_role("tab", name="Overview").click()
    page.get_by_label("Sample", exact=True).select_option("0")
    page.get_by_role("button", name="CD8: failed").click()
    expect(page.locator(".ff-stain-picture b")).to_contain_text([first, "where it worked"])
    page.get_by_role("button", name="It worked").click()
    expect(page.get_by_role("button", name="CD8: ok, you say")).to_be_visible()
    assert ff.get.stains(ff.tl.classify(table, copy=True)).loc[first, "CD8"] == "ok"

    page.keyboard.press("Control+z")
    expect(page.get_by_role("button", name="CD8: failed", exact=True)).to_be_visible()
    page.get_by_label("Look at a stain").select_option("CD20")
    page.get_by_role("button", name="It failed").click()
    expect(page.get_by_role("button", name="CD20: failed, you say")).to_be_visible()
    saved(page)
    said = [(line["sample"], line["marker"], line["verdict"]) for line in actions(viewer.journal, "stain")]
    assert said == [(first, "CD8", "ok"), (first, "CD8", None), (first, "CD20", "failed")]


@pytest.mark.slow
def test_the_viewers_calls_follow_a_verdict_from_the_notebook_or_the_page(annotate):
    table = ff.datasets.cells(3000)
    teach(table)
    first = table.obs["sample"].cat.categories[0]
    ff.pp.set_stain(table, first, "CD8", "failed")
    client = Client(annotate(table))

    def right_calls(version):
        client.until(lambda state: state["model"]["version"] > version and state["model"]["source"])
        types = client("points", place=0, box=None, calls=True, most=3000)["types"]
        rows, codes = client.buffers[0].view("<i4"), client.buffers[3].view("<i2")
        return sum(types[code] == name for code, name in zip(codes, table.obs["cell_type"].iloc[rows], strict=True))

    without = right_calls(0)
    version = client.state["model"]["version"]
    client("set_stain", place=0, marker="CD8", verdict=None)
    assert right_calls(version) > without
