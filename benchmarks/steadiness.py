"""`python -m benchmarks.steadiness`: how far the minority's exposure moves over nights on the same files."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import data_folder, table, write_section
from jobs.retrain import retrain
from jobs.retrain_options import RetrainOptions
from recsys.data.catalogue import MINORITY
from recsys.metrics.ranking import TOP
from recsys.release.model import BASELINE, FAIR, Release

NIGHTS = 8
LOGS = {"mooccubex": 2000, "ml-100k": None, "ml-1m": None}
"""Each split, and how many of its users to draw."""


def minority_exposure(release: Release, arm: str) -> float:
    """In percent of the slots whose item has a group, over every user's stored top 10."""
    listed, catalogue = release.arms[arm].top_items[:, :TOP], release.catalogue
    slots = catalogue.by_group(np.bincount(listed[listed >= 0], minlength=len(catalogue)))
    return float(100 * slots[catalogue.group_names.index(MINORITY)] / slots.sum())


def nights(split: Path, users: int | None, scratch: Path) -> dict[str, list[float]]:
    """Each arm's exposure on each night. The first is a new home's, and the others start warm."""
    log = pd.read_csv(split / "train.csv.gz", dtype=str, keep_default_na=False)
    if users:
        log = log[log.user_id.isin(log.user_id.drop_duplicates().sample(users, random_state=0))]
    log.to_parquet(path := scratch / "log.parquet")
    options = RetrainOptions(home=scratch / "home", interactions=path, items=split / "items.csv")
    exposures: dict[str, list[float]] = {BASELINE: [], FAIR: []}
    for night in range(1, NIGHTS + 1):
        with contextlib.redirect_stdout(io.StringIO()):
            release = retrain(options)
        for arm, values in exposures.items():
            values.append(minority_exposure(release, arm))
        print(f"{split.name}, night {night}: {exposures[FAIR][-1]:.2f}%", flush=True)
    return exposures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steadiness", description=__doc__)
    parser.add_argument("--splits", nargs="+", choices=LOGS, default=["mooccubex", "ml-100k"])
    parser.add_argument("--print", action="store_true", help="leave docs/benchmarks.md alone")
    options, rows = parser.parse_args(), []
    for name in options.splits:
        with tempfile.TemporaryDirectory() as scratch:
            exposures = nights(data_folder() / "splits" / name, LOGS[name], Path(scratch))
        title = f"{name}, {LOGS[name]:,} users" if LOGS[name] else name
        rows += [
            [title, arm, *(f"{value:.1f}" for value in values), f"{np.ptp(values):.2f}"]
            for arm, values in exposures.items()
        ]
    text = table(["log", "arm", "night 1", *map(str, range(2, NIGHTS + 1)), "span"], rows)
    print(text) if options.print else write_section("steadiness", text)


if __name__ == "__main__":
    main()
