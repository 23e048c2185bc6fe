"""An arm's figures as a manifest keeps them. None stands for undefined; `*_error` is a standard error."""

import math
from typing import Any

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.metrics.criteria import GAP_KEYS
from recsys.metrics.evaluation import Evaluation, mean_error, ratio
from recsys.metrics.ranking import position_weights, recall_and_ndcg


def defined(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def arm_metrics(outcome: Evaluation, lists: Ints) -> dict[str, Any]:
    holdout, cells = outcome.holdout, outcome.cells
    _, ndcg = recall_and_ndcg(lists, holdout.users, holdout.relevant)
    figures: dict[str, Any] = {
        "users": len(holdout.users),
        "pairs": len(holdout.relevant),
        "recall": outcome.recall,
        "recall_error": mean_error(outcome.user_recall),
        "ndcg": float(ndcg.mean()),
        "ndcg_error": mean_error(ndcg),
        "auc": outcome.auc,
        "auc_error": _auc_error(outcome),
        "parity": outcome.parity,
        "parity_error": outcome.parity_error,
        "delta_eo_raw": outcome.cells_of(outcome.scores).gap(),
        "recall_per_supplier": outcome.recall_per_supplier,
        "suppliers_shown": outcome.suppliers_shown,
        "unknown_exposure": float(outcome.slots[holdout.catalogue.group < 0].sum() / outcome.slots.sum()),
        "groups": _groups(outcome, lists),
    }
    for criterion, key in GAP_KEYS.items():
        figures |= {key: cells.gap(criterion), f"{key}_error": cells.gap_error(criterion)}
    return figures


def _auc_error(outcome: Evaluation) -> float | None:
    """Hanley and McNeil's approximation."""
    if (area := outcome.auc) is None:
        return None
    label = outcome.holdout.pairs.label
    positives, negatives = int(label.sum()), int((~label).sum())
    spread = (positives - 1) * (area / (2 - area) - area**2) + (negatives - 1) * (
        2 * area**2 / (1 + area) - area**2
    )
    return math.sqrt(max(area * (1 - area) + spread, 0) / (positives * negatives))


def _groups(outcome: Evaluation, lists: Ints) -> dict[str, dict[str, float | None]]:
    holdout = outcome.holdout
    weights = np.broadcast_to(position_weights(lists.shape[1]), lists.shape)
    weighted = np.bincount(lists[lists >= 0], weights[lists >= 0], len(holdout.catalogue))

    def shares(sums: Floats) -> Floats:
        return ratio(sums, float(sums.sum()))

    pairs = holdout.catalogue.by_group(holdout.relevant.demand)
    columns = {
        "pairs": pairs,
        "recall": outcome.group_recall,
        "exposure": outcome.exposure,
        "weighted_exposure": shares(holdout.catalogue.by_group(weighted)),
        "demand": shares(pairs),
        "catalogue": shares(holdout.catalogue.by_group(holdout.catalogue.on_sale)),
        "negative_score": outcome.cells.means()[:, 0],
        "positive_score": outcome.cells.means()[:, 1],
    }
    return {
        name: {key: defined(column[group]) for key, column in columns.items()}
        for group, name in enumerate(holdout.catalogue.group_names)
    }
