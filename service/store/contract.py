"""What both back ends offer. Any call may raise StoreError, and any thread may make it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Self

TIMEOUT = 2.0
"""Seconds after which a call gives up."""
PAGE = 64
"""Entries in one read."""
PROBE = "probe"


class Cursor(NamedTuple):
    """A place in one topic. Positions rise, with gaps, and compare only within an epoch."""

    epoch: str
    """Drawn when the store is created, so an emptied store has a new one."""
    position: int

    def __str__(self) -> str:
        return f"{self.epoch}:{self.position}"

    @classmethod
    def parse(cls, text: str) -> Self:
        epoch, position = text.split(":")
        return cls(epoch, int(position))


class Entry(NamedTuple):
    cursor: Cursor
    data: bytes


class Page(NamedTuple):
    entries: list[Entry]
    cursor: Cursor
    """Where the next read starts."""
    more: bool
    restarted: bool
    """The cursor came from another log, so the page starts at the oldest kept entry. Drop repeats."""
    skipped: bool
    """Entries between the cursor and this page were trimmed."""


class Span(NamedTuple):
    """The state of a topic."""

    epoch: str
    trimmed: int
    last: int
    size: int
    """Bytes of the entries that are kept."""

    def holds(self, cursor: Cursor) -> bool:
        return cursor.epoch == self.epoch and cursor.position <= self.last

    def start(self, after: Cursor | None) -> int:
        return after.position if after and self.holds(after) else 0

    def page(self, after: Cursor | None, rows: list[tuple[int, bytes]]) -> Page:
        start = self.start(after)
        end = rows[-1][0] if rows else max(start, self.trimmed)
        return Page(
            entries=[Entry(Cursor(self.epoch, position), data) for position, data in rows],
            cursor=Cursor(self.epoch, end),
            more=end < self.last,
            restarted=after is not None and not self.holds(after),
            skipped=start < self.trimmed,
        )


class Store(ABC):
    shared: bool
    """Whether other hosts can reach it."""

    @abstractmethod
    def append(self, topic: str, data: bytes, cap: int | None = None) -> Cursor | None:
        """Durable on return. Stores nothing, and returns None, if the topic would exceed `cap` bytes."""

    @abstractmethod
    def read(self, topic: str, after: Cursor | None, limit: int = PAGE) -> Page: ...

    @abstractmethod
    async def tail(self, cursors: Mapping[str, Cursor | None]) -> dict[str, Page]:
        """A page for each topic whose cursor is not at its end, in one round trip. One call at a time."""

    async def end_tail(self) -> None:  # noqa: B027
        """Close what `tail` opened, on its event loop."""

    @abstractmethod
    def span(self, topic: str) -> Span: ...

    @abstractmethod
    def trim(self, topic: str, through: Cursor) -> None:
        """Drop entries up to and including a cursor that `read` gave. One from another log drops none."""

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def put(self, key: str, value: bytes) -> None: ...

    @abstractmethod
    def put_if(self, key: str, value: bytes, expected: bytes | None) -> bool:
        """Put only if the blob still equals `expected`; None expects no blob."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def keys(self, prefix: str) -> list[str]: ...

    def probe(self) -> None:
        """A write that means nothing, to learn whether the store takes writes."""
        self.put(PROBE, b"")

    @abstractmethod
    def scrub(self) -> None:
        """Rewrite the store's own files, so that trimmed and deleted bytes leave the disk."""

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the store is set up in a way that loses acknowledged events."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
