"""The one list builder. The service, `export`, `score` and `Recommender` all call it, and it loads no torch.

A user's list comes from the candidates that the release stores, for as long as their vector is the stored
one. After newer feedback, a `context`, or within a visit, the vector is folded in again.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.errors import InputError
from recsys.release.model import BASELINE, CANDIDATES
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.explanation import explain
from recsys.retrieval.filters import Filters, Selection
from recsys.retrieval.history import NOTHING_RECENT, Positives, Recent, UserHistory, last_time
from recsys.retrieval.ranking import Places, Ranked, ScoreRows
from recsys.retrieval.request import MAX_CANDIDATES, MAX_CONTEXT, MAX_PINS, ListRequest, SimilarRequest
from recsys.retrieval.scoring import ArmScores, Cache, best
from recsys.retrieval.similar import SimilarItems
from recsys.retrieval.trials import TrialQueue, Trials

MODEL, FOLD_IN, POPULAR = "model", "fold_in", "popular"
CACHED_USERS, CACHED_ITEMS = 4096, 32_768
"""Folded-in users, and items of /similar, whose candidates are kept: about 1 kB each."""
SELECTION_BYTES = 32 << 20
"""For the items that recent filters allowed, at up to 5 bytes for each item of the catalogue."""


class Listing(NamedTuple):
    source: str
    rows: list[int]
    scores: Floats
    explored: bool = False
    """Whether the last place went to a new item."""
    pinned: int = 0
    """So many of the first items were pinned."""
    because: list[list[str] | str] | None = None
    """For each item, if the request asked: ids of the user's items, or a word of `explanation`."""


@dataclass(slots=True)
class User:
    """A user as one arm sees them at one moment."""

    source: str
    vector: Floats | None
    """None for a user without positives."""
    taken: Ints
    candidates: tuple[Ints, Floats] | None = None


class _Folded(NamedTuple):
    version: int
    """The hash of the recent events that it was made from."""
    last_time: float
    in_visit: bool
    user: User | None
    """None if the stored vector and candidates still hold."""


