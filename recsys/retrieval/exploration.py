"""Which new item gets the last place of a list that explores."""

import random
from collections.abc import Callable

import numpy as np

from recsys.arrays import Bools
from recsys.retrieval.catalogue import LiveCatalogue


class NewItems:
    """The items on sale that have no demand, until the catalogue's next edit."""

    def __init__(self, catalogue: LiveCatalogue) -> None:
        new = np.array(catalogue.on_sale, bool)
        new[: catalogue.trained] &= catalogue.release.demand == 0
        self._rows = np.flatnonzero(new)

    def draw(self, allowed: Bools | None, fits: Callable[[int], bool]) -> int | None:
        """One of the `allowed` rows that `fits` the list, drawn uniformly and so alike in every arm."""
        rows = self._rows if allowed is None else self._rows[allowed[self._rows]]
        # Nearly every row fits, so a few draws spare the test of each.
        for _ in range(min(len(rows), 8)):
            if fits(row := int(rows[random.randrange(len(rows))])):
                return row
        fitting = list(filter(fits, rows.tolist()))
        return random.choice(fitting) if fitting else None
