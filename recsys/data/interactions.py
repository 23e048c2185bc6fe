"""The log as a graph: one edge for each (user, item) pair, whatever number of events it had."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, gather_rows, row_starts

ENROLL_WEIGHT = 1.0
CLICK_WEIGHT = 0.3


@dataclass(frozen=True)
class Interactions:
    """Columns sorted by user index, then by item index."""

    n_users: int
    n_items: int
    user: Ints
    item: Ints
    weight: Floats
    """ENROLL_WEIGHT, CLICK_WEIGHT, or 0 for a low rating, which is no positive."""
    taken: Bools
    """Whether the item stays out of the user's lists. False after a click alone."""
    time: Floats | None = None
    """Unix seconds of the event that decided the edge. None if the log has no timestamps."""

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: Bools | Ints) -> Self:
        return replace(
            self,
            user=self.user[keep],
            item=self.item[keep],
            weight=self.weight[keep],
            taken=self.taken[keep],
            time=None if self.time is None else self.time[keep],
        )

    def of_users(self, users: Ints) -> Self:
        """The edges of some users, who are numbered by their place in `users`."""
        row, edge = gather_rows(self.starts, users)
        return replace(self.where(edge), n_users=len(users), user=row)

    def positives(self) -> Self:
        return self.where(self.weight > 0)

    @cached_property
    def starts(self) -> Ints:
        """User u's edges are those from `starts[u]` up to `starts[u + 1]`."""
        return row_starts(self.user, self.n_users)

    @cached_property
    def demand(self) -> Ints:
        """The number of users with a positive, for each item."""
        return np.bincount(self.item[self.weight > 0], minlength=self.n_items)

    @cached_property
    def weighted_demand(self) -> Floats:
        """As `demand`, with a click at its weight."""
        return np.bincount(self.item, self.weight, self.n_items).astype(np.float64, copy=False)

    @cached_property
    def has_positives(self) -> Bools:
        """For each user. One without gets the popular list."""
        return np.bincount(self.user, self.weight, self.n_users) > 0

    @cached_property
    def taken_by_most(self) -> Bools:
        """For each item, whether most users have it, as they have a compulsory course.

        None is marked in a catalogue so small that such items hold most of the demand.
        """
        common = self.demand > self.has_positives.sum() / 2
        marked: Bools = common & (self.demand[common].sum() < self.demand.sum() / 2)
        return marked

    @cached_property
    def _keys(self) -> Ints:
        return self.user.astype(np.int64) * self.n_items + self.item

    def contains(self, user: Ints, item: Ints) -> Bools:
        """Whether each pair is an edge. The arguments broadcast."""
        keys = user.astype(np.int64) * self.n_items + item
        if not len(self):
            return np.zeros(keys.shape, bool)
        found: Bools = self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys
        return found

    def among(self, user: Ints, item: Ints) -> Bools:
        """Whether each edge is one of these pairs, in which -1 stands for an unknown user or item."""
        known = (user >= 0) & (item >= 0)
        return np.isin(self._keys, user[known].astype(np.int64) * self.n_items + item[known])
