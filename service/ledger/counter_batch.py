"""Adding a batch of impressions, clicks and enrolments to one experiment's stats and its users' vectors."""

from typing import NamedTuple

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import UNKNOWN
from recsys.metrics.ranking import position_weights
from service.experiment.plan import ARMS
from service.experiment.stats import (
    CLICKED,
    CLICKED_WEIGHT,
    FIXED,
    OUTSIDE,
    PER_GROUP,
    SERVED,
    SHOWN,
    SHOWN_WEIGHT,
    WEIGHT_UNIT,
    ExperimentStats,
)
from service.ledger.database import LedgerDb
from service.ledger.item_codes import ItemCodes


class Slots(NamedTuple):
    """Places in lists, as columns."""

    user: Ints
    arm: Ints
    time: Floats
    """Of the list."""
    position: Ints
    code: Ints


class CounterBatch:
    """The changes of one transaction to one experiment. Each user's row is read and written once."""

    def __init__(self, db: LedgerDb, item_codes: ItemCodes, experiment: str, stats: ExperimentStats) -> None:
        self.stats = stats
        self._db, self._item_codes, self._experiment = db, item_codes, experiment
        self._users: list[tuple[Ints, Ints]] = []
        self._additions: list[tuple[Ints, Ints, Ints]] = []
        self._rows = 0

    def add_users(self, user: Ints, arm: Ints, column: int) -> None:
        """Add one to SERVED or ENROLMENTS."""
        row = self._note(user, arm)
        self._additions.append((row, np.full(len(row), column), np.ones_like(row)))

    def add_slots(self, slots: Slots, *, clicked: bool) -> None:
        if not len(slots.code):
            return
        stats = self.stats
        codes, place = np.unique(slots.code, return_inverse=True)
        items = [self._item_codes[code] for code in codes.tolist()]
        groups = {name: stats.group_index(name) for name in sorted({group for _, _, group in items})}
        group = np.array([groups[name] for _, _, name in items])[place]
        stats.add_cells(slots.arm, group, slots.position, clicked)

        known = (group != groups.get(UNKNOWN, -1)) & (not clicked)
        minority = known & (group != groups.get(stats.majority or UNKNOWN, -1))
        every = np.ones_like(known)
        stats.add_to_timeline(
            slots.time, slots.arm, np.stack([every ^ clicked, every & clicked, known, minority])
        )

        row, start = self._note(slots.user, slots.arm), FIXED + PER_GROUP * group
        weight = np.rint(position_weights(stats.cells.shape[2])[slots.position] * WEIGHT_UNIT).astype(
            np.int64
        )
        self._additions.append((row, start + (CLICKED if clicked else SHOWN), np.ones_like(row)))
        self._additions.append((row, start + (CLICKED_WEIGHT if clicked else SHOWN_WEIGHT), weight))
        for arm in () if clicked else range(len(ARMS)):
            shown = np.flatnonzero(np.bincount(place[slots.arm == arm]))
            self._reach(arm, {items[one][1] for one in shown.tolist()} - {""})

    def _reach(self, arm: int, suppliers: set[str]) -> None:
        rows = ((self._experiment, arm, supplier) for supplier in suppliers)
        added = self._db.executemany("INSERT OR IGNORE INTO suppliers VALUES (?, ?, ?)", rows)
        self.stats.suppliers[arm] += added.rowcount

    def _note(self, user: Ints, arm: Ints) -> Ints:
        """A row number for each entry. Neighbours with one user share it, which shortens the later sort."""
        starts = np.concatenate([[True], user[1:] != user[:-1]])
        row: Ints = self._rows - 1 + starts.cumsum()
        self._users.append((user[starts], arm[starts]))
        self._rows = int(row[-1]) + 1
        return row

    def write_users(self) -> None:
        # Outside an experiment nothing is compared, and a user's arm may change.
        if not self._users or self._experiment == OUTSIDE:
            return
        user, arm = map(np.concatenate, zip(*self._users, strict=True))
        row, column, amount = map(np.concatenate, zip(*self._additions, strict=True))
        users, first, place = np.unique(user, return_index=True, return_inverse=True)
        keys, width = users.tolist(), self.stats.width
        size = 8 * width

        query = "SELECT user, vector FROM users WHERE experiment = ? AND user IN {keys}"
        stored = dict(self._db.with_keys(query, keys, self._experiment))
        # A vector from before a group was first seen is shorter.
        padded = b"".join([stored.get(key, b"").ljust(size, b"\0") for key in keys])
        before = np.frombuffer(padded, "<i8").reshape(-1, width)
        added = np.bincount(place[row] * width + column, amount, before.size)
        after = (before + added.astype(np.int64).reshape(before.shape)).astype("<i8")
        after[:, SERVED] = after[:, SERVED] > 0

        self.stats.replace_users(arm[first], before, after)
        packed = after.tobytes()
        rows = ((self._experiment, key, packed[i * size : (i + 1) * size]) for i, key in enumerate(keys))
        self._db.executemany("REPLACE INTO users VALUES (?, ?, ?)", rows)
