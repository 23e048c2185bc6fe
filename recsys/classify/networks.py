"""A classifier's networks, and the rule that turns their outputs into decisions.

    logit = mean over networks of f(x) + Σ_a b_a·P(a | x),        decision = logit > threshold

The most accurate fair rule that cannot see the group compares P(y | x) with a threshold that moves with
P(a | x). So the last adjustment needs only the offsets b and the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.arrays import Floats
from recsys.fairness.network import Network, classify, frozen_features

WIDTH = 64
"""The width of z, the output of every encoder."""
_WIDTH_Y, _WIDTH_A = 32, 16


class _PlusGroup(nn.Module):
    """x ends in the group's number. An unknown group, -1, counts as the midpoint of the groups."""

    def __init__(self, layer: nn.Module, n_groups: int) -> None:
        super().__init__()
        self.layer = layer
        self.vectors = nn.Parameter(0.05 * torch.randn(n_groups, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        centred = F.pad(self.vectors - self.vectors.mean(dim=0), (0, 0, 1, 0))
        z: Tensor = self.layer(x[:, :-1]) + F.embedding(x[:, -1].long() + 1, centred)
        return z


def append_group(x: Tensor, group: Tensor) -> Tensor:
    return torch.cat([x, group[:, None].to(x.dtype)], dim=1)


def replace_group(x: Tensor, group: Tensor) -> Tensor:
    return append_group(x[:, :-1], group)


def classifier_network(encoder: nn.Sequential, n_groups: int, takes_group: bool) -> Network:
    if takes_group:
        encoder[0] = _PlusGroup(encoder[0], n_groups)
    # Without this ReLU z is linear in x, and manifold-mixup (which mixes z) would equal fair-mixup.
    encoder.append(nn.ReLU())
    h_y, h_a = (nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, one), nn.ReLU()) for one in (_WIDTH_Y, _WIDTH_A))
    return Network(encoder, h_y, h_a, width_y=_WIDTH_Y, width_a=_WIDTH_A, n_groups=n_groups)


@dataclass(frozen=True)
class Outputs:
    logit: Floats
    """[n]: f(x)."""
    group_probabilities: Floats
    """[n, groups]: P(a | x)."""

    @classmethod
    @torch.no_grad()
    def of(cls, network: Network, z_y: Tensor, z_a: Tensor) -> "Outputs":
        both = classify(network.g, z_y, z_a), network.group_chances(z_a)
        return cls(*(one.cpu().double().numpy() for one in both))

    def adjusted(self, offsets: Floats) -> Floats:
        return self.logit + self.group_probabilities @ offsets


@dataclass(frozen=True)
class DecisionRule:
    networks: Sequence[Network]
    offsets: Floats
    threshold: float
    """On the logit."""

    def logits(self, x: Tensor) -> Floats:
        logits: Floats = self.logits_by_network(x).mean(axis=0)
        return logits

    def logits_by_network(self, x: Tensor) -> Floats:
        """[network, row]."""
        outputs = (Outputs.of(network, *frozen_features(network, x)) for network in self.networks)
        return np.stack([one.adjusted(self.offsets) for one in outputs])


def sigmoid(logit: Floats) -> Floats:
    score: Floats = torch.from_numpy(np.asarray(logit)).sigmoid().numpy()
    return score
