"""How an outcome stands against the budget."""

import numpy as np

from recsys.arrays import Floats
from recsys.fairness.search import Trial
from recsys.metrics.evaluation import Evaluation, ratio
from recsys.release.budget import Budget

MAX_AUC_LOSS = 0.01
"""Noise shrinks a gap too, and shows as a lower AUC."""

NOISE = 1.5
"""The standard errors by which a search stays inside each limit, so that it holds on new events."""

_PRICE = 0.3
_EXPOSURE_SCALE = 0.1


class Objective:
    def __init__(self, baseline: Evaluation, budget: Budget, noise: float = NOISE) -> None:
        self.baseline, self.budget, self.noise = baseline, budget, noise
        cells, criterion = baseline.cells, budget.criterion
        self.max_gap = budget.gap_allowed(cells.gap(criterion) or 0)
        self._gap = self._inside(self.max_gap, cells.gap(criterion) or 0, cells.gap_error(criterion) or 0)
        self._parity_error = (baseline.parity_error or 0) / (baseline.parity or 1)
        self._parity = self._least_ratios()
        # Shortfalls are weighed against the room that each limit leaves, so the stricter one comes first.
        self._parity_scale = min(max(1 - budget.min_parity, 0.02), 0.15)

    def _least_ratios(self) -> Floats:
        """[a, b]: the least recall_a / recall_b.

        Recommenders lean toward large suppliers, so a later group that is not behind on validation may
        only have been lucky. It gets the whole allowance for noise, even where the baseline looks fair.
        """
        parity = 1 if self.baseline.parity is None else self.baseline.parity
        error, room = self._parity_error, 1 - self.budget.min_parity
        later = np.tri(self.baseline.holdout.n_groups, dtype=bool)
        return 1 - np.where(later, self._inside(room, np.inf, error), self._inside(room, 1 - parity, error))

    def _inside(self, limit: float, baseline: float, error: float) -> float:
        """A limit on unfairness, tightened for noise.

        By at most half the limit, or a small log could meet no budget; and by at most half the baseline's
        excess, so that a baseline that is fair, or nearly so, is not chased around by noise.
        """
        return limit - min(self.noise * error, limit / 2, max(baseline - limit, 0) / 2)

    def trial(self, outcome: Evaluation) -> Trial:
        budget, baseline = self.budget, self.baseline
        change, error = (value / (baseline.recall or 1) for value in outcome.recall_change(baseline))
        loss = min(self.noise * error, budget.max_recall_loss / 2) - change
        auc_loss = (baseline.auc or 0) - (outcome.auc or 0)
        gap = outcome.cells.gap(budget.criterion)
        unfairness = min((gap or 0) / self.max_gap, 1) + min(
            (1 - (outcome.parity or 0)) / self._parity_scale, 1
        )
        prices = self._narrowing(outcome) + self._underexposure(outcome)
        return Trial(
            # A gain earns nothing: what only adds accuracy belongs in both arms, and is mostly luck.
            # The error grows with the lists that change, so where recall differs by noise alone, the
            # smaller change wins, and then the fairer model.
            merit=1 + min(change, 0) - error * (1.5 + unfairness / 2) - prices,
            fairness=np.concatenate(
                [
                    self._parity_slacks(outcome),
                    (self._gap - outcome.cells.signed_sums(budget.criterion)) / self.max_gap,
                    self._exposure_slacks(outcome),
                ]
            ),
            caps=np.array(
                [1 - loss / budget.max_recall_loss, 1 - (1 + self.noise / 6) * auc_loss / MAX_AUC_LOSS]
            ),
            figures={
                "recall": outcome.recall,
                "gap": gap,
                "parity": outcome.parity,
            },
        )

    def _parity_slacks(self, outcome: Evaluation) -> Floats:
        """recall_a ≥ parity·recall_b for every two groups, both ways: an overshoot wrongs the majority."""
        recall = outcome.group_recall
        slacks: Floats = (recall[:, None] - self._parity * recall) / max(np.nan_to_num(recall).max(), 1e-9)
        return slacks[~np.eye(len(recall), dtype=bool)] / self._parity_scale

    def _exposure_slacks(self, outcome: Evaluation) -> Floats:
        if not (floor := self.budget.min_exposure):
            return np.empty(0)
        # Slots of one user move together, so users are the sample.
        error = np.sqrt(floor * (1 - floor) / len(outcome.holdout.users))
        return (outcome.exposure - float(floor + self.noise * error)) / _EXPOSURE_SCALE

    def _narrowing(self, outcome: Evaluation) -> float:
        """A price on showing fewer suppliers: parity is easily bought with a few of the minority's hits."""
        slots = self.baseline.slots
        moved = np.abs(outcome.slots - slots).sum() / slots.sum()
        # The count is noisy, so a model that moves the lists should add a few.
        shortfall = 1 + min(moved / 2, 0.05) - outcome.suppliers_shown / max(self.baseline.suppliers_shown, 1)
        return _PRICE * max(float(shortfall), 0)

    def _underexposure(self, outcome: Evaluation) -> float:
        """Where too few users are held out to pin parity down, a price on slots that lag behind demand.

        Parity rests on a few hundred hits, and exposure on every slot. A later group that has parity from
        far fewer slots than its demand has more likely been lucky than better served.
        """
        least, holdout = self.budget.min_parity, outcome.holdout
        if self.noise * self._parity_error <= (1 - least) / 2:
            return 0.0
        served = ratio(outcome.exposure, holdout.catalogue.by_group(holdout.relevant.demand))
        behind = least - ratio(served[1:], float(served[0]))
        return _PRICE * float(np.nan_to_num(behind).max(initial=0))
