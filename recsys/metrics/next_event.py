"""Validation that resembles serving: each held-out event is predicted from all that its user did before."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, gather_rows
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.sequences import Sequences
from recsys.data.split import held_out
from recsys.metrics.ranking import TOP

MAX_MOMENTS = 50
"""Only a user's first held-out moments count, so that a few heavy users do not decide."""
FULL_SIZE_ITEMS = 10_000
SEARCH_REQUESTS, REPORT_REQUESTS = 4000, 1500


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
    """How many held-out moments the request stands for. The rarer case is oversampled."""

    @classmethod
    def of(cls, dataset: Dataset, train: Interactions, size: int, seed: int) -> Self | None:
        """Up to `size` requests within a visit, and as many at a start. None for a log without times.

        A large catalogue gets fewer, since each request is a ranking of it.
        """
        edges = dataset.edges
        if edges.time is None:
            return None
        held, size = (
            held_out(dataset, train),
            min(size, max(size * FULL_SIZE_ITEMS // edges.n_items, size // 4)),
        )
        sequences = Sequences.of(edges)
        moments = np.unique(sequences.moment_start[held[sequences.edge]])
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
            for keep in (time < at, (time == at) & held[edge])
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

    def recalls(self, lists: Ints, new_item: Bools) -> dict[str, tuple[float, int]]:
        """For each kind of event that occurs: the share that reached the top 10, and how many were tried."""
        request = self.wanted.user
        found, weight = self.ranks(lists) <= TOP, self.weight[request]
        kinds = {
            "all": np.ones(len(request), bool),
            "start_of_visit": ~self.in_visit[request],
            "new_users": self.new_user[request],
            "new_items": new_item[self.wanted.item],
        }
        return {
            name: (float(np.average(found[kind], weights=weight[kind])), int(kind.sum()))
            for name, kind in kinds.items()
            if kind.any()
        }
