"""Live exposure in each arm, and whether it has slipped. This goes on after an experiment has ended."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.catalogue import UNKNOWN
from recsys.release.manifest import BASELINE, INCUMBENT
from service.experiment.report import Timeline, TimelinePoint
from service.experiment.stats import PINNED
from service.suppliers.counts import DAY, day_of, summed
from service.suppliers.report import WEEK, ArmExposure, ArmSummary, LiveExposure
from service.suppliers.standing import Promises, Standing

RECENT_DAYS = 2
SLIPPED_BELOW = 0.8
"""Minority exposure has slipped when the recent days have less than this part of the earlier days'."""
ENOUGH_IMPRESSIONS = 5000
"""In each of the two periods. A fall of a fifth is then several standard errors, even though a user's
impressions come in tens."""
MAX_UNDER = 0.1
"""Floors have slipped when more than this share of the suppliers who are due are clearly under theirs,
both over the week and over the recent days."""
MIN_UNDER = 3


@dataclass
class _ArmDay:
    impressions: int = 0
    clicks: int = 0
    known: int = 0
    """Impressions of items with a supplier, not pinned."""
    minority: int = 0


def live_exposure(
    promises: Promises, majority: str, counts: pa.Table, today: int, rollout: str
) -> LiveExposure:
    """`counts` are of the last MAX_DAYS days."""
    days = _by_arm_and_day(counts, majority)
    # Traffic from before the present floors is no slip.
    standing, lately = (
        Standing(promises, counts.filter(pc.greater(counts["day"], day)))
        for day in (today - WEEK, max(today - RECENT_DAYS, day_of(promises.floors_since)))
    )

    def exposure(arm: str, first: float, last: float, enough: int = 1) -> float | None:
        chosen = [one for day, one in days.get(arm, {}).items() if first <= day <= last]
        known, minority = sum(one.known for one in chosen), sum(one.minority for one in chosen)
        return minority / known if known >= enough else None

    arms = {}
    for name, arm in standing.arms.items():
        if not (summary := arm.summary()).impressions:
            continue
        # A release that lacks the rolled-out arm serves the baseline in its place.
        stands_in = name == BASELINE and rollout not in (*promises.min_shares, INCUMBENT)
        recent = exposure(name, today - RECENT_DAYS + 1, today, ENOUGH_IMPRESSIONS)
        earlier = exposure(rollout if stands_in else name, 0, today - RECENT_DAYS, ENOUGH_IMPRESSIONS)
        arms[name] = ArmExposure(
            **dict(summary),
            minority_exposure=exposure(name, today - WEEK + 1, today),
            recent_minority_exposure=recent,
            earlier_minority_exposure=earlier,
            exposure_slipped=recent is not None and earlier is not None and recent < SLIPPED_BELOW * earlier,
            floors_slipped=_many_under(summary) and _many_under(lately.arms[name].summary()),
        )
    points = {
        name: [
            TimelinePoint(
                time=day * DAY,
                impressions=one.impressions,
                clicks=one.clicks,
                ctr=one.clicks / one.impressions,
                minority_exposure=one.minority / one.known if one.known else None,
            )
            for day, one in sorted(days[name].items())
            if one.impressions
        ]
        for name in dict.fromkeys([*standing.arms, *days])
        if name in days
    }
    is_minority = [group not in (majority, UNKNOWN) for group in promises.groups]
    return LiveExposure(
        arms=arms,
        minority_demand=float(promises.demand[is_minority].sum()) if promises.demand.any() else None,
        timeline=Timeline(step_seconds=DAY, arms=points),
    )


def _many_under(arm: ArmSummary) -> bool:
    return arm.has_floors and arm.clearly_under_floor > max(MAX_UNDER * arm.suppliers_due, MIN_UNDER - 1)


def _by_arm_and_day(counts: pa.Table, majority: str) -> dict[str, dict[int, _ArmDay]]:
    days: dict[str, dict[int, _ArmDay]] = {}
    for row in summed(counts, ("arm", "day", "group")).to_pylist():
        one = days.setdefault(row["arm"], {}).setdefault(row["day"], _ArmDay())
        one.impressions += row["impressions"]
        one.clicks += row["clicks"]
        if row["group"] not in (UNKNOWN, PINNED):
            one.known += row["impressions"]
            one.minority += row["impressions"] * (row["group"] != majority)
    return days
