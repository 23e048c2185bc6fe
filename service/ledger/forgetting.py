"""Taking forgotten users' ids out of the archive and the database. Their counts stay, under random ids."""

import hashlib
import secrets
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.ledger.archive import FEEDBACK, LOSSES
from service.ledger.database import LedgerDb
from service.ledger.ingest import event_keys, matching, user_keys
from service.ledger.maintenance import SegmentIndex, Steps


def rename_forgotten(index: SegmentIndex, forgotten: Callable[[str], bool]) -> Steps:
    """Rewrite each segment that names one. After a crash, the stored secret gives the same new ids."""
    db = index.db
    with db.transaction():
        db.state.secret = db.state.secret or secrets.token_hex(16)
    secret = bytes.fromhex(db.state.secret)

    def alias(text: str) -> str:
        return "forgotten-" + hashlib.blake2b(text.encode(), key=secret, digest_size=16).hexdigest()

    for segment in db.segments("kind != ?", LOSSES):
        theirs = matching(index.archive.read(segment, ["user_id"])["user_id"], forgotten).combine_chunks()
        if theirs.true_count:
            table = index.archive.read(segment)
            with db.transaction():
                _rename_in_database(db, segment.kind, table.filter(theirs), alias)
                index.replace([segment], _renamed(segment.kind, table, theirs, alias))
        yield
    while not index.sweep():
        yield


def _renamed(kind: str, table: pa.Table, theirs: pa.Array, alias: Callable[[str], str]) -> pa.Table:
    def change(table: pa.Table, name: str, rows: pa.Array, new: Callable[[str], object]) -> pa.Table:
        column = table[name].combine_chunks()
        values = pa.array(map(new, column.filter(rows).to_pylist()), column.type)
        return table.set_column(
            table.schema.get_field_index(name), name, pc.replace_with_mask(column, rows, values)
        )

    table = change(table, "user_id", theirs, alias)
    if kind == FEEDBACK:
        # A caller's own ids may say who the user is, so they go too.
        table = change(table, "event_id", theirs, alias)
        foreign = (
            np.asarray(theirs) & ~np.asarray(table["traced"]) & np.asarray(pc.is_valid(table["request_id"]))
        )
        table = change(table, "request_id", pa.array(foreign), alias)
        table = change(table, "forgotten", theirs, lambda _: True)
    return table


def _rename_in_database(db: LedgerDb, kind: str, rows: pa.Table, alias: Callable[[str], str]) -> None:
    user_ids = rows["user_id"].to_pylist()
    keys = (user_keys(map(alias, user_ids)).tolist(), user_keys(user_ids).tolist())
    in_experiment = set(zip(*keys, rows["experiment"].to_pylist(), strict=True))
    db.executemany("UPDATE users SET user = ? WHERE user = ? AND experiment = ?", in_experiment)
    in_list = zip(*keys, rows["request_id"].to_pylist(), strict=True)
    table = "pending" if kind == FEEDBACK else "lists"
    db.executemany(f"UPDATE {table} SET user = ? WHERE user = ? AND request_id = ?", in_list)
    if kind == FEEDBACK:
        db.with_keys("DELETE FROM seen WHERE key IN {keys}", event_keys(rows))
