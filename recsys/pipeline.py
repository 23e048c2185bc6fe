"""One training run, from a dataset to a release. `run_pipeline` reads from top to bottom as

    split ─► backbone ─► Fair-CDA heads ─► group calibration ─► supplier floors ─► evaluate

on nine tenths of the log, and then builds the same arms from a backbone that has learnt all of it.
`recsys.data.reading` comes before this, and `recsys.publishing` after.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.arrays import Floats
from recsys.data.catalogue import NO_GROUP, Catalogue
from recsys.data.dataset import Dataset
from recsys.data.demand import choose_half_life, recent_demand
from recsys.data.interactions import Interactions
from recsys.data.split import split, split_by_time
from recsys.fairness.loop import Curve
from recsys.metrics.holdout import Holdout
from recsys.metrics.next_event import SEARCH_REQUESTS, NextEvents
from recsys.metrics.ranking import TOP
from recsys.models.backbone import Embeddings, fine_tune, train_backbone
from recsys.models.cold_start import ColdStartTrainer
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.models.validation import next_event_recalls
from recsys.previous_run import PreviousRun
from recsys.progress import stage
from recsys.release.budget import Budget
from recsys.release.cold_start import ContentModel, Treatment
from recsys.release.gate import Comparison
from recsys.release.manifest import DataSummary, Manifest, ModelSettings, Validation, new_release_id
from recsys.release.model import (
    BASELINE,
    CANDIDATES,
    HELD_OUT,
    HITS,
    PROMPTED,
    TRAINED,
    WANTED,
    Arm,
    History,
    Release,
)
from recsys.reranking.arm import FairArm, build_arm
from recsys.reranking.evaluation import Measured, compare, findings_of, fitting_half, validate_arm
from recsys.reranking.market import Market
from recsys.reranking.popular import popular_scores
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
    previous, half_life = PreviousRun(live, dataset), choose_half_life(edges)

    # Split.
    dataset = previous.with_prompted(dataset)
    train, validation = split(dataset, seed)
    whole = Holdout.of(catalogue, train, validation, seed)
    holdout, trained = whole.typical(), train.contains(edges.user, edges.item)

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

    # Vectors for new and barely known items.
    cold_start, likely_users = ColdStartTrainer(catalogue, seed), backbone.embeddings.likely_users
    cold_config = cold_config or cold_start.tune(
        likely_users, backbone.embeddings.items, train, holdout.relevant
    )

    def scorer(embeddings: Embeddings, known: Interactions) -> tuple[Scorer, ContentModel | None]:
        items, content = cold_start.fill(embeddings.likely_users, embeddings.items, known, cold_config)
        return Scorer(embeddings.users, items, np.zeros(len(items), np.float32), settings.device), content

    baseline, _ = scorer(backbone.embeddings, train)

    # Heads, calibration and floors, for each fair arm.
    market = Market.of(
        catalogue, train, None if dataset.prompted is None else dataset.prompted[trained], half_life
    )
    fitting, validated = fitting_half(holdout, dataset.users), {}
    for name, budget in budgets.items():
        with stage(f"Fitted the arm {name}"):
            anchor = previous.calibration(name, budget)
            validated[name] = validate_arm(
                baseline, likely_users, market, holdout, fitting, budget, seed, anchor
            )

    # Evaluate.
    results = {BASELINE: Measured.of(baseline, holdout)} | {
        name: arm.measured for name, arm in validated.items()
    }
    measured, comparisons = {name: result for name, result in results.items() if result}, []
    if measured:
        comparisons += compare(
            measured, "popularity", Scorer.constant(popular_scores(train.demand), train.n_users)
        )
    if measured and warm:
        rival, _ = scorer(warm.embeddings(train), train)
        comparisons += compare({BASELINE: measured[BASELINE]}, "the live release", rival, leaked)
    served = {BASELINE: (baseline, popular_scores(recent_demand(train, half_life)))}
    served |= {name: (arm.scorer, market.popular) for name, arm in validated.items()}
    next_event = next_event_recalls(dataset, train, backbone.learnt.model, served, seed)
    extras = backbone.state() | {TRAINED: trained} | _extras(dataset, holdout, measured)

    # The arms that ship, from a backbone that has also learnt the held-out events.
    with stage("Trained on the held-out and newest events"):
        backbone = fine_tune(backbone, edges, settings)
    embeddings, created = backbone.embeddings, time.time()
    baseline, content = scorer(embeddings, edges)
    market = Market.of(catalogue, edges, dataset.prompted, half_life)
    findings, curves = {}, {"backbone": backbone.curve}
    with stage("Ranked the items for every user"):
        arms = {BASELINE: _arm(baseline, popular_scores(recent_demand(edges, half_life)), embeddings, market)}
    for name, arm in validated.items():
        with stage(f"Solved the floors of {name}, and ranked its items"):
            since, shown = previous.floors_since(name, budgets[name]), None
            if impressions and since and budgets[name].min_supplier_share:
                counts = impressions(name, max(since, created - UNPAID_SECONDS))
                shown = np.array([counts.get(supplier, 0) for supplier in catalogue.supplier_names], float)
            likely = replace(baseline, users=embeddings.likely_users)
            fair = build_arm(likely, market, arm.fit, seed, exposure=arm.exposure, shown=shown)
            arms[name] = _arm(
                replace(fair.scorer, users=embeddings.users), market.popular, embeddings, market
            )
        # The published method trains every item's vector anew, which cannot be repeated for an added item.
        if budgets[name].fair_method != "fair-cda-paper":
            arms[name] = replace(arms[name], treatment=_treatment(fair, catalogue))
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
        user_vectors=embeddings.users,
        fold_in=embeddings.fold_in,
        history=History.of(dataset),
        arms=arms,
        extras=extras,
        content=content,
        new_since=new_since(catalogue, edges.demand, live, created),
    )
    return TrainResult(release, comparisons, curves)


def _extras(dataset: Dataset, holdout: Holdout, measured: Mapping[str, Measured]) -> dict[str, Any]:
    """The arrays that the gate, the next run and `faircda audit` read."""
    edges = dataset.edges
    extras = {WANTED: holdout.relevant.demand, HELD_OUT: holdout.relevant.contains(edges.user, edges.item)}
    extras |= {HITS + arm: result.evaluation.item_hits for arm, result in measured.items()}
    return extras if dataset.prompted is None else extras | {PROMPTED: dataset.prompted}


def _treatment(fair: FairArm, catalogue: Catalogue) -> Treatment:
    group_of, names = (
        dict(zip(catalogue.supplier, catalogue.group.tolist(), strict=True)),
        catalogue.supplier_names,
    )
    unseen = [*range(len(catalogue.group_names)), NO_GROUP]
    supplier = np.array([*range(len(names)), *[-1] * len(unseen)])
    scale, shift, offset = fair.for_new_items(supplier, np.array([*map(group_of.get, names), *unseen]))
    return Treatment(scale, offset, shift[len(names) :])


def _arm(scorer: Scorer, popular: Floats, embeddings: Embeddings, market: Market) -> Arm:
    """Every user's stored candidates, and the slots that each supplier can expect."""
    known, on_sale = market.known, market.catalogue.on_sale
    items, scores = scorer.lists(known, CANDIDATES, on_sale, popular, np.arange(known.n_users))
    expected = items[:, :TOP].copy()
    if embeddings.likely_users is not embeddings.users:
        in_visit = np.flatnonzero((embeddings.likely_users != embeddings.users).any(axis=1))
        expected[in_visit] = replace(scorer, users=embeddings.likely_users).top(
            known, TOP, on_sale, in_visit
        )[0]
    return Arm(
        scorer.items,
        scorer.bias,
        popular,
        items,
        scores,
        supplier_slots=market.supplier_slots(expected, popular),
    )
