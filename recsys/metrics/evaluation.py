"""What one model's lists and scores did on a holdout. Each figure is computed when it is first read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.metrics.gaps import Cells, auc, calibrate
from recsys.metrics.holdout import Holdout

MIN_DUE_SLOTS = 4
"""A supplier whose demand is worth fewer slots than this is too small to call served or unserved."""


def suppliers_served(slots: Floats, demand: Floats, share: float = 0.5) -> float | None:
    """Of the suppliers that are due some slots, the part with at least `share` of its share of demand."""
    due = demand * slots.sum() / (demand.sum() or 1)
    counted = due >= MIN_DUE_SLOTS
    return float((slots >= share * due)[counted].mean()) if counted.any() else None


def gini(amounts: Floats) -> float:
    """0 if all are equal, and nearly 1 if one has everything."""
    ranks = 2 * np.arange(len(amounts)) + 1 - len(amounts)
    return float(ranks @ np.sort(amounts) / (len(amounts) * amounts.sum() or 1))


def ratio(top: Floats | Ints, bottom: Floats | Ints | float) -> Floats:
    """top / bottom, and NaN where there is nothing to divide by."""
    shares: Floats = np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=np.greater(bottom, 0))
    return shares


def mean_error(per_user: Floats) -> float:
    """The standard error of a mean over users."""
    return float(per_user.std(ddof=1) / np.sqrt(len(per_user))) if len(per_user) > 1 else 0.0


@dataclass(frozen=True)
class Evaluation:
    holdout: Holdout
    found: Bools
    """For each relevant pair, whether it reached its user's list."""
    slots: Ints
    """For each item, the lists that hold it."""
    scores: Floats
    """For each of the holdout's pairs."""

    @classmethod
    def of_lists(cls, holdout: Holdout, lists: Ints, scores: Floats) -> Self:
        """Row r of `lists` is for `holdout.users[r]`; -1 pads it."""
        found = (lists[holdout.row] == holdout.relevant.item[:, None]).any(axis=1)
        return cls(holdout, found, np.bincount(lists[lists >= 0], minlength=len(holdout.catalogue)), scores)

    def where(self, keep: Bools) -> Self:
        """On some of the relevant pairs. Exposure stays that of all the lists."""
        scores = self.scores[keep[self.holdout.pairs.source]]
        return type(self)(self.holdout.where(keep), self.found[keep], self.slots, scores)

    @cached_property
    def user_recall(self) -> Floats:
        return np.bincount(self.holdout.row, self.found) / np.bincount(self.holdout.row)

    @property
    def recall(self) -> float:
        return float(self.user_recall.mean())

    @cached_property
    def item_hits(self) -> Ints:
        return np.bincount(self.holdout.relevant.item[self.found], minlength=len(self.slots))

    @cached_property
    def group_recall(self) -> Floats:
        """For each group, the share of its relevant pairs that reach a list. NaN if it has none."""
        holdout = self.holdout
        return ratio(
            holdout.catalogue.by_group(self.item_hits), holdout.catalogue.by_group(holdout.relevant.demand)
        )

    @property
    def parity(self) -> float | None:
        """The smallest group recall over the largest."""
        recall = self.group_recall
        return float(recall.min() / recall.max()) if len(recall) > 1 and recall.max() > 0 else None

    @property
    def parity_error(self) -> float | None:
        """By the delta method over users, since one user's pairs are not independent."""
        if self.parity is None:
            return None
        recall, found = self.group_recall, self.holdout.by_user_and_group(self.found)
        wanted = self.holdout.by_user_and_group(np.ones_like(self.found))
        influence = (found - recall * wanted) / wanted.mean(axis=0)
        order = recall.argsort()
        low, high = order[0], order[-1]
        return mean_error((influence[:, low] - self.parity * influence[:, high]) / recall[high])

    @property
    def exposure(self) -> Floats:
        """Each group's share of the slots that went to any group."""
        slots = self.holdout.catalogue.by_group(self.slots)
        return ratio(slots, float(slots.sum()))

    @cached_property
    def supplier_recall(self) -> Floats:
        holdout = self.holdout
        return ratio(
            holdout.catalogue.by_supplier(self.item_hits),
            holdout.catalogue.by_supplier(holdout.relevant.demand),
        )

    @property
    def recall_per_supplier(self) -> float | None:
        measured = self.supplier_recall[np.isfinite(self.supplier_recall)]
        return float(measured.mean()) if len(measured) else None

    @property
    def suppliers_shown(self) -> int:
        return int(np.count_nonzero(self.holdout.catalogue.by_supplier(self.slots)))

    @cached_property
    def cells(self) -> Cells:
        return self.cells_of(calibrate(self.scores, self.holdout.pairs.label))

    def cells_of(self, values: Floats) -> Cells:
        holdout = self.holdout
        return Cells.of(
            values, holdout.pairs.label, holdout.catalogue.group[holdout.pairs.item], holdout.n_groups
        )

    @cached_property
    def auc(self) -> float | None:
        return auc(self.scores, self.holdout.pairs.label)

    def recall_change(self, other: "Evaluation") -> tuple[float, float]:
        """This recall less the other's, and its standard error, user by user."""
        change = self.user_recall - other.user_recall
        return float(change.mean()), mean_error(change)
