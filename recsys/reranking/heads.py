"""Fair-CDA's heads on the backbone's item vectors. They read no held-out event.

With v an item's vector and bias, and u a user's vector followed by 1:

1. Disentangle. Stage 1 of the paper trains a group head on v and the item's stated group. It gives t, the
   item's chance of being in each group, centred on demand.
2. Erase. v = (v − t·C) + t·C, where C makes the first part uncorrelated with the group. So u·C is how far
   this user's scores lean toward each group.
3. Augment and impute. Stage 2 pushes t toward the other group, and learns the weight w in
   score = u·(v − t·C) + w·t·(u·C). At strength 1 the pushed groups coincide, and w falls to about the
   tenth that the imputed labels keep.

The result is v − (1 − w)·t·C, which is an item vector and a bias again.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.fairness.erasure import erasure
from recsys.fairness.loop import Curve
from recsys.fairness.losses import GAMMA
from recsys.fairness.methods.fair_cda import FairCda
from recsys.fairness.network import Network
from recsys.fairness.task import Batch, Plan, Task
from recsys.metrics.holdout import Pairs
from recsys.reranking.market import Market
from recsys.retrieval.scorer import Scorer

TRAINING_EVENTS = 16_384
"""The heads have few weights, so a sample of the log trains them as well as all of it."""
STAGE_ONE = Plan(steps=25, rate=0.4, batch_size=512)
STAGE_TWO = Plan(steps=40, rate=0.15, batch_size=8192)
CONFIDENCE = 1.5
"""The logit of a score one standard deviation above the mean. It is fixed, because the backbone scores its
own training events so well that a classifier free to be certain would learn nothing from their labels."""
VECTOR_LENGTH = 0.1
"""The mean length of v as the group head reads it, beside 1 for the stated group. A head that guessed the
group from v alone would also move items within a group, which cost 3 to 8% of recall on the benchmark."""


@dataclass(frozen=True)
class Heads:
    group_chances: Floats
    """[items, groups]. Zero for an item without a group, which does not move."""
    erased_share: float
    """1 − w."""
    curves: dict[str, Curve]

    @classmethod
    def none(cls, catalogue: Catalogue) -> Self:
        return cls(np.zeros((len(catalogue), len(catalogue.group_names)), np.float32), 0, {})

    def erasure(self, baseline: Scorer, market: Market) -> "Erasure":
        """C has a closed form, so the heads also fit a backbone that has trained on since."""
        return Erasure.of(self.group_chances, baseline, market).scaled(self.erased_share)


@dataclass(frozen=True)
class Erasure:
    """The change −t·C to each item's vector and bias."""

    t: Floats
    """[items, groups]."""
    lean: Floats
    """C: [groups, width + 1]."""
    centre: Floats
    """The mean chances that t is centred on."""

    @classmethod
    def of(cls, chances: Floats, baseline: Scorer, market: Market) -> Self:
        catalogue, demand = market.catalogue, market.demand
        grouped = (catalogue.group >= 0)[:, None]
        weight = demand[:, None] * grouped / (float(demand @ grouped[:, 0]) or 1)
        stated = catalogue.group[:, None] == np.arange(chances.shape[1])
        centre = (weight * chances).sum(axis=0)
        t, r = (chances - centre) * grouped, len(weight) * weight * (stated - (weight * stated).sum(axis=0))
        vectors = np.column_stack([baseline.items, baseline.bias])
        lean = erasure(*map(torch.from_numpy, (vectors, t, r))).numpy()
        return cls(t.astype(np.float32), lean, centre)

    def scaled(self, share: float) -> Self:
        return replace(self, lean=self.lean * np.float32(share))

    def apply(self, baseline: Scorer) -> Scorer:
        change = self.t @ self.lean
        return replace(baseline, items=baseline.items - change[:, :-1], bias=baseline.bias - change[:, -1])

    def user_leans(self, baseline: Scorer) -> Floats:
        """u·C: [users, groups]."""
        return baseline.users @ self.lean[:, :-1].T + self.lean[:, -1]

    def of_groups(self, group: Ints) -> Floats:
        """[len(group), width + 1]: the change for items that the group head has never seen."""
        t = ((group[:, None] == np.arange(len(self.centre))) - self.centre) * (group >= 0)[:, None]
        change: Floats = (-t @ self.lean).astype(np.float32)
        return change


def training_pairs(known: Interactions, catalogue: Catalogue, size: int, seed: int) -> Batch:
    """Up to `size` of the log's positives, each with a negative. x is (user, item)."""
    rng, positives = np.random.default_rng(seed), known.positives()
    sample = positives.where(rng.random(len(positives)) < size / max(len(positives), 1))
    pairs = Pairs.with_negatives(sample, known, np.flatnonzero(catalogue.on_sale), rng)
    x = torch.tensor(np.column_stack([pairs.user, pairs.item]), dtype=torch.long)
    return Batch(x, torch.tensor(pairs.label).float(), torch.tensor(catalogue.group[pairs.item]).long())


