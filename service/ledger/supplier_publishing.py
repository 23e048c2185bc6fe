"""Copying the suppliers' counts, and their summary, to the store. Every replica reads them there."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recsys.data.catalogue import MAJORITY
from recsys.errors import ReleaseError
from recsys.release.model import Release
from recsys.release.registry import Registry
from service.experiment.snapshot import put_model
from service.ledger.database import LedgerDb
from service.ledger.supplier_counts import SupplierCounter, stored_day
from service.store.contract import Store
from service.suppliers.counts import KEY, day_of, decode, encode, joined, with_sellers
from service.suppliers.report import EXPOSURE, MAX_DAYS
from service.suppliers.standing import Promises
from service.suppliers.watching import live_exposure

REST, MAX_REST = 20, 10
"""It waits this many times its last duration, and at most so many seconds, to leave the ledger its time."""


class SupplierPublisher:
    """Make a new one when the store has been emptied."""

    def __init__(self, home: Path, store: Store, db: LedgerDb, counter: SupplierCounter) -> None:
        self._registry, self._store, self._db, self._counter = Registry(home), store, db, counter
        self._live: tuple[Release, Promises] | None = None
        self._blobs: dict[int, bytes] = {}
        self._published: tuple[int, str | None, str] | None = None
        self._due = 0.0
        self.waiting = False
        """Whether there are changes that it has yet to publish."""

    def publish(self, rollout: str, edits: Mapping[str, Mapping[str, Any]]) -> None:
        began, today, release_id = time.monotonic(), day_of(time.time()), self._registry.live_id()
        self.waiting = bool(self._counter.changed) or self._published != (today, release_id, rollout)
        if not self.waiting or began < self._due:
            return
        if live := self._read(release_id):
            release, promises = live
            self._put_days(range(today - MAX_DAYS + 1, today + 1), release, edits)
            counts = joined(map(decode, self._blobs.values()))
            majority = next(iter(release.catalogue.group_names), MAJORITY)
            exposure = live_exposure(promises, majority, counts, today, rollout)
            put_model(self._store, EXPOSURE, exposure)
        self._counter.changed.clear()
        self._published, self.waiting = (today, release_id, rollout), False
        self._due = time.monotonic() + min(REST * (time.monotonic() - began), MAX_REST)

    def _read(self, release_id: str | None) -> tuple[Release, Promises] | None:
        if not self._published or self._published[1] != release_id:
            try:
                release = self._registry.live()
            except ReleaseError:
                return self._live
            # Enrolments go to the suppliers of the new catalogue.
            self._live, self._blobs = (release, Promises.of(release)), {}
        return self._live

    def _put_days(self, days: range, release: Release, edits: Mapping[str, Mapping[str, Any]]) -> None:
        if set(self._blobs) != set(days):
            for key in set(self._store.keys(KEY)) - {f"{KEY}{day}" for day in days}:
                self._store.delete(key)
        self._blobs = {day: blob for day, blob in self._blobs.items() if day in days}
        for day in days:
            if day in self._counter.changed or day not in self._blobs:
                counts = with_sellers(stored_day(self._db, day), release.catalogue, edits)
                blob = encode(counts)
                if len(counts):
                    self._store.put(f"{KEY}{day}", blob)
                else:
                    self._store.delete(f"{KEY}{day}")
                self._blobs[day] = blob
