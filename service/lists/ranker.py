"""A list from ranked candidates where they suffice, and from scoring every eligible item where not."""

import random
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.release.model import BASELINE, CANDIDATES
from service.lists.live_catalogue import LiveCatalogue
from service.lists.scoring import Table, best
from service.lists.user_history import UserHistory, learn, trained_taste
from service.state.recent_events import outcomes

MODEL, FOLD_IN, POPULAR = "model", "fold_in", "popular"
CACHED_USERS, CACHED_ITEMS = 4096, 32_768
"""Folded-in users, and items of /similar, whose candidates are kept: about 1 kB each."""

K = TypeVar("K")
V = TypeVar("V")
Scorer = Callable[[Ints | None], Floats]
Ranked = tuple[list[int], Floats]
"""Rows, best first, and their scores."""


class Wanted(NamedTuple):
    k: int
    exclude: Sequence[str] = ()
    category: str | None = None


class Listing(NamedTuple):
    source: str
    rows: list[int]
    scores: Floats
    explored: bool = False


class _Folded(NamedTuple):
    """A user whom fresh feedback has changed, with the candidates that a release holds for the others."""

    events: int
    """The hash of the rows that it was made from."""
    vector: Floats | None
    taken: Ints
    top: Ints
    scores: Floats


class _Bounded(OrderedDict[K, V]):
    """A cache that forgets its oldest entry."""

    def keep(self, key: K, value: V, most: int) -> V:
        self[key] = value
        if len(self) > most:
            self.popitem(last=False)
        return value


