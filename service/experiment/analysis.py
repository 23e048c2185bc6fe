"""From an experiment's stats to a report: the comparisons, the checks and the verdict."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from recsys.release.manifest import INCUMBENT
from service.experiment import wording
from service.experiment.estimates import Estimates, Metric
from service.experiment.intervals import (
    ALPHA,
    MIN_ACTIVE,
    MIN_USERS,
    Estimate,
    split_p_value,
    standard_errors,
    users_to_resolve,
)
from service.experiment.metrics import arm_metrics, known_groups, share, timeline
from service.experiment.plan import ARMS, DecidingFigure, Experiment
from service.experiment.report import (
    ArmComparison,
    ArmShare,
    Clicks,
    Count,
    Decision,
    Design,
    ExperimentReport,
    Fairness,
    Interval,
    Outliers,
    SampleRatio,
    Verdict,
)
from service.experiment.stats import MONEY_UNIT, SHARE_UNIT, ExperimentStats

MISMATCH_BELOW = 0.001
MAX_DROPPED = 0.01
GUARDRAIL_USERS = 10
"""A guardrail can hold an arm back once this many of the control's users have clicked, enrolled or paid."""
GROUP_SLACK = 0.05
"""How much further from its demand the minority may end up, if underexposed suppliers come closer to theirs.

Supplier floors lift the minority too, and training puts the floors first.
"""
_ROUNDING = 1e-12
"""The least half-width, so that a rounding error proves nothing when all users behave alike."""
_LARGEST_LOG = 10
_BEST_FIRST: tuple[Verdict, ...] = ("ship", "too_early", "inconclusive", "harmful", "invalid")


class LiveArms(NamedTuple):
    """The arms of the live release, and the pairs among them that score alike."""

    names: list[str]
    identical: list[set[str]]


def analyse(
    stats: ExperimentStats, experiment: Experiment | None, live: LiveArms | None = None
) -> ExperimentReport:
    """With no experiment, the report has the counts and compares nothing."""
    names = experiment.arms if experiment else (*ARMS, *sorted(set(stats.arms) - set(ARMS)))
    arms = {name: stats.arm_index(name) for name in names}
    posted, (lists, minority, target, underexposed) = stats.traced + stats.untraced, stats.demand
    over_time, seconds = timeline(stats, arms, experiment.started if experiment else 0)
    report = ExperimentReport(
        experiment=experiment.name if experiment else None,
        arms={name: arm_metrics(stats, arm) for name, arm in arms.items()},
        minority_demand=share(minority, lists * SHARE_UNIT),
        minority_target=share(target, lists * SHARE_UNIT),
        underexposed_demand=share(underexposed, lists * SHARE_UNIT),
        posted_clicks=Clicks(
            matched=stats.matched,
            late=stats.late,
            unmatched=stats.traced - stats.matched - stats.late,
            without_request_id=stats.untraced,
        ),
        unmatched_share=share(posted - stats.matched, posted),
        dropped_lists=stats.dropped,
        timeline=over_time,
    )
    if experiment:
        _Analysis(report, stats, experiment, seconds).fill_in()
    if experiment and experiment.stopped is None and live:
        report.identical_arms = [name for name in names if {name, experiment.control} in live.identical]
        report.missing_arms = [name for name in names if name not in (*live.names, INCUMBENT)]
    report.summary, report.warnings = wording.summary(report), wording.warnings(report)
    return report


