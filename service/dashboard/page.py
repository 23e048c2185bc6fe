"""The dashboard's main page: what is served now, the experiment, the live exposure and the release."""

from collections.abc import Collection, Mapping
from urllib.parse import urlencode

from recsys.data.catalogue import UNKNOWN
from recsys.release.model import Manifest, Release
from recsys.report.document import StyledText, Table, Tone
from recsys.report.html import templates
from service.dashboard import charts
from service.experiment import wording
from service.experiment.control import read_plan
from service.experiment.plan import Plan
from service.experiment.report import ArmMetrics, Status
from service.experiment.snapshot import CHECK_THE_LEDGER, stale_warning
from service.experiment.stats import PINNED
from service.experiment.wording import number, percent
from service.store.contract import Store
from service.suppliers.report import WEEK, ArmExposure, read_exposure

_OFFLINE = {
    "recall": "Recall@10",
    "ndcg": "NDCG@10",
    "auc": "AUC",
    "delta_eo": "Δ_EO",
    "parity": "recall parity",
}


def render(
    store: Store, status: Status, release: Release | None, url: str, nonce: str, *, named: bool
) -> str:
    """`named` says that the reader asked for this experiment, which then comes first even if it has ended."""
    plan, exposure = read_plan(store), read_exposure(store)
    stale = stale_warning(status.as_of)
    watching = not (named or plan.running)
    # Once an experiment has ended, its warnings are no news. They stay on its own page.
    warnings = [] if watching else [one for one in status.warnings if not one.endswith(CHECK_THE_LEDGER)]
    return (
        templates("service.dashboard")
        .get_template("dashboard.html")
        .render(
            status=status,
            manifest=release.manifest if release else None,
            serving=serving(plan, release.arms if release else None),
            watching=watching,
            served_arm=plan.assigner(release.arms if release else ())("")[0],
            exposure=exposure if exposure and exposure.arms else None,
            warnings=warnings + (exposure.warnings() if exposure else []),
            stale=stale,
            has_traffic=bool(status.users or status.past or (exposure and exposure.timeline.arms)),
            url=url,
            nonce=nonce,
            week=WEEK,
            charts=charts,
            words=wording,
            arms_tables=arms_tables,
            groups_table=groups_table,
            shelves_table=shelves_table,
            outliers_table=outliers_table,
            checks_table=checks_table,
            exposure_table=exposure_table,
            release_table=release_table,
            past_table=past_table,
        )
    )


def serving(plan: Plan, arms: Collection[str] | None) -> str:
    """Who gets which arm now, by the rule that the workers use. `arms` are the live release's."""
    if arms is None:
        return "No release is live, so no lists are served."
    running, missing = plan.running, [name for name in plan.needed_arms if name not in arms]
    if running is None or set(missing) & set(running.arms):
        everyone = f"Everyone gets {plan.assigner(arms)('')[0]}"
        return f"{everyone}, because the live release has no {missing[0]}." if missing else f"{everyone}."
    shares = [
        f"{100 * weight * running.coverage:.4g}% of users get {name}"
        for name, weight in zip(running.arms, running.weights, strict=True)
    ]
    if running.coverage < 1:
        outside = running.outside if running.outside not in missing else next(iter(arms))
        shares.append(f"the other {100 * (1 - running.coverage):.4g}%, outside the experiment, get {outside}")
    return f"{', '.join(shares[:-1])} and {shares[-1]}."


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
            f"{arm.min_supplier_share:.0%} of demand" if arm.has_floors else "none",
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
