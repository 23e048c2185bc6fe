"""`python -m benchmarks.replay`: the service and its peers on the timed splits, and new items."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.ranking.runs import output, peers_python
from benchmarks.replay.new_items import new_item_recalls
from benchmarks.replay.service import served
from benchmarks.results import add_result_options, run_parts
from benchmarks.tables import data_folder, table

SPLITS = ["coco-replay", "ml-1m-replay", "grocery-replay"]
PARTS = ["ours", "recent_popularity", "sasrec", "new_items"]
RECTOOLS = ["rectools[torch]==0.19.0"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("--splits", nargs="*", choices=SPLITS, default=SPLITS[:2])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    add_result_options(parser, "replay")
    run_parts("replay", parser.parse_args(), _run, _tables)


def _run(name: str, part: str) -> Any:
    split = data_folder() / "splits" / name
    if part == "new_items":
        return new_item_recalls(split)
    if part == "ours":
        with tempfile.TemporaryDirectory() as scratch:
            return served(split, Path(scratch) / "home")
    python = peers_python("rectools", RECTOOLS) if part == "sasrec" else sys.executable
    lines = output([python, "-m", "benchmarks.replay.peers", part, split]).splitlines()
    return [json.loads(line) for line in lines]


def _tables(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    yield table(
        ["split", "model", "Recall@10", "at the start of a visit", "CPU seconds"],
        (
            [split, name, f"{one['recall']:.4f}", f"{one['start_of_visit']:.4f}", seconds]
            for split, parts in results.items()
            for name, one, seconds in _models(parts)
        ),
    )
    if not any("new_items" in parts for parts in results.values()):
        return
    yield table(
        ["split", "items made new", "Recall@10 among them", "with means by supplier and category", "ratio"],
        (
            [
                split,
                one["items"],
                f"{one['ours']:.4f}",
                f"{one['means']:.4f}",
                f"{one['ours'] / one['means']:.2f}",
            ]
            for split, parts in results.items()
            if (one := parts.get("new_items"))
        ),
    )


def _models(parts: dict[str, Any]) -> Iterator[tuple[str, dict[str, float], str]]:
    if ours := parts.get("ours"):
        yield (
            "**faircda**",
            ours,
            f"{ours['cpu_seconds']:.0f}; {ours['first_cpu_seconds']:.0f} with the search",
        )
    if checkpoints := parts.get("sasrec"):
        best = max(checkpoints, key=lambda one: one["recall"])
        yield (
            f"SASRec, epoch {best['epochs']} of {checkpoints[-1]['epochs']}",
            best,
            f"{best['cpu_seconds']:,.0f}",
        )
    for one in parts.get("recent_popularity", ()):
        yield f"recent popularity, {one['days']}-day window", one, f"{one['cpu_seconds']:.0f}"


if __name__ == "__main__":
    main()
