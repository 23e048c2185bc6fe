"""Reading the log: its columns, and what each event or rating means."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys.arrays import Bools, Ints
from recsys.data.events import Events, Kind
from recsys.data.ids import MAX_ID_LENGTH
from recsys.data.settings import PairSettings, ReadSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted, suffixed
from recsys.io.distinct import distinct, in_order
from recsys.io.numbers import numbers
from recsys.io.tables import Table
from recsys.io.times import times
from recsys.progress import log

_USERS = "user learner student customer member visitor buyer shopper reader u"
_ITEMS = "item course product movie book article listing content video i"
USER_NAMES = (suffixed(_USERS, "_id"), _USERS, "username")
ITEM_NAMES = (suffixed(_ITEMS, "_id"), _ITEMS, "sku asin isbn course_code")
_ENROLMENTS = "enroll enrol enrolled enrollment enrolment purchase purchased buy bought"
_USUAL_EVENTS = (
    dict.fromkeys(["", *_ENROLMENTS.split()], Kind.ENROLL)
    | dict.fromkeys(["click", "clicked"], Kind.CLICK)
    | dict.fromkeys(["unenroll", "unenrol", "unenrolled", "unenrollment", "unenrolment"], Kind.UNENROLL)
)
_RATING_EVENTS = ("rating", "rate", "rated", "review", "reviewed")
_STATUS_NAMES = ("enrollment_status", "enrolment_status", "order_status", "state")
_ENDED = re.compile(
    "(drop(ped)?(out)?|withdrawn?|cancell?(ed)?|refund(ed)?|returned|unenroll?(ed)?|revoked|deleted)(by.*)?"
)
_TIME_NAMES = (
    "event_time event_timestamp event_date datetime ts unix_time timestamp_ms enrolled_at enrolled_on "
    "enroll_time enrollment_date enrolment_date purchased_at purchase_date order_date occurred_at",
    "time date day created_at",
)


def pair_columns(settings: PairSettings) -> list[Column]:
    return [
        Column("user_id", "--user-column", USER_NAMES, settings.user_column),
        Column("item_id", "--item-column", ITEM_NAMES, settings.item_column),
    ]


def log_columns(settings: ReadSettings) -> list[Column]:
    events = ("event_type event_name interaction_type interaction action", "type")
    status = Column("status", usual=_STATUS_NAMES, required=False, in_place_of="event")
    return [
        *pair_columns(settings),
        Column("timestamp", "--timestamp-column", _TIME_NAMES, settings.timestamp_column, required=False),
        Column("event", "--event-column", events, settings.event_column, required=False),
        Column("rating", "--rating-column", ("stars user_rating",), settings.rating_column, required=False),
        *([] if settings.event_column else [status]),
    ]


def read_events(table: Table, settings: ReadSettings) -> tuple[Events, dict[str, int]]:
    """The rows that count, and how many did not."""
    if not len(table):
        raise InputError(f"{table.source}: the log has no rows. Check the export that wrote it.")
    (user, user_ids), (item, item_ids) = (
        table.ids("user_id", MAX_ID_LENGTH),
        table.ids("item_id", MAX_ID_LENGTH),
    )
    counts = {"rows read": len(table), **table.counts}
    # The empty id sorts first.
    nameless = ((user == 0) & (user_ids[0] == "")) | ((item == 0) & (item_ids[0] == ""))
    if total := int(nameless.sum()):
        place = table.place(int(nameless.argmax()))
        if total == len(table):
            raise InputError(
                f"{place}: no user or no item, and so in every row. Check the export that wrote it."
            )
        log.warning("%s: no user or no item. Such rows are dropped: %s in all.", place, f"{total:,}")
        counts["rows without a user or an item, dropped"] = total
        table, user, item = table.where(~nameless), user[~nameless], item[~nameless]
    events = Events(user_ids, item_ids, user, item, _kinds(table, settings), None)
    if "timestamp" in table:
        time = times(table, "timestamp", settings.date_order, settings.timezone)
        undated = np.isnan(time)
        counts["rows without a time, taken as the oldest"] = int(undated.sum())
        if not undated.all():
            events = replace(events, time=np.where(undated, np.nanmin(time), time) if undated.any() else time)
    ignored = events.kind == Kind.IGNORE
    return events.where(~ignored), counts | {"rows of ignored events, dropped": int(ignored.sum())}


def feedback_events(feedback: pa.Table) -> Events:
    """What the service logged. Its ids are exact, so none is trimmed."""
    (user, user_ids), (item, item_ids), (event, names) = (
        _exact_codes(feedback[name]) for name in ("user_id", "item_id", "event")
    )
    kind = np.array([Kind[name.upper()] for name in names], np.int8)[event]
    return Events(user_ids, item_ids, user, item, kind, feedback["timestamp"].cast(pa.float64()).to_numpy())


def _exact_codes(column: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    codes, found = distinct(column)
    ranks, values = in_order(found)
    return ranks[codes], values.to_pylist()


def _kinds(table: Table, settings: ReadSettings) -> Ints:
    if "status" in table:
        _refuse_ended(table)
    rating = numbers(table, "rating") if "rating" in table else np.full(1, np.nan)
    rated = ~np.isnan(rating)
    kind = _named_kinds(table, settings, rated) if "event" in table else np.zeros(len(table), np.int8)
    if "event" in table and settings.min_rating is None:
        rated = rated & (rating != 0)  # Beside an event, 0 stands for no rating: the scale starts above it.
    if not rated.any():
        return kind
    threshold = settings.min_rating
    if threshold is None:
        remedy = "Set --min-rating to the lowest that is a positive, or --rating-column none."
        table.refuse(rating > 5, "rating", f"is off the five-point scale. {remedy}")
        if np.nanmax(rating) <= 1 and rated.all():
            raise table.error(0, "rating", f"is no five-point rating, as none is above 1. {remedy}")
        threshold = 4
    decides = rated & (kind != Kind.UNENROLL) & (kind != Kind.IGNORE)
    return np.where(decides, np.where(rating < threshold, np.int8(Kind.DISLIKE), np.int8(Kind.ENROLL)), kind)


def _refuse_ended(table: Table) -> None:
    """Without an event every row is an enrolment, which a status such as `Dropped` contradicts."""
    codes, names = table.codes("status")
    table.refuse(
        np.array([bool(_ENDED.fullmatch(plain(name))) for name in names])[codes],
        "status",
        f"would count as an enrolment. Pass --event-column {quoted([table.heading('status')])} and give its "
        "values their meanings with --event, or pass --event-column none to count every row.",
    )


def _named_kinds(table: Table, settings: ReadSettings, rated: Bools) -> Ints:
    pairs = (pair.rpartition("=") for pair in settings.event)
    meanings = _USUAL_EVENTS | {plain(name): Kind[meaning.strip().upper()] for name, _, meaning in pairs}
    codes, names = table.codes("event")
    kind = np.array([meanings.get(plain(name), -1) for name in names], np.int8)[codes]
    # A row that says "rating" and has one needs no other meaning.
    kind[(kind < 0) & rated & np.array([plain(name) in _RATING_EVENTS for name in names])[codes]] = (
        Kind.ENROLL
    )
    if (unknown := kind < 0).any():
        row = int(unknown.argmax())
        others = [names[code] for code in np.unique(codes[unknown]) if code != codes[row]]
        also = f", nor has {quoted(others)}" if others else ""
        remedy = f"--event {quoted([names[codes[row]]])}=MEANING: enroll, click, dislike, unenroll or ignore"
        raise table.error(row, "event", f"has no known meaning{also}. Give it one with {remedy}.")
    return kind
