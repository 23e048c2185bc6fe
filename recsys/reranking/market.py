"""What the fair arm needs to know of the log: each supplier's demand, and who is likely to ask for a list."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.catalogue import Catalogue
from recsys.data.demand import ages, recent_demand
from recsys.data.interactions import Interactions
from recsys.data.split import ENOUGH_UNPROMPTED
from recsys.metrics.gaps import calibrate
from recsys.metrics.ranking import TOP
from recsys.reranking.popular import fair_popular_scores
from recsys.retrieval.scorer import Scorer

MIN_RETURN_CHANCE = 0.05
"""Relative to the likeliest user's. Even a long-gone user may come back, or get an email."""


def supplier_demand(edges: Interactions, prompted: Bools | None, half_life: float | None) -> Floats:
    """[items]: the demand that floors are shares of.

    Events that a served list led to are left out while enough others remain, or a floor would raise itself.
    An item that most users already have counts only for the users who could still be shown it.
    """
    organic = edges if prompted is None else edges.where(~prompted)
    if len(organic) < min(ENOUGH_UNPROMPTED, len(edges) / 2):
        organic = edges
    lacking = (edges.has_positives.sum() - edges.demand) / np.maximum(edges.demand, 1)
    demand: Floats = recent_demand(organic, half_life) * np.where(edges.taken_by_most, lacking, 1)
    return demand


class Sample(NamedTuple):
    users: Ints
    """In random order."""
    weights: Floats
    coverage: float = 1.0
    """The share of all traffic that comes from these very users."""


@dataclass(frozen=True)
class Traffic:
    """Who is likely to ask for a list."""

    visits: Floats
    """[users]: relative chances. 0 for a user without positives."""
    newcomers: float
    """The share of all lists that are popular lists."""

    @classmethod
    def of(cls, edges: Interactions) -> Self:
        """Without times, all users are alike. With them, the log's newest tenth shows who comes back."""
        present = np.count_nonzero(np.diff(edges.starts))
        personal, edges = edges.has_positives, edges.positives()
        visits, newcomers = personal.astype(float), 1 - personal.sum() / max(present, 1)
        if edges.time is None or not (newest := ages(edges.time) < 0.1).any() or newest.all():
            return cls(visits, newcomers)
        before, now = _absences(edges.where(~newest)), _absences(edges)
        old, returned = np.isfinite(before), np.bincount(edges.user, newest, edges.n_users) > 0
        order = np.argsort(before[old])
        chance = np.interp(now, before[old][order], calibrate(-before[old], returned[old])[order])
        if chance.any():
            visits *= np.maximum(chance / chance.max(), MIN_RETURN_CHANCE)
        moments = len(np.unique(edges.time[newest] + 1j * edges.user[newest]))
        return cls(visits, max(newcomers, (returned & ~old).sum() / moments))

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """About `size` users, the likelier ones more often."""
        drawn = np.ones(len(self.visits)) if np.count_nonzero(self.visits) <= size else self._chances(size)
        users = rng.permutation(np.flatnonzero((rng.random(len(drawn)) < drawn) & (self.visits > 0)))
        return Sample(users, self.visits[users] / drawn[users], self.visits[users].sum() / self.visits.sum())

    def _chances(self, size: int) -> Floats:
        chances: Floats = np.minimum(1, size * self.visits / self.visits.sum())
        return chances


def _absences(edges: Interactions) -> Floats:
    """[users]: the share of the log that is newer than each one's last event. inf without any."""
    absences = np.full(edges.n_users, np.inf)
    if edges.time is not None:
        np.minimum.at(absences, edges.user, ages(edges.time))
    return absences


@dataclass(frozen=True)
class Market:
    """What a backbone was trained on, as the fair arm needs it."""

    catalogue: Catalogue
    known: Interactions
    demand: Floats
    """[items]: see `supplier_demand`."""
    traffic: Traffic
    popular: Floats
    """[items]: the fair arm's scores for a user without positives."""
    likely_users: Floats | None = None
    """[users, width]: as users will come, if that differs from their vectors for the start of a visit."""

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        known: Interactions,
        prompted: Bools | None = None,
        half_life: float | None = None,
    ) -> Self:
        demand = supplier_demand(known, prompted, half_life) * catalogue.on_sale
        return cls(
            catalogue,
            known,
            demand,
            Traffic.of(known),
            fair_popular_scores(recent_demand(known, half_life), catalogue),
        )

    def visitors(self, scorer: Scorer) -> Scorer:
        """The scorer, with every other user as they will come.

        Exports and home pages use the vectors for the start of a visit, and a site that refreshes its lists
        after each event uses the others. The floors are solved for half of each.
        """
        if self.likely_users is None:
            return scorer
        users = scorer.users.copy()
        users[1::2] = self.likely_users[1::2]
        return replace(scorer, users=users)

    @property
    def supplier_demand(self) -> Floats:
        """[suppliers]: shares that sum to 1."""
        return shares_of(self.catalogue.by_supplier(self.demand))

    def popular_slots(self, popular: Floats) -> Floats:
        """[suppliers]: each one's share of the popular list."""
        listed = np.argsort(-np.where(self.catalogue.on_sale, popular, -np.inf), kind="stable")[:TOP]
        return shares_of(self.catalogue.by_supplier(np.bincount(listed, minlength=len(self.catalogue))))

    def supplier_slots(self, lists: Ints, popular: Floats) -> Floats:
        """[suppliers]: the slots that each can expect, given every user's list. A visit counts about 1."""
        visits, top = self.traffic.visits, lists[:, :TOP]
        weights = np.broadcast_to((visits * visits.sum() / (visits @ visits))[:, None], top.shape)
        personal = self.catalogue.by_supplier(
            np.bincount(top[top >= 0], weights[top >= 0], len(self.catalogue))
        )
        newcomers = self.traffic.newcomers
        slots: Floats = (1 - newcomers) * personal + newcomers * personal.sum() * self.popular_slots(popular)
        return slots


def shares_of(amounts: Floats) -> Floats:
    return amounts / (float(amounts.sum()) or 1)
