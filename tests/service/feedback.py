"""Feedback as the store holds it."""

import itertools

from service.records import FeedbackBatch, encode
from service.state.recent_events import RecentEvents
from service.store.contract import Cursor, Entry, Page

_serial = itertools.count()


def batch(events):
    """Each event is (user, item, type), and perhaps an event id and a timestamp."""

    def row(user, item, kind, event_id=None, timestamp=100.0):
        return user, item, kind, None, event_id or f"made-{next(_serial)}", timestamp

    return encode(FeedbackBatch(100.0, [row(*event) for event in events]))


def page(events, position=1, epoch="a", restarted=False):
    cursor = Cursor(epoch, position)
    return Page([Entry(cursor, batch(events))], cursor, False, restarted, False)


def fresh_after(events, cap=1 << 20):
    fresh = RecentEvents(cap)
    fresh.apply(page(events))
    return fresh
