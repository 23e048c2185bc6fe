"""What GET /suppliers answers, and the summary that the dashboard and the alerts read."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from service.experiment.report import ReportModel, Timeline
from service.records import unpack
from service.store.contract import Store

WEEK, MAX_DAYS = 7, 28
"""The usual number of days to count, and the most that the store holds."""
EXPOSURE = "ledger:exposure"

SupplierStatus = Literal[
    "served", "too_small", "off_sale", "chance", "no_floor", "recall_cap", "release", "traffic"
]
UNDER: tuple[SupplierStatus, ...] = ("chance", "no_floor", "recall_cap", "release", "traffic")
STATUSES: dict[SupplierStatus, tuple[str, str]] = {
    "served": ("served", "It gets at least its floor."),
    "too_small": ("too small to tell", "Its demand is worth fewer than four of the slots shown so far."),
    "off_sale": ("nothing on sale", "None of its items is on sale, so none can be shown."),
    "chance": ("under, by chance", "It is under its floor by no more than chance explains."),
    "no_floor": ("under, without floors", "This arm sets no floors, so nothing makes up for what it lacks."),
    "recall_cap": (
        "under, recall cap",
        "Full floors would cost more recall than is allowed, so the live release meets only a part of each.",
    ),
    "release": (
        "under, few matching users",
        "The live release could not find enough users who are likely to want its items.",
    ),
    "traffic": (
        "under, traffic differed",
        "The live release meets its floor, but the requests did not: other users came than expected, lists "
        "were filtered, or its demand has just risen. The next retrain makes up for it.",
    ),
}
"""For each status, a label and its explanation."""

SortKey = Literal[
    "shortfall", "supplier", "demand", "exposure", "impressions", "clicks", "enrolments", "revenue"
]


class SupplierQuery(ReportModel):
    model_config = ConfigDict(extra="forbid", defer_build=False)

    days: int = Field(default=WEEK, ge=1, le=MAX_DAYS)
    """Count this many days (UTC), today included."""
    arm: str = Field(default="", max_length=256)
    """The arm that `under` and `sort` refer to. Default: the busiest of those with floors."""
    q: str = Field(default="", max_length=256)
    """Only suppliers whose name holds this text, in any case."""
    under: bool = False
    """Only suppliers who are under their floor."""
    sort: SortKey = "shortfall"
    """Names rise and numbers fall. `shortfall` is the slots missing from the floor."""
    reverse: bool = False
    offset: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=1)
    """Default: all."""


class ArmSummary(ReportModel):
    impressions: int
    slots: int
    """Impressions in positions 1 to 10 of items with a supplier, without pinned items."""
    has_floors: bool
    min_supplier_share: float
    """The part of its share of demand that a supplier must get. An arm without floors is held to the same."""
    suppliers_shown: int
    suppliers_due: int
    """Those whose demand is worth four slots or more."""
    suppliers_served: float | None
    """The share of those that get at least their floor."""
    under_floor: int
    clearly_under_floor: int
    """Those under it by more than chance."""


# Dataclasses, because orjson writes 50,000 of them ten times faster than Pydantic does.
@dataclass(slots=True)
class SupplierInArm:
    __pydantic_config__: ClassVar = ConfigDict(use_attribute_docstrings=True)

    floor: float | None
    """The least `exposure` that it is promised. Null in an arm without floors."""
    exposure: float | None
    """Its share of the arm's slots."""
    slots: int
    impressions: int
    clicks: int
    enrolments: int
    revenue: float
    under_floor: bool
    status: SupplierStatus


@dataclass(slots=True)
class SupplierRow:
    __pydantic_config__: ClassVar = ConfigDict(use_attribute_docstrings=True)

    supplier: str
    group: str
    items: int
    on_sale: int
    demand: float
    """Its share of all suppliers' demand, in the live release."""
    arms: dict[str, SupplierInArm]


class SupplierReport(ReportModel):
    release: str
    since: float
    """Unix seconds."""
    as_of: float | None
    """Null until the ledger has counted."""
    arms: dict[str, ArmSummary]
    statuses: dict[SupplierStatus, str]
    """What each status means."""
    total: int
    """The suppliers that match, before `offset` and `limit`."""
    suppliers: list[SupplierRow]


class ArmExposure(ArmSummary):
    """The last WEEK days of one arm, whether or not an experiment runs."""

    minority_exposure: float | None
    recent_minority_exposure: float | None
    """Today and yesterday. Null, like the next, with too few impressions to compare."""
    earlier_minority_exposure: float | None
    """In the rest of the last MAX_DAYS days."""
    exposure_slipped: bool
    floors_slipped: bool


class LiveExposure(ReportModel):
    """The field names are the keys in the store."""

    arms: dict[str, ArmExposure]
    """Those with impressions."""
    minority_demand: float | None
    timeline: Timeline

    def warnings(self) -> list[str]:
        found = []
        for name, arm in self.arms.items():
            if arm.exposure_slipped:
                found.append(
                    f"Smaller suppliers' exposure in {name} has slipped from "
                    f"{arm.earlier_minority_exposure:.1%} to {arm.recent_minority_exposure:.1%}. "
                    "Read the live release's report, or roll back."
                )
            if arm.floors_slipped:
                found.append(
                    f"{arm.clearly_under_floor:,} of {arm.suppliers_due:,} suppliers are clearly under their "
                    f"floor in {name}. The suppliers page says who, and why."
                )
        return found


def read_exposure(store: Store) -> LiveExposure | None:
    blob = store.get(EXPOSURE)
    return None if blob is None else LiveExposure.model_validate(unpack(blob))
