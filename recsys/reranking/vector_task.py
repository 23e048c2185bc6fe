"""The task for methods that train the encoder: the item vectors move, as in the paper. Frontiers use it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from recsys.arrays import Floats
from recsys.fairness.network import Network, classify
from recsys.fairness.search import Trial
from recsys.fairness.task import Batch, Plan, Task
from recsys.metrics.holdout import Holdout, Pairs
from recsys.release.budget import Budget
from recsys.reranking.objective import Objective
from recsys.reranking.score_task import ItemHead
from recsys.retrieval.scorer import Scorer

STAGE_ONE = Plan(steps=100, rate=0.003, batch_size=2048)
STAGE_TWO = Plan(steps=60, rate=0.003, batch_size=2048)
HEAD_WIDTH = 4
ITEM_PACE = 3.0
"""The item vectors' learning rate, relative to the heads'. Faster heads forget how to rank a top 10."""


class PairEncoder(nn.Module):
    """h(user, item) = [u ⊙ v, v], scaled so that the first half sums to a logit of spread 2."""

    users: Tensor
    start: Tensor

    def __init__(self, baseline: Scorer, score_spread: float) -> None:
        super().__init__()
        item_spread = float(baseline.items.std())
        self.register_buffer("users", torch.tensor(baseline.users) * (2 * item_spread / score_spread))
        self.register_buffer("start", torch.tensor(baseline.items) / item_spread)
        self.change = nn.Parameter(torch.zeros_like(self.start))

    def items(self, index: Tensor) -> Tensor:
        return self.start[index] + ITEM_PACE * self.change.index_select(0, index)

    def forward(self, pairs: Tensor) -> Tensor:
        items = self.items(pairs[:, 1])
        return torch.cat([self.users[pairs[:, 0]] * items, items / math.sqrt(items.shape[1])], dim=1)


class VectorTask:
    """The core's task and its evaluator. A model is a Scorer."""

    def __init__(self, baseline: Scorer, holdout: Holdout, budget: Budget) -> None:
        self.baseline, self.holdout = baseline, holdout
        self._judge = Objective(baseline.measure(holdout)[0], budget)

    def task(self, seed: int) -> Task:
        holdout, width = self.holdout, self.baseline.items.shape[1]
        on_sale, rng = np.flatnonzero(holdout.catalogue.on_sale), np.random.default_rng(seed)
        pairs = Pairs.with_negatives(holdout.known.positives(), holdout.known, on_sale, rng)
        scores = self._judge.baseline.scores

        def network() -> Network:
            h, h_y = PairEncoder(self.baseline, float(scores.std())), nn.Linear(2 * width, HEAD_WIDTH)
            made = Network(
                h,
                h_y,
                ItemHead(width, HEAD_WIDTH),
                width_y=HEAD_WIDTH,
                width_a=HEAD_WIDTH,
                n_groups=holdout.n_groups,
            )
            # Training starts from the baseline's own ranking: g reads z_y's first column, the score.
            with torch.no_grad():
                h_y.weight[0] = torch.arange(2 * width) < width
                h_y.bias[0] = -2 * float(scores.mean() / scores.std())
            for classifier in (made.g, made.g_y):
                nn.init.eye_(classifier.weight)
            return made

        x = torch.tensor(np.column_stack([pairs.user, pairs.item]), dtype=torch.long)
        group = torch.tensor(holdout.catalogue.group[pairs.item], dtype=torch.long)
        return Task(
            Batch(x, torch.tensor(pairs.label).float(), group),
            holdout.n_groups,
            network,
            STAGE_ONE,
            STAGE_TWO,
        )

    @torch.no_grad()
    def fold(self, network: Network) -> Scorer:
        """The logit is w·(u ⊙ v) + w'·v + a constant, which is u·(w ⊙ v) and a bias."""
        encoder, width = network.get_submodule("h"), self.baseline.items.shape[1]
        if not isinstance(encoder, PairEncoder):
            raise TypeError("the network was made by another task")
        at_axes, at_zero = (
            classify(network.g, *network.split(z)) for z in (torch.eye(2 * width), torch.zeros(1, 2 * width))
        )
        of_pair, of_item = (at_axes - at_zero).split(width)
        items = encoder.items(torch.arange(len(encoder.start)))
        bias = items @ of_item / math.sqrt(width)
        return replace(
            self.baseline, users=encoder.users.numpy(), items=(items * of_pair).numpy(), bias=bias.numpy()
        )

    def judge(self, model: Scorer) -> Trial:
        return self._judge.trial(model.measure(self.holdout)[0])

    def coefficients(self, model: Scorer) -> tuple[Floats, Callable[[Floats], Scorer]]:
        """None: the methods that run on this task do not adjust."""
        return np.empty(0), lambda _: model
