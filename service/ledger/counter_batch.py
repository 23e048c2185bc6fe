"""Adding a batch of impressions, clicks and enrolments to one experiment's stats and its users' vectors."""

from typing import NamedTuple

import numpy as np

from recsys.arrays import Floats, Ints
from recsys.data.catalogue import UNKNOWN
from recsys.metrics.ranking import position_weights
from service.experiment.stats import (
    ARM,
    CLICKED,
    CLICKED_WEIGHT,
    ENROLMENTS,
    FIXED,
    HISTORY,
    MAX_POSITION,
    OUTSIDE,
    PER_GROUP,
    PINNED,
    REVENUE,
    SHOWN,
    SHOWN_WEIGHT,
    UNDEREXPOSED,
    UNKNOWN_ARM,
    WEIGHT_UNIT,
    ExperimentStats,
)
from service.ledger.database import LedgerDb
from service.ledger.item_codes import ItemCodes

NO_ARM = -1
_SALES = slice(ENROLMENTS, REVENUE + 1)


class Slots(NamedTuple):
    """Places in lists, as columns."""

    user: Ints
    arm: Ints
    shelf: Ints
    time: Floats
    """Of the list."""
    position: Ints
    code: Ints


class CounterBatch:
    """The changes of one transaction to one experiment. Each user's row is read and written once.

    A "user" here is the id that is counted: a list's visitor, or else its user id.
    """

    def __init__(self, db: LedgerDb, item_codes: ItemCodes, experiment: str, stats: ExperimentStats) -> None:
        self.stats = stats
        self._db, self._item_codes, self._experiment = db, item_codes, experiment
        self._users: list[tuple[Ints, Ints]] = []
        self._rows = 0
        self._additions: list[tuple[Ints, Ints, Ints | Floats]] = []
        """Rows, columns of the user's vector, and amounts."""
        self._moves: list[tuple[Ints, Ints]] = []
        self._history: list[tuple[Ints, Floats]] = []

    def add_served(self, user: Ints, arm: Ints) -> None:
        row = self._note(user, arm)
        self._additions.append((row, np.full(len(row), ARM), np.ones_like(row)))

    def link(self, accounts: Ints, visitors: Ints) -> None:
        """Note who these user ids were counted as. Each one's first visitor gets its other enrolments."""
        first = dict(zip(accounts[::-1].tolist(), visitors[::-1].tolist(), strict=True))
        for account in self._visitors_of(list(first)):
            del first[account]
        if first:
            rows = ((self._experiment, *pair) for pair in first.items())
            self._db.executemany("INSERT INTO visitors VALUES (?, ?, ?)", rows)
            self._moves.append((self._note(np.array(list(first))), self._note(np.array([*first.values()]))))

    def add_enrolments(self, user: Ints, arm: Ints, value: Floats, *, by_account: bool) -> None:
        """With `by_account`, the events named no visitor, and `user` holds their user ids."""
        if by_account and (linked := self._visitors_of(user.tolist())):
            visitor = np.array([linked.get(one, one) for one in user.tolist()])
            user, arm = visitor, np.where(visitor == user, arm, NO_ARM)
        row = self._note(user, arm)
        self._additions.append((row, np.full(len(row), ENROLMENTS), np.ones_like(row)))
        self._additions.append((row, np.full(len(row), REVENUE), value))

    def set_history(self, user: Ints, history: Floats) -> None:
        self._history.append((self._note(user), history))

    def add_slots(self, slots: Slots, *, clicked: bool) -> None:
        if not len(slots.code):
            return
        stats, position = self.stats, np.minimum(slots.position, MAX_POSITION)
        codes, place = np.unique(slots.code, return_inverse=True)
        items = [self._item_codes[code] for code in codes.tolist()]
        groups = {name: stats.group_index(name) for name in sorted({item.group for item in items})}
        group = np.array([groups[item.group] for item in items])[place]
        stats.add_cells(slots.arm, group, position, clicked)

        known = (group != groups.get(UNKNOWN, -1)) & (group != groups.get(PINNED, -1)) & (not clicked)
        minority = known & (group != groups.get(stats.majority or UNKNOWN, -1))
        shown = np.full(len(group), not clicked)
        stats.add_to_timeline(slots.time, slots.arm, shown, ~shown, known, minority)
        stats.add_to_shelves(
            slots.arm, slots.shelf, impressions=shown, clicks=~shown, known=known, minority=minority
        )

        row, start = self._note(slots.user, slots.arm), FIXED + PER_GROUP * group
        weight = np.rint(position_weights(stats.cells.shape[2]) * WEIGHT_UNIT)[position]
        self._additions.append((row, start + (CLICKED if clicked else SHOWN), np.ones_like(row)))
        self._additions.append((row, start + (CLICKED_WEIGHT if clicked else SHOWN_WEIGHT), weight))
        if clicked:
            return
        row = row[known & np.array([item.underexposed for item in items], bool)[place]]
        self._additions.append((row, np.full(len(row), UNDEREXPOSED), np.ones_like(row)))
        for arm in range(len(stats.arms)):
            theirs = (items[one] for one in np.flatnonzero(np.bincount(place[slots.arm == arm])).tolist())
            self._reach(arm, {item.supplier for item in theirs if item.group != PINNED} - {""})

    def write(self) -> None:
        # Outside an experiment nothing is compared, and a user's arm may change.
        if self._users and self._experiment != OUTSIDE:
            self._write_users()
        self._db.execute("REPLACE INTO tallies VALUES (?, ?)", (self._experiment, self.stats.encode()))

    def _visitors_of(self, accounts: list[int]) -> dict[int, int]:
        query = "SELECT user, visitor FROM visitors WHERE experiment = ? AND user IN {keys}"
        return dict(self._db.with_keys(query, accounts, self._experiment))

    def _reach(self, arm: int, suppliers: set[str]) -> None:
        rows = ((self._experiment, arm, supplier) for supplier in suppliers)
        added = self._db.executemany("INSERT OR IGNORE INTO suppliers VALUES (?, ?, ?)", rows)
        self.stats.suppliers[arm] += max(added.rowcount, 0)

    def _note(self, user: Ints, arm: Ints | None = None) -> Ints:
        """A row number for each entry. Neighbours with one user share it, which shortens the later sort."""
        starts = np.concatenate([[True], user[1:] != user[:-1]])
        row: Ints = self._rows - 1 + starts.cumsum()
        self._users.append((user[starts], np.full(starts.sum(), NO_ARM) if arm is None else arm[starts]))
        self._rows = int(row[-1]) + 1
        return row

    def _write_users(self) -> None:
        user, arm = map(np.concatenate, zip(*self._users, strict=True))
        users, place = np.unique(user, return_inverse=True)
        keys, width = users.tolist(), self.stats.width
        size = 8 * width

        query = "SELECT user, vector FROM users WHERE experiment = ? AND user IN {keys}"
        stored = dict(self._db.with_keys(query, keys, self._experiment))
        # A vector from before a group was first seen is shorter.
        padded = b"".join([stored.get(key, b"").ljust(size, b"\0") for key in keys])
        before = np.frombuffer(padded, "<f8").reshape(-1, width)
        after = before.copy()
        if self._additions:
            row, column, amount = map(np.concatenate, zip(*self._additions, strict=True))
            after += np.bincount(place[row] * width + column, amount, before.size).reshape(before.shape)

        # A user's arm is that of their first list, and never changes.
        first_arm, told = np.full(len(users), NO_ARM), np.flatnonzero(arm != NO_ARM)[::-1]
        first_arm[place[told]] = arm[told]
        served = (after[:, ARM] > before[:, ARM]) | (before[:, ARM] == UNKNOWN_ARM)
        learnt = served & (before[:, ARM] <= 0) & (first_arm != NO_ARM)
        after[:, ARM] = np.where(learnt, first_arm + 1, before[:, ARM])

        for account, visitor in self._moves:
            movable = after[place[account], ARM] != UNKNOWN_ARM
            source, target = place[account[movable]], place[visitor[movable]]
            sales, after[source, _SALES] = after[source, _SALES], 0
            np.add.at(after[:, _SALES], target, sales)
        for row, history in self._history:
            after[place[row], HISTORY] = history

        self.stats.replace_users(before, after)
        packed = after.tobytes()
        rows = ((self._experiment, key, packed[i * size : (i + 1) * size]) for i, key in enumerate(keys))
        self._db.executemany("REPLACE INTO users VALUES (?, ?, ?)", rows)
