"""The arms on held-out events, measured before the backbone trains on those events too.

Half of the held-out users, picked by a hash of their ids, fit each arm's calibration. The other half never
do, on any night, so they can say whether the budget is met.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.ids import IdMap
from recsys.metrics.evaluation import Evaluation, mean_error, ratio, suppliers_served
from recsys.metrics.holdout import Holdout
from recsys.metrics.summary import arm_metrics
from recsys.release.budget import Budget
from recsys.release.findings import Findings, Limit
from recsys.release.gate import Comparison
from recsys.release.model import Arm
from recsys.reranking.arm import MIN_USERS, ArmFit, build_arm, can_compare, fit_arm
from recsys.reranking.calibration import GroupCalibration
from recsys.reranking.limits import held_out_limits
from recsys.reranking.market import Market
from recsys.reranking.trim import Anchor
from recsys.retrieval.scorer import Scorer

MIN_SERVED = 0.95
"""The floors count as met if this share of suppliers has theirs. A few small ones have items that nobody
wants."""


@dataclass(frozen=True)
class Measured:
    evaluation: Evaluation
    metrics: dict[str, Any]

    @classmethod
    def of(cls, scorer: Scorer, holdout: Holdout) -> Self | None:
        """None for a log too small to hold anything out."""
        if not len(holdout.relevant):
            return None
        evaluation, lists = scorer.measure(holdout)
        return cls(evaluation, arm_metrics(evaluation, lists))


@dataclass(frozen=True)
class ValidatedArm:
    fit: ArmFit
    exposure: Floats | None
    """The groups' shares that were validated, for the shipped model to keep. None without a calibration."""
    measured: Measured | None
    fitting: Bools
    """For each relevant pair, whether it fitted the calibration."""
    scorer: Scorer


def fitting_half(holdout: Holdout, users: IdMap) -> Bools:
    """For each relevant pair, whether its user is one of those who fit the calibration."""
    chosen = np.array([crc32(users[user].encode()) >> 16 & 1 for user in holdout.users.tolist()], bool)
    return chosen[holdout.row]


def validate_arm(
    baseline: Scorer,
    market: Market,
    holdout: Holdout,
    fitting: Bools,
    budget: Budget,
    seed: int,
    previous: Anchor | None = None,
) -> ValidatedArm:
    fit = fit_arm(baseline, market, holdout.where(fitting), budget, seed, previous)
    arm = build_arm(baseline, market, fit, seed, ships=False)
    exposure = arm.exposure if budget.is_calibrated and fit.steps else None
    return ValidatedArm(fit, exposure, Measured.of(arm.scorer, holdout), fitting, arm.scorer)


def findings_of(
    arm: ValidatedArm, baseline: Measured | None, shipped: Arm, market: Market, floors_since: float
) -> Findings:
    fit, budget = arm.fit, arm.fit.budget
    found = Findings(
        strength=fit.strength,
        erased_share=fit.heads.erased_share * GroupCalibration.of(fit.params).heads,
        calibration_params=fit.params.tolist(),
        floor_part=fit.floor_part,
        floors_since=floors_since,
        steps={step: step_metrics(evaluation, budget) for step, evaluation in fit.steps.items()},
    )
    if (
        baseline is None
        or arm.measured is None
        or not can_compare(baseline.evaluation.holdout.where(~arm.fitting))
    ):
        return found
    max_gap = budget.gap_allowed(baseline.evaluation.cells.gap(budget.criterion) or 0)
    after, before = (one.evaluation.where(~arm.fitting) for one in (arm.measured, baseline))
    limits = held_out_limits(after, before, budget, max_gap)
    share, slots = budget.min_supplier_share, shipped.supplier_slots
    if (
        share
        and slots is not None
        and (served := suppliers_served(slots, market.supplier_demand, share)) is not None
    ):
        limits["min_supplier_share"] = Limit(value=served, bound=MIN_SERVED, at_least=True)
    statuses = {limit.status for limit in limits.values()}
    return found.model_copy(
        update={
            "budget_met": False if "missed" in statuses else statuses == {"met"} or None,
            "limits": limits,
            "judged_users": len(after.holdout.users),
            "max_gap": max_gap,
            "max_delta_eo": max_gap if budget.criterion == "eo" else None,
        }
    )


def step_metrics(evaluation: Evaluation, budget: Budget) -> dict[str, float | None]:
    return {
        "recall": evaluation.recall,
        "auc": evaluation.auc,
        "gap": evaluation.cells.gap(budget.criterion),
        "parity": evaluation.parity,
        "suppliers_shown": evaluation.suppliers_shown,
    }


def compare(
    arms: Mapping[str, Measured], name: str, rival: Scorer, seen: Bools | None = None
) -> list[Comparison]:
    """For the gate. `seen` marks the relevant pairs that the rival trained on, which do not count."""
    holdout = next(iter(arms.values())).evaluation.holdout
    counted = np.ones(len(holdout.relevant), bool) if seen is None else ~seen
    pairs = np.bincount(holdout.row, counted)
    if np.count_nonzero(pairs) < MIN_USERS:
        return []

    def recalls(evaluation: Evaluation) -> Floats:
        return ratio(np.bincount(holdout.row, evaluation.found & counted), pairs)[pairs > 0]

    theirs = recalls(rival.measure(holdout)[0])
    ours = {arm: recalls(measured.evaluation) for arm, measured in arms.items()}
    return [
        Comparison(arm, name, float(own.mean()), float(theirs.mean()), mean_error(own - theirs))
        for arm, own in ours.items()
    ]
