"""The expected accuracy is right, or withheld."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture
def adata():
    """Four overlapping types. ``margin`` is how much nearer a cell is to its own centre than to any other."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=3_000)
    values = rng.normal(size=(len(codes), 6)) + 2 * np.eye(4, 6)[codes]
    margin = values[np.arange(len(codes)), codes] - np.where(np.eye(4)[codes], -np.inf, values[:, :4]).max(axis=1)
    obs = pd.DataFrame({"cell_type": pd.Categorical.from_codes(codes, list("abcd")), "margin": margin})
    return ad.AnnData((values - values.mean(axis=0)).astype(np.float32), obs.rename(index=str))


def label_clearest(adata, share):
    clear = adata.obs[adata.obs["margin"].rank(pct=True) > 1 - share]
    adata.obs["ff_label"] = clear.groupby("cell_type", observed=True).head(20)["cell_type"]
    ff.tl.classify(adata)


def accuracy(adata):
    return (adata.obs["ff_predicted"].astype(str) == adata.obs["cell_type"].astype(str)).mean()


def test_random_labels_give_an_estimate(adata):
    label_clearest(adata, 1)
    assert adata.uns["ff"]["expected_accuracy"] == pytest.approx(accuracy(adata), abs=0.07)


def test_obvious_labels_give_none_until_close_calls_are_labelled(adata):
    label_clearest(adata, 0.25)
    assert "expected_accuracy" not in adata.uns["ff"]
    assert "close calls" in adata.uns["ff"]["no_estimate"]
    assert adata.obs["ff_confidence"].mean() == pytest.approx(accuracy(adata), abs=0.07)

    ff.tl.sample(adata, 100)
    adata.obs["ff_label"] = adata.obs["cell_type"].where(adata.obs["ff_sampled"] | adata.obs["ff_label"].notna())
    ff.tl.classify(adata)
    assert "no_estimate" not in adata.uns["ff"]
    assert adata.uns["ff"]["expected_accuracy"] == pytest.approx(accuracy(adata), abs=0.07)
