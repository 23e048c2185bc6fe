"""From an experiment's stats to a report: the comparisons, the checks and the verdict."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

from service.experiment import wording
from service.experiment.intervals import ALPHA, Estimate, split_p_value, standard_errors, users_to_resolve
from service.experiment.metrics import ArmCounts, share
from service.experiment.plan import ARMS, Experiment
from service.experiment.report import (
    Clicks,
    Decision,
    Design,
    Interval,
    Report,
    SampleRatio,
    Timeline,
    Verdict,
)
from service.experiment.stats import ExperimentStats

MIN_USERS, MIN_EVENTS = 100, 25
"""In each arm. The intervals are asymptotic, so with less than this they are withheld."""
MISMATCH_BELOW = 0.001
MAX_DROPPED = 0.01

Comparison = Callable[[Estimate, Estimate], Estimate | None]


class LiveArms(NamedTuple):
    """The arms of the live release, and the pairs among them that score alike."""

    names: list[str]
    identical: list[set[str]]


def analyse(stats: ExperimentStats, experiment: Experiment | None) -> Report:
    """With no experiment, the report has the counts and compares nothing."""
    arms = [ArmCounts(stats, index) for index in range(len(ARMS))]
    posted = stats.traced + stats.untraced
    report = Report(
        experiment=experiment.name if experiment else None,
        arms={name: arm.figures for name, arm in zip(ARMS, arms, strict=True)},
        posted_clicks=Clicks(
            matched=stats.matched,
            late=stats.late,
            unmatched=stats.traced - stats.matched - stats.late,
            without_request_id=stats.untraced,
        ),
        unmatched_share=share(posted - stats.matched, posted),
        dropped_lists=stats.dropped,
        timeline=Timeline(
            step_seconds=stats.step, arms={name: arm.timeline() for name, arm in zip(ARMS, arms, strict=True)}
        ),
    )
    if experiment:
        report.design = Design.model_validate(asdict(experiment))
        report.sample_ratio = _sample_ratio(arms, experiment)
        _compare(report, arms, experiment)
        report.verdict = _verdict(report, experiment, stats)
        if report.verdict in ("too_early", "inconclusive") and stats.first and stats.last:
            report.time_to_decision = _time_to_decision(report, experiment, stats.last - stats.first)
    report.summary, report.warnings = wording.summary(report), wording.warnings(report)
    return report


def _sample_ratio(arms: list[ArmCounts], experiment: Experiment) -> SampleRatio:
    baseline, fair = (arm.figures.users for arm in arms)
    expected = experiment.fair_share
    if not baseline + fair:
        return SampleRatio(expected=expected)
    p_value = split_p_value(baseline, fair, expected)
    return SampleRatio(
        expected=expected,
        observed=fair / (baseline + fair),
        p_value=p_value,
        mismatch=p_value < MISMATCH_BELOW,
    )


def _compare(report: Report, arms: list[ArmCounts], experiment: Experiment) -> None:
    def interval(
        figure: Callable[[ArmCounts], Estimate | None], versus: Comparison, events: int, alpha: float = ALPHA
    ) -> Interval:
        baseline, fair = map(figure, arms)
        if not (baseline and fair and (change := versus(fair, baseline))):
            return Interval()
        if events < MIN_EVENTS or min(arm.figures.users for arm in arms) < MIN_USERS:
            return Interval(estimate=change.value)
        half = standard_errors(report.users, experiment.planned_users, alpha) * math.sqrt(change.variance)
        return Interval(estimate=change.value, low=change.value - half, high=change.value + half)

    baseline, fair = (arm.figures for arm in arms)
    report.ctr_lift = interval(ArmCounts.ctr, Estimate.lift_over, _events(baseline.clicks, fair.clicks))
    report.enrolment_lift = interval(
        ArmCounts.enrolments, Estimate.lift_over, _events(baseline.enrolments, fair.enrolments)
    )
    report.minority_exposure_change = interval(
        ArmCounts.minority_exposure, Estimate.minus, min(baseline.impressions, fair.impressions)
    )
    # The error of a difference of maxima is at most the largest error over the pairs of their signed sums,
    # so α is shared among those pairs. The interval then holds even where a term of Δ_EO is near zero.
    pairs = max(arms[0].signed_sums ** 2 // 2, 1)
    smallest = min((cell.impressions for cell in baseline.cells + fair.cells), default=0)
    report.delta_eo_change = interval(ArmCounts.delta_eo, Estimate.minus, smallest, ALPHA / pairs)


def _events(baseline: int, fair: int) -> int:
    """The rarer arm's count, unless the baseline's is large: a collapse must still get a verdict."""
    return max(min(baseline, fair), baseline // 4)


def _verdict(report: Report, experiment: Experiment, stats: ExperimentStats) -> Verdict:
    lift, exposure = report.ctr_lift, report.minority_exposure_change
    if report.sample_ratio.mismatch or stats.dropped > MAX_DROPPED * (stats.lists + stats.dropped):
        return "invalid"
    if lift.below(-experiment.margin) or exposure.below(0):
        return "harmful"
    if lift.above(-experiment.margin) and exposure.above(0):
        return "ship"
    over = experiment.stopped is not None or report.users >= experiment.planned_users
    return "inconclusive" if over else "too_early"


def variance_of_one(interval: Interval, users: int, planned: int) -> float | None:
    """The variance behind an interval, times the number of users."""
    if interval.low is None or interval.high is None:
        return None
    return ((interval.high - interval.low) / 2 / standard_errors(users, planned)) ** 2 * users


def _time_to_decision(report: Report, experiment: Experiment, seconds: float) -> Decision:
    sizes, good = [], []
    for interval, line in ((report.ctr_lift, -experiment.margin), (report.minority_exposure_change, 0)):
        variance = variance_of_one(interval, report.users, experiment.planned_users)
        if variance is None or interval.estimate is None or experiment.stopped:
            return Decision()
        size = users_to_resolve(abs(interval.estimate - line), variance, experiment.planned_users)
        sizes.append(size if size and interval.estimate != line else math.inf)
        good.append(interval.estimate > line)
    # Shipping needs both questions settled; one bad answer is enough against it.
    needed = max(sizes) if all(good) else min(size for size, ok in zip(sizes, good, strict=True) if not ok)
    if math.isinf(needed):
        return Decision()
    more = max(int(needed) - report.users, 0)
    return Decision(users=report.users + more, days=more / report.users * seconds / 86_400)
