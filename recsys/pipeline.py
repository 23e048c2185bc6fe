"""One night's training: from a dataset to a release of both arms, with the evidence for it."""

import time
from dataclasses import dataclass, replace

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.split import split
from recsys.data.summary import fingerprint, group_shares
from recsys.fairness.loop import Curve
from recsys.metrics.holdout import Holdout
from recsys.models.backbone import Backbone, Embeddings, WarmStart
from recsys.models.settings import BackboneConfig, RecencyConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.progress import log, stage
from recsys.release.gate import Comparison
from recsys.release.model import (
    BASELINE,
    CANDIDATES,
    FAIR,
    HITS,
    PROMPTED,
    TRAINED,
    WANTED,
    Arm,
    History,
    Manifest,
    Release,
)
from recsys.release.registry import new_release_id
from recsys.reranking.budget import Budget
from recsys.reranking.evaluation import Evidence, examine
from recsys.reranking.popular import fair_popular_scores, popular_scores
from recsys.retrieval.batch import edges_of
from recsys.retrieval.scorer import Scorer

_MAX_SEEN = 0.05
"""The live model is flattered by a validation that it trained on more of, as after a change of seed."""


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
    recipe: BackboneConfig | None,
    live: Release | None,
) -> TrainResult:
    """Without a budget there is no fair arm. Without a recipe, one is searched for."""
    catalogue, edges = dataset.catalogue, dataset.edges
    marks = _Marks(live, dataset) if live else None
    if marks and PROMPTED in marks.live.extras:
        earlier = marks.on(edges, PROMPTED)
        dataset = replace(
            dataset, prompted=earlier if dataset.prompted is None else earlier | dataset.prompted
        )
    train, validation = split(dataset, settings.seed)
    holdout = Holdout.of(catalogue, train, validation, settings.seed)
    tuned_at = live.manifest.settings["tuned_at"] if live and recipe else int(edges.demand.sum())
    if recipe is None:
        with stage("Searched for the model's settings"):
            recipe = tune(train, validation, settings)

    warm = WarmStart.of(live, dataset) if live else None
    seen = marks.on(holdout.relevant, TRAINED) if marks else np.zeros(0, bool)
    if seen.sum() > _MAX_SEEN * len(seen):
        log.info("The live release trained on tonight's held-out events, so it is neither start nor rival.")
        warm = None
    with stage("Trained LightGCN"):
        backbone = Backbone(train, recipe, settings, warm)

    def scorer(embeddings: Embeddings, known: Interactions) -> Scorer:
        return Scorer.of(embeddings.users, embeddings.items, catalogue, known.demand, settings.device)

    evidence = examine(scorer(backbone.embeddings(), train), holdout, budget, settings.seed)
    comparisons = evidence.against_popularity() if evidence.outcomes else []
    if warm and evidence.outcomes:
        comparisons += evidence.against_live(scorer(warm.embeddings(train), train), seen)

    extras = backbone.state() | {
        TRAINED: train.contains(edges.user, edges.item),
        WANTED: holdout.relevant.demand,
    }
    extras |= {HITS + arm: outcome.item_hits for arm, outcome in evidence.outcomes.items()}
    extras |= {} if dataset.prompted is None else {PROMPTED: dataset.prompted}
    with stage("Trained on the held-out and newest events"):
        backbone.extend(edges)
        embeddings = backbone.embeddings()
    with stage("Ranked the items for every user"):
        baseline = scorer(embeddings, edges)
        arms = {BASELINE: _arm(baseline, popular_scores(edges.demand), dataset)}
        if budget:
            if (train.time is not None or recipe.recency != RecencyConfig()) and budget.strength is None:
                evidence = evidence.carried_to(baseline, edges)
            fair = evidence.fit.apply(baseline, catalogue, edges) if evidence.fit else baseline
            arms[FAIR] = _arm(fair, fair_popular_scores(edges.demand, catalogue), dataset)

    stored = {
        "seed": settings.seed,
        "backbone": recipe.model_dump(),
        "tuned_at": tuned_at,
        "budget": budget and budget.model_dump(),
    }
    release = Release(
        manifest=_manifest(dataset, stored, evidence),
        users=dataset.users,
        catalogue=catalogue,
        demand=edges.demand,
        user_vectors=embeddings.users,
        fold_in=embeddings.fold_in,
        history=History(edges.starts, edges.item, embeddings.weights, edges.taken),
        arms=arms,
        extras=extras,
    )
    return TrainResult(release, evidence, comparisons, backbone.curve)


class _Marks:
    """The live release's marks on its edges, for tonight's pairs. The ids are matched once."""

    def __init__(self, live: Release, dataset: Dataset) -> None:
        self.live = live
        self._user = live.users.indexes(dataset.users.tolist())
        self._item = live.catalogue.ids.indexes(dataset.catalogue.ids.tolist())

    def on(self, pairs: Interactions, extra: str) -> Bools:
        user, item = self._user[pairs.user], self._item[pairs.item]
        marked = edges_of(self.live).where(self.live.extras[extra])
        return marked.contains(user, item) & (user >= 0) & (item >= 0)


def _arm(scorer: Scorer, popular: Floats, dataset: Dataset) -> Arm:
    everyone = np.arange(len(dataset.users))
    candidates = scorer.lists(dataset.edges, CANDIDATES, dataset.catalogue.on_sale, popular, everyone)
    return Arm(scorer.items, scorer.bias, popular, *candidates)


def _manifest(dataset: Dataset, settings: dict[str, object], evidence: Evidence) -> Manifest:
    created = time.time()
    data = {
        "fingerprint": fingerprint(dataset),
        "users": len(dataset.users),
        "items": len(dataset.catalogue),
        "on_sale": int(dataset.catalogue.on_sale.sum()),
        "positives": int(dataset.edges.demand.sum()),
        "counts": dataset.counts,
        "groups": [vars(share) for share in group_shares(dataset)],
    }
    return Manifest(
        new_release_id(created),
        created,
        data=data,
        settings=settings,
        metrics=evidence.metrics,
        fairness=evidence.fairness,
    )
