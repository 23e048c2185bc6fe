"""A user's vector from their history, in NumPy. Training, `export` and serving compute the same one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.arrays import Floats, Ints

VISIT_GAP = 1800
"""Seconds without an event after which a user's next event starts a new visit."""


@dataclass(frozen=True)
class FoldIn:
    items: Floats
    """[items, width]: what each item adds to the vector of a user who has it."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(arrays["items"])

    def arrays(self) -> dict[str, Any]:
        """The stored format: never rename a key."""
        return {"items": self.items}

    @property
    def ordered(self) -> bool:
        """Whether a vector depends on the times of its user's events."""
        return False

    def in_visit(self, last_time: float, at: float | None) -> bool:
        """Whether the vector for the moment `at` differs from the one for the start of a visit."""
        return self.ordered and at is not None and at - last_time < VISIT_GAP

    def vector(
        self, items: Ints, weights: Floats, times: Floats | None = None, at: float | None = None
    ) -> Floats:
        """From all of a user's positives, in any order. Without `at`, it is for the start of a visit."""
        total: Floats = np.dot(weights.astype(np.float32, copy=False), self.items.take(items, axis=0))
        total /= max(math.sqrt(total.dot(total)), 1e-12)
        return total
