"""Catalogue edits and forgotten users: the topic that is never trimmed or rolled back.

Records may be applied in any order and any number of times, because the latest `time` decides each field.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from recsys.files import locked, replacing
from service.records import CHANGES, pack, unpack
from service.store.contract import Cursor, Store

COPY = "changes.jsonl"


class Changes:
    def __init__(self) -> None:
        self.cursor: Cursor | None = None
        self.edits: dict[str, dict[str, Any]] = {}
        """For each edited item, any of supplier, title, category and hidden."""
        self._times: dict[tuple[str, str], float] = {}
        self._digests: dict[bytes, set[bytes]] = {}

    @classmethod
    def read(cls, store: Store) -> Self:
        changes = cls()
        changes.refresh(store)
        return changes

    def refresh(self, store: Store) -> None:
        records, self.cursor = _read(store, self.cursor)
        self.apply(records)

    def apply(self, records: Iterable[bytes]) -> list[str]:
        """Returns the items that the records name."""
        edited = []
        for record in map(unpack, records):
            if "digest" in record:
                key, digest = bytes.fromhex(record["key"]), bytes.fromhex(record["digest"])
                self._digests.setdefault(key, set()).add(digest)
                continue
            item_id = record["item_id"]
            edit = self.edits.setdefault(item_id, {})
            for field, value in record["fields"].items():
                if record["time"] >= self._times.get((item_id, field), 0):
                    edit[field], self._times[item_id, field] = value, record["time"]
            edited.append(item_id)
        return edited

    @property
    def tombstones(self) -> int:
        return sum(map(len, self._digests.values()))

    def forgotten(self, user_id: str) -> bool:
        for key, digests in self._digests.items():  # noqa: SIM110 (a generator would double the cost)
            if _digest(user_id, key) in digests:
                return True
        return False

    def tombstone(self, user_id: str) -> bytes:
        """The record that forgets a user. It carries its key, so it is whole in any store."""
        key = next(iter(self._digests), None) or secrets.token_bytes(16)
        return pack({"key": key.hex(), "digest": _digest(user_id, key).hex()})

    def edit(self, item_id: str, fields: Mapping[str, Any]) -> bytes:
        """The record that edits an item. It outranks earlier edits even if this host's clock is behind."""
        latest = max((self._times.get((item_id, field), 0) for field in fields), default=0)
        return pack({"item_id": item_id, "fields": fields, "time": max(time.time(), latest + 1e-3)})


def forgotten(store: Store) -> Callable[[str], bool]:
    return Changes.read(store).forgotten


def preserve(store: Store, home: Path) -> None:
    """Keep a copy of the topic in the home, and give back to an emptied store what it lacks."""
    path, span = home / COPY, store.span(CHANGES)
    if path.exists():
        with path.open("rb") as file:
            if unpack(file.readline())["cursor"] == str(Cursor(span.epoch, span.last)):
                return
    with locked(home / "changes.lock"):
        stored, cursor = _read(store, None)
        present = set(stored)
        missing = [record for record in preserved(home) or () if record not in present]
        for record in missing:
            store.append(CHANGES, record)
        with replacing(path) as draft:
            draft.write_bytes(b"\n".join([pack({"cursor": str(cursor)}), *stored, *missing]))


def preserved(home: Path) -> list[bytes] | None:
    """The records in the home's copy, if it has one."""
    path = home / COPY
    return path.read_bytes().split(b"\n")[1:] if path.exists() else None


def _read(store: Store, cursor: Cursor | None) -> tuple[list[bytes], Cursor]:
    records: list[bytes] = []
    while True:
        page = store.read(CHANGES, cursor, limit=4096)
        records += (entry.data for entry in page.entries)
        cursor = page.cursor
        if not page.more:
            return records, cursor


def _digest(user_id: str, key: bytes) -> bytes:
    return hashlib.blake2b(user_id.encode(), key=key, digest_size=16).digest()
