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

_IDS = ["user_id", "visitor"]


def rename_forgotten(index: SegmentIndex, forgotten: Callable[[str], bool]) -> Steps:
    """Rewrite each segment that names one. After a crash, the stored secret gives the same new ids.

    The visitor ids that were sent with a forgotten user's requests go too, wherever they occur.
    """
    db, segments = index.db, index.db.segments("kind != ?", LOSSES)
    with db.transaction():
        db.state.secret = db.state.secret or secrets.token_hex(16)
    secret = bytes.fromhex(db.state.secret)

    def alias(text: str) -> str:
        return "forgotten-" + hashlib.blake2b(text.encode(), key=secret, digest_size=16).hexdigest()

    visitors: set[str] = set()
    for segment in segments:
        named = index.archive.read(segment, _IDS).drop_null()
        visitors.update(named["visitor"].filter(matching(named["user_id"], forgotten)).to_pylist())
        yield
    for segment in segments:
        ids = index.archive.read(segment, _IDS)
        theirs = {
            name: matching(ids[name], lambda one: one in visitors or forgotten(one)).combine_chunks()
            for name in _IDS
        }
        if any(rows.true_count for rows in theirs.values()):
            table = index.archive.read(segment)
            with db.transaction():
                for name, rows in theirs.items():
                    _rename_in_database(db, segment.kind, table.filter(rows), name, alias)
                index.replace([segment], _renamed(segment.kind, table, theirs, alias))
        yield
    while not index.sweep():
        yield


def _renamed(
    kind: str, table: pa.Table, theirs: dict[str, pa.Array], alias: Callable[[str], str]
) -> pa.Table:
    def change(table: pa.Table, name: str, rows: pa.Array, new: Callable[[str], object]) -> pa.Table:
        column = table[name].combine_chunks()
        values = pa.array(map(new, column.filter(rows).to_pylist()), column.type)
        return table.set_column(
            table.schema.get_field_index(name), name, pc.replace_with_mask(column, rows, values)
        )

    for name, rows in theirs.items():
        table = change(table, name, rows, alias)
    if kind == FEEDBACK:
        # A caller's own ids may say who the user is, so they go too.
        rows = theirs["user_id"]
        table = change(table, "event_id", rows, alias)
        ours = np.asarray(table["traced"]) | np.asarray(table["in_window"].fill_null(False))
        foreign = np.asarray(rows) & ~ours & np.asarray(pc.is_valid(table["request_id"]))
        table = change(table, "request_id", pa.array(foreign), alias)
        table = change(table, "forgotten", rows, lambda _: True)
    return table


def _rename_in_database(
    db: LedgerDb, kind: str, rows: pa.Table, column: str, alias: Callable[[str], str]
) -> None:
    """`column` has the ids to rename, in the archive's `rows`."""
    ids = rows[column].to_pylist()
    keys = (user_keys(map(alias, ids)).tolist(), user_keys(ids).tolist())
    renames = set(zip(*keys, strict=True))
    # In every experiment, since a user's history gives them a row in one that never served them.
    anywhere = "experiment IN (SELECT experiment FROM tallies)"
    for table, key in (("users", "user"), ("visitors", "user"), ("visitors", "visitor")):
        db.executemany(f"UPDATE OR IGNORE {table} SET {key} = ? WHERE {key} = ? AND {anywhere}", renames)
    in_list = zip(*keys, rows["request_id"].to_pylist(), strict=True)
    if kind != FEEDBACK:
        key = "user" if column == "user_id" else "visitor"
        db.executemany(f"UPDATE lists SET {key} = ? WHERE {key} = ? AND request_id = ?", in_list)
    elif column == "user_id":
        db.executemany("UPDATE pending SET user = ? WHERE user = ? AND request_id = ?", in_list)
        db.with_keys("DELETE FROM seen WHERE key IN {keys}", event_keys(rows))
