import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fluoroforest._utils.parallel import serial_blas, thread_count


@pytest.mark.parametrize(
    "variable", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS"]
)
def test_threads_stay_within_a_schedulers_grant(variable, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 128)
    monkeypatch.setenv(variable, "4")
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 2, 64)] == [4, 4, 3, 2, 4]


def test_blas_gets_its_threads_back_only_when_the_last_of_two_calls_ends():
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    @serial_blas
    def hold(started, until):
        started.set()
        until.wait(10)
        return blas_threads()

    serial_blas(blas_threads)()
    first_started, second_started, first_ended = (threading.Event() for _ in range(3))
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        first = pool.submit(hold, first_started, second_started)
        first.add_done_callback(lambda _: first_ended.set())
        first_started.wait(10)
        assert hold(second_started, first_ended) == first.result() == {1}
        assert blas_threads() == {2}


@pytest.mark.slow
@pytest.mark.parametrize(("home", "hits"), [("home", ["0", "1"]), ("__pycache__", ["0", "0"])])
def test_kernels_run_from_a_read_only_install_and_are_cached_in_a_writable_home(tmp_path, home, hits):
    (tmp_path / "__pycache__").touch()  # unlike permissions, a file in the folder's place also stops root
    (tmp_path / "module.py").write_text(
        "from fluoroforest._utils.parallel import kernel\n"
        "@kernel\n"
        "def double(x): return 2 * x\n"
        "print(double(2), len(double.stats.cache_hits))\n"
    )
    environment = {**os.environ, "HOME": str(tmp_path / home), "XDG_CACHE_HOME": str(tmp_path / home / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    for expected in hits:
        printed = subprocess.check_output([sys.executable, tmp_path / "module.py"], env=environment, text=True)
        assert printed.split() == ["4", expected]
