"""What `faircda experiment` prints."""

import textwrap
from collections.abc import Iterable

from recsys.report.document import Table
from recsys.report.terminal import show
from service.experiment import wording
from service.experiment.intervals import ALPHA, POWER, detectable, users_to_detect
from service.experiment.plan import Experiment
from service.experiment.report import ExperimentReport, Status

ASSUMED_NOISE = {
    "ctr": (2.0, "about one click for each user"),
    "enrolments": (3.0, "about one enrolment for every five users"),
    "revenue": (4.0, "about one sale for every five users"),
}
"""Before any experiment: the standard deviation of one user's result over the mean, and what gives it."""


def print_status(status: Status) -> None:
    lines = [f"{wording.headline(status)} ({status.verdict}). {status.summary}"]
    if status.design:
        lines.insert(0, f"Experiment {status.experiment!r}: {wording.design(status.design)}")
    if status.rollout:
        lines.append(f"No experiment is running, and everyone gets {status.rollout}.")
    lines += (f"Warning: {one}" for one in status.warnings)
    print("\n\n".join(textwrap.fill(line, 100) for line in lines))
    if status.users:
        changes = [f"{name}'s change (95% interval)" for name in list(status.arms)[1:]]
        show(Table(["", *status.arms, *changes], wording.comparison_rows(status)))
    if any(arm.shelves for arm in status.arms.values()):
        show(_shelf_table(status))
    if status.past:
        rows = [
            (one.experiment, wording.moment(one.design.started), wording.number(one.users), one.verdict)
            for one in status.past
        ]
        show(Table(["earlier experiment", "started", "users", "verdict"], rows))


def _shelf_table(status: Status) -> Table:
    shelves = sorted({name for arm in status.arms.values() for name in arm.shelves})
    rows = [
        (
            shelf,
            name,
            *map(wording.number, (one.lists, one.impressions, one.clicks)),
            wording.percent(one.ctr, 2),
            wording.percent(one.minority_exposure),
            wording.number(one.enrolments),
            wording.number(one.revenue, 2),
        )
        for shelf in shelves
        for name, arm in status.arms.items()
        if (one := arm.shelves.get(shelf))
    ]
    counts = ["lists", "impressions", "clicks", "CTR", "minority exposure", "enrolments", "revenue"]
    return Table(["shelf", "arm", *counts], rows)


def describe_power(experiment: Experiment, results: Iterable[ExperimentReport]) -> str:
    """What the planned size can show, by the control's noise in the first of `results` that measured it.

    Another arm's noise is no guide: it depends on how well that arm did.
    """
    metric = experiment.decide_on
    noise, habit = ASSUMED_NOISE[metric]
    basis = f"assumes {habit}, and users who differ widely"
    if measured := next((one for one in results if one.control_noise.get(metric)), None):
        noise, basis = measured.control_noise[metric], f"rests on the control of {measured.experiment!r}"
    control, *others = experiment.shares
    variance, alpha = noise**2 * (1 / control + 1 / min(others)), ALPHA / len(others)
    effect = detectable(variance, experiment.planned_users, alpha)
    needed = users_to_detect(experiment.margin, variance, alpha)
    return textwrap.fill(
        f"With {experiment.planned_users:,} users it can detect a change in {wording.METRIC_NAMES[metric]} "
        f"of {effect:.1%}, {POWER:.0%} of the time. If the arms are equal, showing that any loss is within "
        f"the margin of {100 * experiment.margin:g}% takes about {wording.roughly(needed)} users. "
        f"This {basis}.",
        100,
    )
