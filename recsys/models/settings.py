"""What the user chooses about training, and what the search chooses for them."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Literal, Self

from pydantic import Field

from recsys.settings import Device, Settings

FINE_TUNING_STEPS, FINE_TUNING_RATE = 0.2, 0.4
"""Fine-tuning takes these shares of the steps and the learning rate of training from scratch."""


class TrainingSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32, description="on a CPU, the same seed gives the same release")
    device: Device = Field(default="auto", description="where to train")
    cold: bool = Field(default=False, description="train from scratch, not from the live release")
    cold_every: int = Field(default=7, ge=1, description="train from scratch once in this many runs")
    tune: bool = Field(default=False, description="search for the model's settings again")


class LightGCNConfig(Settings):
    """The trained LightGCN."""

    width: int = Field(default=128, ge=1)
    layers: Literal[1, 2, 3] = 2
    deep_weight: float = Field(default=3.0, gt=0)
    """The weight of layers 2 and 3. A high one makes a rare item mostly the mean of its neighbours."""
    steps: int = Field(default=60, ge=1)
    rate: float = Field(default=0.02, gt=0)
    weight_decay: float = Field(default=1.5, ge=0)
    hidden: float = Field(default=0.5, gt=0, lt=1)
    """The share of a user's edges that a step hides and predicts."""
    temperature: float = Field(default=0.15, gt=0)
    unit_users: bool = True
    """Whether the loss sees a user's vector at length 1, or divided by the root of their edge count."""
    unit_items: bool = False
    popularity: float = 0.0
    """An item's vector is multiplied by its relative degree to this power: unit vectors cannot learn that."""
    start_scale: float = Field(default=0.03, gt=0)


class FilterConfig(Settings):
    """The closed-form graph filter."""

    rank: int = Field(default=256, ge=1)
    damping: tuple[float, float] = (0.25, 0.25)
    """An edge is divided by its user's degree and its item's degree, to these powers."""
    ridge: float = Field(default=0.5, gt=0)
    shift: float = Field(default=1.0, ge=0, le=1)
    popularity: float = 0.0
    """Scores are multiplied by the item's degree to this power."""


class RecencyConfig(Settings):
    """Half-lives are shares of the log: at 0.1, an edge counts half once a tenth of all edges are newer."""

    half_life: float | None = Field(default=None, gt=0)
    """Of an edge's weight in training."""
    trend: float = Field(default=0.0, ge=0)
    """Scores are multiplied by the item's recent demand over its usual demand, to this power."""
    trend_half_life: float = Field(default=0.05, gt=0)
    forgetting: float = Field(default=0.0, ge=0)
    """How fast an item's part in its user's vector falls as that user takes newer ones."""


class EncoderConfig(Settings):
    """The next-item encoder. With both shares at 0 there is none."""

    share_at_start: float = Field(default=0.0, ge=0, le=1)
    """Its weight in a score at the start of a visit. LightGCN and the filter have the rest."""
    share_in_visit: float = Field(default=0.0, ge=0, le=1)
    width: int = Field(default=64, ge=1)
    hidden: int = Field(default=96, ge=1)
    steps: int = Field(default=500, ge=1)
    batch: int = Field(default=1024, ge=2)
    rate: float = Field(default=0.01, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    tied: bool = False
    """Whether an item has one vector as an input and as an answer, which suits a sparse log."""
    chronology: float = Field(default=0.0, ge=0)
    """At 0, examples come in random order. At 1, all the oldest come before any of the newest."""

    @property
    def shares(self) -> tuple[float, float]:
        return self.share_at_start, self.share_in_visit


class BackboneConfig(Settings):
    """The backbone's hyper-parameters. A release stores them, and later nights reuse them."""

    lightgcn: LightGCNConfig = LightGCNConfig()
    filter: FilterConfig = FilterConfig()
    recency: RecencyConfig = RecencyConfig()
    encoder: EncoderConfig = EncoderConfig()
    lightgcn_share: float = Field(default=0.5, ge=0, le=1)
    """The trained LightGCN's weight in a score. The filter has the rest."""
    width: int = Field(default=256, ge=1)
    """The most columns that LightGCN and the filter have together."""

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values. A path such as `filter.rank` names a setting of one model."""
        return self.model_validate(_with_paths(self.model_dump(), changes))

    def stored(self) -> dict[str, Any]:
        """The form in a release's manifest."""
        return _with_paths({}, {key: attrgetter(path)(self) for key, path in _STORED_KEYS.items()})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """A setting that an older release lacks takes its default."""
        values = {}
        for key, path in _STORED_KEYS.items():
            part, _, name = key.rpartition(".")
            if name in (holder := stored.get(part, {}) if part else stored):
                values[path] = holder[name]
        return cls().updated(values)

    @staticmethod
    def predates_encoder(stored: Mapping[str, Any]) -> bool:
        """Whether these settings come from a search that could not try an encoder."""
        return "encoder" not in stored


def _with_paths(nested: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    for path, value in values.items():
        part, _, name = path.rpartition(".")
        (nested.setdefault(part, {}) if part else nested)[name] = value
    return nested


_STORED_KEYS = {
    "network.width": "lightgcn.width",
    "network.layers": "lightgcn.layers",
    "network.deep_weight": "lightgcn.deep_weight",
    "network.steps": "lightgcn.steps",
    "network.rate": "lightgcn.rate",
    "network.weight_decay": "lightgcn.weight_decay",
    "network.hidden": "lightgcn.hidden",
    "network.temperature": "lightgcn.temperature",
    "network.unit_users": "lightgcn.unit_users",
    "network.unit_items": "lightgcn.unit_items",
    "network.popularity": "lightgcn.popularity",
    "network.start_scale": "lightgcn.start_scale",
    "filter.rank": "filter.rank",
    "filter.damping": "filter.damping",
    "filter.ridge": "filter.ridge",
    "filter.shift": "filter.shift",
    "filter.popularity": "filter.popularity",
    "recency.half_life": "recency.half_life",
    "recency.trend": "recency.trend",
    "recency.trend_half_life": "recency.trend_half_life",
    "recency.forgetting": "recency.forgetting",
    "encoder.share_at_start": "encoder.share_at_start",
    "encoder.share_in_visit": "encoder.share_in_visit",
    "encoder.width": "encoder.width",
    "encoder.hidden": "encoder.hidden",
    "encoder.steps": "encoder.steps",
    "encoder.batch": "encoder.batch",
    "encoder.rate": "encoder.rate",
    "encoder.dropout": "encoder.dropout",
    "encoder.tied": "encoder.tied",
    "encoder.chronology": "encoder.chronology",
    "network_share": "lightgcn_share",
    "width": "width",
}
"""The stored format: each key in a manifest, and the field that it holds. Never change a key."""
