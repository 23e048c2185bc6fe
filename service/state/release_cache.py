"""The live release in a shared store, in chunks, so that a replica needs no shared disk.

The store holds one release, and two while the next is being written.
"""

import shutil
from pathlib import Path

from recsys.errors import ReleaseError
from recsys.files import locked
from recsys.release import folder
from recsys.release.model import Release
from recsys.release.registry import Registry
from service.records import CHANGES, pack, unpack
from service.store.contract import Store

LIVE, CHUNKS = "live", "release/"
SCRUBBED = "scrubbed"
"""The id of the cached release, once no earlier one is left in the store's files."""
CHUNK_BYTES = 2 << 20


def cached_id(store: Store) -> str | None:
    index = store.get(LIVE) if store.shared else None
    return str(unpack(index)["release"]) if index else None


def cached_arms(store: Store) -> list[str]:
    """The arms of the release in a shared store, for a command whose home has none."""
    index = store.get(LIVE) if store.shared else None
    return folder.arms_among(unpack(index)["chunks"]) if index else []


def cache_live(store: Store, registry: Registry) -> None:
    """Make a shared store match the registry's live release. The pointer moves last."""
    if not store.shared or registry.live_id() in (None, _whole_id(store)):
        return
    with locked(registry.root / "cache.lock"):
        cached, epoch = _whole_id(store), store.span(CHANGES).epoch
        if (live := registry.live().id) == cached:
            return
        store.delete(SCRUBBED)
        _delete_chunks(store, but=cached)
        source, counts = registry.folder(live), {}
        for name in folder.serving_files(source):
            with (source / name).open("rb") as file:
                counts[name] = 0
                while chunk := file.read(CHUNK_BYTES):
                    store.put(f"{CHUNKS}{live}/{name}/{counts[name]}", chunk)
                    counts[name] += 1
        store.put(LIVE, pack({"release": live, "epoch": epoch, "chunks": counts}))
        _delete_chunks(store, but=live)


def scrub_replaced(store: Store, registry: Registry) -> None:
    """Take replaced releases out of a shared store's files, since they may name users who are forgotten."""
    if (cached := cached_id(store)) and store.get(SCRUBBED) != cached.encode():
        with locked(registry.root / "cache.lock"):
            _delete_chunks(store, but=(cached := cached_id(store)))
        store.scrub()
        store.put(SCRUBBED, str(cached).encode())


def fetch_live(store: Store, home: Path) -> Release:
    """Copy the cached release into the home, once for all its workers, then verify and map it."""
    root = home / "replica"
    with locked(home / "replica.lock"):
        if not (stored := store.get(LIVE)):
            raise ReleaseError(
                "Redis holds no release yet. Run `faircda retrain` with FAIRCDA_REDIS_URL set."
            )
        index = unpack(stored)
        copy = root / Path(index["release"]).name
        try:
            return folder.read(copy)
        except ReleaseError:
            # Workers that still serve an older copy keep their memory maps of it.
            shutil.rmtree(root, ignore_errors=True)
        copy.mkdir(parents=True)
        for name, count in index["chunks"].items():
            with (copy / Path(name).name).open("wb") as file:
                for number in range(count):
                    file.write(store.get(f"{CHUNKS}{index['release']}/{name}/{number}") or b"")
        return folder.read(copy)


def _whole_id(store: Store) -> str | None:
    """The cached release, unless the store was emptied while its chunks were being written."""
    index = unpack(stored) if (stored := store.get(LIVE)) else None
    return str(index["release"]) if index and index["epoch"] == store.span(CHANGES).epoch else None


def _delete_chunks(store: Store, but: str | None) -> None:
    for key in store.keys(CHUNKS):
        if not key.startswith(f"{CHUNKS}{but}/"):
            store.delete(key)
