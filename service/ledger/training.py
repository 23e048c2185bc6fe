"""The feedback that a retrain learns from."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service import records
from service.experiment.plan import Plan
from service.ledger.archive import FEEDBACK, Archive, archived
from service.ledger.ingest import feedback_rows, identities
from service.ledger.ledger import read_next
from service.ledger.settings import LedgerSettings
from service.store.contract import Cursor, Store


def all_feedback(settings: LedgerSettings, store: Store) -> tuple[pa.Table, Cursor | None]:
    """The events, as `serving_state.Feedback` has them, and the cursor that they reach."""
    # The log first: whatever the ledger trims meanwhile is in the archive by then.
    recent, cursor, more = [], None, True
    while more:
        unread = read_next(store, records.FEEDBACK, cursor)
        recent.append(
            _for_training(feedback_rows(map(records.decode_feedback, unread.records), Plan(), settings))
        )
        cursor, more = unread.cursor, unread.more
    archive = Archive(settings.home)
    with archived(settings.home) as segments:
        older = [_for_training(archive.read(one)) for one in segments if one.kind == FEEDBACK]
    table = pa.concat_tables(older + recent).sort_by("time")
    numbered = table.select(["user_id", "identity"]).append_column("row", pa.array(np.arange(len(table))))
    first = numbered.group_by(["user_id", "identity"]).aggregate([("row", "min")])["row_min"]
    return table.drop_columns(["time", "identity"]).take(np.sort(first)), cursor


def _for_training(feedback: pa.Table) -> pa.Table:
    kept = feedback.filter((pc.field("type") != records.IMPRESSION) & ~pc.field("forgotten"))
    text = {
        "user_id": kept["user_id"],
        "item_id": kept["item_id"],
        "event": kept["type"],
        "identity": identities(kept),
    }
    # Large strings, because a year of ids can pass the 2 GB that plain ones allow.
    columns = {name: column.cast(pa.large_string()) for name, column in text.items()}
    prompted = kept["request_id"].is_valid()
    # An event logged while the clock was far ahead would make all the others look old.
    timestamp = pc.min_element_wise(kept["timestamp"], time.time())
    return pa.table(columns | {"timestamp": timestamp, "prompted": prompted, "time": kept["time"]})
