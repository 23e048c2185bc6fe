"""Every supplier's live counts against its demand and floor, in each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools, Floats, Ints, sums_by
from recsys.data.catalogue import UNKNOWN
from recsys.errors import InputError
from recsys.metrics.evaluation import MIN_DUE_SLOTS
from recsys.release.model import Release
from service.suppliers.counts import COUNTS, summed
from service.suppliers.report import (
    UNDER,
    ArmSummary,
    SupplierInArm,
    SupplierQuery,
    SupplierRow,
    SupplierStatus,
)

_USUAL_SHARE = 0.5
"""Where no arm has floors, a supplier counts as served with this part of its share of demand."""
_BEYOND_CHANCE = 1.96
"""Standard errors. A supplier who is just at its floor falls so far short one time in forty."""


@dataclass(frozen=True)
class Promises:
    """What a release holds about each supplier. Arrays follow `names`."""

    names: list[str]
    groups: list[str]
    items: Floats
    on_sale: Floats
    demand: Floats
    """Shares."""
    min_shares: dict[str, float]
    """For each arm, its `min_supplier_share`; 0 without floors."""
    planned: dict[str, Floats]
    """For each arm, the shares of the top-10 slots that the release expects."""
    capped: set[str]
    """The arms whose cap on lost recall could afford only a part of the floors."""
    floors_since: float
    """When an arm's floors last changed, in Unix seconds."""

    @classmethod
    def of(cls, release: Release) -> Self:
        catalogue = release.catalogue
        owners, first_item = np.unique(catalogue.supplier_index, return_index=True)
        budgets, findings = release.manifest.budgets, release.manifest.fairness
        return cls(
            names=catalogue.supplier_names,
            groups=[catalogue.group_name(item) for item in first_item[owners >= 0].tolist()],
            items=catalogue.by_supplier(np.ones(len(catalogue))),
            on_sale=catalogue.by_supplier(catalogue.on_sale),
            demand=release.demand_by_supplier(),
            min_shares={
                arm: budgets[arm].min_supplier_share if arm in budgets else 0 for arm in release.arms
            },
            planned={arm: release.slots_by_supplier(arm) for arm in release.arms},
            capped={name for name, found in findings.items() if found.floor_part < 1},
            floors_since=max((found.floors_since or 0 for found in findings.values()), default=0),
        )


@dataclass(frozen=True)
class ArmStanding:
    counts: dict[str, Floats]
    """Each of COUNTS, for each supplier."""
    all_impressions: int
    """With those of items that have no supplier."""
    has_floors: bool
    min_share: float
    shortfall: Floats
    """The slots missing from each floor. Negative above it."""
    status: Any
    """An array of SupplierStatus."""

    @property
    def slots(self) -> int:
        return int(self.counts["top_impressions"].sum())

    @property
    def under(self) -> Bools:
        return np.isin(self.status, UNDER)

    def summary(self) -> ArmSummary:
        served, under = int((self.status == "served").sum()), int(self.under.sum())
        return ArmSummary(
            impressions=self.all_impressions,
            slots=self.slots,
            has_floors=self.has_floors,
            min_supplier_share=self.min_share,
            suppliers_shown=int(np.count_nonzero(self.counts["impressions"])),
            suppliers_due=served + under,
            suppliers_served=served / (served + under) if served + under else None,
            under_floor=under,
            clearly_under_floor=under - int((self.status == "chance").sum()),
        )


