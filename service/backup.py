"""One consistent copy of a home, taken while the service runs."""

import os
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from recsys.errors import FaircdaError, InputError
from recsys.files import locked, replacing
from recsys.release.registry import Registry
from service.ledger.archive import Archive
from service.ledger.database import database_path
from service.store.sqlite import SqliteStore

_GZIP_LEVEL = 1
"""Parquet and vectors hardly shrink, so a higher level only takes longer."""


def back_up(home: Path, out: Path) -> None:
    """Write a gzipped tar file, whole or not at all. Unpacked into an empty folder, it is a home."""
    registry, archive = Registry(home), Archive(home)
    if not (registry.root.is_dir() or archive.root.is_dir()):
        raise InputError(f"{home}: holds no release and no events. Check --home.")
    if out.is_dir():
        raise InputError(f"{out}: is a folder. Give the name of a file, such as backup.tgz.")
    if out.resolve().is_relative_to(home.resolve()):
        raise InputError(f"{out}: is inside the home that it would protect. Write it somewhere else.")
    with replacing(out) as draft:
        draft.touch(mode=0o600)  # It holds user ids.
        with tarfile.open(draft, "w:gz", compresslevel=_GZIP_LEVEL) as tar:
            # A publish would prune releases meanwhile.
            with locked(registry.root / "lock", shared=True):
                _add_files(tar, home, registry.root)
            with archive.reading(), TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
                for path, snapshot in _snapshots(home, Path(scratch)):
                    tar.add(snapshot, str(path.relative_to(home)))
                _add_files(tar, home, home, skip={registry.root, home / "replica"})


def _snapshots(home: Path, scratch: Path) -> Iterator[tuple[Path, Path]]:
    """Copies of the store and of the ledger's database, as both were at one moment."""
    store = SqliteStore(home / "store.sqlite")
    paths = [path for path in (store.path, database_path(home)) if path.exists()]
    try:
        with ExitStack() as stack:
            sources = [stack.enter_context(closing(sqlite3.connect(path, timeout=30))) for path in paths]
            with store.paused() if store.path in paths else nullcontext():
                for source in sources:
                    # A read transaction keeps the state of its first read.
                    source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            for path, source in zip(paths, sources, strict=True):
                with closing(sqlite3.connect(scratch / path.name)) as copy:
                    source.backup(copy)
    except sqlite3.Error as error:
        raise FaircdaError(f"{home}: cannot copy its SQLite files ({error}). Check both disks.") from error
    return ((path, scratch / path.name) for path in paths)


def _add_files(tar: tarfile.TarFile, home: Path, root: Path, skip: set[Path] | None = None) -> None:
    """All under `root` but SQLite's files, and drafts, whose names start with a dot."""

    def stop(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, folders, names in os.walk(root, onerror=stop, followlinks=True):
        folders[:] = [one for one in folders if one[0] != "." and Path(folder, one) not in (skip or ())]
        for path in (Path(folder, name) for name in names if name[0] != "." and ".sqlite" not in name):
            # Opened first, so that a file which is replaced meanwhile is read whole.
            with suppress(FileNotFoundError), path.open("rb") as file:
                tar.addfile(tar.gettarinfo(arcname=str(path.relative_to(home)), fileobj=file), file)
