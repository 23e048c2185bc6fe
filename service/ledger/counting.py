"""Dropping repeats and matching clicks to lists. The result does not depend on order or on batch sizes."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from service.experiment.plan import ARMS
from service.experiment.stats import ENROLMENTS, SERVED, ExperimentStats
from service.ledger.archive import FEEDBACK, LISTS, LOSSES
from service.ledger.counter_batch import CounterBatch, Slots
from service.ledger.database import LedgerDb, first_places
from service.ledger.ingest import distinct, event_keys, user_keys
from service.ledger.item_codes import CODE, ItemCodes
from service.records import CLICK, ENROLL

PURGE_ROWS = 20_000
"""Old rows deleted in a transaction beyond the number added, so that a quiet spell causes no stall."""


class PendingClick(NamedTuple):
    """A click or an impression that names a list."""

    request_id: str
    user: int
    item: str
    type: str
    experiment: str
    """The user's when the event was logged."""


class EventCounter:
    def __init__(self, db: LedgerDb) -> None:
        self._db, self._item_codes = db, ItemCodes(db)
        stored = db.execute("SELECT experiment, document FROM tallies")
        self.stats = {name: ExperimentStats.decode(document) for name, document in stored}
        self.changed: set[str] = set()
        """The experiments whose stats have changed since the caller last emptied this."""
        self._batches: dict[str, CounterBatch] = {}

    def count(self, tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        """Count the rows that are no repeats, and return them. Call it in a transaction."""
        steps = {LISTS: self._count_lists, FEEDBACK: self._count_feedback, LOSSES: self._count_losses}
        new = {kind: step(tables[kind]) for kind, step in steps.items() if len(tables.get(kind, ()))}
        for name, batch in self._batches.items():
            if name not in self._db.state.frozen:
                batch.write_users()
                self._db.execute("REPLACE INTO tallies VALUES (?, ?)", (name, batch.stats.encode()))
                self.changed.add(name)
        self._batches = {}
        return {kind: table for kind, table in new.items() if len(table)}

    def close_window(self, horizon: float, added: int) -> None:
        """Let go of lists from before this time, which no click can count for any more."""
        state = self._db.state
        state.horizon = max(state.horizon, horizon)
        bound = f"{int(state.horizon * 1e6):014x}"
        for table in ("lists", "pending"):
            old = f"SELECT request_id FROM {table} WHERE request_id < ? ORDER BY request_id LIMIT ?"
            self._db.execute(f"DELETE FROM {table} WHERE request_id IN ({old})", (bound, added + PURGE_ROWS))

    def _batch(self, experiment: str) -> CounterBatch:
        if experiment not in self._batches:
            stats = self.stats.setdefault(experiment, ExperimentStats())
            self._batches[experiment] = CounterBatch(self._db, self._item_codes, experiment, stats)
        return self._batches[experiment]

    def _count_lists(self, table: pa.Table) -> pa.Table:
        ids = table["request_id"].to_pylist()
        known = self._db.with_keys("SELECT request_id FROM lists WHERE request_id IN {keys}", ids)
        if len(places := first_places(ids, known)) < len(ids):
            table, ids = table.take(pa.array(places, pa.int64())), [ids[place] for place in places]
        if not ids:
            return table
        user, arm, time = user_keys(table["user_id"].to_pylist()), _arms(table), np.asarray(table["time"])
        reported, lengths = np.asarray(table["reported"]), np.asarray(pc.list_value_length(table["items"]))
        experiment, names = distinct(table["experiment"])
        codes = self._item_codes.encode(table)

        packed, starts = codes.tobytes(), np.concatenate([[0], lengths.cumsum()])
        blobs = [packed[start:end] for start, end in pairwise((starts * CODE.itemsize).tolist())]
        columns = (user.tolist(), time.tolist(), [names[one] for one in experiment.tolist()], arm.tolist())
        rows = zip(ids, *columns, reported.astype(int).tolist(), blobs, strict=True)
        self._db.executemany("INSERT INTO lists VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

        owner = np.repeat(np.arange(len(ids)), lengths)
        position = np.arange(len(owner)) - starts[owner]
        for index, name in enumerate(names):
            batch, mine = self._batch(name), experiment == index
            batch.stats.majority = batch.stats.majority or table["majority"][int(mine.argmax())].as_py()
            batch.stats.add_lists(time[mine])
            batch.add_users(user[mine], arm[mine], SERVED)
            shown = (mine & ~reported)[owner]
            of = owner[shown]
            batch.add_slots(Slots(user[of], arm[of], time[of], position[shown], codes[shown]), clicked=False)

        if self._db.value("SELECT max(request_id) >= ? FROM pending", min(ids)):
            waiting = self._db.with_keys("DELETE FROM pending WHERE request_id IN {keys} RETURNING *", ids)
            self._match([PendingClick(*row) for row in waiting])
        return table

    def _count_feedback(self, table: pa.Table) -> pa.Table:
        places = self._db.first_seen(event_keys(table), table["time"].to_pylist())
        table = table.take(pa.array(places, pa.int64()))
        user, arm = user_keys(table["user_id"].to_pylist()), _arms(table)
        experiment, names = distinct(table["experiment"])
        click, enrol = (np.asarray(pc.equal(table["type"], kind)) for kind in (CLICK, ENROLL))
        named, late = np.asarray(pc.is_valid(table["request_id"])), np.asarray(table["late"])
        for index, name in enumerate(names):
            batch, mine = self._batch(name), experiment == index
            batch.stats.traced += int((mine & click & named).sum())
            batch.stats.untraced += int((mine & click & ~named).sum())
            batch.stats.late += int((mine & click & late).sum())
            if (enrolled := mine & enrol).any():
                batch.add_users(user[enrolled], arm[enrolled], ENROLMENTS)

        in_time = np.asarray(table["traced"]) & ~late
        clicks = table.filter(in_time)
        request_id, *rest = (
            clicks[name].to_pylist() for name in ("request_id", "item_id", "type", "experiment")
        )
        self._match(list(map(PendingClick, request_id, user[in_time].tolist(), *rest)))
        return table

    def _count_losses(self, table: pa.Table) -> pa.Table:
        keys = [f"lost {one}" for one in table["id"].to_pylist()]
        table = table.take(pa.array(self._db.first_seen(keys, table["time"].to_pylist()), pa.int64()))
        for row in table.to_pylist():
            self._batch(row["experiment"]).stats.dropped += row["lists"]
        return table

    def _match(self, clicks: list[PendingClick]) -> None:
        found = self._db.with_keys(
            "SELECT * FROM lists WHERE request_id IN {keys}", [one[0] for one in clicks]
        )
        lists = {row[0]: row for row in found}
        waiting, reports = [], []
        slots: dict[tuple[str, bool], list[tuple[Any, ...]]] = defaultdict(list)
        for click in clicks:
            if click.request_id not in lists:
                waiting.append(click)
                continue
            request_id, user, time, experiment, arm, reported, codes = lists[click.request_id]
            if user != click.user or not (place := self._item_codes.position(codes, click.item)):
                continue
            slot = (user, arm, time, *place)
            if click.type == CLICK:
                slots[experiment, True].append(slot)
                self._batch(click.experiment).stats.matched += 1
            if reported:
                # A click shows that the item was seen, even if its impression is never posted.
                reports.append((f"{request_id} {place[0]}", time, experiment, slot))
        for first in self._db.first_seen([one[0] for one in reports], [one[1] for one in reports]):
            slots[reports[first][2], False].append(reports[first][3])
        self._db.executemany("INSERT INTO pending VALUES (?, ?, ?, ?, ?)", waiting)
        for (experiment, clicked), rows in slots.items():
            self._batch(experiment).add_slots(Slots(*map(np.array, zip(*rows, strict=True))), clicked=clicked)


def _arms(table: pa.Table) -> Ints:
    return np.asarray(pc.index_in(table["arm"], pa.array(ARMS)), np.int64)
