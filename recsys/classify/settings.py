"""What to learn from, and how. Commands import this, so it loads nothing heavy."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from recsys.fairness.methods.names import MethodName
from recsys.fairness.settings import AdversarySettings
from recsys.io.settings import TableSettings
from recsys.metrics.criteria import Criterion
from recsys.settings import HomeSettings

ThresholdRule = Literal["auto", "accuracy", "base-rate"]


class RowSettings(TableSettings, HomeSettings):
    """What is needed to read rows for a trained model."""

    images: Path | None = Field(default=None, description="the folder of the images that the table names")
    image_column: str | None = Field(default=None, description="if its name is not a usual one")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="for dates such as 03/04/2026"
    )


class ExampleSettings(RowSettings):
    label: str | None = Field(default=None, description="the column to predict")
    positive: str | None = Field(
        default=None, description="the label's positive value, unless it is 1, true or yes"
    )
    sensitive: list[str] = Field(
        default_factory=list,
        description="the column of groups, which may have empty cells; give it twice for intersections",
    )
    use_sensitive: bool = Field(default=False, description="let the model see the group, where it is known")
    drop: list[str] = Field(default_factory=list, description="a column that is no input; may be repeated")
    categorical: list[str] = Field(
        default_factory=list, description="a column whose numbers are codes or ids; may be repeated"
    )
    split_by: str | None = Field(
        default=None, description="a column, such as a person, whose rows are validated together"
    )
    backbone: str = Field(
        default="microsoft/resnet-18", description="a ResNet's name on Hugging Face, or its folder"
    )
    image_size: int = Field(default=128, ge=32, le=512, description="the side to which images are scaled")
    fine_tune: bool = Field(default=False, description="train the backbone too, on a GPU if there is one")
    fine_tune_epochs: float = Field(default=3, gt=0, le=1000, description="passes over the images")


class TrainSettings(AdversarySettings):
    criterion: Criterion = Field(
        default="eo", description="equalized odds, equal opportunity or demographic parity"
    )
    max_gap: float | None = Field(
        default=None,
        gt=0,
        le=2,
        description="the largest gap in decisions (default: 0.02; for eo, 0.05 or a quarter of the "
        "unconstrained gap; more for a group too small to show so little; none for erm)",
    )
    threshold: ThresholdRule = Field(
        default="auto",
        description="auto: the most accurate that predicts each class at least two thirds as often as it "
        "occurs; accuracy: the most accurate, even if it accepts nobody; base-rate: accept as many rows as "
        "are positive",
    )
    folds: int | None = Field(
        default=None,
        ge=1,
        le=20,
        description="networks to average, each validated on rows that it did not see (default: by size)",
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="on a CPU, the same seed gives the same model")


class FitSettings(TrainSettings):
    method: MethodName = Field(default="fair-cda", description="how to make the model fair")
    strength: float | None = Field(
        default=None, ge=0, le=10_000, description="fix the method's strength, and skip the search"
    )
