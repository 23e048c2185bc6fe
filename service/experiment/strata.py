"""Sums over users, kept apart by how active each user is, so that a report can bound heavy users' weight.

The bound depends on all the users so far, and so it moves. With one sum of x·xᵀ for each size of user, a
report applies today's bound to a few dozen small matrices, and never reads the users again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from recsys.arrays import Floats, Ints

UNSIZED = -1
"""The size class of the users that format 1 summed together. Their weight cannot be bounded."""


def size_class(total: Floats) -> Ints:
    """0 for a total of 0, and otherwise the least c for which the total is at most 2^(c − 1)."""
    return np.where(total > 0, np.frexp(total - 1)[1] + 1, 0).astype(np.int64)


def ceiling(size: Ints) -> Floats:
    """The largest total in each size class."""
    return np.where(size > 0, 2.0 ** (size - 1), 0)


class Stack(NamedTuple):
    """Strata as arrays."""

    arm: Ints
    sizes: Ints
    """[stratum, 2]"""
    products: Floats
    """[stratum, width, width]"""


@dataclass
class Strata:
    """For each arm and pair of size classes, the sum of x·xᵀ over its users' vectors x. x[0] is 1.

    The entries are whole numbers, so below 2⁵³ the order of the updates changes nothing. Above it, a huge
    user's rounding errors stay in their own stratum.
    """

    sums: dict[tuple[int, ...], Floats] = field(default_factory=dict)

    def add(self, keys: Ints, rows: Floats, signs: Floats) -> None:
        """Put each row into the stratum of its key, or with a sign of −1 take it out."""
        if not len(rows):
            return
        flat = keys @ [1 << 32, 1 << 16, 1]
        order = np.argsort(flat)
        rows, starts = rows[order], [0, *(np.flatnonzero(np.diff(flat[order])) + 1).tolist()]
        signed, distinct = (rows * signs[order, None]).T, map(tuple, keys[order[starts]].tolist())
        for key, (start, end) in zip(distinct, pairwise([*starts, len(rows)]), strict=True):
            total = signed[:, start:end] @ rows[start:end]
            if (old := self.sums.pop(key, None)) is not None:
                total[: len(old), : len(old)] += old
            if total[0, 0]:
                self.sums[key] = total

    def total(self, arm: int, column: int) -> int:
        """Of one column over an arm's users."""
        return sum(int(one[0, column]) for key, one in self.sums.items() if key[0] == arm)

    def stack(self, arms: Sequence[int], width: int) -> Stack:
        """The strata of these arms, which are numbered by their place in `arms`."""
        keys = sorted((arms.index(key[0]), *key[1:]) for key in self.sums if key[0] in arms)
        products = np.zeros((len(keys), width, width))
        for into, (arm, *sizes) in zip(products, keys, strict=True):
            # A sum from before a group was first seen is narrower.
            one = self.sums[arms[arm], *sizes]
            into[: len(one), : len(one)] = one
        columns = np.array(keys, np.int64).reshape(-1, 3)
        return Stack(columns[:, 0], columns[:, 1:], products)

    def stored(self) -> list[Any]:
        return list(self.sums.items())

    @classmethod
    def from_stored(cls, stored: list[Any]) -> Self:
        return cls({tuple(key): np.array(total, float) for key, total in stored})
