"""Held-out events, prepared once so that every model is measured on the same users and pairs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, sums_by
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import evaluated_users

MAX_USERS = 60_000
"""Beyond this many, a seeded sample stands for all: recall is then known to about 1% of itself."""
MIN_USERS, MAX_SCORES = 10_000, 6_000_000_000
"""Each user is ranked against every item, several times a night. So a huge catalogue gets fewer users."""

MAX_SURGE = 4
"""An item counts for at most this many times the held-out events that its past demand predicts."""
ORDINARY_USERS = 0.95
"""A user counts for at most twice as many held-out events as the user at this quantile has."""

_REDRAWS = 20


@dataclass(frozen=True)
class Pairs:
    user: Ints
    item: Ints
    label: Bools
    source: Ints
    """The place, among the positives, of this pair or of the positive that it is the negative of."""

    @classmethod
    def with_negatives(
        cls, positives: Interactions, known: Interactions, items: Ints, rng: np.random.Generator
    ) -> Self:
        """Each positive, and one of `items` that its user has in neither set, if the user has any left."""
        negative, missing = np.zeros(len(positives), np.int64), np.arange(len(positives))
        for _ in range(_REDRAWS):
            user, drawn = positives.user[missing], rng.choice(items, len(missing))
            negative[missing] = drawn
            missing = missing[known.contains(user, drawn) | positives.contains(user, drawn)]
        source = np.concatenate([places := np.arange(len(positives)), np.delete(places, missing)])
        item = np.concatenate([positives.item, np.delete(negative, missing)])
        return cls(positives.user[source], item, np.arange(len(source)) < len(positives), source)

    def where(self, keep: Bools) -> Self:
        source = (keep[self.label].cumsum() - 1)[self.source[keep]]
        return type(self)(self.user[keep], self.item[keep], self.label[keep], source)


@dataclass(frozen=True)
class Holdout:
    catalogue: Catalogue
    known: Interactions
    """What the model trained on."""
    relevant: Interactions
    """Held-out positives that a list could hold: the item is on sale, and the user has a history."""
    pairs: Pairs

    @classmethod
    def of(cls, catalogue: Catalogue, known: Interactions, held_out: Interactions, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        relevant = held_out.where(known.has_positives[held_out.user] & catalogue.on_sale[held_out.item])
        size = min(max(MAX_SCORES // len(catalogue), MIN_USERS), MAX_USERS)
        if len(users := evaluated_users(relevant)) > size:
            relevant = relevant.where(np.isin(relevant.user, rng.choice(users, size, replace=False)))
        pairs = Pairs.with_negatives(relevant, known, np.flatnonzero(catalogue.on_sale), rng)
        return cls(catalogue, known, relevant, pairs)

    def where(self, keep: Bools) -> Self:
        """Some of the relevant pairs, with their negatives."""
        return replace(
            self, relevant=self.relevant.where(keep), pairs=self.pairs.where(keep[self.pairs.source])
        )

    def typical(self) -> Self:
        """Without the events that would let one item or one account decide a comparison of groups.

        No model can find an item that training never saw, and every model finds one that most users take.
        An item with a sudden surge, such as a launch, and a user with very many events, such as a bot,
        keep only as many events as an ordinary one has.
        """
        if not len(relevant := self.relevant):
            return self
        trained, events = self.known.demand, np.bincount(self.row)
        expected = trained * len(relevant) / trained.sum()
        item_share = np.minimum(1, (MAX_SURGE * expected + MAX_SURGE) / np.maximum(relevant.demand, 1))
        user_share = np.minimum(1, 2 * np.quantile(events, ORDINARY_USERS) / events)
        findable = (trained > 0) & ~self.known.taken_by_most
        # Multiples of the golden ratio spread evenly over [0, 1), and are the same every night.
        draws = np.arange(len(relevant)) * 0.6180339887498949 % 1
        kept = draws < (findable * item_share)[relevant.item] * user_share[self.row]
        return self.where(kept) if kept.any() else self

    @property
    def n_groups(self) -> int:
        return len(self.catalogue.group_names)

    @cached_property
    def users(self) -> Ints:
        return evaluated_users(self.relevant)

    @cached_property
    def row(self) -> Ints:
        """For each relevant pair, its user's place in `users`."""
        return np.searchsorted(self.users, self.relevant.user)

    def by_user_and_group(self, per_pair: Bools) -> Floats:
        """[users, groups]: sums over the relevant pairs."""
        group = self.catalogue.group[self.relevant.item]
        cell = np.where(group < 0, -1, self.row * self.n_groups + group)
        return sums_by(cell, per_pair, len(self.users) * self.n_groups).reshape(
            len(self.users), self.n_groups
        )
