"""Driving one server process with wrk."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

CONNECTIONS = 32
SCRIPT = Path(__file__).with_name("requests.lua")
*_OTHER_CORES, _SERVER_CORE = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Run:
    requests: float
    rate: float
    p99_ms: float
    cpu_us: float
    """The server process's own processor time for each request."""


@dataclass(frozen=True)
class Load:
    url: str
    process: psutil.Process
    requests: Path
    connections: int = CONNECTIONS

    def run(self, seconds: int) -> Run:
        """The server has a core to itself. wrk, Redis and the ledger share the rest."""
        for thread in self.process.threads():
            os.sched_setaffinity(thread.id, [_SERVER_CORE])
        before = sum(self.process.cpu_times()[:2])
        options = ["-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(SCRIPT)]
        output = subprocess.check_output(["wrk", *options, self.url, "--", str(self.requests)], text=True)
        result = json.loads(output.splitlines()[-1])
        if result["errors"]:
            raise SystemExit(f"{self.requests.name}: {result['errors']} requests failed.\n{output}")
        cpu, count = sum(self.process.cpu_times()[:2]) - before, result["requests"]
        return Run(count, count / result["seconds"], result["p99_ms"], 1e6 * cpu / count)


@contextmanager
def on_the_other_cores() -> Iterator[None]:
    """Keep this process, and all that it starts, off the server's core."""
    os.sched_setaffinity(0, _OTHER_CORES or [_SERVER_CORE])
    try:
        yield
    finally:
        os.sched_setaffinity(0, [*_OTHER_CORES, _SERVER_CORE])


def write_requests(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def in_turns(loads: dict[str, Load], rounds: int, seconds: int) -> dict[str, Run]:
    """Medians over rounds that each run every load, so that a slow spell hits them alike."""
    runs = [{name: load.run(seconds) for name, load in loads.items()} for _ in range(rounds)]
    return {name: _typical([one[name] for one in runs]) for name in loads}


def _typical(runs: Sequence[Run]) -> Run:
    return Run(*(median(column) for column in zip(*(vars(run).values() for run in runs), strict=True)))
