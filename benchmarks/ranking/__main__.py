"""`python -m benchmarks.ranking`: the nightly job and its peers on the frozen splits."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from benchmarks.ranking import runs
from benchmarks.ranking.runs import Figures
from benchmarks.results import add_result_options, run_parts
from benchmarks.tables import data_folder, scorer_path, table
from recsys.release.model import BASELINE, FAIR

SPLITS = ["ml-100k", "ml-1m", "ml-1m-time", "mooccubex", "gowalla"]
PEERS = {
    "als": "implicit ALS",
    "ease": "EASE",
    "lenskit": "LensKit LightGCN, 20 epochs",
    "popularity": "popularity",
    "pyg": "PyG LightGCN",
}
RECIPE = ["network/layers", "network/width", "network/steps", "filter/rank", "width"]
FAIRNESS = {
    "recall@10": "Recall@10",
    "ndcg@10": "NDCG@10",
    "auc": "AUC",
    "delta_eo": "Δ_EO",
    "recall_parity": "recall parity",
    "minority_exposure": "minority exposure",
    "minority_demand": "minority demand",
    "recall_per_supplier": "recall per supplier",
    "suppliers_shown": "suppliers shown",
    "suppliers_served": "suppliers served",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("--splits", nargs="*", choices=SPLITS, default=SPLITS)
    parser.add_argument("--parts", nargs="+", choices=["ours", *PEERS], default=["ours", *PEERS])
    parser.add_argument("--scorer", type=Path, help="default: ../bench/score.py, from FAIRCDA_DATA")
    add_result_options(parser, "ranking")
    options = parser.parse_args()
    scorer = scorer_path(options.scorer)
    run_parts("ranking", options, lambda split, part: _run(split, part, scorer), _tables)


def _run(name: str, part: str, scorer: Path) -> Figures:
    split = data_folder() / "splits" / name
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        return (
            runs.ours(split, scratch, scorer) if part == "ours" else runs.peer(part, split, scratch, scorer)
        )


def _tables(results: Figures) -> Iterator[str]:
    splits = [split for split in SPLITS if split in results]

    def find(split: str, path: str) -> Any:
        return reduce(lambda found, key: (found or {}).get(key), path.split("/"), results[split])

    def cell(value: float | None, form: str = ".4f") -> str:
        return "" if value is None else format(value, form)

    def accuracy(split: str, path: str) -> str:
        k = 20 if split == "gowalla" else 10
        pair = [find(split, f"{path}/{name}@{k}") for name in ("recall", "ndcg")]
        return "" if None in pair else " / ".join(map(cell, pair))

    def row(title: str, path: str, form: str = ".1f") -> list[str]:
        return [title, *(cell(find(split, path), form) for split in splits)]

    def ratios(title: str, above: str, below: str, form: str) -> list[str]:
        pairs = ((find(split, above), find(split, below)) for split in splits)
        return [title, *(cell(a / b if a and b else None, form) for a, b in pairs)]

    ours = {"cold": "**faircda**", "warm": "faircda, warm start", "ranks 2": "faircda, two ranks"}
    models = {f"ours/{run}/{BASELINE}": title for run, title in ours.items()} | PEERS
    rows = [[title, *(accuracy(split, path) for split in splits)] for path, title in models.items()]
    yield table(["Recall / NDCG, @10 (gowalla: @20)", *splits], [one for one in rows if any(one[1:])])
    yield table(
        ["split", "layers", "width", "steps", "filter rank", "release width", "LightGCN / filter / both"],
        [
            [split, *(find(split, f"ours/recipe/{path}") for path in RECIPE), find(split, "ours/first/parts")]
            for split in splits
            if find(split, "ours")
        ],
    )
    yield table(
        ["seconds", *splits],
        [
            row("**faircda**, whole cold `retrain`", "ours/cold/seconds"),
            row("of which training the backbone", "ours/cold/training"),
            row("faircda, whole warm `retrain`", "ours/warm/seconds"),
            ratios("over that night without a fair arm", "ours/warm/seconds", "ours/one arm/seconds", ".2f"),
            row("faircda, first run with its search", "ours/first/seconds"),
            row("PyG LightGCN, one epoch", "pyg/epoch"),
            row("LensKit LightGCN, one epoch", "lenskit/epoch"),
            row("implicit ALS, one fit", "als/seconds"),
            row("EASE, one fit", "ease/seconds"),
            ratios("cold `retrain`, in PyG epochs", "ours/cold/seconds", "pyg/epoch", ".2f"),
            ratios("warm `retrain`, in PyG epochs", "ours/warm/seconds", "pyg/epoch", ".2f"),
            ratios("first run, in PyG epochs", "ours/first/seconds", "pyg/epoch", ".2f"),
            ratios("LensKit's 20 epochs over our training", "lenskit/seconds", "ours/cold/training", ".0f"),
            row("peak memory of a cold run, GB", "ours/cold/gigabytes", ".2f"),
            row("peak memory of a first run, GB", "ours/first/gigabytes", ".2f"),
        ],
    )
    yield table(
        ["split", "arm", *FAIRNESS.values()],
        [
            [split + flag, arm, *(cell(find(split, f"ours/{run}/{arm}/{name}"), "g") for name in FAIRNESS)]
            for run, flag in (("cold", ""), ("strict", ", `--min-parity 0.95`"), ("heads", ", heads alone"))
            for split in splits
            for arm in (BASELINE, FAIR)
            if find(split, f"ours/{run}/{FAIR}")
        ],
    )


if __name__ == "__main__":
    main()
