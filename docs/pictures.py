"""Renew the manual's pictures from the demo's study: ``python docs/pictures.py``. Needs the test tools and Chromium."""

import io
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import fluoroforest as ff
from fluoroforest.cli import main

DOCS = Path(__file__).parent.resolve()


def keep(picture, name, widest=1000):
    """Save a picture small. Those of tissue are named .jpg, which takes a third of the bytes."""
    image = Image.open(picture).convert("RGB")
    image.thumbnail((widest, widest), Image.Resampling.LANCZOS)
    image.save(DOCS / "_static" / name, optimize=True, quality=80, subsampling=0)


def draw_examples():
    """Run each example that a picture directly follows."""
    names = {"ff": ff, "adata": ff.io.read_table("typed.h5ad")}
    for page in sorted(DOCS.glob("*.md")):
        for code, name in re.findall(r"```python\n([^`]+)```\n\n!\[.*\]\(_static/(\S+)\)", page.read_text("utf-8")):
            exec(code, names)
            plt.savefig(picture := io.BytesIO(), dpi=100, bbox_inches="tight")
            plt.close("all")
            keep(picture, name)


def photograph_viewer(page):
    """Show a Treg, midway through labelling."""
    truth = ff.io.read_table("typed.h5ad").obs["cell_type"]
    sdata = ff.io.read_images("images", masks="masks", pixel_size=0.7)
    ff.pp.quantify(sdata)
    ff.pp.normalize(sdata)
    ff.pp.add_types(sdata, "types.csv")
    for n in (100, 40):
        ff.tl.sample(sdata, n)
        ff.pp.add_labels(sdata, truth[sdata["table"].obs["ff_sampled"]])
    ff.tl.classify(sdata)
    obs = sdata["table"].obs
    xy = sdata["table"].obsm["spatial"]
    obs["from_centre"] = abs(xy - xy.mean(axis=0)).sum(axis=1)
    tregs = obs[(obs["ff_prob_Treg"] > 0.97) & ~obs["ff_sampled"]]
    obs.loc[tregs["from_centre"].idxmin(), "ff_sampled"] = True  # so the viewer offers it first
    with ff.tl.annotate(sdata, open_browser=False, block=False) as viewer:
        page.goto(viewer.url)
        expect(page.get_by_text("expected accuracy").first).to_be_visible(timeout=120_000)
        page.wait_for_timeout(5000)
        keep(io.BytesIO(page.screenshot()), "viewer.png", widest=1366)


if __name__ == "__main__":
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        assert main(["demo", "-o", "."]) == 0
        shutil.copy("typed.h5ad", "study.h5ad")
        keep("first_map.png", "first_map.jpg")
        keep("comparison.png", "comparison.png")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            photograph_viewer(browser.new_page(viewport={"width": 1366, "height": 768}))
            page = browser.new_page(viewport={"width": 1100, "height": 620})
            page.goto(Path("report.html").resolve().as_uri())
            keep(io.BytesIO(page.screenshot()), "report.png", widest=1100)
        draw_examples()
