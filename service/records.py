"""What the topics hold. An entry is one JSON object, with a `format` number, for a batch of rows.

Rows are plain sequences in the order of `ServedList` and `Event`, since building a named tuple costs
more than parsing the row. `ServedList(*row)` names one's fields. That order is the schema: a new field goes
last and has a default. A row may stop before any field that has a default, as all rows of format 1 do.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from recsys.errors import check_format
from service.errors import FormatError

FORMAT = 2
SERVED, FEEDBACK, CHANGES = "served", "feedback", "changes"
TRIALS = "trials"
"""The key of a blob whose `impressions` are, for each new item, the lists that gave it their last place."""
ENROLL, CLICK, UNENROLL, IMPRESSION = "enroll", "click", "unenroll", "impression"
MAX_VALUE = 1e9
"""The largest `value` of one enrolment."""


class ServedList(NamedTuple):
    request_id: str
    """22 hex digits that sort by time: 14 of Unix microseconds, then 8 that name the worker."""
    time: float
    user_id: str
    experiment: str | None
    arm: str
    source: str
    items: list[str]
    """Item ids, best first."""
    explored: bool
    """Whether the last item was drawn from the new items."""
    visitor: str | None = None
    """The id that was bucketed and is counted, if it is not `user_id`."""
    shelf: str | None = None
    """Where on the site the list is shown."""
    offset: int = 0
    """The number of places above the first of `items`."""
    pinned: int = 0
    """How many of the first `items` the caller pinned. They count in no fairness metric."""


class ServedBatch(NamedTuple):
    id: str
    """The same when a write is retried."""
    release: str
    lists: Sequence[Sequence[Any]]
    items: Mapping[str, Sequence[str]]
    """(supplier, group) of each item in `lists`, as they were when it was served. No supplier is ""."""
    dropped: int = 0
    """Lists that this worker served and could not log, since its last batch that said so."""


_SERVED_KEYS = ("id", "release", "lists", "items", "dropped")
"""The stored keys of a ServedBatch, in the order of its fields."""


class Event(NamedTuple):
    user_id: str
    item_id: str
    type: str
    request_id: str | None
    event_id: str
    """The caller's, or else one that the worker made up."""
    timestamp: float
    """When it happened, by the caller's word; never later than the batch's `time`."""
    value: float | None = None
    """The revenue of an enrolment, from 0 to MAX_VALUE."""
    visitor: str | None = None


class FeedbackBatch(NamedTuple):
    time: float
    """When the worker received it."""
    events: Sequence[Sequence[Any]]


def time_of(request_id: str) -> float | None:
    """When a list was served, or None for text that no worker gave out."""
    return int(request_id[:14], 16) / 1e6 if re.fullmatch("[0-9a-f]{22}", request_id) else None


def pack(fields: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"format": FORMAT, **fields}, default=tuple)


def unpack(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(data)
    check_format("A stored record", fields.pop("format"), FORMAT, FormatError)
    return fields


def encode(batch: ServedBatch | FeedbackBatch) -> bytes:
    if isinstance(batch, FeedbackBatch):
        return pack({"time": batch.time, "events": batch.events})
    return pack(dict(zip(_SERVED_KEYS, batch, strict=True)))


def decode_served(data: bytes) -> ServedBatch:
    stored = unpack(data)
    return ServedBatch(*(stored[key] for key in _SERVED_KEYS))


def decode_feedback(data: bytes) -> FeedbackBatch:
    stored = unpack(data)
    return FeedbackBatch(stored["time"], stored["events"])
