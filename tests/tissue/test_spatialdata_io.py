"""Objects from spatialdata-io's own readers, through the whole workflow."""

import anndata
import numpy as np
import pandas as pd
import pytest
import spatialdata
from image_files import NAMES, cell_mask, centres, means, only_slide, pixels, write, write_ome
from instrument_files import write_macsima
from numpy.testing import assert_allclose

import fluoroforest as ff
from fluoroforest._tissue.locate import open_slides

pytestmark = pytest.mark.slow

TYPES = ["T", "B"] * 6


def stained(seed=0):
    image, mask = pixels(seed), cell_mask()
    image[0][mask > 0] += 3000
    image[1][mask % 2 == 1] += 1000
    return image


def check_workflow(sdata, folder, xy):
    table = sdata["table"]
    table.obs["given"] = TYPES * (table.n_obs // 12)
    ff.pp.qc(sdata)
    ff.pp.normalize(sdata)
    ff.tl.sample(sdata, n=3)
    ff.tl.classify(sdata, label_key="given")
    assert list(sdata["table"].obs["ff_cell_type"]) == list(table.obs["given"])
    assert ff.get.crops(sdata, size=8)["pixels"].shape == (table.n_obs, 5, 8, 8)
    ff.pl.channels(sdata, [table.var_names[1]])
    ff.pl.report(sdata, folder / "report.html")
    for name in ("cells.csv", "cells.h5ad", "cells.geojson", "cells.zarr"):
        ff.io.write(sdata, folder / name)
    assert_allclose(pd.read_csv(folder / "cells.csv")[["x", "y"]], xy, atol=0.01)
    assert list(anndata.read_h5ad(folder / "cells.h5ad").obs["ff_cell_type"]) == list(table.obs["given"])
    again = spatialdata.read_zarr(folder / "cells.zarr")
    assert [(s.channels, s.pixel_size) for s in open_slides(again).values()] == [
        (s.channels, s.pixel_size) for s in open_slides(sdata).values()
    ]


def test_steinbock(tmp_path):
    from spatialdata_io import steinbock

    parts = []
    for seed, name in enumerate("ab"):
        write_ome(tmp_path / f"ome/{name}.ome.tiff", stained(seed))
        write(tmp_path / f"masks_deepcell/{name}.tiff", cell_mask())
        x, y = centres(cell_mask()).T
        about = {"Image": f"{name}.tiff", "image": f"{name}.tiff", "centroid-0": y, "centroid-1": x}
        obs = pd.DataFrame(about, index=[f"Object {i} in {name}.tiff" for i in range(1, 13)])
        parts.append(anndata.AnnData(means(stained(seed), cell_mask()), obs, pd.DataFrame({"keep": 1}, NAMES)))
    ff.io.write(anndata.concat(parts, merge="same"), tmp_path / "cells.h5ad")
    sdata = steinbock(tmp_path)
    anew = ff.pp.segment(sdata, lambda dapi: dapi > 2000, overwrite=True, copy=True)
    assert list(ff.pp.quantify(anew, copy=True)["table"].var_names) == NAMES
    (tmp_path / "out").mkdir()
    check_workflow(sdata, tmp_path / "out", np.tile(centres(cell_mask()), (2, 1)))
    ff.pp.quantify(sdata)
    measured = sdata["table"][np.argsort(sdata["table"].obs_names)]
    assert list(measured.var_names) == NAMES
    assert_allclose(measured.X, anndata.concat(parts)[measured.obs_names].X, rtol=1e-6)
    assert list(measured.obs["ff_cell_type"]) == list(measured.obs["given"])


def test_codex(tmp_path, monkeypatch):
    from spatialdata_io import codex

    markers = [f"cyc{i}_{name}" for i, name in enumerate(NAMES)]
    values = np.column_stack([range(1, 13), [1] * 12, centres(cell_mask()), means(stained(), cell_mask())])
    cells = pd.DataFrame(values, columns=["cell_id", "region", "x", "y", *markers])
    cells.astype({"cell_id": int, "region": int}).to_csv(tmp_path / "codex.csv", index=False)
    write(tmp_path / "image.tif", stained())
    monkeypatch.chdir(tmp_path)  # the reader looks for its files there
    sdata = codex(tmp_path, fcs=False)
    assert only_slide(sdata).channels == markers
    check_workflow(sdata, tmp_path, centres(cell_mask()))


@pytest.mark.filterwarnings("error:.*no mask")
def test_macsima(tmp_path):
    from spatialdata_io import macsima

    image = stained()
    for cycle, (plane, name) in enumerate([(0, "DAPI"), (1, "CD3"), (0, "DAPI"), (2, "CD8"), (3, "CK"), (0, "DAPI")]):
        write_macsima(tmp_path / "roi", image[plane], name, cycle, "DAPI" if name == "DAPI" else "PE")
    sdata = macsima(tmp_path / "roi")
    assert len(sdata.images) == 2
    ff.pl.channels(sdata)
    masked = ff.pp.quantify(ff.io.read_images(sdata, masks=cell_mask()), copy=True)
    assert (masked["table"].n_obs, only_slide(masked).pixel_size) == (12, pytest.approx(0.17))
    ff.pp.segment(sdata, lambda dapi: dapi > 2000)
    ff.pp.quantify(sdata)
    assert only_slide(sdata).pixel_size == pytest.approx(0.17)
    order = np.lexsort(np.array([np.argwhere(cell_mask() == i)[0] for i in range(1, 13)]).T[::-1])
    sdata["table"] = sdata["table"][np.argsort(order)].copy()
    assert_allclose(sdata["table"][:, "CD3"].X[:, 0], means(image, cell_mask())[:, 1], rtol=1e-6)
    check_workflow(sdata, tmp_path, centres(cell_mask()))
