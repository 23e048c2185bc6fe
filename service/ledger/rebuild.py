"""Counting the archive again. The books note which segments are still to do, so a crash loses no progress."""

import pyarrow as pa

from recsys.progress import log, track
from service.experiment.plan import Plan
from service.experiment.stats import OUTSIDE
from service.ledger.archive import Archive
from service.ledger.counting import Counter
from service.ledger.database import DERIVED, LedgerDb
from service.ledger.ingest import SKEW
from service.ledger.maintenance import SegmentIndex, runs
from service.ledger.settings import MAX_ATTRIBUTION_HOURS


def clear_counts(books: LedgerDb, archive: Archive, plan: Plan) -> None:
    """Forget all that the archive can tell again. A tally whose events have partly expired is kept."""
    state = books.state
    missing = [one for one in books.segments() if not (archive.root / one.name).exists()]
    for segment in missing:
        log.warning(
            "%s is missing, and its %d rows will not be counted.", archive.root / segment.name, segment.rows
        )
    with books.transaction():
        books.unlist_segments(missing)
        partial = [one.name for one in plan.experiments if one.started <= state.expired]
        state.frozen, state.horizon = [OUTSIDE, *partial] if state.expired else [], 0
        books.among("DELETE FROM tallies WHERE experiment NOT IN {keys}", state.frozen)
        for table in DERIVED:
            books.db.execute(f"DELETE FROM {table}")
        books.db.execute("UPDATE segments SET counted = 0")


def count_uncounted(shelf: SegmentIndex) -> None:
    books = shelf.books
    todo = list(runs(books.segments("NOT counted")))
    if todo:
        log.info("Counting %d segments of the archive.", sum(map(len, todo)))
    counter = Counter(books)
    for run in track(todo, "Rebuilding"):
        with books.transaction():
            for kind in sorted({one.kind for one in run}):
                segments = [one for one in run if one.kind == kind]
                table = pa.concat_tables(map(shelf.archive.read, segments))
                new = counter.count({kind: table}).get(kind)
                # Only files found without their books can hold repeats.
                if new is None or len(new) < len(table):
                    shelf.replace(segments, new)
            books.among("UPDATE segments SET counted = 1 WHERE name IN {keys}", [one.name for one in run])
            longest = MAX_ATTRIBUTION_HOURS * 3600 + SKEW
            counter.close_window(run[0].first - longest, sum(one.rows for one in run))
    if books.state.frozen:
        with books.transaction():
            books.among("DELETE FROM users WHERE experiment IN {keys}", books.state.frozen)
            books.state.frozen = []
    shelf.sweep()
