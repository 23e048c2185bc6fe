"""Reading the archive from another process, while the ledger may be at work on it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from service.ledger.archive import Archive
from service.ledger.database import LedgerDb, Segment, books_path


@contextmanager
def archived(home: Path) -> Iterator[list[Segment]]:
    """The segments, oldest first. Their files stay for the length of the block."""
    archive = Archive(home)
    if not archive.root.exists():
        yield []
        return
    with archive.reading():
        segments = None
        if books_path(home).exists():
            with closing(LedgerDb(home)) as books:
                segments = books.segments() if books.exists else None
        yield sorted(archive.found(), key=lambda one: one.first) if segments is None else segments
