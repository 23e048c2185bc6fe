"""Values for items without interactions, borrowed from the items that resemble them.

A vector is half the average of up to three means over items with demand: those of the same supplier, of the
same category, and of both. A bias carries the fair arm's treatment of a group, so it comes from the
supplier alone. Without such peers an item takes the mean of its group, or else of all items.
"""

from collections import defaultdict

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import Catalogue

UNPROVEN = 0.5
"""A borrowed vector's share of its length. At full length, each unknown item of a supplier with one hit
ranks beside that hit: on MovieLens, such items took a sixth of all top-10 slots."""

_Trait = tuple[str | int, ...]


class Peers:
    """The items that have demand, indexed by what they could share with a new one."""

    def __init__(self, catalogue: Catalogue, demand: Ints) -> None:
        self.rows: dict[_Trait, list[int]] = defaultdict(list)
        groups = catalogue.group.tolist()
        for row in np.flatnonzero(demand).tolist():
            traits = _close(catalogue.supplier[row], catalogue.category[row]) + _distant(groups[row])
            for trait in traits:
                self.rows[trait].append(row)


class ColdStart:
    """Estimates of one array, which has a row or a number for each item of the catalogue."""

    def __init__(self, values: Floats, peers: Peers) -> None:
        self._values, self._rows = values, peers.rows
        self._means: dict[_Trait, Floats] = {}
        self._estimates: dict[_Trait, Floats] = {}

    def estimate(self, supplier: str, category: str, group: int) -> Floats:
        key = (supplier, category if self._values.ndim > 1 else "", group)
        if key not in self._estimates:
            traits = [trait for trait in _close(*key[:2]) if trait in self._rows]
            traits = traits or [trait for trait in _distant(group) if trait in self._rows][:1]
            total = sum(map(self._mean, traits), np.zeros(self._values.shape[1:], np.float32))
            self._estimates[key] = total / max(len(traits), 1) * (UNPROVEN if self._values.ndim > 1 else 1)
        return self._estimates[key]

    def _mean(self, trait: _Trait) -> Floats:
        if trait not in self._means:
            self._means[trait] = self._values[self._rows[trait]].mean(axis=0)
        return self._means[trait]


def with_new_items(values: Floats, catalogue: Catalogue, demand: Ints) -> Floats:
    """A copy of `values`, either vectors [items, width] or a bias [items], estimated where demand is 0."""
    filled, borrowed = values.copy(), ColdStart(values, Peers(catalogue, demand))
    for row in np.flatnonzero(demand == 0).tolist():
        group = int(catalogue.group[row])
        filled[row] = borrowed.estimate(catalogue.supplier[row], catalogue.category[row], group)
    return filled


def _close(supplier: str, category: str) -> list[_Trait]:
    traits = [("supplier", supplier), ("category", category), ("both", supplier, category)]
    return [trait for trait in traits if all(trait)]


def _distant(group: int) -> list[_Trait]:
    return [("group", group), ("all",)]
