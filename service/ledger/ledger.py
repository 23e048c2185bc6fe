"""One pass of the ledger: read the log, write the segments, commit, publish, trim. In that order."""

import math
import time
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from recsys.release.registry import Registry
from service import records
from service.errors import StoreError
from service.experiment.plan import Plan
from service.ledger import ingest
from service.ledger.archive import FEEDBACK, LISTS, LOSSES, Archive
from service.ledger.clock import SteadyClock
from service.ledger.counting import EventCounter
from service.ledger.database import LedgerDb
from service.ledger.feedback_copy import FeedbackCopy
from service.ledger.forgetting import rename_forgotten
from service.ledger.history import lacks_history, read_history
from service.ledger.home import LedgerHome
from service.ledger.maintenance import DAY, SegmentIndex, Steps, compact, expire, restore_results
from service.ledger.publishing import Publisher
from service.ledger.rebuild import clear_counts, count_uncounted
from service.ledger.releases import ReleaseFacts
from service.ledger.retrains import read_retrains
from service.ledger.settings import LedgerSettings
from service.ledger.supplier import add_supplier_days
from service.ledger.supplier_publishing import SupplierPublisher
from service.ledger.trials import TrialPublisher
from service.settings import MB
from service.state.changes import Changes, preserve
from service.state.recent_events import trim_feedback
from service.state.release_cache import scrub_replaced
from service.store.contract import Cursor, Store

READ_BYTES = 8 * MB
"""Of one topic in one pass, which bounds the ledger's memory and the time between snapshots."""
COMPACT_EVERY = SCRUB_EVERY = 10
FORGET_AFTER = 1
"""Seconds from seeing a tombstone to acting on it, in which the user's last events arrive."""
REST = 20
"""A costly task waits this many times its last duration before it runs again, and at most a day."""


@dataclass
class Unread:
    """The next part of a topic."""

    cursor: Cursor | None
    records: list[bytes] = field(default_factory=list)
    more: bool = False
    restarted: bool = False


def read_next(store: Store, topic: str, cursor: Cursor | None) -> Unread:
    unread, size = Unread(cursor, more=True), 0
    while unread.more and size < READ_BYTES:
        page = store.read(topic, unread.cursor)
        unread.records += (entry.data for entry in page.entries)
        unread.cursor, unread.more = page.cursor, page.more
        unread.restarted |= page.restarted
        size += sum(len(entry.data) for entry in page.entries)
    return unread


