"""Time from a key press to the next cell on screen, at two labels a second while the model retrains.

    python benchmarks/viewer.py DATA/images/lymphnode_mibi SLIDE

Each folder is either lymphnode_mibi or one that benchmarks/slides.py wrote. Cells get their reference types as labels.
With --two-readers, a second person works on the same journal at the same rate, with a viewer of their own.
Needs Playwright, and Chromium on PATH. Exits with 1 if a median reaches 50 ms or a 95th percentile 100 ms.
"""

import argparse
import contextlib
import io
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import Manager
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import fluoroforest as ff

LABELS_PER_SECOND = 2
MEDIAN_MS, P95_MS = 50, 100
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# The clock starts when the browser receives the key, and stops after the frame that shows the new cell.
STOPWATCH = """() => {
  const root = document.querySelector("[data-cell]");
  let pressed = null;
  window.latencies = [];
  window.taken = 0;
  // A key does nothing while the cell is drawn again, as when a suggestion arrives.
  // Nor while Python is slow to answer, but that wait is on the clock.
  addEventListener("keydown", (event) => {
    if (!root.dataset.cell) return;
    pressed ??= event.timeStamp;
    taken += root.dataset.link !== "silent";
  }, true);
  new MutationObserver(() => {
    if (pressed === null || !root.dataset.cell) return;
    const [start, channel] = [pressed, new MessageChannel()];
    pressed = null;
    channel.port1.onmessage = () => latencies.push(performance.now() - start);
    requestAnimationFrame(() => channel.port2.postMessage(null));
  }).observe(root, { attributeFilter: ["data-cell"] });
}"""
# The title of the expected accuracy says how many labels the model has learned from.
CELL_AND_MODEL = """() => {
  const name = document.querySelector(".ff-app").dataset.cell;
  return name && `${name}\\n${document.querySelector("[data-figure=accuracy]").title}`;
}"""


def load(folder):
    """The prepared cells, and the reference type of each."""
    if (folder / "slide.ome.tif").exists():
        data = ff.io.read_images(folder / "slide.ome.tif", masks=folder / "slide_mask.tif")
        types = pd.read_parquet(folder / "types.parquet")
    else:
        data = ff.io.read_images(folder / "TIFsNoAgg", masks=folder / "segmentationMask.tif")
        types = pd.read_csv(folder / "labels.csv")
    ff.pp.quantify(data)
    ff.pp.qc(data)
    ff.pp.normalize(data)
    return data, data["table"].obs["cell_id"].map(types.set_index("cell_id")["cell_type"]).astype(object)


def press_keys(url, keys, n_labels, together):
    """The latency of each key in ms, and how many models the page showed."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 790})
        page.set_default_timeout(300_000)
        page.goto(url)
        page.wait_for_selector("[data-cell]")
        page.get_by_label("Suggest before I answer").check()  # the slower way: it draws labelled examples too
        page.evaluate(STOPWATCH)
        together.wait()
        page.wait_for_timeout(1000)
        models = set()
        while page.evaluate("taken") < n_labels:
            due = time.perf_counter() + 1 / LABELS_PER_SECOND
            name, model = page.wait_for_function(CELL_AND_MODEL, polling=10).json_value().split("\n")
            models.add(model)
            page.keyboard.press(keys[name])
            time.sleep(max(0, due - time.perf_counter()))
        page.wait_for_function(f"() => latencies.length >= {n_labels}")
        page.wait_for_selector("[data-saved=saved]")
        return page.evaluate("latencies"), len(models) - 1


def measure(folder, n_labels, n_readers):
    """A row for each reader. Each has a process and a browser, and all have one journal."""
    with tempfile.TemporaryDirectory() as scratch, Manager() as manager, ProcessPoolExecutor(n_readers) as pool:
        work = partial(read, folder, n_labels, Path(scratch, "labels.jsonl"), manager.Barrier(n_readers, timeout=1800))
        return list(pool.map(work, ["A", "B"] if n_readers == 2 else [None]))


def read(folder, n_labels, journal, together, annotator):
    data, truth = load(folder)
    types = list(truth.value_counts().index[:9])
    keys = truth.map({name: str(i + 1) for i, name in enumerate(types)}).fillna("0")
    options = {"annotator": annotator, "rng": int(annotator == "B"), "open_browser": False, "block": False}
    with contextlib.redirect_stdout(io.StringIO()), ff.tl.annotate(data, types, journal=journal, **options) as viewer:
        latencies, n_models = press_keys(viewer.url, keys, n_labels, together)
    assert data["table"].obs[f"ff_reading_{annotator}" if annotator else "ff_label"].notna().sum() == n_labels
    figures = dict(zip(["median_ms", "p95_ms", "max_ms"], np.percentile(latencies, [50, 95, 100]), strict=True))
    return {"data": folder.name, "cells": len(truth), "models": n_models, **figures, "load": os.getloadavg()[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--two-readers", action="store_true")
    arguments = parser.parse_args()
    results = pd.DataFrame(
        row for folder in arguments.folders for row in measure(folder, arguments.labels, 1 + arguments.two_readers)
    )
    print(results.round(1).to_string(index=False))
    sys.exit(int((results["median_ms"] >= MEDIAN_MS).any() or (results["p95_ms"] >= P95_MS).any()))
