"""Counting the trials of new items over all workers, and telling the workers."""

import time
from collections import Counter

import pyarrow as pa

from service.ledger.database import LedgerDb
from service.records import TRIALS, pack
from service.store.contract import Store

ITEMS_PER_SECOND = 10_000
"""Every worker parses the counts, so a long list of them is published less often."""


def count_trials(db: LedgerDb, lists: pa.Table) -> None:
    """For lists that are no repeats. Call it in a transaction."""
    shown = Counter(items[-1] for items in lists["items"].filter(lists["explored"]).to_pylist())
    db.executemany(
        "INSERT INTO trials VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET impressions = impressions + excluded.impressions",
        shown.items(),
    )


class TrialPublisher:
    """Make a new one for a store that was emptied."""

    def __init__(self, store: Store, db: LedgerDb) -> None:
        self._store, self._db = store, db
        self._published: dict[str, int] = {}
        self._due = 0.0

    def publish(self) -> None:
        if time.monotonic() >= self._due:
            impressions = dict(self._db.execute("SELECT item, impressions FROM trials"))
            if impressions != self._published:
                self._store.put(TRIALS, pack({"impressions": impressions}))
            self._published, self._due = impressions, time.monotonic() + len(impressions) / ITEMS_PER_SECOND
