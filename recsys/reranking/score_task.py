"""The task behind the fair arm: heads on the backbone's score and the item's group.

A score and a group keep their meaning when the backbone trains on, where a direction in embedding space
would not. So heads fitted on edges that the backbone has not seen still hold once it has seen them.
"""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.arrays import Floats
from recsys.fairness.network import Network
from recsys.fairness.search import Trial
from recsys.fairness.task import Batch, Plan, Task
from recsys.metrics.holdout import Holdout
from recsys.release.budget import Budget
from recsys.reranking.calibration import Dials, Shortlists
from recsys.reranking.objective import Objective
from recsys.retrieval.scorer import Scorer

STAGE_ONE = Plan(steps=80, rate=0.15, batch_size=1024)
STAGE_TWO = Plan(steps=40, rate=0.1, batch_size=4096)


class ItemHead(nn.Linear):
    """h_a: reads z's last columns, which depend on the item alone, so that z_a folds into a bias."""

    def forward(self, z: Tensor) -> Tensor:
        return super().forward(z[:, -self.in_features :])


class ScoreTask:
    """The core's task and its evaluator. A model is an array of dials."""

    def __init__(self, baseline: Scorer, holdout: Holdout, budget: Budget) -> None:
        self.holdout = holdout
        self.shortlists = Shortlists.of(baseline, holdout)
        self.dials = Dials(self.shortlists)
        self.unchanged: Floats = np.zeros(self.dials.size)
        self._judge = Objective(self.shortlists.outcome(self.dials.tilt(self.unchanged)), budget)

    def under(self, budget: Budget) -> Self:
        """The same, judged by another budget."""
        other = copy.copy(self)
        other._judge = Objective(self._judge.baseline, budget)
        return other

    def task(self) -> Task:
        pairs, scores, n_groups = self.holdout.pairs, self.shortlists.pair_scores, self.holdout.n_groups
        group = torch.tensor(self.holdout.catalogue.group[pairs.item], dtype=torch.long)
        x = self._inputs(torch.tensor((scores - scores.mean()) / self.dials.unit), group)

        def network() -> Network:
            h_y, h_a = nn.Linear(n_groups + 1, 1), ItemHead(n_groups, n_groups)
            for head in (h_y, h_a):
                nn.init.eye_(head.weight)
            made = Network(nn.Identity(), h_y, h_a, width_y=1, width_a=n_groups, n_groups=n_groups)
            for classifier in (made.g, made.g_y, made.g_a):
                nn.init.eye_(classifier.weight)
            return made

        return Task(
            Batch(x, torch.tensor(pairs.label).float(), group), n_groups, network, STAGE_ONE, STAGE_TWO
        )

    def _inputs(self, score: Tensor, group: Tensor) -> Tensor:
        """z: the score, then a column for each group, all zero for an unknown item."""
        return torch.cat([score[:, None], F.one_hot(group + 1, self.holdout.n_groups + 1)[:, 1:]], dim=1)

    @torch.no_grad()
    def fold(self, network: Network) -> Floats:
        """The logit is a·score + b_group, which orders items as score + b_group / a does."""
        groups = torch.arange(self.holdout.n_groups)
        at_zero, at_one = (network(self._inputs(torch.full((len(groups),), s), groups)) for s in (0.0, 1.0))
        slope = float((at_one - at_zero).mean())
        # Heads that found no use for the score say nothing about how to weigh a group against it.
        return (
            self.dials.of_offsets(at_zero.numpy() / slope * self.dials.unit) if slope > 0 else self.unchanged
        )

    def judge(self, model: Floats) -> Trial:
        return self._judge.trial(self.shortlists.outcome(self.dials.tilt(model)))

    def coefficients(self, model: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        return model, lambda values: values
