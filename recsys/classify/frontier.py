"""The frontier for classifiers: every method with one network, measured on rows that no choice has seen."""

from collections.abc import Sequence
from pathlib import Path

from recsys.classify.examples import Examples, check, hold_out
from recsys.classify.metrics import KINDS, figure_names, measure
from recsys.classify.objective import DEFAULT_GAPS, Validated
from recsys.classify.plans import choose_plan, make_task, rows_of
from recsys.classify.reading import read_examples
from recsys.classify.settings import ExampleSettings, TrainSettings
from recsys.classify.training import judge_of, needs_group_input
from recsys.fairness.frontier import Bench, Figures, Point, ablate, over_seeds, trace
from recsys.fairness.methods.names import MethodName
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.metrics.criteria import Criterion
from recsys.progress import stage
from recsys.report.document import Report, Section
from recsys.report.frontier import Axes, frontier_sections

_BUDGETS = (1, 0.5, 2, 4)
"""Multiples of the gap allowed."""


def three_parts(examples: Examples, seed: int) -> tuple[Examples, Examples, Examples]:
    """60% to train, 20% to validate and 20% to test."""
    known, test = hold_out(examples, 5, seed)
    return *hold_out(known, 4, seed), test


def bench_of(
    parts: tuple[Examples, Examples, Examples], settings: TrainSettings, methods: Sequence[MethodName]
) -> Bench[Validated]:
    train, validation, test = parts
    with_group = needs_group_input(train, methods)
    task = make_task(train, choose_plan(train, validation, settings.seed), with_group, settings)
    x = rows_of(test, with_group).x

    def on_test(model: Validated) -> Figures:
        return measure(model.rule.logits(x), model.rule.threshold, test.label, test.group, task.n_groups)

    gaps = [share * (settings.max_gap or DEFAULT_GAPS[settings.criterion]) for share in _BUDGETS]
    judges = {
        f"max gap {gap:g}": judge_of(validation, settings.model_copy(update={"max_gap": gap}), with_group)
        for gap in gaps
    }
    # Stage 1 has no fairness term, and unlike erm it has the group head that an adjustment needs.
    baseline = FairCdaPaper(task, settings.criterion, settings.seed).stage_one.network
    return Bench(
        task, judges, on_test, next(iter(judges.values())).fold(baseline), settings.criterion, settings.seed
    )


def frontier_points(
    examples: Examples, settings: TrainSettings, methods: Sequence[MethodName], seeds: int
) -> list[Point]:
    """Means over seeds. Each seed has its own split."""
    check(examples, settings.criterion)
    points: list[Point] = []
    for seed in range(settings.seed, settings.seed + seeds):
        with stage(f"traced seed {seed}"):
            bench = bench_of(three_parts(examples, seed), settings.model_copy(update={"seed": seed}), methods)
            points += ablate(bench)
            for name in methods:
                points += trace(bench, name)
    return over_seeds(points)


def point_sections(points: Sequence[Point], criterion: Criterion) -> list[Section]:
    """Accuracy against the gap in decisions, which is what `fit` trades, and against the other two gaps."""
    gaps = [f"{kind} {criterion}" for kind in KINDS]
    return frontier_sections(points, Axes(figure_names(criterion), "accuracy", gaps))


def classifier_frontier(
    table: Path, reading: ExampleSettings, settings: TrainSettings, methods: Sequence[MethodName], seeds: int
) -> Report:
    examples, target = read_examples(table, reading)
    return Report(
        f"Accuracy against fairness, for {target.label}",
        f"Means over {seeds} seed{'s' * (seeds > 1)}, on a fifth of {table} that no choice has seen.",
        "Higher is more accurate, and further left is fairer. Raw gaps fall when scores are merely squashed, "
        "so judge by decisions.",
        "plain",
        point_sections(frontier_points(examples, settings, methods, seeds), settings.criterion),
    )
