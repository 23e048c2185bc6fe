"""Reading the log: its columns, and what each event or rating means."""

import re
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from recsys.arrays import Bools, Floats, Ints
from recsys.data import statuses
from recsys.data.events import Events, Kind
from recsys.data.ids import MAX_ID_LENGTH
from recsys.data.settings import PairSettings, ReadSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted, suffixed
from recsys.io.numbers import numbers
from recsys.io.settings import NO_COLUMN
from recsys.io.tables import NULLS, Table, distinct, in_order
from recsys.io.times import times
from recsys.progress import log

_USERS = "user learner student customer member visitor buyer shopper reader u"
_ITEMS = "item course product movie book article listing content video i"
USER_NAMES = (suffixed(_USERS, "_id"), _USERS, "username")
ITEM_NAMES = (suffixed(_ITEMS, "_id"), _ITEMS, "sku asin isbn course_code", "lineitem_sku product_sku handle")
_ENROLMENTS = "enroll enrol enrolled enrollment enrolment purchase purchased buy bought"
_USUAL_EVENTS = (
    dict.fromkeys(_ENROLMENTS.split(), Kind.ENROLL)
    | dict.fromkeys(["click", "clicked"], Kind.CLICK)
    | dict.fromkeys(["unenroll", "unenrol", "unenrolled", "unenrollment", "unenrolment"], Kind.UNENROLL)
)
_RATING_EVENTS = ("rating", "rate", "rated", "review", "reviewed")
_EVENT_NAMES = (
    "event_type event_name interaction_type interaction action",
    "type",
    "feedback_type behavior_type behaviour_type",
)
_RATING_NAMES = ("stars user_rating", "star_rating review_rating rating_value review_score")
_QUANTITY_NAMES = (
    "qty",
    "quantity_ordered qty_ordered " + suffixed("lineitem item product order", "_quantity", "_qty"),
)
_FUTURE = 2 * 86_400
"""Seconds by which a row may be dated ahead of the clock: a time zone may be missing."""
_TIME_NAMES = (
    "event_time event_timestamp event_date datetime ts unix_time timestamp_ms enrolled_at enrolled_on "
    "enroll_time enrollment_date enrolment_date purchased_at purchase_date order_date occurred_at",
    "time date day created_at",
)


def pair_columns(settings: PairSettings) -> list[Column]:
    return [
        Column("user_id", "--user-column", USER_NAMES, settings.user_column, max_length=MAX_ID_LENGTH),
        Column("item_id", "--item-column", ITEM_NAMES, settings.item_column, max_length=MAX_ID_LENGTH),
    ]


def log_columns(settings: ReadSettings) -> list[Column]:
    quantity = settings.quantity_column or (NO_COLUMN if settings.event_column == NO_COLUMN else None)
    return [
        *pair_columns(settings),
        Column("timestamp", "--timestamp-column", _TIME_NAMES, settings.timestamp_column, required=False),
        Column("event", "--event-column", _EVENT_NAMES, settings.event_column, required=False),
        Column("rating", "--rating-column", _RATING_NAMES, settings.rating_column, required=False),
        Column("quantity", "--quantity-column", _QUANTITY_NAMES, quantity, required=False),
    ]


def log_check(settings: ReadSettings) -> Callable[[str], bool]:
    """Which other columns could change what a row means."""
    patterns = [] if settings.rating_column else [statuses.RATING]
    if settings.event_column != NO_COLUMN:
        patterns += [
            statuses.EVENT,
            *([] if settings.quantity_column else [statuses.QUANTITY, statuses.AMOUNT]),
        ]
    return statuses.named_like(patterns, settings.ignore_column)


def read_events(table: Table, settings: ReadSettings) -> tuple[Events, dict[str, int]]:
    """The rows that count, and how many did not."""
    if not len(table):
        raise InputError(f"{table.source}: the log has no rows. Check the export that wrote it.")
    (user, user_ids), (item, item_ids) = table.ids("user_id"), table.ids("item_id")
    counts = {"rows read": len(table), **table.counts}
    # The empty id sorts first.
    nameless = ((user == 0) & (user_ids[0] == "")) | ((item == 0) & (item_ids[0] == ""))
    if total := int(nameless.sum()):
        place = table.place(int(nameless.argmax()))
        if total == len(table):
            raise InputError(f"{place}: every row lacks a user or an item. Check the export that wrote it.")
        log.warning("%s: no user or no item. Such rows are dropped: %s in all.", place, f"{total:,}")
        counts["rows without a user or an item, dropped"] = total
        table, user, item = table.where(~nameless), user[~nameless], item[~nameless]
    kind = _kinds(table, settings, counts)
    events = Events(user_ids, item_ids, user, item, kind, _times(table, settings, counts))
    ignored = kind == Kind.IGNORE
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


def _times(table: Table, settings: ReadSettings, counts: dict[str, int]) -> Floats | None:
    if "timestamp" not in table:
        return None
    seconds = times(table, "timestamp", settings.date_order, settings.timezone)
    undated, future = np.isnan(seconds), seconds > time.time() + _FUTURE
    counts["rows without a time, taken as the oldest"] = int(undated.sum())
    if ahead := int(future.sum()):
        # A row of 2062 would outlast every later event. If most rows are ahead, their order still holds.
        is_stray = 2 * ahead <= len(table) - undated.sum()
        outcome = "Such rows count as the oldest" if is_stray else "Check this machine's clock. Such rows"
        cell = table.cell(int(future.argmax()), "timestamp")
        log.warning("%s is in the future. %s: %s in all.", cell, outcome, f"{ahead:,}")
        counts["rows dated in the future, taken as the oldest"] = ahead * bool(is_stray)
        undated |= future & is_stray
    if undated.all():
        return None
    return np.where(undated, np.nanmin(seconds), seconds) if undated.any() else seconds


