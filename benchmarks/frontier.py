"""`python -m benchmarks.frontier`: the ablation, and the default method beside its rivals, in ranking."""

import argparse
from collections.abc import Sequence

from benchmarks.tables import data_folder, table, write_section
from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.fairness.frontier import ABLATION, Point
from recsys.fairness.methods.names import MethodName
from recsys.models.settings import TrainingSettings
from recsys.release.budget import Budget
from recsys.report.document import figure
from recsys.reranking.frontier import frontier_points

METHODS: list[MethodName] = ["fair-cda", "fair-cda-paper", "fair-cda-paper-no-imputation"]
COLUMNS = {
    "recall": "Recall@10",
    "gap": "Δ_EO",
    "parity": "recall parity",
    "auc": "AUC",
    "suppliers_shown": "suppliers shown",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.frontier", description=__doc__)
    parser.add_argument("--splits", nargs="+", choices=["ml-1m", "mooccubex"], default=["ml-1m", "mooccubex"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.splits:
        split = data_folder() / "splits" / name
        dataset = read_dataset(DataSettings(interactions=split / "train.csv.gz", items=split / "items.csv"))
        points = frontier_points(dataset, TrainingSettings(), Budget(), METHODS, options.seeds)
        header = [f"{name}, {options.seeds} seed{'s' * (options.seeds > 1)}", *COLUMNS.values()]
        write_section(f"frontier {name}", table(header, map(_row, _shown(points))))


def _shown(points: Sequence[Point]) -> list[Point]:
    """Every point, but of the published method only the λ with the best parity."""
    paper = [name for name in METHODS if "paper" in name]
    best = [
        max((p for p in points if p.series == name), key=lambda p: p.figures["parity"] or 0) for name in paper
    ]
    return [point for point in points if point.series not in paper] + best


def _row(point: Point) -> list[str]:
    def cell(key: str) -> str:
        digits = {"recall": 4, "suppliers_shown": 0}.get(key, 3)
        spread = f" ({figure(point.spread[key], digits)})" if point.spread else ""
        return figure(point.figures[key], digits) + spread

    name = point.setting if point.series == ABLATION else f"{point.series}, {point.setting}"
    return [name, *map(cell, COLUMNS)]


if __name__ == "__main__":
    main()
