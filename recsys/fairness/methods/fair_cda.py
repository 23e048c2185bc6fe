"""The default method: stage 1 as published, then erase, augment and adjust."""

import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recsys.fairness import losses
from recsys.fairness.erasure import centred_group, erase
from recsys.fairness.loop import Terms
from recsys.fairness.method import Trained
from recsys.fairness.methods.paper import FairCdaPaper
from recsys.fairness.network import Network, frozen_features
from recsys.fairness.task import Batch


@dataclass(frozen=True)
class _Frozen:
    network: Network
    rows: Batch
    """x is [z_y, z_a, the direction toward the other group], computed once for all strengths."""
    widths: list[int]
    distance: float


class FairCda(FairCdaPaper):
    """Stage 2 trains g alone: an encoder that kept training would write the group back into z_y.

    λ is in units of the distance between groups. Near 1 the moved groups coincide and g learns to ignore
    them; beyond it g learns the group with the opposite sign. So λ is scanned, never bisected.
    """

    strengths = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)
    adjusts = True

    @torch.no_grad()
    def erase(self, network: Network) -> tuple[Network, Tensor, Tensor]:
        """The network with the group moved into z_a's last columns, and the rows' z_y and z_a."""
        rows = self.task.rows
        z_y, z_a = frozen_features(network, rows.x)
        r = centred_group(rows.group, rows.label, self.task.n_groups, self.criterion)
        erased = erase(network, z_y, z_a, r)
        return erased, *erased.erase(z_y, z_a)

    @cached_property
    def _frozen(self) -> _Frozen:
        rows = self.task.rows
        erased, z_y, z_a = self.erase(self.stage_one.network)
        direction = losses.toward_other_group(erased.g_a, z_a, rows.group)
        parts = [z_y, z_a, direction]
        return _Frozen(
            network=erased.eval(),
            rows=rows._replace(x=torch.cat(parts, dim=1)),
            widths=[part.shape[1] for part in parts],
            distance=losses.group_distance(z_a, direction, rows.group),
        )

    def _copy(self) -> Network:
        """All strengths share the encoder, which can be large and which none of them changes."""
        network = self._frozen.network
        return copy.deepcopy(network, {id(network.h): network.h})

    def erasure_alone(self) -> Trained:
        """For ablations: g drops t, and nothing is retrained."""
        network = self._copy()
        with torch.no_grad():
            network.g.weight[:, -self.task.n_groups :] = 0
        return Trained(network, self.stage_one.curves)

    def train(self, strength: float) -> Trained:
        frozen = self._frozen
        network = self._copy()

        def terms_of(batch: Batch) -> Terms:
            z_y, z_a, direction = batch.x.split(frozen.widths, dim=1)
            moved = losses.augment(z_a, direction, strength * frozen.distance)
            return losses.augmented_terms(network.g, frozen.network.g, z_y, moved, batch.label, self.gamma)

        plan = self.task.refit or self.task.stage_two
        curve = self.run("stage 2", plan, network.g.parameters(), terms_of, frozen.rows)
        return Trained(network, self.stage_one.curves | {"stage 2": curve})


class FairCdaNoImputation(FairCda):
    gamma = 1.0
