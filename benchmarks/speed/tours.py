"""Every public function and command, in the order in which a user meets them."""

import os
import tempfile
from contextlib import chdir, contextmanager
from operator import attrgetter

import anndata as ad
import numpy as np
import pandas as pd

import fluoroforest as ff

from .inputs import CORE_CELLS
from .peers import size_of
from .timing import timed, timed_python

EVERY = "Every function and command"
NAMESPACES = ("io", "pp", "tl", "get", "pl", "datasets")
TYPES = {
    "Tumour": "PanCK+",
    "Immune": {"markers": "CD45+", "CD4 T": "CD3+; CD4+", "CD8 T": "CD3+; CD8+", "B": "CD20+"},
}
# These need more than typed cells.
OF_A_STUDY = ("agreement", "changes", "columns", "comparison", "disagreements", "state", "states")


class Tour:
    """Calls public functions by name, and passes each one's row and usage to `report`."""

    def __init__(self, report=lambda row, usage: None):
        self.report, self.called = report, set()

    def __call__(self, name, *args, detail="", **kwargs):
        function = attrgetter(name)(ff)
        usage, result = timed(_drawn(function) if name.startswith("pl.") else function, *args, **kwargs)
        self.called.add(name)
        self.report(f"`{name}` {detail}".strip(), usage)
        return result

    def command(self, name, *args, until=None):
        self.report(f"`fluoroforest {name}`", timed_python("-m", "fluoroforest", name, *args, until=until))


def _drawn(plot):
    """A plot does much of its work only when it is rendered."""
    import matplotlib.pyplot as plt

    def draw(*args, **kwargs):
        if (drawn := plot(*args, **kwargs)) is not None:
            drawn.figure.savefig(os.devnull, format="png")
        plt.close("all")

    return draw


@contextmanager
def _scratch(inputs):
    with tempfile.TemporaryDirectory(dir=inputs.folder) as folder, chdir(folder):
        yield


def learn(run, data, cells):
    def answer(flag):
        return cells.obs["cell_type"][cells.obs[flag]]

    run("pp.qc", data)
    run("pp.normalize", data)
    run("tl.sample", data, 300, detail="300 first cells")
    run("pp.add_labels", data, answer("ff_sampled"))
    run("tl.classify", data)
    run("tl.sample", data, 25, detail="25 more")
    model = run("tl.train", data)
    run("Model.save", model, "model.npz")
    run("Model.load", "model.npz")
    run("tl.predict", data, model)
    run("tl.cross_validate", data)
    run("tl.learning_curve", data)
    run("tl.cluster", data)
    for strategy, options in {"cluster": {}, "marker": {"high": "FOXP3", "low": "CD8"}, "audit": {}}.items():
        run("tl.sample", data, 200, strategy=strategy, **options, detail=f"by {strategy}")
    ff.pp.add_labels(data, answer("ff_audit"))
    run("tl.audit", data)
    run("tl.evaluate", data, model, label_key="cell_type")
    return model


def look(run, data):
    for name in ff.get.__all__:
        if name not in ("crops", *OF_A_STUDY):
            run(f"get.{name}", data)
    for name in ff.pl.__all__:
        if name not in ("channels", "gallery", "report", *OF_A_STUDY):
            run(f"pl.{name}", data)
    run("pl.report", data, "report.html")
    run("io.write", data, "typed.h5ad", detail="`.h5ad`")
    run("tl.annotate", data, journal="journal.jsonl", open_browser=False, block=False, detail="opening").close()


def from_pixels(run, folder):
    data = run("io.read_images", folder / "slide.ome.tif", masks=folder / "slide_mask.tif")
    run("pp.quantify", data)
    cells, types = data["table"], pd.read_parquet(folder / "types.parquet").set_index("cell_id")["cell_type"]
    cells.obs["cell_type"] = types[cells.obs["cell_id"]].array
    # The slide repeats one core, and copies of a cell would be clustered once and barred from the audit.
    cells.X *= np.random.default_rng(0).uniform(0.9, 1.1, cells.shape).astype(np.float32)
    model = learn(run, data, cells)
    look(run, data)
    run("get.crops", data, cells.obs["ff_audit"], detail="200 cells")
    run("pl.channels", data)
    run("pl.gallery", data)
    for suffix in (".zarr", ".csv", ".geojson"):
        options = {"images": False} if suffix == ".zarr" else {}
        run("io.write", data, f"typed{suffix}", **options, detail=f"`{suffix}`")
    run("get.columns", run("io.read_table", "typed.csv"))
    cells.obs.loc[cells.obs["ff_round"] == 1, ["cell_id", "ff_label"]].to_csv("labels.csv", index=False)
    run("pp.segment", ff.io.read_images(folder / "slide.ome.tif"))
    return model


def commands(run, folder):
    images = (folder / "slide.ome.tif", "--masks", folder / "slide_mask.tif")
    run.command("annotate", *images, "--cell-types=A,B", "--journal=new.jsonl", "--no-browser", until="http://")
    run.command("classify", *images, "--labels=labels.csv", "-o", "classified.h5ad")
    run.command("predict", *images, "--model=model.npz", "-o", "predicted.h5ad")


