"""The softmax that ranks a user's hidden items above the items that they do not have."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from recsys.arrays import Floats, Ints
from recsys.models.graph import Matrix

BLOCK = 512
"""Users whose logits are worked on together, while they are still in the cache."""
EXCLUDED = -1e4


def inclusion_chances(degree: Floats, negatives: int) -> Floats:
    """Each item's chance of being among a step's negatives. An item that nobody has is never one."""
    if np.count_nonzero(degree) <= negatives:
        return (degree > 0).astype(np.float32)
    root = np.sqrt(degree)
    chances: Floats = np.minimum(1, negatives * root / root.sum())
    return chances


def unit(vectors: Tensor) -> Tensor:
    """Rows at length 1, with a third of the passes over memory that autograd makes for `normalize`."""
    result: Tensor = _Unit.apply(vectors)  # type: ignore[no-untyped-call]
    return result


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        inverse = 1 / vectors.norm(dim=1, keepdim=True).clamp(min=1e-6)
        units: Tensor = vectors * inverse
        context.save_for_backward(units, inverse)
        return units

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        units, inverse = context.saved_tensors
        along = (scratch := gradient * units).sum(dim=1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1, out=scratch).mul_(inverse)


def log_partition(
    users: Tensor, items: Tensor, offsets: Tensor, own: tuple[Ints, Ints], dtype: torch.dtype
) -> Tensor:
    """[users]: log Σ exp(user · item + offset), over the items but for the (row, column) pairs in `own`.

    The rows of `own` are sorted. The logits are in `dtype`, and are made and kept only once.
    """
    result: Tensor = _LogPartition.apply(users, items, offsets, own, dtype)  # type: ignore[no-untyped-call]
    return result


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        users: Tensor,
        items: Tensor,
        offsets: Tensor,
        own: tuple[Ints, Ints],
        dtype: torch.dtype,
    ) -> Tensor:
        users, items, offsets = users.to(dtype), items.to(dtype), offsets.to(dtype)
        odds = users.new_empty(len(users), len(items))
        peaks, totals = [], []
        for first in range(0, len(users), BLOCK):
            block = slice(first, first + BLOCK)
            logits = torch.addmm(offsets, users[block], items.T, out=odds[block])
            entries = slice(*own[0].searchsorted([first, first + BLOCK]))
            logits[own[0][entries] - first, own[1][entries]] = EXCLUDED
            peaks.append(logits.amax(dim=1, keepdim=True))
            totals.append(logits.sub_(peaks[-1]).exp_().sum(dim=1, keepdim=True))
        total = torch.cat(totals).float()
        context.save_for_backward(users, items, odds, total)
        return (total.log() + torch.cat(peaks))[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        users, items, odds, total = context.saved_tensors
        scale = gradient[:, None] / total
        return (odds @ items) * scale, (odds.T @ (users * scale).to(odds.dtype)).float(), None, None, None


def ranking_loss(
    users: Tensor, items: Tensor, partition: Tensor, pairs: tuple[Ints, Ints], weights: Tensor
) -> Tensor:
    """Σ weight · softplus(partition[user] − user · item), over (row, item) pairs that are sorted by row.

    That is the cross-entropy of each item against its user's negatives alone, so a user's items do not
    compete. The gradient flows through one sparse product, not through two gathers for each pair.
    """
    row, item = (torch.as_tensor(index, device=users.device) for index in pairs)
    with torch.no_grad():
        parts = zip(row.split(BLOCK), item.split(BLOCK), strict=True)
        scores = [torch.linalg.vecdot(users.index_select(0, r), items.index_select(0, i)) for r, i in parts]
        margins = partition[row] - torch.cat(scores)
        value, slopes = weights @ softplus(margins), weights * margins.sigmoid()
    pull = Matrix.of(*pairs, slopes.cpu().numpy(), (len(users), len(items)), users.device)
    tangent = slopes @ partition.index_select(0, row) - (users * (pull @ items)).sum()
    return value + (tangent - tangent.detach())
