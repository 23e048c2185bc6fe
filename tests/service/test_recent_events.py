from types import SimpleNamespace

from service.records import CHANGES, FEEDBACK
from service.state.changes import Changes
from service.state.recent_events import CHECKPOINT, USER_BYTES, RecentEvents, outcomes, trim_feedback
from tests.service.feedback import batch, fresh_after, page

CAP = 1 << 20


def decided(fresh, user="u", trained_through=None):
    return outcomes(fresh.users[user], fresh.place(trained_through))


def test_the_latest_event_decides_and_a_retry_changes_nothing():
    retried = [("u", "i", "enroll", "e1", 1), ("u", "i", "unenroll", "e2", 2), ("u", "i", "enroll", "e1", 3)]
    assert decided(fresh_after(retried)) == [("i", False)]
    late = [("u", "i", "enroll", "e1", 2), ("u", "i", "unenroll", "e2", 1), ("u", "j", "impression")]
    assert decided(fresh_after(late)) == [("i", True)]


def test_a_release_needs_only_what_follows_its_cursor_across_epochs():
    fresh = fresh_after([("u", "first", "click")])
    fresh.apply(page([("u", "second", "click")], 7))
    assert decided(fresh, trained_through="a:1") == [("second", None)]
    fresh.apply(page([("u", "third", "click")], 1, "b", restarted=True))
    fresh.apply(page([("u", "fourth", "click")], 2, "b"))
    assert decided(fresh, trained_through="b:1") == [("fourth", None)]
    assert [item for item, _ in decided(fresh, trained_through="a:7")][-2:] == ["third", "fourth"]


def test_the_cap_evicts_the_idlest_users_and_counts_them():
    events = [event for n in range(1000) for event in ((f"u{n}", "i", "click"), ("busy", "i", "click"))]
    fresh = fresh_after(events, cap=30_000)
    assert {"busy", "u999"} <= fresh.users.keys()
    assert 50 < len(fresh.users) < 200
    assert fresh.evictions == 1001 - len(fresh.users)


def test_one_users_flood_of_clicks_is_bounded_and_keeps_their_enrolment():
    fresh = fresh_after([("u", "kept", "enroll"), *[("u", "x" * 200, "click")] * 3000])
    assert len(fresh.users["u"]) <= USER_BYTES
    assert (decided(fresh), fresh.evictions) == ([("kept", True), ("x" * 200, None)], 0)
    fresh.apply(page([("u", f"{n:200}", "click") for n in range(3000)], 2))
    assert len(fresh.users["u"]) <= USER_BYTES
    assert fresh.evictions > 0


def test_a_checkpoint_and_the_log_after_it_equal_the_whole_log(store):
    users = ["007", "7", "tab\tand\nline", "学生"]
    first = store.append(FEEDBACK, batch([(user, "a\t", "enroll") for user in users]))
    store.append(FEEDBACK, batch([("7", "a\t", "unenroll")]))
    assert not trim_feedback(store, first, None, CAP)
    whole = RecentEvents.load(store, CAP)
    assert trim_feedback(store, first, None, CAP, force=True)
    store.append(FEEDBACK, batch([("007", "b", "click")]))
    whole.apply(store.read(FEEDBACK, whole.cursor))
    loaded = RecentEvents.load(store, CAP)
    assert store.span(FEEDBACK).trimmed == first.position
    assert (loaded.users, loaded.cursor) == (whole.users, whole.cursor)
    assert decided(loaded, "7") == [("a\t", False)]


def test_a_checkpoint_drops_forgotten_users_and_what_every_kept_release_has_learnt(store):
    learnt = store.append(FEEDBACK, batch([("old", "a", "click"), ("u", "a", "click")]))
    last = store.append(FEEDBACK, batch([("u", "b", "click"), ("private", "b", "click")]))
    store.append(CHANGES, Changes().tombstone("private"))
    trim_feedback(store, last, SimpleNamespace(cursor=str(learnt)), CAP, force=True)
    fresh = RecentEvents.load(store, CAP)
    assert (list(fresh.users), decided(fresh)) == (["u"], [("b", None)])
    assert b"private" not in store.get(CHECKPOINT)


def test_a_trimmed_log_without_its_checkpoint_still_loads(store):
    store.trim(FEEDBACK, store.append(FEEDBACK, batch([("lost", "a", "click")])))
    store.append(FEEDBACK, batch([("u", "a", "click")]))
    assert list(RecentEvents.load(store, CAP).users) == ["u"]
