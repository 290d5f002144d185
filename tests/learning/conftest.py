import pytest

import fluoroforest as ff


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
