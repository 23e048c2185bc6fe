"""The backbone that every arm shares: LightGCN and the graph filter, as one dot product."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.device import choose_device
from recsys.fairness.loop import Curve
from recsys.models.base import ItemFactors
from recsys.models.ensemble import Ensemble
from recsys.models.graph_filter import Spectrum, decompose, graph_filter
from recsys.models.lightgcn import TrainSpec, initial_table, train_lightgcn, with_new_items
from recsys.models.recency import decay_by_age, decay_by_position
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.progress import log
from recsys.release.fold_in import FoldIn
from recsys.release.model import Release

FINE_TUNING_STEPS, FINE_TUNING_RATE = 0.2, 0.4
"""Fine-tuning takes these shares of the steps and the learning rate of training from scratch."""

# A warm start's keys among a release's extras. They are a stored format: never rename them.
TABLE, SOURCES, ITEMS, RUNS = "backbone.table", "backbone.sources", "backbone.targets", "backbone.runs"


@dataclass(frozen=True)
class Embeddings:
    """score(user, item) = users[user] · items[item]. A user without positives is zero."""

    users: Floats
    items: Floats
    fold_in: FoldIn
    weights: Floats
    """For each edge, the weight that `fold_in` needs to give its user's vector."""


@dataclass(frozen=True)
class WarmStart:
    """All that a backbone has learnt. A release stores it from before training saw the validation edges."""

    config: BackboneConfig
    table: Floats
    """LightGCN's layer 0."""
    factors: ItemFactors
    runs: int
    """How many runs in a row have trained this table."""

    @classmethod
    def of(cls, release: Release, dataset: Dataset) -> Self | None:
        """The release's, in the dataset's item order. Items that the release lacks are zero."""
        if TABLE not in release.extras:
            return None
        old = release.catalogue.ids.indexes(dataset.catalogue.ids.tolist())
        table, sources, items = (
            release.extras[key][old] * (old >= 0)[:, None] for key in (TABLE, SOURCES, ITEMS)
        )
        config = BackboneConfig.from_stored(release.manifest.settings.backbone)
        return cls(config, table, ItemFactors(sources, items), int(release.extras[RUNS][0]))

    def arrays(self) -> dict[str, Any]:
        factors = self.factors
        return {
            TABLE: self.table,
            SOURCES: factors.sources,
            ITEMS: factors.items,
            RUNS: np.array([self.runs]),
        }

    def embeddings(self, edges: Interactions) -> Embeddings:
        edges = decay_by_position(edges, self.config.recency.forgetting)
        factors = self.factors
        return Embeddings(factors.users(edges), factors.items, FoldIn(factors.sources), edges.weight)


@dataclass(frozen=True)
class Backbone:
    embeddings: Embeddings
    """For the edges that it was trained on."""
    learnt: WarmStart
    curve: Curve
    spectrum: Spectrum
    scale_users: Ints

    def state(self) -> dict[str, Any]:
        """What `WarmStart.of` needs among a release's extras."""
        return self.learnt.arrays()


def train_backbone(
    edges: Interactions, config: BackboneConfig, settings: TrainingSettings, warm: WarmStart | None = None
) -> Backbone:
    """Fine-tune `warm` on these edges, or train from scratch if there is none or it is time to."""
    if warm and (reason := _reason_to_start_cold(warm, config, settings)):
        log.info("Training from scratch: %s.", reason)
        warm = None
    elif warm:
        log.info("Training continues from the live release.")
    return _train(edges, config, settings, warm, runs=warm.runs + 1 if warm else 1)


def fine_tune(backbone: Backbone, edges: Interactions, settings: TrainingSettings) -> Backbone:
    """Continue briefly on these edges. That rotates the embeddings, so only scores stay comparable."""
    learnt = backbone.learnt
    return _train(edges, learnt.config, settings, learnt, learnt.runs, backbone)


def _train(
    edges: Interactions,
    config: BackboneConfig,
    settings: TrainingSettings,
    warm: WarmStart | None,
    runs: int,
    earlier: Backbone | None = None,
) -> Backbone:
    """`earlier` is this run's backbone on fewer edges. It speeds the decomposition, and sets the scale."""
    positives, lightgcn = edges.positives(), config.lightgcn
    graph = decay_by_age(positives, config.recency.half_life)
    spectrum = decompose(
        graph,
        max(config.filter.rank, lightgcn.width),
        config.filter.damping,
        settings.seed,
        choose_device(settings.device),
        earlier.spectrum if earlier else None,
    )
    if warm:
        table = with_new_items(warm.table, graph)
        steps, rate = math.ceil(FINE_TUNING_STEPS * lightgcn.steps), FINE_TUNING_RATE * lightgcn.rate
        lightgcn = lightgcn.model_copy(update={"steps": steps, "rate": rate})
    else:
        table = initial_table(spectrum, lightgcn)
    trained = train_lightgcn(TrainSpec(graph, table, lightgcn, settings.seed + runs, settings.device))

    ensemble = Ensemble(positives, settings.seed, earlier.scale_users if earlier else None)
    factors = ensemble.combine(trained.factors, graph_filter(spectrum, config.filter), config)
    learnt = WarmStart(config, trained.table, ensemble.standardise(factors), runs)
    curve = _appended(earlier.curve if earlier else {}, trained.curve)
    return Backbone(learnt.embeddings(edges), learnt, curve, spectrum, ensemble.scale_users)


def _appended(first: Curve, second: Curve) -> Curve:
    return {term: first.get(term, []) + second.get(term, []) for term in first | second}


def _reason_to_start_cold(warm: WarmStart, config: BackboneConfig, settings: TrainingSettings) -> str | None:
    if settings.cold:
        return "--cold was given"
    if warm.config != config:
        return "the model's settings have changed"
    if warm.runs >= settings.cold_every:
        return f"--cold-every asks for that once in {settings.cold_every} runs"
    if not warm.table.any():
        return "the live release knows none of these items"
    return None
