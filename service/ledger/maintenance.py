"""Keeping the archive and the database small. Each task yields between short steps, so counting goes on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from service.experiment.plan import Plan
from service.ledger.archive import Archive
from service.ledger.database import LedgerDb, Segment
from service.ledger.home import LedgerHome
from service.records import pack, unpack

DAY = 86_400
SEGMENT_ROWS, SEGMENT_BYTES = 131_072, 8 << 20
"""The most that a merge writes, which takes well under a second."""
FAN_IN = 16
MAX_MERGED = 256
REPEAT_MEMORY = 30 * DAY
"""How long an event's key is kept, and so how late a repeat of it is still dropped."""
KEYS_IN_A_STEP = 100_000
RESULTS = "results.json"

Steps = Iterator[None]


class SegmentIndex:
    """Changes to the list of segments. Replaced files are deleted once no job is reading them."""

    def __init__(self, db: LedgerDb, archive: Archive) -> None:
        self.db, self.archive = db, archive
        self._unlisted = archive.unlisted({one.name for one in db.segments()})

    def replace(self, old: Sequence[Segment], table: pa.Table | None = None) -> None:
        """Call it in a transaction, and `sweep` after that."""
        self.db.unlist_segments(old)
        self._unlisted += (one.name for one in old)
        if table is not None:
            self.db.list_segment(self.archive.write(old[0].kind, table))

    def sweep(self) -> bool:
        """Whether the disk now holds listed segments alone."""
        if self._unlisted and self.archive.delete(self._unlisted):
            self._unlisted = []
        return not self._unlisted


def compact(index: SegmentIndex, now: float) -> Steps:
    """Merge small segments of one day: today's when FAN_IN are of like size, and earlier days' all."""
    piles: dict[tuple[str, float, int], list[Segment]] = defaultdict(list)
    for segment in index.db.segments("rows < ?", SEGMENT_ROWS // 2):
        day = segment.first // DAY
        tier = (segment.rows.bit_length() + 3) // 4 if day >= now // DAY else 0
        piles[segment.kind, day, tier].append(segment)
    for (_, _, tier), pile in piles.items():
        if tier and len(pile) < FAN_IN and sum(one.rows for one in pile) < SEGMENT_ROWS:
            continue
        for merged in runs(pile):
            if len(merged) > 1:
                table = pa.concat_tables(map(index.archive.read, merged))
                with index.db.transaction():
                    index.replace(merged, table)
                yield


def runs(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """The segments in order, in lists that are small enough to handle at once."""
    run: list[Segment] = []
    rows = size = 0
    for segment in segments:
        rows, size = rows + segment.rows, size + segment.bytes
        if run and (rows > SEGMENT_ROWS or size > SEGMENT_BYTES or len(run) == MAX_MERGED):
            yield run
            run, rows, size = [], segment.rows, segment.bytes
        run.append(segment)
    if run:
        yield run


def expire(index: SegmentIndex, home: LedgerHome, plan: Plan, retention_days: float, now: float) -> Steps:
    """Drop old events, though none of the running experiment's, and the keys of old repeats."""
    db = index.db
    before = min(now - retention_days * DAY, plan.keeps_events_since(now))
    old = db.segments("last < ?", before)
    if expired := max([db.state.expired, *(one.last for one in old)]):
        _keep_results(db, home, plan, expired)
    if old:
        with db.transaction():
            index.replace(old)
            db.state.expired = expired
            db.execute("DELETE FROM supplier_days WHERE day < ?", (before // DAY,))
        yield
    for experiment in plan.experiments:
        if experiment.stopped and experiment.stopped < before:
            with db.transaction():
                for table in ("users", "visitors"):
                    db.execute(f"DELETE FROM {table} WHERE experiment = ?", (experiment.name,))
            yield
    start = ""
    step = "SELECT max(key) FROM (SELECT key FROM seen WHERE key > ? ORDER BY key LIMIT ?)"
    while end := db.value(step, start, KEYS_IN_A_STEP):
        with db.transaction():
            db.execute(
                "DELETE FROM seen WHERE key > ? AND key <= ? AND time < ?", (start, end, now - REPEAT_MEMORY)
            )
        start = end
        yield


def _keep_results(db: LedgerDb, home: LedgerHome, plan: Plan, expired: float) -> None:
    """The archive cannot give these results again, so the database must not be their only copy."""
    names = [one.name for one in plan.experiments if one.stopped and one.started <= expired]
    results = dict(db.with_keys("SELECT experiment, document FROM tallies WHERE experiment IN {keys}", names))
    home.write(RESULTS, pack({"expired": expired, "results": results}))


def restore_results(db: LedgerDb, home: LedgerHome) -> None:
    """For a new database, before it counts the archive."""
    if stored := home.read(RESULTS):
        kept = unpack(stored)
        with db.transaction():
            db.executemany("INSERT INTO tallies VALUES (?, ?)", kept["results"].items())
            db.state.expired, db.state.frozen = kept["expired"], list(kept["results"])
