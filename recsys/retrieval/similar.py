"""Ranking items by their likeness to one item.

Items that share users with it score above 0, by `CoOccurrence`. The rest follow from 0 to -1, by the cosine
of the baseline's vectors. Items without demand come last, since their vectors are only estimates.
"""

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.release.model import BASELINE, CANDIDATES
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.filters import Selection
from recsys.retrieval.scoring import ArmScores, best


class SimilarItems:
    """Valid until the catalogue's next edit."""

    def __init__(self, catalogue: LiveCatalogue, baseline: ArmScores) -> None:
        self._catalogue, self._baseline = catalogue, baseline
        self._new = np.ones(len(catalogue.ids), bool)
        self._new[: catalogue.trained] = catalogue.release.demand == 0
        self._stand_ins: dict[int, int] = {}

    def candidates(self, row: int, selection: Selection) -> tuple[Ints, Floats]:
        """The start of the ranking. It may include the item itself."""
        rows, scores = self._catalogue.co_occurrence.of(row)
        allowed = selection.mask[rows]
        rows, scores = rows[allowed], scores[allowed]
        if len(rows) <= CANDIDATES:
            near = self._nearby(row)
            rows = selection.rows if near is None else np.union1d(rows, near[selection.mask[near]])
            scores = self.scores(row, rows)
        places, scores = best(scores, [], CANDIDATES + 1)
        return rows[places], scores

    def scores(self, row: int, rows: Ints | None) -> Floats:
        """For some rows that are on sale, in rising order."""
        rows = np.flatnonzero(self._catalogue.on_sale) if rows is None else rows
        scores: Floats = (self._baseline.cosines(row, rows) - 1) / 2 - self._new[rows]
        others, shared = self._catalogue.co_occurrence.of(row)
        among = np.isin(others, rows)
        scores[rows.searchsorted(others[among])] = shared[among]
        return scores

    def stand_in(self, row: int) -> int:
        """For a new item, the nearest one that has events: fold-in knows no others."""
        if row not in self._stand_ins:
            rows = self._nearby(row)
            if rows is None or not len(rows):
                rows = np.flatnonzero(~self._new)
            self._stand_ins[row] = int(rows[self._baseline.cosines(row, rows).argmax()])
        return self._stand_ins[row]

    def _nearby(self, row: int) -> Ints | None:
        """Items with events that the index proposes, in rising order. None without an index."""
        if (index := self._catalogue.indexes.get(BASELINE)) is None:
            return None
        near = index.search(self._baseline.vectors([row]), 2 * index.depth, with_bias=False)[0]
        return np.sort(near[(near >= 0) & ~self._new[near]])
