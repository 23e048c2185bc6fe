"""What /experiment answers. A metric that is undefined is null, never zero.

The field names are also the keys of the stored snapshot, so a new field needs a default.
"""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from service.experiment.plan import ARMS, DecidingFigure

Verdict = Literal["too_early", "ship", "harmful", "inconclusive", "invalid"]
Count = Literal["impressions", "clicks", "enrolments", "revenue"]
Fairness = Literal["fairer", "less_fair", "unproven"]


class ReportModel(BaseModel):
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Cell(ReportModel):
    """The impressions of one group that were clicked, or those that were not."""

    group: str
    clicked: bool
    impressions: int
    mean_weight: float | None
    """The mean of 1 / log2(1 + rank)."""


class GroupMetrics(ReportModel):
    impressions: int
    clicks: int
    ctr: float | None
    exposure: float | None
    """This group's share of the arm's impressions, without those of pinned items."""
    weighted_exposure: float | None
    """The same, with each impression weighted by its position."""


class ShelfMetrics(ReportModel):
    lists: int
    impressions: int
    clicks: int
    ctr: float | None
    minority_exposure: float | None
    enrolments: int
    """Those that named a list of this shelf in their `request_id`."""
    revenue: float


class ArmMetrics(ReportModel):
    """Exact counts, in which every user has their full weight."""

    users: int
    impressions: int
    clicks: int
    ctr: float | None
    enrolments: int
    enrolments_per_user: float | None
    revenue: float = 0
    """The sum of the enrolments' values."""
    revenue_per_user: float | None = None
    minority_exposure: float | None
    """Of the impressions with a known supplier, the share of every group but the largest suppliers'."""
    underexposed_exposure: float | None = None
    """The same for the suppliers who get under half their share of demand in the release's baseline."""
    suppliers_reached: int
    delta_eo: float | None
    """Online Δ_EO: position weight as the score and the click as the label, among items that were shown."""
    cells: list[Cell]
    groups: dict[str, GroupMetrics]
    shelves: dict[str, ShelfMetrics] = Field(default_factory=dict)


class Interval(ReportModel):
    """An arm against the control: 95%, valid at every look. It has no bounds until there is enough data."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None

    def above(self, line: float) -> bool:
        return self.low is not None and self.low > line

    def below(self, line: float) -> bool:
        return self.high is not None and self.high < line


class ArmShare(ReportModel):
    expected: float
    observed: float | None


class SampleRatio(ReportModel):
    """The leading arm's share of the users, and a test of all the arms' shares."""

    expected: float | None = None
    observed: float | None = None
    p_value: float | None = None
    mismatch: bool = False
    arms: dict[str, ArmShare] = Field(default_factory=dict)


class Outliers(ReportModel):
    """The users of one arm who are over a limit. In the intervals, each counts as one at the limit."""

    arm: str
    count: Count
    limit: float
    users: int
    total: float
    largest: float
    """About the most that one of them has."""


class Clicks(ReportModel):
    """What became of the clicks that were posted, with repeats dropped."""

    matched: int = 0
    late: int = 0
    unmatched: int = 0
    without_request_id: int = 0


class Decision(ReportModel):
    """When the intervals would settle the question, if the estimates and the flow of new users held."""

    users: int | None = None
    days: float | None = None


class TimelinePoint(ReportModel):
    """One arm's counts for the lists that were served in one step of time."""

    time: int
    impressions: int
    clicks: int
    ctr: float | None
    minority_exposure: float | None


class Timeline(ReportModel):
    step_seconds: int
    arms: dict[str, list[TimelinePoint]]


class Design(ReportModel):
    started: float
    stopped: float | None
    arms: tuple[str, ...] = ARMS
    """The first is the control."""
    weights: tuple[float, ...]
    coverage: float
    margin: float
    planned_users: int
    decide_on: DecidingFigure = "ctr"


class ArmComparison(ReportModel):
    """One arm against the control."""

    verdict: Verdict = "too_early"
    summary: str = ""
    fairness: Fairness = "unproven"
    held_back_by: list[DecidingFigure] = Field(default_factory=list)
    """The guardrails whose estimate is a loss beyond the margin. The arm does not ship while there is one."""
    ctr_lift: Interval = Field(default_factory=Interval)
    """Relative: −0.02 is a CTR 2% below the control's."""
    enrolment_lift: Interval = Field(default_factory=Interval)
    revenue_lift: Interval = Field(default_factory=Interval)
    minority_exposure_change: Interval = Field(default_factory=Interval)
    """A difference of shares."""
    demand_gap_change: Interval = Field(default_factory=Interval)
    """In the distance from the minority's exposure to its demand or its target. Below zero is fairer."""
    underexposed_gap_change: Interval = Field(default_factory=Interval)
    """The same for the underexposed suppliers."""
    delta_eo_change: Interval = Field(default_factory=Interval)
    time_to_decision: Decision = Field(default_factory=Decision)

    def lifts(self) -> dict[DecidingFigure, Interval]:
        return {"ctr": self.ctr_lift, "enrolments": self.enrolment_lift, "revenue": self.revenue_lift}


class ExperimentReport(ArmComparison):
    """The fields of a comparison are those of `leading_arm`."""

    experiment: str | None
    warnings: list[str] = Field(default_factory=list)
    design: Design | None = None
    arms: dict[str, ArmMetrics]
    comparisons: dict[str, ArmComparison] = Field(default_factory=dict)
    """For each arm but the control."""
    leading_arm: str = ARMS[1]
    """The arm with the best verdict; among several, the one that is best in the deciding metric."""
    minority_demand: float | None = None
    """The minority's share of demand, in the releases that were served."""
    minority_target: float | None = None
    """The exposure that training chose for it. Equal recall can take more than its share of demand."""
    underexposed_demand: float | None = None
    outliers: list[Outliers] = Field(default_factory=list)
    control_noise: dict[DecidingFigure, float] = Field(default_factory=dict)
    """The standard deviation of one user's result in the control, over the mean. It sizes the next test."""
    identical_arms: list[str] = Field(default_factory=list)
    """Those that the live release serves exactly as it serves the control."""
    missing_arms: list[str] = Field(default_factory=list)
    """Those that the live release lacks."""
    sample_ratio: SampleRatio = Field(default_factory=SampleRatio)
    posted_clicks: Clicks
    unmatched_share: float | None
    """The share of posted clicks that counted for no list."""
    dropped_lists: int
    """Lists that were served and could not be logged."""
    timeline: Timeline

    @model_validator(mode="after")
    def _has_comparisons(self) -> Self:
        """A report of format 1 has its one comparison at the top level only."""
        if self.design and not self.comparisons:
            fields = {name: getattr(self, name) for name in ArmComparison.model_fields}
            self.comparisons = {self.leading_arm: ArmComparison(**fields)}
        return self

    @property
    def users(self) -> int:
        return sum(arm.users for arm in self.arms.values())


class Past(ReportModel):
    """An earlier experiment. `/experiment?name=` has all its figures."""

    experiment: str
    design: Design
    users: int
    leading_arm: str = ARMS[1]
    verdict: Verdict
    ctr_lift: Interval
    minority_exposure_change: Interval


class Status(ExperimentReport):
    as_of: float | None
    """Unix seconds. Every event logged before this is counted."""
    stale: bool
    rollout: str | None
    """Everyone's arm, while no experiment runs."""
    past: list[Past]
    """Newest first."""
