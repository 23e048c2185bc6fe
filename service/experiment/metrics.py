"""One arm's exact counts, from an experiment's stats."""

import time

import numpy as np

from recsys.data.catalogue import UNKNOWN
from recsys.metrics.gaps import Cells
from recsys.metrics.ranking import position_weights
from service.experiment.report import ArmMetrics, Cell, GroupMetrics, ShelfMetrics, Timeline, TimelinePoint
from service.experiment.stats import (
    ARM,
    ENROLMENTS,
    MAX_BUCKETS,
    MONEY_UNIT,
    PINNED,
    REVENUE,
    STEPS,
    UNDEREXPOSED,
    ExperimentStats,
    merged,
)

CLOCK_ERROR = 3600
"""Seconds by which a list's time may be before the experiment or after the present."""


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def known_groups(stats: ExperimentStats) -> list[str]:
    """The groups of suppliers, the majority first. The stats' own order depends on which list came first."""
    return sorted(set(stats.groups) - {UNKNOWN, PINNED}, key=lambda name: (name != stats.majority, name))


def arm_metrics(stats: ExperimentStats, arm: int) -> ArmMetrics:
    known = known_groups(stats)
    names = [*known, *(name for name in (UNKNOWN, PINNED) if name in stats.groups)]
    cells = stats.cells[arm][[stats.groups.index(name) for name in names]]
    by_position = position_weights(cells.shape[1])
    counts, weights = cells.sum(axis=1), (by_position @ cells)[:, 0]
    impressions, clicks = counts.sum(axis=0).tolist()
    ranked = np.array([name != PINNED for name in names], bool)
    groups = {
        name: GroupMetrics(
            impressions=shown,
            clicks=clicked,
            ctr=share(clicked, shown),
            exposure=None if name == PINNED else share(shown, counts[ranked, 0].sum()),
            weighted_exposure=None if name == PINNED else share(weight, weights[ranked].sum()),
        )
        for name, (shown, clicked), weight in zip(names, counts.tolist(), weights, strict=True)
    }
    # From (shown, clicked) to (not clicked, clicked), for the groups that take part in a gap.
    labelled = cells[: len(known)] @ np.array([[1, 0], [-1, 1]])
    gaps = Cells(*(by_position**power @ labelled for power in range(3)))
    users, enrolments, revenue = (stats.sales.total(arm, one) for one in (ARM, ENROLMENTS, REVENUE))
    of_known = sum(groups[name].impressions for name in known)
    of_minority = sum(groups[name].impressions for name in known if name != stats.majority)
    underexposed = stats.traffic.total(arm, UNDEREXPOSED)
    return ArmMetrics(
        users=users,
        impressions=impressions,
        clicks=clicks,
        ctr=share(clicks, impressions),
        enrolments=enrolments,
        enrolments_per_user=share(enrolments, users),
        revenue=revenue / MONEY_UNIT,
        revenue_per_user=share(revenue / MONEY_UNIT, users),
        minority_exposure=share(of_minority, of_known),
        underexposed_exposure=share(underexposed, of_known) if users and stats.demand[0] else None,
        suppliers_reached=int(stats.suppliers[arm]),
        delta_eo=gaps.gap(),
        cells=[
            Cell(
                group=known[group],
                clicked=bool(label),
                impressions=int(count),
                mean_weight=share(gaps.total.item(group, label), float(count)),
            )
            for (group, label), count in np.ndenumerate(gaps.count)
        ],
        groups=groups,
        shelves=_shelves(stats, arm),
    )


def _shelves(stats: ExperimentStats, arm: int) -> dict[str, ShelfMetrics]:
    rows = sorted(zip(stats.shelves, stats.by_shelf[arm].tolist(), strict=True))
    return {
        name: ShelfMetrics(
            lists=lists,
            impressions=shown,
            clicks=clicks,
            ctr=share(clicks, shown),
            minority_exposure=share(minority, known),
            enrolments=enrolments,
            revenue=revenue / MONEY_UNIT,
        )
        for name, (shown, clicks, known, minority, lists, enrolments, revenue) in rows
    }


def timeline(stats: ExperimentStats, arms: dict[str, int], since: float) -> tuple[Timeline, float]:
    """With the seconds from the first list to the last. It leaves out the times of a clock that was wrong."""
    since, until = since - CLOCK_ERROR - stats.step, time.time() + CLOCK_ERROR
    buckets = {start: counts for start, counts in stats.timeline.items() if since < start < until}
    seconds = 0.0
    if buckets and stats.first is not None and stats.last is not None:
        seconds = min(stats.last, max(buckets) + stats.step) - max(stats.first, min(buckets))
    step = max(next((one for one in STEPS if seconds < one * MAX_BUCKETS), STEPS[-1]), stats.step)
    buckets = merged(buckets, step)
    points = {
        name: [_point(start, *counts[arm].tolist()) for start, counts in buckets.items()]
        for name, arm in arms.items()
    }
    return Timeline(step_seconds=step, arms=points), seconds


def _point(start: int, shown: int, clicks: int, known: int, minority: int) -> TimelinePoint:
    ctr, exposure = share(clicks, shown), share(minority, known)
    return TimelinePoint(time=start, impressions=shown, clicks=clicks, ctr=ctr, minority_exposure=exposure)
