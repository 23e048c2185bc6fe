"""All that the jobs know of live state. On a home that has never served, each call is nearly free."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from recsys.data.catalogue import ADDED, Catalogue
from recsys.release.manifest import Manifest
from recsys.release.registry import Registry
from recsys.served_home import has_served
from service.errors import StoreError
from service.experiment.control import read_plan, restored
from service.experiment.freezing import renew_automatic
from service.experiment.plan import Plan
from service.ledger.feedback_copy import FeedbackCopy
from service.ledger.home import LedgerHome
from service.ledger.settings import LedgerSettings
from service.settings import MB, StoreSettings
from service.state.changes import Changes, preserved
from service.state.recent_events import RecentEvents
from service.state.release_cache import cache_live
from service.store.opening import open_store

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ServingState:
    item_changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """From `PUT /items`: for each item, any of supplier, title, category and hidden."""
    forgotten: Callable[[str], bool] | None = None
    """None when nobody is."""
    plan: Plan = field(default_factory=Plan)

    def after(self, live: Catalogue) -> Self:
        """For the next release. An added item that the items file hid stays hidden if its row goes."""
        changes = dict(self.item_changes)
        for item_id, change in self.item_changes.items():
            if change.get(ADDED) and (row := live.ids.index(item_id)) is not None and not live.on_sale[row]:
                changes[item_id] = change | {ADDED: False}
        return replace(self, item_changes=changes)


@dataclass(frozen=True)
class Feedback:
    events: "pa.Table | None" = None
    """user_id, item_id, event, timestamp and prompted, which says that the event named a served list.

    In the order of logging, without repeats. None when there are none.
    """
    cursor: str | None = None
    """For the manifest. Apply `forgotten` to the events as to any log."""


def read_serving_state(settings: StoreSettings) -> ServingState:
    if not _has_served(settings):
        return ServingState()
    with open_store(settings) as store:
        changes, stored = Changes.read(store), read_plan(store)
    # The home's copies count too, in case the store was emptied while the ledger was down.
    changes.apply(preserved(settings.home) or ())
    plan = restored(stored, LedgerHome(settings.home).kept_plan())
    return ServingState(
        item_changes=changes.edits,
        forgotten=changes.forgotten if changes.tombstones else None,
        plan=plan,
    )


def read_plan_or_copy(settings: StoreSettings) -> Plan:
    """The ledger's copy stands in for a store that is down, which must not stop a rollback."""
    kept = LedgerHome(settings.home).kept_plan()
    if _has_served(settings):
        with suppress(StoreError), open_store(settings) as store:
            return restored(read_plan(store), kept)
    return kept


def feedback(settings: StoreSettings) -> Feedback:
    """From the archive, and from the part of the log that the ledger has yet to archive."""
    if not _has_served(settings):
        return Feedback()
    from service.ledger.training import all_feedback

    with open_store(settings) as store:
        events, cursor = all_feedback(LedgerSettings(home=settings.home), store)
    return Feedback(events if len(events) else None, str(cursor))


def recent_events(settings: StoreSettings, manifest: Manifest) -> RecentEvents:
    """The feedback that a worker would apply on top of this release."""
    cap = int(settings.fresh_mb * MB)
    recent = RecentEvents(cap)
    if _has_served(settings):
        with open_store(settings) as store:
            # As `serve` does when it starts, in case the home was just restored or the store emptied.
            FeedbackCopy(LedgerHome(settings.home), store, cap).restore()
            recent = RecentEvents.load(store, cap)
    recent.trained_through = manifest.cursor
    return recent


def top_impressions(settings: StoreSettings, arm: str, since: float) -> dict[str, int]:
    """Each supplier's live impressions in positions 1 to 10 of one arm, without pinned items.

    They are kept by day, so this counts from 00:00 UTC on the day of `since`.
    Items without a supplier are under "".
    """
    if not _has_served(settings):
        return {}
    from service.ledger.supplier_counts import read_totals
    from service.suppliers.counts import day_of, summed

    rows = summed(read_totals(settings.home, day_of(since)), ("arm", "supplier")).to_pylist()
    return {
        one["supplier"]: one["top_impressions"]
        for one in rows
        if one["arm"] == arm and one["top_impressions"]
    }


def announce_release(settings: StoreSettings) -> None:
    """Call it after each publish or rollback, so that replicas and the automatic experiment follow."""
    if _has_served(settings):
        with open_store(settings) as store:
            cache_live(store, Registry(settings.home))
            renew_automatic(settings.home, store, read_plan(store))


def recording_retrain(settings: StoreSettings) -> AbstractContextManager[None]:
    """Note how the block ends, for /metrics and the alerts. It needs no store."""
    from service.ledger.retrains import recording

    return recording(settings.home)


def _has_served(settings: StoreSettings) -> bool:
    return bool(settings.redis_url) or has_served(settings.home)
