"""`python -m benchmarks.growth`: the nightly job and the service on mooccubex, and at ten times its size."""

import argparse
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.ranking.runs import measured, nights
from benchmarks.serving.load import Load, in_turns, leave_the_servers_core, write_requests
from benchmarks.serving.processes import RedisServer, Server
from benchmarks.serving.traffic import FOLDED_IN, RECOMMEND, Traffic
from benchmarks.tables import data_folder, table, write_section
from recsys.data.marketplace import write_marketplace
from recsys.release.registry import Registry
from service import serving_state
from service.settings import StoreSettings

Column = dict[str, float]

USERS, ITEMS, EVENTS = 1_000_000, 30_000, 10_000_000
RUNS = {
    "first": "first run with its search",
    "warm": "warm `retrain`",
    "cold": "cold `retrain`",
    "ranks 1": "cold, one rank on one core",
    "ranks 2": "cold, two ranks on two cores",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--short", action="store_true", help="two small logs, and leave the docs alone")
    short = parser.parse_args().short
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if short:
            logs = [write_marketplace(scratch / f"log-{seed}", seed=seed) for seed in (0, 1)]
        else:
            real = data_folder() / "splits" / "mooccubex"
            grown = write_marketplace(scratch / "log", USERS, ITEMS, EVENTS)
            logs = [(real / "train.csv.gz", real / "items.csv"), grown]
        homes = [scratch / "small", scratch / "large"]
        columns = [training(*log, home) | caching(home) for log, home in zip(logs, homes, strict=True)]
        small, large = (column | rates for column, rates in zip(columns, serving(homes), strict=True))
    rows = [
        [name, _figure(small[name]), _figure(large[name]), f"{large[name] / small[name]:.2f}"]
        for name in small
    ]
    text = table(["", "mooccubex", "ten times", "ratio"], rows)
    print(text) if short else write_section("growth", text)


def training(log: Path, items: Path, home: Path) -> Column:
    runs = {name: measured(command) for name, command in nights(log, items, home, ranks=(1, 2)).items()}
    print(runs, flush=True)
    registry = Registry(home)
    release = registry.live()
    return {
        "users": len(release.users),
        "items": len(release.catalogue),
        "release width": release.user_vectors.shape[1],
        "LightGCN steps": release.manifest.settings.backbone["network"]["steps"],
        **{f"{title}, s": runs[name]["seconds"] for name, title in RUNS.items()},
        "training the backbone, one rank, s": runs["ranks 1"]["training"],
        "training the backbone, two ranks, s": runs["ranks 2"]["training"],
        "ranking every user in both arms, one rank, s": runs["ranks 1"]["ranking"],
        "ranking every user in both arms, two ranks, s": runs["ranks 2"]["ranking"],
        "peak memory of any run, GB": max(run["gigabytes"] for run in runs.values()),
        "release on disk, GB": sum(one.stat().st_size for one in registry.folder(release.id).iterdir()) / 1e9,
    }


def caching(home: Path) -> Column:
    """What the release costs in Redis, and a replica that starts with nothing."""
    copy = home.with_name(f"{home.name}-redis")
    with RedisServer(copy / "redis") as redis:
        began = time.perf_counter()
        serving_state.announce_release(StoreSettings(home=home, redis_url=redis.url))
        cached = time.perf_counter()
        with Server(copy / "replica", redis_url=redis.url):
            figures = {
                "copying it to Redis, s": cached - began,
                "Redis's memory, GB": redis.client.info()["used_memory"] / 1e9,
                "a new replica is ready after, s": time.perf_counter() - cached,
            }
    shutil.rmtree(copy)
    return figures


def serving(homes: list[Path]) -> list[Column]:
    """One worker for each home, loaded in turns."""
    leave_the_servers_core()
    loads = {}
    with ExitStack() as stack:
        for home in homes:
            traffic, server = Traffic(Registry(home).live()), stack.enter_context(Server(home))
            for batch in traffic.enrolments():
                server.client.post("/feedback", json=batch).raise_for_status()
            server.wait_for_the_ledger()
            lists, [worker] = traffic.lists(), server.children("worker")
            for number, name in enumerate((RECOMMEND, FOLDED_IN)):
                requests = write_requests(home / f"requests-{number}", lists[name])
                loads[f"{home} {name}"] = Load(server.url, worker, requests)
        runs = in_turns(loads, rounds=5, seconds=2)
    return [
        {f"{name}, requests a second": runs[f"{home} {name}"].rate for name in (RECOMMEND, FOLDED_IN)}
        for home in homes
    ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
