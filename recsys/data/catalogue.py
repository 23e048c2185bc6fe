"""Every item that a model knows, with its supplier and that supplier's group."""

from dataclasses import dataclass

from recsys.arrays import Bools, Ints
from recsys.data.ids import IdMap

MAJORITY, MINORITY, UNKNOWN = "majority", "minority", "unknown"
NO_GROUP = -1
ADDED = "added"
"""A key in the edit that creates an item, which puts it on sale while the items file has no row for it."""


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

    def __len__(self) -> int:
        return len(self.ids)

    def group_name(self, item_index: int) -> str:
        group = self.group[item_index]
        return UNKNOWN if group == NO_GROUP else self.group_names[group]