def _kinds(table: Table, settings: ReadSettings, counts: dict[str, int]) -> Ints:
    """Where a row's event and its statuses disagree, the one that counts for less decides."""
    rating = numbers(table, "rating") if "rating" in table else np.full(1, np.nan)
    rated = ~np.isnan(rating)
    kind: Ints = np.zeros(len(table), np.int8)
    if "event" in table:
        kind = _meanings(table, "event", settings, rated, kind)
        if settings.min_rating is None:
            rated = rated & (
                rating != 0
            )  # Beside an event, 0 stands for no rating: the scale starts above it.
    if rated.any():
        is_low = rating < _min_rating(table, settings, rating, rated)
        decides = rated & (kind != Kind.UNENROLL) & (kind != Kind.IGNORE)
        kind = np.where(decides, np.where(is_low, np.int8(Kind.DISLIKE), np.int8(Kind.ENROLL)), kind)
    for name in table.checked:
        heading = statuses.words(table.heading(name))
        skip = f"If the column does not matter, pass --ignore-column {quoted([table.heading(name)])}."
        if statuses.EVENT.search(heading):
            if statuses.differs(table, name):
                kind = np.maximum(kind, _meanings(table, name, settings, rated, kind, f" {skip}"))
        elif statuses.RATING.search(heading):
            if statuses.differs(table, name):
                filled = int((np.asarray(table.text(name)) != "").argmax())
                raise table.error(filled, name, f"may be a rating. Use it with --rating-column. {skip}")
        else:
            low = statuses.not_positive(table, name, zero=bool(statuses.QUANTITY.search(heading)))
            remedy = "Undo such purchases with --quantity-column, or leave the rows out with --query."
            table.refuse(low & (kind == Kind.ENROLL), name, f"may not be a purchase. {remedy} {skip}")
    if "quantity" in table:
        quantity, bought = numbers(table, "quantity"), kind == Kind.ENROLL
        kind[bought & (quantity == 0)] = Kind.IGNORE
        kind[returned := bought & (quantity < 0)] = Kind.UNENROLL
        counts["rows with a negative quantity, taken as returns"] = int(returned.sum())
    return kind


def _min_rating(table: Table, settings: ReadSettings, rating: Floats, rated: Bools) -> float:
    if settings.min_rating is not None:
        return settings.min_rating
    remedy = "Set --min-rating to the lowest that is a positive, or --rating-column none."
    table.refuse(rating > 5, "rating", f"is off the five-point scale. {remedy}")
    if np.nanmax(rating) <= 1 and rated.all():
        raise table.error(0, "rating", f"is not a five-point rating, as none is above 1. {remedy}")
    return 4


def _meanings(
    table: Table, name: str, settings: ReadSettings, rated: Bools, kind: Ints, hint: str = ""
) -> Ints:
    """What each row's value in an event or status column means. `kind` is what other columns have said."""
    heading, (codes, values) = table.heading(name), table.codes(name)
    values = ["" if one in NULLS else one for one in values]
    is_event = name == "event" and not statuses.STATUS.search(statuses.words(heading))
    known = _USUAL_EVENTS | ({"": Kind.ENROLL} if is_event else {})
    own = {}
    for written, _, meaning in (pair.rpartition("=") for pair in settings.event):
        known[_spelling(written)] = Kind[meaning.strip().upper()]
        if ":" in written and plain(written.partition(":")[0]) == plain(heading):
            own[_spelling(written.partition(":")[2])] = known[_spelling(written)]
    # 1 means one thing under `active` and another under `refunded`, so such a value needs its column's name.
    bare = {
        one
        for one in map(_spelling, values)
        if name != "event" and (one in statuses.YES + statuses.NO or one.isdigit())
    }
    known = {value: meaning for value, meaning in known.items() if value not in bare} | own
    found = np.array([known.get(_spelling(one), -1) for one in values], np.int8)[codes]
    if (found < 0).any():
        # A row that says "rating" and has one needs no other meaning, and a click needs no status.
        is_rating, is_empty = np.array([(plain(one) in _RATING_EVENTS, not one) for one in values]).T
        found[(found < 0) & ((rated & is_rating[codes]) | (is_empty[codes] & (kind != Kind.ENROLL)))] = 0
    if (unknown := found < 0).any():
        value = values[codes[row := int(unknown.argmax())]]
        others = [values[code] for code in np.unique(codes[unknown]) if code != codes[row]]
        written = f"{heading}:{value}" if not value or _spelling(value) in bare else value
        raise table.error(
            row,
            name,
            f"has no known meaning{f', nor has {quoted(others)}' * bool(others)}. Give it one with --event "
            f"{quoted([written])}=MEANING: enroll, click, dislike, unenroll or ignore, or choose the rows "
            f"with --query.{hint}",
        )
    return found


def _spelling(value: str) -> str:
    """`Page View` is `page_view`, but -1 is not 1."""
    return value.strip() if re.fullmatch(r"[-+\d.\s]+", value) else plain(value)
