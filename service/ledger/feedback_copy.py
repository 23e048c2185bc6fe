"""The home's copy of recent feedback, so that workers still know it after a restore or an emptied Redis.

It mirrors the store: the workers' checkpoint, and the entries of the feedback topic after it.
"""

from recsys.files import locked
from service.ledger.home import LedgerHome
from service.records import FEEDBACK
from service.state.recent_events import CHECKPOINT, RecentEvents
from service.store.contract import Cursor, Entry, Page, Store

ENTRIES = "feedback.log"
"""One line for each entry: its cursor, a tab and its record."""


class FeedbackCopy:
    def __init__(self, home: LedgerHome, store: Store, cap_bytes: int) -> None:
        self._home, self._store, self._cap_bytes = home, store, cap_bytes
        self._cursor: Cursor | None = None

    def restore(self) -> None:
        """Give a store that has lost them a checkpoint of all that the copy holds. Safe to repeat."""
        home, store = self._home, self._store
        if not home.root.exists():
            return
        with locked(home.root / "restore.lock"):
            if not store.keys(CHECKPOINT) and (checkpoint := home.read(CHECKPOINT)):
                store.put_if(CHECKPOINT, checkpoint, None)
            entries, epoch = self._entries(), store.span(FEEDBACK).epoch
            if not entries or (last := entries[-1].cursor).epoch == epoch:
                return
            recent = RecentEvents.from_checkpoint(store, self._cap_bytes)
            reached = recent.cursor or last._replace(position=0)
            if same_log := reached.epoch == last.epoch:
                entries = [one for one in entries if one.cursor.position > reached.position]
            if entries and reached.epoch != epoch:
                recent.apply(Page(entries, last, more=False, restarted=not same_log, skipped=False))
                store.put(CHECKPOINT, recent.checkpoint())

    def renew(self) -> None:
        """Start again from the store's checkpoint. This also drops the events of forgotten users."""
        self._cursor = None
        if checkpoint := self._store.get(CHECKPOINT):
            self._home.write(CHECKPOINT, checkpoint)
        lines, cursor = self._read_on()
        self._home.write(ENTRIES, lines)
        self._cursor = cursor

    def extend(self, through: Cursor | None) -> None:
        """Add the entries up to a cursor. They are in the archive too, so the file need not be flushed."""
        if through and self._cursor and through.epoch == self._cursor.epoch and through > self._cursor:
            lines, self._cursor = self._read_on()
            with (self._home.root / ENTRIES).open("ab") as file:
                file.write(lines)

    def _read_on(self) -> tuple[bytes, Cursor]:
        """The next lines, and the cursor that they reach. A backlog takes several calls."""
        lines, cursor = bytearray(), self._cursor
        while True:
            page = self._store.read(FEEDBACK, cursor)
            if page.restarted and cursor:
                return bytes(lines), cursor
            lines += b"".join(b"%b\t%b\n" % (str(one.cursor).encode(), one.data) for one in page.entries)
            cursor = page.cursor
            if not page.more or len(lines) > self._cap_bytes:
                return bytes(lines), cursor

    def _entries(self) -> list[Entry]:
        # The last piece is empty, or else a line that a crash or a backup cut short.
        lines = (self._home.read(ENTRIES) or b"").split(b"\n")[:-1]
        pairs = (line.partition(b"\t")[::2] for line in lines if b"\0" not in line)
        return [Entry(Cursor.parse(cursor.decode()), record) for cursor, record in pairs]
