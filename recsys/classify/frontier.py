"""The frontier for classifiers: one network for each method and setting, measured on test rows."""

from collections.abc import Sequence

from recsys.classify.examples import Examples, check_examples, hold_out
from recsys.classify.metrics import KINDS, measure, metric_headings
from recsys.classify.objective import DEFAULT_GAPS, ValidatedRule
from recsys.classify.settings import TrainSettings
from recsys.classify.task import choose_plan, make_batch, make_task
from recsys.classify.training import make_objective, needs_group_input
from recsys.fairness.frontier import Bench, Figures, Point, ablate, over_seeds, trace
from recsys.fairness.methods.names import MethodName
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.metrics.criteria import Criterion
from recsys.progress import stage
from recsys.report.document import Report, Section
from recsys.report.frontier import Axes, frontier_sections

_BUDGETS = (1, 0.5, 2, 4)
"""Multiples of the gap allowed."""


def train_validation_test(examples: Examples, seed: int) -> tuple[Examples, Examples, Examples]:
    """60% to train, 20% to validate and 20% to test."""
    known, test = hold_out(examples, 5, seed)
    return *hold_out(known, 4, seed), test


def make_bench(
    parts: tuple[Examples, Examples, Examples], settings: TrainSettings, methods: Sequence[MethodName]
) -> Bench[ValidatedRule]:
    train, validation, test = parts
    with_group = needs_group_input(train, methods)
    task = make_task(train, choose_plan(train, validation, settings.seed), with_group, settings)
    x = make_batch(test, with_group).x

    def on_test(model: ValidatedRule) -> Figures:
        return measure(model.rule.logits(x), model.rule.threshold, test.label, test.group, task.n_groups)

    gaps = [share * (settings.max_gap or DEFAULT_GAPS[settings.criterion]) for share in _BUDGETS]
    objectives = {
        f"max gap {gap:g}": make_objective(
            validation, settings.model_copy(update={"max_gap": gap}), with_group
        )
        for gap in gaps
    }
    # Stage 1 has no fairness term, and unlike erm it has the group head that an adjustment needs.
    baseline = FairCdaPaper(task, settings.criterion, settings.seed).stage_one.network
    return Bench(
        task,
        objectives,
        on_test,
        next(iter(objectives.values())).fold(baseline),
        settings.criterion,
        settings.seed,
    )


def frontier_points(
    examples: Examples, settings: TrainSettings, methods: Sequence[MethodName], seeds: int
) -> list[Point]:
    """Means over seeds. Each seed has its own split."""
    check_examples(examples, settings.criterion)
    points: list[Point] = []
    for seed in range(settings.seed, settings.seed + seeds):
        with stage(f"traced seed {seed}"):
            bench = make_bench(
                train_validation_test(examples, seed), settings.model_copy(update={"seed": seed}), methods
            )
            points += ablate(bench)
            for name in methods:
                points += trace(bench, name)
    return over_seeds(points)


def point_sections(points: Sequence[Point], criterion: Criterion) -> list[Section]:
    """Accuracy against the gap in decisions, which is what `fit` trades, and against the other two gaps."""
    gaps = [f"{kind} {criterion}" for kind in KINDS]
    return frontier_sections(points, Axes(metric_headings(criterion), "accuracy", gaps))


def classifier_frontier(
    examples: Examples, label: str, settings: TrainSettings, methods: Sequence[MethodName], seeds: int
) -> Report:
    return Report(
        f"Accuracy against fairness, for {label}",
        f"Means over {seeds} seed{'s' * (seeds > 1)}, on a fifth of {examples.source} kept for testing.",
        "Higher is more accurate, and further left is fairer. Raw gaps fall when scores are merely squashed, "
        "so judge by decisions.",
        "plain",
        point_sections(frontier_points(examples, settings, methods, seeds), settings.criterion),
    )
