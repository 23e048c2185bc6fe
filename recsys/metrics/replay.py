"""What one ranking's lists did over a stretch of a replayed log."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import Catalogue
from recsys.metrics.evaluation import suppliers_served

POPULARITY = "recent popularity"


@dataclass(frozen=True)
class ReplayCounts:
    """The first three arrays have a count for each item."""

    wanted: Ints
    """Events."""
    found: Ints
    """Those that were in the list shown just before."""
    slots: Ints
    demand: Floats
    """For each supplier, the demand that the release knew of."""

    def __add__(self, later: Self) -> Self:
        return type(self)(
            self.wanted + later.wanted, self.found + later.found, self.slots + later.slots, later.demand
        )

    @property
    def recall(self) -> float:
        return float(self.found.sum() / self.wanted.sum())

    def parity(self, catalogue: Catalogue) -> float | None:
        """The lowest group recall over the highest. None if a group has no events, or nothing was found."""
        wanted, found = catalogue.by_group(self.wanted), catalogue.by_group(self.found)
        if len(wanted) < 2 or not wanted.all() or not found.any():
            return None
        return float((found / wanted).min() / (found / wanted).max())

    def suppliers_served(self, catalogue: Catalogue) -> float | None:
        return suppliers_served(catalogue.by_supplier(self.slots), self.demand)


@dataclass(frozen=True)
class ReplayedDay:
    day: date
    counts: dict[str, ReplayCounts]
    """For each arm, and then for POPULARITY."""
