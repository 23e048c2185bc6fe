"""An arm's figures beside the limits of its budget."""

import math

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.metrics.evaluation import Evaluation, mean_error
from recsys.release.budget import MAX_AUC_LOSS, Budget
from recsys.release.findings import Limit


def held_out_limits(
    arm: Evaluation, baseline: Evaluation, budget: Budget, max_gap: float
) -> dict[str, Limit]:
    """By the name of each option. The floors are checked apart, on the lists that ship."""
    change, error = (one / (baseline.recall or 1) for one in arm.recall_change(baseline))
    gap, gap_error = arm.cells.gap(budget.criterion), arm.cells.gap_error(budget.criterion)
    auc_loss = None if arm.auc is None or baseline.auc is None else baseline.auc - arm.auc
    limits = {
        "max_recall_loss": Limit(value=-change, error=error, bound=budget.max_recall_loss, at_least=False),
        "max_auc_loss": Limit(
            value=auc_loss, error=_auc_change_error(arm, baseline), bound=MAX_AUC_LOSS, at_least=False
        ),
        "min_parity": Limit(
            value=arm.parity, error=_parity_error(arm), bound=budget.min_parity, at_least=True
        ),
        "max_gap_share": Limit(value=gap, error=gap_error or 0, bound=max_gap, at_least=False),
    }
    if floor := budget.min_exposure:
        least = float(arm.exposure.min())
        limits["min_exposure"] = Limit(
            value=None if math.isnan(least) else least,
            error=exposure_error(floor, len(arm.holdout.users)),
            bound=floor,
            at_least=True,
        )
    return limits


def exposure_error(share: float, users: int) -> float:
    """The slots of one user move together, so users are the sample."""
    return math.sqrt(share * (1 - share) / users)


def _parity_error(arm: Evaluation) -> float:
    """At least what one more hit would change. A rare group with no hit is not known to have a recall of
    0."""
    if arm.parity is None:
        return 0.0
    pairs = arm.holdout.catalogue.by_group(arm.holdout.relevant.demand)
    return max(arm.parity_error or 0, float(1 / (pairs.min() * arm.group_recall.max())))


def _auc_change_error(arm: Evaluation, baseline: Evaluation) -> float:
    """DeLong's, for two models on the same pairs."""
    label = arm.holdout.pairs.label

    def placements(scores: Floats, own: Bools) -> Floats:
        return np.sort(scores[~own]).searchsorted(scores[own]) / max((~own).sum(), 1)

    return math.hypot(
        *(
            mean_error(placements(arm.scores, own) - placements(baseline.scores, own))
            for own in (label, ~label)
        )
    )
