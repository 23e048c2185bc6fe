"""One arm's scores over a catalogue's rows, and the best of them. The lower row wins a tie."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.errors import InputError
from recsys.release.model import FAIR
from recsys.retrieval.catalogue import LiveCatalogue

_WORTH_A_PRODUCT = 6
"""A matrix product first repacks the items, which costs about as much as scoring four vectors."""
_WORTH_A_PARTITION = 128
"""Fewer scores are quicker to sort whole."""
_SUBSETS, _SUBSET_BYTES = 24, 1 << 20
"""So many sets of rows, of up to this size, keep a copy of their vectors, since gathering them is slow."""

K = TypeVar("K")
V = TypeVar("V")


class Cache(OrderedDict[K, V]):
    """It forgets its oldest entry."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def keep(self, key: K, value: V) -> V:
        self[key] = value
        if len(self) > self._size:
            self.popitem(last=False)
        return value


class ArmScores:
    """Valid until the catalogue's next edit. The methods score an item that is not on sale as -inf."""

    def __init__(self, catalogue: LiveCatalogue, arm: str) -> None:
        release = catalogue.release
        if arm not in release.arms:
            remedy = (
                "Retrain with --items and without --baseline-only" if arm == FAIR else "Name one of those"
            )
            raise InputError(
                f"Release {release.id} has no {arm} arm, only {', '.join(release.arms)}. {remedy}."
            )
        stored = release.arms[arm]
        self._items, (self._added, added_bias) = stored.items, catalogue.added(arm)
        self.bias: Floats = np.concatenate([stored.bias, added_bias])
        # Nobody has an added item yet, so it comes last.
        last = np.full(len(self._added), stored.popular.min(), np.float32)
        self.popular: Floats = np.concatenate([stored.popular, last])
        self._off_sale = np.where(catalogue.on_sale, np.float32(0), np.float32(-np.inf))
        self._bias, self._popular = self.bias + self._off_sale, self.popular + self._off_sale
        self._subsets: Cache[bytes, tuple[Floats, Floats]] = Cache(_SUBSETS)

    @cached_property
    def items(self) -> Floats:
        """Every row's vector. With added items this is a copy, which a worker has no need of."""
        return np.concatenate([self._items, self._added]) if len(self._added) else self._items

    def vectors(self, rows: Sequence[int]) -> Floats:
        trained = len(self._items)
        return np.stack([self._items[row] if row < trained else self._added[row - trained] for row in rows])

    def of(self, vector: Floats | None, rows: Ints | None, key: bytes = b"") -> Floats:
        """For some rows, in rising order, or for all. Without a vector, the popular scores.

        `key` names a set of rows that is likely to be asked for again.
        """
        if vector is None:
            return self._popular.copy() if rows is None else self._popular[rows]
        if key and rows is not None and len(rows) * vector.nbytes <= _SUBSET_BYTES:
            items, bias = self._subsets.get(key) or self._subsets.keep(
                key, (self._take(rows), self._bias[rows])
            )
            return items @ vector + bias
        scores = self._dot(vector, rows)
        scores += self._bias if rows is None else self._bias.take(rows)
        return scores

    def of_each(self, vectors: Sequence[Floats | None]) -> Iterator[Floats]:
        """For all rows. One product for several vectors reads the items once."""
        personal = [vector for vector in vectors if vector is not None]
        if len(personal) < _WORTH_A_PRODUCT:
            return iter([self.of(vector, None) for vector in vectors])
        stacked = np.stack(personal)
        scores = stacked @ self._items.T
        if len(self._added):
            scores = np.hstack([scores, stacked @ self._added.T])
        scores += self._bias
        rows = iter(scores)
        return (self.of(None, None) if vector is None else next(rows) for vector in vectors)

    def cosines(self, row: int, rows: Ints | None = None) -> Floats:
        """Between one item and some rows, in rising order, or all."""
        direction, chosen = self.vectors([row])[0] / self._norms[row], slice(None) if rows is None else rows
        cosines: Floats = self._dot(direction, rows) / self._norms[chosen] + self._off_sale[chosen]
        return cosines

    def _dot(self, vector: Floats, rows: Ints | None) -> Floats:
        trained, added = len(self._items), self._added
        if rows is None:
            scores = self._items @ vector
            return np.concatenate([scores, added @ vector]) if len(added) else scores
        # Copying rows out costs about as much as scoring three.
        if 4 * len(rows) > trained:
            return self._dot(vector, None)[rows]
        return self._take(rows) @ vector

    def _take(self, rows: Ints) -> Floats:
        """The vectors of some rows, in rising order."""
        trained = len(self._items)
        if not len(rows) or rows[-1] < trained:
            return self._items.take(rows, axis=0)
        split = rows.searchsorted(trained)
        return np.concatenate([self._items[rows[:split]], self._added[rows[split:] - trained]])

    @cached_property
    def _norms(self) -> Floats:
        squares = [np.einsum("ij,ij->i", part, part) for part in (self._items, self._added)]
        norms: Floats = np.maximum(np.sqrt(np.concatenate(squares)), 1e-12)
        return norms


def best(scores: Floats, skip: Ints | list[int], k: int) -> tuple[Ints, Floats]:
    """The places and values of the k highest scores above -inf, best first. `skip` is set to -inf."""
    if len(skip):
        scores[skip] = -np.inf
    if len(scores) <= _WORTH_A_PARTITION:
        order = (-scores).argsort(kind="stable")[:k].astype(np.int32)
        if len(values := scores.take(order)) and values[-1] > -np.inf:
            return order, values
    floor = -np.inf
    if len(scores) > k:
        partitioned = scores.copy()
        partitioned.partition(-k)
        floor = partitioned[-k]
    (places,) = (scores >= floor if floor > -np.inf else scores > floor).nonzero()
    places = places.take((-scores.take(places)).argsort(kind="stable")[:k])
    return places.astype(np.int32), scores.take(places)
