"""Counting the archive again. The database notes which segments remain, so a crash loses no progress."""

import pyarrow as pa

from recsys.progress import log, track
from service.experiment.plan import Plan
from service.experiment.stats import OUTSIDE
from service.ledger.archive import Archive
from service.ledger.counting import EventCounter
from service.ledger.database import BY_EXPERIMENT, DERIVED, LedgerDb
from service.ledger.ingest import SKEW
from service.ledger.maintenance import SegmentIndex, runs
from service.ledger.settings import MAX_ATTRIBUTION_HOURS


def clear_counts(db: LedgerDb, archive: Archive, plan: Plan) -> None:
    """Forget all that the archive can tell again. Stats whose events have partly expired are kept."""
    state = db.state
    missing = [one for one in db.segments() if not (archive.root / one.name).exists()]
    for segment in missing:
        log.warning(
            "%s is missing, and its %d rows will not be counted.", archive.root / segment.name, segment.rows
        )
    with db.transaction():
        db.unlist_segments(missing)
        partial = [one.name for one in plan.experiments if one.started <= state.expired]
        state.frozen, state.horizon = [OUTSIDE, *partial] if state.expired else [], 0
        state.history_read = [name for name in state.history_read if name in state.frozen]
        for table in BY_EXPERIMENT:
            db.with_keys(f"DELETE FROM {table} WHERE experiment NOT IN {{keys}}", state.frozen)
        for table in (*DERIVED, "supplier_days"):
            db.execute(f"DELETE FROM {table}")
        db.execute("UPDATE segments SET counted = 0")


def count_uncounted(index: SegmentIndex, now: float) -> None:
    db = index.db
    todo = list(runs(db.segments("NOT counted")))
    if todo:
        log.info("Counting %d segments of the archive.", sum(map(len, todo)))
    counter = EventCounter(db)
    for run in track(todo, "Rebuilding"):
        with db.transaction():
            for kind in sorted({one.kind for one in run}):
                segments = [one for one in run if one.kind == kind]
                table = pa.concat_tables(map(index.archive.read, segments))
                new = counter.count({kind: table}).get(kind)
                # Only files found without their database can hold repeats.
                if new is None or len(new) < len(table):
                    index.replace(segments, new)
            db.with_keys("UPDATE segments SET counted = 1 WHERE name IN {keys}", [one.name for one in run])
            longest = MAX_ATTRIBUTION_HOURS * 3600 + SKEW
            counter.close_window(min(run[0].first, now) - longest, sum(one.rows for one in run))
    if db.state.frozen:
        with db.transaction():
            db.state.frozen = []
    index.sweep()
