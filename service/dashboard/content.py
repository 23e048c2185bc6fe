"""The tables of the dashboard's main page."""

from collections.abc import Mapping
from urllib.parse import urlencode

from recsys.data.catalogue import UNKNOWN
from recsys.release.model import Manifest
from recsys.report.document import StyledText, Table, Tone
from service.experiment import wording
from service.experiment.report import ArmMetrics, Status
from service.experiment.stats import PINNED
from service.experiment.wording import number, percent
from service.suppliers.report import ArmExposure
from service.suppliers.wording import floor_text

_OFFLINE = {
    "recall": "Recall@10",
    "ndcg": "NDCG@10",
    "auc": "AUC",
    "delta_eo": "Δ_EO",
    "parity": "recall parity",
}
_FAR_OVER = 2
"""Any site has users just over a limit. A row is listed once one has this many times it."""


def arms_tables(status: Status) -> list[Table]:
    """One table for two arms. With more, the changes get a table of their own."""
    rows, (control, *others) = wording.comparison_rows(status), status.arms
    if len(others) == 1:
        return [Table(["", *status.arms, "change (95% interval)"], rows)]
    width = 1 + len(status.arms)
    changes = [(row[0], *row[width:]) for row in rows if any(row[width:])]
    changes.append(("Verdict", *(wording.HEADLINES[status.comparisons[name].verdict] for name in others)))
    return [
        Table(["", *status.arms], [row[:width] for row in rows]),
        Table(["", *others], changes, f"Changes against {control} (95% interval)"),
    ]


def groups_table(status: Status) -> Table:
    """Exposure has the denominator of minority exposure, so that the page shows one figure for it."""

    def cells(arm: ArmMetrics, group: str) -> list[str]:
        known = {name: one.impressions for name, one in arm.groups.items() if name not in (UNKNOWN, PINNED)}
        exposure = known[group] / sum(known.values()) if group in known and any(known.values()) else None
        return [percent(exposure), percent(arm.groups[group].ctr if group in arm.groups else None, 2)]

    groups = dict.fromkeys(group for arm in status.arms.values() for group in arm.groups)
    rows = [
        [{UNKNOWN: "no supplier"}.get(group, group), name, *cells(arm, group)]
        for group in groups
        for name, arm in status.arms.items()
    ]
    return Table(["group", "arm", "exposure", "CTR"], rows)


def shelves_table(status: Status) -> Table:
    shelves = sorted({shelf for arm in status.arms.values() for shelf in arm.shelves})
    rows = [
        [
            shelf,
            name,
            number(one.lists),
            percent(one.ctr, 2),
            percent(one.minority_exposure),
            number(one.enrolments),
            number(one.revenue, 2),
        ]
        for shelf in shelves
        for name, arm in status.arms.items()
        if (one := arm.shelves.get(shelf))
    ]
    return Table(["shelf", "arm", "lists", "CTR", "minority exposure", "enrolments", "revenue"], rows)


def outliers_table(status: Status) -> Table:
    rows = [
        [one.arm, one.count, *map(number, (one.limit, one.users, one.total, one.largest))]
        for one in status.outliers
        if one.largest >= _FAR_OVER * one.limit
    ]
    return Table(["arm", "count", "limit", "users over it", "their total", "the largest, about"], rows)


def checks_table(status: Status) -> Table:
    def flagged(text: str, is_fault: object) -> str:
        return StyledText(text, tone="bad" if is_fault else "plain")

    ratio, planned = status.sample_ratio, status.design.planned_users if status.design else 0
    rows = [
        ["Users, of those planned", f"{status.users:,} of {planned:,}"],
        *(
            [
                f"Share of users in {name}",
                flagged(f"{percent(one.observed)} ({percent(one.expected)})", ratio.mismatch),
            ]
            for name, one in ratio.arms.items()
        ),
        ["Clicks that matched no list", percent(status.unmatched_share)],
        ["Lists that were not logged", flagged(number(status.dropped_lists), status.dropped_lists)],
    ]
    return Table(["check", "found (expected)"], rows)


def exposure_table(arms: Mapping[str, ArmExposure], *, with_minority: bool) -> Table:
    """Beside an experiment's figures it leaves out minority exposure, which would be over another period."""
    rows = [
        [
            name,
            number(arm.impressions),
            *[percent(arm.minority_exposure)] * with_minority,
            number(arm.suppliers_shown),
            number(arm.suppliers_due),
            StyledText(percent(arm.suppliers_served), tone="bad" if arm.floors_slipped else "plain"),
            floor_text(arm),
        ]
        for name, arm in arms.items()
    ]
    minority = ["minority exposure"] * with_minority
    return Table(
        ["arm", "impressions", *minority, "suppliers shown", "suppliers due", "served", "floor"], rows
    )


def release_table(manifest: Manifest) -> Table:
    def budget(arm: str) -> str:
        if (found := manifest.fairness.get(arm)) is None:
            return ""
        tones: dict[str, Tone] = {"met": "good", "missed": "warn"}
        return StyledText(found.status, tone=tones.get(found.status, "plain"))

    rows = [
        [arm, *(number(metrics.get(key), 3) for key in _OFFLINE), budget(arm)]
        for arm, metrics in manifest.metrics.items()
    ]
    return Table(["arm", *_OFFLINE.values(), "fairness budget"], rows)


def past_table(status: Status) -> Table:
    rows = [
        [
            StyledText(one.experiment, "dashboard?" + urlencode({"name": one.experiment})),
            wording.moment(one.design.started, "%Y-%m-%d"),
            number(one.users),
            one.leading_arm,
            wording.signed(one.minority_exposure_change.estimate, "points"),
            wording.change(one.ctr_lift),
            wording.HEADLINES[one.verdict],
        ]
        for one in status.past
    ]
    return Table(["experiment", "started", "users", "best arm", "minority exposure", "CTR", "verdict"], rows)
