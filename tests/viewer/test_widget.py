"""The widget in a real JupyterLab."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from types import ModuleType

import pytest
from playwright.sync_api import expect
from viewer_support import actions, cell, count_of, press

import fluoroforest as ff
from fluoroforest._viewer.widget import Widget

CELLS = [
    "import os, anndata, fluoroforest as ff\n"
    "open('pid', 'w').write(str(os.getpid()))\n"
    "data = anndata.read_h5ad('cells.h5ad')",
    "ff.tl.annotate(data, ['A', 'B'], journal='labels.jsonl')",
    "print('labels:', sorted(data.obs['ff_label'].dropna().items()))",
    "ff.tl.classify(data)" + "\n" * 60,
]
KINDS_OF_CELLS = "jupyterapp.shell.currentWidget.content.widgets.map((cell) => cell.model.type)"


@pytest.fixture
def lab(tmp_path):
    pytest.importorskip("jupyterlab")
    ff.io.write(ff.datasets.cells(200), tmp_path / "cells.h5ad")
    code = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [code | {"source": source} for source in CELLS],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (tmp_path / "n.ipynb").write_text(json.dumps(notebook))
    token, home = secrets.token_hex(), tmp_path / "jupyter"
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"], str(home))
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    environment = os.environ | folders | {"JUPYTER_TOKEN": token}
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment)
    try:
        while not (found := [path for path in home.glob("jpserver-*.json") if path.stat().st_size]):
            assert server.poll() is None
            time.sleep(0.1)
        yield f"http://127.0.0.1:{json.loads(found[0].read_text())['port']}/lab/tree/n.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


def run_cell(page, index):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'", polling=100
    )
    page.locator(".jp-Cell .jp-InputPrompt").nth(index).click()
    page.keyboard.press("Shift+Enter")


def open_viewer(page):
    """Load the cells, run `annotate` and wait for the widget."""
    run_cell(page, 0)
    expect(page.locator(".jp-InputPrompt").first).to_have_text(re.compile(r"\d"), timeout=120_000)
    run_cell(page, 1)
    expect(page.locator(".ff-app[data-saved=saved][data-cell]")).to_have_count(1, timeout=120_000)


@pytest.mark.slow
def test_labels_made_in_jupyterlab_reach_the_table_and_survive_killing_the_kernel(visit, lab, tmp_path):
    page = visit(lab)
    open_viewer(page)
    expect(page.get_by_text("Click here to use the keys")).to_be_visible()
    page.locator(".ff-figures").click()
    # In a notebook, 1 and 2 would turn the cell into a heading.
    made = {press(page, "1"): "A", press(page, "2"): "B"}
    expect(page.locator(".ff-app")).to_have_count(1)
    assert len(actions(tmp_path / "labels.jsonl", "label")) == 2

    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    page.locator(".jp-Dialog button.jp-mod-accept").click()
    page.locator(".ff-figures").click()
    expect(page.locator(".ff-alerts")).to_contain_text(re.compile("run the cell again", re.IGNORECASE))
    page.keyboard.type("00dd")  # restart the kernel, and delete the cell
    expect(page.locator(".jp-Dialog")).to_have_count(0)
    assert page.evaluate(KINDS_OF_CELLS) == ["code"] * len(CELLS)

    open_viewer(page)
    count_of(page, 2)
    page.locator(".ff-figures").click()
    made[press(page, "1")] = "A"
    run_cell(page, 2)
    expect(page.locator(".jp-OutputArea-output", has_text="labels: [")).to_have_text(f"labels: {sorted(made.items())}")
    assert len(made) == 3


@pytest.mark.slow
def test_the_widget_takes_no_keys_unasked_or_unseen_and_closes_when_its_data_is_loaded_again(visit, lab, tmp_path):
    page = visit(lab)
    open_viewer(page)
    expect(page.locator(".ff-app:focus-within")).to_have_count(0)
    page.locator(".ff-figures").click()
    press(page, "1")
    second = cell(page)
    page.locator(".jp-WindowedPanel-outer").evaluate("panel => panel.scrollBy(0, 600)")
    expect(page.locator(".ff-middle")).not_to_be_in_viewport()
    page.keyboard.type("1 + 2")
    assert page.locator(".ff-app").get_attribute("data-cell") == second
    assert len(actions(tmp_path / "labels.jsonl", "label")) == 1

    run_cell(page, 0)
    expect(page.locator(".ff-splash")).to_contain_text("`data` now holds other data")
    run_cell(page, 3)
    expect(page.locator(".jp-OutputArea-output", has_text="ValueError")).to_contain_text(
        "labels.jsonl has labels for 1"
    )


def test_on_colab_every_message_leaves_from_the_thread_that_was_asked(annotate, monkeypatch):
    viewer, sent = annotate(ff.datasets.cells(100), ["A"]), []
    monkeypatch.setitem(sys.modules, "google.colab", ModuleType("colab"))
    widget = Widget(viewer._protocol)
    widget.send = lambda message, buffers: sent.append((threading.current_thread(), message))
    widget._receive({"page": "p", "id": 0, "op": "hello"})
    assert "state" in sent[-1][1]["result"]
    while not any(message.get("state", {}).get("queue") for _, message in sent):
        time.sleep(0.05)
        viewer._session.loop.wake()
        widget._receive({"page": "p", "id": 1, "op": "ping"})
    assert {thread for thread, _ in sent} == {threading.current_thread()}
