"""One training run, from a dataset to a release. `run_pipeline` lists the steps in order.

split ─► backbone ─► fair arm ─► evaluate ─► fine-tune on all events ─► release
"""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.split import split, split_by_time
from recsys.fairness.loop import Curve
from recsys.metrics.holdout import Holdout
from recsys.metrics.next_event import SEARCH_REQUESTS, NextEvents
from recsys.models.backbone import Embeddings, WarmStart, fine_tune, train_backbone
from recsys.models.settings import BackboneConfig, RecencyConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.progress import log, stage
from recsys.release.budget import Budget
from recsys.release.gate import Comparison
from recsys.release.manifest import DataSummary, Manifest, ModelSettings, new_release_id
from recsys.release.model import (
    BASELINE,
    CANDIDATES,
    FAIR,
    HELD_OUT,
    HITS,
    PROMPTED,
    TRAINED,
    WANTED,
    Arm,
    History,
    Release,
)
from recsys.reranking.evaluation import Evidence, examine
from recsys.reranking.popular import fair_popular_scores, popular_scores
from recsys.retrieval.batch import edges_of
from recsys.retrieval.scorer import Scorer

MAX_LEAKED_SHARE = 0.05
"""If the live model trained on more of this run's validation events, as after a change of seed, it would
score too well on them. It is then neither the warm start nor a rival in the gate."""


@dataclass(frozen=True)
class TrainResult:
    release: Release
    evidence: Evidence
    comparisons: list[Comparison]
    curve: Curve


def run_pipeline(
    dataset: Dataset,
    settings: TrainingSettings,
    budget: Budget | None,
    config: BackboneConfig | None,
    live: Release | None,
) -> TrainResult:
    """Without a budget there is no fair arm. Without a config, the backbone's settings are searched for."""
    catalogue, edges = dataset.catalogue, dataset.edges
    previous = _PreviousRun(live, dataset)

    # Split.
    dataset = previous.with_prompted(dataset)
    train, validation = split(dataset, settings.seed)
    holdout = Holdout.of(catalogue, train, validation, settings.seed)

    # Backbone.
    tuned_at = live.manifest.settings.tuned_at if live and config else int(edges.demand.sum())
    if config is None:
        with stage("Searched for the model's settings"):
            requests = NextEvents.of(dataset, train, SEARCH_REQUESTS, settings.seed)
            config = tune(train, validation, settings, requests)
    leaked = previous.trained_on(holdout.relevant)
    warm = previous.warm_start(dataset, leaked)
    with stage("Trained LightGCN"):
        backbone = train_backbone(train, config, settings, warm)

    def scorer(embeddings: Embeddings, known: Interactions) -> Scorer:
        return Scorer.of(embeddings.users, embeddings.items, catalogue, known.demand, settings.device)

    # Fair arm, and both arms' metrics on the held-out events.
    evidence = examine(scorer(backbone.embeddings, train), holdout, budget, settings.seed)
    comparisons = evidence.against_popularity() if evidence.outcomes else []
    if warm and evidence.outcomes:
        comparisons += evidence.against_live(scorer(warm.embeddings(train), train), leaked)
    extras = backbone.state() | _extras(dataset, train, holdout, evidence)

    # The model that ships also learns from the held-out events.
    with stage("Trained on the held-out and newest events"):
        backbone = fine_tune(backbone, edges, settings)
        embeddings = backbone.embeddings
    with stage("Ranked the items for every user"):
        baseline = scorer(embeddings, edges)
        arms = {BASELINE: _arm(baseline, popular_scores(edges.weighted_demand), dataset)}
        if budget:
            if (
                split_by_time(train, validation) or config.recency != RecencyConfig()
            ) and budget.strength is None:
                evidence = evidence.carried_to(baseline, edges)
            fair = evidence.fit.apply(baseline, catalogue, edges) if evidence.fit else baseline
            arms[FAIR] = _arm(fair, fair_popular_scores(edges.weighted_demand, catalogue), dataset)

    # Release.
    created = time.time()
    manifest = Manifest(
        id=new_release_id(created),
        created=created,
        data=DataSummary.of(dataset),
        settings=ModelSettings(seed=settings.seed, backbone=config.stored(), tuned_at=tuned_at),
        budgets={FAIR: budget} if budget else {},
        metrics=evidence.metrics,
        fairness={FAIR: evidence.fairness} if budget else {},
    )
    release = Release(
        manifest=manifest,
        users=dataset.users,
        catalogue=catalogue,
        demand=edges.demand,
        user_vectors=embeddings.users,
        fold_in=embeddings.fold_in,
        history=History.of(dataset),
        arms=arms,
        extras=extras,
    )
    return TrainResult(release, evidence, comparisons, backbone.curve)


class _PreviousRun:
    """What this run takes over from the live release, if there is one. Their ids are matched once."""

    def __init__(self, live: Release | None, dataset: Dataset) -> None:
        self._live = live
        if live:
            self._user = live.users.indexes(dataset.users.tolist())
            self._item = live.catalogue.ids.indexes(dataset.catalogue.ids.tolist())

    def with_prompted(self, dataset: Dataset) -> Dataset:
        """The release remembers which pairs came from served lists after the archive has expired them."""
        if not (self._live and PROMPTED in self._live.extras):
            return dataset
        earlier = self._flagged(dataset.edges, PROMPTED)
        return replace(dataset, prompted=earlier if dataset.prompted is None else earlier | dataset.prompted)

    def trained_on(self, pairs: Interactions) -> Bools:
        """For each pair, whether the live release's warm start has trained on it."""
        return self._flagged(pairs, TRAINED)

    def warm_start(self, dataset: Dataset, leaked: Bools) -> WarmStart | None:
        if leaked.sum() > MAX_LEAKED_SHARE * len(leaked):
            log.info("Training from scratch: the live release has seen this run's validation events.")
            return None
        return WarmStart.of(self._live, dataset) if self._live else None

    def _flagged(self, pairs: Interactions, extra: str) -> Bools:
        if self._live is None:
            return np.zeros(len(pairs), bool)
        user, item = self._user[pairs.user], self._item[pairs.item]
        flagged = edges_of(self._live).where(self._live.extras[extra])
        return flagged.contains(user, item) & (user >= 0) & (item >= 0)


def _extras(dataset: Dataset, train: Interactions, holdout: Holdout, evidence: Evidence) -> dict[str, Any]:
    """The arrays that the gate, the next run and `faircda audit` read."""
    edges = dataset.edges
    extras = {TRAINED: train.contains(edges.user, edges.item), WANTED: holdout.relevant.demand}
    extras[HELD_OUT] = holdout.relevant.contains(edges.user, edges.item)
    extras |= {HITS + arm: outcome.item_hits for arm, outcome in evidence.outcomes.items()}
    return extras if dataset.prompted is None else extras | {PROMPTED: dataset.prompted}


def _arm(scorer: Scorer, popular: Floats, dataset: Dataset) -> Arm:
    everyone = np.arange(len(dataset.users))
    candidates = scorer.lists(dataset.edges, CANDIDATES, dataset.catalogue.on_sale, popular, everyone)
    return Arm(scorer.items, scorer.bias, popular, *candidates)
