"""The commands, in an order in which each finds what it needs."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.interfaces.clock import FAIRCDA, Costs, command, until_ready
from benchmarks.interfaces.inputs import GROUP, LABEL, SEED, Size, applicants
from benchmarks.serving.processes import Process
from jobs.cli import COMMANDS
from recsys.data.marketplace import ITEMS_NAME, LOG_NAME, write_marketplace

HOME = "faircda-home"
SUPPLIER = "Simulated School 001"
"""The largest one."""
_FILES = ("--interactions", LOG_NAME, "--items", ITEMS_NAME)
_TABLE = ("table.csv", "--label", LABEL, "--sensitive", GROUP)


def without_input(folder: Path) -> Costs:
    helps = {name: command(folder, name, "--help") for name in COMMANDS}
    slowest = max(helps, key=helps.__getitem__)
    costs = {
        "`--help`": command(folder, "--help"),
        "`--version`": command(folder, "--version"),
        f"`{slowest} --help`, the slowest of {len(helps)}": helps[slowest],
    }
    demo = Process([*FAIRCDA, "demo", "--home", str(folder / "demo"), "--port", "0"], folder / "demo.log")
    with until_ready(demo, "/dashboard") as cost:
        return costs | {"`demo`, until ready": cost}


def first_night(folder: Path, size: Size, trained: Path | None) -> Costs:
    """Write the inputs and train a home, or else copy the releases of `trained`."""
    write_marketplace(folder, size.users, size.items, size.events, SEED)
    applicants(size.rows).to_csv(folder / _TABLE[0], index=False)
    costs = {"`check`": command(folder, "check", *_FILES)}
    if trained:
        shutil.copytree(trained / "releases", folder / HOME / "releases")
    else:
        costs["`retrain`, the first, with its search"] = command(folder, "retrain", *_FILES)
    return costs


def after_traffic(folder: Path) -> Costs:
    run = partial(command, folder)
    ledger = Process([*FAIRCDA, "ledger", "--home", str(folder / HOME)], folder / "ledger.log")
    with until_ready(ledger, "The ledger is counting") as cost:
        costs = {"`ledger`, until ready": cost, "`ledger --healthy`": run("ledger", "--healthy")}
    out = ("--arm", "fair_cda", "--out", "out.csv")
    return costs | {
        "`ledger --once`": run("ledger", "--once"),
        "`ledger --rebuild`": run("ledger", "--rebuild"),
        "`supplier`, the largest": run("supplier", SUPPLIER, "--out", "out.csv"),
        "`supplier`, all of them": run("supplier"),
        "`backup`": run("backup", "--out", "backup.tgz"),
        "`experiment status`": run("experiment", "status"),
        "`experiment start`": run("experiment", "start", "next"),
        "`experiment stop`": run("experiment", "stop", "--rollout", "fair_cda"),
        "`retrain`, warm, with that feedback": run("retrain", *_FILES),
        "`releases`": run("releases"),
        "`export`": run("export", *out),
        "`export --k 100`": run("export", *out, "--k", 100),
        "`export --arm assigned --max-per-supplier 2`": run(
            "export", "--arm", "assigned", "--max-per-supplier", 2, "--out", "out.csv"
        ),
        "`score`, of the whole log": run("score", LOG_NAME, *out),
        "`audit`": run("audit"),
        "`audit --user`": run("audit", "--user", "learner-1"),
        "`audit --supplier`": run("audit", "--supplier", SUPPLIER),
        "`rollback`": run("rollback"),
    }


def classifiers(folder: Path) -> Costs:
    run = partial(command, folder)
    return {
        "`fit`": run("fit", *_TABLE, "--out", "model"),
        "`predict`": run("predict", "model", _TABLE[0], "--out", "out.csv"),
        "`audit MODEL TABLE`": run("audit", "model", _TABLE[0]),
    }


def studies(folder: Path) -> Costs:
    run, once = partial(command, folder), ("--seeds", 1)
    return {
        "`backtest`, three days": run("backtest", *_FILES, "--days", 3, "--out", "backtest.html"),
        "`frontier`, one seed": run("frontier", *_FILES, *once),
        "`frontier TABLE`, one seed": run("frontier", *_TABLE, *once),
        "`reproduce lightgcn`, one seed": run(
            "reproduce", "lightgcn", "--source", LOG_NAME, "--items", ITEMS_NAME, *once
        ),
    }
