"""Small numbers for items as they were served, with the supplier and the group that they had then."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from service.ledger.database import LedgerDb
from service.ledger.ingest import distinct

CODE = np.dtype("<i4")


class ItemCodes:
    def __init__(self, db: LedgerDb) -> None:
        self._db = db
        self._items: list[tuple[str, str, str]] = db.execute(
            'SELECT item, supplier, "group" FROM offers ORDER BY code'
        ).fetchall()
        self._codes = {item: code for code, item in enumerate(self._items)}

    def __getitem__(self, code: int) -> tuple[str, str, str]:
        return self._items[code]

    def encode(self, lists: pa.Table) -> Ints:
        """The codes of all the lists' items, end to end."""
        columns = [pc.list_flatten(lists[name]) for name in ("items", "suppliers", "groups")]
        key = np.zeros(len(columns[0]), np.int64)
        for places, values in map(distinct, columns):
            key = key * len(values) + places
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        items = zip(*(column.take(first).to_pylist() for column in columns), strict=True)
        return np.fromiter(map(self._code, items), CODE, len(first))[inverse]

    def _code(self, item: tuple[str, str, str]) -> int:
        if (code := self._codes.get(item)) is None:
            code = self._codes[item] = len(self._items)
            self._items.append(item)
            self._db.execute("INSERT INTO offers VALUES (?, ?, ?, ?)", (code, *item))
        return code

    def position(self, codes: bytes, item_id: str) -> tuple[int, int] | None:
        """Where a stored list has this item, and its code."""
        for position, code in enumerate(np.frombuffer(codes, CODE).tolist()):
            if self._items[code][0] == item_id:
                return position, code
        return None
