"""The frontier for ranking: every method on one backbone, measured on events that no choice has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recsys.arrays import Floats
from recsys.data.dataset import Dataset
from recsys.data.split import split
from recsys.errors import InputError
from recsys.fairness.frontier import Bench, Figures, Point, ablate, over_seeds, trace
from recsys.fairness.methods.names import MethodName, method_class
from recsys.metrics.criteria import GAP_NAMES
from recsys.metrics.holdout import Holdout
from recsys.models.backbone import train_backbone
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.models.tuning import tune
from recsys.progress import stage
from recsys.release.budget import Budget
from recsys.report.document import Report
from recsys.report.frontier import Axes, frontier_sections
from recsys.reranking.arm import can_compare
from recsys.reranking.score_task import ScoreTask
from recsys.reranking.vector_task import VectorTask
from recsys.retrieval.scorer import Scorer

OFFSET = "group offset"
_OFFSETS = (0.25, 0.5, 0.75, 1, 1.25, 1.5)
"""Multiples of the offsets that equalise the groups' recall on validation."""
_LOOSER_AND_TIGHTER = ((0.7, 0.6), (0.78, 0.4), (0.95, 0.15))
"""Other budgets to trace, as (min_parity, max_gap_share)."""


def frontier_points(
    dataset: Dataset, settings: TrainingSettings, budget: Budget, methods: Sequence[MethodName], seeds: int
) -> list[Point]:
    """Means over seeds. Each seed has its own split, unless time decides it, and its own backbone."""
    if unfit := [name for name in methods if method_class(name).edits_inputs]:
        raise InputError(
            f"--methods {unfit[0]}: it edits a model's inputs, and ranking has only ids. Leave it out."
        )
    points: list[Point] = []
    recipe: BackboneConfig | None = None
    for seed in range(settings.seed, settings.seed + seeds):
        with stage(f"Traced seed {seed}"):
            known, test = split(dataset, seed)
            train, validation = split(replace(dataset, edges=known), seed + seeds)
            chosen_on = Holdout.of(dataset.catalogue, train, validation, seed)
            measured_on = Holdout.of(dataset.catalogue, known, test, seed)
            if not (can_compare(chosen_on) and can_compare(measured_on)):
                raise InputError("The log has too few events from two supplier groups for a frontier.")
            seeded = settings.model_copy(update={"seed": seed})
            recipe = recipe or tune(train, validation, seeded)
            embeddings = train_backbone(train, recipe, seeded).embeddings
            baseline = Scorer.of(
                embeddings.users, embeddings.items, dataset.catalogue, train.demand, settings.device
            )
            points += _one_seed(baseline, chosen_on, measured_on, budget, methods, seed)
    return over_seeds(points)


def _one_seed(
    baseline: Scorer,
    chosen_on: Holdout,
    measured_on: Holdout,
    budget: Budget,
    methods: Sequence[MethodName],
    seed: int,
) -> Iterator[Point]:
    def measure(model: Scorer) -> Figures:
        outcome, _ = model.measure(measured_on)
        return {
            "recall": outcome.recall,
            "auc": outcome.auc,
            "gap": outcome.cells.gap(budget.criterion),
            "parity": outcome.parity,
            "suppliers_shown": outcome.suppliers_shown,
        }

    heads = ScoreTask(baseline, chosen_on, budget)

    def measure_dials(dials: Floats) -> Figures:
        return measure(
            baseline.moved(
                *heads.dials.tilt(dials).per_item(chosen_on.catalogue.group, heads.shortlists.popularity)
            )
        )

    others = (budget.model_copy(update={"min_parity": p, "max_gap_share": g}) for p, g in _LOOSER_AND_TIGHTER)
    evaluators = {
        f"parity {one.min_parity:g}, gap {one.max_gap_share:.0%}": heads.under(one)
        for one in (budget, *others)
    }
    on_scores = Bench(heads.task(), evaluators, measure_dials, heads.unchanged, budget.criterion, seed)
    vectors = VectorTask(baseline, chosen_on, budget)
    on_vectors = Bench(vectors.task(seed), {"": vectors}, measure, baseline, budget.criterion, seed)

    yield from ablate(on_scores)
    for name in methods:
        yield from trace(on_scores, name) if method_class(name).adjusts else trace(on_vectors, name)
    equalising = _equalising_offsets(heads)
    yield from (
        Point(OFFSET, f"{share:g} of equalising", measure_dials(share * equalising)) for share in _OFFSETS
    )


def _equalising_offsets(heads: ScoreTask) -> Floats:
    """The dials of the rival to beat, found by raising whichever group is behind, by ever smaller steps."""
    offsets = np.zeros(heads.holdout.n_groups)
    for step in 0.2 * heads.dials.unit * 0.8 ** np.arange(25):
        recall = heads.shortlists.outcome(heads.dials.tilt(heads.dials.of_offsets(offsets))).group_recall
        offsets += step * np.nan_to_num(np.sign(np.nanmean(recall) - recall))
    return heads.dials.of_offsets(offsets)


def frontier_report(points: Sequence[Point], budget: Budget, seeds: int) -> Report:
    names = {
        "recall": "Recall@10",
        "auc": "AUC",
        "gap": GAP_NAMES[budget.criterion],
        "parity": "recall parity",
        "suppliers_shown": "suppliers shown",
    }
    return Report(
        "Accuracy against fairness, in ranking",
        f"Means over {seeds} seed{'s' * (seeds > 1)}, on a tenth of the events that no choice has seen.",
        "Higher is more accurate. A lower gap is fairer, and so is a recall parity nearer 1.",
        "plain",
        frontier_sections(points, Axes(names, "recall", ("gap", "parity"))),
    )
