"""How the nightly job last ended. It is in files of the home, so a store that is down cannot hide a failure.

A job that is killed, or whose disk is full, can write nothing. So failure is the default: a job starts by
renaming an empty file, which takes no space, holds a lock while it runs, and renames the file back only
when it succeeds. That file beside a free lock is a failure, at the time when the job started.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.files import locked
from service.experiment.snapshot import Retrains
from service.ledger.home import LedgerHome
from service.records import pack, unpack

_FILE, _LOCK = "retrains.json", "retraining"
_FINISHED, _UNFINISHED = "retrain.finished", "retrain.unfinished"


def read_retrains(home: Path) -> Retrains:
    files = LedgerHome(home)
    retrains, started = _stored(files)
    if started is not None:
        with suppress(BlockingIOError), locked(files.root / _LOCK, wait=False):
            # Again, since the job may have ended well just before the lock came free.
            retrains, started = _stored(files)
            return Retrains(succeeded=retrains.succeeded, failed=started or retrains.failed)
    return retrains


@contextmanager
def recording(home: Path) -> Iterator[None]:
    files, before = LedgerHome(home), read_retrains(home)
    unfinished, finished = files.root / _UNFINISHED, files.root / _FINISHED
    with locked(files.root / _LOCK):
        with suppress(FileNotFoundError):
            finished.rename(unfinished)
        unfinished.touch()
        # The file system's own clock is coarse, and could date this start before the last success.
        os.utime(unfinished, (now := time.time(), now))
        # An earlier failure stays on record while this job runs.
        files.write(_FILE, pack({"succeeded": before.succeeded, "failed": before.failed}))
        yield
        files.write(_FILE, pack({"succeeded": time.time(), "failed": before.failed}))
        unfinished.rename(finished)


def _stored(files: LedgerHome) -> tuple[Retrains, float | None]:
    """With the start of a job that has not succeeded. Format 1 kept that in the JSON."""
    stored = unpack(data) if (data := files.read(_FILE)) else {}
    started = stored.get("started")
    with suppress(FileNotFoundError):
        started = (files.root / _UNFINISHED).stat().st_mtime
    return Retrains(succeeded=stored.get("succeeded"), failed=stored.get("failed")), started
