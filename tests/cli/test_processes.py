import re
import shlex
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff

COMMAND = [sys.executable, "-m", "fluoroforest"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def finished(arguments):
    return subprocess.run([*COMMAND, *arguments.split()], capture_output=True, text=True, timeout=600)


@contextmanager
def started(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def visit_and_interrupt(process):
    """Load the page whose address the process prints, press Ctrl-C, and return what it prints then."""
    url = next((line.strip() for line in process.stdout if line.startswith("http://127.0.0.1:")), None)
    assert url, process.stderr.read()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert page.headers.get_content_type() == "text/html"
    process.send_signal(signal.SIGINT)
    farewell = process.stdout.read()
    assert process.wait(60) == 0, process.stderr.read()
    return farewell


@pytest.mark.parametrize(
    "arguments", ["--help", "--version", "classify --help", "predict -h", "annotate -h", "demo -h"]
)
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments.split()], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert (f"fluoroforest {ff.__version__}" if arguments == "--version" else "usage: fluoroforest") in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("", 2),
        ("classify cells.h5ad", 2),
        ("predict a --model b -o c --min-confidence 80", 2),
        ("predict absent.h5ad --model absent.npz -o out.h5ad", 1),
    ],
)
@pytest.mark.slow
def test_a_failure_is_one_line_and_an_exit_code(arguments, code):
    done = finished(arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (code, "", 1)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupted_write_leaves_the_older_file_and_no_other(here, number):
    Path("out").mkdir()
    Path("out/typed.h5ad").write_text("older")
    # The real command, but on a disk that hangs halfway through the file.
    script = """
import time, anndata, h5py
from fluoroforest.cli import main
create = h5py.Group.create_dataset
def hang(*args, **kwargs):
    create(*args, **kwargs)
    print("halfway", flush=True)
    time.sleep(60)
h5py.Group.create_dataset = hang
raise SystemExit(main("predict cells.h5ad --model model.npz -o out/typed.h5ad".split()))
"""
    with started([sys.executable, "-c", script]) as process:
        assert process.stdout.readline() == "halfway\n"
        assert len(list(Path("out").iterdir())) == 2
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert "Traceback" not in process.stderr.read()
    assert [path.read_text() for path in Path("out").iterdir()] == ["older"]


def test_chunks_that_a_thread_writes_after_the_interrupt_are_cleared_away(tmp_path):
    script = """
import threading
from fluoroforest._utils.files import replacing
with replacing("typed.zarr") as staged:
    threading.Timer(0.3, (staged / "chunk").mkdir, kwargs={"parents": True}).start()
    raise KeyboardInterrupt
"""
    assert (
        b"KeyboardInterrupt" in subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).stderr
    )
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.slow
def test_annotate_serves_its_page_and_prints_a_command_that_works(here, run):
    adata = anndata.read_h5ad("cells.h5ad")
    adata.obs["ff_label"] = adata.obs["cell_type"][::3]
    ff.io.write(adata, "my cells.h5ad")
    before = Path("my cells.h5ad").read_bytes()
    arguments = ["my cells.h5ad", "--cell-types", "Tumour, CD8 T", "--markers", "CD3,CD8,PanCK"]
    with started([*COMMAND, "annotate", *arguments, "--journal", "j.jsonl", "--no-browser"]) as process:
        farewell = visit_and_interrupt(process)
    assert Path("my cells.h5ad").read_bytes() == before
    assert "100 cells are labelled" in farewell

    run(shlex.split(farewell.splitlines()[-1])[1:])
    assert ff.get.model(anndata.read_h5ad("my cells-typed.h5ad")).markers == ["CD3", "CD8", "PanCK"]
    assert "How far to trust" in Path("my cells-report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_demo_goes_from_pixels_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = finished("demo --cells 1500")
    assert done.returncode == 0, done.stderr
    typed = anndata.read_h5ad("fluoroforest-demo/typed.h5ad")
    right = (typed.obs["ff_predicted"].astype(str) == typed.obs["cell_type"].astype(str)).mean()
    assert right > 0.85
    assert f"True accuracy:     {right:.1%}" in done.stdout
    assert all(name in done.stdout for name in typed.obs["ff_cell_type"].cat.categories)
    assert ff.pl.gallery(typed).images
    assert {"report.html", "spatial.png", "model.npz"} <= {path.name for path in Path("fluoroforest-demo").iterdir()}
    assert [path.name for path in tmp_path.iterdir()] == ["fluoroforest-demo"]
    first = float(re.search(r"from ([\d.]+)% in the first map", done.stdout)[1]) / 100
    assert 0.6 < first < right
    assert ff.get.comparison(typed).loc["CD8 T", "difference"] > 0


@posix
@pytest.mark.slow
def test_the_demo_opens_the_viewer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with started([*COMMAND, "demo", "--annotate", "--no-browser", "--cells", "600"]) as process:
        assert "fluoroforest classify fluoroforest-demo/images --masks" in visit_and_interrupt(process)


@pytest.mark.slow
def test_a_scheduler_does_the_work_and_gives_the_same_result(here, run, monkeypatch):
    distributed = pytest.importorskip("distributed")
    command = "predict images --masks masks --channels panel.csv --model model.npz -o"
    run(f"{command} alone.h5ad")
    monkeypatch.setenv("FLUOROFOREST_CACHE", str(here / "empty cache"))  # or nothing would be left to measure
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        done = finished(f"{command} shared.h5ad --scheduler {cluster.scheduler_address}")
        assert done.returncode == 0, done.stderr
        assert (n_tasks := cluster.scheduler.n_tasks) > 0
        done = finished(f"predict alone.h5ad --model model.npz -o saved.h5ad --scheduler {cluster.scheduler_address}")
        assert done.returncode == 0, done.stderr
        assert cluster.scheduler.n_tasks > n_tasks
    alone, *others = (anndata.read_h5ad(f"{name}.h5ad") for name in ("alone", "shared", "saved"))
    for other in others:
        np.testing.assert_array_equal(alone.X, other.X)
        pd.testing.assert_frame_equal(alone.obs, other.obs, check_like=True)
    refused = finished(f"{command} never.h5ad --scheduler no-protocol://")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
