"""Writing results, opening a slide a second time, and typing a cohort."""

import os
import shutil
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import fluoroforest as ff

from .inputs import label_at_random
from .peers import compare, race
from .timing import memory, timed, timed_python

COPY = """
import sys, pathlib, anndata
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    anndata.read_h5ad(path).write_h5ad(pathlib.Path(sys.argv[2], path.name))
"""


def _typed(cells):
    label_at_random(cells, 300)
    ff.tl.classify(cells)
    return cells


def geojson(inputs, results):
    import geopandas

    from fluoroforest._imaging.outlines import Outlines

    def typed_slide(folder):
        data = ff.io.read_images(folder / "slide.ome.tif", masks=folder / "slide_mask.tif")
        ff.pp.quantify(data)
        types = pd.read_parquet(folder / "types.parquet").set_index("cell_id")["cell_type"]
        data["table"].obs["cell_type"] = types.reindex(data["table"].obs["cell_id"]).to_numpy()
        return data, _typed(data["table"]).obs

    with tempfile.TemporaryDirectory(dir=inputs.folder) as out:
        ff.io.write(typed_slide(inputs.core())[0], f"{out}/compiled.geojson")
        data, cells = typed_slide(inputs.slide())
        before = memory()
        ours, _ = timed(ff.io.write, data, f"{out}/ours.geojson")
        ids = cells["cell_id"].to_numpy()
        outlines = Outlines.trace(np.asarray(next(iter(data.labels.values()))), ids).polygons(ids)
        frame = geopandas.GeoDataFrame(cells.filter(regex="cell_type|confidence|prob").round(5), geometry=outlines)
        peer, _ = timed(frame.to_file, f"{out}/theirs.geojson")
    note = f"it adds {(ours.peak - before) / 1e9:.2f} GB, and traces the outlines that geopandas is given"
    compare(results, f"Writing GeoJSON, {len(cells):,} outlines", "geopandas' `to_file`", ours, peer, note)


def csv(inputs, results):
    import pyarrow as pa
    import pyarrow.csv

    cells = _typed(ad.read_h5ad(inputs.table(inputs.cells)))
    frame = cells.obs.join([pd.DataFrame(cells.obsm["spatial"], cells.obs_names, ["x", "y"]), cells.to_df()])
    table = pa.Table.from_pandas(frame)
    with tempfile.TemporaryDirectory(dir=inputs.folder) as out:
        ours, peer = race(
            lambda: ff.io.write(cells, f"{out}/ours.csv", overwrite=True),
            lambda: pyarrow.csv.write_csv(table, f"{out}/theirs.csv"),
        )
    compare(results, f"Writing CSV, {cells.n_obs:,} cells", "`pyarrow.csv.write_csv`", ours, peer)


def store(inputs, results):
    n_images = max(inputs.cells // 5_000, 2)
    data = ff.datasets.tissue(50 * n_images, n_samples=n_images, n_markers=8)
    with tempfile.TemporaryDirectory(dir=inputs.folder) as out:
        ff.io.write(ff.datasets.tissue(50, n_samples=1, n_markers=8), f"{out}/imported.zarr")
        ours, _ = timed(ff.io.write, data, f"{out}/ours.zarr")
        peer, _ = timed(data.write, f"{out}/theirs.zarr")
    compare(results, f"Writing a `.zarr` of {n_images} small images", "`SpatialData.write`", ours, peer)


def reopening(inputs, results):
    slide = inputs.slide()
    for how, cells in {
        "masks": ("--masks", slide / "slide_mask.tif"),
        "the watershed": ("--segment", "watershed"),
    }.items():
        with tempfile.TemporaryDirectory(dir=inputs.folder) as out:
            os.environ["FLUOROFOREST_CACHE"] = out
            options = (*cells, "--cell-types", "A,B", "--journal", f"{out}/labels.jsonl", "--no-browser")
            command = ("-m", "fluoroforest", "annotate", slide / "slide.ome.tif", *options)
            first, second = (timed_python(*command, until="http://") for _ in range(2))
        work = f"Opening `fluoroforest annotate` again, {inputs.side:,}² pixels with {how}"
        peer = timed_python("-c", "from spatialdata import SpatialData")
        compare(results, work, "importing spatialdata", second, peer, f"the first opening: {first}")


def cohort(inputs, results):
    """The inputs are links to one table. The results of 100 tables of a million cells take about 30 GB for a while."""
    table = inputs.table(inputs.cells)
    with tempfile.TemporaryDirectory(dir=inputs.folder) as name:
        folder, out, model = (Path(name, part) for part in ("cohort", "out", "model.npz"))
        ff.get.model(_typed(ad.read_h5ad(table))).save(model)
        for n_tables in (10, 100):
            for path in (folder, out):
                path.mkdir()
            for i in range(n_tables):
                os.link(table, folder / f"slide{i}.h5ad")
            peer = timed_python("-c", COPY, folder, out)
            shutil.rmtree(out)
            ours = timed_python("-m", "fluoroforest", "predict", folder, "--model", model, "-o", out)
            note = f"{sum(path.stat().st_size for path in out.iterdir()) / 1e9:.1f} GB of results"
            for path in (folder, out):
                shutil.rmtree(path)
            work = f"`fluoroforest predict`, {n_tables} tables of {inputs.cells:,} cells"
            compare(results, work, "reading and writing them with anndata", ours, peer, note)


PARTS = (geojson, csv, store, reopening, cohort)
