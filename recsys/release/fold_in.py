"""A vector for a new or changed user, from their items."""

import math
from dataclasses import dataclass

import numpy as np

from recsys.arrays import Floats, Ints


@dataclass(frozen=True)
class FoldIn:
    """Training makes its user vectors by the same sum, so nothing is approximated.

    Every field is an array, which a release stores under the field's name.
    """

    items: Floats
    """[items, width]: what each item adds to the vector of a user who has it."""

    def vector(self, items: Ints, weights: Floats) -> Floats:
        """The user vector for a whole history of positives, in any order."""
        total: Floats = np.dot(weights.astype(np.float32, copy=False), self.items.take(items, axis=0))
        total /= max(math.sqrt(total.dot(total)), 1e-12)
        return total
