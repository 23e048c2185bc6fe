"""Small numbers for items as they were served, with the supplier and the group that they had then."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from service.ledger.database import LedgerDb
from service.ledger.ingest import distinct

CODE = np.dtype("<i4")


class ServedItem(NamedTuple):
    id: str
    supplier: str
    group: str
    underexposed: bool


class ItemCodes:
    def __init__(self, db: LedgerDb) -> None:
        self._db = db
        stored = db.execute('SELECT item, supplier, "group", underexposed FROM offers ORDER BY code')
        self._items = [ServedItem(*row) for row in stored]
        self._codes: dict[tuple[str, str, str, bool], int] = {
            one: code for code, one in enumerate(self._items)
        }

    def __getitem__(self, code: int) -> ServedItem:
        return self._items[code]

    def encode(self, lists: pa.Table) -> Ints:
        """The codes of all the lists' items, end to end."""
        columns = [pc.list_flatten(lists[name]) for name in ("items", "suppliers", "groups")]
        # A list of format 1 has no flags.
        flagged = np.repeat(pc.is_valid(lists["underexposed"]), pc.list_value_length(lists["items"]))
        underexposed = np.zeros(len(flagged), bool)
        underexposed[flagged] = pc.list_flatten(lists["underexposed"])
        key = underexposed.astype(np.int64)
        for places, values in map(distinct, columns):
            key = key * len(values) + places
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        texts = (column.take(first).to_pylist() for column in columns)
        items = zip(*texts, underexposed[first].tolist(), strict=True)
        return np.fromiter(map(self._code, items), CODE, len(first))[inverse]

    def _code(self, item: tuple[str, str, str, bool]) -> int:
        if (code := self._codes.get(item)) is None:
            code = self._codes[item] = len(self._items)
            self._items.append(ServedItem(*item))
            self._db.execute("INSERT INTO offers VALUES (?, ?, ?, ?, ?)", (code, *item))
        return code

    def position(self, codes: bytes, item_id: str) -> tuple[int, int] | None:
        """Where a stored list has this item, and its code."""
        for position, code in enumerate(np.frombuffer(codes, CODE).tolist()):
            if self._items[code].id == item_id:
                return position, code
        return None
