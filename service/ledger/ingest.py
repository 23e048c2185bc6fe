"""From the store's records to the archive's rows.

Whatever depends on settings or on the time is decided here and archived, so a rebuild needs neither.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from service.experiment.plan import Plan
from service.experiment.stats import OUTSIDE
from service.ledger.archive import FEEDBACK, LISTS, LOSSES, SCHEMAS
from service.ledger.settings import LedgerSettings
from service.records import CLICK, IMPRESSION, FeedbackBatch, ServedBatch, time_of

SKEW = 3600
"""Seconds by which hosts' clocks may differ, or a list may be logged after its window has closed."""


def list_rows(batches: Sequence[ServedBatch], majority_of: Callable[[str], str], reported: bool) -> pa.Table:
    rows = [row for batch in batches for row in batch.lists]
    if not rows:
        return SCHEMAS[LISTS].empty_table()
    request_id, time, user_id, experiment, arm, source, items, explored = zip(*rows, strict=True)
    offsets = pa.array(np.cumsum([0, *map(len, items)]), pa.int32())
    about = [batch.items[item] for batch in batches for row in batch.lists for item in row[6]]
    batch_of = np.repeat(np.arange(len(batches)), [len(batch.lists) for batch in batches])

    def ragged(values: list[str]) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, pa.array(values, pa.string()))

    columns = {
        "time": time,
        "experiment": pa.array(experiment, pa.string()).fill_null(OUTSIDE),
        "request_id": request_id,
        "user_id": user_id,
        "arm": arm,
        "release": pa.array([batch.release for batch in batches]).take(batch_of),
        "source": source,
        "explored": explored,
        "reported": np.full(len(rows), reported),
        "majority": pa.array([majority_of(batch.release) for batch in batches]).take(batch_of),
        "items": ragged(list(chain.from_iterable(items))),
        "suppliers": ragged([one[0] for one in about]),
        "groups": ragged([one[1] for one in about]),
    }
    return pa.table(columns, SCHEMAS[LISTS])


def feedback_rows(batches: Iterable[FeedbackBatch], plan: Plan, settings: LedgerSettings) -> pa.Table:
    rows = []
    window = settings.attribution_hours * 3600
    for time, events in batches:
        running = plan.running_at(time)
        for event in events:
            user_id, _, kind, request_id, _, _ = event
            arm, experiment = running.assign(user_id) if running else (plan.rollout, None)
            served = time_of(request_id) if request_id and kind in (CLICK, IMPRESSION) else None
            traced = served is not None and served < time + SKEW
            late = served is not None and time - served > window
            rows.append((time, experiment or OUTSIDE, *event, arm, traced, late, False))
    return _table(FEEDBACK, rows)


def loss_rows(losses: Iterable[tuple[str, int]], plan: Plan, now: float) -> pa.Table:
    """Each loss has an id, and the number of lists."""
    return _table(LOSSES, [(now, plan.running.name if plan.running else OUTSIDE, *loss) for loss in losses])


def _table(kind: str, rows: Sequence[Sequence[Any]]) -> pa.Table:
    schema = SCHEMAS[kind]
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def identities(feedback: pa.Table) -> pa.ChunkedArray:
    """Two events of one user are repeats if this is equal: their list and item, or else their event id."""
    in_list = pc.binary_join_element_wise(feedback["request_id"], feedback["type"], feedback["item_id"], " ")
    return pc.if_else(feedback["traced"], in_list, pc.binary_join_element_wise("", feedback["event_id"], " "))


def event_keys(feedback: pa.Table) -> list[str]:
    """Short keys for the database. A list's events start with its time, which keeps their writes together."""
    return [
        ("" if identity[0] == " " else identity[:10])
        + hashlib.blake2b(f"{len(user_id)} {user_id}{identity}".encode(), digest_size=10).hexdigest()
        for user_id, identity in zip(
            feedback["user_id"].to_pylist(), identities(feedback).to_pylist(), strict=True
        )
    ]


def user_keys(user_ids: Iterable[str]) -> Ints:
    digests = [hashlib.blake2b(user_id.encode(), digest_size=8).digest() for user_id in user_ids]
    return np.frombuffer(b"".join(digests), "<i8")


def matching(user_ids: pa.ChunkedArray, test: Callable[[str], bool]) -> pa.ChunkedArray:
    """Whether each id passes, with one call for each distinct id."""
    return pc.is_in(user_ids, pa.array(filter(test, pc.unique(user_ids).to_pylist()), pa.string()))


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Each row's place among the distinct values, and those values."""
    values = pc.unique(column)
    return np.asarray(pc.index_in(column, values), np.int64), values.to_pylist()
