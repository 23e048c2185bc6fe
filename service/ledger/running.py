"""The ledger's process: its loop, its signals, and waiting for a store that is down."""

import gc
import signal
import threading
import time
from contextlib import closing

import pyarrow as pa

from recsys.errors import InputError
from recsys.progress import log
from service.errors import StoreError
from service.ledger.home import LedgerHome
from service.ledger.ledger import Ledger
from service.ledger.settings import LedgerSettings
from service.store.opening import open_store

INTERVAL = 0.5
"""Seconds between passes while the ledger keeps up."""
MAINTENANCE_SECONDS = 0.2
DRAIN_SECONDS = 5


def tune_process() -> None:
    # The ledger shares its host with the workers, and more threads gain nothing on batches of this size.
    pa.set_cpu_count(1)
    # A pass makes many short-lived rows and no cycles. Searching them for garbage took a fifth of its time.
    gc.set_threshold(1_000_000)


def count_once(settings: LedgerSettings, *, rebuild: bool = False, takeover: bool = False) -> None:
    """Count what is waiting, do the maintenance that is due, and return."""
    tune_process()
    home = LedgerHome(settings.home)
    with home.held() as held, open_store(settings) as store:
        if not held:
            raise _already_running(settings)
        home.claim(store, takeover=takeover)
        with closing(Ledger(settings, store, rebuild=rebuild)) as ledger:
            while ledger.refresh() | ledger.maintain(MAINTENANCE_SECONDS):
                time.sleep(0.01)


def count_until_stopped(settings: LedgerSettings, *, standby: bool = False) -> None:
    """With `standby`, wait for the home's running ledger to end, where otherwise that is an error."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # On a thread, because the signal may arrive while this one holds the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    tune_process()
    while not stop.is_set():
        with LedgerHome(settings.home).held() as held:
            if held:
                return _loop(settings, stop)
        if not standby:
            raise _already_running(settings)
        stop.wait(INTERVAL)
    return None


def _loop(settings: LedgerSettings, stop: threading.Event) -> None:
    with open_store(settings) as store, closing(Ledger(settings, store)) as ledger:
        reachable: bool | None = None
        while not stop.is_set():
            began, behind = time.monotonic(), False
            try:
                if not reachable:
                    store.check()
                behind = ledger.refresh()
                ledger.start_default()
                ledger.maintain(0 if behind else MAINTENANCE_SECONDS)
                if not reachable:
                    log.info("The ledger is counting into %s.", settings.home)
                reachable = True
            except StoreError as error:
                if reachable is not False:
                    log.warning("The ledger is waiting for the store. %s", error)
                reachable = False
            stop.wait(0 if behind else began + INTERVAL - time.monotonic())
        deadline = time.monotonic() + DRAIN_SECONDS
        while reachable and ledger.refresh() and time.monotonic() < deadline:
            pass


def _already_running(settings: LedgerSettings) -> InputError:
    return InputError(
        f"{settings.home}: its ledger is already running, perhaps inside `faircda serve`. Stop it first."
    )
