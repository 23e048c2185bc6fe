"""Feedback that a kept release may not have been trained on: a worker's live state, and its checkpoint.

Each user's events are one string of JSON rows, newest first, which is far smaller than Python objects and
quick to extend, save and load. A click is [place, item, timestamp], without the timestamp in format 1. An
enrolment or its undoing is [place, item, enrolled, timestamp, checksum of the event id]. `place` orders rows
across epochs.
"""

import io
from collections.abc import Callable
from typing import Any, Self
from zlib import crc32

import orjson

from recsys.data.events import Kind
from recsys.release.model import Manifest
from recsys.retrieval.history import Event
from service.records import CLICK, ENROLL, FEEDBACK, IMPRESSION, decode_feedback, pack, unpack
from service.state.changes import forgotten
from service.store.contract import Cursor, Page, Store

CHECKPOINT = "checkpoint"
TRIM_BYTES = 4 << 20
"""The log that may wait for a checkpoint. A starting worker replays it."""
USER_BYTES = 256 << 10
"""A few thousand events. Beyond this, a user's rows are compacted each time that they double."""
USER_ENROLMENTS, USER_CLICKS = 50_000, 500
"""The most that compacting keeps. Only an enrolment keeps an item out of lists, so more of those stay."""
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
        recent = cls(cap)
        lines = io.BytesIO(store.get(CHECKPOINT) or b"")
        if header := lines.readline():
            fields = unpack(header)
            recent.cursor, recent._base = Cursor.parse(fields["cursor"]), fields["base"]
            recent.evictions = fields["evictions"]
            for line in lines:
                user_id, rows = line[:-1].split(b"\t")
                recent._put(orjson.loads(user_id), rows)
        return recent

    @classmethod
    def load(cls, store: Store, cap: int) -> Self:
        """The checkpoint and the log after it."""
        recent, saved = cls.from_checkpoint(store, cap), None
        while True:
            page = store.read(FEEDBACK, recent.cursor)
            # The ledger trimmed since the checkpoint was read, unless reading it again changes nothing.
            if page.skipped and (latest := cls.from_checkpoint(store, cap)).cursor != saved:
                recent, saved = latest, latest.cursor
                continue
            recent.apply(page)
            if not page.more:
                return recent

    def checkpoint(self) -> bytes:
        header = pack({"cursor": str(self.cursor), "base": self._base, "evictions": self.evictions})
        lines = (b"%b\t%b" % (orjson.dumps(user_id), rows) for user_id, rows in self.users.items())
        return b"\n".join([header, *lines, b""])

    def apply(self, page: Page) -> None:
        if page.restarted and self.cursor:
            self._base += self.cursor.position
            self.cursor = page.cursor._replace(position=0)
        for cursor, data in page.entries:
            self.cursor, place = cursor, self._base + cursor.position
            # By user, or each event of a long batch would copy its user's rows.
            added: dict[str, list[Row]] = {}
            for user_id, item_id, kind, _, event_id, timestamp, *_ in decode_feedback(data).events:
                if kind == IMPRESSION:
                    continue
                rows = added[user_id] = added.pop(user_id, [])
                if kind == CLICK:
                    rows.append([place, item_id, timestamp])
                else:
                    rows.append([place, item_id, kind == ENROLL, timestamp, crc32(event_id.encode())])
            for user_id, rows in added.items():
                earlier = self.drop(user_id)
                joined = _join(rows) + earlier
                if len(joined) >= USER_BYTES and len(joined).bit_length() > len(earlier).bit_length():
                    joined = self._compacted(joined)
                self._put(user_id, joined)
        self.cursor = page.cursor

    def untrained(self, user_id: str) -> list[Event]:
        """A user's events after `trained_through`, in the order of posting."""
        rows = self.users.get(user_id)
        if not rows or _latest(rows) <= (trained := self.place(self.trained_through)):
            return []
        return [_event(row) for row in _without_retries(rows) if row[0] > trained]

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

    def _compacted(self, rows: bytes) -> bytes:
        """For each item, only its latest click and its latest enrolment or undoing."""
        latest: dict[tuple[str, bool], Row] = {}
        for row in _without_retries(rows):
            key = row[1], _is_click(row)
            if key not in latest or _event(row)[2] >= _event(latest[key])[2]:
                latest.pop(key, None)
                latest[key] = row
        clicks = [row for row in latest.values() if _is_click(row)]
        enrolments = [row for row in latest.values() if not _is_click(row)]
        lost, trained = (
            clicks[:-USER_CLICKS] + enrolments[:-USER_ENROLMENTS],
            self.place(self.trained_through),
        )
        self.evictions += any(row[0] > trained for row in lost)
        return _join(sorted(enrolments[-USER_ENROLMENTS:] + clicks[-USER_CLICKS:], key=lambda row: row[0]))

    def _put(self, user_id: str, rows: bytes) -> None:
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


def trim_feedback(
    store: Store, through: Cursor, oldest: Manifest | None, cap_bytes: int, *, force: bool = False
) -> bool:
    """Fold the log into the checkpoint, store that, then trim. Waits until it is worth the cost."""
    span = store.span(FEEDBACK)
    if not span.holds(through) or not (
        force or (span.size >= TRIM_BYTES and through.position > span.trimmed)
    ):
        return False
    recent = RecentEvents.from_checkpoint(store, cap_bytes)
    recent.trained_through = oldest.cursor if oldest else None
    while span.start(recent.cursor) < through.position:
        page = store.read(FEEDBACK, recent.cursor)
        if page.cursor.epoch != through.epoch:
            return False
        # Reading past `through` is harmless: a worker resumes from the checkpoint's own cursor.
        recent.apply(page)
        if not page.more:
            break
    if recent.cursor is None:
        return False
    recent.prune(forgotten(store))
    store.put(CHECKPOINT, recent.checkpoint())
    store.trim(FEEDBACK, through)
    return True


def _without_retries(rows: bytes) -> list[Row]:
    """Oldest first."""
    kept, seen = [], set()
    for row in _split(rows):
        if _is_click(row):
            kept.append(row)
        elif (identity := (row[1], row[4])) not in seen:
            seen.add(identity)
            kept.append(row)
    return kept


def _is_click(row: Row) -> bool:
    return len(row) <= 3


def _event(row: Row) -> Event:
    if _is_click(row):
        return row[1], Kind.CLICK, row[2] if len(row) == 3 else 0.0
    return row[1], Kind.ENROLL if row[2] else Kind.UNENROLL, row[3]


def _latest(rows: bytes) -> int:
    return int(rows[1 : rows.index(b",")])


def _split(rows: bytes) -> list[Row]:
    """Oldest first."""
    parsed: list[Row] = orjson.loads(b"[%b]" % rows[:-1])
    return parsed[::-1]


def _join(rows: list[Row]) -> bytes:
    return orjson.dumps(rows[::-1])[1:-1] + b"," if rows else b""
