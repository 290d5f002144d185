import errno
import os
import queue
import re
import subprocess
import sys

import image_files
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from viewer_support import actions, cards, cell, confirm, count_of, labels_of, press, saved, showing, suggestion, teach

import fluoroforest as ff
from fluoroforest._utils.messages import progress
from fluoroforest._viewer.background import Learned, Learner

TYPES = ["Tumour", "Fibroblast", *(f"Type {letter}" for letter in "ABCDEFG"), "Treg", "Tfh"]


def test_keys_label_skip_go_back_and_undo_with_no_click_first(tissue, annotate, visit):
    table = tissue["table"]
    ff.tl.sample(tissue, 20)
    sampled = set(table.obs_names[table.obs["ff_sampled"]])
    viewer = annotate(tissue, TYPES)
    page = visit(viewer.url)
    first, unknown, skipped = press(page, "2"), press(page, "0"), press(page, " ")
    typed = cell(page)
    page.keyboard.type("tre")
    press(page, "Enter")
    assert labels_of(table) == {first: "Fibroblast", unknown: "Unknown", typed: "Treg"}
    assert {first, unknown, skipped, typed} <= sampled

    page.keyboard.press("Control+z")
    showing(page, typed)
    page.keyboard.press("Backspace")
    showing(page, skipped)
    page.keyboard.type("Mast\n")
    expect(page.get_by_role("dialog")).to_contain_text("Add the type “Mast”?")
    press(page, "Enter")
    showing(page, typed)
    assert labels_of(table) == {first: "Fibroblast", unknown: "Unknown", skipped: "Mast"}
    assert {"time", "user"} <= set(actions(viewer.journal, "label")[0])

    page.keyboard.down("1")
    expect(page.locator(".ff-app")).not_to_have_attribute("data-cell", typed)
    cell(page)
    page.keyboard.down("1")  # held down
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    saved(page)
    assert len(labels_of(table)) == 4


@pytest.mark.slow
def test_keys_faster_than_the_page_label_only_the_cell_that_is_drawn(tissue, annotate, visit):
    page = visit(annotate(tissue, TYPES).url)
    cell(page)
    page.evaluate("""() => {
        const { dataset } = document.querySelector(".ff-app");
        window.seen = [];
        addEventListener("keydown", ({ key }) => seen.push([dataset.cell, key]), true);
    }""")
    page.keyboard.type("123456789" * 4)
    saved(page)
    meant = [(name, TYPES[int(key) - 1]) for name, key in page.evaluate("seen") if name]
    assert len(meant) > 1
    assert sorted(labels_of(tissue["table"]).items()) == sorted(meant)


@pytest.mark.slow
def test_a_qptiff_opens_with_its_qupath_export(annotate, visit, tmp_path):
    image, mask = image_files.pixels(), image_files.cell_mask()
    ids = image_files.write_geojson(tmp_path / "cells.geojson", mask)
    export = pd.DataFrame(image_files.means(image, mask), columns=[f"{n}: Cell: Mean" for n in image_files.NAMES])
    export[["Centroid X µm", "Centroid Y µm"]] = (image_files.centres(mask) + 0.5) / 2
    export.assign(**{"Image": "scan.qptiff", "Object ID": ids}).to_csv(tmp_path / "cells.tsv", sep="\t", index=False)
    sdata = ff.io.read_images(image_files.write_qptiff(tmp_path / "scan.qptiff", image), table=tmp_path / "cells.tsv")
    page = visit(annotate(sdata, TYPES).url)
    expect(page.locator(".ff-tile")).to_have_count(len(image_files.NAMES))
    expect(page.locator(".ff-label .ff-scale")).to_contain_text("µm")
    name = press(page, "1")
    assert labels_of(sdata["table"]) == {name: "Tumour"}
    assert sdata["table"].obs["cell_id"][name] in ids


