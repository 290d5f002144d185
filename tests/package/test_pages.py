"""The manual's pages: their code runs, their links lead somewhere, and their messages are the package's own."""

import ast
import json
import re
import shlex
import shutil
import uuid
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import yaml
from viewer_support import Client

import fluoroforest as ff
from fluoroforest.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """The language and the code of each block, except those after a comment `<!-- not run: why -->`."""
    blocks = re.findall(r"(<!-- not run: .+ -->\n)?```(\w+)\n((?s:.*?))```", page.read_text("utf-8"))
    return [
        (language, code)
        for skipped, language, code in blocks
        if not skipped and (language == "python" or re.search("^fluoroforest ", code, re.M))
    ]


def test_links_lead_to_files():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
        if not ((ROOT if target.startswith("tutorials/") else page.parent) / target).exists()
    ]
    assert broken == []


def test_troubleshooting_quotes_real_messages():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("src/**/*.py"))
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    terms = re.findall(r"^(`.+`)\n: ", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.M)
    quoted = re.findall("`(.+?)`", " ".join(terms))
    assert len(quoted) > 10
    assert [words for words in quoted if words not in texts] == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The demo's folder, and the other files that the pages name."""
    folder = tmp_path_factory.mktemp("study")
    assert main(["demo", "--cells", "1800", "--no-cache", "-o", str(folder)]) == 0
    typed = ff.io.read_table(folder / "typed.h5ad")
    raw = typed.to_df("ff_raw")
    (folder / "panel.csv").write_text("\n".join(["name", *raw.columns]))
    shutil.copy(folder / "images/core1.ome.tif", folder / "slide.ome.tif")
    shutil.copy(folder / "typed.h5ad", folder / "cells.h5ad")
    is_first = (typed.obs["image"] == "core1").to_numpy()
    export_from_qupath(folder, typed[is_first], raw[is_first])
    pack_archives(folder, typed)
    more = ff.datasets.cells(400, n_samples=1, rng=1)
    more.obs = more.obs.assign(sample="core13", image="core13").rename(index=lambda name: name.replace("1_", "13_"))
    ff.io.write(more, folder / "more.h5ad")
    return folder


def export_from_qupath(folder, cells, values):
    ids, centres = [str(uuid.UUID(int=i + 1)) for i in range(cells.n_obs)], cells.obsm["spatial"]
    columns = {"Image": "slide.ome.tif", "Object ID": ids}
    columns |= {"Centroid X µm": centres[:, 0] / 2, "Centroid Y µm": centres[:, 1] / 2}
    for where in ("Cell", "Nucleus"):
        columns |= {f"{where}: {name} {how}": values[name].to_numpy() for name in values for how in ("mean", "max")}
    pd.DataFrame(columns).to_csv(folder / "measurements.tsv", sep="\t", index=False)
    pd.DataFrame({"Object ID": ids, "label": cells.obs["cell_type"]})[::2].to_csv(folder / "labels.csv", index=False)
    outlines = shapely.buffer(shapely.points(centres), 5, quad_segs=3)
    objects = [
        {"type": "Feature", "id": i, "geometry": outline.__geo_interface__, "properties": {"objectType": "cell"}}
        for i, outline in zip(ids, outlines, strict=True)
    ]
    (folder / "cells.geojson").write_text(json.dumps(objects))
    for cell, name in zip(objects, cells.obs["cell_type"], strict=True):
        cell["properties"]["classification"] = {"name": name}
    (folder / "labelled.geojson").write_text(json.dumps(objects[::2]))
    pixels = tifffile.imread(folder / "slide.ome.tif")
    metadata = {"axes": "CYX", "Channel": {"Name": list(values)}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(folder / "slide.ome.tif", pixels, photometric="minisblack", metadata=metadata)


def pack_archives(folder, typed):
    (folder / "archives").mkdir()
    for image in ("core1", "core2", "core3"):
        own = typed.obs[typed.obs["image"] == image]
        np.savez(
            folder / f"archives/{image}.npz",
            X=np.moveaxis(tifffile.imread(folder / f"images/{image}.ome.tif"), 0, -1),
            y=tifffile.imread(folder / f"masks/{image}.tif"),
            cell_types=dict(zip(own["cell_id"], own["cell_type"].cat.codes + 1, strict=True)),
        )
    names = ["BACKGROUND", *typed.obs["cell_type"].cat.categories]
    meta = {"cell_types": dict(enumerate(names)), "targets": list(typed.var_names)}
    (folder / "archives/meta.yaml").write_text(yaml.safe_dump(meta))


@pytest.fixture
def reader(study, monkeypatch):
    """Whenever a viewer waits, answers some of its cells and presses Finish. Gives a true type where it knows one."""
    truth, wait = ff.io.read_table(study / "typed.h5ad").obs["cell_type"], ff.Viewer.wait

    def answer(page, n):
        for _ in range(n):
            cell = page.until(lambda state: state["queue"])["queue"][0]
            name = truth.get(cell["name"])
            page.label([cell["row"]], name if name in page.types else page.types[cell["row"] % 2], cell["label"])

    def label_and_finish(viewer):
        page = Client(viewer)
        if page.state["pending"].get("second"):
            page("set_mode", mode="second")
            answer(page, 8)
        else:
            answer(page, 12)
        page("finish")
        wait(viewer)

    monkeypatch.setattr(ff.Viewer, "wait", label_and_finish)
    monkeypatch.setattr("webbrowser.open", lambda url: True)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_code_of_a_page_runs(page, study, reader, tmp_path, monkeypatch):
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    sdata = ff.io.read_images("images", masks="masks", table="typed.h5ad")
    names = {"ff": ff, "sdata": sdata, "adata": ff.io.read_table("typed.h5ad")}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            plt.close("all")
        else:
            for command in re.findall("^fluoroforest (.+)", code, re.M):
                assert main(shlex.split(command, comments=True)) == 0, command
