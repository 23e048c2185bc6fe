"""A report in words, for the API, the dashboard and the terminal."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from recsys.release.manifest import FAIR, INCUMBENT
from service.experiment.plan import DecidingFigure
from service.experiment.report import ArmComparison, ArmMetrics, Design, ExperimentReport, Interval

HEADLINES = {
    "too_early": "Too early to say",
    "ship": "Ship",
    "harmful": "Do not ship",
    "inconclusive": "Inconclusive",
    "invalid": "Invalid: fix the data first",
}
METRIC_NAMES: dict[DecidingFigure, str] = {
    "ctr": "CTR",
    "enrolments": "enrolments per user",
    "revenue": "revenue per user",
}
UNDEFINED = "–"
UNMATCHED_WARNING = 0.1
_WORTH_NAMING = 0.02
OUTLIER_WARNING = 16
"""A user with this many times the limit is warned of."""


def percent(value: float | None, digits: int = 1) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}%}"


def number(value: float | None, digits: int = 0) -> str:
    return UNDEFINED if value is None else f"{value:,.{digits}f}"


def roughly(count: int) -> str:
    """Rounded up to two digits, since it is a forecast."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return f"{-(-count // unit) * unit:,}"


def signed(value: float | None, unit: str = "%") -> str:
    """`unit` is "%" for a lift, "points" for a difference of shares, and "" for a plain difference."""
    if value is None:
        return UNDEFINED
    text = {"%": f"{value:+.1%}", "points": f"{100 * value:+.1f} points", "": f"{value:+.3f}"}[unit]
    return text.replace("-", "−")


def bounds(interval: Interval, unit: str = "%") -> str:
    if interval.low is None:
        return "no interval yet"
    return f"{signed(interval.low, unit).removesuffix(' points')} to {signed(interval.high, unit)}"


def change(interval: Interval, unit: str = "%") -> str:
    if interval.estimate is None:
        return UNDEFINED
    return f"{signed(interval.estimate, unit)} ({bounds(interval, unit)})"


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    name, size = next((unit for unit in units if seconds >= 1.5 * unit[1]), units[-1])
    count = round(seconds / size)
    return f"{count:,} {name}{'' if count == 1 else 's'}"


def moment(time: float, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return datetime.fromtimestamp(time, UTC).strftime(form)


def design(chosen: Design) -> str:
    period = f"since {moment(chosen.started)}"
    if chosen.stopped is not None:
        period = f"from {moment(chosen.started)} to {moment(chosen.stopped)}"
    split = "/".join(f"{100 * weight:.4g}" for weight in chosen.weights)
    return (
        f"{period}, a {split} split of {100 * chosen.coverage:g}% of users ({', '.join(chosen.arms)}), "
        f"decided on {METRIC_NAMES[chosen.decide_on]} with a margin of {100 * chosen.margin:g}%, "
        f"planned for {chosen.planned_users:,} users."
    )


def headline(report: ExperimentReport) -> str:
    return f"Ship {_arm(report.leading_arm)}" if report.verdict == "ship" else HEADLINES[report.verdict]


def comparison_rows(report: ExperimentReport) -> list[tuple[str, ...]]:
    """A label, then each arm's value, then each compared arm's change where the metric has an interval."""
    comparisons = list(report.comparisons.values()) or [ArmComparison()] * (len(report.arms) - 1)

    def row(
        label: str, value: Callable[[ArmMetrics], str], moved: Callable[[ArmComparison], str] = lambda _: ""
    ) -> tuple[str, ...]:
        return label, *map(value, report.arms.values()), *map(moved, comparisons)

    revenue = row(
        "Revenue per user", lambda arm: number(arm.revenue_per_user, 2), lambda one: change(one.revenue_lift)
    )
    return [
        row("Users", lambda arm: number(arm.users)),
        row("Impressions", lambda arm: number(arm.impressions)),
        row("Clicks", lambda arm: number(arm.clicks)),
        row("CTR", lambda arm: percent(arm.ctr, 2), lambda one: change(one.ctr_lift)),
        row(
            "Enrolments per user",
            lambda arm: number(arm.enrolments_per_user, 3),
            lambda one: change(one.enrolment_lift),
        ),
        *([revenue] if any(arm.revenue for arm in report.arms.values()) else []),
        row(
            "Minority exposure",
            lambda arm: percent(arm.minority_exposure),
            lambda one: change(one.minority_exposure_change, "points"),
        ),
        row("Suppliers reached", lambda arm: number(arm.suppliers_reached)),
        row("Online Δ_EO", lambda arm: number(arm.delta_eo, 3), lambda one: change(one.delta_eo_change, "")),
    ]


def summary(report: ExperimentReport) -> str:
    if report.design is None:
        return "No experiment has run. One starts once a release with both arms is served."
    if report.verdict == "invalid":
        return _fault(report)
    if not report.users:
        return "Nobody has been served in this experiment."
    others = [
        f"{_arm(name)}: {HEADLINES[one.verdict].lower()}."
        for name, one in report.comparisons.items()
        if name != report.leading_arm
    ]
    stale = "These counts are from releases whose arms differed." * (
        report.leading_arm in report.identical_arms
    )
    return " ".join(filter(None, (report.comparisons[report.leading_arm].summary, *others, stale)))


def comparison(report: ExperimentReport, chosen: Design, name: str) -> str:
    found = report.comparisons[name]
    sentences = (_fairness(report, chosen, name), _cost(found, chosen), *_guardrails(found, chosen))
    return " ".join(filter(None, (*sentences, _outlook(found))))


def warnings(report: ExperimentReport) -> list[str]:
    found = []
    if report.dropped_lists and report.verdict != "invalid":
        found.append(f"{report.dropped_lists:,} lists were served and not logged, so the totals are too low.")
    if (report.unmatched_share or 0) > UNMATCHED_WARNING:
        found.append(
            f"{percent(report.unmatched_share, 0)} of the posted clicks matched no list, so CTR is too low. "
            "Send each click with the request_id of its list."
        )
    found += (
        f"In the live release {name} is identical to {next(iter(report.arms))}, so its users get the same "
        "lists, and new traffic pulls every change toward zero. Read the release's report, or roll back."
        for name in report.identical_arms
    )
    found += (
        f"The live release has no arm {name}, so nobody new is counted. Retrain with it, or roll back."
        for name in report.missing_arms
    )
    if far := [one for one in report.outliers if one.largest >= OUTLIER_WARNING * one.limit]:
        cases = "; ".join(f"{one.count} of {number(one.largest)} in {one.arm}" for one in far)
        found.append(
            f"Some users are outliers, and may be bots or monitoring probes: the busiest have {cases}. "
            "The counts include them in full, but the changes and the verdict give them only a busy user's "
            "weight. Send probes with track=false."
        )
    return found


def _arm(name: str) -> str:
    return {FAIR: "Fair-CDA", INCUMBENT: "the incumbent"}.get(name, name)


def _fault(report: ExperimentReport) -> str:
    if report.sample_ratio.mismatch:
        shares = report.sample_ratio.arms
        name = min(shares, key=lambda one: (shares[one].observed or 0) / shares[one].expected)
        return (
            f"The arm {name} has {percent(shares[name].observed)} of the users, not "
            f"{percent(shares[name].expected)}, and chance cannot explain it. Something treats the arms "
            "differently before they are counted. Find it, then start a new experiment."
        )
    return (
        f"{report.dropped_lists:,} lists were served and not logged, too many to trust the comparison. "
        "Keep the ledger and the store running, or start a new experiment."
    )


def _fairness(report: ExperimentReport, chosen: Design, name: str) -> str:
    found, control, arm = report.comparisons[name], report.arms[chosen.arms[0]], report.arms[name]
    if found.minority_exposure_change.estimate is None:
        return "Exposure cannot be compared yet."
    subject = "The incumbent" if name == INCUMBENT else _arm(name)
    finding = {
        "fairer": f"{subject} is fairer",
        "less_fair": f"{subject} is less fair",
        "unproven": f"The data cannot yet tell whether {_arm(name)} is fairer",
    }[found.fairness]
    text = (
        f"{finding}: smaller suppliers get {percent(arm.minority_exposure)} of the impressions, against "
        f"{percent(control.minority_exposure)} in {chosen.arms[0]}"
    )
    if report.minority_demand is not None:
        text += f", and have {percent(report.minority_demand)} of the demand"
        if abs((report.minority_target or 0) - report.minority_demand) >= _WORTH_NAMING:
            text += f" (training aims at {percent(report.minority_target, 0)})"
    if found.underexposed_gap_change.below(0) and found.fairness == "fairer":
        text += (
            f". Underexposed suppliers go from {percent(control.underexposed_exposure)} to "
            f"{percent(arm.underexposed_exposure)}, for a demand of {percent(report.underexposed_demand)}"
        )
    return f"{text}."


def _cost(found: ArmComparison, chosen: Design) -> str:
    lift, name, margin = found.lifts()[chosen.decide_on], METRIC_NAMES[chosen.decide_on], chosen.margin
    if lift.low is None:
        events = {"ctr": "clicks", "enrolments": "enrolments", "revenue": "enrolments with a value"}
        return f"There are too few users or {events[chosen.decide_on]} to compare {name}."
    if lift.above(0):
        finding = "a proven gain"
    elif lift.above(-margin):
        finding = f"so any loss is within the {100 * margin:g}% allowed"
    elif lift.below(-margin):
        finding = f"a loss beyond the {100 * margin:g}% allowed"
    else:
        finding = f"so a loss of more than {100 * margin:g}% is not ruled out"
    return f"The change in {name} is {change(lift)}, {finding}."


def _guardrails(found: ArmComparison, chosen: Design) -> Iterator[str]:
    allowed = f"the {100 * chosen.margin:g}% allowed"
    for metric in found.held_back_by:
        proven = (lift := found.lifts()[metric]).below(-chosen.margin)
        finding = f"a loss beyond {allowed}" if proven else f"and must come within {allowed} before shipping"
        yield f"The change in {METRIC_NAMES[metric]} is {change(lift)}, {finding}."


def _outlook(found: ArmComparison) -> str:
    decision = found.time_to_decision
    if decision.users is None or decision.days is None:
        return ""
    wait = duration(decision.days * 86_400)
    return f"If these estimates hold, a decision takes {wait} more, at about {roughly(decision.users)} users."
