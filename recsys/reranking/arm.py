"""Fitting the fair arm on held-out events, and keeping the evidence for the report."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsys.arrays import Floats
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.fairness.frontier import steps
from recsys.fairness.loop import Curve
from recsys.fairness.methods.fair_cda import FairCda
from recsys.fairness.search import Candidate, scan
from recsys.metrics.holdout import Holdout
from recsys.release.budget import Budget
from recsys.reranking.calibration import GroupCalibration, Shortlists, log_popularity
from recsys.reranking.score_task import ScoreTask
from recsys.retrieval.scorer import Scorer

_PIVOT = 0.4
"""The quantile of the pairs' scores about which a stretch changes the two terms of Δ_EO least."""


@dataclass(frozen=True)
class FairFit:
    tilt: GroupCalibration
    chosen: Candidate[Floats]
    steps: dict[str, Candidate[Floats]]
    """The best model after each step of the method."""
    candidates: list[Candidate[Floats]]
    curves: dict[str, Curve]

    def apply(self, baseline: Scorer, catalogue: Catalogue, edges: Interactions) -> Scorer:
        """The fair arm of a backbone that was trained on `edges`."""
        return baseline.moved(*self.tilt.per_item(catalogue.group, log_popularity(catalogue, edges.demand)))

    def holding(self, exposure: Floats, baseline: Scorer, holdout: Holdout) -> Self:
        """For a backbone that has trained on, the tilt that gives the groups their validated exposure.

        When time decides the split, the newest events change what is trending, and so whose items lead.
        Recall cannot be measured again, but exposure needs no labels, and parity follows it. Scores are
        stretched about a low one, which moves the lists and leaves the mass of scores nearly as it was.
        """
        shortlists, n_groups = Shortlists.of(baseline, holdout), holdout.n_groups
        plain = shortlists.outcome(GroupCalibration.none(n_groups)).exposure
        # The largest suppliers never get more than the baseline now gives them.
        wanted = exposure if exposure[0] < plain[0] else plain
        pivot, log_factor = (
            float(np.quantile(shortlists.outcome(self.tilt).scores, _PIVOT)),
            np.zeros(n_groups),
        )
        for step in 0.1 * 0.8 ** np.arange(20):
            shares = shortlists.outcome(self.tilt.stretched(np.exp(log_factor), pivot)).exposure
            log_factor += step * np.nan_to_num(np.sign(wanted - shares))
            log_factor -= log_factor @ np.nan_to_num(wanted)
        return replace(self, tilt=self.tilt.stretched(np.exp(log_factor), pivot))

    def summary(self, catalogue: Catalogue) -> dict[str, Any]:
        columns = vars(self.tilt)
        return {
            "strength": self.chosen.strength,
            "adjusted": self.chosen.adjusted,
            "candidates": len(self.candidates),
            "calibration": {
                name: {key: float(column[group]) for key, column in columns.items()}
                for group, name in enumerate(catalogue.group_names)
            },
            "steps": {step: candidate.trial.figures for step, candidate in self.steps.items()},
        }


def can_compare(holdout: Holdout) -> bool:
    """Whether at least two groups have held-out positives, and some user has a negative."""
    return (
        int(np.count_nonzero(holdout.catalogue.by_group(holdout.relevant.demand))) > 1
        and not holdout.pairs.label.all()
    )


def fit_fair_arm(baseline: Scorer, holdout: Holdout, budget: Budget, seed: int) -> FairFit:
    adapter = ScoreTask(baseline, holdout, budget)
    method = FairCda(adapter.task(), budget.criterion, seed)
    if budget.strength is None:
        best, candidates = steps(method, adapter, adapter.unchanged)
        curves = best["erasure, augmentation"].curves
    else:
        candidates = scan(method, adapter, [budget.strength])
        untouched = Candidate(adapter.unchanged, adapter.judge(adapter.unchanged))
        best, curves = {"baseline": untouched, "erasure, augmentation": candidates[0]}, candidates[0].curves
    *_, chosen = best.values()
    return FairFit(adapter.dials.tilt(chosen.model), chosen, best, candidates, curves)
