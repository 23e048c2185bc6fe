"""The ledger's small files: its lock, its claim on the store, and copies of what a store can lose."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from recsys.errors import InputError
from recsys.files import locked, replacing
from service.experiment.control import change_plan, restored
from service.experiment.plan import Plan
from service.records import pack, unpack
from service.store.contract import Store

OWNER = "ledger:owner"


class LedgerHome:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home / "ledger"

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        with replacing(self.root / name) as draft:
            draft.write_bytes(data)

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Whether this process is the home's one ledger for the length of the block."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.root / "lock", wait=False))
            except BlockingIOError:
                yield False
                return
            # A draft that a crash left would keep the ids of users who are forgotten later.
            for draft in self.root.glob(".*"):
                if draft.name.endswith(("checkpoint", "feedback.log")):
                    draft.unlink()
            yield True

    def claim(self, store: Store, *, takeover: bool = False) -> None:
        """Two ledgers on one log would each trim events that the other has not archived."""
        if not store.shared:
            return
        if (mine := self.read("owner.json")) is None:
            place = f"{socket.gethostname()}:{self.home.resolve()}"
            self.write("owner.json", mine := pack({"id": secrets.token_hex(8), "place": place}))
        if takeover:
            store.put(OWNER, mine)
        while (owner := store.get(OWNER)) is None:
            store.put_if(OWNER, mine, None)
        if owner != mine:
            raise InputError(
                f"{self.home}: the ledger of this Redis belongs to {unpack(owner)['place']}. Run it there; "
                "or, if that home is gone for good, run `faircda ledger --takeover` here."
            )

    def kept_plan(self) -> Plan:
        return Plan.decode(self.read("experiments.json"))

    def plan(self, store: Store) -> Plan:
        """The experiment settings, put back in the store if it has lost them."""
        kept = self.kept_plan()
        plan = change_plan(store, lambda stored: restored(stored, kept))
        if plan != kept:
            self.write("experiments.json", plan.encode())
        return plan
