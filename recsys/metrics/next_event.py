"""Validation that resembles serving: each held-out event is predicted from all that its user did before."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, gather_rows
from recsys.data.interactions import Interactions
from recsys.data.sequences import Sequences

MAX_MOMENTS = 50
"""Only a user's first held-out moments count, so that a few heavy users do not decide."""


@dataclass(frozen=True)
class NextEvents:
    """A sample of requests for a list. Each is one user at one held-out moment, and is a row of both logs."""

    history: Interactions
    """The user's edges before that moment, held out or not."""
    wanted: Interactions
    """The held-out positives of that moment."""
    in_visit: Bools
    new_user: Bools
    """Whether training saw none of the user's positives."""
    weight: Floats
    """How many held-out moments the request stands for. Starts of visits are rare, so they are oversampled."""

    @classmethod
    def of(cls, edges: Interactions, train: Interactions, held_out: Bools, size: int, seed: int) -> Self:
        """Up to `size` requests within a visit, and as many at a start. `held_out` marks positives of `edges`."""
        assert edges.time is not None
        sequences = Sequences.of(edges)
        moments = np.unique(sequences.moment_start[held_out[sequences.edge]])
        users = edges.user[sequences.edge[moments]]
        moments = moments[np.arange(len(users)) - np.searchsorted(users, users) < MAX_MOMENTS]
        rng, weight = np.random.default_rng(seed), np.zeros(len(moments))
        for kind in (sequences.in_visit[moments], ~sequences.in_visit[moments]):
            chosen = rng.permutation(np.flatnonzero(kind))[:size]
            weight[chosen] = kind.sum() / max(len(chosen), 1)
        moments, weight = moments[weight > 0], weight[weight > 0]

        first = sequences.edge[moments]
        row, edge = gather_rows(edges.starts, edges.user[first])
        time, at = edges.time[edge], edges.time[first][row]
        history, wanted = (
            replace(edges.where(edge[keep]), n_users=len(first), user=row[keep])
            for keep in (time < at, (time == at) & held_out[edge])
        )
        new_user = ~train.has_positives[edges.user[first]]
        return cls(history, wanted, sequences.in_visit[moments], new_user, weight)

    def __len__(self) -> int:
        return len(self.weight)

    def where(self, keep: Bools) -> Self:
        rows = np.flatnonzero(keep)
        history, wanted = self.history.of_users(rows), self.wanted.of_users(rows)
        return type(self)(history, wanted, self.in_visit[rows], self.new_user[rows], self.weight[rows])

    def ranks(self, lists: Ints) -> Floats:
        """For each wanted event, its place in its request's list, from 1. Infinite if it is not listed."""
        found = lists[self.wanted.user] == self.wanted.item[:, None]
        return np.where(found.any(axis=1), found.argmax(axis=1) + 1, np.inf)
