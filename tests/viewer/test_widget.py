"""The widget in a real JupyterLab."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect
from viewer_support import actions, count_of, press

CELLS = [
    "import os, anndata, fluoroforest as ff\n"
    "open('pid', 'w').write(str(os.getpid()))\n"
    "data = anndata.read_h5ad('cells.h5ad')\n"
    "ff.tl.annotate(data, ['A', 'B'], journal='labels.jsonl')",
    "print('labels:', sorted(data.obs['ff_label'].dropna().items()))",
]


@pytest.fixture
def lab(tmp_path):
    pytest.importorskip("jupyterlab")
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


def test_labels_made_in_jupyterlab_reach_the_table_and_survive_killing_the_kernel(visit, lab, tmp_path):
    import fluoroforest as ff

    ff.io.write(ff.datasets.cells(200), tmp_path / "cells.h5ad")
    page = visit(lab)
    run_cell(page, 0)
    # In a notebook, 1 and 2 would turn the cell into a heading.
    made = {press(page, "1"): "A", press(page, "2"): "B"}
    expect(page.locator(".ff-app")).to_have_count(1)
    expect(page.locator(".jp-CodeCell")).to_have_count(2)
    assert len(actions(tmp_path / "labels.jsonl", "label")) == 2

    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    page.locator(".jp-Dialog button.jp-mod-accept").click()
    page.locator(".ff-figures").click()
    expect(page.locator(".ff-alerts")).to_contain_text(re.compile("run the cell again", re.IGNORECASE))

    run_cell(page, 0)
    expect(page.locator(".ff-app")).to_have_attribute("data-saved", "saved")
    count_of(page, 2)
    made[press(page, "1")] = "A"
    run_cell(page, 1)
    expect(page.locator(".jp-OutputArea-output", has_text="labels: [")).to_have_text(f"labels: {sorted(made.items())}")
    assert len(made) == 3
