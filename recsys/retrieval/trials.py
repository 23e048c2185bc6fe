"""A trial for each new item: the last place in some lists of the users whom it suits best.

A list that may explore first draws an item from the queue, and takes it only if its user is in that item's
audience. Both steps ignore the user's arm, so every arm gives the same trials.
"""

import heapq
import math
import random
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from recsys.arrays import Floats, Ints, lengths
from recsys.data.catalogue import Catalogue
from recsys.release.model import Release
from recsys.retrieval.catalogue import LiveCatalogue

AUDIENCE = 0.1
"""An item is shown to this share of users: those who score it highest."""
SAMPLED_USERS = 1024
OPEN_TRIALS = 32
"""So many of the newest items, and of those nearest their end, are drawn from at a time."""
MAX_USER_SHARE = 0.1
"""One user gets at most this share of a trial's impressions from a worker, so a crawler cannot use it up."""
DEBUT_ITEMS = 3
"""So many items of a supplier without demand go first. Its bulk import must not hold up other suppliers."""


def new_since(catalogue: Catalogue, demand: Ints, live: Release | None, now: float) -> Floats:
    """[items]: when each went on sale as a new item, or 0 if it never was one. Events do not change it."""
    if live is None:
        return np.where(catalogue.on_sale & (demand == 0), now, 0.0)
    row = live.catalogue.ids.indexes(catalogue.ids.tolist())
    earlier = np.where(row >= 0, _stored_since(live)[row], 0.0)
    new = catalogue.on_sale & ((row < 0) | (live.demand[row] == 0))
    return np.where((earlier == 0) & new, now, earlier)


def _stored_since(release: Release) -> Floats:
    if release.new_since is None:
        return new_since(release.catalogue, release.demand, None, release.manifest.created)
    return release.new_since


class Trials:
    """How far each item's trial has got, as one worker knows it. It outlives releases and edits."""

    def __init__(self, share: float, impressions: int) -> None:
        """`share` of lists take part, until each new item has had its `impressions`."""
        self.impressions, self.audience = impressions, max(AUDIENCE, share)
        self.rate = share / self.audience
        """The share of lists that draw an item."""
        self.begun: dict[str, int] = {}
        """The impressions of each item whose trial is under way."""
        self.finished: set[str] = set()
        self.version = 0
        """It changes whenever the queue's order may have."""
        self._users: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def update(self, counted: Mapping[str, int]) -> None:
        """Take in the counts of all workers, which may lag behind this one's."""
        for item_id in counted.keys() - self.finished:
            self._set(item_id, max(counted[item_id], self.begun.get(item_id, 0)))
        self.version += 1

    def is_due(self, item_id: str, user_id: str) -> bool:
        users = self._users.get(item_id)
        return not users or users[hash(user_id)] < MAX_USER_SHARE * self.impressions

    def count(self, item_id: str, user_id: str) -> None:
        self._users[item_id][hash(user_id)] += 1
        self._set(item_id, impressions := self.begun.get(item_id, 0) + 1)
        self.version += impressions in (1, self.impressions)

    def _set(self, item_id: str, impressions: int) -> None:
        self.begun[item_id] = impressions
        if impressions >= self.impressions:
            self.finished.add(item_id)
            del self.begun[item_id]
            self._users.pop(item_id, None)


class TrialQueue:
    """The new items on sale, until the catalogue's next edit."""

    def __init__(self, catalogue: LiveCatalogue, vectors: Callable[[list[int]], Floats]) -> None:
        """`vectors` gives the baseline's vectors of some rows."""
        self._catalogue, self._vectors = catalogue, vectors
        self._queue = deque(_in_order(catalogue))
        self._new = set(self._queue)
        self._version = -1
        self._open: list[int] = []
        self._weights: list[float] = []
        """Cumulative."""
        self._audiences: dict[int, tuple[Floats, float]] = {}

    def draw(self, trials: Trials, user_id: str, vector: Floats | None) -> int | None:
        """The row of an item for this user, if any. A user without a vector is in an audience by chance."""
        if self._version != trials.version:
            self._reopen(trials)
        if not self._open:
            return None
        row = self._open[bisect_left(self._weights, random.random() * self._weights[-1])]
        if vector is None or not (length := math.sqrt(vector.dot(vector))):
            suits = random.random() < trials.audience
        else:
            item, least = self._audiences.get(row) or self._audience(row, trials.audience)
            suits = float(vector.dot(item)) >= least * length
        return row if suits and trials.is_due(self._catalogue.ids[row], user_id) else None

    def _reopen(self, trials: Trials) -> None:
        """Half of the draws favour the newest items, and half those nearest their end.

        So a backlog does not delay an arrival, and no number of arrivals stops a trial that has begun.
        """
        ids, row_of = self._catalogue.ids, self._catalogue.row
        newest: list[int] = []
        while self._queue and len(newest) < OPEN_TRIALS:
            if ids[row := self._queue.popleft()] not in trials.finished:
                newest.append(row)
        self._queue.extendleft(reversed(newest))
        begun = (item_id for item_id in trials.begun if row_of.get(item_id) in self._new)
        nearest = map(row_of.__getitem__, heapq.nlargest(OPEN_TRIALS, begun, trials.begun.__getitem__))
        places = [*enumerate(newest, 1), *enumerate(nearest, 1)]
        self._open = [row for _, row in places]
        self._weights = list(accumulate(place**-2 for place, _ in places))
        self._audiences = {row: self._audiences[row] for row in self._open if row in self._audiences}
        self._version = trials.version

    def _audience(self, row: int, share: float) -> tuple[Floats, float]:
        """An item's vector, and the least score for it that a user of length 1 has in its audience."""
        item = self._vectors([row])[0]
        scores = self._users @ item
        # The margin is for rounding, when many users have one vector.
        least = (
            np.quantile(scores, 1 - share) - 1e-5 * lengths(item[None])[0]
            if share < 1 and len(scores)
            else -np.inf
        )
        self._audiences[row] = item, float(least)
        return self._audiences[row]

    @cached_property
    def _users(self) -> Floats:
        vectors = self._catalogue.release.user_vectors
        rows = np.random.default_rng(0).choice(len(vectors), min(len(vectors), SAMPLED_USERS), replace=False)
        sample = vectors[rows]
        length = lengths(sample)
        users: Floats = sample[length > 0] / length[length > 0, None]
        return users


def _in_order(catalogue: LiveCatalogue) -> list[int]:
    """The newest first. Among items of one night, suppliers take turns, and those without demand go first."""
    release, added = catalogue.release, len(catalogue.ids) - catalogue.trained
    since = np.append(_stored_since(release), np.zeros(added))
    since[(since == 0) & (np.append(release.demand, np.zeros(added)) == 0)] = np.inf
    rows = np.flatnonzero((since > 0) & catalogue.on_sale)[::-1]
    supplier = catalogue.supplier_codes
    known = np.bincount(supplier[: catalogue.trained], release.demand, supplier.max() + 1) > 0
    turns: Counter[tuple[float, int]] = Counter()
    keys = {}
    for row, time, code in zip(rows.tolist(), since[rows].tolist(), supplier[rows].tolist(), strict=True):
        turn = turns[time, code] = turns[time, code] + 1
        keys[row] = -time, bool(known[code]) or turn > DEBUT_ITEMS, turn
    return sorted(keys, key=keys.__getitem__)
