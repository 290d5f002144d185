"""Each piece of work beside another library that does the same, on all cores."""

import anndata as ad
import numpy as np
import pandas as pd

import fluoroforest as ff
from fluoroforest._utils.parallel import thread_count

from .inputs import CORE_CELLS, QUPATH_COLUMNS, label_at_random
from .timing import medians, memory, timed, timed_python

CLASSIFY = """
import sys, anndata, fluoroforest as ff
ff.tl.classify(anndata.read_h5ad(sys.argv[1]))
"""
CLASSIFY_BY_HAND = """
import sys, anndata
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict
cells = anndata.read_h5ad(sys.argv[1])
known = cells.obs["ff_label"].notna().to_numpy()
X, y = cells.X[known], cells.obs["ff_label"][known]
cross_val_predict(RandomForestClassifier(200, n_jobs=-1), X, y, cv=5)
RandomForestClassifier(200, n_jobs=-1).fit(X, y).predict_proba(cells.X)
"""


def compare(results, work, peer_name, ours, peer, note=""):
    columns = {"Peer": peer_name, "Ours": ours, "Theirs": peer, "Times as fast": f"{peer.wall / ours.wall:.2f}"}
    results.add("Beside other libraries", work, columns | {"Note": note})


def race(*calls):
    return medians(*(lambda call=call: timed(call)[0] for call in calls))


def plain_forest():
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(200, n_jobs=-1, random_state=0)


def normalised(path):
    cells = ad.read_h5ad(path)
    ff.pp.normalize(cells)
    return cells


def startup(inputs, results):
    cells, path = ad.read_h5ad(inputs.table(CORE_CELLS)), inputs.folder / "labelled.h5ad"
    label_at_random(cells, 300)
    cells.write_h5ad(path)
    timed_python("-c", CLASSIFY, path)  # fills the cache of compiled kernels
    imported, ours, peer = medians(
        *(
            lambda code=code: timed_python("-c", code, path)
            for code in ("import fluoroforest", CLASSIFY, CLASSIFY_BY_HAND)
        )
    )
    results.add("Limits", "`import fluoroforest`", {"Usage": imported})
    work = f"A new process that reads {CORE_CELLS:,} cells and calls `tl.classify`"
    compare(results, work, "five folds and a forest in scikit-learn", ours, peer)


def forest(inputs, results):
    cells = normalised(inputs.table(inputs.cells))
    for n_labels in (300, 3_000):
        _forest(cells, n_labels, results)


def _forest(cells, n_labels, results):
    from fluoroforest._cells.matrix import map_blocks
    from fluoroforest._learning.forest_predict import Forest

    rows, codes = label_at_random(cells, n_labels), cells.obs["cell_type"].cat.codes.to_numpy()
    fitted = plain_forest().fit(cells.X[rows], codes[rows])
    packed, model = Forest.from_sklearn(fitted, codes.max() + 1), ff.tl.train(cells)

    def vote(X):
        return np.vstack([part for _, part in map_blocks(lambda x, _: packed.predict_proba(x), X, codes[: len(X)], "")])

    some = cells.X[:100_000]
    difference = np.abs(vote(some)[:, fitted.classes_] - fitted.predict_proba(some)).max()
    ours, whole, peer = race(
        lambda: vote(cells.X), lambda: ff.tl.predict(cells, model), lambda: fitted.predict_proba(cells.X)
    )
    size, name = f"{cells.n_obs:,} cells, {n_labels:,} labels", "scikit-learn's `predict_proba`"
    compare(results, f"Forest probabilities, {size}", name, ours, peer, f"they differ by at most {difference:.0e}")
    compare(results, f"`tl.predict`, {size}", name, whole, peer)


def rounds(inputs, results):
    cells = normalised(inputs.table(inputs.cells))
    rows = label_at_random(cells, 300)
    ff.tl.sample(cells, 25)
    ours, peer = race(
        lambda: ff.tl.sample(cells, 25),
        lambda: plain_forest().fit(cells.X[rows], cells.obs["cell_type"].iloc[rows]).predict_proba(cells.X),
    )
    work = f"One round: retraining on 300 labels and choosing 25 of {cells.n_obs:,} cells"
    compare(results, work, "one scikit-learn fit and prediction", ours, peer)


