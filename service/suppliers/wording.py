"""The suppliers' standing in words and tables, for the dashboard and the terminal."""

import math
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys.release.model import Release
from recsys.report.document import Plot, Report, Section, Series, StyledText, Table, Tone
from service.experiment.wording import UNDEFINED, moment, number, percent
from service.suppliers.counts import DAY, summed
from service.suppliers.report import STATUSES, ArmSummary, SupplierInArm, SupplierRow

TERMS = (
    "A slot is an impression in positions 1 to 10 of a list. Demand is a supplier's share of what users "
    "take, and exposure is its share of the slots. Its floor is the least exposure promised to it."
)
_ITEMS_SHOWN = 20


def share(value: float | None) -> str:
    """With two significant digits or more, since most suppliers have a small fraction of a percent."""
    if not value:
        return percent(value, 0)
    return percent(value, min(max(1 - math.floor(math.log10(100 * value)), 1), 5))


def answer(name: str, arm: ArmSummary) -> tuple[str, Tone]:
    """Whether the suppliers get their floors in one arm."""
    if not arm.suppliers_due:
        return (
            f"{name} has shown {arm.slots:,} slots, too few to tell whether suppliers get their share.",
            "plain",
        )
    served = f"{arm.suppliers_due - arm.under_floor:,} of {arm.suppliers_due:,} suppliers"
    part = f"{arm.min_supplier_share:.0%} of their share of demand"
    if not arm.has_floors:
        return f"In {name}, which sets no floors, {served} get at least {part}.", "plain"
    text = f"In {name}, {served} get at least their floor, which is {part}."
    if arm.clearly_under_floor:
        return f"{text} Under it by more than chance: {arm.clearly_under_floor:,}.", "warn"
    return text + " The others are under it by no more than chance." * bool(arm.under_floor), "good"


def status(arm: SupplierInArm) -> StyledText:
    tones: dict[str, Tone] = {"served": "good", "chance": "warn", "no_floor": "plain"}
    never = ", never shown" * (arm.under_floor and not arm.impressions)
    return StyledText(
        STATUSES[arm.status][0] + never, tone=tones.get(arm.status, "bad" if arm.under_floor else "plain")
    )


def floor_text(arm: ArmSummary) -> str:
    return f"{arm.min_supplier_share:.0%} of demand" if arm.has_floors else "none"


def arms_table(arms: Mapping[str, ArmSummary]) -> Table:
    rows = [
        [
            name,
            floor_text(arm),
            *map(number, (arm.slots, arm.suppliers_shown, arm.suppliers_due)),
            percent(arm.suppliers_served),
        ]
        for name, arm in arms.items()
    ]
    return Table(["arm", "floor", "slots", "suppliers shown", "suppliers due", "served"], rows)


def suppliers_table(
    rows: Sequence[SupplierRow],
    main: str,
    arms: Sequence[str],
    *,
    with_revenue: bool,
    address: Callable[[str], str] = lambda _: "",
) -> Table:
    """The counts of the arm `main`, and the exposure in every arm."""
    counts = ["impressions", "clicks", "enrolments", *["revenue"] * with_revenue]
    lines = [
        [
            StyledText(row.supplier, address(row.supplier)),
            share(row.demand),
            share(row.arms[main].floor),
            *(share(row.arms[name].exposure) for name in arms),
            *(number(getattr(row.arms[main], name)) for name in counts),
            status(row.arms[main]),
        ]
        for row in rows
    ]
    return Table(
        ["supplier", "demand", "floor", *(f"exposure in {name}" for name in arms), *counts, "status"], lines
    )


