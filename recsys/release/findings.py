"""What a training run found out about one fair arm. The manifest stores it under these field names."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["met", "missed", "too few to tell"]


class Stored(BaseModel):
    """A part of a stored JSON document. Its field names are the keys, and tests/test_formats.py pins them.

    A new field needs a default, for the documents that were written without it.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)


class Limit(Stored):
    """One limit of the budget, and the arm's figure for it."""

    value: float | None
    """None if it is undefined, as when a group has no held-out positives."""
    error: float = 0
    """The value's standard error."""
    bound: float
    at_least: bool
    """Whether the bound is a minimum, not a maximum."""

    @property
    def slack(self) -> float | None:
        return None if self.value is None else (self.value - self.bound) * (1 if self.at_least else -1)

    @property
    def status(self) -> Status:
        """Met by one standard error or more, or missed by over two.

        A miss raises an alert, so it takes more: an arm that sits on a limit misses it one night in forty.
        """
        if self.slack is not None and self.slack >= self.error:
            return "met"
        return "missed" if self.slack is not None and self.slack < -2 * self.error else "too few to tell"


class Findings(Stored):
    budget_met: bool | None = False
    """True if every limit is met, and False if one is missed or nothing was compared. None: too few to
    tell."""
    limits: dict[str, Limit] = {}
    """By the name of each option, on held-out users whom the calibration never sees."""
    judged_users: int = 0
    """The number of those users."""
    max_gap: float | None = None
    """The largest gap that the budget allowed. None if too few events were held out to compare the groups."""
    max_delta_eo: float | None = None
    """`max_gap`, if the budget's criterion is Δ_EO."""
    strength: float | None = None
    """λ."""
    erased_share: float = 0
    """How much of each user's lean toward a group the heads remove, after the calibration."""
    calibration_params: list[float] = []
    """For `GroupCalibration.of`. The next night's calibration is anchored on them."""
    floor_part: float = 1
    """Under 1 if whole floors would lose too much recall, or leave the gap clearly worse than the
    baseline's."""
    floors_since: float | None = None
    """Unix seconds since which the arm has had these floors. Only later traffic can have left them unpaid."""
    steps: dict[str, dict[str, float | None]] = {}
    """The metrics after each step of the method, on the users who fitted the calibration."""

    @property
    def status(self) -> Status:
        if self.budget_met is None or self.max_gap is None:
            return "too few to tell"
        return "met" if self.budget_met else "missed"
