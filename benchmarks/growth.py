"""`python -m benchmarks.growth`: nights and serving on grocery-replay, and on a million users and items."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.ranking.runs import FAIRCDA, TORCHRUN, measured
from benchmarks.results import Results, add_result_options, run_parts
from benchmarks.serving.load import Load, Run, in_turns, on_the_other_cores, write_requests
from benchmarks.serving.processes import RedisServer, Server
from benchmarks.serving.traffic import FIRST_LIST, RECOMMEND, Traffic
from benchmarks.tables import data_folder, table
from recsys.data.marketplace import ITEMS_NAME, LOG_NAME, write_marketplace
from recsys.release.registry import Registry
from service import serving_state
from service.settings import StoreSettings

Column = dict[str, float]

SIMULATED = {"simulated": (1_000_000, 1_000_000, 10_000_000), "tiny": (6_000, 600, 60_000)}
"""Users, items and events. The tiny log only tries the script."""
LOGS = ["grocery-replay", "simulated"]
PARTS = ["one_rank", "two_ranks", "warm", "redis", "serving"]
"""The later parts use the home that `one_rank` makes."""
FEW_CONNECTIONS = 8
ONE, TWO = "a first night, one rank on one core", "the same, two ranks on two cores"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--splits", nargs="*", choices=[*LOGS, "tiny"], default=LOGS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    scratch = Path(tempfile.gettempdir()) / "faircda-growth"
    parser.add_argument("--folder", type=Path, default=scratch, help=f"for the homes (default: {scratch})")
    add_result_options(parser, "growth")
    options = parser.parse_args()
    run_parts("growth", options, lambda log, part: _run(log, part, options.folder / log), _tables)


def _run(name: str, part: str, folder: Path) -> Column:
    home = folder / ("two-ranks" if part == "two_ranks" else "home")
    if part in ("redis", "serving"):
        return {"redis": caching, "serving": serving}[part](home)
    log, items = _files(name, folder)
    retrain = ["retrain", "--home", home, "--interactions", log, "--items", items]
    if part == "warm":
        return _night("a warm night, one process on two cores", [*FAIRCDA, *retrain]) | stored(home)
    shutil.rmtree(home, ignore_errors=True)
    title, ranks = (ONE, 1) if part == "one_rank" else (TWO, 2)
    return _night(title, [*TORCHRUN, f"--nproc-per-node={ranks}", "-m", "jobs", *retrain])


def _files(name: str, folder: Path) -> tuple[Path, Path]:
    if name not in SIMULATED:
        return data_folder() / "splits" / name / "train.csv.gz", data_folder() / "splits" / name / "items.csv"
    if not (folder / ITEMS_NAME).exists():
        write_marketplace(folder, *SIMULATED[name])
    return folder / LOG_NAME, folder / ITEMS_NAME


def _night(title: str, command: list[object]) -> Column:
    run = measured(command)
    return {
        f"{title}, s": run["seconds"],
        "of which training the backbone": run["training"],
        "of which the floors, the indexes and every user's lists": run["ranking"],
        "its peak memory, GB": run["gigabytes"],
    }


def stored(home: Path) -> Column:
    registry = Registry(home)
    release = registry.live()
    overlaps = [arm.index_overlap[0] for arm in release.arms.values() if arm.index_overlap is not None]
    return {
        "users": len(release.users),
        "items": len(release.catalogue),
        "release width": release.user_vectors.shape[1],
        "arms with an index": len(overlaps),
        "the least overlap of an index with exact lists": float(min(overlaps, default=1)),
        "release on disk, GB": sum(one.stat().st_size for one in registry.folder(release.id).iterdir()) / 1e9,
    }


def caching(home: Path) -> Column:
    """What the release costs in Redis, and a replica that starts with nothing."""
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as redis:
        began = time.perf_counter()
        serving_state.announce_release(StoreSettings(home=home, redis_url=redis.url))
        cached = time.perf_counter()
        with Server(Path(folder, "replica"), redis_url=redis.url) as replica:
            figures = {
                "copying it to Redis, s": cached - began,
                "Redis's memory, GB": redis.client.info()["used_memory"] / 1e9,
                "a new replica is ready after, s": time.perf_counter() - cached,
            }
            replica.stop()
    return figures


def serving(home: Path) -> Column:
    """One worker, in a new home with the same releases, so that the events sent here train nothing."""
    traffic = Traffic(Registry(home).live())
    with tempfile.TemporaryDirectory() as folder, on_the_other_cores():
        shutil.copytree(home / "releases", Path(folder, "home", "releases"))
        with Server(Path(folder, "home")) as server:
            server.wait_for_the_ledger()
            [worker] = server.children("worker")
            runs: dict[str, Run] = {}
            # Stored lists come first: after the events, hardly any user has one.
            for name, lines in {RECOMMEND: traffic.stored_lists(), FIRST_LIST: traffic.first_lists()}.items():
                load = Load(server.url, worker, write_requests(Path(folder, "requests"), lines))
                runs |= in_turns({name: load}, rounds=5, seconds=2)
            light = replace(load, connections=FEW_CONNECTIONS).run(seconds=4)
            memory = worker.memory_info()
            server.stop()
    return {
        "stored lists a second": runs[RECOMMEND].rate,
        "their p99, ms": runs[RECOMMEND].p99_ms,
        "first lists after an event, a second": runs[FIRST_LIST].rate,
        "the first lists' p99, ms": runs[FIRST_LIST].p99_ms,
        f"the same with {FEW_CONNECTIONS} connections, ms": light.p99_ms,
        "first lists over stored lists": runs[FIRST_LIST].rate / runs[RECOMMEND].rate,
        "the worker's own memory, GB": (memory.rss - memory.shared) / 1e9,
    }


def _tables(results: Results) -> Iterator[str]:
    rows = []
    for part in PARTS:
        columns = [parts.get(part, {}) for parts in results.values()]
        for name in {name: None for column in columns for name in column}:
            rows.append([name, *(_figure(column.get(name)) for column in columns)])
        if part == "two_ranks":
            rows.append(["two ranks' speed over one's", *map(_speed_up, results.values())])
    yield table(["", *results], rows)


def _speed_up(parts: dict[str, Column]) -> str:
    one, two = parts.get("one_rank"), parts.get("two_ranks")
    return _figure(one[f"{ONE}, s"] / two[f"{TWO}, s"] if one and two else None)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
