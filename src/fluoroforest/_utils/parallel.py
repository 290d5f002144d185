"""Using the cores and the cluster: compiled kernels, threads, and tasks on dask."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from itertools import accumulate
from typing import Any, cast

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


def thread_map[T, R](work: Callable[[T], R], items: Iterable[T], n_jobs: int | None = None) -> Iterator[R]:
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


def serial_blas[F: Callable[..., Any]](function: F) -> F:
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


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with numba, free of the GIL, and cached wherever a cache can be written."""
    import numba

    try:
        return cast(F, numba.njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:  # neither the install nor the home folder is writable
        return cast(F, numba.njit(nogil=True, error_model="numpy")(function))


# Stores come in chunks as small as 1,000 rows, and each task costs milliseconds and carries its own copy of a model.
ROWS_PER_TASK = 100_000


def run_tasks[R](work: Callable[..., R], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None = None) -> Iterator[R]:
    """Yield ``work(*task)`` for each task, in order, with few under way at once.

    An argument that is a dask array reaches `work` computed, and is computed where `work` runs. On a cluster, `work`
    is pickled and may run twice: it must return its result and change nothing.
    """
    client = active_client()
    if client is None:
        return thread_map(lambda task: work(*map(_computed, task)), tasks, n_jobs)
    return _on_cluster(client, work, tasks)


def active_client() -> Any | None:
    """The ``dask.distributed`` client in use, without paying for that import when there cannot be one."""
    distributed = sys.modules.get("distributed")
    try:
        return None if distributed is None else distributed.default_client()
    except ValueError:
        return None


def is_dask(value: object) -> bool:
    """Whether `value` is a dask collection."""
    return hasattr(value, "__dask_graph__")


def task_rows(array: Any) -> list[slice]:
    """The rows of a dask array, in runs of whole chunks that are each worth a task."""
    runs, start = [], 0
    for stop in accumulate(array.chunks[0]):
        if stop > start and (stop - start >= ROWS_PER_TASK or stop == array.shape[0]):
            runs.append(slice(start, stop))
            start = stop
    return runs


def _computed(value: Any) -> Any:
    if not is_dask(value):
        return value
    # As an array, even a single chunk would be copied.
    whole = value.to_delayed().item() if value.npartitions == 1 else value
    return whole.compute(scheduler="synchronous")  # each task has a thread already


def _on_cluster[R](client: Any, work: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
    import dask

    running: deque[Any] = deque()
    try:
        for task in tasks:
            with warnings.catch_warnings():
                # Data travels inside its task on purpose: what is scattered is lost when its worker dies.
                warnings.filterwarnings("ignore", "Sending large graph")
                running.append(client.compute(dask.delayed(work, pure=False)(*task)))
            # Asked each time, since workers from a job queue come and go.
            if len(running) > 2 * max(1, sum(client.nthreads().values())):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        if running:
            client.cancel(list(running))
