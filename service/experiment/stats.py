"""One experiment's running totals. All are whole numbers, so the order of events does not change them."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from recsys.arrays import Floats, Ints
from service.experiment.strata import UNSIZED, Strata, size_class

OUTSIDE = ""
"""The name of the stats of users who are in no experiment."""
PINNED = "(pinned)"
"""Stands in for the group of an item that the caller pinned."""
MAX_SHELVES, OTHER_SHELVES = 100, "(other)"

# A user's vector: the FIXED columns, then for each group the four PER_GROUP columns. The order is stored.
ARM, ENROLMENTS, REVENUE, UNDEREXPOSED, FIXED = 0, 5, 6, 7, 8
"""ARM is 0 until the user is served, and then their arm's index plus one."""
HISTORY = slice(1, 5)
"""The user's impressions, clicks, enrolments and revenue before the experiment."""
SHOWN, SHOWN_WEIGHT, CLICKED, CLICKED_WEIGHT, PER_GROUP = range(5)
UNKNOWN_ARM = -1
"""In the ARM column of a user whom format 1 served, until their next event tells their arm."""

WEIGHT_UNIT, MONEY_UNIT, SHARE_UNIT = 4096, 10_000, 1_000_000
"""Position weights, revenue and shares of demand are summed in whole multiples of one over these."""
MAX_POSITION = 999
"""Places further down a list count as this one."""
SHELF_COLUMNS = ("impressions", "clicks", "known", "minority", "lists", "enrolments", "revenue")

# Each step divides the next, so that merging buckets gives what counting at the longer step would.
STEPS = (5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800)
MAX_BUCKETS = 90

_PLAIN_KEYS = {
    "arms": "arms",
    "majority": "majority",
    "groups": "groups",
    "shelves": "shelves",
    "step": "step",
    "first": "first",
    "last": "last",
    "lists": "lists",
    "dropped": "dropped",
    "traced": "traced",
    "matched": "matched",
    "late": "late",
    "untraced": "untraced",
    "demand": "demand",
}
"""The schema, with the arrays in `encode`: each stored key, and the attribute that holds it."""