class _Analysis:
    def __init__(
        self, report: ExperimentReport, stats: ExperimentStats, experiment: Experiment, seconds: float
    ) -> None:
        self._report, self._stats, self._experiment, self._seconds = report, stats, experiment, seconds
        self._counts = list(report.arms.values())
        self._estimates = estimates = Estimates(
            stats,
            [stats.arms.index(name) for name in experiment.arms],
            [stats.groups.index(name) for name in known_groups(stats)],
        )
        self._metrics: dict[DecidingFigure, Metric] = {
            "ctr": estimates.ctr,
            "enrolments": estimates.enrolments,
            "revenue": estimates.revenue,
        }
        self._gaps = [estimates.delta_eo(arm, one.delta_eo) for arm, one in enumerate(self._counts)]
        # Bonferroni's correction: all the arms' intervals for one metric hold together.
        self._alpha = ALPHA / (len(experiment.arms) - 1)

    def fill_in(self) -> None:
        report, experiment = self._report, self._experiment
        report.design = design = Design.model_validate(experiment, from_attributes=True)
        report.sample_ratio = ratio = self._sample_ratio()
        report.outliers = list(self._outliers())
        report.control_noise = dict(self._control_noise())
        for arm, name in enumerate(experiment.arms[1:], 1):
            report.comparisons[name] = comparison = self._compare(arm)
            comparison.verdict = self._verdict(name, comparison)
            if comparison.verdict in ("too_early", "inconclusive"):
                comparison.time_to_decision = self._time_to_decision(name, comparison)
            comparison.summary = wording.comparison(report, design, name)

        def rank(name: str) -> tuple[int, float]:
            comparison = report.comparisons[name]
            lift = comparison.lifts()[experiment.decide_on].estimate
            return _BEST_FIRST.index(comparison.verdict), math.inf if lift is None else -lift

        report.leading_arm = leading = min(report.comparisons, key=rank)
        for field, value in report.comparisons[leading]:
            setattr(report, field, value)
        ratio.expected, ratio.observed = ratio.arms[leading].expected, ratio.arms[leading].observed

    def _sample_ratio(self) -> SampleRatio:
        users, shares = [arm.users for arm in self._counts], self._experiment.shares
        arms = {
            name: ArmShare(expected=expected, observed=share(count, sum(users)))
            for name, expected, count in zip(self._experiment.arms, shares, users, strict=True)
        }
        if not any(users):
            return SampleRatio(arms=arms)
        p_value = split_p_value(users, shares)
        return SampleRatio(arms=arms, p_value=p_value, mismatch=p_value < MISMATCH_BELOW)

    def _outliers(self) -> Iterator[Outliers]:
        estimates = self._estimates
        limited: list[tuple[Count, Metric, int, int]] = [
            ("impressions", estimates.ctr, 0, 1),
            ("clicks", estimates.ctr, 1, 1),
            ("enrolments", estimates.enrolments, 0, 1),
            ("revenue", estimates.revenue, 1, MONEY_UNIT),
        ]
        for count, metric, size, unit in limited:
            for arm, name in enumerate(self._experiment.arms):
                if (heavy := metric.heavy_users(arm, size)).users:
                    limit, total, largest = (
                        metric.limits[size] / unit,
                        heavy.total / unit,
                        heavy.largest / unit,
                    )
                    yield Outliers(
                        arm=name, count=count, limit=limit, users=heavy.users, total=total, largest=largest
                    )

    def _control_noise(self) -> Iterator[tuple[DecidingFigure, float]]:
        users = self._counts[0].users
        for name, metric in self._metrics.items():
            if users >= MIN_USERS and metric.active_users(0) >= MIN_ACTIVE and (value := metric.value(0)):
                yield name, math.sqrt(value.variance * users) / value.value

    def _compare(self, arm: int) -> ArmComparison:
        report, estimates, control, counts = self._report, self._estimates, self._counts[0], self._counts[arm]
        lifts = {name: self._lift(metric, arm) for name, metric in self._metrics.items()}
        # Without a known demand, as in the counts of format 1, more exposure is taken to be closer to it.
        aims = [1 if one is None else one for one in (report.minority_demand, report.minority_target)]
        exposure, demand_gap = self._exposure(estimates.minority, arm, aims)
        underexposed_gap = Interval()
        if report.underexposed_demand:
            _, underexposed_gap = self._exposure(estimates.underexposed, arm, [report.underexposed_demand])
        # The error of a difference of maxima is at most the largest error over the pairs of their signed
        # sums, so α is shared among those pairs. The interval then holds even where a term is near zero.
        gaps = self._gaps[0], self._gaps[arm]
        smallest = min((cell.impressions for cell in control.cells + counts.cells), default=0)
        pairs = max(estimates.signed_sums**2 // 2, 1)
        delta_eo = self._interval(gaps[0] and gaps[1] and gaps[1].minus(gaps[0]), arm, smallest, pairs)
        return ArmComparison(
            fairness=_fairness(demand_gap, underexposed_gap),
            held_back_by=[
                name
                for name, lift in lifts.items()
                if name != self._experiment.decide_on
                and self._metrics[name].active_users(0) >= GUARDRAIL_USERS
                and (lift.estimate or 0) < -self._experiment.margin
            ],
            ctr_lift=lifts["ctr"],
            enrolment_lift=lifts["enrolments"],
            revenue_lift=lifts["revenue"],
            minority_exposure_change=exposure,
            demand_gap_change=demand_gap,
            underexposed_gap_change=underexposed_gap,
            delta_eo_change=delta_eo,
        )

    def _interval(self, change: Estimate | None, arm: int, events: int, tests: int = 1) -> Interval:
        if change is None:
            return Interval()
        if events < MIN_ACTIVE or min(self._counts[0].users, self._counts[arm].users) < MIN_USERS:
            return Interval(estimate=change.value)
        half = max(self._standard_errors(tests) * math.sqrt(change.variance), _ROUNDING)
        return Interval(estimate=change.value, low=change.value - half, high=change.value + half)

    def _standard_errors(self, tests: int = 1) -> float:
        return standard_errors(self._report.users, self._experiment.planned_users, self._alpha / tests)

    def _lift(self, metric: Metric, arm: int) -> Interval:
        control, other = metric.active_users(0), metric.active_users(arm)
        # The rarer arm's count, unless the control leads one to expect many: a collapse must get a verdict.
        expected = control * min(self._counts[arm].users / max(self._counts[0].users, 1), 1)
        interval = self._interval(metric.lift(arm), arm, max(min(control, other), int(expected) // 4))
        if interval.high is not None and interval.estimate is not None and interval.estimate > -1:
            # An arm that is low by chance also shows too little variance. On the log scale it does not.
            ratio, half = 1 + interval.estimate, interval.high - interval.estimate
            interval.high = ratio * math.exp(min(half / ratio, _LARGEST_LOG)) - 1
        return Interval(**{name: bound and max(bound, -1) for name, bound in interval})

    def _exposure(self, metric: Metric, arm: int, aims: list[float]) -> tuple[Interval, Interval]:
        """The change in a share of the impressions, and in its distance from the aim that it does best by."""
        control, other = metric.value(0), metric.value(arm)
        if not (control and other):
            return Interval(), Interval()
        shown = min(self._counts[0].impressions, self._counts[arm].impressions)
        change = self._interval(moved := other.minus(control), arm, shown)
        # With x and y the arms' distances from an aim, |y| − |x| depends only on y − x and y + x. Those have
        # one variance, and the extremes over their two intervals are at the corners.
        totals = [other.value + control.value - 2 * aim for aim in aims]
        gap = Interval(estimate=min(_further(moved.value, total) for total in totals))
        if change.low is not None and change.high is not None:
            half = (change.high - change.low) / 2
            corners = [
                [_further(moved.value + a, total + b) for a, b in product((-half, half), repeat=2)]
                for total in totals
            ]
            gap.low, gap.high = min(map(min, corners)), min(map(max, corners))
        return change, gap

    def _verdict(self, name: str, comparison: ArmComparison) -> Verdict:
        report, stats, experiment = self._report, self._stats, self._experiment
        if report.sample_ratio.mismatch or stats.dropped > MAX_DROPPED * (stats.lists + stats.dropped):
            return "invalid"
        lifts, line = comparison.lifts(), -experiment.margin
        if comparison.fairness == "less_fair" or any(lift.below(line) for lift in lifts.values()):
            return "harmful"
        deciding = lifts[experiment.decide_on]
        fairer_at_little_cost = comparison.fairness == "fairer" and deciding.above(line)
        better = self._judged_on_gain(name) and deciding.above(0)
        if (fairer_at_little_cost or better) and not comparison.held_back_by:
            return "ship"
        over = experiment.stopped is not None or report.users >= experiment.planned_users
        return "inconclusive" if over else "too_early"

    def _judged_on_gain(self, name: str) -> bool:
        """Between the site's own recommender and one of ours, a gain is reason enough to change."""
        return INCUMBENT in (name, self._experiment.control)

    def _time_to_decision(self, name: str, comparison: ArmComparison) -> Decision:
        experiment, users = self._experiment, self._report.users
        lifts, line = comparison.lifts(), -experiment.margin
        deciding, gap = lifts[experiment.decide_on], comparison.demand_gap_change
        if experiment.stopped or deciding.low is None or gap.low is None:
            return Decision()

        def size(interval: Interval, distance: float) -> float:
            """The users at which the interval's half-width is down to this distance."""
            if interval.low is None or interval.estimate is None or distance <= 0:
                return math.inf
            variance = ((interval.estimate - interval.low) / self._standard_errors()) ** 2 * users
            return users_to_resolve(distance, variance, experiment.planned_users, self._alpha) or math.inf

        # Shipping needs every question settled; one bad answer is enough against it.
        exposure, lift, further = (
            comparison.minority_exposure_change,
            deciding.estimate or 0,
            gap.estimate or 0,
        )
        fairer = 0 if comparison.fairness == "fairer" else size(exposure, -further)
        ship = max(fairer, size(deciding, lift - line))
        if self._judged_on_gain(name):
            ship = min(ship, size(deciding, lift))
        if comparison.held_back_by:
            ship = math.inf
        harms = [size(one, line - (one.estimate or 0)) for one in lifts.values()]
        if comparison.fairness != "fairer":
            harms.append(size(exposure, further))
        if math.isinf(needed := min(ship, *harms)):
            return Decision()
        more = max(int(needed) - users, 0)
        return Decision(users=users + more, days=more / users * self._seconds / 86_400)


def _further(difference: float, total: float) -> float:
    """|y| − |x|, from y − x and y + x."""
    return math.copysign(min(abs(difference), abs(total)), difference * total)


def _fairness(demand_gap: Interval, underexposed_gap: Interval) -> Fairness:
    slack = GROUP_SLACK if underexposed_gap.below(0) else 0
    if demand_gap.below(slack):
        return "fairer"
    return "less_fair" if demand_gap.above(slack) else "unproven"