def whole_study(run, n_cells, seed):
    """From a table of markers to a comparison of patients."""
    cells = ff.datasets.cells(n_cells, n_samples=10, n_markers=30, rng=seed)
    truth, samples = cells.obs["cell_type"], cells.obs["sample"].cat.categories
    cells.obs["arm"] = cells.obs["sample"].isin(samples[::2])
    ff.pp.normalize(cells)
    run("pp.add_types", cells, TYPES)
    run("tl.classify", cells, detail="a first map")
    run("get.disagreements", cells)
    run("tl.sample", cells, 300, detail="from a first map")
    answers = truth[cells.obs["ff_sampled"]]
    run("pp.add_labels", cells, [answers, answers[:100]], annotator=["A", "B"], detail="two readers")
    run("tl.classify", cells, detail="with a tree")
    run("pp.set_stain", cells, samples[0], "CD20", "failed")
    run("tl.classify", cells, detail="with a failed stain")
    run("pp.add_state", cells, "Ki67")
    run("tl.sample", cells, 40, state="Ki67", detail="a state")
    run("tl.classify", cells, state="Ki67", detail="a state")
    run("tl.compare", cells, groupby="arm")
    for name in ("agreement", "changes", "comparison", "counts", "stains", "states"):
        run(f"get.{name}", cells)
    for name in ("agreement", "comparison", "stains"):
        run(f"pl.{name}", cells)
    run("pl.state", cells, state="Ki67")
    run("pl.report", cells, "study.html", detail="of a study")
    for detail, options in {"a tree": {}, "a state": {"state": "Ki67"}}.items():
        run(
            "tl.annotate", cells, journal="study.jsonl", open_browser=False, block=False, detail=detail, **options
        ).close()
    run("pp.add_samples", cells, more := ff.datasets.cells(n_cells // 10, n_samples=1, n_markers=30, rng=seed + 1))
    ff.io.write(cells, "study.h5ad")
    ff.io.write(more, "more/slide.h5ad")
    ff.get.counts(cells).to_csv("counts.csv", index=False)
    run("io.read_counts", "counts.csv")
    run("io.list_inputs", "more")
    run.command("compare", "study.h5ad", "--groupby=arm")
    run.command("add", "more/slide.h5ad", "--to=study.h5ad", "-o", "both.h5ad")


def _warm_up(inputs):
    """Import and compile everything, so that no row pays for it."""
    with _scratch(inputs):
        from_pixels(Tour(), inputs.core())


def core(inputs, results):
    run, folder = (
        Tour(lambda row, usage: results.add(EVERY, row, {f"Core, {CORE_CELLS:,} cells": usage})),
        inputs.core(),
    )
    _warm_up(inputs)
    with _scratch(inputs):
        model = from_pixels(run, folder)
        run("io.read_npz", folder / "core.npz")
        with np.load(folder / "core.npz") as archive:
            run("tl.predict_image", archive["X"], archive["y"], model)
        run("datasets.cells", CORE_CELLS)
        run("datasets.tissue", CORE_CELLS)
        commands(run, folder)
        run.command("demo")
        whole_study(run, CORE_CELLS, inputs.seed)
    if missed := {f"{space}.{name}" for space in NAMESPACES for name in getattr(ff, space).__all__} - run.called:
        raise RuntimeError(f"These functions are not timed: {sorted(missed)}")


def slide(inputs, results):
    run = Tour(lambda row, usage: results.add(EVERY, row, {f"Slide, {inputs.side:,}² pixels": usage}))
    _warm_up(inputs)
    with _scratch(inputs):
        from_pixels(run, inputs.slide())
        commands(run, inputs.slide())


def segment(inputs, results):
    """Alone in its process, so that the peak is its own."""
    ff.pp.segment(ff.io.read_images(inputs.core() / "slide.ome.tif"))
    usage, _ = timed(ff.pp.segment, ff.io.read_images(inputs.slide() / "slide.ome.tif"))
    results.add(EVERY, "`pp.segment` alone", {f"Slide, {inputs.side:,}² pixels": usage})


def growth(inputs, results):
    def tour(n_cells, report):
        cells = ad.read_h5ad(inputs.table(n_cells, 40))
        run = Tour(lambda row, usage: report(row, usage, cells))
        with _scratch(inputs):
            learn(run, cells, cells)
            look(run, cells)

    def add(row, usage, cells):
        columns = {f"{inputs.cells:,} cells": smaller[row], f"{cells.n_obs:,} cells": usage}
        ratios = {"Time grows": usage.wall / smaller[row].wall, "Peak / table": usage.peak / size_of(cells)}
        results.add("Growth", row, columns | {name: f"{ratio:.2f}" for name, ratio in ratios.items()})

    smaller = {}
    tour(CORE_CELLS, lambda *_: None)
    tour(inputs.cells, lambda row, usage, _: smaller.update({row: usage}))
    tour(10 * inputs.cells, add)


def study(inputs, results):
    def add(row, usage):
        if n_cells > CORE_CELLS:  # the first run only compiles
            results.add("A study", row, {f"{n_cells:,} cells": usage})

    for n_cells in (CORE_CELLS, inputs.cells // 10, inputs.cells):
        with _scratch(inputs):
            whole_study(Tour(add), n_cells, inputs.seed)


PARTS = (core, slide, segment, study, growth)