class ListBuilder:
    """Lists from one catalogue. Make a new builder after each edit of it."""

    def __init__(self, catalogue: LiveCatalogue) -> None:
        self.catalogue, self.release = catalogue, catalogue.release
        history = self.release.history
        self._starts, self._weights = history.starts.data, history.weight.data
        self._ordered = self.release.fold_in.ordered
        self._filters = Filters(catalogue)
        self._arms: dict[str, ArmScores] = {}
        self._folded: Cache[tuple[str, str], _Folded] = Cache(CACHED_USERS)
        self._similar: Cache[tuple[int, bytes], tuple[Ints, Floats]] = Cache(CACHED_ITEMS)
        self._selections: Cache[bytes, Selection] = Cache(
            min(max(SELECTION_BYTES // (5 * len(catalogue.ids)), 8), 1024)
        )

    def recommend(
        self,
        user_id: str,
        arm: str,
        request: ListRequest,
        recent: Recent = NOTHING_RECENT,
        trials: Trials | None = None,
    ) -> Listing:
        """With `trials`, a first page may give its last place to a new item that suits the user."""
        index = self.release.users.index(user_id)
        user = None
        if request.context:
            user = self._user_of(*self._edges(user_id, request, recent), request.moment)
        elif self._ordered or user_id in recent.users:
            user = self.changed_user(user_id, index, arm, recent, request.moment)
        trial = self._draw_trial(trials, user_id, user, index) if trials else None
        ready = trial is None and not request.for_one_user
        if ready and (listing := self._ready_list(user, index, arm, request)):
            return listing

        listing = self._list(user or self.stored_user(index, arm), arm, request, trial)
        # It counts even where its own score listed it, or a successful item's trial would never end.
        if trials and trial is not None and trial in listing.rows:
            trials.count(self.catalogue.ids[trial], user_id)
        if request.explain:
            positives, _ = self._edges(user_id, request, recent)
            at = time.time() if request.moment is None else request.moment
            own = positives.rows.tolist(), self._known(positives), at
            because = explain(self.catalogue, self.scores(arm), listing.rows, listing.pinned, *own)
            return listing._replace(because=because)
        return listing

    def similar(self, row: int, request: SimilarRequest) -> Ranked:
        """The items that the same people took, which are the same in every arm."""
        selection, skip = self.selection(request), {row, *self.catalogue.rows_of(request.exclude)}
        if (top := self._similar.get((row, request.selection))) is None:
            top = self._similar.keep((row, request.selection), self._similar_items.candidates(row, selection))
        places = Places(self.catalogue, request.k, skip, request.max_per_supplier)
        score = partial(self._similar_items.scores, row)
        return places.pick(*top, selection) or places.rank(score, selection.rows)

    def fold(self, arm: str, user_ids: Iterable[str], recent: Recent, at: float | None = None) -> None:
        """Keep the candidates of the users whose vectors have changed. Many at once cost less for each."""
        index = self.release.users.index
        changed = (self.changed_user(one, index(one), arm, recent, at) for one in user_ids)
        users = [user for user in changed if user and user.candidates is None]
        self._rank_candidates(users, arm)

    def changed_user(
        self, user_id: str, index: int | None, arm: str, recent: Recent, at: float | None
    ) -> User | None:
        """The user as they are at that moment, by default now, or None if that is as the release has them."""
        events = recent.users.get(user_id)
        if events is None and (index is None or not self._in_visit(self.catalogue.last_times[index], at)):
            return None
        kept = self._folded.get((user_id, arm))
        if kept and kept.version == hash(events) and kept.in_visit == self._in_visit(kept.last_time, at):
            return kept.user
        history, at = UserHistory(self.release, index), time.time() if at is None else at
        changed = history.apply(self._untrained(user_id, recent))
        positives, taken = history.edges()
        in_visit = self._in_visit(newest := last_time(positives), at)
        user = self._user_of(positives, taken, at) if changed or in_visit else None
        return self._folded.keep((user_id, arm), _Folded(hash(events), newest, in_visit, user)).user

    def stored_user(self, index: int | None, arm: str) -> User:
        """The user as the release has them. None is a stranger."""
        if index is None:
            return User(POPULAR, None, _NO_ROWS)
        history, stored, source = self.release.history, self.release.arms[arm], self._source(index)
        edges = slice(self._starts[index], self._starts[index + 1])
        vector = self.release.user_vectors[index] if source == MODEL else None
        user = User(source, vector, history.item[edges][history.taken[edges]])
        user.candidates = self._with_unranked(user, arm, stored.top_items[index], stored.top_scores[index])
        return user

    def selection(self, request: SimilarRequest) -> Selection:
        """The items on sale that the request's `category` and `filter` allow."""
        if not (key := request.selection):
            return self._filters.on_sale
        return self._selections.get(key) or self._selections.keep(
            key, self._filters.select(request.category, request.filter)
        )

    def scores(self, arm: str) -> ArmScores:
        if arm not in self._arms:
            self._arms[arm] = ArmScores(self.catalogue, arm)
        return self._arms[arm]

    @cached_property
    def edited(self) -> bool:
        """Whether other items are on sale than when the release stored its candidates."""
        return not np.array_equal(self._filters.on_sale.rows, np.flatnonzero(self.release.catalogue.on_sale))

    @cached_property
    def unranked(self) -> Ints | None:
        """Items on sale that the release's candidates could not include."""
        on_sale = self._filters.on_sale.mask.copy()
        on_sale[: self.catalogue.trained] &= ~self.release.catalogue.on_sale
        return np.flatnonzero(on_sale) if on_sale.any() else None

    def _ready_list(
        self, user: User | None, index: int | None, arm: str, request: ListRequest
    ) -> Listing | None:
        """From candidates that are at hand, which lack the user's own items. Most requests end here."""
        k, is_stored = request.k, user is None and index is not None
        if user is not None:
            source, top = user.source, user.candidates
        elif index is None:
            source, top = POPULAR, self.selection(request).popular.get(arm)
        else:
            stored = self.release.arms[arm]
            source, top = self._source(index), (stored.top_items[index], stored.top_scores[index])
        if top is None:
            return None
        if request.plain and not (is_stored and self.edited):
            rows = top[0][:k].tolist()
            return Listing(source, rows, top[1][:k]) if len(rows) == k and rows[-1] >= 0 else None
        skip = set(self.catalogue.rows_of(request.exclude)) if request.exclude else ()
        places = Places(self.catalogue, k, skip, request.max_per_supplier)
        if (ranked := places.pick(*top, self.selection(request))) is None:
            return None
        if is_stored and self.unranked is not None:
            vector = self.release.user_vectors[index] if source == MODEL else None
            if self.scores(arm).of(vector, self.unranked, _UNRANKED).max() >= ranked[1][-1]:
                return None
        return Listing(source, *ranked)

    def _list(self, user: User, arm: str, request: ListRequest, trial: int | None) -> Listing:
        catalogue, selection = self.catalogue, self.selection(request)
        score = partial(self.scores(arm).of, user.vector)
        skip = set(user.taken.tolist())
        if request.exclude:
            skip.update(catalogue.rows_of(request.exclude))
        end, pins, only = request.offset + request.k, [], None
        if request.pin:
            pins = self._rows(request.pin, "pin", MAX_PINS)
            pins = [row for row in pins if catalogue.on_sale[row] and row not in skip][:end]
            skip.update(pins)
        if request.candidates is not None:
            named = self._rows(request.candidates, "candidates", MAX_CANDIDATES)
            only = np.fromiter(named if skip.isdisjoint(named) else set(named) - skip, np.int32)
            only, skip = only[selection.mask.take(only)], set()
            only.sort()

        places = Places(catalogue, end - len(pins), skip, request.max_per_supplier, pins)
        rows: list[int]
        if not places.size:
            rows, scores = [], np.zeros(0, np.float32)
        elif only is not None:
            rows, scores = places.rank(score, only)
        else:
            narrowed = selection.rows if request.selection else None
            top = self._candidates(user, arm, selection, narrowed)
            rows, scores = (top and places.pick(*top, selection)) or places.rank(
                partial(score, key=request.selection), narrowed
            )
        if pins:
            rows, scores = pins + rows, np.concatenate([_scores_in_order(score, pins), scores])

        # A list that is short already has every eligible item.
        if trial is not None and not request.offset and only is None and len(rows) == end > len(pins):
            others = places._replace(skip={*skip, rows[-1]}, ahead=rows[:-1])
            if selection.mask[trial] and others.fits(trial):
                scores = np.concatenate([scores[:-1], score(np.array([trial]))])
                return Listing(user.source, [*rows[:-1], trial], scores, True, len(pins))
        first = request.offset
        return Listing(user.source, rows[first:], scores[first:], False, max(len(pins) - first, 0))

    def _draw_trial(self, trials: Trials, user_id: str, user: User | None, index: int | None) -> int | None:
        if user or index is None:
            return self._trial_queue.draw(trials, user_id, user.vector if user else None)
        return self._trial_queue.draw(trials, user_id, self.release.user_vectors[index])

    def _candidates(
        self, user: User, arm: str, selection: Selection, narrowed: Ints | None
    ) -> tuple[Ints, Floats] | None:
        """A ranked start of the user's list, unless scoring the selection's items is less work."""
        if user.candidates:
            return user.candidates
        if user.vector is None:
            if arm not in selection.popular:
                places, scores = best(self.scores(arm).of(None, selection.rows), [], CANDIDATES)
                selection.popular[arm] = selection.rows[places], scores
            return selection.popular[arm]
        if narrowed is None or (arm in self.catalogue.indexes and not selection.narrow):
            self._rank_candidates([user], arm)
        return user.candidates

    def _rank_candidates(self, users: list[User], arm: str) -> None:
        scores, exact = self.scores(arm), users
        index = self.catalogue.indexes.get(arm)
        if index and (personal := [user for user in users if user.vector is not None]):
            exact = [user for user in users if user.vector is None]
            vectors = np.array([user.vector for user in personal])
            proposed = index.nearest(vectors, [user.taken for user in personal])
            for user, rows in zip(personal, proposed, strict=True):
                places, values = best(scores.of(user.vector, rows), [], CANDIDATES)
                user.candidates = self._with_unranked(user, arm, rows[places], values)
        for user, every in zip(exact, scores.of_each([one.vector for one in exact]), strict=True):
            user.candidates = best(every, user.taken, CANDIDATES)

    def _with_unranked(self, user: User, arm: str, top: Ints, scores: Floats) -> tuple[Ints, Floats]:
        """Items that the release could not rank join its candidates, as far down as those go."""
        if self.unranked is None or not len(top):
            return top, scores
        more = self.scores(arm).of(user.vector, self.unranked, _UNRANKED)
        if not len(better := np.flatnonzero(more > scores[-1])):
            return top, scores
        better = better[~np.isin(self.unranked[better], user.taken)]
        top, scores = np.append(top, self.unranked[better]), np.append(scores, more[better])
        order = np.lexsort((top, -scores))
        return top[order], scores[order]

    def _edges(self, user_id: str, request: ListRequest, recent: Recent) -> tuple[Positives, Ints]:
        history = UserHistory(self.release, self.release.users.index(user_id))
        history.apply(self._untrained(user_id, recent))
        if context := self._rows(request.context, "context", MAX_CONTEXT):
            history.add_context(context, time.time() if request.moment is None else request.moment)
        return history.edges()

    def _untrained(self, user_id: str, recent: Recent) -> list[tuple[int, int, float]]:
        row_of = self.catalogue.row
        return [
            (row_of[item], kind, when) for item, kind, when in recent.untrained(user_id) if item in row_of
        ]

    def _user_of(self, positives: Positives, taken: Ints, at: float | None) -> User:
        if not len(positives.rows):
            return User(POPULAR, None, taken)
        vector = self.release.fold_in.vector(*self._known(positives), time.time() if at is None else at)
        return User(FOLD_IN, vector, taken)

    def _known(self, positives: Positives) -> Positives:
        """With a stand-in for each new item."""
        if self._placed_by_text is None or not (new := self._placed_by_text.take(positives.rows)).any():
            return positives
        rows = positives.rows.copy()
        rows[new] = [self._similar_items.stand_in(row) for row in rows[new].tolist()]
        return positives._replace(rows=rows)

    @cached_property
    def _placed_by_text(self) -> Bools | None:
        mask = self.catalogue.placed_by_text()
        return mask if mask.any() else None

    def _rows(self, values: Sequence[str], field: str, limit: int) -> list[int]:
        if len(rows := self.catalogue.rows_of(values)) > limit:
            raise InputError(f"{field}: {len(rows):,} items, and the limit is {limit:,}. Send fewer.")
        return rows

    def _source(self, index: int) -> str:
        return MODEL if any(self._weights[self._starts[index] : self._starts[index + 1]]) else POPULAR

    @cached_property
    def _similar_items(self) -> SimilarItems:
        return SimilarItems(self.catalogue, self.scores(BASELINE))

    def _in_visit(self, newest: float, at: float | None) -> bool:
        return self._ordered and self.release.fold_in.in_visit(newest, time.time() if at is None else at)

    @cached_property
    def _trial_queue(self) -> TrialQueue:
        return TrialQueue(self.catalogue, self.scores(BASELINE).vectors)


_UNRANKED = b"unranked"
_NO_ROWS = np.zeros(0, np.int32)


def _scores_in_order(score: ScoreRows, rows: list[int]) -> Floats:
    rising, places = np.unique(rows, return_inverse=True)
    return score(rising)[places]
