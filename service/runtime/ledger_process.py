"""Running the ledger beside `faircda serve`, as a child process."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from recsys.errors import InputError
from recsys.progress import log
from service.ledger.settings import LedgerSettings

POLL, MAX_PAUSE, STOP_SECONDS = 0.2, 30, 15


@contextmanager
def supervised(settings: LedgerSettings) -> Iterator[None]:
    """Keep a ledger running for the length of the block, from when the home has a release of its own."""
    done = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(settings, done), daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        done.set()
        supervisor.join()


def _supervise(settings: LedgerSettings, done: threading.Event) -> None:
    from recsys.release.registry import Registry

    while Registry(settings.home).live_id() is None:
        if done.wait(POLL):
            return
    pause = POLL
    while True:
        began = time.monotonic()
        if (code := _run(settings, done)) is None or code == InputError.exit_code:
            return
        pause = POLL if time.monotonic() - began > MAX_PAUSE else min(2 * pause, MAX_PAUSE)
        log.warning("The ledger ended with status %d, and starts again in %.1f s.", code, pause)
        if done.wait(pause):
            return


def _run(settings: LedgerSettings, done: threading.Event) -> int | None:
    """The child's exit status, or None if it was told to stop."""
    # Variables, because a command line would show the Redis password to the host's other users.
    values = {name: getattr(settings, name) for name in LedgerSettings.model_fields}
    variables = {f"FAIRCDA_{name.upper()}": str(value) for name, value in values.items() if value is not None}
    # Its own session: Ctrl-C must reach the workers first, so that their last lists are counted.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "jobs", "ledger", "--standby", "--config", os.devnull],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    with child:
        while child.poll() is None:
            if done.wait(POLL):
                try:
                    child.communicate(timeout=STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    child.kill()
                return None
        return child.returncode
