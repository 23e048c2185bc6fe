"""Every item that a model knows, with its supplier and that supplier's group."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from recsys.arrays import Bools, Floats, Ints, sums_by
from recsys.data.ids import IdMap

MAJORITY, MINORITY, UNKNOWN = "majority", "minority", "unknown"
NO_GROUP = -1
ADDED = "added"
"""A key in the edit that creates an item, which puts it on sale while the items file has no row for it."""

Attribute = str | float | bool | list[str | float | bool]
MAX_ATTRIBUTES = 64
SEPARATOR = "|"
"""Between an item's several categories, or several values of an attribute: `Art|Design`."""
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
"""Text that an attribute takes as a number. A code such as 007 stays text."""
ATTRIBUTE_KEY = "attributes."
"""In an edit, each attribute has a key of its own, such as `attributes.price`."""


def edited_attributes(edit: Mapping[str, Any]) -> dict[str, Attribute | None]:
    """The attributes that an edit sets, or with None, removes."""
    return {
        key.removeprefix(ATTRIBUTE_KEY): one for key, one in edit.items() if key.startswith(ATTRIBUTE_KEY)
    }


@dataclass(frozen=True)
class Catalogue:
    """Columns with one entry for each item index. Absent text is the empty string."""

    ids: IdMap
    supplier: list[str]
    title: list[str]
    category: list[str]
    on_sale: Bools
    """False for an item that is hidden or missing from the items file: it trains and is never served."""
    group: Ints
    """An index into `group_names`, or NO_GROUP for an item without a supplier."""
    group_names: list[str]
    """Largest suppliers first: [majority, minority] by default. A new supplier joins the last group."""
    attributes: dict[str, list[Attribute | None]] = field(default_factory=dict)
    """Further columns, by name, for filters."""

    def __len__(self) -> int:
        return len(self.ids)

    def group_name(self, item_index: int) -> str:
        group = self.group[item_index]
        return UNKNOWN if group == NO_GROUP else self.group_names[group]

    @cached_property
    def supplier_names(self) -> list[str]:
        """Sorted, each once."""
        return sorted(set(self.supplier) - {""})

    @cached_property
    def supplier_index(self) -> Ints:
        """For each item, its supplier's place in `supplier_names`, or -1."""
        place = {name: index for index, name in enumerate(self.supplier_names)}
        return np.array([place.get(name, -1) for name in self.supplier], np.int32)

    def by_group(self, per_item: Floats | Ints | Bools) -> Floats:
        """Sums over each group's items. Items without a group count in none."""
        return sums_by(self.group, per_item, len(self.group_names))

    def by_supplier(self, per_item: Floats | Ints | Bools) -> Floats:
        """Sums in the order of `supplier_names`."""
        return sums_by(self.supplier_index, per_item, len(self.supplier_names))
