"""The ledger's table of counts by day, arm and supplier.

Each transaction adds one small part to its day, and a day's parts are merged once there are MAX_PARTS.
Rewriting the whole day each time would cost as much for one list as for ten thousand.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from recsys.metrics.ranking import TOP
from service.experiment.stats import PINNED
from service.ledger.counter_batch import Slots
from service.ledger.database import LedgerDb, database_path
from service.ledger.item_codes import ItemCodes
from service.suppliers.counts import DAY, counts_table, day_of, decode, encode, joined, summed

MAX_PARTS = 32


class SupplierCounter:
    def __init__(self, db: LedgerDb, item_codes: ItemCodes) -> None:
        self._db, self._item_codes = db, item_codes
        self._numbers: dict[tuple[str, str], int] = {}
        """For each pair of a supplier and a group that has been served."""
        self._number_of_code = np.empty(0, np.int64)
        self._unwritten: list[pa.Table] = []
        self.changed: set[int] = set()
        """The days whose counts have changed since the caller last emptied this."""

    def add_slots(self, arms: Sequence[str], slots: Slots, *, clicked: bool) -> None:
        """`slots.arm` indexes `arms`."""
        if not len(slots.code):
            return
        number, pairs = self._numbers_of(slots.code), list(self._numbers)
        day = (slots.time / DAY).astype(np.int64)
        days, day = (day[:1], day - day[0]) if day.min() == day.max() else np.unique(day, return_inverse=True)
        shape = (len(days), len(arms), len(pairs))
        cell = np.ravel_multi_index((day, slots.arm, number), shape)
        every = np.bincount(cell)
        cells = np.flatnonzero(every)
        of_day, of_arm, of_pair = np.unravel_index(cells, shape)
        suppliers, groups = zip(*(pairs[one] for one in of_pair.tolist()), strict=True)
        counts = {"clicks" if clicked else "impressions": every[cells]}
        if not clicked:
            top = np.bincount(cell[slots.position < TOP], minlength=len(every))[cells]
            counts["top_impressions"] = top * np.array([group != PINNED for group in groups])
        names = {"arm": pa.array(arms).take(of_arm), "supplier": suppliers, "group": groups}
        self._unwritten.append(counts_table(len(cells), day=days[of_day], **names, **counts))

    def add_enrolments(self, events: pa.Table) -> None:
        """Rows of the archive's feedback."""
        self._unwritten.append(
            counts_table(
                len(events),
                day=(np.asarray(events["time"]) / DAY).astype(np.int32),
                arm=events["arm"],
                item_id=events["item_id"],
                enrolments=np.ones(len(events), np.int64),
                revenue=events["value"].fill_null(0),
            )
        )

    def write(self) -> None:
        """Call it in a transaction."""
        table, self._unwritten = joined(self._unwritten), []
        for day in table["day"].unique().to_pylist():
            parts = [table.filter(pc.equal(table["day"], day))]
            if self._db.value("SELECT count(*) FROM supplier_days WHERE day = ?", day) >= MAX_PARTS:
                earlier = self._db.execute("DELETE FROM supplier_days WHERE day = ? RETURNING counts", (day,))
                parts += (decode(blob) for (blob,) in earlier.fetchall())
            self._db.execute("INSERT INTO supplier_days VALUES (?, ?)", (day, encode(summed(joined(parts)))))
            self.changed.add(day)

    def _numbers_of(self, code: Ints) -> Ints:
        if new := range(len(self._number_of_code), int(code.max()) + 1):
            items = (self._item_codes[one] for one in new)
            numbers = [
                self._numbers.setdefault((one.supplier, one.group), len(self._numbers)) for one in items
            ]
            self._number_of_code = np.append(self._number_of_code, numbers)
        return self._number_of_code[code]


def has_table(db: LedgerDb) -> bool:
    return bool(db.value("SELECT count(*) FROM sqlite_master WHERE name = 'supplier_days'"))


def stored_day(db: LedgerDb, day: int) -> pa.Table:
    parts = db.execute("SELECT counts FROM supplier_days WHERE day = ?", (day,))
    return summed(joined(decode(blob) for (blob,) in parts.fetchall()))


def read_days(home: Path, first: int) -> Iterator[pa.Table]:
    """For other processes: the counts of each day from this one to today. None before the ledger has any."""
    if not database_path(home).exists():
        return
    with closing(LedgerDb(home)) as db:
        if has_table(db):
            query = "SELECT DISTINCT day FROM supplier_days WHERE day BETWEEN ? AND ?"
            for (day,) in db.execute(query, (first, day_of(time.time()))).fetchall():
                yield stored_day(db, day)


def read_totals(home: Path, first: int) -> pa.Table:
    """`read_days` added up, as day 0. It never holds more than a day and the total."""
    total = joined([])
    for day in read_days(home, first):
        total = summed(
            joined([total, counts_table(len(day), **{one: day[one] for one in day.column_names[1:]})])
        )
    return total
