"""What one ranking's lists did over a stretch of a replayed log."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from recsys.arrays import Ints
from recsys.data.catalogue import Catalogue

POPULARITY = "recent popularity"


@dataclass(frozen=True)
class ReplayCounts:
    """Each array has a count for each item."""

    wanted: Ints
    """Events."""
    found: Ints
    """Those that were in the list shown just before."""
    slots: Ints
    demand: Ints
    """Positives that the model had trained on."""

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
        """Of the suppliers whose share of demand is worth four slots, the share that got half of that."""
        slots = catalogue.by_supplier(self.slots)
        demand = catalogue.by_supplier(self.demand * catalogue.on_sale)
        due = demand * slots.sum() / max(demand.sum(), 1)
        return float((slots >= due / 2)[due >= 4].mean()) if (due >= 4).any() else None


@dataclass(frozen=True)
class ReplayedDay:
    day: date
    counts: dict[str, ReplayCounts]
    """For each arm, and then for POPULARITY."""
