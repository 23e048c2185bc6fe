"""Accuracy against fairness for several methods, and what each step of the default method adds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from recsys.fairness.methods.fair_cda import FairCda
from recsys.fairness.methods.names import MethodName, method_class
from recsys.fairness.search import Candidate, Evaluator, choose, refine, scan
from recsys.fairness.task import Task
from recsys.metrics.criteria import Criterion

M = TypeVar("M")
Figures = Mapping[str, float | None]

ABLATION = "ablation"


@dataclass(frozen=True)
class Bench(Generic[M]):
    """One seed's task."""

    task: Task
    evaluators: Mapping[str, Evaluator[M]]
    """One for each budget to trace, under its label. They judge on validation; the first is the default."""
    measure: Callable[[M], Figures]
    """Figures on rows that played no part in any choice."""
    baseline: M
    criterion: Criterion
    seed: int


@dataclass(frozen=True)
class Point:
    series: str
    setting: str
    figures: Figures
    spread: Figures | None = None
    """The standard deviation over seeds."""
    options: str = ""
    """The command's options that give this point, such as "--method gap-reg --strength 1"."""
    current: bool = False
    """Whether those are the user's present settings."""


def trace(bench: Bench[M], name: MethodName) -> list[Point]:
    """A point for each strength or, if the method adjusts, for each budget."""
    method = method_class(name)(bench.task, bench.criterion, bench.seed)
    scanned = scan(method, next(iter(bench.evaluators.values())))
    if not method.adjusts:
        return [Point(name, f"strength {one.strength:g}", bench.measure(one.model)) for one in scanned]
    points = []
    for label, evaluator in bench.evaluators.items():
        judged = [replace(one, trial=evaluator.judge(one.model)) for one in scanned]
        untouched = Candidate(bench.baseline, evaluator.judge(bench.baseline))
        best = choose(refine([choose(judged), untouched], evaluator))
        points.append(Point(name, label, bench.measure(best.model)))
    return points


def steps(
    method: FairCda, evaluator: Evaluator[M], baseline: M
) -> tuple[dict[str, Candidate[M]], list[Candidate[M]]]:
    """The default method's search: the best model after each of its steps, and every candidate."""
    erased = evaluator.fold(method.erasure_alone().network)
    untouched = Candidate(baseline, evaluator.judge(baseline))
    scanned = scan(method, evaluator)
    candidates = scanned + refine([choose(scanned), untouched], evaluator)
    best = {
        "baseline": untouched,
        "erasure": Candidate(erased, evaluator.judge(erased)),
        "erasure, augmentation": choose(scanned),
        "erasure, augmentation, adjustment": choose(candidates),
    }
    return best, candidates


def ablate(bench: Bench[M]) -> list[Point]:
    evaluator = next(iter(bench.evaluators.values()))
    best, _ = steps(FairCda(bench.task, bench.criterion, bench.seed), evaluator, bench.baseline)
    best["adjustment alone"] = choose(refine([best["baseline"]], evaluator))
    return [Point(ABLATION, step, bench.measure(candidate.model)) for step, candidate in best.items()]


def over_seeds(points: Iterable[Point]) -> list[Point]:
    """Each setting's mean and spread. A figure that is undefined for one seed is undefined."""
    runs: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for point in points:
        runs[point.series, point.setting].append(point)

    def reduced(seeds: list[Point], reduce: Callable[..., np.floating]) -> Figures:
        columns = {key: np.array([one.figures[key] for one in seeds], float) for key in seeds[0].figures}
        return {
            key: None if np.isnan(column).any() else float(reduce(column)) for key, column in columns.items()
        }

    return [
        replace(
            seeds[0],
            figures=reduced(seeds, np.mean),
            spread=reduced(seeds, lambda column: column.std(ddof=1)) if len(seeds) > 1 else None,
        )
        for seeds in runs.values()
    ]
