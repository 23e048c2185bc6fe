"""A report in words, for the API, the dashboard and the terminal."""

from collections.abc import Callable
from datetime import UTC, datetime

from recsys.release.model import BASELINE, FAIR
from service.experiment.report import ArmMetrics, Design, Interval, Report

HEADLINES = {
    "too_early": "Too early to say",
    "ship": "Ship Fair-CDA",
    "harmful": "Do not ship",
    "inconclusive": "Inconclusive",
    "invalid": "Invalid: fix the data first",
}
UNDEFINED = "–"
UNMATCHED_WARNING = 0.1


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
    baseline, fair = (f"{100 * weight:.4g}" for weight in chosen.weights)
    return (
        f"{period}, a {baseline}/{fair} split of {100 * chosen.coverage:g}% of users, "
        f"a CTR margin of {100 * chosen.margin:g}%, planned for {chosen.planned_users:,} users."
    )


def comparison_rows(report: Report) -> list[tuple[str, str, str, str]]:
    """A label, the baseline's figure, the fair arm's, and the change where it has an interval."""

    def row(label: str, text: Callable[[ArmMetrics], str], moved: str = "") -> tuple[str, str, str, str]:
        return label, text(report.arms[BASELINE]), text(report.arms[FAIR]), moved

    return [
        row("Users", lambda arm: number(arm.users)),
        row("Impressions", lambda arm: number(arm.impressions)),
        row("Clicks", lambda arm: number(arm.clicks)),
        row("CTR", lambda arm: percent(arm.ctr, 2), change(report.ctr_lift)),
        row(
            "Enrolments per user",
            lambda arm: number(arm.enrolments_per_user, 3),
            change(report.enrolment_lift),
        ),
        row(
            "Minority exposure",
            lambda arm: percent(arm.minority_exposure),
            change(report.minority_exposure_change, "points"),
        ),
        row("Suppliers reached", lambda arm: number(arm.suppliers_reached)),
        row("Online Δ_EO", lambda arm: number(arm.delta_eo, 3), change(report.delta_eo_change, "")),
    ]


def summary(report: Report) -> str:
    if report.design is None:
        return "No experiment has run. One starts once a release with both arms is served."
    if report.verdict == "invalid":
        return _fault(report)
    if not report.users:
        return "Nobody has been served in this experiment."
    return " ".join(filter(None, (_fairness(report), _cost(report, report.design), _outlook(report))))


def warnings(report: Report) -> list[str]:
    found = []
    if report.dropped_lists and report.verdict != "invalid":
        found.append(f"{report.dropped_lists:,} lists were served and not logged, so the totals are too low.")
    if (report.unmatched_share or 0) > UNMATCHED_WARNING:
        found.append(
            f"{percent(report.unmatched_share, 0)} of the posted clicks matched no list, so CTR is too low. "
            "Send each click with the request_id of its list."
        )
    return found


def _fault(report: Report) -> str:
    ratio = report.sample_ratio
    if ratio.mismatch:
        return (
            f"The fair arm has {percent(ratio.observed)} of the users, not {percent(ratio.expected)}, "
            "and chance cannot explain it. Something treats the arms differently before they are counted. "
            "Find it, then start a new experiment."
        )
    return (
        f"{report.dropped_lists:,} lists were served and not logged, too many to trust the comparison. "
        "Keep the ledger and the store running, or start a new experiment."
    )


def _fairness(report: Report) -> str:
    moved = report.minority_exposure_change
    if moved.estimate is None:
        return "Exposure cannot be compared yet."
    finding = (
        "Fair-CDA is fairer"
        if moved.above(0)
        else "Fair-CDA is less fair"
        if moved.below(0)
        else "No change in fairness is proven"
    )
    baseline, fair = (percent(report.arms[arm].minority_exposure) for arm in (BASELINE, FAIR))
    return f"{finding}: smaller suppliers get {fair} of the impressions, against {baseline} in the baseline."


def _cost(report: Report, design: Design) -> str:
    lift, margin = report.ctr_lift, f"{100 * design.margin:g}%"
    if lift.low is None:
        return "There are too few users or clicks to compare CTR."
    finding = (
        "a proven gain"
        if lift.above(0)
        else f"so any loss is within the {margin} allowed"
        if lift.above(-design.margin)
        else f"a loss beyond the {margin} allowed"
        if lift.below(-design.margin)
        else f"so a loss of more than {margin} is not ruled out"
    )
    return f"CTR changes by {change(lift)}, {finding}."


def _outlook(report: Report) -> str:
    decision = report.time_to_decision
    if decision.users is None or decision.days is None:
        return ""
    wait = duration(decision.days * 86_400)
    return f"If these estimates hold, a decision takes {wait} more, at about {roughly(decision.users)} users."
