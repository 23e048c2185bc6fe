"""The paper's audit, on a release.

An attribute classifier reads the group from the baseline's item vectors, and its logits are the sensitive
features z_a. Erasure gives the part of each arm's vectors and bias that goes with z_a, so pushing z_a
moves that part and leaves the rest of an item as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recsys.arrays import Floats, Ints
from recsys.errors import InputError
from recsys.fairness.audit import push
from recsys.fairness.erasure import centred_group, erasure
from recsys.fairness.loop import minimise
from recsys.fairness.losses import group_loss
from recsys.metrics.ranking import TOP
from recsys.release.model import BASELINE, Release
from recsys.retrieval.batch import edges_of
from recsys.retrieval.scorer import Scorer

SAMPLE = 2000
"""Users whose lists are ranked again."""


@dataclass(frozen=True)
class Effect:
    arm: str
    budget: float
    flipped: float
    """The share of the pushed items whose predicted group changes."""
    score_move: float
    """Their mean absolute change of score, over the spread of the scores."""
    before: Ints
    """[users, TOP]: the lists."""
    after: Ints

    @property
    def replaced(self) -> float:
        """The share of listed items that leave their list."""
        stays = (self.before[:, :, None] == self.after[:, None, :]).any(axis=2)
        return float((~stays & (self.before >= 0)).sum() / max((self.before >= 0).sum(), 1))


def audit(
    release: Release, budgets: Sequence[float], users: Ints | None = None, item: int | None = None
) -> list[Effect]:
    """Push every item that has a group, or only `item`, and rank again for `users` or a sample."""
    catalogue, edges = release.catalogue, edges_of(release)
    group = torch.tensor(np.where(release.demand > 0, catalogue.group, -1), dtype=torch.long)
    if len(group[group >= 0].unique()) < 2:
        raise InputError(f"Release {release.id} has fewer than two supplier groups. Retrain with --items.")
    if users is None:
        active = np.flatnonzero(edges.has_positives)
        users = np.random.default_rng(0).permutation(active)[:SAMPLE]
    pushed = group >= 0 if item is None else torch.arange(len(group)) == item
    z_a = _attribute_logits(torch.tensor(release.arms[BASELINE].items), group, len(catalogue.group_names))
    r = centred_group(group, torch.ones(len(group)), z_a.shape[1], "dp")
    effects = []
    for name, arm in release.arms.items():
        table = torch.tensor(np.column_stack([arm.items, arm.bias]))
        sensitive = erasure(table, z_a, r)
        before = _lists(release, table, users)
        vectors = np.column_stack([release.user_vectors[users], np.ones(len(users), np.float32)])
        spread = float((vectors[:200] @ table.numpy().T).std(axis=1).mean()) or 1.0
        for budget in budgets:
            moved = push(nn.Identity(), z_a, group, budget)
            step = moved.step * pushed[:, None]
            move = np.abs(vectors @ sensitive.numpy().T @ step[pushed][:SAMPLE].numpy().T).mean() / spread
            after = _lists(release, table + step @ sensitive, users)
            effects.append(
                Effect(name, budget, float(moved.flipped[pushed].float().mean()), float(move), before, after)
            )
    return effects


def _lists(release: Release, table: Tensor, users: Ints) -> Ints:
    columns: Floats = table.numpy()
    scorer = Scorer(release.user_vectors, columns[:, :-1], columns[:, -1])
    return scorer.top(edges_of(release), TOP, release.catalogue.on_sale, users)[0]


def _attribute_logits(vectors: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """A linear classifier's logits, centred so that no group wins for being the largest."""
    inputs = (vectors - vectors.mean(dim=0)) / vectors.std().clamp(min=1e-12)
    g_a = nn.Linear(inputs.shape[1], n_groups)
    for parameter in g_a.parameters():
        nn.init.zeros_(parameter)
    minimise(
        "attribute classifier",
        g_a.parameters(),
        lambda _: {"group": group_loss(g_a(inputs), group), "ridge": 0.01 * g_a.weight.square().sum()},
        steps=100,
        rate=0.03,
    )
    logits: Tensor = g_a(inputs).detach()
    return logits - logits[group >= 0].mean(dim=0)
