"""What a training run found out about one fair arm. The manifest stores it under these field names."""

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """A part of a stored JSON document. Its field names are the keys, and tests/test_formats.py pins them.

    A new field needs a default, for the documents that were written without it.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)


class Findings(Stored):
    budget_met: bool = False
    max_gap: float | None = None
    """The largest gap that the budget allowed. None if too few events were held out to compare the groups."""
    max_delta_eo: float | None = None
    """`max_gap`, if the budget's criterion is Δ_EO."""
    recall_change: float | None = None
    """The arm's Recall@10 less the baseline's."""
    recall_change_error: float | None = None
    changed: bool = False
    """Whether the arm scores differently from the baseline."""
    strength: float | None = None
    adjusted: bool = False
    candidates: int = 0
    calibration: dict[str, dict[str, float]] = {}
    """For each group, its scale, slope and offset."""
    steps: dict[str, dict[str, float | None]] = {}
    """The recall, gap and parity after each step of the method."""
