"""The frontier for classifiers: one network for each method and setting, measured on test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from recsys.classify.examples import Examples, check_examples, hold_out
from recsys.classify.metrics import GAP_MEANINGS, KINDS, METRIC_MEANINGS, measure, metric_headings
from recsys.classify.objective import DEFAULT_GAPS, ValidatedRule
from recsys.classify.settings import TrainSettings
from recsys.classify.task import choose_plan, make_batch, make_task
from recsys.classify.training import make_objective, needs_group_input
from recsys.fairness.frontier import Bench, Figures, Point, ablate, over_seeds, trace
from recsys.fairness.methods.names import MethodName
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.progress import stage
from recsys.report.document import Report
from recsys.report.frontier import Axes, frontier_answer, frontier_sections

_BUDGETS = (1, 0.5, 2, 4)
"""Multiples of the gap allowed."""


def train_validation_test(examples: Examples, seed: int) -> tuple[Examples, Examples, Examples]:
    """60% to train, 20% to validate and 20% to test."""
    known, test = hold_out(examples, 5, seed)
    return *hold_out(known, 4, seed), test


def frontier_points(
    examples: Examples,
    settings: TrainSettings,
    methods: Sequence[MethodName],
    seeds: int,
    *,
    with_default: bool = False,
) -> list[Point]:
    """Means over seeds, each with its own split. `with_default` adds the limit that `fit` would choose."""
    check_examples(examples, settings.criterion)
    first = settings.max_gap or DEFAULT_GAPS[settings.criterion]
    max_gaps: dict[str, float | None] = {f"max gap {share * first:g}": share * first for share in _BUDGETS}
    if with_default and settings.max_gap is None:
        max_gaps["default gap"] = None

    def labelled(point: Point) -> Point:
        if point.setting not in max_gaps:
            # A scanned strength keeps its most accurate threshold, as under a limit that nothing exceeds.
            return replace(point, options=f"--method {point.series} --{point.setting} --max-gap 2")
        gap = max_gaps[point.setting]
        options = f"--method {point.series}" + (f" --max-gap {gap:g}" if gap else "")
        return replace(point, options=options, current=point.series == "fair-cda" and gap == settings.max_gap)

    points: list[Point] = []
    for seed in range(settings.seed, settings.seed + seeds):
        with stage(f"traced seed {seed}"):
            bench = _bench(examples, settings.model_copy(update={"seed": seed}), methods, max_gaps)
            points += ablate(bench)
            points += (labelled(point) for name in methods for point in trace(bench, name))
    return over_seeds(points)


def classifier_frontier(
    examples: Examples, label: str, settings: TrainSettings, methods: Sequence[MethodName], seeds: int
) -> Report:
    points = frontier_points(examples, settings, methods, seeds, with_default=True)
    gaps = [f"{kind} {settings.criterion}" for kind in KINDS]
    axes = Axes(metric_headings(settings.criterion), "accuracy", gaps)
    plots, *tables = frontier_sections(points, axes)
    terms = f"Higher is more accurate, and further left is fairer. {GAP_MEANINGS[settings.criterion]}"
    return Report(
        f"Accuracy against fairness, for {label}",
        f"Means over {seeds} seed{'s' * (seeds > 1)}, on a fifth of {examples.source} kept for testing.",
        frontier_answer(points, axes),
        "plain",
        [replace(plots, parts=[terms, *plots.parts, METRIC_MEANINGS]), *tables],
    )


def _bench(
    examples: Examples,
    settings: TrainSettings,
    methods: Sequence[MethodName],
    max_gaps: Mapping[str, float | None],
) -> Bench[ValidatedRule]:
    train, validation, test = train_validation_test(examples, settings.seed)
    with_group = needs_group_input(train, methods)
    task = make_task(train, choose_plan(train, validation, settings.seed), with_group, settings)
    x = make_batch(test, with_group).x

    def on_test(model: ValidatedRule) -> Figures:
        return measure(model.rule.logits(x), model.rule.threshold, test.label, test.group, task.n_groups)

    # Stage 1 has no fairness term, and unlike erm it has the group head that an adjustment needs.
    unconstrained = make_objective(validation, settings, with_group)
    baseline = unconstrained.fold(FairCdaPaper(task, settings.criterion, settings.seed).stage_one.network)
    gap = unconstrained.judge(baseline).figures["gap"] or 0
    objectives = {
        name: make_objective(validation, settings.model_copy(update={"max_gap": limit}), with_group, gap)
        for name, limit in max_gaps.items()
    }
    return Bench(task, objectives, on_test, baseline, settings.criterion, settings.seed)