def workflow(inputs, results):
    from clustering import scanpy_leiden
    from imblearn.ensemble import BalancedRandomForestClassifier
    from labelling import label, label_up_to
    from sklearn.preprocessing import scale

    def ours(cells, labelling):
        ff.pp.normalize(cells)
        labelling(cells, 300)
        ff.tl.classify(cells)

    def paper(cells):
        cells.obsm["scaled"] = X = scale(np.log1p(cells.X))
        clusters = scanpy_leiden(cells, "scaled").reset_index(drop=True).sample(frac=1, random_state=0)
        rows = clusters.groupby(clusters, observed=True).cumcount().nsmallest(300).index
        fitted = BalancedRandomForestClassifier(200, n_jobs=-1).fit(X[rows], cells.obs["cell_type"].iloc[rows])
        fitted.predict_proba(X)

    path = inputs.keren or inputs.table(inputs.cells // 5)
    raw = ad.read_h5ad(path)
    ours(raw[:: raw.n_obs // 3_000 + 1].copy(), label_up_to)
    paper(raw.copy())  # compiles, and what it compiles depends on the size
    peer, _ = timed(paper, raw.copy())
    for how, labelling in {"at once": label, "in rounds": label_up_to}.items():
        (usage,) = medians(lambda labelling=labelling: timed(ours, raw.copy(), labelling)[0])
        work = f"From the raw `{path.stem}` to every cell typed, with 300 cells chosen {how}"
        compare(results, work, "scanpy's `neighbors` and `leiden`, then a balanced forest", usage, peer)


def leiden(inputs, results):
    from clustering import agreement, compile_scanpy, scanpy_leiden

    cells = normalised(inputs.table(inputs.cells))
    compile_scanpy()
    ff.tl.cluster(cells[:2_000].copy())
    ours, _ = timed(ff.tl.cluster, cells)
    peer, clusters = timed(scanpy_leiden, cells, "X_ff_pca")
    found = pd.DataFrame([agreement(c, cells.obs["cell_type"]) for c in (cells.obs["ff_cluster"], clusters)])
    note = ", ".join(f"{name} {own:.3g} against {other:.3g}" for name, (own, other) in found.items())
    compare(results, f"`tl.cluster`, {cells.n_obs:,} cells", "scanpy's `neighbors` and `leiden`", ours, peer, note)


def regionprops(inputs, results):
    from skimage.measure import regionprops_table
    from skimage.segmentation import expand_labels
    from spatialdata import SpatialData
    from spatialdata.models import Image2DModel, Labels2DModel

    rng, side, n_cells = np.random.default_rng(inputs.seed), 2048, 12_000
    image, seeds = rng.integers(2**12, size=(30, side, side), dtype=np.uint16), np.zeros((side, side), np.int32)
    seeds.flat[np.sort(rng.choice(side**2, n_cells, replace=False))] = np.arange(n_cells) + 1
    mask, channels_last = expand_labels(seeds, 10), image.transpose(1, 2, 0).copy()
    images = {"core": Image2DModel.parse(image, dims=("c", "y", "x"), c_coords=[f"M{i}" for i in range(30)])}
    labels = {"core_cells": Labels2DModel.parse(mask, dims=("y", "x"))}
    ff.pp.quantify(SpatialData(images=images, labels=labels))
    ours, peer = medians(
        lambda: timed(ff.pp.quantify, SpatialData(images=images, labels=labels))[0],
        lambda: timed(regionprops_table, mask, channels_last, ["label", "area", "centroid", "intensity_mean"])[0],
    )
    work = f"`pp.quantify` in memory, {side:,}² pixels × 30 channels, {n_cells:,} cells"
    compare(results, work, "scikit-image's `regionprops_table`", ours, peer)


def tiff(inputs, results):
    import tifffile

    def opened(folder):
        return ff.io.read_images(folder / "slide.ome.tif", masks=folder / "slide_mask.tif")

    def decode(path):
        with tifffile.TiffFile(path) as file:
            plane = None
            for page in file.series[0]:
                plane = page.asarray(out=plane, maxworkers=thread_count())

    ff.pp.quantify(opened(inputs.core()))
    data, path = opened(inputs.slide()), inputs.slide() / "slide.ome.tif"
    with path.open("rb") as file:  # both then find it in the page cache
        while file.read(1 << 24):
            pass
    ours, _ = timed(ff.pp.quantify, data)
    peer, _ = timed(decode, path)
    work = f"`pp.quantify` from a tiled OME-TIFF, {inputs.side:,}² pixels × 30 channels, {data['table'].n_obs:,} cells"
    compare(results, work, "decoding it with tifffile", ours, peer)


def qupath(inputs, results):
    import pyarrow.csv

    path, read = inputs.qupath(), ff.io.read_table
    before = memory()
    first, cells = timed(read, path)
    note = f"its peak is {(first.peak - before) / size_of(cells):.1f} times the result's {size_of(cells) / 1e9:.2f} GB"
    del cells
    ours, peer = race(lambda: read(path), lambda: pyarrow.csv.read_csv(path))
    work = f"`io.read_table`, a QuPath export of {inputs.cells:,} cells × {QUPATH_COLUMNS} columns"
    compare(results, work, "`pyarrow.csv.read_csv`", ours._replace(peak=first.peak), peer, note)


def labels(inputs, results):
    cells, path = normalised(inputs.table(inputs.cells // 10, 40)), inputs.folder / "model.npz"
    usage, model = timed(ff.tl.train, cells, label_key="cell_type")
    model.save(path)
    note = f"the model's file has {path.stat().st_size / 1e6:.1f} MB"
    results.add("Limits", f"`tl.train` on {cells.n_obs:,} labels", {"Usage": usage, "Note": note})


def curve(inputs, results):
    for n_labels in (100, inputs.cells * 3 // 100):  # the first only compiles
        cells = normalised(inputs.table(inputs.cells // 10))
        label_at_random(cells, n_labels)
        peer, ours = (timed(step, cells)[0] for step in (ff.tl.classify, ff.tl.learning_curve))
    compare(results, f"`tl.learning_curve`, {n_labels:,} labels", "`tl.classify`", ours, peer)


def size_of(cells):
    arrays = {id(array): array for array in (cells.X, *cells.layers.values(), *cells.obsm.values())}
    return sum(array.nbytes for array in arrays.values()) + cells.obs.memory_usage(deep=True).sum()


PARTS = (startup, forest, rounds, workflow, regionprops, tiff, qupath, labels, curve, leiden)
