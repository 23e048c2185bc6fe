"""One experiment's running totals. All are integers, so the order of events cannot change them."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recsys.arrays import Floats, Ints
from service.experiment.plan import ARMS

OUTSIDE = ""
"""The name of the stats of users who are in no experiment."""
PINNED = "(pinned)"
"""Stands in for the group of an item that the caller pinned."""

# A user's vector: SERVED (0 or 1), ENROLMENTS, then for each group the four PER_GROUP columns.
SERVED, ENROLMENTS, FIXED = 0, 1, 2
SHOWN, SHOWN_WEIGHT, CLICKED, CLICKED_WEIGHT, PER_GROUP = range(5)
WEIGHT_UNIT = 4096
"""Position weights in a user's vector are whole multiples of one over this."""

# Each step divides the next, so that merging buckets gives what counting at the longer step would.
STEPS = (5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800)
MAX_BUCKETS = 90


@dataclass
class ExperimentStats:
    majority: str | None = None
    """The group of the largest suppliers."""
    groups: list[str] = field(default_factory=list)
    """In the order of the arrays' group axis."""
    cells: Ints = field(default_factory=lambda: np.zeros((len(ARMS), 0, 0, 2), np.int64))
    """[arm, group, position, (impressions, clicks)]."""
    products: NDArray[Any] = field(default_factory=lambda: np.zeros((len(ARMS), FIXED, FIXED), object))
    """[arm]: the sum of x·xᵀ over the vectors x of served users, in Python's unbounded integers."""
    suppliers: Ints = field(default_factory=lambda: np.zeros(len(ARMS), np.int64))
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

    def group_index(self, name: str) -> int:
        if name not in self.groups:
            self.groups.append(name)
            self.cells = _grown(self.cells, 1, len(self.groups))
            self.products = _grown(_grown(self.products, 1, self.width), 2, self.width)
        return self.groups.index(name)

    def add_cells(self, arm: Ints, group: Ints, position: Ints, clicked: bool) -> None:
        self.cells = _grown(self.cells, 2, int(position.max()) + 1)
        shape = self.cells.shape[:3]
        flat = np.ravel_multi_index((arm, group, position), shape)
        self.cells[..., int(clicked)] += np.bincount(flat, minlength=math.prod(shape)).reshape(shape)

    def add_lists(self, times: Floats) -> None:
        """Note when lists were served. The timeline must know of a list before its items are added."""
        self.lists += len(times)
        self.first = min(float(times.min()), self.first or math.inf)
        self.last = max(float(times.max()), self.last or 0)
        fitting = (step for step in STEPS if self.last - self.first < step * MAX_BUCKETS)
        if (step := next(fitting, STEPS[-1])) != self.step:
            self.step, old, self.timeline = step, self.timeline, {}
            for start, counts in old.items():
                self._add_bucket(start // step * step, counts)

    def add_to_timeline(self, times: Floats, arm: Ints, columns: Ints) -> None:
        starts, bucket = np.unique(times.astype(np.int64) // self.step * self.step, return_inverse=True)
        sums = [np.bincount(bucket * len(ARMS) + arm, one, len(starts) * len(ARMS)) for one in columns]
        counts = np.stack(sums, axis=1).astype(np.int64).reshape(len(starts), len(ARMS), -1)
        for start, one in zip(starts.tolist(), counts, strict=True):
            self._add_bucket(start, one)

    def _add_bucket(self, start: int, counts: Ints) -> None:
        self.timeline[start] = self.timeline.get(start, 0) + counts

    def replace_users(self, arm: Ints, before: Ints, after: Ints) -> None:
        """Take these users' old vectors out of the moments, and put their new ones in."""
        for index in range(len(ARMS)):
            old, new = (rows[(arm == index) & (rows[:, SERVED] > 0)] for rows in (before, after))
            self.products[index] += _exact_products(new) - _exact_products(old)

    def encode(self) -> str:
        return json.dumps(vars(self), default=np.ndarray.tolist)

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        cells = np.array(fields["cells"], np.int64)
        arrays = {
            "cells": cells if cells.size else np.zeros((len(ARMS), len(fields["groups"]), 0, 2), np.int64),
            "products": np.array(fields["products"], object),
            "suppliers": np.array(fields["suppliers"], np.int64),
            "timeline": {int(start): np.array(counts) for start, counts in fields["timeline"].items()},
        }
        return cls(**fields | arrays)


def _grown(array: NDArray[Any], axis: int, size: int) -> NDArray[Any]:
    shape = list(array.shape)
    shape[axis] = max(size - shape[axis], 0)
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)


def _exact_products(rows: Ints) -> NDArray[Any]:
    """rowsᵀ·rows without rounding or overflow: in 16-bit pieces, whose sums of products fit a double."""
    pieces = max(-(-int(rows.max(initial=1)).bit_length() // 16), 1)
    shifts = 16 * np.arange(pieces)
    split = (rows[:, None, :] >> shifts[:, None] & 0xFFFF).reshape(len(rows), pieces * rows.shape[1])
    scale = np.repeat([1 << int(shift) for shift in shifts], rows.shape[1]).astype(object)
    floats = split.astype(float)
    products = (floats.T @ floats).astype(np.int64).astype(object) * np.outer(scale, scale)
    total: NDArray[Any] = products.reshape(pieces, rows.shape[1], pieces, -1).sum(axis=(0, 2))
    return total
