import os
import threading
import time

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fluoroforest as ff


def lazy(adata, values=None):
    values = da.from_array(adata.X, chunks=(200, 10)) if values is None else values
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
    assert_same(run(lazy(labelled)), run(labelled))


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_when_a_worker_is_killed(labelled, tmp_path):
    def slowly(block):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(0.05)
        return block

    def kill_one():
        while not (seen := list(tmp_path.iterdir())):
            time.sleep(0.01)
        os.kill(int(seen[0].name), 9)

    values = da.from_array(labelled.X, chunks=(200, -1)).map_blocks(slowly, meta=labelled.X[:0])
    expected = run(labelled.copy())
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster,
        Client(cluster),
    ):
        killer = threading.Thread(target=kill_one, daemon=True)
        killer.start()
        assert_same(run(lazy(labelled, values)), expected)
        assert not killer.is_alive()
    assert not (tmp_path / str(os.getpid())).exists()
