"""The few (user, item) pairs that could reach a top 10 once groups and suppliers are rescaled.

The floors and the calibration rank the same users dozens of times. Scoring every item each time would
take minutes, so it is done once, and the later rankings sort only these pairs.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from recsys import distributed
from recsys.arrays import Bools, Floats, Ints, gather_rows, row_starts
from recsys.data.catalogue import Catalogue
from recsys.data.interactions import Interactions
from recsys.metrics.ranking import TOP
from recsys.retrieval.scorer import Scorer

BLOCK_SCORES = 1 << 21
MIN_SHARED_SCORES = 1 << 28
"""Under torchrun, a search through so many scores is worth dividing among the ranks."""
TIE_BREAK = 1e-5
"""Taken off the score of each further copy of a vector, so that a list holds ten items and not every tie."""
SPARE_PAIRS = 12
"""Kept for each supplier beyond its quota, because other suppliers compete for the same users' slots."""


@dataclass(frozen=True)
class Candidates:
    """Pairs in the order of `row`, which is the user's place in `users`."""

    users: Ints
    row: Ints
    item: Ints
    height: Floats
    """The score less the pivot."""

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        known: Interactions,
        catalogue: Catalogue,
        users: Ints,
        weights: Floats,
        *,
        depth: int,
        quota: Floats,
        pivot: float,
    ) -> Self:
        """Each user's best `depth` items of each group, and each supplier's pairs that are nearest a top 10.

        `quota` is each supplier's number of pairs per user, where a pair counts as much as its user's weight,
        whose mean is 1. `users` must be in random order, since the first ones set the bar for the rest.
        """
        copy = _copy_numbers(scorer, known, catalogue, quota)
        offered = np.flatnonzero(catalogue.on_sale & (copy <= TOP))
        offered = offered[np.argsort(catalogue.group[offered], kind="stable")]
        search = _PairSearch(
            offered,
            scorer.items[offered],
            scorer.bias[offered] - np.float32(pivot) - TIE_BREAK * copy[offered],
            catalogue.supplier_index[offered],
            np.flatnonzero(np.diff(catalogue.group[offered], prepend=-2, append=-2)),
            depth,
            quota,
        )
        shared = len(users) * len(offered) >= MIN_SHARED_SCORES
        shares = np.array_split(np.arange(len(users)), distributed.size() if shared else 1)
        tasks = [
            partial(search.pairs, scorer.users[users[own]], known.of_users(users[own]), weights[own], own)
            for own in shares
        ]
        cells, heights = zip(*distributed.each(tasks) if shared else [tasks[0]()], strict=True)
        cell, height = np.concatenate(cells), np.concatenate(heights)
        order = np.argsort(cell, kind="stable")
        row, column = np.divmod(cell[order], len(offered))
        return cls(users, row, offered[column], height[order])

    @cached_property
    def _starts(self) -> Ints:
        return row_starts(self.row, len(self.users))

    def places(self, row: Ints, item: Ints) -> Ints:
        """Where each of these pairs is among the candidates, or -1."""
        size = max(self.item.max(), item.max()) + 1
        keys, wanted = self.row * size + self.item, row * size + item
        order = np.argsort(keys)
        found = order.take(keys.searchsorted(wanted, sorter=order), mode="clip")
        return np.where(keys[found] == wanted, found, -1)

    def at_cutoffs(self, scores: Floats) -> tuple[Ints, Ints]:
        """Where the 10th and the 11th best pair are, for each user who has both."""
        order, ends = np.argsort(_sort_keys(self.row, scores)), self._starts[1:][np.diff(self._starts) > TOP]
        return order[ends - TOP], order[ends - TOP - 1]

    def cutoffs(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each user's 10th and 11th best score, given one for each pair. -inf if the user has fewer."""
        ordered = np.append(_float_of(np.sort(_sort_keys(self.row, scores))), np.float32(-np.inf))
        tenth, eleventh = (
            ordered[np.where(np.diff(self._starts) >= place, self._starts[1:] - place, -1)]
            for place in (TOP, TOP + 1)
        )
        return tenth, eleventh


@dataclass(frozen=True)
class _PairSearch:
    """The offered items as columns, sorted by group. It holds all that another rank needs."""

    offered: Ints
    items: Floats
    bias: Floats
    supplier: Ints
    bounds: Ints
    """Where each group's columns start and end."""
    depth: int
    quota: Floats

    def pairs(self, users: Floats, known: Interactions, weights: Floats, rows: Ints) -> tuple[Ints, Floats]:
        """The candidates' cells, as row * columns + column, and their heights. `rows` numbers the users."""
        columns, column_of = len(self.offered), np.full(known.n_items, -1)
        column_of[self.offered] = np.arange(columns)
        nearest, best = _NearestPairs(self.supplier, self.quota, weights), []
        size = max(32, BLOCK_SCORES // columns)
        # The first blocks are small, since nearly all their pairs are kept until there is a bar.
        early = [first for first in (0, 32, 64, 128, 256) if first < size]
        for first, end in pairwise([*early, *range(size, len(users) + size, size)]):
            if not len(block := np.arange(first, min(end, len(users)))):
                break
            heights = users[block] @ self.items.T
            heights += self.bias
            owner, edge = gather_rows(known.starts, block)
            excluded = known.taken[edge] & (column_of[known.item[edge]] >= 0)
            heights[owner[excluded], column_of[known.item[edge[excluded]]]] = -np.inf
            kept, last_place = _best_of_each_group(heights, self.bounds, self.depth)
            best.append((first * columns + (cell := np.flatnonzero(kept)), heights.ravel()[cell]))
            nearest.add(heights, last_place, ~kept, first)
        cell, height = (np.concatenate(parts) for parts in zip(*best, nearest.pairs(), strict=True))
        return rows[cell // columns] * columns + cell % columns, height


def _copy_numbers(scorer: Scorer, known: Interactions, catalogue: Catalogue, quota: Floats) -> Floats:
    """For each item, how many earlier ones score the same for every user, whatever the floors do.

    New items often share one estimated vector. A list can hold only the first ten of thousands.
    """
    new = np.flatnonzero((known.demand == 0) & catalogue.on_sale)
    supplier = catalogue.supplier_index[new]
    # Row by row, since a matrix product rounds equal rows differently.
    signature = np.vecdot(scorer.items[new], np.linspace(1, 2, scorer.items.shape[1])) + scorer.bias[new]
    keys = np.column_stack(
        [signature, catalogue.group[new], np.where(np.append(quota, 0)[supplier], supplier, -1)]
    )
    kind = np.unique(keys, axis=0, return_inverse=True)[1]
    order, numbers = np.argsort(kind, kind="stable"), np.zeros(len(catalogue), np.float32)
    numbers[new[order]] = np.arange(len(new)) - row_starts(kind, len(new))[kind[order]]
    return numbers


def _best_of_each_group(heights: Floats, bounds: Ints, depth: int) -> tuple[Bools, Floats]:
    """Which cells are among their row's best `depth` in their group's columns, and each row's 10th best."""
    kept, tops = np.empty(heights.shape, bool), [np.full((len(heights), TOP), -np.inf, np.float32)]
    for start, end in pairwise(bounds):
        place = max(end - start - depth, 0)
        tops.append(np.partition(heights[:, start:end], place, axis=1)[:, place:])
        bar = np.maximum(tops[-1][:, :1], np.finfo(np.float32).min)
        np.greater_equal(heights[:, start:end], bar, out=kept[:, start:end])
    return kept, np.sort(np.hstack(tops), axis=1)[:, -TOP]


class _NearestPairs:
    """For each supplier, the pairs so far with the highest score relative to their user's last place."""

    def __init__(self, supplier: Ints, quota: Floats, weights: Floats) -> None:
        self._supplier, self._quota, self._weights = supplier, np.append(quota, 0), weights
        self._bar = np.where(self._quota > 0, -np.inf, np.inf).astype(np.float32)
        self._parts = [(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32))]
        self._users = self._pruned_at = 0

    def add(self, heights: Floats, last_place: Floats, free: Bools, first: int) -> None:
        """`heights` are scores less the pivot, for the users from `first` on."""
        last_place = np.where(last_place > 0, last_place, np.float32(np.nan))[:, None]
        with np.errstate(invalid="ignore"):
            cell = np.flatnonzero((heights > last_place * self._bar[self._supplier]) & free)
        height = heights.ravel()[cell]
        closeness = height / last_place[cell // len(self._supplier), 0]
        self._parts.append((first * len(self._supplier) + cell, height, closeness))
        self._users = first + len(heights)
        if self._users >= 2 * self._pruned_at:
            self._prune()

    def pairs(self) -> tuple[Ints, Floats]:
        self._prune()
        return self._parts[0][:2]

    def _prune(self) -> None:
        cell, height, closeness = (np.concatenate(parts) for parts in zip(*self._parts, strict=True))
        row, column = np.divmod(cell, len(self._supplier))
        supplier, room = self._supplier[column], self._quota * self._users + SPARE_PAIRS
        last, beyond = order_statistics(supplier, -closeness, self._weights[row], room)
        self._bar = np.where(np.isnan(beyond), self._bar, -last).astype(np.float32)
        kept = closeness >= self._bar[supplier]
        self._parts, self._pruned_at = [(cell[kept], height[kept], closeness[kept])], self._users


def order_statistics(label: Ints, values: Floats, weights: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """For each label, the value at which its least values weigh `wanted`, and the next one.

    The first is the label's largest if all weigh less. Either is NaN where there is no such value.
    """
    order = np.argsort(_sort_keys(label, values))
    starts, total = row_starts(label, len(wanted)), np.append(0, weights[order].cumsum())
    first, last = starts[:-1], starts[1:] - 1
    place = np.clip(total.searchsorted(total[first] + wanted - 1e-6) - 1, first, last)
    ordered = np.append(values[order], np.nan)
    return ordered[np.where(first <= last, place, -1)], ordered[np.where(place < last, place + 1, -1)]


def _sort_keys(major: Ints, values: Floats) -> Ints:
    """Integers that sort by `major`, then by the float32 value. Ten times as fast as a lexsort."""
    bits = values.view(np.int32)
    keys: Ints = major.astype(np.int64) << 32 | (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32)
    return keys


def _float_of(keys: Ints) -> Floats:
    bits = keys.astype(np.uint32).view(np.int32)
    return (bits ^ (~bits >> 31 | np.int32(-(2**31)))).view(np.float32)