@dataclass
class ExperimentStats:
    arms: list[str] = field(default_factory=list)
    """Arms, groups and shelves are in the order of their first event, which is that of the arrays' axes."""
    majority: str | None = None
    """The group of the largest suppliers."""
    groups: list[str] = field(default_factory=list)
    shelves: list[str] = field(default_factory=list)
    cells: Ints = field(default_factory=lambda: np.zeros((0, 0, 0, 2), np.int64))
    """[arm, group, position, (impressions, clicks)]."""
    by_shelf: Floats = field(default_factory=lambda: np.zeros((0, 0, len(SHELF_COLUMNS))))
    """[arm, shelf, SHELF_COLUMNS]."""
    suppliers: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    traffic: Strata = field(default_factory=Strata)
    """Served users' vectors without their sales, sized by impressions and by clicks."""
    sales: Strata = field(default_factory=Strata)
    """The columns up to REVENUE, sized by enrolments and by revenue."""
    demand: list[int] = field(default_factory=lambda: [0] * 4)
    """Lists with a known demand, and their sums of: minority demand, minority target, underexposed demand."""
    step: int = STEPS[0]
    timeline: dict[int, Ints] = field(default_factory=dict)
    """Start of a bucket: [arm, (impressions, clicks, of a known group, of those not the majority's)]."""
    first: float | None = None
    last: float | None = None
    lists: int = 0
    dropped: int = 0
    traced: int = 0
    """Clicks that named a request. Of these, some are `matched` and some `late`."""
    matched: int = 0
    late: int = 0
    untraced: int = 0

    @property
    def width(self) -> int:
        return FIXED + PER_GROUP * len(self.groups)

    def arm_index(self, name: str) -> int:
        if name not in self.arms:
            self.arms.append(name)
            arms = len(self.arms)
            self.cells, self.by_shelf = _grown(self.cells, 0, arms), _grown(self.by_shelf, 0, arms)
            self.suppliers = _grown(self.suppliers, 0, arms)
            self.timeline = {start: _grown(counts, 0, arms) for start, counts in self.timeline.items()}
        return self.arms.index(name)

    def group_index(self, name: str) -> int:
        if name not in self.groups:
            self.groups.append(name)
            self.cells = _grown(self.cells, 1, len(self.groups))
        return self.groups.index(name)

    def shelf_index(self, name: str | None) -> int:
        """−1 for no shelf. The names come from callers, so their number is limited."""
        if name is None:
            return -1
        if name not in self.shelves and len(self.shelves) >= MAX_SHELVES:
            name = OTHER_SHELVES
        if name not in self.shelves:
            self.shelves.append(name)
            self.by_shelf = _grown(self.by_shelf, 1, len(self.shelves))
        return self.shelves.index(name)

    def add_cells(self, arm: Ints, group: Ints, position: Ints, clicked: bool) -> None:
        self.cells = _grown(self.cells, 2, int(position.max()) + 1)
        shape = self.cells.shape[:3]
        flat = np.ravel_multi_index((arm, group, position), shape)
        self.cells[..., int(clicked)] += np.bincount(flat, minlength=math.prod(shape)).reshape(shape)

    def add_to_shelves(self, arm: Ints, shelf: Ints, **columns: NDArray[Any]) -> None:
        if (shelved := shelf >= 0).any():
            shape = self.by_shelf.shape[:2]
            flat = np.ravel_multi_index((arm[shelved], shelf[shelved]), shape)
            for name, amounts in columns.items():
                sums = np.bincount(flat, amounts[shelved], math.prod(shape))
                self.by_shelf[..., SHELF_COLUMNS.index(name)] += sums.reshape(shape)

    def add_lists(self, times: Floats) -> None:
        """Note when lists were served. The timeline must know of a list before its items are added."""
        self.lists += len(times)
        self.first = min(float(times.min()), self.first or math.inf)
        self.last = max(float(times.max()), self.last or 0)
        for start in np.unique(times.astype(np.int64) // self.step * self.step).tolist():
            self.timeline.setdefault(start, np.zeros((len(self.arms), 4), np.int64))
        # By the buckets in use and not by their span, which one list from a wrong clock would stretch.
        while len(self.timeline) > 2 * MAX_BUCKETS and self.step < STEPS[-1]:
            self.step = STEPS[STEPS.index(self.step) + 1]
            self.timeline = merged(self.timeline, self.step)

    def add_demand(self, shares: Floats) -> None:
        """For each list, its release's three shares, or NaN."""
        known = np.rint(shares[~np.isnan(shares[:, 0])] * SHARE_UNIT).astype(np.int64)
        self.demand = np.add(self.demand, [len(known), *known.sum(axis=0)]).tolist()

    def add_to_timeline(self, times: Floats, arm: Ints, *columns: NDArray[Any]) -> None:
        starts, bucket = np.unique(times.astype(np.int64) // self.step * self.step, return_inverse=True)
        arms = len(self.arms)
        sums = [np.bincount(bucket * arms + arm, one, len(starts) * arms) for one in columns]
        counts = np.stack(sums, axis=1).astype(np.int64).reshape(len(starts), arms, -1)
        for start, one in zip(starts.tolist(), counts, strict=True):
            self.timeline[start] = self.timeline.get(start, 0) + one

    def replace_users(self, before: Floats, after: Floats) -> None:
        """Take these users' old vectors out of the sums, and put their new ones in."""
        traffic_before, traffic_after = before.copy(), after.copy()
        traffic_before[:, ENROLMENTS : REVENUE + 1] = traffic_after[:, ENROLMENTS : REVENUE + 1] = 0
        _replace(self.traffic, traffic_before, traffic_after, _traffic_totals)
        _replace(self.sales, before[:, : REVENUE + 1], after[:, : REVENUE + 1], _sales_totals)

    def encode(self) -> str:
        stored = {key: getattr(self, attribute) for key, attribute in _PLAIN_KEYS.items()} | {
            "format": 2,
            "cells": self.cells.ravel(),
            "by_shelf": self.by_shelf.ravel(),
            "suppliers": self.suppliers,
            "timeline": {str(start): counts.tolist() for start, counts in self.timeline.items()},
            "traffic": self.traffic.stored(),
            "sales": self.sales.stored(),
        }
        return orjson.dumps(stored, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        # Not orjson: format 1 has integers of any size.
        if "format" not in (stored := json.loads(text)):
            stored = _from_format_1(stored)
        stats = cls(**{attribute: stored[key] for key, attribute in _PLAIN_KEYS.items()})
        arms, groups, cells = len(stats.arms), len(stats.groups), np.array(stored["cells"], np.int64)
        stats.cells = cells.reshape(arms, groups, cells.size // max(2 * arms * groups, 1), 2)
        shelves = (arms, len(stats.shelves), len(SHELF_COLUMNS))
        stats.by_shelf = np.array(stored["by_shelf"], float).reshape(shelves)
        stats.suppliers = np.array(stored["suppliers"], np.int64)
        stats.timeline = {int(start): np.array(counts) for start, counts in stored["timeline"].items()}
        stats.traffic, stats.sales = (Strata.from_stored(stored[key]) for key in ("traffic", "sales"))
        return stats


def merged(timeline: dict[int, Ints], step: int) -> dict[int, Ints]:
    """The timeline at a longer step."""
    longer: dict[int, Ints] = {}
    for start, counts in sorted(timeline.items()):
        longer[start // step * step] = longer.get(start // step * step, 0) + counts
    return longer


def _traffic_totals(rows: Floats) -> list[Floats]:
    return [rows[:, FIXED + column :: PER_GROUP].sum(axis=1) for column in (SHOWN, CLICKED)]


def _sales_totals(rows: Floats) -> list[Floats]:
    return [rows[:, ENROLMENTS], rows[:, REVENUE]]


def _replace(strata: Strata, before: Floats, after: Floats, totals: Callable[[Floats], list[Floats]]) -> None:
    changed = (after[:, ARM] > 0) & (before != after).any(axis=1)
    counted = changed & (before[:, ARM] != 0)
    rows = np.concatenate([before[counted], after[changed]])
    arm = np.concatenate([after[counted, ARM], after[changed, ARM]]).astype(np.int64) - 1
    keys = np.column_stack([arm, *map(size_class, totals(rows))])
    keys[rows[:, ARM] == UNKNOWN_ARM, 1:] = UNSIZED
    rows[:, ARM] = 1
    strata.add(keys, rows, np.repeat([-1.0, 1.0], [counted.sum(), changed.sum()]))


def _grown(array: NDArray[Any], axis: int, size: int) -> NDArray[Any]:
    shape = list(array.shape)
    shape[axis] = max(size - shape[axis], 0)
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)


def _places_of_format_1(width: int) -> list[int]:
    """Where today's vector has each column of format 1: served, enrolments, then the groups'."""
    return [ARM, ENROLMENTS, *range(FIXED, FIXED + width - 2)]


def vector_from_format_1(stored: bytes) -> bytes:
    old = np.frombuffer(stored, "<i8")
    vector = np.zeros(FIXED + len(old) - 2, "<f8")
    vector[_places_of_format_1(len(old))] = old
    vector[ARM] = UNKNOWN_ARM if old[0] else 0
    return vector.tobytes()


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had two arms, and one sum for all of an arm's users."""
    traffic, sales = [], []
    for arm, old in enumerate(np.array(stored["products"], float)):
        if old[0, 0]:
            places, key = _places_of_format_1(len(old)), (arm, UNSIZED, UNSIZED)
            products = np.zeros((FIXED + len(old) - 2,) * 2)
            products[np.ix_(places, places)] = old
            sales.append((key, products[: REVENUE + 1, : REVENUE + 1].copy()))
            products[ENROLMENTS] = products[:, ENROLMENTS] = 0
            traffic.append((key, products))
    added = {"arms": ["baseline", "fair_cda"], "shelves": [], "by_shelf": [], "demand": [0] * 4}
    return stored | added | {"traffic": traffic, "sales": sales}
