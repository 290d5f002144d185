"""Time from a key press to the next cell on screen, while the model retrains.

    python benchmarks/viewer.py                              # simulated tissue
    python benchmarks/viewer.py IMAGES --masks MASKS --types types.csv
    python benchmarks/viewer.py slide.h5ad                   # a table that remembers its images

Cells get their type from --types (cell_id, cell_type) or obs["cell_type"], else by their brightest marker.
Needs Playwright, and Chromium on PATH.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import fluoroforest as ff
from fluoroforest._data import get_table

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# The clock starts when the browser receives the key, and stops after the frame that shows the new cell.
STOPWATCH = """() => {
  const root = document.querySelector("[data-cell]");
  let pressed = null;
  window.latencies = [];
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => {
    if (pressed === null || !root.dataset.cell) return;
    const [start, channel] = [pressed, new MessageChannel()];
    pressed = null;
    channel.port1.onmessage = () => latencies.push(performance.now() - start);
    requestAnimationFrame(() => channel.port2.postMessage(null));
  }).observe(root, { attributeFilter: ["data-cell"] });
}"""


def load(args):
    if args.data is None:
        return ff.datasets.tissue(args.cells, n_samples=1)
    if args.data.suffix == ".h5ad":
        return anndata.read_h5ad(args.data)
    data = ff.io.read_images(args.data, masks=args.masks)
    ff.pp.quantify(data)
    return data


def answers(table, path):
    if path is not None:
        return table.obs["cell_id"].map(pd.read_csv(path, index_col="cell_id")["cell_type"])
    if "cell_type" in table.obs:
        return table.obs["cell_type"]
    return pd.Series(table.var_names[np.nan_to_num(table.X).argmax(axis=1)], table.obs_names)


def measure(url, keys, n_labels, rate):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 790})
        start = time.perf_counter()
        page.goto(url)
        page.wait_for_selector("[data-cell]", timeout=300_000)
        first_cell, fits = time.perf_counter() - start, set()
        page.evaluate(STOPWATCH)
        page.wait_for_timeout(1000)
        start = time.perf_counter()
        for i in range(n_labels):
            page.wait_for_function("document.querySelector('[data-cell]') !== null", polling=10)
            name, model = page.evaluate(
                "[document.querySelector('.ff-app').dataset.cell, document.querySelector('[data-figure=accuracy]').title]"
            )
            fits.add(model)
            page.keyboard.press(keys[name])
            time.sleep(max(0, start + (i + 1) / rate - time.perf_counter()))
        page.wait_for_function(f"latencies.length === {n_labels}")
        latencies = page.evaluate("latencies")
    median, p95, longest = np.percentile(latencies, [50, 95, 100]).round(1).tolist()
    return {
        "first_cell_s": round(first_cell, 1),
        "models_seen": len(fits) - 1,
        "median_ms": median,
        "p95_ms": p95,
        "max_ms": longest,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--types", type=Path)
    parser.add_argument("--cells", type=int, default=6000, help="the size of the simulated tissue")
    parser.add_argument("--labels", type=int, default=150)
    parser.add_argument("--rate", type=float, default=2, help="labels a second")
    args = parser.parse_args()

    data = load(args)
    ff.pp.normalize(data)
    table = get_table(data)
    truth = answers(table, args.types).astype(object)
    types = list(truth.value_counts().index[:9])
    keys = truth.map({name: str(i + 1) for i, name in enumerate(types)}).fillna("0")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with ff.tl.annotate(data, types, journal=Path(folder, "j.jsonl"), open_browser=False, block=False) as viewer:
            opening = round(time.perf_counter() - start, 1)
            figures = measure(viewer.url, keys, args.labels, args.rate)
    assert table.obs["ff_label"].notna().sum() == args.labels
    print(json.dumps({"cells": table.n_obs, "open_s": opening, **figures, "load": round(os.getloadavg()[0], 1)}))


if __name__ == "__main__":
    main()
