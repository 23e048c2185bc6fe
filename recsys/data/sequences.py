"""Each user's positives in time order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, row_starts
from recsys.data.interactions import Interactions

VISIT_GAP = 1800
"""Seconds without a positive after which a user's next one starts a new visit."""


@dataclass(frozen=True)
class Sequences:
    """Columns sorted by user, then by time. A user's events at one time are a moment, and have no order."""

    starts: Ints
    """User u's events are those from `starts[u]` up to `starts[u + 1]`."""
    edge: Ints
    """Each event's index among the edges that it came from."""
    user: Ints
    item: Ints
    weight: Floats
    time: Floats
    moment_start: Ints
    """The first event of each event's moment."""
    moment_end: Ints
    """The first event after that moment."""
    in_visit: Bools
    """Whether the user's previous moment was less than `VISIT_GAP` earlier."""

    @classmethod
    def of(cls, edges: Interactions) -> Self:
        """A log without times gives each user one moment."""
        times = np.zeros(len(edges)) if edges.time is None else edges.time
        edge = np.flatnonzero(edges.weight > 0)
        edge = edge[np.lexsort((times[edge], edges.user[edge]))]
        user, time = edges.user[edge], times[edge]
        gap = np.where(np.diff(user, prepend=-1) == 0, np.diff(time, prepend=0), np.inf)
        firsts, moment = np.flatnonzero(gap), np.cumsum(gap > 0) - 1
        start, end = firsts[moment], np.append(firsts[1:], len(edge))[moment]
        starts, item, weight = row_starts(user, edges.n_users), edges.item[edge], edges.weight[edge]
        return cls(starts, edge, user, item, weight, time, start, end, gap[start] < VISIT_GAP)
