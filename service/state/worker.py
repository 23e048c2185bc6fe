"""A worker's state: the release, the experiment, and what the log has added since."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from recsys.errors import FaircdaError
from recsys.progress import log
from recsys.release.manifest import INCUMBENT
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.trials import Trials
from service.errors import StoreError
from service.experiment.control import start_default
from service.experiment.plan import PLAN, Plan
from service.records import CHANGES, FEEDBACK, TRIALS, unpack
from service.settings import MB, ServeSettings
from service.state.changes import Changes, preserve, preserved
from service.state.outbox import Outbox
from service.state.recent_events import RecentEvents
from service.state.releases import ReleaseLoader
from service.store.contract import Page, Store
from service.telemetry import Telemetry

READ_WAIT = 0.25
"""Seconds that requests wait for a read. After that none waits until the store answers again."""
POLL_SECONDS, TRIAL_SECONDS, PURGE_SECONDS, PROBE_SECONDS = 0.1, 0.5, 5, 5
MAX_WAITING = 1024
"""Bounds the list of waiting users while no release is loaded, when nothing empties it."""
FOLDED_TOGETHER = 32
"""At most so many users' scores of every item are in memory at once."""


class WorkerState:
    """Runs on the event loop. A request sees one release because it never awaits while it uses this."""

    def __init__(self, store: Store, settings: ServeSettings) -> None:
        self.store, self.settings = store, settings
        self.telemetry = Telemetry()
        self.outbox = Outbox(store, settings, self.telemetry)
        self.changes, self.recent = Changes(), RecentEvents(int(settings.fresh_mb * MB))
        self.builder: ListBuilder | None = None
        """None until there is a release, and the hidden items and forgotten users are known."""
        self.assign = Plan().assigner(())
        self.trials = Trials(settings.explore, settings.trial_impressions)
        self._trials_blob: bytes | None = None
        self.store_up = False
        """Whether the last read succeeded."""
        self._releases = ReleaseLoader(settings.home, store, self.telemetry.release_errors.inc)
        self._plan = Plan()
        self._knows_changes = self._stalled = False
        self._purged = 0
        """The number of tombstones that `recent` is known to obey."""
        self._reading: asyncio.Future[None] | None = None
        self._next_read: asyncio.Future[None] | None = None
        self._read_wanted = asyncio.Event()
        self._waiting: list[tuple[str, str]] = []
        """Users whose requests wait for a read, each with the id that decides their arm."""
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, *, restarted: bool, kept_plan: Plan) -> None:
        """A first start fails if the store is down.

        A worker that replaces another does without it, and uses the home's copies of the edits and the plan.
        """
        home = self.settings.home
        if (records := preserved(home)) is not None:
            self.edit(records)
            self._knows_changes, self._plan = True, kept_plan
        release = None
        try:
            release = self._releases.first()
            if not restarted:
                self.store.check()
                if release and Registry(home).live_id():
                    preserve(self.store, home)
                if release and self._plan == Plan():
                    start_default(self.store, release.arms)
            await self._load_plan()
            await self._load_trials()
            await self._read()
            self.store_up = True
        except StoreError:
            if not restarted:
                raise
        if release and self._knows_changes:
            await self._serve(release)
        polls = [
            _repeat(step, POLL_SECONDS) for step in (self._request_read, self._load_plan, self._load_release)
        ]
        polls.append(_repeat(self._load_trials, TRIAL_SECONDS))
        loops = [self._follow(), _repeat(self._purge, PURGE_SECONDS), *polls]
        if self.store.shared:
            # Only a write shows that Redis has failed over, and that reads still go to the old primary.
            loops.append(_repeat(self.store_works, PROBE_SECONDS))
        self._tasks = [asyncio.create_task(one) for one in loops]

    async def close(self) -> None:
        await self.outbox.close()
        for task in self._tasks:
            task.cancel()
        await self.store.end_tail()

    @property
    def release(self) -> Release | None:
        return self.builder.release if self.builder else None

    async def catch_up(self, user_id: str | None = None, visitor: str | None = None) -> None:
        """Wait for a read that starts after this call, which the other waiting requests share.

        With the user whose list is wanted, `fold_waiting` can score them together with the others.
        """
        if user_id and len(self._waiting) < MAX_WAITING:
            self._waiting.append((user_id, visitor or user_id))
        if not self._stalled:
            if self._next_read is None:
                self._next_read = asyncio.get_running_loop().create_future()
                self._read_wanted.set()
            await self._next_read

    async def store_works(self) -> bool:
        """Whether it takes reads and writes. On a full disk only the writes fail."""
        return self.store_up and await self.outbox.writable(READ_WAIT)

    def fold_waiting(self, builder: ListBuilder) -> None:
        if self._waiting:
            # Only now is it known who has feedback: the read that they waited for may have brought it.
            waiting, self._waiting = [one for one in self._waiting if one[0] in self.recent.users], []
            by_arm: dict[str, set[str]] = defaultdict(set)
            for user_id, bucketed in waiting[:FOLDED_TOGETHER]:
                if not self.changes.forgotten(user_id):
                    by_arm[self.assign(bucketed)[0]].add(user_id)
            for arm in by_arm.keys() & builder.release.arms.keys():
                builder.fold(arm, by_arm[arm], self.recent)

    @property
    def testing_incumbent(self) -> bool:
        running = self._plan.running
        return running is not None and INCUMBENT in running.arms

    def edit(self, records: Iterable[bytes]) -> None:
        if (edited := self.changes.apply(records)) and self.builder:
            self.outbox.seal()
            self.builder.catalogue.apply({item_id: self.changes.edits[item_id] for item_id in edited})
            self.builder = ListBuilder(self.builder.catalogue)

    async def _request_read(self) -> None:
        self._read_wanted.set()

    async def _follow(self) -> None:
        loop, failing = asyncio.get_running_loop(), False
        while await self._read_wanted.wait():
            self._read_wanted.clear()
            self._reading, self._next_read = self._next_read, None
            began, timer = loop.time(), loop.call_later(READ_WAIT, self._stall)
            try:
                await self._read()
            except Exception as error:
                self.telemetry.store_errors.inc()
                if not failing:
                    trace = not isinstance(error, FaircdaError)
                    log.warning("%s Lists come from what this worker knows.", error, exc_info=trace)
                failing = True
            else:
                if failing:
                    log.info("The store answers again.")
                failing = False
            timer.cancel()
            # A store that refuses at once costs requests nothing, and the first to ask sees its return.
            self.store_up, self._stalled = not failing, failing and loop.time() - began >= READ_WAIT
            _finish(self._reading)

    def _stall(self) -> None:
        self.store_up, self._stalled = False, True
        _finish(self._reading)
        _finish(self._next_read)
        self._next_read = None

    async def _read(self) -> None:
        while pages := await self.store.tail({CHANGES: self.changes.cursor, FEEDBACK: self.recent.cursor}):
            if page := pages.get(CHANGES):
                self.edit(entry.data for entry in page.entries)
                self.changes.cursor = page.cursor
                self._knows_changes |= not page.more
            if page := pages.get(FEEDBACK):
                await self._apply_feedback(page)
            if not any(page.more for page in pages.values()):
                return
            await asyncio.sleep(0)

    async def _apply_feedback(self, page: Page) -> None:
        if page.skipped or self.recent.cursor is None:
            self.recent = await asyncio.to_thread(
                RecentEvents.load, self.store, int(self.settings.fresh_mb * MB)
            )
            self._purged = 0
        else:
            evictions = self.recent.evictions
            self.recent.apply(page)
            if self.recent.evictions > evictions:
                self.telemetry.evictions.inc(self.recent.evictions - evictions)
        self._mark_trained()

    def _mark_trained(self) -> None:
        if self.builder:
            self.recent.trained_through = self.builder.release.manifest.cursor

    async def _load_plan(self) -> None:
        # A missing blob means an emptied store, which the ledger will restore.
        blob = await asyncio.to_thread(self.store.get, PLAN)
        if blob and (plan := Plan.decode(blob)) != self._plan:
            self._plan = plan
            if self.builder:
                self.assign = plan.assigner(self.builder.release.arms)

    async def _load_trials(self) -> None:
        blob = await asyncio.to_thread(self.store.get, TRIALS)
        if blob and blob != self._trials_blob:
            self._trials_blob = blob
            self.trials.update(unpack(blob)["impressions"])

    async def _purge(self) -> None:
        """Requests ignore a forgotten user's events at once; this takes them out of memory too."""
        recent, tombstones = self.recent, self.changes.tombstones
        if tombstones == self._purged:
            return
        # A tombstone cannot be turned back into an id, so each user is tested, a few at a time.
        users = list(recent.users)
        for start in range(0, len(users), 1000):
            for user_id in filter(self.changes.forgotten, users[start : start + 1000]):
                recent.drop(user_id)
            await asyncio.sleep(0)
        self._purged = tombstones if recent is self.recent else 0
        self.builder = self.builder and ListBuilder(self.builder.catalogue)

    async def _load_release(self) -> None:
        serving = self.builder.release.id if self.builder else None
        if self._knows_changes and (release := await asyncio.to_thread(self._releases.other_than, serving)):
            await self._serve(release)
            log.info("Serving release %s.", release.id)

    async def _serve(self, release: Release) -> None:
        catalogue = await asyncio.to_thread(LiveCatalogue, release)
        catalogue.apply(self.changes.edits)
        self.builder, self.assign = ListBuilder(catalogue), self._plan.assigner(release.arms)
        self._mark_trained()


def _finish(waiting: asyncio.Future[None] | None) -> None:
    if waiting and not waiting.done():
        waiting.set_result(None)


async def _repeat(step: Callable[[], Awaitable[object]], seconds: float) -> None:
    logged = None
    while True:
        await asyncio.sleep(seconds)
        try:
            # `_follow` reports an outage.
            with contextlib.suppress(StoreError):
                await step()
        except Exception as error:
            if str(error) != logged:
                log.error("%s", logged := str(error), exc_info=not isinstance(error, FaircdaError))
