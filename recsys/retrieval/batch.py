"""Lists and scores for many users at once. They are the list builder's, computed in blocks."""

from collections.abc import Sequence

import numpy as np

from recsys.arrays import Bools, Floats, Ints, pair_scores
from recsys.data.interactions import Interactions
from recsys.release.model import Release
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.history import Recent
from recsys.retrieval.request import ListRequest

_WORTH_TORCH = 500
"""For fewer users, loading torch takes longer than ranking them one at a time."""
_FOLDED_TOGETHER = 32
_BLOCK_SCORES = 1 << 23


def edges_of(release: Release) -> Interactions:
    """What the release was trained on."""
    history, n_users = release.history, len(release.users)
    user = np.repeat(np.arange(n_users, dtype=np.int32), np.diff(history.starts))
    columns = history.item, history.weight, history.taken, history.time
    return Interactions(n_users, len(release.catalogue), user, *columns)


class Batch:
    """One arm's answers at one moment.

    Users are numbered as in the release. `newcomers`, whom only recent feedback knows, follow them.
    """

    def __init__(
        self, builder: ListBuilder, arm: str, recent: Recent, newcomers: Sequence[str], at: float
    ) -> None:
        self._builder, self._arm, self._recent, self._newcomers, self._at = (
            builder,
            arm,
            recent,
            newcomers,
            at,
        )
        self._scores, release = builder.scores(arm), builder.release
        self._edges = edges_of(release)
        n_users = len(release.users)
        self._changed = np.arange(n_users + len(newcomers)) >= n_users
        """Users whose vector may not be the stored one."""
        indexes = release.users.indexes(recent.users)
        self._changed[indexes[indexes >= 0]] = True
        if release.fold_in.ordered:
            self._changed[:n_users] |= [
                release.fold_in.in_visit(one, at) for one in builder.catalogue.last_times
            ]

    def lists(self, users: Ints, request: ListRequest) -> tuple[Ints, Floats]:
        """[users, k] rows and scores, padded with -1 and -inf. It takes the fields of `SimilarRequest`."""
        builder, k = self._builder, request.k
        allowed = builder.selection(request).mask.copy()
        allowed[builder.catalogue.rows_of(request.exclude)] = False
        rows, scores = np.full((len(users), k), -1, np.int32), np.full((len(users), k), -np.inf, np.float32)
        changed, stored = self._changed[users], builder.release.arms[self._arm]
        todo = np.flatnonzero(~changed)
        if k <= stored.top_items.shape[1]:
            depth = k if request.plain and not builder.edited else None
            top = stored.top_items[users[todo], :depth], stored.top_scores[users[todo], :depth]
            rows[todo], scores[todo] = top if depth else self._eligible(*top, allowed, request)
            todo = todo[(rows[todo, -1] < 0) | self._outranked(users[todo], scores[todo, -1])]
        if len(todo) >= _WORTH_TORCH:
            top = self._ranked(users[todo], 4 * k if request.max_per_supplier else k, allowed)
            rows[todo], scores[todo] = self._eligible(*top, allowed, request)
            todo = todo[(rows[todo, -1] < 0) & (top[0][:, -1] >= 0)]

        singly, request = np.append(todo, np.flatnonzero(changed)), request.at_moment(self._at)
        rows[singly], scores[singly] = -1, -np.inf
        for start in range(0, len(singly), _FOLDED_TOGETHER):
            places = singly[start : start + _FOLDED_TOGETHER].tolist()
            user_ids = [self._id(user) for user in users[places].tolist()]
            builder.fold(self._arm, user_ids, self._recent, self._at)
            for place, user_id in zip(places, user_ids, strict=True):
                listing = builder.recommend(user_id, self._arm, request, self._recent)
                rows[place, : len(listing.rows)] = listing.rows
                scores[place, : len(listing.rows)] = listing.scores
        return rows, scores

    def scores(self, users: Ints, rows: Ints) -> Floats:
        """The scores that order the lists. -1 is unknown: such a user gets `popular`, such an item NaN."""
        arm, release = self._scores, self._builder.release
        n_users = len(release.users)
        stored = np.where(users < n_users, users, -1)
        scores = pair_scores(release.user_vectors, arm.items, stored, rows) + arm.bias[rows]
        scores = np.where(np.append(self._edges.has_positives, False)[stored], scores, arm.popular[rows])

        pairs = np.flatnonzero(self._changed[users] & (users >= 0))
        pairs = pairs[users[pairs].argsort(kind="stable")]
        changed, starts = np.unique(users[pairs], return_index=True)
        for number, own in zip(changed.tolist(), np.split(pairs, starts)[1:], strict=True):
            index, items = number if number < n_users else None, rows[own]
            if user := self._builder.changed_user(self._id(number), index, self._arm, self._recent, self._at):
                vector = user.vector
                scores[own] = (
                    arm.popular[items] if vector is None else arm.items[items] @ vector + arm.bias[items]
                )
        return np.where(rows < 0, np.float32(np.nan), scores)

    def _id(self, user: int) -> str:
        known = self._builder.release.users
        return known[user] if user < len(known) else self._newcomers[user - len(known)]

    def _eligible(
        self, top: Ints, scores: Floats, allowed: Bools, request: ListRequest
    ) -> tuple[Ints, Floats]:
        """The first k of each row of candidates that the request allows."""
        keep = np.append(allowed, False)[top]
        if request.max_per_supplier:
            suppliers = np.where(keep, self._builder.catalogue.supplier_codes[top], 0)
            keep &= (suppliers == 0) | (_earlier_alike(suppliers) < request.max_per_supplier)
        if keep[:, : request.k].all():
            return top[:, : request.k], scores[:, : request.k]
        first = np.arange(len(top))[:, None], (~keep).argsort(axis=1, kind="stable")[:, : request.k]
        return np.where(keep[first], top[first], -1), np.where(
            keep[first], scores[first], np.float32(-np.inf)
        )

    def _outranked(self, users: Ints, last: Floats) -> Bools:
        """Whether an item that the stored candidates could not include reaches each user's last score."""
        arm, unranked = self._scores, self._builder.unranked
        if unranked is None:
            return np.zeros(len(users), bool)
        vectors, items, bias = self._builder.release.user_vectors, arm.items[unranked].T, arm.bias[unranked]
        blocks = np.array_split(users, 1 + len(users) * len(unranked) // _BLOCK_SCORES)
        highest = np.concatenate([(vectors[block] @ items + bias).max(axis=1) for block in blocks])
        return np.where(self._edges.has_positives[users], highest, arm.popular[unranked].max()) >= last

    def _ranked(self, users: Ints, depth: int, allowed: Bools) -> tuple[Ints, Floats]:
        from recsys.retrieval.scorer import Scorer  # It loads torch, which stored candidates do not need.

        arm = self._scores
        scorer = Scorer(self._builder.release.user_vectors, arm.items, arm.bias)
        return scorer.lists(self._edges, depth, allowed, arm.popular, users)


def _earlier_alike(codes: Ints) -> Ints:
    """For each cell, how many before it in its row have the same code."""
    order = codes.argsort(axis=1, kind="stable")
    ordered, column = np.take_along_axis(codes, order, 1), np.arange(codes.shape[1])
    run_starts = np.where(np.diff(ordered, axis=1, prepend=-1) != 0, column, 0)
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, column - np.maximum.accumulate(run_starts, axis=1), 1)
    return counts
