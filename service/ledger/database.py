"""The ledger's own SQLite file. Segments, cursors and counts change together, in one transaction."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from recsys.errors import check_format
from service.errors import FormatError
from service.experiment.stats import vector_from_format_1
from service.store.contract import Cursor

FORMAT = 2
DERIVED = ("offers", "lists", "pending", "seen", "trials")
BY_EXPERIMENT = ("tallies", "users", "visitors", "suppliers")
"""A rebuild empties the DERIVED tables, and these except for experiments whose events have expired."""


class Segment(NamedTuple):
    name: str
    """Its path in the archive."""
    kind: str
    rows: int
    first: float
    last: float
    bytes: int


_STATE_KEYS = {
    "cursors": "cursors",
    "archive_bytes": "archive_bytes",
    "horizon": "horizon",
    "expired": "expired",
    "frozen": "frozen",
    "erased": "erased",
    "secret": "secret",
    "history_read": "history_read",
}
"""The stored key of each field of LedgerState. A field may be renamed; its key may not."""


@dataclass
class LedgerState:
    cursors: dict[str, str] = field(default_factory=dict)
    archive_bytes: int = 0
    horizon: float = 0
    """Lists from before this time may have left the database."""
    expired: float = 0
    """Events up to this time may have left the archive."""
    frozen: list[str] = field(default_factory=list)
    """During a rebuild: the experiments whose stats are kept, because some of their events have expired."""
    erased: int = 0
    """The tombstones that the last complete pass applied."""
    secret: str | None = None
    """While users are being forgotten: the key of their new ids. Nothing links old to new once it is gone."""
    history_read: list[str] = field(default_factory=list)
    """The experiments whose users' earlier behaviour has been read from the archive."""

    def encode(self) -> str:
        return json.dumps({key: getattr(self, name) for key, name in _STATE_KEYS.items()})

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(**{_STATE_KEYS[key]: value for key, value in json.loads(text).items()})

    def cursor(self, topic: str) -> Cursor | None:
        return Cursor.parse(self.cursors[topic]) if topic in self.cursors else None


def database_path(home: Path) -> Path:
    return home / "ledger" / "books.sqlite"


class LedgerDb:
    def __init__(self, home: Path) -> None:
        self.path = database_path(home)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        self.execute, self.executemany = self._connection.execute, self._connection.executemany
        (found,) = self.execute("PRAGMA user_version").fetchone()
        check_format(self.path, found or FORMAT, FORMAT, FormatError)
        self.exists = bool(found)
        # FULL, because the store is trimmed on the strength of a commit.
        self._connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA cache_size = -65536;"
            "PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728"
        )
        self.state = (
            LedgerState.decode(self.value("SELECT document FROM state")) if self.exists else LedgerState()
        )

    def create(self, uncounted: Iterable[Segment]) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        self._begin_with("schema.sql", "format_2.sql")
        with self._connection:
            for segment in uncounted:
                self.list_segment(segment, counted=False)
            self.execute("INSERT INTO state VALUES (?)", (self.state.encode(),))
        self.exists = True

    def upgrade(self) -> None:
        """For the ledger alone. Experiments that format 1 began keep their results, without history."""
        if self.value("PRAGMA user_version") == 1:
            self._begin_with("format_2.sql")
            with self._connection:
                self.state.history_read = [name for (name,) in self.execute("SELECT experiment FROM tallies")]
                self.execute("UPDATE state SET document = ?", (self.state.encode(),))

    def _begin_with(self, *scripts: str) -> None:
        """Run these files in a transaction, and leave it open."""
        self._connection.create_function("vector_from_format_1", 1, vector_from_format_1)
        text = ";".join(files(__package__).joinpath(one).read_text(encoding="utf-8") for one in scripts)
        self._connection.executescript(f"BEGIN IMMEDIATE; {text}; PRAGMA user_version = {FORMAT}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """After a failure, what is in memory is ahead of the file: the process must end."""
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield
            self.execute("UPDATE state SET document = ?", (self.state.encode(),))

    def value(self, query: str, *values: Any) -> Any:
        return self.execute(query, values).fetchone()[0]

    def with_keys(self, query: str, keys: Sequence[Any], *values: Any) -> list[Any]:
        """The rows of a query in which `{keys}` stands for these keys, after any other parameters."""
        text = query.format(keys="(SELECT value FROM json_each(?))")
        return self.execute(text, (*values, orjson.dumps(keys).decode())).fetchall()

    def first_seen(self, keys: Sequence[str], times: Sequence[float]) -> list[int]:
        """Note these keys, and give the places of those that are new."""
        places = first_places(keys, self.with_keys("SELECT key FROM seen WHERE key IN {keys}", keys))
        self.executemany("INSERT INTO seen VALUES (?, ?)", sorted((keys[i], int(times[i])) for i in places))
        return places

    def segments(self, where: str = "1", *values: Any) -> list[Segment]:
        """Oldest first."""
        query = (
            f"SELECT name, kind, rows, first, last, bytes FROM segments WHERE {where} ORDER BY +first, +name"
        )
        return [Segment(*row) for row in self.execute(query, values)]

    def list_segment(self, segment: Segment, *, counted: bool = True) -> None:
        self.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)", (*segment, counted))
        self.state.archive_bytes += segment.bytes

    def unlist_segments(self, segments: Sequence[Segment]) -> None:
        self.with_keys("DELETE FROM segments WHERE name IN {keys}", [one.name for one in segments])
        self.state.archive_bytes -= sum(one.bytes for one in segments)

    def close(self) -> None:
        self._connection.close()


def first_places(keys: Sequence[str], known: Iterable[tuple[str]]) -> list[int]:
    """Where each key first occurs, leaving out those in the rows of `known`."""
    places = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    for (key,) in known:
        del places[key]
    return sorted(places.values())
