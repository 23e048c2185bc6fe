"""One training run, from a dataset to a release. `run_pipeline` reads from top to bottom as

    split ─► backbone ─► Fair-CDA heads ─► group calibration ─► supplier floors ─► evaluate

on nine tenths of the log, and then builds the same arms from a backbone that has learnt all of it.
`recsys.data.reading` comes before this, and `recsys.publishing` after.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Dataset
from recsys.data.demand import choose_half_life, recent_demand
from recsys.data.interactions import Interactions
from recsys.data.split import split, split_by_time
from recsys.fairness.loop import Curve
from recsys.metrics.holdout import Holdout
from recsys.metrics.next_event import SEARCH_REQUESTS, NextEvents
from recsys.models.backbone import Embeddings, fine_tune, train_backbone
from recsys.models.cold_start import ColdStartConfig, ColdStartTrainer
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.models.validation import next_event_recalls
from recsys.previous_run import PreviousRun
from recsys.progress import stage
from recsys.release.budget import Budget
from recsys.release.cold_start import ContentModel
from recsys.release.gate import Comparison
from recsys.release.manifest import DataSummary, Manifest, ModelSettings, Validation, new_release_id
from recsys.release.model import (
    BASELINE,
    HELD_OUT,
    HITS,
    PROMPTED,
    TRAINED,
    WANTED,
    History,
    Release,
)
from recsys.reranking.arm import build_arm
from recsys.reranking.evaluation import (
    Measured,
    ValidatedArm,
    compare,
    findings_of,
    fitting_half,
    validate_arm,
)
from recsys.reranking.market import Market
from recsys.reranking.popular import popular_scores
from recsys.reranking.shipping import stored_arm, stored_fair_arm
from recsys.retrieval.scorer import Scorer
from recsys.retrieval.trials import new_since

Impressions = Callable[[str, float], Mapping[str, int]]
"""Each supplier's live top-10 impressions in an arm, since a time in Unix seconds."""
UNPAID_SECONDS = 7 * 86_400
"""The floors make up for what live traffic left unpaid in this long."""


@dataclass(frozen=True)
class TrainResult:
    release: Release
    comparisons: list[Comparison]
    """For the gate: the arms beside popularity and the live release, on the held-out events."""
    curves: dict[str, Curve]


class Baseline(NamedTuple):
    """The baseline arm of one backbone, and what the fair arms need to know of the events behind it."""

    scorer: Scorer
    popular: Floats
    content: ContentModel | None
    market: Market


def run_pipeline(
    dataset: Dataset,
    settings: TrainingSettings,
    budgets: Mapping[str, Budget],
    config: BackboneConfig | None = None,
    live: Release | None = None,
    impressions: Impressions | None = None,
) -> TrainResult:
    """Each budget gives a fair arm. Without a config, the backbone's settings are searched for."""
    catalogue, edges, seed = dataset.catalogue, dataset.edges, settings.seed
    previous = PreviousRun(live, dataset)
    dataset = previous.with_prompted(dataset)

    # Split.
    train, validation = split(dataset, seed)
    whole = Holdout.of(catalogue, train, validation, seed)
    holdout = whole.typical()

    # Backbone.
    tuned_at = live.manifest.settings.tuned_at if live and config else int(edges.demand.sum())
    cold_config = previous.cold_start_config() if config else None
    if config is None:
        with stage("Searched for the model's settings"):
            config = tune(train, validation, settings, NextEvents.of(dataset, train, SEARCH_REQUESTS, seed))
    leaked = previous.trained_on(holdout.relevant)
    warm = previous.warm_start(dataset, leaked)
    with stage("Trained LightGCN"):
        backbone = train_backbone(train, config, settings, warm)
    baselines = _Baselines(dataset, settings)
    cold_config = cold_config or baselines.tune_cold_start(backbone.embeddings, train, whole.relevant)
    baseline = baselines.of(backbone.embeddings, train, cold_config)

    # Heads, group calibration and supplier floors.
    fitting, validated = fitting_half(holdout, dataset.users), {}
    for name, budget in budgets.items():
        with stage(f"Fitted the arm {name}"):
            anchor = previous.calibration(name, budget)
            validated[name] = validate_arm(
                baseline.scorer, baseline.market, holdout, fitting, budget, seed, anchor
            )

    # Evaluate.
    measured = _measured(baseline, validated, holdout)
    rival = baselines.scorer(warm.embeddings(train), train, cold_config)[0] if warm else None
    comparisons = _comparisons(measured, train, rival, leaked)
    scorers = {BASELINE: (baseline.scorer, baseline.popular)}
    scorers |= {name: (arm.scorer, baseline.market.popular) for name, arm in validated.items()}
    next_event = next_event_recalls(dataset, train, backbone.learnt.model, scorers, seed)
    extras = backbone.state() | _extras(dataset, holdout, measured)

    # Build the arms again, from a backbone that has also learnt the held-out events.
    with stage("Trained on the held-out and newest events"):
        backbone = fine_tune(backbone, edges, settings)
    baseline, created = baselines.of(backbone.embeddings, edges, cold_config), time.time()
    market, findings, curves = baseline.market, {}, {"backbone": backbone.curve}
    with stage("Ranked the items for every user"):
        arms = {BASELINE: stored_arm(baseline.scorer, baseline.popular, market, backbone.embeddings.fold_in)}
    for name, arm in validated.items():
        with stage(f"Solved the floors of {name}, and ranked its items"):
            since = previous.floors_since(name, budgets[name])
            shown = _shown(impressions, name, since, catalogue)
            fair = build_arm(baseline.scorer, market, arm.fit, seed, exposure=arm.exposure, shown=shown)
            arms[name] = stored_fair_arm(fair, arm.fit, market, backbone.embeddings.fold_in)
        findings[name] = findings_of(arm, measured.get(BASELINE), arms[name], market, since or created)
        curves |= {f"{name}, {step}": curve for step, curve in fair.curves.items()}

    manifest = Manifest(
        id=new_release_id(created),
        created=created,
        data=DataSummary.of(dataset),
        settings=ModelSettings(
            seed=seed,
            backbone=config.stored(),
            cold_start=cold_config.model_dump() if cold_config else {},
            tuned_at=tuned_at,
        ),
        validation=Validation(
            by_time=split_by_time(train, validation),
            left_out=len(whole.relevant) - len(holdout.relevant),
            next_event=next_event,
        ),
        budgets=dict(budgets),
        metrics={name: result.metrics for name, result in measured.items()},
        fairness=findings,
    )
    release = Release(
        manifest=manifest,
        users=dataset.users,
        catalogue=catalogue,
        demand=edges.demand,
        supplier_demand=market.supplier_demand,
        user_vectors=backbone.embeddings.users,
        fold_in=backbone.embeddings.fold_in,
        history=History.of(dataset),
        arms=arms,
        extras=extras,
        content=baseline.content,
        new_since=new_since(catalogue, edges.demand, live, created),
    )
    return TrainResult(release, comparisons, curves)


