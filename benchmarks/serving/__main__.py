"""python -m benchmarks.serving [--quick] [--home HOME]"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.serving import peers
from benchmarks.serving.load import Load, Run, in_turns, on_the_other_cores, write_requests
from benchmarks.serving.processes import RedisServer, Server
from benchmarks.serving.traffic import FEEDBACK, FEEDBACK_BATCH, FIRST_LIST, LANGUAGES, RECOMMEND, Traffic
from benchmarks.tables import data_folder, table, write_section
from recsys.release.registry import Registry
from service.settings import MB

EMPTY = "empty FastAPI route"
CATEGORIES = 20


class Effort(NamedTuple):
    rounds: int
    seconds: int
    soak_requests: int


class Measured(NamedTuple):
    runs: dict[str, Run]
    costs: dict[str, str]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving")
    parser.add_argument(
        "--quick", action="store_true", help="short runs, printed and not written to the docs"
    )
    parser.add_argument("--home", type=Path, help="use this home's live release, and only print the tables")
    arguments = parser.parse_args()
    effort = Effort(1, 1, 20_000) if arguments.quick else Effort(3, 2, 1_000_000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        scratch = Path(folder)
        trained = arguments.home or train(scratch)
        release = Registry(trained).live()
        traffic = Traffic(release)
        cornac_paths = [f"/recommend?uid={user}&k=10&remove_seen=true" for user in traffic.users]
        cornac = peers.cornac(release, cornac_paths[0], scratch)

        stack.enter_context(on_the_other_cores())
        redis = stack.enter_context(RedisServer(scratch / "redis"))
        plain = stack.enter_context(peers.plain(trained, redis.url, scratch))
        empty = Load(plain.url, plain.answering(), write_requests(scratch / "empty", ["/empty"]))
        with cornac:
            rivals = {
                EMPTY: empty,
                "plain handler": Load(
                    plain.url,
                    plain.answering(),
                    write_requests(scratch / "plain", traffic.stored_lists()),
                ),
                "Cornac's server": Load(
                    cornac.url, cornac.answering(), write_requests(scratch / "cornac", cornac_paths)
                ),
            }
            results = {"peers": Measured(in_turns(rivals, effort.rounds, effort.seconds), {})}
        for store, url in {"SQLite": None, "Redis": redis.url}.items():
            shutil.copytree(trained / "releases", scratch / store / "releases")
            results[store] = measure(Server(scratch / store, redis_url=url), traffic, empty, effort)
        results["Redis"].costs["Redis's peak memory"] = (
            f"{redis.client.info()['used_memory_peak'] / MB:.0f} MB"
        )
    users, width = release.user_vectors.shape
    sizes = f"{users:,} users, {len(release.catalogue):,} items, vectors of width {width}."
    text = "\n\n".join([sizes, *tables(results)])
    print(text) if arguments.quick or arguments.home else write_section("serving", text)


def train(scratch: Path) -> Path:
    """mooccubex has no categories or languages, so a hash of each id gives it them."""
    split = data_folder() / "splits" / "mooccubex"
    items = pd.read_csv(split / "items.csv", dtype=str, keep_default_na=False)
    items["category"] = [f"c{zlib.crc32(item.encode()) % CATEGORIES}" for item in items["item_id"]]
    items["language"] = [
        LANGUAGES[zlib.crc32(item.encode(), 1) % len(LANGUAGES)] for item in items["item_id"]
    ]
    items.to_csv(scratch / "items.csv", index=False)
    files = ["--interactions", str(split / "train.csv.gz"), "--items", str(scratch / "items.csv")]
    files += ["--attribute", "language"]
    subprocess.run(
        [sys.executable, "-m", "jobs", "retrain", "--home", str(scratch / "trained"), *files], check=True
    )
    return scratch / "trained"


def measure(server: Server, traffic: Traffic, empty: Load, effort: Effort) -> Measured:
    began = time.perf_counter()
    with server:
        costs = {"ready after, on one core": f"{time.perf_counter() - began:.2f} s"}
        [worker] = server.children("worker")

        def load(name: str, lines: list[str]) -> Load:
            return Load(
                server.url, worker, write_requests(server.home / f"{zlib.crc32(name.encode())}", lines)
            )

        def memory() -> str:
            info = worker.memory_info()
            return f"{(info.rss - info.shared) / MB:.0f} MB + {info.shared / MB:.0f} MB shared"

        for batch in traffic.enrolments():
            server.client.post("/feedback", json=batch).raise_for_status()
        server.wait_for_the_ledger()
        loads = {name: load(name, lines) for name, lines in traffic.lists().items() if lines}
        runs = in_turns({EMPTY: empty, **loads}, effort.rounds, effort.seconds)

        costs["memory after those runs"] = memory()
        soak, sent = load("soak", traffic.half_invented()), 0.0
        while sent < effort.soak_requests:
            sent += soak.run(effort.seconds * effort.rounds).requests
        costs[f"after {effort.soak_requests:,} more requests, half of invented users"] = memory()
        runs |= in_turns({FIRST_LIST: load(FIRST_LIST, traffic.first_lists())}, effort.rounds, effort.seconds)
        runs |= in_turns({FEEDBACK: load(FEEDBACK, traffic.feedback())}, effort.rounds, effort.seconds)
        costs["after the feedback runs"] = memory()
        costs["feedback events a second"] = f"{runs[FEEDBACK].rate * FEEDBACK_BATCH:,.0f}"
        metrics = server.client.get("/metrics").text.splitlines()
        dropped = sum(
            float(line.split()[-1]) for line in metrics if line.startswith("faircda_lists_dropped_total")
        )
        costs["served lists not logged"] = f"{dropped:,.0f}"
        server.stop()
    return Measured(runs, costs)


def tables(results: dict[str, Measured]) -> Iterator[str]:
    header = ["", "requests", "a second", "× the empty route", "× `/recommend`", "p99, ms", "CPU, µs each"]
    rows = [
        [
            store,
            name,
            f"{run.rate:,.0f}",
            f"{run.rate / runs[EMPTY].rate:.2f}",
            f"{run.rate / runs[RECOMMEND].rate:.2f}" if RECOMMEND in runs else "",
            f"{run.p99_ms:.1f}",
            f"{run.cpu_us:,.0f}",
        ]
        for store, (runs, _) in results.items()
        for name, run in runs.items()
    ]
    yield table(header, rows)
    stores = {store: measured.costs for store, measured in results.items() if measured.costs}
    rows = [[name, *(costs.get(name, "") for costs in stores.values())] for name in stores["Redis"]]
    yield table(["one worker", *stores], rows)


if __name__ == "__main__":
    main()
