"""Both arms on held-out events, measured before the backbone trains on those events too."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from recsys.arrays import Bools, Floats
from recsys.data.interactions import Interactions
from recsys.metrics.evaluation import Evaluation, mean_error, ratio
from recsys.metrics.holdout import Holdout
from recsys.metrics.summary import arm_metrics
from recsys.progress import log, stage
from recsys.release.budget import Budget
from recsys.release.findings import Findings
from recsys.release.gate import Comparison
from recsys.release.model import BASELINE, FAIR
from recsys.reranking.arm import FairFit, can_compare, fit_fair_arm
from recsys.reranking.objective import Objective
from recsys.reranking.popular import popular_scores
from recsys.retrieval.scorer import Scorer

_MIN_USERS = 30
"""With fewer, a standard error says too little for the gate to act on."""


@dataclass(frozen=True)
class Evidence:
    """Empty for a log too small to hold anything out."""

    outcomes: dict[str, Evaluation] = field(default_factory=dict)
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    fit: FairFit | None = None
    fairness: Findings = field(default_factory=Findings)

    def carried_to(self, baseline: Scorer, edges: Interactions) -> Self:
        """With the fair arm refitted to a backbone that has also trained on the newest events."""
        if not (self.fit and self.fairness.changed):
            return self
        fair = self.outcomes[FAIR]
        fit = self.fit.holding(fair.exposure, baseline, replace(fair.holdout, known=edges))
        return replace(
            self, fit=fit, fairness=self.fairness.model_copy(update=fit.summary(fair.holdout.catalogue))
        )

    def against_popularity(self) -> list[Comparison]:
        known = self.outcomes[BASELINE].holdout.known
        popularity = Scorer.constant(popular_scores(known.demand), known.n_users)
        return self._against("popularity", popularity, list(self.outcomes))

    def against_live(self, live: Scorer, seen: Bools) -> list[Comparison]:
        """`seen` marks the relevant pairs that the live model trained on, which do not count."""
        return self._against("the live release", live, [BASELINE], seen)

    def _against(
        self, name: str, rival: Scorer, arms: list[str], seen: Bools | None = None
    ) -> list[Comparison]:
        holdout = self.outcomes[BASELINE].holdout
        counted = np.ones(len(holdout.relevant), bool) if seen is None else ~seen
        pairs = np.bincount(holdout.row, counted)
        if np.count_nonzero(pairs) < _MIN_USERS:
            return []

        def recalls(outcome: Evaluation) -> Floats:
            return ratio(np.bincount(holdout.row, outcome.found & counted), pairs)[pairs > 0]

        theirs, ours = recalls(rival.measure(holdout)[0]), {arm: recalls(self.outcomes[arm]) for arm in arms}
        return [
            Comparison(arm, name, float(own.mean()), float(theirs.mean()), mean_error(own - theirs))
            for arm, own in ours.items()
        ]


def examine(baseline: Scorer, holdout: Holdout, budget: Budget | None, seed: int) -> Evidence:
    """Measure the baseline and, given a budget, fit and measure the fair arm."""
    fit = None
    if budget and can_compare(holdout):
        with stage("Fitted the fair arm"):
            fit = fit_fair_arm(baseline, holdout, budget, seed)
    elif budget:
        log.warning("Too few events to compare the groups, so the fair arm ranks as the baseline does.")
    if not len(holdout.relevant):
        return Evidence()
    measured = {BASELINE: baseline.measure(holdout)}
    if budget:
        fair = fit.apply(baseline, holdout.catalogue, holdout.known) if fit else baseline
        measured[FAIR] = fair.measure(holdout)
    outcomes = {arm: outcome for arm, (outcome, _) in measured.items()}
    metrics = {arm: arm_metrics(*pair) for arm, pair in measured.items()}
    return Evidence(outcomes, metrics, fit, _standing(outcomes, budget, fit) if budget else Findings())


def _standing(outcomes: dict[str, Evaluation], budget: Budget, fit: FairFit | None) -> Findings:
    """The fair arm against the budget as the user stated it, with no allowance for noise."""
    if fit is None:
        return Findings()
    baseline, fair = outcomes[BASELINE], outcomes[FAIR]
    judge = Objective(baseline, budget, noise=0)
    change, error = fair.recall_change(baseline)
    return Findings(
        budget_met=judge.trial(fair).met,
        max_gap=judge.max_gap,
        max_delta_eo=judge.max_gap if budget.criterion == "eo" else None,
        recall_change=change,
        recall_change_error=error,
        changed=bool(fit.chosen.model.any()),
        **fit.summary(baseline.holdout.catalogue),
    )