class _Baselines:
    """Makes the baseline arm of a backbone: new items get a vector, and strangers a popular list."""

    def __init__(self, dataset: Dataset, settings: TrainingSettings) -> None:
        self._dataset, self._device = dataset, settings.device
        self._cold_start = ColdStartTrainer(dataset.catalogue, settings.seed)
        self._half_life = choose_half_life(dataset.edges)

    def tune_cold_start(
        self, embeddings: Embeddings, train: Interactions, validation: Interactions
    ) -> ColdStartConfig | None:
        return self._cold_start.tune(embeddings.likely_users, embeddings.items, train, validation)

    def scorer(
        self, embeddings: Embeddings, known: Interactions, config: ColdStartConfig | None
    ) -> tuple[Scorer, ContentModel | None]:
        items, content = self._cold_start.fill(embeddings.likely_users, embeddings.items, known, config)
        return Scorer(embeddings.users, items, np.zeros(len(items), np.float32), self._device), content

    def of(self, embeddings: Embeddings, known: Interactions, config: ColdStartConfig | None) -> Baseline:
        """`known` are the events that the backbone was trained on."""
        dataset, (scorer, content) = self._dataset, self.scorer(embeddings, known, config)
        prompted = dataset.prompted
        if prompted is not None:
            prompted = prompted[known.contains(dataset.edges.user, dataset.edges.item)]
        market = Market.of(dataset.catalogue, known, prompted, self._half_life)
        if embeddings.likely_users is not embeddings.users:
            market = replace(market, likely_users=embeddings.likely_users)
        return Baseline(scorer, popular_scores(recent_demand(known, self._half_life)), content, market)


def _measured(baseline: Baseline, fair: Mapping[str, ValidatedArm], holdout: Holdout) -> dict[str, Measured]:
    """Empty for a log too small to hold anything out."""
    arms = {BASELINE: Measured.of(baseline.scorer, holdout)} | {
        name: arm.measured for name, arm in fair.items()
    }
    return {name: measured for name, measured in arms.items() if measured}


def _comparisons(
    measured: Mapping[str, Measured], train: Interactions, live: Scorer | None, leaked: Bools
) -> list[Comparison]:
    if not measured:
        return []
    found = compare(measured, "popularity", Scorer.constant(popular_scores(train.demand), train.n_users))
    return found + (compare({BASELINE: measured[BASELINE]}, "the live release", live, leaked) if live else [])


def _shown(
    impressions: Impressions | None, arm: str, since: float | None, catalogue: Catalogue
) -> Floats | None:
    """Each supplier's recent impressions in an arm that has had its floors `since` then."""
    if impressions is None or since is None:
        return None
    counts = impressions(arm, max(since, time.time() - UNPAID_SECONDS))
    return np.array([counts.get(supplier, 0) for supplier in catalogue.supplier_names], float)


def _extras(dataset: Dataset, holdout: Holdout, measured: Mapping[str, Measured]) -> dict[str, Any]:
    """The arrays that the gate, the next run and `faircda audit` read."""
    pairs = dataset.edges.user, dataset.edges.item
    extras: dict[str, Any] = {
        TRAINED: holdout.known.contains(*pairs),
        HELD_OUT: holdout.relevant.contains(*pairs),
    }
    extras[WANTED] = holdout.relevant.demand
    extras |= {HITS + arm: result.evaluation.item_hits for arm, result in measured.items()}
    return extras if dataset.prompted is None else extras | {PROMPTED: dataset.prompted}
