"""What `faircda experiment` prints."""

import textwrap
from collections.abc import Iterable

from recsys.report.document import Table
from recsys.report.terminal import show
from service.experiment import wording
from service.experiment.analysis import variance_of_one
from service.experiment.intervals import POWER, detectable, users_to_detect
from service.experiment.plan import ARMS, Experiment
from service.experiment.report import Report, Status

ASSUMED_SPREAD = 2.0
"""The standard deviation of a user's clicks, given their impressions, over the mean number of clicks.

It is what about one click for each user gives, with users who differ widely.
"""


def print_status(status: Status) -> None:
    lines = [f"{wording.HEADLINES[status.verdict]} ({status.verdict}). {status.summary}"]
    if status.design:
        lines.insert(0, f"Experiment {status.experiment!r}: {wording.design(status.design)}")
    if status.rollout:
        lines.append(f"No experiment is running, and everyone gets {status.rollout}.")
    lines += (f"Warning: {one}" for one in status.warnings)
    print("\n\n".join(textwrap.fill(line, 100) for line in lines))
    if status.users:
        show(Table(["", *ARMS, "change (95% interval)"], wording.comparison_rows(status)))
    if status.past:
        rows = [
            (one.experiment, wording.moment(one.design.started), wording.number(one.users), one.verdict)
            for one in status.past
        ]
        show(Table(["earlier experiment", "started", "users", "verdict"], rows))


def describe_power(experiment: Experiment, results: Iterable[Report]) -> str:
    """What the planned size can show, by the noise of the first of `results` that has measured it."""
    spread, basis = ASSUMED_SPREAD**2, "assumes about one click for each user, and users who differ widely"
    for one in results:
        if (
            one.design
            and (fair := one.sample_ratio.observed)
            and (measured := variance_of_one(one.ctr_lift, one.users, one.design.planned_users))
        ):
            spread, basis = measured * fair * (1 - fair), f"rests on the users of {one.experiment!r}"
            break
    variance = spread / (experiment.fair_share * (1 - experiment.fair_share))
    effect, needed = (
        detectable(variance, experiment.planned_users),
        users_to_detect(experiment.margin, variance),
    )
    return textwrap.fill(
        f"With {experiment.planned_users:,} users it can detect a change in CTR of {effect:.1%}, "
        f"{POWER:.0%} of the time. If the arms' CTRs are equal, showing that any loss is within "
        f"the margin of {100 * experiment.margin:g}% takes about {wording.roughly(needed)} users. "
        f"This {basis}.",
        100,
    )
