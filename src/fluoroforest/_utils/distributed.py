"""Running tasks on the active dask cluster if there is one, else on threads."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any, TypeVar

from .parallel import thread_map

R = TypeVar("R")

# Stores come in chunks as small as 1,000 rows, and each task costs milliseconds and carries its own copy of a model.
ROWS_PER_TASK = 100_000


def run_tasks(work: Callable[..., R], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None = None) -> Iterator[R]:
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


def _on_cluster(client: Any, work: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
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
