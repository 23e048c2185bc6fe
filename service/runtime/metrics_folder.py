"""The temporary folder in which one server's workers share their metrics."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "faircda-metrics-"
_MARK = "locked"
"""A file made once the folder is locked. Without it, a free lock could mean a server that is starting."""


@contextmanager
def metrics_folder() -> Iterator[str]:
    """A new folder, locked while this process lives. First remove those that killed servers left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            if folder.stat().st_uid == os.getuid() and (folder / _MARK).exists():
                shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, _locked(Path(name)):
        Path(name, _MARK).touch()
        yield name


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
