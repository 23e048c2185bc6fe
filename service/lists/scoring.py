"""Scores over a shelf's rows, and the best of them. The lower row wins a tie."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from recsys.arrays import Floats, Ints
from service.lists.live_catalogue import LiveCatalogue

_WORTH_A_PRODUCT = 6
"""A matrix product first repacks the items, which costs about as much as scoring four vectors."""


class Table:
    """One arm over a shelf, until the shelf's next edit. Items that are not on sale score -inf."""

    def __init__(self, shelf: LiveCatalogue, arm: str) -> None:
        self._arm = shelf.release.arms[arm]
        self._items, self._added = self._arm.items, shelf.added(arm, "items")
        self._barred = np.where(shelf.on_sale, np.float32(0), np.float32(-np.inf))
        self._bias = np.concatenate([self._arm.bias, shelf.added(arm, "bias")]) + self._barred

    def scores(self, vector: Floats | None, rows: Ints | None) -> Floats:
        """For some rows, in rising order, or for all. Without a vector, the popular scores."""
        if vector is None:
            return self._popular.copy() if rows is None else self._popular[rows]
        scores = self._dot(vector, rows)
        scores += self._bias if rows is None else self._bias[rows]
        return scores

    def scores_of_each(self, vectors: Sequence[Floats | None]) -> Iterator[Floats]:
        """For all rows. One product for several vectors reads the items once."""
        personal = [vector for vector in vectors if vector is not None]
        if len(personal) < _WORTH_A_PRODUCT:
            return iter([self.scores(vector, None) for vector in vectors])
        stacked = np.stack(personal)
        scores = stacked @ self._items.T
        if len(self._added):
            scores = np.hstack([scores, stacked @ self._added.T])
        scores += self._bias
        rows = iter(scores)
        return (self.scores(None, None) if vector is None else next(rows) for vector in vectors)

    def cosines(self, row: int, rows: Ints | None) -> Floats:
        """Between one item and some rows, or all."""
        trained = len(self._items)
        vector = self._items[row] if row < trained else self._added[row - trained]
        chosen = slice(None) if rows is None else rows
        cosines: Floats = (
            self._dot(vector / self._norms[row], rows) / self._norms[chosen] + self._barred[chosen]
        )
        return cosines

    def _dot(self, vector: Floats, rows: Ints | None) -> Floats:
        trained, added = len(self._items), self._added
        if rows is None:
            scores = self._items @ vector
            return np.concatenate([scores, added @ vector]) if len(added) else scores
        # Copying rows out costs about as much as scoring three.
        if 4 * len(rows) > trained:
            return self._dot(vector, None)[rows]
        if not len(added):
            return self._items.take(rows, axis=0) @ vector
        split = rows.searchsorted(trained)
        return np.concatenate([self._items[rows[:split]], added[rows[split:] - trained]]) @ vector

    @cached_property
    def _popular(self) -> Floats:
        # Nobody has an added item yet, so it comes last.
        last = np.full(len(self._added), self._arm.popular.min(), np.float32)
        popular: Floats = np.concatenate([self._arm.popular, last]) + self._barred
        return popular

    @cached_property
    def _norms(self) -> Floats:
        squares = [np.einsum("ij,ij->i", part, part) for part in (self._items, self._added)]
        norms: Floats = np.maximum(np.sqrt(np.concatenate(squares)), 1e-12)
        return norms


def best(scores: Floats, skip: Ints | list[int], k: int) -> tuple[Ints, Floats]:
    """The places and values of the k highest scores above -inf, best first. `skip` is set to -inf."""
    scores[skip] = -np.inf
    floor = np.partition(scores, -k)[-k] if len(scores) > k else -np.inf
    (places,) = (scores >= floor if floor > -np.inf else scores > floor).nonzero()
    places = places[(-scores[places]).argsort(kind="stable")[:k]]
    return places.astype(np.int32), scores[places]
