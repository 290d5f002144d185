"""Using the cores: how many there are, compiled kernels, and threads to run them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Not every scheduler enforces its grant through affinity or cgroups: SLURM, SGE, LSF, PBS.
_GRANTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS")

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


def thread_count(n_jobs: int | None = None) -> int:
    """The threads to use: every granted core for None or -1, all but one for -2, and never more than granted."""
    import joblib

    grants = [int(os.environ[name]) for name in _GRANTS if os.environ.get(name, "").isdigit()]
    granted = max(1, min([joblib.cpu_count(), *grants]))
    if n_jobs == 0:
        raise ValueError("n_jobs=0 leaves no core to work on. Give a positive number, or None for all cores.")
    if n_jobs is None:
        return granted
    return min(n_jobs, granted) if n_jobs > 0 else max(1, granted + 1 + n_jobs)


def thread_map(work: Callable[[T], R], items: Iterable[T], n_jobs: int | None = None) -> Iterator[R]:
    """Lazy `map` on threads, in order. Few items are under way at once, which bounds memory and lets Ctrl-C through."""
    threads = thread_count(n_jobs)
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def serial_blas(function: F) -> F:
    """Keep BLAS to one thread during a call.

    It would start one for every core of the node, whatever was granted, and inside each thread of ours.
    """

    @wraps(function)
    def limited(*args: Any, **kwargs: Any) -> Any:
        with _blas_lock:
            _blas_limits.append(_blas().limit(limits=1))
        try:
            return function(*args, **kwargs)
        finally:
            # The limit is the process's, and calls on two threads may end in any order: the last restores the first's.
            with _blas_lock:
                _blas_limits.pop().restore_original_limits()

    return cast(F, limited)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which is found only once loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def kernel(function: F) -> F:
    """Compile with numba, free of the GIL, and cached wherever a cache can be written."""
    import numba

    try:
        return cast(F, numba.njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:  # neither the install nor the home folder is writable
        return cast(F, numba.njit(nogil=True, error_model="numpy")(function))