def supplier_report(release: Release, row: SupplierRow, main: str, counts: pa.Table, days: range) -> Report:
    """A page to send to one supplier. It names no other."""
    arm = row.arms[main]
    in_use = {name: one for name, one in row.arms.items() if one.exposure is not None} or {main: arm}
    totals = (
        sum(getattr(one, key) for one in row.arms.values()) for key in ("impressions", "clicks", "enrolments")
    )
    verdict = "Your items had {:,} impressions, {:,} clicks and {:,} enrolments.".format(*totals)
    if arm.exposure is not None:
        floor = "" if arm.floor is None else f", where your floor is {share(arm.floor)}"
        where = f" in {main}" * (len(in_use) > 1)
        verdict += f" You have {share(row.demand)} of the demand"
        verdict += f" and got {share(arm.exposure)} of the slots{where}{floor}."
    columns = ["floor", "exposure", "impressions", "clicks", "CTR", "enrolments", "revenue", "status"]
    lines = [
        [
            name,
            share(one.floor),
            share(one.exposure),
            *map(number, (one.impressions, one.clicks)),
            percent(one.clicks / one.impressions if one.impressions else None, 2),
            number(one.enrolments),
            number(one.revenue, 2) if one.revenue else UNDEFINED,
            status(one),
        ]
        for name, one in in_use.items()
    ]
    reasons = [f"{name}: {STATUSES[one.status][1]}" for name, one in in_use.items() if one.status != "served"]
    arms = "An arm is one version of the recommender. CTR is clicks for each impression."
    first, last = (moment(day * DAY, "%Y-%m-%d") for day in (days[0], days[-1]))
    tone = status(arm).tone
    return Report(
        row.supplier,
        f"Recommendations from {first} to {last} (UTC). Items on sale: {row.on_sale:,} of {row.items:,}.",
        verdict,
        "warn" if tone == "bad" else tone,
        [
            Section("By arm", [Table(["arm", *columns], lines), *reasons, f"{TERMS} {arms}"]),
            *_by_day(row, list(in_use), counts, days),
            *_items(release, row.supplier),
        ],
        "Simulated data" * release.manifest.simulated,
    )


def _by_day(row: SupplierRow, arms: Sequence[str], counts: pa.Table, days: range) -> list[Section]:
    def by_day(table: pa.Table) -> dict[tuple[int, str], dict[str, int]]:
        return {(one["day"], one["arm"]): one for one in summed(table, ("day", "arm")).to_pylist()}

    everyone = by_day(counts.filter(pc.not_equal(counts["supplier"], "")))
    own = by_day(counts.filter(pc.equal(counts["supplier"], row.supplier)))
    exposure = {
        key: own.get(key, {}).get("top_impressions", 0) / one["top_impressions"]
        for key, one in everyone.items()
        if one["top_impressions"]
    }
    keys = [(day, arm) for day in reversed(days) for arm in arms if (day, arm) in everyone]
    lines = [
        [
            moment(day * DAY, "%Y-%m-%d"),
            arm,
            share(exposure.get((day, arm))),
            *(
                number(own.get((day, arm), {}).get(name, 0))
                for name in ("impressions", "clicks", "enrolments")
            ),
        ]
        for day, arm in keys
    ]
    parts: list[Plot | Table] = [
        Table(["day", "arm", "exposure", "impressions", "clicks", "enrolments"], lines)
    ]
    if len(active := sorted({day for day, _ in exposure})) > 1:
        series = [
            Series(
                arm,
                [day - days[-1] for day in active if (day, arm) in exposure],
                [100 * exposure[day, arm] for day in active if (day, arm) in exposure],
                "both",
            )
            for arm in arms
        ]
        levels = {"your demand": row.demand, "your floor": max(one.floor or 0 for one in row.arms.values())}
        span = [active[0] - days[-1], 0]
        series += (Series(name, span, [100 * level] * 2) for name, level in levels.items() if level)
        parts.insert(
            0, Plot("Your exposure", f"days from {moment(days[-1] * DAY, '%Y-%m-%d')}", "% of slots", series)
        )
    return [Section("By day", parts)] if lines else []


def _items(release: Release, supplier: str) -> list[Section]:
    catalogue = release.catalogue
    own = sorted(
        (item for item, name in enumerate(catalogue.supplier) if name == supplier),
        key=lambda item: -release.demand[item],
    )
    lines = [
        [
            f"{catalogue.ids[item]} {catalogue.title[item]}".strip(),
            number(release.demand[item]),
            "yes" if catalogue.on_sale[item] else "no",
        ]
        for item in own[:_ITEMS_SHOWN]
    ]
    title = "Your items" if len(own) <= _ITEMS_SHOWN else f"Your {_ITEMS_SHOWN} most wanted items"
    return [Section(title, [Table(["item", "users who took it", "on sale"], lines)])] if lines else []