class Standing:
    """The release's suppliers, shown or not, and then any others that were counted."""

    def __init__(self, promises: Promises, counts: pa.Table) -> None:
        """`counts` have been through `with_sellers`."""
        counts = summed(counts, ("arm", "supplier"))
        others = sorted(set(counts["supplier"].unique().to_pylist()) - {"", *promises.names})
        self.names = [*promises.names, *others]
        self.groups = [*promises.groups, *[UNKNOWN] * len(others)]
        self.items, self.on_sale, self.demand = map(
            self._padded, (promises.items, promises.on_sale, promises.demand)
        )
        self._promises = promises
        arms = dict.fromkeys([*promises.min_shares, *sorted(counts["arm"].unique().to_pylist())])
        self.arms = {arm: self._arm(arm, counts.filter(pc.equal(counts["arm"], arm))) for arm in arms}

    def main_arm(self, asked: str = "") -> str:
        """By default the busiest arm, with floors if one that has them is in use."""
        if asked and asked not in self.arms:
            raise InputError(f"arm: {asked!r} is none of {', '.join(self.arms)}.")

        def rank(name: str) -> tuple[bool, bool, bool, int]:
            arm = self.arms[name]
            return arm.slots > 0, arm.has_floors, name != next(iter(self.arms)), arm.slots

        return asked or max(self.arms, key=rank)

    def matching(self, query: SupplierQuery) -> list[int]:
        """The suppliers that the query asks for, in its order. Ties go by demand, then by name."""
        arm, text = self.arms[self.main_arm(query.arm)], query.q.strip().casefold()
        folded = [name.casefold() for name in self.names]
        by_name = np.argsort(sorted(range(len(folded)), key=folded.__getitem__))
        keys = {name: -values for name, values in arm.counts.items()} | {
            "supplier": by_name,
            "demand": -self.demand,
            "exposure": -arm.counts["top_impressions"],
            "shortfall": -arm.shortfall * arm.under,
        }
        order = np.lexsort((by_name, -self.demand, keys[query.sort] * (-1 if query.reverse else 1)))
        order = order[arm.under[order]] if query.under else order
        return [index for index in order.tolist() if text in folded[index]]

    def rows(self, suppliers: Sequence[int]) -> list[SupplierRow]:
        at = np.array(suppliers, np.int64)
        in_arms = zip(*(self._in_arm(arm, at) for arm in self.arms.values()), strict=True)
        sizes = (one[at].astype(int).tolist() for one in (self.items, self.on_sale))
        return [
            SupplierRow(
                self.names[i], self.groups[i], items, on_sale, demand, dict(zip(self.arms, arms, strict=True))
            )
            for i, items, on_sale, demand, arms in zip(
                suppliers, *sizes, self.demand[at].tolist(), in_arms, strict=True
            )
        ]

    def _in_arm(self, arm: ArmStanding, at: Ints) -> list[SupplierInArm]:
        counts, undefined = arm.counts, [None] * len(at)
        return list(
            map(
                SupplierInArm,
                (arm.min_share * self.demand[at]).tolist() if arm.has_floors else undefined,
                (counts["top_impressions"][at] / arm.slots).tolist() if arm.slots else undefined,
                *(
                    counts[name][at].astype(int).tolist()
                    for name in ("top_impressions", "impressions", "clicks", "enrolments")
                ),
                counts["revenue"][at].round(6).tolist(),
                arm.under[at].tolist(),
                arm.status[at].tolist(),
            )
        )

    def _arm(self, name: str, rows: pa.Table) -> ArmStanding:
        place = np.asarray(pc.index_in(rows["supplier"], pa.array(self.names, pa.string())).fill_null(-1))
        counts = {column: sums_by(place, np.asarray(rows[column]), len(self.names)) for column in COUNTS}
        min_shares, shown = self._promises.min_shares, counts["top_impressions"]
        has_floors = bool(min_shares.get(name))
        min_share = min_shares.get(name) or next(filter(None, min_shares.values()), _USUAL_SHARE)
        floor, slots = min_share * self.demand, shown.sum()
        planned = self._padded(self._promises.planned.get(name, np.empty(0)))
        # The square root makes a Poisson count's standard error 1/2, whatever its mean.
        errors_short = 2 * (np.sqrt(floor * slots) - np.sqrt(shown + 0.75))
        first_that_holds: dict[SupplierStatus, Any] = {
            "off_sale": (self.items > 0) & (self.on_sale == 0),
            "too_small": self.demand * slots < MIN_DUE_SLOTS,
            "served": shown >= floor * slots,
            "chance": errors_short < _BEYOND_CHANCE,
            "no_floor": np.full(len(shown), not has_floors),
            "recall_cap": (planned < floor) & (name in self._promises.capped),
            "release": planned < floor,
            "traffic": np.full(len(shown), True),
        }
        status = np.array(list(first_that_holds), object)[np.argmax(list(first_that_holds.values()), axis=0)]
        impressions = pc.sum(rows["impressions"]).as_py() or 0
        return ArmStanding(counts, impressions, has_floors, min_share, floor * slots - shown, status)

    def _padded(self, values: Floats) -> Floats:
        return np.pad(values, (0, len(self.names) - len(values)))


def csv_columns(rows: Sequence[SupplierRow]) -> dict[str, list[Any]]:
    """A line for each supplier and arm."""
    lines = [(row, name, arm) for row in rows for name, arm in row.arms.items()]
    of_arm = ("floor", "exposure", "slots", "impressions", "clicks", "enrolments", "revenue", "status")
    return {
        "supplier": [row.supplier for row, _, _ in lines],
        "arm": [name for _, name, _ in lines],
        **{
            key: [getattr(row, key) for row, _, _ in lines] for key in ("group", "items", "on_sale", "demand")
        },
        **{key: [getattr(arm, key) for _, _, arm in lines] for key in of_arm},
    }
