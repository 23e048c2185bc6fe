"""The backbone that every arm shares: LightGCN, the graph filter and the encoder, as one dot product."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.sequences import Sequences
from recsys.device import choose_device
from recsys.fairness.loop import Curve
from recsys.models.base import ItemFactors, with_new_items
from recsys.models.encoder import Encoder, examples_of, fine_tune_encoder, train_encoder
from recsys.models.ensemble import Ensemble, JointModel
from recsys.models.graph_filter import Spectrum, decompose, graph_filter
from recsys.models.lightgcn import TrainSpec, initial_table, train_lightgcn
from recsys.models.recency import decay_by_age
from recsys.models.settings import FINE_TUNING_RATE, FINE_TUNING_STEPS, BackboneConfig, TrainingSettings
from recsys.progress import log
from recsys.release.fold_in import FoldIn
from recsys.release.model import Release

# A warm start's keys among a release's extras. They are a stored format: never rename them.
TABLE, SOURCES, ITEMS, RUNS = "backbone.table", "backbone.sources", "backbone.targets", "backbone.runs"
ENCODER = "backbone.encoder."


@dataclass(frozen=True)
class Embeddings:
    """score(user, item) = users[user] · items[item]. A user without positives is zero."""

    users: Floats
    """At the start of a visit. A release stores these."""
    items: Floats
    fold_in: FoldIn
    likely_users: Floats
    """As users will come: each is within a visit with the chance that their past events were."""


@dataclass(frozen=True)
class WarmStart:
    """All that a backbone has learnt. A release stores it from before training saw the validation edges."""

    config: BackboneConfig
    table: Floats
    """LightGCN's layer 0."""
    model: JointModel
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
        encoder = Encoder.from_arrays(release.extras, ENCODER, old) if any(config.encoder.shares) else None
        model = JointModel(ItemFactors(sources, items), encoder, config)
        return cls(config, table, model, int(release.extras[RUNS][0]))

    def arrays(self) -> dict[str, Any]:
        linear, encoder = self.model.linear, self.model.encoder
        arrays = {
            TABLE: self.table,
            SOURCES: linear.sources,
            ITEMS: linear.items,
            RUNS: np.array([self.runs]),
        }
        return arrays | (encoder.arrays(ENCODER) if encoder else {})

    def embeddings(self, edges: Interactions) -> Embeddings:
        model = self.model
        users = likely = model.users(edges)
        if model.encoder and len(in_visit := _likely_in_visit(edges)):
            likely = users.copy()
            likely[in_visit] = model.users(edges.of_users(in_visit), np.ones(len(in_visit), bool))
        return Embeddings(users, model.items, model.fold_in(), likely)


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
    linear, encoder = ensemble.standardise(factors), None
    curve = _appended(earlier.curve if earlier else {}, trained.curve)
    if any(config.encoder.shares):
        if warm and warm.model.encoder:
            encoder, losses = fine_tune_encoder(warm.model.encoder, positives, config.encoder, settings)
        else:
            encoder, losses = train_encoder(positives, linear.items, config.encoder, settings)
        encoder, curve = ensemble.standardise_encoder(encoder), _appended(curve, losses)
    learnt = WarmStart(config, trained.table, JointModel(linear, encoder, config), runs)
    return Backbone(learnt.embeddings(edges), learnt, curve, spectrum, ensemble.scale_users)


def _likely_in_visit(edges: Interactions) -> Ints:
    """The users for whom one of their own moments, drawn at random, was within a visit."""
    sequences = Sequences.of(edges)
    moments = np.random.default_rng(0).permutation(examples_of(sequences))
    drawn = np.zeros(edges.n_users, bool)
    drawn[sequences.user[moments]] = sequences.in_visit[moments]
    return np.flatnonzero(drawn)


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