class Ranker:
    """Lists from one shelf. Make a new one after each edit of the shelf."""

    def __init__(self, shelf: LiveCatalogue) -> None:
        self.shelf, self.release = shelf, shelf.release
        self._starts, self._weights = self.release.history.starts.data, self.release.history.weight.data
        self._tables: dict[str, Table] = {}
        self._folded: _Bounded[tuple[str, str], _Folded] = _Bounded()
        self._similar: _Bounded[int, tuple[Ints, Floats]] = _Bounded()
        self._popular: dict[tuple[str, str | None], tuple[Ints, Floats]] = {}

    def recommend(
        self, user_id: str, arm: str, wanted: Wanted, events: bytes | None, trained: int, explore: bool
    ) -> Listing:
        """`events` are the user's recent events. The release has trained on those up to `trained`."""
        user = self.release.users.index(user_id)
        folded = self._fold(user_id, arm, events, trained) if events else None
        if folded:
            source, top, scores = POPULAR if folded.vector is None else FOLD_IN, folded.top, folded.scores
        elif user is None:
            source, (top, scores) = POPULAR, self._most_popular(arm, wanted.category)
        else:
            source = MODEL if any(self._weights[self._starts[user] : self._starts[user + 1]]) else POPULAR
            top, scores = self.release.arms[arm].top_items[user], self.release.arms[arm].top_scores[user]
        skip = self._excluded(wanted.exclude)
        ranked = self._pick(top, scores, wanted, skip)
        unranked = None if folded or user is None else self._unranked
        if ranked and unranked is None and not explore:
            return Listing(source, *ranked)

        vector = folded.vector if folded else None
        if source == MODEL:
            vector = self.release.user_vectors[user]
        score = partial(self._table(arm).scores, vector)
        if ranked and unranked is not None and score(unranked).max() >= ranked[1][-1]:
            ranked = None
        if not ranked or explore:
            taken = folded.taken.tolist() if folded else trained_taste(self.release.history, user).taken
            skip = {*skip, *taken}
        listing = Listing(source, *(ranked or self._rank(score, wanted.k, wanted.category, skip)))
        return self._explore(listing, score, wanted.category, skip) if explore else listing

    def fold(self, arm: str, events: Mapping[str, bytes], trained: int) -> None:
        """Keep the candidates of users whom these events change. Many at once cost less for each."""
        tastes = {
            user_id: taste
            for user_id, rows in events.items()
            if not self._kept(user_id, arm, rows) and (taste := self._changed_taste(user_id, rows, trained))
        }
        if not tastes:
            return
        vectors = [self._vector(taste) for taste in tastes.values()]
        every = self._table(arm).scores_of_each(vectors)
        for (user_id, taste), vector, scores in zip(tastes.items(), vectors, every, strict=True):
            taken = np.fromiter(taste.taken, np.int32)
            folded = _Folded(hash(events[user_id]), vector, taken, *best(scores, taken, CANDIDATES))
            self._folded.keep((user_id, arm), folded, CACHED_USERS)

    def similar(self, row: int, wanted: Wanted) -> Ranked:
        """By the cosine of the baseline's vectors, so that users of both arms see the same."""
        score = partial(self._table(BASELINE).cosines, row)
        if (top := self._similar.get(row)) is None:
            top = self._similar.keep(row, self._candidates(score, None, [row]), CACHED_ITEMS)
        skip = self._excluded(wanted.exclude)
        return self._pick(*top, wanted, skip) or self._rank(score, wanted.k, wanted.category, {row, *skip})

    def _pick(self, top: Ints, scores: Floats, wanted: Wanted, skip: Collection[int]) -> Ranked | None:
        """The first k eligible candidates, or None if they run out."""
        k, _, category = wanted
        if not (skip or category or self._withdrawn):
            rows = top[:k].tolist()
            return (rows, scores[:k]) if len(rows) == k and rows[-1] >= 0 else None
        on_sale, categories, rows, places = self.shelf.on_sale, self.shelf.category, [], []
        for place, row in enumerate(top.tolist()):
            if (
                (not category or categories[row] == category)
                and row >= 0
                and on_sale[row]
                and row not in skip
            ):
                rows.append(row)
                places.append(place)
                if len(rows) == k:
                    return rows, scores.take(places)
        return None

    def _rank(self, score: Scorer, k: int, category: str | None, skip: Collection[int]) -> Ranked:
        rows, scores = self._candidates(score, category, skip, k)
        return rows.tolist(), scores

    def _candidates(
        self, score: Scorer, category: str | None, skip: Collection[int], k: int = CANDIDATES
    ) -> tuple[Ints, Floats]:
        if not category:
            return best(score(None), list(skip), k)
        rows = self._by_category.get(category, np.zeros(0, np.int32))
        scores, categories = score(rows), self.shelf.category
        places, scores = best(
            scores, rows.searchsorted([row for row in skip if categories[row] == category]), k
        )
        return rows[places], scores

    def _fold(self, user_id: str, arm: str, events: bytes, trained: int) -> _Folded | None:
        if not (folded := self._kept(user_id, arm, events)):
            self.fold(arm, {user_id: events}, trained)
        return folded or self._kept(user_id, arm, events)

    def _kept(self, user_id: str, arm: str, events: bytes) -> _Folded | None:
        folded = self._folded.get((user_id, arm))
        return folded if folded and folded.events == hash(events) else None

    def _changed_taste(self, user_id: str, events: bytes, trained: int) -> UserHistory | None:
        row_of = self.shelf.row
        news = [(row_of[item], enrolled) for item, enrolled in outcomes(events, trained) if item in row_of]
        if not news:
            return None
        taste = trained_taste(self.release.history, self.release.users.index(user_id))
        return taste if learn(taste, news) else None

    def _vector(self, taste: UserHistory) -> Floats | None:
        trained = self.shelf.trained
        positives = {
            row if row < trained else self._stand_in(row): weight
            for row, weight in taste.weights.items()
            if weight
        }
        if not positives:
            return None
        items, weights = np.fromiter(positives, np.int64), np.fromiter(positives.values(), np.float32)
        return self.release.fold_in.vector(items, weights)

    def _stand_in(self, added: int) -> int:
        """The release's nearest item, for fold-in, which knows no others."""
        return int(self._table(BASELINE).cosines(added, None)[: self.shelf.trained].argmax())

    def _most_popular(self, arm: str, category: str | None) -> tuple[Ints, Floats]:
        key = arm, category if category and category in self._by_category else None
        if key not in self._popular:
            self._popular[key] = self._candidates(partial(self._table(arm).scores, None), key[1], ())
        return self._popular[key]

    def _explore(
        self, listing: Listing, score: Scorer, category: str | None, skip: Collection[int]
    ) -> Listing:
        """Give the last place to a new item, drawn uniformly and so alike in both arms."""
        new, listed = self._new.get(category or None, []), {*listing.rows, *skip}
        # Of this many, at least one is eligible if any is.
        drawn = random.sample(new, min(len(new), len(listed) + 1))
        row = next((row for row in drawn if row not in listed), None)
        if row is None:
            return listing
        scores = np.concatenate([listing.scores[:-1], score(np.array([row]))])
        return Listing(listing.source, [*listing.rows[:-1], row], scores, explored=True)

    def _excluded(self, values: Sequence[str]) -> Collection[int]:
        """Each value is an item's id, or else several ids with commas between them."""
        if not values:
            return ()
        row_of = self.shelf.row
        ids = (one for value in values for one in ((value,) if value in row_of else value.split(",")))
        return {row_of[one] for one in ids if one in row_of}

    def _table(self, arm: str) -> Table:
        if arm not in self._tables:
            self._tables[arm] = Table(self.shelf, arm)
        return self._tables[arm]

    @cached_property
    def _withdrawn(self) -> bool:
        """Whether the release's candidates may include an item that is now hidden."""
        return bool((self.release.catalogue.on_sale > self.shelf.on_sale[: self.shelf.trained]).any())

    @cached_property
    def _unranked(self) -> Ints | None:
        """Items on sale that the release's candidates could not include."""
        on_sale = np.array(self.shelf.on_sale)
        on_sale[: self.shelf.trained] &= ~self.release.catalogue.on_sale
        return np.flatnonzero(on_sale) if on_sale.any() else None

    @cached_property
    def _by_category(self) -> dict[str, Ints]:
        rows = defaultdict(list)
        for row, category in enumerate(self.shelf.category):
            rows[category].append(row)
        return {category: np.array(members, np.int32) for category, members in rows.items()}

    @cached_property
    def _new(self) -> dict[str | None, list[int]]:
        """Items on sale that have no demand, by category, and all of them under None."""
        shelf = self.shelf
        new: dict[str | None, list[int]] = defaultdict(list)
        for row in (
            *np.flatnonzero(self.release.demand == 0).tolist(),
            *range(shelf.trained, len(shelf.ids)),
        ):
            if shelf.on_sale[row]:
                new[None].append(row)
                new[shelf.category[row]].append(row)
        return dict(new)
