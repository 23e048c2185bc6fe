"""Dropping repeats and matching clicks to lists. The result does not depend on order or on batch sizes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Floats, Ints
from service.experiment.stats import MONEY_UNIT, OUTSIDE, ExperimentStats
from service.ledger.archive import FEEDBACK, LISTS, LOSSES
from service.ledger.counter_batch import NO_ARM, CounterBatch, Slots
from service.ledger.database import LedgerDb, first_places
from service.ledger.ingest import distinct, event_keys, user_keys
from service.ledger.item_codes import CODE, ItemCodes
from service.ledger.supplier_counts import SupplierCounter
from service.ledger.trials import count_trials
from service.records import CLICK, ENROLL

PURGE_ROWS = 20_000
"""Old rows deleted in a transaction beyond the number added, so that a quiet spell causes no stall."""
_DEMAND = ("minority_demand", "minority_target", "underexposed_demand")


class PendingClick(NamedTuple):
    """A click, impression or enrolment that names a list."""

    request_id: str
    user: int
    item: str
    type: str
    experiment: str
    """The user's when the event was logged."""
    value: float
    """In 1 / MONEY_UNIT."""


class EventCounter:
    def __init__(self, db: LedgerDb) -> None:
        self._db, self._item_codes = db, ItemCodes(db)
        self.suppliers = SupplierCounter(db, self._item_codes)
        stored = db.execute("SELECT experiment, document FROM tallies")
        self.stats = {name: ExperimentStats.decode(document) for name, document in stored}
        self.changed: set[str] = set()
        """The experiments whose stats have changed since the caller last emptied this."""
        self._batches: dict[str, CounterBatch] = {}

    def count(self, tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        """Count the rows that are no repeats, and return them. Call it in a transaction."""
        steps = {LISTS: self._count_lists, FEEDBACK: self._count_feedback, LOSSES: self._count_losses}
        new = {kind: step(tables[kind]) for kind, step in steps.items() if len(tables.get(kind, ()))}
        if LISTS in new:
            count_trials(self._db, new[LISTS])
        self._write()
        self.suppliers.write()
        return {kind: table for kind, table in new.items() if len(table)}

    def set_history(self, experiment: str, users: Ints, history: Floats) -> None:
        """What these users did before the experiment. Call it in a transaction."""
        self._batch(experiment).set_history(users, history)
        self._write()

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

    def _add_slots(self, experiment: str, slots: Slots, *, clicked: bool) -> None:
        batch = self._batch(experiment)
        batch.add_slots(slots, clicked=clicked)
        self.suppliers.add_slots(batch.stats.arms, slots, clicked=clicked)

    def _write(self) -> None:
        for name, batch in self._batches.items():
            if name not in self._db.state.frozen:
                batch.write()
                self.changed.add(name)
        self._batches = {}

    def _count_lists(self, table: pa.Table) -> pa.Table:
        ids = table["request_id"].to_pylist()
        known = self._db.with_keys("SELECT request_id FROM lists WHERE request_id IN {keys}", ids)
        if len(places := first_places(ids, known)) < len(ids):
            table, ids = table.take(pa.array(places, pa.int64())), [ids[place] for place in places]
        if not ids:
            return table
        account, user = _accounts_and_users(table)
        time, reported = np.asarray(table["time"]), np.asarray(table["reported"])
        offset, lengths = np.asarray(table["offset"].fill_null(0)), pc.list_value_length(table["items"])
        experiment, names = distinct(table["experiment"])
        codes = self._item_codes.encode(table)

        starts, owner = np.concatenate([[0], np.cumsum(lengths)]), np.repeat(np.arange(len(ids)), lengths)
        position = np.arange(len(owner)) - (starts[:-1] - offset)[owner]
        arm, shelf = np.zeros((2, len(ids)), np.int64)
        for index, name in enumerate(names):
            batch, mine = self._batch(name), experiment == index
            stats = batch.stats
            arm[mine] = _indexes(table["arm"].filter(mine), stats.arm_index)
            shelf[mine] = _indexes(table["shelf"].filter(mine), stats.shelf_index)
            stats.majority = stats.majority or table["majority"][int(mine.argmax())].as_py()
            stats.add_lists(time[mine])
            stats.add_demand(np.column_stack([table[one] for one in _DEMAND])[mine])
            stats.add_to_shelves(arm[mine], shelf[mine], lists=mine[mine])
            batch.add_served(user[mine], arm[mine])
            if name != OUTSIDE and (visiting := mine & (user != account)).any():
                batch.link(account[visiting], user[visiting])
            shown = (mine & ~reported)[owner]
            of = owner[shown]
            slots = Slots(user[of], arm[of], shelf[of], time[of], position[shown], codes[shown])
            self._add_slots(name, slots, clicked=False)

        packed = codes.tobytes()
        columns = {
            "request_id": ids,
            "user": account.tolist(),
            "time": time.tolist(),
            "experiment": [names[one] for one in experiment.tolist()],
            "arm": arm.tolist(),
            "reported": reported.astype(int).tolist(),
            "codes": [packed[start:end] for start, end in pairwise((starts * CODE.itemsize).tolist())],
        }
        # Binding a value costs as much as the rest of an insert, and most sites use none of these.
        optional = {"visitor": (user, account), "shelf": (shelf, -1), "first_position": (offset, 0)}
        columns |= {name: one.tolist() for name, (one, default) in optional.items() if (one != default).any()}
        insert = f"INSERT INTO lists ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self._db.executemany(insert, zip(*columns.values(), strict=True))

        if self._db.value("SELECT max(request_id) >= ? FROM pending", min(ids)):
            waiting = self._db.with_keys("DELETE FROM pending WHERE request_id IN {keys} RETURNING *", ids)
            self._match([PendingClick(*row) for row in waiting])
        return table

    def _count_feedback(self, table: pa.Table) -> pa.Table:
        places = self._db.first_seen(event_keys(table), table["time"].to_pylist())
        table = table.take(pa.array(places, pa.int64()))
        account, user = _accounts_and_users(table)
        experiment, names = distinct(table["experiment"])
        click, enrol = (np.asarray(pc.equal(table["type"], kind)) for kind in (CLICK, ENROLL))
        named, late = np.asarray(pc.is_valid(table["request_id"])), np.asarray(table["late"])
        for index, name in enumerate(names):
            stats, clicks = self._batch(name).stats, click & (experiment == index)
            stats.traced += int((clicks & named).sum())
            stats.untraced += int((clicks & ~named).sum())
            stats.late += int((clicks & late).sum())

        value = np.rint(np.asarray(table["value"].fill_null(0)) * MONEY_UNIT)
        self._count_enrolments(enrolments := table.filter(enrol), user[enrol], value[enrol])
        self.suppliers.add_enrolments(enrolments)

        # An enrolment is matched to its list only to find its shelf.
        in_time = np.asarray(table["traced"]) & ~late | enrol & np.asarray(
            table["in_window"].fill_null(False)
        )
        events = table.filter(in_time)
        request_id, *rest = (
            events[one].to_pylist() for one in ("request_id", "item_id", "type", "experiment")
        )
        self._match(
            list(map(PendingClick, request_id, account[in_time].tolist(), *rest, value[in_time].tolist()))
        )
        return table

    def _count_enrolments(self, table: pa.Table, user: Ints, value: Floats) -> None:
        """In the experiment that was running, since an account outside it may have a visitor inside."""
        running, names = distinct(pc.coalesce(table["running"], table["experiment"]))
        inside, unnamed = np.asarray(pc.not_equal(table["experiment"], OUTSIDE)), pc.is_null(table["visitor"])
        for index, name in enumerate(names):
            if name == OUTSIDE:
                continue
            batch, arm, mine = self._batch(name), np.full(len(table), NO_ARM), running == index
            arm[mine & inside] = _indexes(table["arm"].filter(mine & inside), batch.stats.arm_index)
            for by_account in (False, True):
                if (these := mine & (np.asarray(unnamed) == by_account)).any():
                    batch.add_enrolments(user[these], arm[these], value[these], by_account=by_account)

    def _count_losses(self, table: pa.Table) -> pa.Table:
        keys = [f"lost {one}" for one in table["id"].to_pylist()]
        table = table.take(pa.array(self._db.first_seen(keys, table["time"].to_pylist()), pa.int64()))
        for row in table.to_pylist():
            self._batch(row["experiment"]).stats.dropped += row["lists"]
        return table

    def _match(self, events: list[PendingClick]) -> None:
        query = (
            "SELECT request_id, user, experiment, reported, codes, first_position,"
            " coalesce(visitor, user), arm, shelf, time FROM lists WHERE request_id IN {keys}"
        )
        lists = {row[0]: row for row in self._db.with_keys(query, [one.request_id for one in events])}
        waiting, reports = [], []
        slots: dict[tuple[str, bool], list[tuple[Any, ...]]] = defaultdict(list)
        sales: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
        for event in events:
            if event.request_id not in lists:
                waiting.append(event)
                continue
            request_id, account, experiment, reported, codes, first, user, arm, shelf, time = lists[event[0]]
            if account != event.user or not (place := self._item_codes.position(codes, event.item)):
                continue
            if event.type == ENROLL:
                sales[experiment].append((arm, shelf, event.value))
                continue
            slot = (user, arm, shelf, time, first + place[0], place[1])
            if event.type == CLICK:
                slots[experiment, True].append(slot)
                self._batch(event.experiment).stats.matched += 1
            if reported:
                # A click shows that the item was seen, even if its impression is never posted.
                reports.append((f"{request_id} {place[0]}", time, experiment, slot))
        for first in self._db.first_seen([one[0] for one in reports], [one[1] for one in reports]):
            slots[reports[first][2], False].append(reports[first][3])
        self._db.executemany("INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?)", waiting)
        for (experiment, clicked), rows in slots.items():
            self._add_slots(experiment, Slots(*map(np.array, zip(*rows, strict=True))), clicked=clicked)
        for experiment, sold in sales.items():
            arm, shelf, value = map(np.array, zip(*sold, strict=True))
            self._batch(experiment).stats.add_to_shelves(
                arm, shelf, enrolments=np.ones(len(arm)), revenue=value
            )


def _accounts_and_users(table: pa.Table) -> tuple[Ints, Ints]:
    """The keys of each row's user id, and of the id that is counted."""
    account, visiting = user_keys(table["user_id"].to_pylist()), np.asarray(pc.is_valid(table["visitor"]))
    user = account.copy()
    user[visiting] = user_keys(table["visitor"].drop_null().to_pylist())
    return account, user


def _indexes(names: pa.ChunkedArray, index_of: Callable[[str], int]) -> Ints:
    places, values = distinct(names)
    return np.array([index_of(one) for one in values], np.int64)[places]