@pytest.mark.slow
def test_a_click_on_a_neighbour_labels_the_cell_under_the_pointer(tissue, annotate, visit):
    table, page = tissue["table"], visit(annotate(tissue, TYPES).url)
    first = cell(page)
    own = table[table.obs["image"] == table.obs["image"][first]]
    offsets = own.obsm["spatial"] - table[first].obsm["spatial"]
    nearest = np.argsort(np.hypot(*offsets.T))[1]
    bar, box = page.locator(".ff-label .ff-scale"), page.locator(".ff-label .ff-scene").bounding_box()
    scale = bar.bounding_box()["width"] / float(bar.inner_text().split()[0]) * 0.7  # µm per pixel
    page.mouse.click(
        *(np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]) + scale * offsets[nearest])
    )
    showing(page, own.obs_names[nearest])
    press(page, "1")
    showing(page, first)
    assert labels_of(table) == {own.obs_names[nearest]: "Tumour"}


@pytest.mark.slow
def test_the_model_suggests_and_the_gallery_and_overview_act_on_many_cells(tissue, annotate, visit):
    table = tissue["table"]
    teach(table)
    viewer = annotate(tissue, TYPES[:2])
    page = visit(viewer.url)
    expect(page.locator("[data-figure=accuracy]")).to_contain_text("%")
    suggested = suggestion(page)
    name = press(page, "Enter")
    (entry,) = actions(viewer.journal, "label")[0]["cells"]
    assert (entry["name"], entry["accepted"], labels_of(table)[name]) == (name, True, suggested)

    page.keyboard.press("]")
    page.locator(".ff-card").first.click()
    shown = cards(page)
    page.keyboard.press("2")
    expect(page.locator(".ff-card.ff-done")).to_have_count(1)
    confirm(page)
    count_of(page, 101 + len(shown))
    assert [labels_of(table)[name] for name in shown] == ["Fibroblast"] + ["Tumour"] * (len(shown) - 1)

    page.keyboard.press("]")
    page.get_by_label("Sample", exact=True).select_option(label="core2")
    page.get_by_label("Exclude a region").click()
    box = page.locator(".ff-overview .ff-scene").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for x, y in [(0.5, 0), (0.5, 1), (0, 1)]:
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    page.mouse.up()
    expect(page.locator(".ff-toast")).to_contain_text("Excluded")
    x, in_core = table.obsm["spatial"][:, 0], (table.obs["sample"] == "core2").to_numpy()
    middle = (x[in_core].min() + x[in_core].max()) / 2
    clear = np.abs(x - middle) > 2
    assert np.array_equal((table.obs["ff_qc"] == "excluded")[clear], (in_core & (x < middle))[clear])
    page.get_by_role("button", name="Sign off").click()
    expect(page.get_by_role("button", name="Signed off")).to_be_visible()
    assert actions(viewer.journal, "sign_off")[0]["sample"] == "core2"


@pytest.mark.slow
def test_an_audit_cell_shows_no_suggestion_and_enter_does_nothing(tissue, annotate, visit):
    table = tissue["table"]
    teach(table)
    page = visit(annotate(tissue).url)
    suggestion(page)
    page.get_by_label("Which cells to offer").select_option("audit")
    page.get_by_label("Number of cells").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator(".ff-badge")).to_have_text("Blind audit")
    expect(page.locator(".ff-suggestion, .ff-example")).to_have_count(0)
    page.keyboard.press("Enter")
    name = press(page, "0")
    assert table.obs["ff_label"][table.obs["ff_audit"]].dropna().to_dict() == {name: "Unknown"}


@pytest.mark.slow
def test_contrast_changes_the_picture_and_is_remembered(tissue, annotate, visit):
    viewer = annotate(tissue, TYPES)
    page = visit(viewer.url)
    cell(page)
    brightest = """canvas => Math.max(...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((_, i) => i % 4 === 0))"""
    tile = page.locator(".ff-tile[data-channel=DAPI] canvas")
    assert tile.evaluate(brightest) > 50
    page.locator(".ff-label .ff-chip", has_text="DAPI").click()
    page.get_by_label("White value of DAPI").fill("100000000")
    page.keyboard.press("Tab")
    assert tile.evaluate(brightest) == 0
    while not actions(viewer.journal, "display"):
        page.wait_for_timeout(50)
    page = visit(annotate(tissue).url)
    assert page.locator(".ff-tile[data-channel=DAPI] canvas").evaluate(brightest) == 0


