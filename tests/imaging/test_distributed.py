import os
import signal
from functools import partial

import numpy as np
import pytest
import tifffile
from cell_images import as_sdata, in_chunks

import fluoroforest as ff
from fluoroforest._imaging import tiles
from fluoroforest._imaging.measure import measure


def pipeline(sdata):
    ff.pp.segment(sdata, expand=2, tile_size=180)
    ff.pp.quantify(sdata, extras=["nucleus", "ring"], normalize_image="percentile")
    return sdata["a_cells"].compute(scheduler="synchronous").to_numpy(), sdata["table"].to_df()


def assert_same(found, expected):
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-6)


@pytest.fixture(scope="module")
def in_memory(core):
    return pipeline(as_sdata(core.levels[0]))


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(measure, "_TILE_SIDE", 128)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


@pytest.fixture
def client(cluster, in_memory):
    with cluster.get_client() as client:
        yield client


def test_dask_images_are_read_in_chunks_a_few_channels_at_a_time(core, in_memory, monkeypatch):
    monkeypatch.setattr(tiles, "_BYTES_PER_TASK", 2 * 128 * 128 * 2)
    assert_same(pipeline(as_sdata(in_chunks(core.levels[0], 128) + 0)), in_memory)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["memory", "persisted", "file"])
def test_workers_do_the_work_and_agree_with_threads(core, in_memory, client, tmp_path, source):
    from distributed import get_task_stream

    sdata = as_sdata(in_chunks(core.levels[0], 128).persist() if source == "persisted" else core.levels[0])
    if source == "file":
        tifffile.imwrite(tmp_path / "a.tif", core.levels[0], tile=(128, 128), compression="zlib")
        sdata = ff.io.read_images(tmp_path / "a.tif", channels=list(sdata["a"].c.values))
    with get_task_stream(client) as stream:
        assert_same(pipeline(sdata), in_memory)
    assert {"offer_cells", "sum_tile"} <= {str(task["key"]).split("-")[0].strip("_") for task in stream.data}


@pytest.mark.slow
@pytest.mark.parametrize("step", ["segment", "quantify"])
def test_a_worker_killed_midway_changes_nothing(core, cluster, tmp_path, step):
    test_process, note = os.getpid(), tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id == (0, 1, 1) and os.getpid() != test_process and not note.exists():
            note.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    image = core.levels[0]
    run = partial(getattr(ff.pp, step), copy=True, **({"tile_size": 128} if step == "segment" else {}))
    expected = run(as_sdata(image, core.mask))
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        found = run(as_sdata(in_chunks(image, 128).map_blocks(die_once, dtype=image.dtype), core.mask))
    assert note.exists()
    if step == "segment":
        np.testing.assert_array_equal(found["a_cells"], expected["a_cells"])
    else:
        np.testing.assert_array_equal(found["table"].X, expected["table"].X)
