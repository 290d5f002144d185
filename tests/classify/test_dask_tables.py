import os
from contextlib import suppress
from functools import partial

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import fluoroforest as ff
from fluoroforest._utils import parallel


@pytest.fixture(autouse=True)
def several_tasks(monkeypatch):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 400)


def lazy(adata, values):
    return ad.AnnData(values, obs=adata.obs.copy(), var=adata.var.copy())


def run(adata):
    ff.pp.normalize(adata)
    ff.tl.sample(adata, 20)
    ff.tl.classify(adata)
    return adata


def assert_same(found, expected):
    assert isinstance(found.X, da.Array)
    np.testing.assert_allclose(found.X.compute(), expected.X, atol=1e-5)
    pd.testing.assert_frame_equal(found.obs, expected.obs, atol=1e-5)


def test_a_dask_table_stays_lazy_and_gives_the_same_results(labelled):
    assert_same(run(lazy(labelled, da.from_array(labelled.X, chunks=(200, 10)))), run(labelled))


@pytest.mark.slow
def test_a_file_opened_lazily_gives_the_same_results_for_a_subset(labelled, tmp_path):
    labelled.write_h5ad(tmp_path / "cells.h5ad")
    found, expected = ad.experimental.read_lazy(tmp_path / "cells.h5ad"), ad.read_h5ad(tmp_path / "cells.h5ad")
    assert_same(run(found[100:]), run(expected[100:]))


@pytest.mark.parametrize(
    ("name", "store"), [("a.h5ad", np.asarray), ("a.h5ad", sparse.csr_matrix), ("a.zarr", np.asarray)]
)
@pytest.mark.slow
def test_a_table_read_lazily_can_be_normalised_and_saved_over_its_own_file(labelled, tmp_path, name, store):
    ff.io.write(lazy(labelled, store(labelled.X)), tmp_path / name)
    found = ff.io.read_table(tmp_path / name, lazy=True)
    ff.pp.normalize(found)
    ff.io.write(found, tmp_path / name)
    ff.pp.normalize(labelled)
    for table in (found, ff.io.read_table(tmp_path / name, lazy=True)):
        assert isinstance(table.layers["ff_raw"], da.Array)
        np.testing.assert_allclose(ff.pp.normalize(table, copy=True).X.compute(), labelled.X, atol=1e-5)


def test_normalize_leaves_the_file_of_a_backed_table_alone(labelled, tmp_path):
    labelled.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r+")
    with pytest.raises(ValueError, match="lazy=True"):
        ff.pp.normalize(backed)
    np.testing.assert_array_equal(backed.X[:], labelled.X)


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_when_a_worker_is_killed_in_every_step(labelled, tmp_path):
    fuse, tester = tmp_path / "fuse", os.getpid()

    def read(block):
        assert os.getpid() != tester
        with suppress(FileNotFoundError):
            fuse.unlink()
            os.kill(os.getpid(), 9)
        return block

    found = lazy(labelled, da.from_array(labelled.X, chunks=(200, -1)).map_blocks(read, meta=labelled.X[:0]))
    model = ff.tl.train(labelled)
    steps = [ff.pp.normalize, partial(ff.tl.sample, n=20), partial(ff.tl.predict, model=model)]
    for step in steps:
        step(labelled)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster,
        Client(cluster),
    ):
        for step in steps:
            fuse.touch()
            step(found)
            assert not fuse.exists()
        assert_same(found, labelled)
