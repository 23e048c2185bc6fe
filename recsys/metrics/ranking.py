"""How many held-out items the lists found."""

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.interactions import Interactions

TOP = 10
"""The length of the lists behind every headline figure."""


def position_weights(k: int) -> Floats:
    """1 / log2(1 + rank), for ranks 1 to k."""
    return 1 / np.log2(np.arange(k) + 2)


def evaluated_users(held_out: Interactions) -> Ints:
    """The users who have a held-out item."""
    return np.flatnonzero(np.diff(held_out.starts))


def hits(lists: Ints, user_index: Ints, held_out: Interactions) -> Bools:
    """[users, k]: which slots hold a held-out item. Row r of `lists` is for `user_index[r]`; -1 pads it."""
    return held_out.contains(user_index[:, None], lists) & (lists >= 0)


def recall_and_ndcg(lists: Ints, user_index: Ints, held_out: Interactions) -> tuple[Floats, Floats]:
    """Each user's recall, hits / held-out items, and NDCG, Σ hit / log2(1 + rank) over its best value."""
    found = hits(lists, user_index, held_out)
    relevant = np.diff(held_out.starts)[user_index]
    weights = position_weights(lists.shape[1])
    ideal = np.cumsum(weights)[np.minimum(relevant, len(weights)) - 1]
    return found.sum(axis=1) / relevant, found @ weights / ideal
