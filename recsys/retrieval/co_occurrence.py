"""How many users two items share, from the release's own histories."""

import numpy as np

from recsys.arrays import Floats, Ints, gather_rows, row_starts
from recsys.release.model import Release

SAMPLED_USERS, SAMPLED_EDGES = 1000, 200_000
"""A popular item is judged by an even sample of its users, which bounds the work of one request."""
SHRINKAGE = 2
"""So many shared users halve a score: one person who took two rare items proves little."""


class CoOccurrence:
    def __init__(self, release: Release) -> None:
        history = self._history = release.history
        self._demand = np.maximum(release.demand, 1).astype(np.float32)
        user = np.repeat(np.arange(len(release.users), dtype=np.int32), np.diff(history.starts))
        positive = history.weight > 0
        item = history.item[positive]
        self._starts = row_starts(item, len(release.catalogue))
        # One sort of integers is several times as fast as a stable argsort.
        self._users: Ints = np.sort(item.astype(np.int64) << 32 | user[positive]).astype(np.int32)

    def of(self, row: int) -> tuple[Ints, Floats]:
        """The rows that share users with this one, rising, and the shrunk cosines of their sets of users."""
        if row >= len(self._demand):
            return np.zeros(0, np.int32), np.zeros(0, np.float32)
        history, everyone = self._history, self._users[self._starts[row] : self._starts[row + 1]]
        users = everyone[:: 1 + len(everyone) // SAMPLED_USERS]
        n_edges = int((history.starts[users + 1] - history.starts[users]).sum())
        users = users[:: 1 + n_edges // SAMPLED_EDGES]
        _, edges = gather_rows(history.starts, users)
        rows, shared = np.unique(history.item[edges[history.weight[edges] > 0]], return_counts=True)
        # From the sample to all of the item's users. Two items share no more users than the rarer has.
        estimate = np.minimum(shared * (len(everyone) / max(len(users), 1)), self._demand[rows])
        cosine = estimate / np.sqrt(self._demand[rows] * self._demand[row])
        return rows, (cosine * shared / (shared + SHRINKAGE)).astype(np.float32)
