"""What every model offers, and the linear form that LightGCN and the graph filter share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from recsys.arrays import Floats, Ints, lengths
from recsys.data.interactions import Interactions
from recsys.models.graph import Rows


class Model(Protocol):
    """score(user, item) = users(edges)[user] · items[item]. Both are float32.

    No user has parameters of their own, so a model scores users that it has never seen.
    """

    @property
    def items(self) -> Floats:
        """[items, width]. An item that training never saw is zero."""

    def users(self, edges: Interactions) -> Floats:
        """[users, width], from each user's edges. A user without positives is zero."""


@dataclass(frozen=True)
class ItemFactors:
    """A linear model: a user is the weighted sum of their items' `sources`, scaled to length 1."""

    sources: Floats
    items: Floats

    def sums(self, edges: Interactions) -> Floats:
        """[users, width], before the scaling to length 1."""
        rows = Rows(
            torch.tensor(edges.starts, dtype=torch.int32),
            torch.tensor(edges.item, dtype=torch.int32),
            torch.tensor(edges.weight, dtype=torch.float32),
        )
        return (rows @ torch.from_numpy(self.sources)).numpy()

    def users(self, edges: Interactions) -> Floats:
        sums = self.sums(edges)
        sums /= np.maximum(lengths(sums), 1e-12)[:, None]
        return sums


def sample_users(edges: Interactions, size: int, seed: int) -> Ints:
    """Up to `size` of the users who have an edge, in order."""
    active = np.flatnonzero(np.diff(edges.starts))
    return np.sort(np.random.default_rng(seed).permutation(active)[:size])
