"""The paper's audit: push sensitive features toward the other group, and see what follows."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recsys.fairness.losses import group_distance, toward_other_group


@dataclass(frozen=True)
class Push:
    budget: float
    """In units of the distance between groups: at 1, a group's mean lands on the other's."""
    step: Tensor
    """[n, width_a]: what to add to z_a. Zero for a row without a group."""
    flipped: Tensor
    """[n]: whether the attribute classifier now names another group."""


@torch.no_grad()
def push(g_a: nn.Module, z_a: Tensor, group: Tensor, budget: float) -> Push:
    direction = toward_other_group(g_a, z_a, group)
    step = budget * group_distance(z_a, direction, group) * direction
    return Push(budget, step, g_a(z_a + step).argmax(dim=1) != g_a(z_a).argmax(dim=1))
