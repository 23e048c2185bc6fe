"""A worker's writes, on one thread: served lists in the background, and feedback before its 202."""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, TypeVar

from recsys.data.catalogue import UNKNOWN
from recsys.progress import log
from recsys.retrieval.catalogue import LiveCatalogue
from service.errors import StoreError
from service.records import FEEDBACK, SERVED, FeedbackBatch, ServedBatch, ServedList, encode
from service.settings import MB, ServeSettings
from service.store.contract import TIMEOUT, Store
from service.telemetry import Telemetry

FLUSH_SECONDS, RETRY_SECONDS = 0.02, 0.2
BATCH_LISTS = 2000
WAITING_EVENTS = 50_000
LOSS_REPORT_SECONDS = 5
"""A report of dropped lists ignores the cap, so it must be rare."""
PROBE_SECONDS = 1
"""For this long after a write, its outcome says whether the store takes writes."""
_T = TypeVar("_T")
_ITEMS = ServedList._fields.index("items")
_NO_ORIGIN = "", UNKNOWN
"""Of an item in the site's own list that the catalogue lacks."""


class Outbox:
    def __init__(self, store: Store, settings: ServeSettings, telemetry: Telemetry) -> None:
        self._store, self._telemetry = store, telemetry
        self._thread = ThreadPoolExecutor(1, "store-writer")
        self._tag, self._microseconds = secrets.token_hex(4), 0
        self._buffer_cap, self._backlog_cap = settings.buffer_mb * MB, int(settings.backlog_mb * MB)

        self._catalogue: LiveCatalogue | None = None
        self._lists: list[tuple[Any, ...]] = []
        self._sealed: deque[tuple[bytes, int]] = deque()
        """Batches that wait for the store, each with its number of lists."""
        self._sealed_bytes = self._dropped = 0
        self._reported = -float("inf")
        self._served = asyncio.Event()
        self._closing = False

        self._write_failed, self._written = False, -float("inf")
        self._probe: asyncio.Task[None] | None = None

        self._events: list[Sequence[Any]] = []
        self._stored: asyncio.Future[bool] | None = None
        self._posted = asyncio.Event()
        self._tasks = [asyncio.create_task(self._send_lists()), asyncio.create_task(self._send_events())]

    def stamp(self) -> tuple[str, float]:
        """A new request id, and the time in it."""
        now = time.time_ns() // 1000
        if now <= self._microseconds:
            if self._microseconds - now < 1_000_000:
                now = self._microseconds + 1
            else:
                # The clock was put back. Follow it, under a new tag, so that no id is given out twice.
                self._tag = secrets.token_hex(4)
        self._microseconds = now
        return f"{now:014x}{self._tag}", now / 1e6

    def log_list(self, catalogue: LiveCatalogue, served: tuple[Any, ...]) -> None:
        """`served` has the fields of `ServedList`."""
        if catalogue is not self._catalogue or len(self._lists) >= BATCH_LISTS:
            self.seal()
            self._catalogue = catalogue
        if not self._lists:
            self._served.set()
        self._lists.append(served)

    def seal(self) -> None:
        """End the current batch, noting its items' suppliers as they are now."""
        if not (self._lists and (catalogue := self._catalogue)):
            return
        lists, self._lists = self._lists, []
        origins, shown = catalogue.origins, chain.from_iterable([served[_ITEMS] for served in lists])
        items = {item_id: origins.get(item_id, _NO_ORIGIN) for item_id in shown}
        data = encode(ServedBatch(self.stamp()[0], catalogue.release.id, lists, items))
        if self._sealed and self._sealed_bytes + len(data) > self._buffer_cap:
            self._dropped += len(lists)
            self._telemetry.buffer_full.inc(len(lists))
        else:
            self._queue(data, len(lists))

    async def log_events(self, events: Sequence[Sequence[Any]]) -> None:
        """Returns once they are durable. Requests that arrive during a write share the next."""
        if len(self._events) < WAITING_EVENTS:
            self._events += events
            self._stored = self._stored or asyncio.get_running_loop().create_future()
            self._posted.set()
            with contextlib.suppress(TimeoutError):
                if await asyncio.wait_for(asyncio.shield(self._stored), TIMEOUT + 1):
                    return
        raise StoreError("The feedback was not confirmed by the store.")

    async def append(self, topic: str, data: bytes, cap: int | None = None) -> bool:
        return await self._write(self._store.append, topic, data, cap) is not None

    async def writable(self, seconds: float) -> bool:
        """Whether the last write succeeded. If none is recent it tries one, and waits this long for it."""
        if time.monotonic() > self._written + PROBE_SECONDS:
            if self._probe is None or self._probe.done():
                self._probe = asyncio.create_task(self._try_a_write())
            await asyncio.wait([self._probe], timeout=seconds)
        return not self._write_failed

    async def close(self, seconds: float = 5) -> None:
        """Send what waits, unless the store stays down for this long."""
        self._closing = True
        self._served.set()
        await asyncio.wait(self._tasks[:1], timeout=seconds)
        if lost := len(self._lists) + sum(count for _, count in self._sealed):
            log.warning("The store is down, so %d served lists were not logged.", lost)
        for task in self._tasks:
            task.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _write(self, call: Callable[..., _T], *arguments: Any) -> _T:
        write = asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)
        try:
            result = await asyncio.wait_for(write, TIMEOUT + 1)
        except (StoreError, TimeoutError) as error:
            self._write_failed, self._written = True, time.monotonic()
            self._telemetry.store_errors.inc()
            raise StoreError(str(error) or "The store did not answer in time.") from error
        self._write_failed, self._written = False, time.monotonic()
        return result

    async def _try_a_write(self) -> None:
        with contextlib.suppress(StoreError):
            await self._write(self._store.probe)

    def _queue(self, data: bytes, count: int) -> None:
        self._sealed.append((data, count))
        self._sealed_bytes += len(data)

    async def _send_lists(self) -> None:
        while (waiting := self._lists or self._sealed or self._dropped) or not self._closing:
            if not waiting:
                self._served.clear()
                await self._served.wait()
            await asyncio.sleep(FLUSH_SECONDS)
            self.seal()
            if self._dropped and (self._closing or time.monotonic() > self._reported + LOSS_REPORT_SECONDS):
                self._queue(encode(ServedBatch(self.stamp()[0], "", [], {}, self._dropped)), 0)
                self._dropped, self._reported = 0, time.monotonic()
            while self._sealed:
                await self._send_oldest()

    async def _send_oldest(self) -> None:
        data, count = self._sealed[0]
        try:
            stored = await self.append(SERVED, data, self._backlog_cap if count else None)
        except StoreError:
            await asyncio.sleep(RETRY_SECONDS)
            return
        self._sealed.popleft()
        self._sealed_bytes -= len(data)
        if not stored:
            self._dropped += count
            self._telemetry.backlog_full.inc(count)

    async def _send_events(self) -> None:
        while await self._posted.wait():
            self._posted.clear()
            events, stored, self._events, self._stored = self._events, self._stored, [], None
            if stored:
                try:
                    stored.set_result(await self.append(FEEDBACK, encode(FeedbackBatch(time.time(), events))))
                except StoreError:
                    stored.set_result(False)
