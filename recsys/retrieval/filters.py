"""Which items a request's `category` and `filter` allow."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from recsys.arrays import Bools, Floats, Ints
from recsys.data.catalogue import NUMBER, SEPARATOR, Attribute
from recsys.errors import InputError
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.request import Condition, Range


class Selection:
    """Some of the items on sale."""

    def __init__(self, mask: Bools) -> None:
        self.mask = mask
        self.flags = mask.data
        """`mask`, in the form that is quickest to read one item at a time."""
        self.rows: Ints = np.flatnonzero(mask).astype(np.int32)
        self.narrow = 4 * len(self.rows) <= len(mask)
        """Whether a user's candidates will often hold too few of these items."""
        self.popular: dict[str, tuple[Ints, Floats]] = {}
        """For each arm that has asked, the candidates of a user without positives."""


class Filters:
    """Indexes of a catalogue's categories and attributes, each built when it is first used."""

    def __init__(self, catalogue: LiveCatalogue) -> None:
        self._catalogue = catalogue
        self._attributes: dict[str, _Index] = {}

    @cached_property
    def on_sale(self) -> Selection:
        return Selection(np.array(self._catalogue.on_sale, bool))

    def select(self, categories: Sequence[str], conditions: Mapping[str, Condition]) -> Selection:
        """The items in any of the categories that meet every condition."""
        mask = self.on_sale.mask.copy()
        if any(categories):
            index = self._categories
            named = (part for one in categories for part in ([one] if index.has(one) else one.split(",")))
            mask &= index.any_of(named)
        for name, condition in conditions.items():
            mask &= self._matching(name, condition)
        return Selection(mask)

    @cached_property
    def _categories(self) -> "_Index":
        return _Index(self._catalogue.category)

    def _matching(self, name: str, condition: Condition) -> Bools:
        columns = self._catalogue.attributes
        if name not in columns:
            known = (
                f"The items have {', '.join(sorted(columns)[:20])}." if columns else "The items have none."
            )
            raise InputError(
                f"filter: no item has the attribute {name[:100]!r}. {known} Add one with "
                "`retrain --attribute COLUMN`, or with `attributes` in PUT /items."
            )
        index = self._attributes.get(name) or self._attributes.setdefault(name, _Index(columns[name]))
        if not isinstance(condition, Range):
            return index.any_of(condition if isinstance(condition, list) else [condition])
        if index.keys and not index.numbers:
            raise InputError(
                f"filter.{name}: min and max need numbers, and this attribute holds text, such as "
                f"{next(iter(index.keys))!r}. Give a value or a list of values."
            )
        return index.between(condition)


class _Index:
    """One column's rows by value. An item with several values is under each."""

    def __init__(self, column: Sequence[Attribute | None]) -> None:
        by_cell: dict[object, list[int]] = defaultdict(list)
        for row, cell in enumerate(column):
            if cell is not None:
                # With the type, or True and 1.0 would be one key.
                by_cell[type(cell), tuple(cell) if isinstance(cell, list) else cell].append(row)
        by_key: dict[str | float, list[int]] = defaultdict(list)
        for rows in by_cell.values():
            for key in _keys(column[rows[0]]):
                by_key[key] += rows
        self.keys = {key: np.array(rows, np.int32) for key, rows in by_key.items()}
        self.numbers = sorted(key for key in by_key if isinstance(key, float))
        self._size = len(column)

    def has(self, text: str) -> bool:
        return any(key in self.keys for key in _keys(text))

    def any_of(self, values: Iterable[Attribute]) -> Bools:
        mask = np.zeros(self._size, bool)
        for key in {key for value in values for key in _keys(value)} & self.keys.keys():
            mask[self.keys[key]] = True
        return mask

    def between(self, bounds: Range) -> Bools:
        numbers, rows = self._by_number
        first = 0 if bounds.min is None else numbers.searchsorted(bounds.min)
        end = len(rows) if bounds.max is None else numbers.searchsorted(bounds.max, "right")
        mask = np.zeros(self._size, bool)
        mask[rows[first:end]] = True
        return mask

    @cached_property
    def _by_number(self) -> tuple[Floats, Ints]:
        rows = [self.keys[number] for number in self.numbers]
        return np.repeat(self.numbers, list(map(len, rows))), np.concatenate([np.zeros(0, np.int32), *rows])


def _keys(value: Attribute | None) -> set[str | float]:
    """What a value is compared by: text without regard to case, and a number however it is written."""
    if isinstance(value, list):
        return {key for one in value for key in _keys(one)}
    if isinstance(value, str | bool):
        parts = (
            unicodedata.normalize("NFC", part).strip().casefold() for part in str(value).split(SEPARATOR)
        )
        return {float(part) if NUMBER.fullmatch(part) else part for part in parts if part}
    return set() if value is None else {float(value)}
