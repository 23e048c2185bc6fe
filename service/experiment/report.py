"""What /experiment answers. A figure that is undefined is null, never zero."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Verdict = Literal["too_early", "ship", "harmful", "inconclusive", "invalid"]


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
    """This group's share of the arm's impressions."""
    weighted_exposure: float | None
    """The same, with each impression weighted by its position."""


class ArmMetrics(ReportModel):
    users: int
    impressions: int
    clicks: int
    ctr: float | None
    enrolments: int
    enrolments_per_user: float | None
    minority_exposure: float | None
    """Of the impressions with a known supplier, the share of every group but the largest suppliers'."""
    suppliers_reached: int
    delta_eo: float | None
    """Online Δ_EO: position weight as the score and the click as the label, among items that were shown."""
    cells: list[Cell]
    groups: dict[str, GroupMetrics]


class Interval(ReportModel):
    """fair_cda against baseline: 95%, valid at every look. It has no bounds until there is enough data."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None

    def above(self, line: float) -> bool:
        return self.low is not None and self.low > line

    def below(self, line: float) -> bool:
        return self.high is not None and self.high < line


class SampleRatio(ReportModel):
    """The fair arm's share of the users."""

    expected: float | None = None
    observed: float | None = None
    p_value: float | None = None
    mismatch: bool = False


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


class Point(ReportModel):
    """One arm's counts for the lists that were served in one step of time."""

    time: int
    impressions: int
    clicks: int
    ctr: float | None
    minority_exposure: float | None


class Timeline(ReportModel):
    step_seconds: int
    arms: dict[str, list[Point]]


class Design(ReportModel):
    started: float
    stopped: float | None
    weights: tuple[float, float]
    """Of baseline and fair_cda."""
    coverage: float
    margin: float
    planned_users: int


class Report(ReportModel):
    experiment: str | None
    verdict: Verdict = "too_early"
    summary: str = ""
    warnings: list[str] = Field(default_factory=list)
    design: Design | None = None
    arms: dict[str, ArmMetrics]
    ctr_lift: Interval = Field(default_factory=Interval)
    """Relative: −0.02 is a CTR 2% below the baseline's."""
    enrolment_lift: Interval = Field(default_factory=Interval)
    minority_exposure_change: Interval = Field(default_factory=Interval)
    """A difference of shares."""
    delta_eo_change: Interval = Field(default_factory=Interval)
    sample_ratio: SampleRatio = Field(default_factory=SampleRatio)
    posted_clicks: Clicks
    unmatched_share: float | None
    """The share of posted clicks that counted for no list."""
    dropped_lists: int
    """Lists that were served and could not be logged."""
    time_to_decision: Decision = Field(default_factory=Decision)
    timeline: Timeline

    @property
    def users(self) -> int:
        return sum(arm.users for arm in self.arms.values())


class Past(ReportModel):
    """An earlier experiment. `/experiment?name=` has all its figures."""

    experiment: str
    design: Design
    users: int
    verdict: Verdict
    ctr_lift: Interval
    minority_exposure_change: Interval


class Status(Report):
    as_of: float | None
    """Unix seconds. Every event logged before this is counted."""
    stale: bool
    rollout: str | None
    """Everyone's arm, while no experiment runs."""
    past: list[Past]
    """Newest first."""
