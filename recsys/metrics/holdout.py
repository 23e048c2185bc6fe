"""Held-out events, prepared once so that every model is measured on the same users and pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints, sums_by
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import evaluated_users

MAX_USERS = 60_000
"""Beyond this many, a seeded sample stands for all: recall is then known to about 1% of itself."""

_REDRAWS = 20


@dataclass(frozen=True)
class Pairs:
    user: Ints
    item: Ints
    label: Bools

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
        user = np.concatenate([positives.user, np.delete(positives.user, missing)])
        item = np.concatenate([positives.item, np.delete(negative, missing)])
        return cls(user, item, np.arange(len(user)) < len(positives))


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
        if len(users := evaluated_users(relevant)) > MAX_USERS:
            relevant = relevant.where(np.isin(relevant.user, rng.choice(users, MAX_USERS, replace=False)))
        pairs = Pairs.with_negatives(relevant, known, np.flatnonzero(catalogue.on_sale), rng)
        return cls(catalogue, known, relevant, pairs)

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
