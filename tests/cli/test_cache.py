import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import tifffile

import fluoroforest as ff
from fluoroforest._imaging.measure import measure
from fluoroforest._imaging.segment.segmenter import Segmenter
from fluoroforest._utils import cache

PREDICT = "predict images --channels panel.csv --model model.npz"


@pytest.mark.slow
def test_a_second_command_neither_segments_nor_measures_and_gives_the_same(run, monkeypatch):
    run(f"{PREDICT} --segment watershed -o first.h5ad")
    with monkeypatch.context() as broken:
        broken.delattr(Segmenter, "__call__")
        broken.setattr(measure, "_sum_tile", None)
        run(f"{PREDICT} --segment watershed -o second.h5ad")
        run(f"{PREDICT} --segment watershed --expand 1 -o other.h5ad", code=1)
        run(f"{PREDICT} --segment watershed --no-cache -o other.h5ad", code=1)
    first, second = anndata.read_h5ad("first.h5ad"), anndata.read_h5ad("second.h5ad")
    np.testing.assert_array_equal(first.X, second.X)
    pd.testing.assert_frame_equal(first.obs, second.obs)
    assert first.uns["ff"]["params"] == second.uns["ff"]["params"]
    np.testing.assert_equal(first.uns["ff_images"], second.uns["ff_images"])


@pytest.mark.parametrize("change", ["image", "mask", "panel", "truncated cache", "damaged cache"])
@pytest.mark.slow
def test_no_change_gives_a_stale_result(run, change):
    command = f"{PREDICT} --masks masks -o"
    run(f"{command} first.h5ad")
    if change in ("image", "mask"):  # one pixel, with the file's size and date as they were
        path, before = Path(f"{change}s/core1.tif"), Path(f"{change}s/core1.tif").stat()
        y, x = np.argwhere(tifffile.imread("masks/core1.tif") == 70)[0]
        pixels = tifffile.memmap(path)
        pixels[..., y, x] = 0 if change == "mask" else 250
        pixels.flush()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "panel":
        header, *names = Path("panel.csv").read_text().splitlines()
        Path("panel.csv").write_text("\n".join([header, names[1], names[0], *names[2:]]))
    else:
        for path in cache.entries():
            data = path.read_bytes()
            path.write_bytes(data[:3000] + (b"" if change == "truncated cache" else b"\x55" * 8 + data[3008:]))
    run(f"{command} second.h5ad")
    expected = ff.io.read_images("images", masks="masks", channels="panel.csv")
    ff.pp.quantify(expected)
    first, second = (anndata.read_h5ad(f"{name}.h5ad").to_df() for name in ("first", "second"))
    pd.testing.assert_frame_equal(
        second, expected["table"].to_df(), check_exact=True, check_index_type=False, check_column_type=False
    )
    assert first.equals(second) == ("cache" in change)


def test_the_cache_is_shown_bounded_and_cleared_and_python_leaves_it_alone(run, monkeypatch):
    ff.pp.quantify(ff.io.read_images("images", masks="masks", channels="panel.csv"))
    assert not cache.folder().exists()
    run(f"{PREDICT} --masks masks -o a.h5ad")
    assert f"{cache.folder()} holds 0.0 MB of masks and measurements, in 2 files" in run("cache").out
    (cache.folder() / "mine.npz").write_text("not ours")
    run("cache --clear")
    assert [path.name for path in cache.folder().iterdir()] == ["mine.npz"]
    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    run(f"{PREDICT} --masks masks -o a.h5ad")
    assert len(cache.entries()) == 1


def test_a_cache_that_cannot_be_written_costs_nothing(run, monkeypatch):
    monkeypatch.setenv("FLUOROFOREST_CACHE", "panel.csv/cache")
    run(f"{PREDICT} --masks masks -o a.h5ad")
    assert anndata.read_h5ad("a.h5ad").n_obs == 300
