import pytest

import fluoroforest as ff

AWKWARD = {"Treg": "$T_{reg$", "NK": "<script>alert(1)</script>", "B": "_B/plasma"}


@pytest.fixture(scope="session")
def _typed():
    """A table that has been through every step, with names that a plot or a page could take for markup."""
    adata = ff.datasets.cells(1500)
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(AWKWARD)
    adata.var_names = [{"CD8": "$CD8^$<b>"}.get(name, name) for name in adata.var_names]
    ff.pp.qc(adata, min_area=adata.obs["area"].quantile(0.05))
    ff.pp.normalize(adata)
    ff.tl.cluster(adata, method="kmeans", n_clusters=6)
    ff.tl.sample(adata, 200, strategy="random")
    ff.tl.sample(adata, 100, strategy="audit")
    adata.obs["ff_label"] = adata.obs["cell_type"].where(adata.obs["ff_sampled"])
    ff.tl.classify(adata)
    ff.tl.audit(adata)
    ff.tl.learning_curve(adata)
    return adata


@pytest.fixture
def typed(_typed):
    return _typed.copy()
