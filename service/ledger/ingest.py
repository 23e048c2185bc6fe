"""From the store's records to the archive's rows.

Whatever depends on settings or on the time is decided here and archived, so a rebuild needs neither.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Ints
from service.experiment.plan import Plan
from service.experiment.stats import OUTSIDE, PINNED
from service.ledger.archive import FEEDBACK, LISTS, LOSSES, SCHEMAS
from service.ledger.releases import Aims
from service.ledger.settings import LedgerSettings
from service.records import CLICK, IMPRESSION, FeedbackBatch, ServedBatch, ServedList, time_of

SKEW = 3600
"""Seconds by which hosts' clocks may differ, or a list may be logged after its window has closed."""


def list_rows(batches: Sequence[ServedBatch], aims_of: Callable[[str], Aims], reported: bool) -> pa.Table:
    rows = [row for batch in batches for row in batch.lists]
    if not rows:
        return SCHEMAS[LISTS].empty_table()
    fields = list(zip_longest(*rows))
    fields += [pa.nulls(len(rows))] * (len(ServedList._fields) - len(fields))
    request_id, time, user_id, experiment, arm, source, items, explored, visitor, shelf, *places = fields
    offset, pinned = (pa.array(one).cast(pa.int32()).fill_null(0) for one in places)
    lengths = np.fromiter(map(len, items), np.int32, len(rows))
    starts = np.concatenate([[0], lengths.cumsum()])
    batch_of = np.repeat(np.arange(len(batches)), [len(batch.lists) for batch in batches])
    aims = [aims_of(batch.release) for batch in batches]

    about = [batch.items[item] for batch in batches for row in batch.lists for item in row[6]]
    suppliers, groups = (pa.array([one[part] for one in about], pa.string()) for part in (0, 1))
    is_pinned = np.arange(len(about)) < np.repeat(starts[:-1] + np.asarray(pinned), lengths)
    underexposed = np.zeros(len(about), bool)
    for release, one in {batch.release: one for batch, one in zip(batches, aims, strict=True)}.items():
        theirs = np.repeat(np.array([batch.release == release for batch in batches])[batch_of], lengths)
        underexposed |= theirs & np.asarray(pc.is_in(suppliers, pa.array(one.underexposed, pa.string())))

    def ragged(values: pa.Array) -> pa.Array:
        return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), values)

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
        "majority": pa.array([one.majority for one in aims]).take(batch_of),
        "items": ragged(pa.array(list(chain.from_iterable(items)), pa.string())),
        "suppliers": ragged(suppliers),
        "groups": ragged(pc.if_else(is_pinned, PINNED, groups)),
        "visitor": visitor,
        "shelf": shelf,
        "offset": offset,
        "pinned": pinned,
        "underexposed": ragged(pa.array(underexposed & ~is_pinned)),
        "minority_demand": pa.array([one.minority_demand for one in aims]).take(batch_of),
        "minority_target": pa.array([one.minority_target for one in aims]).take(batch_of),
        "underexposed_demand": pa.array([one.underexposed_demand for one in aims]).take(batch_of),
    }
    return pa.table(columns, SCHEMAS[LISTS])


def feedback_rows(batches: Iterable[FeedbackBatch], plan: Plan, settings: LedgerSettings) -> pa.Table:
    """`traced` marks a click or impression that names a list, and `in_window` any event in time for one.

    `experiment` is the one that counts the user, and `running` the one that was running, whoever it covers.
    """
    rows = []
    window = settings.attribution_hours * 3600
    for time, events in batches:
        running = plan.running_at(time)
        for event in events:
            _, _, kind, request_id, _, _, value, visitor = (*event, None, None)[:8]
            arm, experiment = running.assign(visitor or event[0]) if running else (plan.rollout, None)
            served = time_of(request_id) if request_id else None
            names_list = served is not None and served < time + SKEW
            in_window = names_list and served is not None and time - served <= window
            traced = names_list and kind in (CLICK, IMPRESSION)
            flags = (traced, traced and not in_window, False)
            added = (value, visitor, running.name if running else OUTSIDE, in_window)
            rows.append((time, experiment or OUTSIDE, *event[:6], arm, *flags, *added))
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
    passing = filter(test, pc.unique(user_ids).drop_null().to_pylist())
    return pc.is_in(user_ids, pa.array(passing, pa.string()))


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Each row's place among the distinct values, and those values."""
    values = pc.unique(column)
    return np.asarray(pc.index_in(column, values), np.int64), values.to_pylist()
