"""The schema of a saved classifier's model.json. These field names are the stored keys: never rename one.

Format 2 added `max_gaps`. The weights file names its tensors `inputs.*` and `networks.N.*`, after the
attributes of the torch modules. The models in tests/fixtures fail to load if one of those is renamed.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys.metrics.criteria import Criterion

FORMAT = 2


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredTarget(_Stored):
    label: str
    positive: str
    sensitive: list[str]


class StoredFeature(_Stored):
    name: str
    kind: Literal["number", "date", "category", "id"]
    values: list[str]
    centre: float
    scale: float


class StoredTableInputs(_Stored):
    kind: Literal["table"] = "table"
    features: list[StoredFeature]


class StoredImageInputs(_Stored):
    kind: Literal["images"] = "images"
    backbone: dict[str, Any]
    """The arguments of Hugging Face's ResNetConfig."""
    side: int
    epochs: float | None
    """Of fine-tuning. None for a frozen backbone."""


class StoredClassifier(_Stored):
    format: int = FORMAT
    weights: str
    """The name of the safetensors file, which holds its checksum."""
    target: StoredTarget
    group_names: list[str]
    criterion: Criterion
    max_gaps: list[float] | None = None
    """The gap allowed for each pair of groups: (0, 1), (0, 2), … (1, 2), …"""
    takes_group: bool
    shows_group: bool
    columns: list[str]
    networks: int = Field(ge=1)
    erased: bool
    offsets: list[float]
    threshold_logit: float
    about: dict[str, Any]
    """The settings and validation metrics, for people to read. Predictions do not depend on it."""
    inputs: StoredTableInputs | StoredImageInputs = Field(discriminator="kind")

    @model_validator(mode="after")
    def _lengths_match_the_groups(self) -> Self:
        n_groups = len(self.group_names)
        if len(self.offsets) != n_groups:
            raise ValueError(f"{len(self.offsets)} offsets for {n_groups} groups")
        if self.max_gaps is not None and len(self.max_gaps) != n_groups * (n_groups - 1) // 2:
            raise ValueError(f"{len(self.max_gaps)} max_gaps for {n_groups} groups")
        return self
