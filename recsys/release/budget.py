"""What the user asks of a fair arm. The field names are options, and keys in manifests and experiments."""

from typing import Any, Literal, Self

from pydantic import Field

from recsys.metrics.criteria import Criterion
from recsys.settings import Settings

MAX_AUC_LOSS = 0.01
"""Noise shrinks a gap too, and shows as a lower AUC."""


class Budget(Settings):
    min_parity: float = Field(
        default=0.85, ge=0, le=1, description="the least ratio between two groups' recall"
    )
    max_gap_share: float = Field(
        default=0.25, ge=0, description="the largest gap allowed, as a share of the baseline's"
    )
    gap_floor: float = Field(default=0.02, gt=0, description="a gap this small is always allowed")
    max_recall_loss: float = Field(
        default=0.05, gt=0, le=1, description="the largest share of Recall@10 to give up"
    )
    min_exposure: float = Field(
        default=0.0, ge=0, le=0.5, description="the least share of top-10 slots for each group"
    )
    min_supplier_share: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="each supplier's floor: this part of its share of demand; 0 for none",
    )
    fair_method: Literal["fair-cda", "fair-cda-paper"] = Field(
        default="fair-cda", description="heads with a group calibration, or the method as published"
    )
    criterion: Criterion = Field(
        default="eo", description="equalized odds, equal opportunity or demographic parity"
    )
    strength: float | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="fix λ, in distances between groups, and skip the calibration",
    )

    @classmethod
    def from_format_1(cls, stored: dict[str, Any]) -> Self:
        """Format 1 had no supplier floors."""
        return cls(**stored, min_supplier_share=0)

    @property
    def is_calibrated(self) -> bool:
        return self.strength is None and self.fair_method == "fair-cda"

    def gap_allowed(self, baseline_gap: float) -> float:
        return max(self.max_gap_share * baseline_gap, self.gap_floor)
