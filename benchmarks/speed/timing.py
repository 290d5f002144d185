"""Measuring time and memory, and keeping the rows."""

import gc
import json
import logging
import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak: int
    """The most resident bytes of the whole process."""

    def __str__(self):
        return f"{seconds(self.wall)} / {seconds(self.cpu)} / {self.peak / 1e9:.2f}"


def seconds(value):
    return f"{value:.3f}" if value < 1 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def memory(field="VmRSS", process="self"):
    """Resident bytes now, or with VmHWM at their peak. 0 once a process has ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def timed(work, *args, **kwargs):
    """The usage of a call, and its result."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # restarts VmHWM
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*args, **kwargs)
    return Usage(time.perf_counter() - wall, time.process_time() - cpu, memory("VmHWM")), result


def timed_python(*args, until=None):
    """The usage of a new Python process, to its end or until it prints the text `until`."""
    wall, cpu, peak = time.perf_counter(), _cpu_of_children(), 0
    with tempfile.NamedTemporaryFile() as log:
        output = Path(log.name)
        with subprocess.Popen([sys.executable, "-u", *map(str, args)], stdout=log, stderr=log) as process:
            while process.poll() is None and not (until and until in output.read_text()):
                peak = max(peak, memory("VmHWM", process.pid))
                time.sleep(0.01)
            wall, failed = time.perf_counter() - wall, process.returncode
            process.kill()
        if failed:
            raise RuntimeError(output.read_text())
    return Usage(wall, _cpu_of_children() - cpu, peak)


def _cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def medians(*measures, repeats=3):
    """The median usage of each measure. They take turns, so that a busy spell of the machine slows all alike."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [sorted(usages)[repeats // 2] for usages in zip(*rounds, strict=True)]


def in_new_process(work, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quiet) as pool:
        return pool.submit(work, *args).result()


def _quiet():
    sys.stdout = sys.stderr  # stdout is for the tables
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)


class Results(NamedTuple):
    path: Path

    def add(self, table, row, columns):
        line = json.dumps([table, row, {name: str(value) for name, value in columns.items()}])
        with self.path.open("a") as file:
            print(line, file=file)
        print(row, *columns.values(), sep="  |  ", file=sys.stderr)

    def markdown(self):
        tables = defaultdict(lambda: defaultdict(dict))
        for table, row, columns in map(json.loads, self.path.read_text().splitlines() if self.path.exists() else []):
            tables[table][row] |= {"Work": row, **columns}
        frames = {title: pd.DataFrame(rows.values()).fillna("") for title, rows in tables.items()}
        return "\n\n".join(f"## {title}\n\n{_markdown(frame)}" for title, frame in frames.items())


def _markdown(frame):
    return "\n".join(f"| {' | '.join(row)} |" for row in [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()])