class Ledger:
    """Hold the home's lock while one exists. A StoreError leaves it usable; any other failure does not."""

    def __init__(self, settings: LedgerSettings, store: Store, *, rebuild: bool = False) -> None:
        self._settings, self._store = settings, store
        self._home, self._releases = LedgerHome(settings.home), ReleaseFacts(settings.home)
        self._db, archive = LedgerDb(settings.home), Archive(settings.home)
        self._db.upgrade()
        if is_new := not self._db.exists:
            self._db.create(archive.found())
            restore_results(self._db, self._home)
        add_supplier_days(self._db, archive)
        if rebuild and not is_new:
            clear_counts(self._db, archive, self._home.kept_plan())
        archive.root.mkdir(parents=True, exist_ok=True)
        self._index, self._clock = SegmentIndex(self._db, archive), SteadyClock(self._home)
        count_uncounted(self._index, self._clock.now())
        self._copy = FeedbackCopy(self._home, store, int(settings.fresh_mb * MB))
        self._counter = EventCounter(self._db)
        self._publisher, self._supplier_publisher = self._publishers()
        self._trials = TrialPublisher(store, self._db)
        self._plan, self._changes = Plan(), Changes()
        self._erased: Changes | None = None
        """The users whose ids have left the archive, or are leaving it. No more of their events may enter."""
        self._epoch: str | None = None
        self._as_of = self._db.state.horizon
        self._task: Steps | None = None
        self._due = dict.fromkeys(("checkpoint", "compact", "expire", "forget", "scrub"), 0.0)
        """When each task may next run, by `time.monotonic`, which never jumps."""
        self._tombstone_seen: float | None = None

    def refresh(self) -> bool:
        """Count what is new. Says whether more is waiting."""
        self._catch_up_with_store()
        now = time.time()
        # Feedback first: the lists of its clicks are then in the same pass, so few clicks have to wait.
        unread = {
            topic: read_next(self._store, topic, self._db.state.cursor(topic))
            for topic in (records.FEEDBACK, records.SERVED)
        }
        # An unchanged plan keeps its table of buckets.
        if (plan := self._home.plan(self._store)) != self._plan:
            self._plan = plan
        self._commit(unread, now)
        self._copy.extend(self._db.state.cursor(records.FEEDBACK))
        retrains = read_retrains(self._settings.home)
        try:
            archive_bytes, live = self._db.state.archive_bytes, self._releases.live_arms()
            self._publisher.publish(self._plan, self._as_of, retrains, archive_bytes, live)
            self._trials.publish()
            self._supplier_publisher.publish(self._plan.rollout, self._changes.edits)
        finally:
            # A Redis that is out of memory refuses the snapshot, and only this makes room for it.
            self._trim()
        self._releases.cache(self._store)
        return any(one.more for one in unread.values())

    def maintain(self, seconds: float) -> bool:
        """Do maintenance for one step, and for more while this time lasts. Says whether any are left."""
        deadline = time.monotonic() + seconds
        while task := self._task or self._next_task():
            self._task = task if next(task, self) is None else None
            # Forgetting cannot end while a job reads replaced files, so do not spin on that.
            if not self._index.sweep() or time.monotonic() > deadline:
                return True
        return self._tombstone_seen is not None or self._supplier_publisher.waiting

    def start_default(self) -> None:
        """Start or renew the automatic experiment, and freeze the settings of whichever one runs."""
        self._releases.follow_experiments(self._store, self._plan)

    def close(self) -> None:
        self._db.close()

    def _publishers(self) -> tuple[Publisher, SupplierPublisher]:
        suppliers = SupplierPublisher(self._settings.home, self._store, self._db, self._counter.suppliers)
        return Publisher(self._store, self._counter), suppliers

    def _catch_up_with_store(self) -> None:
        store, state = self._store, self._db.state
        self._home.claim(store)
        if (epoch := store.span(records.FEEDBACK).epoch) != self._epoch:
            self._copy.restore()
            self._copy.renew()
            self._counter.changed.update(self._counter.stats)
            (self._publisher, self._supplier_publisher), self._epoch = self._publishers(), epoch
            self._trials = TrialPublisher(store, self._db)
        preserve(store, self._settings.home)
        self._changes.refresh(store)
        if self._erased is None and (state.secret or self._changes.tombstones == state.erased):
            self._erased = Changes.read(store)
        if self._changes.tombstones > state.erased:
            self._tombstone_seen = min(self._tombstone_seen or math.inf, time.time())

    def _commit(self, unread: dict[str, Unread], now: float) -> None:
        served = [records.decode_served(one) for one in unread[records.SERVED].records]
        feedback = map(records.decode_feedback, unread[records.FEEDBACK].records)
        settings, state = self._settings, self._db.state
        tables = {
            LISTS: ingest.list_rows(served, self._releases.aims, settings.impressions == "reported"),
            FEEDBACK: ingest.feedback_rows(feedback, self._plan, settings),
        }
        reached = {records.SERVED: tables[LISTS]["time"], records.FEEDBACK: tables[FEEDBACK]["time"]}
        latest = {topic: min(pc.max(times).as_py() or self._as_of, now) for topic, times in reached.items()}
        self._as_of = min(latest[topic] if unread[topic].more else now for topic in unread)
        cursors = {topic: str(one.cursor) for topic, one in unread.items()}
        if cursors == state.cursors:
            return

        window = settings.attribution_hours * 3600 + ingest.SKEW
        if state.horizon > now:  # The clock has been put back by more than a window.
            state.horizon = now - window
        # A list from before the horizon cannot be told from a repeat, so it counts as lost.
        too_old = pc.less(tables[LISTS]["time"], state.horizon)
        losses = [(batch.id, batch.dropped) for batch in served if batch.dropped]
        losses += ((one, 1) for one in tables[LISTS]["request_id"].filter(too_old).to_pylist())
        tables[LISTS] = _without(tables[LISTS], too_old)
        if self._erased and self._erased.tombstones:
            erased = self._erased.forgotten
            for ids in ("user_id", "visitor"):
                tables = {
                    kind: _without(one, ingest.matching(one[ids], erased)) for kind, one in tables.items()
                }
        tables[LOSSES] = ingest.loss_rows(losses, self._plan, now)

        with self._db.transaction():
            for kind, table in self._counter.count(tables).items():
                self._db.list_segment(self._index.archive.write(kind, table))
            # By logged times, so that a ledger which was down still matches the clicks of that spell.
            logged = min(self._as_of, max(pc.max(times).as_py() or 0 for times in reached.values()))
            self._counter.close_window(min(logged, self._clock.now()) - window, len(tables[LISTS]))
            state.cursors = cursors

    def _trim(self, *, force: bool = False) -> None:
        store, state = self._store, self._db.state
        served, feedback = state.cursor(records.SERVED), state.cursor(records.FEEDBACK)
        if served:
            store.trim(records.SERVED, served)
        began, cap = time.monotonic(), int(self._settings.fresh_mb * MB)
        due = force or began >= self._due["checkpoint"]
        if feedback and due and trim_feedback(store, feedback, self._releases.oldest(), cap, force=force):
            self._copy.renew()
            self._rest("checkpoint", began)

    def _rest(self, task: str, began: float) -> None:
        now = time.monotonic()
        self._due[task] = now + min(REST * (now - began), DAY)

    def _next_task(self) -> Steps | None:
        now, due, seen = time.monotonic(), self._due, self._tombstone_seen
        if seen and self._as_of >= seen + FORGET_AFTER and now >= due["forget"]:
            return self._forget()
        if self._db.state.erased and not seen and now >= due["scrub"]:
            due["scrub"] = now + SCRUB_EVERY
            scrub_replaced(self._store, Registry(self._settings.home))
        if experiment := lacks_history(self._db, self._plan, self._as_of):
            return read_history(self._index, self._counter, experiment)
        if now >= due["compact"]:
            due["compact"] = now + COMPACT_EVERY
            return compact(self._index, time.time())
        if now >= due["expire"]:
            due["expire"] = now + DAY
            return expire(
                self._index, self._home, self._plan, self._settings.retention_days, self._clock.now()
            )
        return None

    def _forget(self) -> Steps:
        began, state = time.monotonic(), self._db.state
        self._erased = erased = Changes.read(self._store)
        yield from rename_forgotten(self._index, erased.forgotten)
        self._trim(force=True)
        try:
            self._store.scrub()
        except StoreError:
            self._rest("forget", began)
            self._due["forget"] += SCRUB_EVERY
            raise
        with self._db.transaction():
            state.erased, state.secret = erased.tombstones, None
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._tombstone_seen = None
        self._rest("forget", began)


def _without(table: pa.Table, unwanted: pa.ChunkedArray) -> pa.Table:
    return table.filter(pc.invert(unwanted)) if pc.any(unwanted).as_py() else table
