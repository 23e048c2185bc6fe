"""Fair-CDA as published, on a ranking model: both stages train the item vectors, and nothing is erased.

The trainer core's other methods that train an encoder run on the same task, for the frontier.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from recsys.arrays import Floats
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.fairness.network import Network, classify
from recsys.fairness.search import Trial
from recsys.fairness.task import Plan, Task
from recsys.metrics.holdout import Holdout
from recsys.release.budget import Budget
from recsys.reranking.heads import Columns, training_pairs
from recsys.reranking.limits import held_out_limits
from recsys.retrieval.scorer import Scorer

TRAINING_EVENTS = 1_000_000


@dataclass(frozen=True)
class PaperConfig:
    """The defaults did best in `python -m benchmarks.paper`, on validation."""

    steps: int = 160
    """Of both stages together."""
    rate: float = 0.001
    head_width: int = 32
    item_pace: float = 0.3
    """The item vectors' learning rate, relative to the heads'."""


class PairEncoder(nn.Module):
    """h(user, item) = [(u − ū) ⊙ v, bias, v], scaled so that the baseline's score is a logit of spread 2.

    ū is the mean user. Its part of the score, ū·v, holds most of the lean toward a group. Taken out of the
    product, it has to pass through v, which is where the group head and the orthogonality term act.
    """

    def __init__(self, baseline: Scorer, score_spread: float, pace: float) -> None:
        super().__init__()
        self.item_spread, self.to_logit, self.pace = (
            float(baseline.items.std()) or 1.0,
            2 / score_spread,
            pace,
        )
        users = torch.tensor(baseline.users) * (self.to_logit * self.item_spread)
        self.mean_user = users.mean(dim=0)
        self.users = users - self.mean_user
        self.start = torch.tensor(baseline.items) / self.item_spread
        self.bias = torch.tensor(baseline.bias)[:, None] * self.to_logit
        self.change = nn.Parameter(torch.zeros_like(self.start))

    def items(self, index: Tensor) -> Tensor:
        return self.start[index] + self.pace * self.change.index_select(0, index)

    def forward(self, pairs: Tensor) -> Tensor:
        items = self.items(pairs[:, 1])
        parts = self.users[pairs[:, 0]] * items, self.bias[pairs[:, 1]], items / math.sqrt(items.shape[1])
        return torch.cat(parts, dim=1)


def paper_task(
    baseline: Scorer, known: Interactions, catalogue: Catalogue, seed: int, config: PaperConfig | None = None
) -> Task:
    config, width, n_groups = config or PaperConfig(), baseline.items.shape[1], len(catalogue.group_names)
    rows = training_pairs(known, catalogue, TRAINING_EVENTS, seed)
    scores = baseline.scores(*rows.x[:: 1 + len(rows.x) // 20_000].numpy().T)

    def network() -> Network:
        h, size = PairEncoder(baseline, float(scores.std()) or 1.0, config.item_pace), config.head_width
        # The group is the item's, so z_a reads the item alone.
        h_y, h_a = nn.Linear(2 * width + 1, size), Columns(width + 1, 2 * width + 1, size)
        made = Network(h, h_y, h_a, width_y=size, width_a=size, n_groups=n_groups)
        # Training starts from the baseline's own ranking: g reads z_y's first column, the score.
        with torch.no_grad():
            h_y.weight[0] = torch.cat([torch.ones(width + 1), h.mean_user * math.sqrt(width)])
            h_y.bias[0] = -h.to_logit * float(scores.mean())
        for classifier in (made.g, made.g_y):
            nn.init.eye_(classifier.weight)
        return made

    first, second = (Plan(round(part * config.steps), config.rate, batch_size=2048) for part in (0.6, 0.4))
    return Task(rows, n_groups, network, first, second)


@torch.no_grad()
def fold(network: Network, baseline: Scorer) -> Scorer:
    """The logit is w·(u ⊙ v) + a bias that is linear in the item. The users keep the baseline's vectors."""
    encoder, width = network.get_submodule("h"), baseline.items.shape[1]
    if not isinstance(encoder, PairEncoder):
        raise TypeError("the network was made by another task")
    at_axes, at_zero = (
        classify(network.g, *network.split(z))
        for z in (torch.eye(2 * width + 1), torch.zeros(1, 2 * width + 1))
    )
    of_pair, of_bias, of_item = (at_axes - at_zero).split([width, 1, width])
    items = encoder.items(torch.arange(len(encoder.start)))
    of_item = of_item / math.sqrt(width) - of_pair * encoder.mean_user
    bias = (encoder.bias[:, 0] * of_bias + items @ of_item) / encoder.to_logit
    return replace(baseline, items=(items * of_pair * encoder.item_spread).numpy(), bias=bias.numpy())


class PaperEvaluator:
    """For the core's search over strengths. A model is a Scorer."""

    def __init__(self, baseline: Scorer, holdout: Holdout, budget: Budget) -> None:
        self._baseline, self._budget, self._before = baseline, budget, baseline.measure(holdout)[0]

    def fold(self, network: Network) -> Scorer:
        return fold(network, self._baseline)

    def judge(self, model: Scorer) -> Trial:
        before, budget = self._before, self._budget
        max_gap = budget.gap_allowed(before.cells.gap(budget.criterion) or 0)
        after = model.measure(before.holdout)[0]
        slacks = {
            option: math.nan if limit.slack is None else limit.slack / (limit.bound or 1)
            for option, limit in held_out_limits(after, before, budget, max_gap).items()
        }
        caps = np.array([slacks.pop("max_recall_loss"), slacks.pop("max_auc_loss")])
        return Trial(after.recall / (before.recall or 1), np.array(list(slacks.values())), caps)

    def coefficients(self, model: Scorer) -> tuple[Floats, Callable[[Floats], Scorer]]:
        """None: the methods that run on this task do not adjust."""
        return np.empty(0), lambda _: model
