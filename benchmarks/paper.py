"""`python -m benchmarks.paper`: tuning Fair-CDA as published, on the ranking model of ml-1m.

One setting at a time is varied around the best so far, each with every λ. The held-out users who fit the
default arm's calibration choose, by the rule that `retrain` uses for λ. The other half give the figures.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from benchmarks.ranking.runs import release_of
from benchmarks.tables import data_folder, table, write_section
from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.data.split import split
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.search import Candidate, choose, scan
from recsys.metrics.holdout import Holdout
from recsys.models.backbone import WarmStart
from recsys.release.budget import Budget
from recsys.report.document import figure
from recsys.reranking.arm import build_arm, fit_arm
from recsys.reranking.evaluation import fitting_half, step_metrics
from recsys.reranking.market import Market
from recsys.reranking.paper import PaperConfig, PaperEvaluator, paper_task
from recsys.retrieval.scorer import Scorer

START = PaperConfig(steps=160, rate=0.003, head_width=4, item_pace=3.0)
SPACE: dict[str, tuple[Any, ...]] = {
    "rate": (0.001, 0.003, 0.01),
    "item_pace": (0.3, 3.0, 10.0),
    "head_width": (1, 4, 32),
    "steps": (60, 160, 480),
}
STRENGTHS = (0, 10, 100, 1000)
FIGURES = {"recall": "Recall@10", "parity": "recall parity", "gap": "Δ_EO", "auc": "AUC"}
BUDGET = Budget(min_supplier_share=0)


def search(
    baseline: Scorer, chosen_on: Holdout
) -> tuple[PaperConfig, dict[PaperConfig, list[Candidate[Scorer]]]]:
    """The best setting, and every setting's model at each λ."""
    evaluator, best, tried = PaperEvaluator(baseline, chosen_on, BUDGET), START, {}
    for name, values in SPACE.items():
        for config in (replace(best, **{name: value}) for value in values):
            if config not in tried:
                task = paper_task(baseline, chosen_on.known, chosen_on.catalogue, 0, config)
                tried[config] = scan(FairCdaPaper(task, BUDGET.criterion, 0), evaluator, STRENGTHS)
                print(config, *(f"{one.trial.preference()}" for one in tried[config]), sep="\n  ", flush=True)
        best = min(tried, key=lambda config: choose(tried[config]).trial.preference())
    return best, tried


def report(baseline: Scorer, chosen_on: Holdout, measured_on: Holdout) -> str:
    def figures(model: Scorer) -> list[str]:
        found = step_metrics(model.measure(measured_on)[0], BUDGET)
        return [figure(found[key], 4 if key == "recall" else 3) for key in FIGURES]

    def row(name: str, config: PaperConfig, one: Candidate[Scorer]) -> list[object]:
        return [name, *(f"{value:g}" for value in (*astuple(config), one.strength)), *figures(one.model)]

    market, blank = Market.of(chosen_on.catalogue, chosen_on.known), [""] * 5
    ours = build_arm(baseline, market, fit_arm(baseline, market, chosen_on, BUDGET, 0), 0).scorer
    best, tried = search(baseline, chosen_on)
    rows: list[Sequence[object]] = [
        ["baseline", *blank, *figures(baseline)],
        ["`fair-cda`, without floors", *blank, *figures(ours)],
        *(
            row("**chosen**" if one is choose(tried[best]) else "its other λ", best, one)
            for one in tried[best]
        ),
        *(row("tried", config, choose(models)) for config, models in tried.items() if config != best),
    ]
    return table(["", "steps", "learning rate", "head width", "item pace", "λ", *FIGURES.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--home", type=Path, help="a home trained on the ml-1m split (default: train one)")
    parser.add_argument("--print", action="store_true", help="leave docs/benchmarks.md alone")
    options, folder = parser.parse_args(), data_folder() / "splits" / "ml-1m"
    dataset = read_dataset(DataSettings(interactions=folder / "train.csv.gz", items=folder / "items.csv"))
    with tempfile.TemporaryDirectory() as scratch:
        release = release_of(folder, options.home, Path(scratch))
        # A release's warm start is its backbone from before it learnt the held-out events.
        if not (warm := WarmStart.of(release, dataset)):
            raise SystemExit(f"{options.home}: its release has no warm start. Retrain it.")
        train, validation = split(dataset, release.manifest.settings.seed)
        embeddings = warm.embeddings(train)
    baseline = Scorer.of(embeddings.users, embeddings.items, dataset.catalogue, train.demand)
    holdout = Holdout.of(dataset.catalogue, train, validation, 0).typical()
    fitting = fitting_half(holdout, dataset.users)
    text = report(baseline, holdout.where(fitting), holdout.where(~fitting))
    print(text) if options.print else write_section("paper", text)


if __name__ == "__main__":
    main()