def train_heads(
    baseline: Scorer,
    market: Market,
    *,
    strength: float,
    seed: int,
    gamma: float = GAMMA,
) -> Heads:
    """`gamma` is the weight of the true label in stage 2. At 1 nothing is imputed."""
    method = _VectorFairCda(baseline, market, seed)
    method.gamma = gamma
    trained = method.train(strength)
    # While the pushed groups stay apart, g makes up for the push with a weight above 1. That is no erasure.
    return Heads(method.group_chances, max(1 - trained.network.g.weight.item(), 0), trained.curves)


class _PairFeatures(nn.Module):
    """h(x) = [score, stated group, v], for x = [score, user, item]."""

    def __init__(self, item_features: Tensor) -> None:
        super().__init__()
        self.item_features = item_features

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x[:, :1], self.item_features[x[:, 2].long()]], dim=1)


class Columns(nn.Linear):
    """A linear head on some of z's columns."""

    def __init__(self, first: int, last: int, width: int) -> None:
        super().__init__(last - first, width)
        self.columns = slice(first, last)

    def forward(self, z: Tensor) -> Tensor:
        return super().forward(z[:, self.columns])


class _LeanClassifier(nn.Linear):
    """g([erased score, u·C, t]) = CONFIDENCE·(erased score + w·t·(u·C)) + b. It starts as the baseline."""

    def __init__(self) -> None:
        super().__init__(1, 1)
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        leans, t = features[:, 1:].chunk(2, dim=1)
        return CONFIDENCE * (features[:, :1] + super().forward((leans * t).sum(dim=1, keepdim=True)))


class _VectorFairCda(FairCda):
    """The core's method, with the erasure done on the item's vector before the user's multiplies it."""

    def __init__(self, baseline: Scorer, market: Market, seed: int) -> None:
        self._baseline, self._market, catalogue = baseline, market, market.catalogue
        n_groups, rows = (
            len(catalogue.group_names),
            training_pairs(market.known, catalogue, TRAINING_EVENTS, seed),
        )
        self._users, self._items = rows.x.numpy().T
        scores = baseline.scores(self._users, self._items)
        self._unit = float(scores.std()) or 1.0
        self._scores = torch.from_numpy((scores - scores.mean()) / self._unit)
        vectors = torch.tensor(baseline.items)
        vectors *= VECTOR_LENGTH / vectors[self._items].norm(dim=1).mean().clamp(min=1e-12)
        stated = F.one_hot(torch.tensor(catalogue.group).long() + 1, n_groups + 1)[:, 1:]
        self._item_features = torch.cat([stated, vectors], dim=1)
        x = torch.column_stack([self._scores, rows.x.float()])
        super().__init__(Task(rows._replace(x=x), n_groups, self._network, STAGE_ONE, STAGE_TWO), "eo", seed)

    def _network(self) -> Network:
        """It starts from the baseline's ranking and the stated groups."""
        n_groups, width = self.task.n_groups, self._item_features.shape[1]
        h_y, h_a = Columns(0, 1 + n_groups, 1), Columns(1, 1 + width, n_groups)
        network = Network(
            _PairFeatures(self._item_features), h_y, h_a, width_y=1, width_a=n_groups, n_groups=n_groups
        )
        for layer in (h_y, h_a, network.g, network.g_y, network.g_a):
            nn.init.eye_(layer.weight)
        return network

    @torch.no_grad()
    def erase(self, network: Network) -> tuple[Network, Tensor, Tensor]:
        n_groups = self.task.n_groups
        z_a = network.h_a(F.pad(self._item_features, (1, 0)))
        self.group_chances = network.group_chances(z_a).numpy() * (self._market.catalogue.group >= 0)[:, None]
        found = Erasure.of(self.group_chances, self._baseline, self._market)
        leans = torch.from_numpy(found.user_leans(self._baseline)[self._users] / self._unit)
        # Centred between the groups, where the pushed rows meet. Any other centre leaves a constant for each
        # user in t·(u·C), which predicts labels and changes no list.
        t = (
            torch.from_numpy(self.group_chances[self._items] - 1 / n_groups)
            * (self.task.rows.group >= 0)[:, None]
        )
        z_y = torch.column_stack([self._scores - (leans * t).sum(dim=1), leans])

        erased = Network(*[nn.Identity()] * 3, width_y=1 + n_groups, width_a=n_groups, n_groups=n_groups)
        erased.g = _LeanClassifier()
        nn.init.eye_(erased.g_a.weight)
        nn.init.zeros_(erased.g_a.bias)
        return erased, z_y, t
