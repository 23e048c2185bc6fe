"""The frontier for ranking: every method on one backbone, measured on events that no choice has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.demand import choose_half_life
from recsys.data.split import split
from recsys.errors import InputError
from recsys.fairness.frontier import ABLATION, Figures, Point, over_seeds
from recsys.fairness.methods.fair_cda import FairCda
from recsys.fairness.methods.names import MethodName, method_class
from recsys.metrics.holdout import Holdout
from recsys.models.backbone import train_backbone
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.progress import stage
from recsys.release.budget import Budget
from recsys.reranking import paper
from recsys.reranking.arm import ArmFit, build_arm, can_compare, fit_arm
from recsys.reranking.calibration import no_trim
from recsys.reranking.evaluation import step_metrics
from recsys.reranking.market import Market
from recsys.retrieval.scorer import Scorer

OFFSET = "group offset"
_OFFSETS = (0.5, 1, 1.5, 2, 3)
"""Multiples of the mean user's lean toward each group."""
_OTHER_BUDGETS: tuple[dict[str, float], ...] = (
    {"min_parity": 0.7, "max_gap_share": 0.6},
    {"min_parity": 0.95, "max_gap_share": 0.15},
    {"min_supplier_share": 0},
    {"min_supplier_share": 0.75},
)


def frontier_points(
    dataset: Dataset, settings: TrainingSettings, budget: Budget, methods: Sequence[MethodName], seeds: int
) -> list[Point]:
    """Means over seeds. Each seed has its own split, unless time decides it, and its own backbone."""
    if unfit := [name for name in methods if method_class(name).edits_inputs]:
        raise InputError(
            f"--methods {unfit[0]}: it edits a model's inputs, and ranking has only ids. Leave it out."
        )
    points: list[Point] = []
    config: BackboneConfig | None = None
    catalogue, half_life = dataset.catalogue, choose_half_life(dataset.edges)
    budget = Budget(**budget.model_dump(include=set(Budget.model_fields) - {"fair_method"}))
    for seed in range(settings.seed, settings.seed + seeds):
        with stage(f"Traced seed {seed}"):
            known, test = split(dataset, seed)
            train, validation = split(replace(dataset, edges=known), seed + seeds)
            chosen_on = Holdout.of(catalogue, train, validation, seed).typical()
            measured_on = Holdout.of(catalogue, known, test, seed).typical()
            if not (can_compare(chosen_on) and can_compare(measured_on)):
                raise InputError("The log has too few events from two supplier groups for a frontier.")
            seeded = settings.model_copy(update={"seed": seed})
            config = config or tune(train, validation, seeded)
            embeddings = train_backbone(train, config, seeded).embeddings
            baseline = Scorer.of(embeddings.users, embeddings.items, catalogue, train.demand, settings.device)
            market = Market.of(catalogue, train, half_life=half_life)
            points += _one_seed(baseline, market, chosen_on, measured_on, budget, methods, seed)
    return over_seeds(points)


def _one_seed(
    baseline: Scorer,
    market: Market,
    chosen_on: Holdout,
    measured_on: Holdout,
    budget: Budget,
    methods: Sequence[MethodName],
    seed: int,
) -> Iterator[Point]:
    def measure(model: Scorer) -> Figures:
        return step_metrics(model.measure(measured_on)[0], budget)

    def measure_arm(fit: ArmFit) -> Figures:
        return measure(build_arm(baseline, market, fit, seed).scorer)

    whole = fit_arm(baseline, market, chosen_on, budget, seed)
    untrimmed = replace(whole, params=no_trim(chosen_on.n_groups))
    yield Point(ABLATION, "baseline", measure(baseline))
    yield Point(ABLATION, "heads", measure_arm(replace(untrimmed, floor_part=0)))
    yield Point(ABLATION, "heads, floors", measure_arm(untrimmed))
    yield Point(ABLATION, "heads, floors, calibration", current := measure_arm(whole))

    for name in methods:
        method = method_class(name)
        if not issubclass(method, FairCda):
            rival = method(
                paper.paper_task(baseline, market.known, market.catalogue, seed), budget.criterion, seed
            )
            for strength in rival.strengths:
                options = f"--fair-method {name} --strength {strength:g} --min-supplier-share 0"
                figures = measure(paper.fold(rival.train(strength).network, baseline))
                yield Point(
                    name, f"strength {strength:g}", figures, options=options * (name == "fair-cda-paper")
                )
        elif method is not FairCda:
            fit = fit_arm(baseline, market, chosen_on, budget, seed, gamma=method.gamma)
            yield Point(name, "your budget", measure_arm(fit))
        else:
            own = budget.model_dump(include={"min_parity", "max_gap_share", "min_supplier_share"})
            yield Point(name, "your budget", current, options=_flags(own), current=True)
            for changes in _OTHER_BUDGETS:
                fit = fit_arm(baseline, market, chosen_on, budget.model_copy(update=changes), seed)
                label = ", ".join(
                    f"{key.partition('_')[2].replace('_', ' ')} {value:g}" for key, value in changes.items()
                )
                yield Point(name, label, measure_arm(fit), options=_flags(own | changes))

    erasure = whole.heads.erasure(baseline, market)
    lean = erasure.t @ erasure.user_leans(baseline)[market.known.has_positives].mean(axis=0)
    for multiple in _OFFSETS:
        moved = baseline.moved(np.ones_like(lean), -np.float32(multiple) * lean)
        yield Point(OFFSET, f"{multiple:g} times the mean lean", measure(moved))


def _flags(values: dict[str, float]) -> str:
    return " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in values.items())
