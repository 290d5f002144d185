import os
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import HealthCheck, settings

import fluoroforest as ff

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """No command of a test reads or fills the cache in the user's home."""
    monkeypatch.setenv("FLUOROFOREST_CACHE", str(tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex))


@pytest.fixture(autouse=True)
def _close_figures():
    """Or a later test, whichever that is, would find them open."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(os.environ.get("FLUOROFOREST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public data: set FLUOROFOREST_DATA")
    return folder


@pytest.fixture(scope="session")
def _cells():
    adata = ff.datasets.cells(1500)
    adata.obs["ff_label"] = adata.obs["cell_type"].where([i % 8 == 0 for i in range(adata.n_obs)])
    return adata


@pytest.fixture
def labelled(_cells):
    """Raw intensities of three cores, with every eighth cell labelled."""
    return _cells.copy()


@pytest.fixture
def unlabelled(labelled):
    del labelled.obs["ff_label"]
    return labelled


@pytest.fixture(scope="session")
def _typed(_cells):
    adata = ff.pp.normalize(_cells, copy=True)
    ff.tl.classify(adata)
    return adata


@pytest.fixture
def typed(_typed):
    """The same cells, normalised and classified."""
    return _typed.copy()


@pytest.fixture(scope="session")
def model(_typed):
    return ff.get.model(_typed)


@pytest.fixture
def cells():
    """Two images, each with 100 cells about 20 pixels apart, and the same ids in both."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"image": np.repeat(["a", "b"], 100), "cell_id": np.tile(np.arange(1, 101), 2)})
    obs = obs.assign(sample=obs["image"], spatial_unit="px", truth=rng.choice(["B", "Mono/Neu", "=A1"], 200))
    obs.index = [f"{image}_{i}" for image, i in zip(obs["image"], obs["cell_id"], strict=True)]
    grid = np.tile(np.mgrid[10:210:20, 10:210:20].reshape(2, -1).T, (2, 1))
    values = np.c_[obs["truth"] == "B", obs["truth"] == "=A1"] * 3 + rng.normal(0, 0.3, (200, 2))
    spatial = grid + rng.uniform(-3, 3, grid.shape)
    return AnnData(values.astype(np.float32), obs, pd.DataFrame(index=["CD20", "-CD3"]), obsm={"spatial": spatial})


@pytest.fixture
def annotate(tmp_path):
    """`tl.annotate` without waiting, on a journal of the test's own."""
    viewers = []

    def start(data, cell_types=None, **options):
        options = {"journal": tmp_path / "labels.jsonl", "open_browser": False, "block": False} | options
        viewers.append(ff.tl.annotate(data, cell_types, **options))
        return viewers[-1]

    yield start
    for viewer in viewers:
        viewer.close()
