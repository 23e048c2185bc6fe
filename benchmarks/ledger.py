"""Whether the ledger keeps up with the service: `python -m benchmarks.ledger [--short]`.

The traffic is made here and written to the store as the workers write it, so no server shares the cores.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.serving.processes import Process, RedisServer, eventually
from benchmarks.tables import table, write_section
from service import records
from service.experiment.control import change_plan
from service.experiment.plan import Experiment
from service.experiment.snapshot import read_snapshot
from service.ledger.database import database_path
from service.ledger.ledger import Ledger
from service.ledger.running import tune_process
from service.ledger.settings import LedgerSettings
from service.store.contract import Store
from service.store.opening import open_store

PEAK = 15_000
FLUSH = 300
"""Lists in one entry: 20 ms at the peak."""
PASS = 25
"""Entries in one timed pass: half a second at the peak."""
USERS, ITEMS, SUPPLIERS, K, CTR = 100_000, 3_300, 400, 10, 0.03


class Traffic:
    def __init__(self, store: Store) -> None:
        self.lists = self.clicks = 0
        self._store, self._rng = store, np.random.default_rng(0)
        experiment = Experiment("benchmark", time.time())
        change_plan(store, lambda plan: plan.start(experiment))
        self._about = {
            f"course-{n}": (f"school-{n % SUPPLIERS}", "minority" if n % 2 else "majority")
            for n in range(ITEMS)
        }
        ids, popularity = list(self._about), 1 / np.arange(1, ITEMS + 1)
        draws = self._rng.choice(ITEMS, (USERS, 3 * K), p=popularity / popularity.sum()).tolist()
        self._users = [
            (f"user-{n}", experiment.assign(f"user-{n}")[0], [ids[item] for item in dict.fromkeys(row)][:K])
            for n, row in enumerate(draws)
        ]

    def flush(self) -> None:
        now = time.time()
        users = (self._users[n] for n in self._rng.integers(USERS, size=FLUSH).tolist())
        lists = [
            (f"{int(now * 1e6):014x}{self.lists + n:08x}", now, user, "benchmark", arm, "model", items, False)
            for n, (user, arm, items) in enumerate(users)
        ]
        about = {item: self._about[item] for row in lists for item in row[6]}
        self._store.append(
            records.SERVED, records.encode(records.ServedBatch(lists[0][0], "r", lists, about))
        )
        clicked = lists[: int(FLUSH * K * CTR)]
        events: list[tuple[object, ...]] = [
            (row[2], row[6][n % 5], "click", row[0], row[0], now) for n, row in enumerate(clicked)
        ]
        events += [(row[2], row[6][0], "enroll", None, f"e{row[0]}", now) for row in clicked[::5]]
        self._store.append(records.FEEDBACK, records.encode(records.FeedbackBatch(now, events)))
        self.lists, self.clicks = self.lists + FLUSH, self.clicks + len(clicked)

    def counted(self) -> bool:
        snapshot = read_snapshot(self._store)
        return bool(snapshot and sum(arm.clicks for arm in snapshot.latest.arms.values()) == self.clicks)


@contextmanager
def _fresh(kind: str) -> Iterator[tuple[LedgerSettings, Store]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        url = stack.enter_context(RedisServer(Path(folder, "redis"))).url if kind == "Redis" else None
        settings = LedgerSettings(home=Path(folder, "home"), redis_url=url)
        yield settings, stack.enter_context(open_store(settings))


def as_history_grows(passes: int) -> str:
    """CPU time of equal passes, with maintenance, and then of a rebuild."""
    with _fresh("SQLite") as (settings, store):
        traffic, seconds = Traffic(store), []
        with closing(Ledger(settings, store)) as ledger:
            for _ in range(passes):
                for _ in range(PASS):
                    traffic.flush()
                start = time.process_time()
                ledger.refresh()
                ledger.maintain(0.2)
                seconds.append(time.process_time() - start)
        db = database_path(settings.home).stat().st_size / traffic.lists
        archive = sum(path.stat().st_size for path in settings.home.glob("archive/*/*")) / traffic.lists
        start = time.process_time()
        with closing(Ledger(settings, store, rebuild=True)) as ledger:
            ledger.refresh()
        rebuild = traffic.lists / (time.process_time() - start)
        if not traffic.counted():
            raise SystemExit("The ledger's count differs from the traffic's.")
    quarter, size = passes // 4, PASS * FLUSH
    costs = {start: statistics.mean(seconds[start : start + quarter]) for start in range(0, passes, quarter)}
    rows = [
        (f"{start * size:,} to {(start + quarter) * size:,}", f"{1000 * cost:.0f}", f"{size / cost:,.0f}")
        for start, cost in costs.items()
    ]
    return (
        table(["lists already counted", f"CPU ms for a pass of {size:,}", "lists per CPU second"], rows)
        + f"\n\nA rebuild counts {rebuild:,.0f} lists per CPU second. A list and its feedback take "
        f"{archive:.0f} bytes in the archive, and {db:.0f} in the database."
    )


def at_the_peak(kind: str, seconds: float) -> list[str]:
    """The real command, under PEAK lists a second."""
    with _fresh(kind) as (settings, store):
        traffic = Traffic(store)
        command = [sys.executable, "-m", "jobs", "ledger", "--home", str(settings.home)]
        variables = {"FAIRCDA_REDIS_URL": settings.redis_url or ""}
        with Process(command, settings.home / "ledger.log", variables) as ledger:
            eventually(lambda: read_snapshot(store))
            process, ages, memory = psutil.Process(ledger.process.pid), [], 0
            start, cpu = time.monotonic(), sum(process.cpu_times()[:2])
            while (elapsed := time.monotonic() - start) < seconds:
                time.sleep(max(traffic.lists / PEAK - elapsed, 0))
                traffic.flush()
                if not traffic.lists % (5 * FLUSH) and (snapshot := read_snapshot(store)):
                    ages.append(time.time() - snapshot.as_of)
                    memory = max(memory, process.memory_info().rss)
            share = (sum(process.cpu_times()[:2]) - cpu) / elapsed
            eventually(traffic.counted, 600)
    rate, median = traffic.lists / elapsed, statistics.median(ages)
    return [kind, f"{rate:,.0f}", f"{median:.1f}", f"{max(ages):.1f}", f"{share:.0%}", f"{memory >> 20}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="a quick run that only prints")
    short = parser.parse_args().short
    tune_process()
    header = ["store", "lists a second", "median age of figures, s", "greatest age, s", "of one core", "MB"]
    peak = table(header, [at_the_peak(kind, 5 if short else 45) for kind in ("SQLite", "Redis")])
    text = f"{peak}\n\n{as_history_grows(20 if short else 320)}"
    if short:
        print(text)
    else:
        write_section("ledger", text)


if __name__ == "__main__":
    main()
