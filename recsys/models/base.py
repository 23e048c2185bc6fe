"""What every model offers, and the linear form that LightGCN and the graph filter share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse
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
        rows = Rows.of(edges.user, edges.item, edges.weight, edges.n_users)
        return (rows @ torch.from_numpy(self.sources)).numpy()

    def users(self, edges: Interactions) -> Floats:
        sums = self.sums(edges)
        sums /= np.maximum(lengths(sums), 1e-12)[:, None]
        return sums


def with_new_items(table: Floats, edges: Interactions) -> Floats:
    """A copy in which each untrained item points to its users' other items, at the median length."""
    length = lengths(table)
    new = length == 0
    arrivals = edges.where(new[edges.item])
    if new.all() or not len(arrivals):
        return table
    users, row = np.unique(arrivals.user, return_inverse=True)
    vectors = ItemFactors(table, table).users(edges.of_users(users))
    shape = len(users), edges.n_items
    guesses = scipy.sparse.csr_array((arrivals.weight, (row, arrivals.item)), shape).T @ vectors
    scale = np.median(length[~new]) / np.maximum(lengths(guesses), 1e-12)
    filled: Floats = table + (guesses * scale[:, None]).astype(np.float32)
    return filled


def sample_users(edges: Interactions, size: int, seed: int) -> Ints:
    """Up to `size` of the users who have an edge, in order."""
    active = np.flatnonzero(np.diff(edges.starts))
    return np.sort(np.random.default_rng(seed).permutation(active)[:size])
