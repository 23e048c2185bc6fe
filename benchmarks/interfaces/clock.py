"""The time on the clock and on the processor that something takes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.serving.processes import Process, eventually

FAIRCDA = [sys.executable, "-P", "-m", "jobs"]


class Cost(NamedTuple):
    seconds: float
    cpu: float


Costs = dict[str, Cost]


def command(folder: Path, *arguments: object) -> Cost:
    """One whole `faircda` command, with its start-up."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("FAIRCDA_")}
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(
        [*FAIRCDA, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True
    )
    seconds, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise SystemExit(f"faircda {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]))


@contextmanager
def until_ready(process: Process, saying: str = "") -> Iterator[Cost]:
    """A command that goes on running, until it is ready and has said this. It is stopped after the block."""
    start = time.perf_counter()
    with process:
        eventually(lambda: saying in process.output or process.process.poll() is not None, 300)
        seconds = time.perf_counter() - start
        if process.process.poll() is not None:
            raise SystemExit(process.output)
        parent = psutil.Process(process.process.pid)
        yield Cost(seconds, sum(map(cpu_of, [parent, *parent.children(recursive=True)])))
        process.stop()


def repeated(call: Callable[[], object], cpu: Callable[[], float], seconds: float = 0.5) -> Cost:
    """The median time and the mean processor time of as many calls as fit in `seconds`, and one at least."""
    times: list[float] = []
    before = cpu()
    while sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return Cost(median(times), (cpu() - before) / len(times))


def cpu_of(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])