@pytest.mark.slow
def test_a_bare_table_works_in_two_tabs_and_its_names_stay_text(annotate, visit):
    markup = '<img src=x onerror="document.title=1">'
    table = ff.datasets.cells(100)
    del table.obsm["spatial"]
    table.var_names = [markup, *table.var_names[1:]]
    table.obs["sample"], table.obs_names = markup, [f"{markup}{i}" for i in range(100)]
    viewer = annotate(table, [markup, "constructor"])
    one, two = visit(viewer.url), visit(viewer.url)
    first = press(one, "1")
    count_of(two, 1)
    one.keyboard.press("Backspace")
    expect(one.locator(".ff-given b")).to_have_text(markup)
    second = press(two, "2")
    for key in "]]":
        two.keyboard.press(key)
    assert labels_of(table) == {first: markup, second: "constructor"}
    expect(one.locator(".ff-marker", has_text=markup)).to_be_visible()
    assert one.locator("img").count() == two.locator("img").count() == 0


@pytest.mark.slow
def test_a_full_disk_shows_at_once_and_the_cell_comes_back(annotate, visit, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    table = ff.datasets.cells(100)
    viewer = annotate(table, TYPES)
    page = visit(viewer.url)
    name = cell(page)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        page.keyboard.press("1")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("Not saved.*No space left"))
        showing(page, name)
    assert (labels_of(table), actions(viewer.journal, "label")) == ({}, [])
    assert press(page, "2") == name
    assert labels_of(table) == {name: "Fibroblast"}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.slow
def test_labels_are_saved_on_a_disk_that_cannot_lock_files(annotate, visit, monkeypatch, tmp_path, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    viewer = annotate(ff.datasets.cells(100), TYPES)
    name = press(visit(viewer.url), "1")
    assert [line["cells"][0]["name"] for line in actions(viewer.journal, "label")] == [name]
    assert not list(tmp_path.glob("*.busy"))


def test_the_viewers_threads_show_no_progress_bar(annotate, monkeypatch):
    def advise(learner, fit):
        hidden.put(progress([], "Training").disable)
        return Learned()

    hidden = queue.Queue()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(Learner, "advise", advise)
    annotate(ff.datasets.cells(100), TYPES)
    assert (hidden.get(timeout=60), progress([], "Training").disable) == (True, False)


@pytest.fixture
def script(tmp_path):
    """Starts a script that annotates, and returns its process and URL."""
    code = (
        "import fluoroforest as ff; t = ff.datasets.cells(100)\n"
        "ff.tl.annotate(t, ['A', 'B'], open_browser=False); print(sorted(t.obs['ff_label'].dropna().items()))"
    )
    processes = []

    def start():
        processes.append(
            subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        )
        return processes[-1], next(line.strip() for line in processes[-1].stdout if line.startswith("http"))

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.mark.slow
def test_a_script_killed_with_a_torn_line_resumes_and_returns_on_finish(script, visit, tmp_path):
    process, url = script()
    page = visit(url)
    made = {press(page, "1"): "A", press(page, "2"): "B"}
    process.kill()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    name = cell(page)
    page.keyboard.press("1")
    assert cell(page) == name
    with (tmp_path / "fluoroforest-labels.jsonl").open("a") as file:
        file.write('{"time": "20')

    process, url = script()
    page = visit(url)
    count_of(page, 2)
    made[press(page, "1")] = "A"
    page.get_by_role("button", name="Finish").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("This viewer has closed")).to_be_visible()
    assert process.communicate()[0].splitlines()[-1] == str(sorted(made.items()))
    assert (len(made), process.returncode) == (3, 0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of another process's files")
def test_a_disk_that_fills_in_the_middle_of_a_line_leaves_a_whole_journal(script, visit, tmp_path):
    import resource

    process, url = script()
    page, journal = visit(url), tmp_path / "fluoroforest-labels.jsonl"
    made, before = {press(page, "1"): "A"}, journal.read_bytes()
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (len(before) + 40, limits[1]))
    name = cell(page)
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text(f"Not saved: B for {name}")
    showing(page, name)
    assert journal.read_bytes() == before

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
    made[press(page, "2")] = "B"
    assert {line["cells"][0]["name"]: line["cells"][0]["label"] for line in actions(journal, "label")} == made
