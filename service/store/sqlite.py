"""The embedded store: one SQLite file in WAL mode, shared by the processes of one host."""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from recsys.errors import check_format
from recsys.files import locked
from service.errors import FormatError, StoreError
from service.store.contract import PAGE, PROBE, TIMEOUT, Cursor, Page, Span, Store

FORMAT = 1
_TAIL_TIMEOUT = 0.05
"""Enough for SQLite to recover its index after a writer is killed."""

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE log AS SELECT lower(hex(randomblob(6))) AS epoch;
CREATE TABLE topics (
    name TEXT PRIMARY KEY, trimmed INTEGER NOT NULL, last INTEGER NOT NULL, size INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE entries (position INTEGER PRIMARY KEY, topic TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX entries_by_topic ON entries (topic, position);
CREATE TABLE blobs (key TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SqliteStore(Store):
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: dict[float, list[sqlite3.Connection]] = defaultdict(list)

    def append(self, topic: str, data: bytes, cap: int | None = None) -> Cursor | None:
        with self._writing() as db:
            span = _span(db, topic)
            if cap is not None and span.size + len(data) > cap:
                return None
            # From the clock, so that a file restored from a backup gives out no position twice.
            (highest,) = db.execute("SELECT coalesce(max(last), 0) FROM topics").fetchone()
            position = max(highest + 1, time.time_ns() // 1000)
            db.execute("INSERT INTO entries VALUES (?, ?, ?)", (position, topic, data))
            _save(db, topic, span._replace(last=position, size=span.size + len(data)))
            return Cursor(span.epoch, position)

    def read(self, topic: str, after: Cursor | None, limit: int = PAGE) -> Page:
        with self._connection("BEGIN") as db:
            return _read(db, topic, after, limit)

    async def tail(self, cursors: Mapping[str, Cursor | None]) -> dict[str, Page]:
        # On the event loop: a WAL reader waits for no writer, and takes less time than waking a thread.
        with self._connection("BEGIN", _TAIL_TIMEOUT) as db:
            rows = db.execute("SELECT epoch, name, last FROM log LEFT JOIN topics").fetchall()
            epoch, last = rows[0][0], {name: position for _, name, position in rows}
            return {
                topic: _read(db, topic, after, PAGE)
                for topic, after in cursors.items()
                if after != (epoch, last.get(topic, 0))
            }

    def span(self, topic: str) -> Span:
        with self._connection() as db:
            return _span(db, topic)

    def trim(self, topic: str, through: Cursor) -> None:
        with self._writing() as db:
            span = _span(db, topic)
            if span.holds(through) and through.position > span.trimmed:
                rows, place = "FROM entries WHERE topic = ? AND position <= ?", (topic, through.position)
                (freed,) = db.execute(f"SELECT total(length(data)) {rows}", place).fetchone()
                db.execute(f"DELETE {rows}", place)
                _save(db, topic, span._replace(trimmed=through.position, size=span.size - int(freed)))

    def get(self, key: str) -> bytes | None:
        with self._connection() as db:
            return _get(db, key)

    def put(self, key: str, value: bytes) -> None:
        with self._writing() as db:
            db.execute("REPLACE INTO blobs VALUES (?, ?)", (key, value))

    def put_if(self, key: str, value: bytes, expected: bytes | None) -> bool:
        with self._writing() as db:
            if unchanged := _get(db, key) == expected:
                db.execute("REPLACE INTO blobs VALUES (?, ?)", (key, value))
            return unchanged

    def delete(self, key: str) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM blobs WHERE key = ?", (key,))

    def keys(self, prefix: str) -> list[str]:
        with self._connection() as db:
            found = db.execute("SELECT key FROM blobs WHERE instr(key, ?) = 1 ORDER BY key", (prefix,))
            return [key for (key,) in found]

    def probe(self) -> None:
        # As many pages as a batch of events: on a full disk, a smaller write may still fit in the WAL file.
        self.put(PROBE, os.urandom(32 << 10))

    def scrub(self) -> None:
        with self._writing(begin="") as db:
            db.execute("VACUUM")
            busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(f"{self.path}: a reader kept the write-ahead log open. Try again.")

    def check(self) -> None:
        self.span("")

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No other thread or process writes to the store in this block."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path.with_suffix(".write.lock"), wait=TIMEOUT))
            except BlockingIOError:
                raise self._error("another process is still writing") from None
            except OSError as error:
                raise self._error(error) from error
            yield

    @contextmanager
    def _writing(self, begin: str = "BEGIN IMMEDIATE") -> Iterator[sqlite3.Connection]:
        """SQLite before 3.51.3 can corrupt the file if one connection commits as another starts a checkpoint.

        That is its "WAL-reset bug". Checkpoints run inside commits, after SQLite's own write lock is
        released, so a lock of ours around the whole commit keeps the two apart.
        """
        with self.paused(), self._connection(begin) as db:
            yield db

    def _error(self, reason: object) -> StoreError:
        return StoreError(f"{self.path}: {reason}. Check the disk, and what else has it open.")

    @contextmanager
    def _connection(self, begin: str = "", timeout: float = TIMEOUT) -> Iterator[sqlite3.Connection]:
        idle = self._idle[timeout]
        try:
            try:
                db = idle.pop()
            except IndexError:
                db = self._connect(timeout)
            try:
                if begin:
                    db.execute(begin)
                yield db
                db.commit()
            except BaseException:
                db.close()
                raise
            idle.append(db)
        except (sqlite3.Error, OSError) as error:
            raise self._error(error) from error

    def _connect(self, timeout: float) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path, timeout, isolation_level=None, check_same_thread=False)
        if not _format(db):
            # SQLite's own locks do not wait for a change of journal mode.
            with locked(self.path.with_suffix(".lock")):
                if not _format(db):
                    db.executescript(_SCHEMA)
        check_format(self.path, _format(db), FORMAT, FormatError)
        # Debian's build zeroes each freed page, which would double the writes; `scrub` does that job.
        db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 67108864"
        )
        return db


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _span(db: sqlite3.Connection, topic: str) -> Span:
    query = "SELECT epoch, trimmed, last, size FROM log LEFT JOIN topics ON name = ?"
    epoch, trimmed, last, size = db.execute(query, (topic,)).fetchone()
    return Span(epoch, trimmed or 0, last or 0, size or 0)


def _save(db: sqlite3.Connection, topic: str, span: Span) -> None:
    db.execute("REPLACE INTO topics VALUES (?, ?, ?, ?)", (topic, span.trimmed, span.last, span.size))


def _read(db: sqlite3.Connection, topic: str, after: Cursor | None, limit: int) -> Page:
    span = _span(db, topic)
    query = "SELECT position, data FROM entries WHERE topic = ? AND position > ? ORDER BY position LIMIT ?"
    return span.page(after, db.execute(query, (topic, span.start(after), limit)).fetchall())


def _get(db: sqlite3.Connection, key: str) -> bytes | None:
    row = db.execute("SELECT value FROM blobs WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None
