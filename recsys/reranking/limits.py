"""An arm's figures beside the limits of its budget."""

import math

from recsys.metrics.evaluation import Evaluation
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
        "max_auc_loss": Limit(value=auc_loss, bound=MAX_AUC_LOSS, at_least=False),
        "min_parity": Limit(
            value=arm.parity, error=arm.parity_error or 0, bound=budget.min_parity, at_least=True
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
