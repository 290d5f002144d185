import numpy as np
import pandas as pd
import pytest
from anndata import AnnData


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
