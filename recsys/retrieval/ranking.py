"""Filling a list's places from ranked candidates where they suffice, or by scoring every eligible item."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.filters import Selection
from recsys.retrieval.scoring import best

ScoreRows = Callable[[Ints | None], Floats]
"""A new array of the scores of some rows, in rising order, or of all."""
Ranked = tuple[list[int], Floats]
"""Rows, best first, and their scores."""


class Places(NamedTuple):
    """The places to fill, and the rules that depend on the rest of the list."""

    catalogue: LiveCatalogue
    size: int
    skip: Collection[int]
    max_per_supplier: int | None = None
    ahead: Sequence[int] = ()
    """Rows that the list already has. They count toward their suppliers' limit."""

    def pick(self, top: Ints, scores: Floats, selection: Selection) -> Ranked | None:
        """The first eligible candidates, or None if they run out. A row of -1 is padding."""
        if selection.narrow and np.count_nonzero(selection.mask.take(top)) < self.size:
            return None
        rows, places = self._walk(top, selection.flags)
        return (rows, scores.take(places)) if len(rows) == self.size else None

    def rank(self, score: ScoreRows, rows: Ints | None) -> Ranked:
        """The best of some rows, or of all. Fewer than `size` only if no more are eligible."""
        skip: Ints = np.fromiter(self.skip, np.int32, len(self.skip))
        scores = score(rows)
        if rows is not None and len(skip):
            places = rows.searchsorted(skip)
            skip = places[rows.take(places, mode="clip") == skip] if len(rows) else places[:0]
        depth = 4 * self.size if self.max_per_supplier else self.size
        while True:
            top, top_scores = best(scores, skip, depth)
            if not self.max_per_supplier:
                return (top if rows is None else rows[top]).tolist(), top_scores
            chosen, kept = self._walk(top if rows is None else rows[top], self.catalogue.on_sale)
            if len(chosen) == self.size or len(top) < depth:
                return chosen, top_scores.take(kept)
            depth *= 2
            # Without the rest of the full suppliers' items, or one large supplier could fill any depth.
            codes = self.catalogue.supplier_codes
            used = np.bincount(codes[[*self.ahead, *chosen]], minlength=len(codes) + 1)
            full = (used >= self.max_per_supplier) & (np.arange(len(used)) > 0)
            blocked = full[codes if rows is None else codes[rows]]
            blocked[top[kept]] = False
            skip = np.flatnonzero(blocked)

    def fits(self, row: int) -> bool:
        """Whether one more item may follow those `ahead`."""
        supplier, limit = self.catalogue.supplier, self.max_per_supplier
        if row in self.skip or row in self.ahead:
            return False
        return (
            not (limit and supplier[row]) or sum(supplier[one] == supplier[row] for one in self.ahead) < limit
        )

    def _walk(self, top: Ints, allowed: Sequence[int]) -> tuple[list[int], list[int]]:
        catalogue, size, skip, limit, ahead = self
        rows: list[int] = []
        places: list[int] = []
        supplier, used = catalogue.supplier, dict[str, int]()
        for row in ahead:
            used[supplier[row]] = used.get(supplier[row], 0) + 1
        for place, row in enumerate(top.tolist()):
            if not allowed[row] or row < 0 or row in skip:
                continue
            if limit and (name := supplier[row]):
                used[name] = seen = used.get(name, 0) + 1
                if seen > limit:
                    continue
            rows.append(row)
            places.append(place)
            if len(rows) == size:
                break
        return rows, places
