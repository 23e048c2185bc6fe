"""Feedback that a kept release may not have been trained on: a worker's live state, and its checkpoint.

Each user's events are one string of JSON rows, newest first, which is far smaller than Python objects and
quick to extend, save and load. A click is [place, item]. An enrolment or its undoing is
[place, item, enrolled, timestamp, checksum of the event id]. `place` orders rows across epochs.
"""

import io
from collections.abc import Callable
from typing import Any, Self
from zlib import crc32

import orjson

from recsys.release.model import Manifest
from service.records import CLICK, ENROLL, FEEDBACK, IMPRESSION, decode_feedback, pack, unpack
from service.state.changes import forgotten
from service.store.contract import Cursor, Page, Store

CHECKPOINT = "checkpoint"
TRIM_BYTES = 4 << 20
"""The log that may wait for a checkpoint. A starting worker replays it."""
USER_BYTES = 256 << 10
"""One user's rows: a few thousand events."""
_OVERHEAD = 160
"""A dictionary's slot, and the headers of its key and value."""

Row = list[Any]


class RecentEvents:
    def __init__(self, cap: int) -> None:
        self.cursor: Cursor | None = None
        self.users: dict[str, bytes] = {}
        """The least recently active come first."""
        self.evictions = 0
        """Users whose untrained events were dropped, wholly or in part, to stay within the cap."""
        self.trained_through: str | None = None
        """A release's cursor. Dropping what it covers is no loss."""
        self._cap, self._size = cap, 0
        self._base = 0
        """A row's place is its position plus this: the end of all earlier logs."""

    @classmethod
    def from_checkpoint(cls, store: Store, cap: int) -> Self:
        fresh = cls(cap)
        lines = io.BytesIO(store.get(CHECKPOINT) or b"")
        if header := lines.readline():
            fields = unpack(header)
            fresh.cursor, fresh._base = Cursor.parse(fields["cursor"]), fields["base"]
            fresh.evictions = fields["evictions"]
            for line in lines:
                user_id, rows = line[:-1].split(b"\t")
                fresh._put(orjson.loads(user_id), rows)
        return fresh

    @classmethod
    def load(cls, store: Store, cap: int) -> Self:
        """The checkpoint and the log after it."""
        fresh, saved = cls.from_checkpoint(store, cap), None
        while True:
            page = store.read(FEEDBACK, fresh.cursor)
            # The ledger trimmed since the checkpoint was read, unless reading it again changes nothing.
            if page.skipped and (latest := cls.from_checkpoint(store, cap)).cursor != saved:
                fresh, saved = latest, latest.cursor
                continue
            fresh.apply(page)
            if not page.more:
                return fresh

    def checkpoint(self) -> bytes:
        header = pack({"cursor": str(self.cursor), "base": self._base, "evictions": self.evictions})
        lines = (b"%b\t%b" % (orjson.dumps(user_id), rows) for user_id, rows in self.users.items())
        return b"\n".join([header, *lines, b""])

    def apply(self, page: Page) -> None:
        if page.restarted and self.cursor:
            self._base += self.cursor.position
            self.cursor = page.cursor._replace(position=0)
        for cursor, data in page.entries:
            events = decode_feedback(data).events
            self.cursor, place = cursor, self._base + cursor.position
            for user_id, item_id, kind, _, event_id, timestamp in events:
                if kind == IMPRESSION:
                    continue
                row: Row = [place, item_id]
                if kind != CLICK:
                    row += kind == ENROLL, timestamp, crc32(event_id.encode())
                self._put(user_id, b"%b,%b" % (orjson.dumps(row), self.drop(user_id)))
        self.cursor = page.cursor

    def place(self, trained_through: str | None) -> int:
        """The place up to which a release with this cursor has learnt."""
        if not trained_through or not self.cursor:
            return 0
        epoch, position = Cursor.parse(trained_through)
        return self._base + position if epoch == self.cursor.epoch else 0

    def drop(self, user_id: str) -> bytes:
        if rows := self.users.pop(user_id, b""):
            self._size -= _OVERHEAD + len(user_id) + len(rows)
        return rows

    def prune(self, is_forgotten: Callable[[str], bool]) -> None:
        """Drop the forgotten users, and the rows that `trained_through` covers."""
        trained = self.place(self.trained_through)
        for user_id in list(self.users):
            rows = self.drop(user_id)
            if trained:
                rows = _join([row for row in _split(rows) if row[0] > trained])
            if rows and not is_forgotten(user_id):
                self._put(user_id, rows)

    def _put(self, user_id: str, rows: bytes) -> None:
        if len(rows) > USER_BYTES:
            deciding = sorted(_deciding(rows), key=lambda row: row[0])
            while len(rows := _join(deciding)) > USER_BYTES // 2:
                self.evictions += deciding[0][0] > self.place(self.trained_through)
                deciding = deciding[len(deciding) // 2 :]
        self.users[user_id] = rows
        self._size += _OVERHEAD + len(user_id) + len(rows)
        if self._size > self._cap:
            self._evict()

    def _evict(self) -> None:
        # Many at once: finding the first key of a dictionary is slow after deletions at its front.
        excess, idle = self._size - 0.98 * self._cap, []
        for user_id, rows in self.users.items():
            idle.append(user_id)
            if (excess := excess - _OVERHEAD - len(user_id) - len(rows)) <= 0:
                break
        trained = self.place(self.trained_through)
        self.evictions += sum(_latest(self.drop(user_id)) > trained for user_id in idle)


def outcomes(rows: bytes, after: int) -> list[tuple[str, bool | None]]:
    """What a user's rows decided after a place: (item, enrolled), and then (item, None) for each click."""
    if _latest(rows) <= after:
        return []
    return [(row[1], row[2] if len(row) > 2 else None) for row in _deciding(rows) if row[0] > after]


def trim_feedback(
    store: Store, through: Cursor, oldest: Manifest | None, cap_bytes: int, *, force: bool = False
) -> bool:
    """Fold the log into the checkpoint, store that, then trim. Waits until it is worth the cost."""
    span = store.span(FEEDBACK)
    if not span.holds(through) or not (
        force or (span.size >= TRIM_BYTES and through.position > span.trimmed)
    ):
        return False
    fresh = RecentEvents.from_checkpoint(store, cap_bytes)
    fresh.trained_through = oldest.cursor if oldest else None
    while span.start(fresh.cursor) < through.position:
        page = store.read(FEEDBACK, fresh.cursor)
        if page.cursor.epoch != through.epoch:
            return False
        # Reading past `through` is harmless: a worker resumes from the checkpoint's own cursor.
        fresh.apply(page)
        if not page.more:
            break
    if fresh.cursor is None:
        return False
    fresh.prune(forgotten(store))
    store.put(CHECKPOINT, fresh.checkpoint())
    store.trim(FEEDBACK, through)
    return True


def _deciding(rows: bytes) -> list[Row]:
    """For each item its latest enrolment or undoing, repeats aside, and then its last click."""
    enrolments: dict[str, Row] = {}
    clicks: dict[str, Row] = {}
    seen = set()
    for row in _split(rows):
        item_id = row[1]
        if len(row) == 2:
            clicks[item_id] = row
        elif (item_id, row[4]) not in seen:
            seen.add((item_id, row[4]))
            if item_id not in enrolments or row[3] >= enrolments[item_id][3]:
                enrolments[item_id] = row
    return [*enrolments.values(), *clicks.values()]


def _latest(rows: bytes) -> int:
    return int(rows[1 : rows.index(b",")])


def _split(rows: bytes) -> list[Row]:
    """Oldest first."""
    parsed: list[Row] = orjson.loads(b"[%b]" % rows[:-1])
    return parsed[::-1]


def _join(rows: list[Row]) -> bytes:
    return orjson.dumps(rows[::-1])[1:-1] + b"," if rows else b""
