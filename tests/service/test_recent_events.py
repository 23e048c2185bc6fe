from types import SimpleNamespace

from recsys.data.events import Kind
from service.records import CHANGES, FEEDBACK
from service.state.changes import Changes
from service.state.recent_events import CHECKPOINT, USER_BYTES, RecentEvents, trim_feedback
from tests.service.feedback import batch, fresh_after, page

CAP = 1 << 20


def decided(recent, user="u", trained_through=None):
    recent.trained_through = trained_through
    return [
        (item, {Kind.ENROLL: True, Kind.UNENROLL: False}.get(kind))
        for item, kind, _ in recent.untrained(user)
    ]


def test_events_keep_their_order_and_time_and_a_retry_changes_nothing():
    retried = [("u", "i", "enroll", "e1", 1), ("u", "i", "unenroll", "e2", 2), ("u", "i", "enroll", "e1", 3)]
    assert decided(fresh_after(retried)) == [("i", True), ("i", False)]
    late = [("u", "i", "enroll", "e1", 2), ("u", "i", "unenroll", "e2", 1), ("u", "j", "impression")]
    expected = [("i", Kind.ENROLL, 2), ("i", Kind.UNENROLL, 1), ("k", Kind.CLICK, 3)]
    assert fresh_after([*late, ("u", "k", "click", "e3", 3)]).untrained("u") == expected


def test_a_release_needs_only_what_follows_its_cursor_across_epochs():
    recent = fresh_after([("u", "first", "click")])
    recent.apply(page([("u", "second", "click")], 7))
    assert decided(recent, trained_through="a:1") == [("second", None)]
    recent.apply(page([("u", "third", "click")], 1, "b", restarted=True))
    recent.apply(page([("u", "fourth", "click")], 2, "b"))
    assert decided(recent, trained_through="b:1") == [("fourth", None)]
    assert [item for item, _ in decided(recent, trained_through="a:7")][-2:] == ["third", "fourth"]


def test_the_cap_evicts_the_idlest_users_and_counts_them():
    events = [event for n in range(1000) for event in ((f"u{n}", "i", "click"), ("busy", "i", "click"))]
    recent = RecentEvents(30_000)
    for start in range(0, len(events), 100):
        recent.apply(page(events[start : start + 100], start + 1))
    assert {"busy", "u999"} <= recent.users.keys()
    assert 50 < len(recent.users) < 200
    assert recent.evictions == 1001 - len(recent.users)


def test_one_users_flood_of_clicks_is_bounded_and_keeps_their_enrolment():
    recent = fresh_after([("u", "kept", "enroll"), *[("u", "x" * 200, "click")] * 3000])
    assert len(recent.users["u"]) <= USER_BYTES
    assert (decided(recent), recent.evictions) == ([("kept", True), ("x" * 200, None)], 0)
    recent.apply(page([("u", f"{n:200}", "click") for n in range(3000)], 2))
    assert len(recent.users["u"]) <= USER_BYTES
    assert (recent.evictions, decided(recent)[0]) == (1, ("kept", True))


def test_all_of_one_users_20000_enrolments_are_kept():
    recent = RecentEvents(48 << 20)
    for part in range(4):
        recent.apply(page([("u", f"course-{part}-{n}", "enroll") for n in range(5000)], part + 1))
    assert (len(set(decided(recent))), recent.evictions) == (20_000, 0)


def test_a_click_in_a_checkpoint_of_format_1_has_no_time(store):
    header = b'{"format":1,"cursor":"a:1","base":0,"evictions":0}'
    store.put(CHECKPOINT, header + b'\n"u"\t[1,"b"],[1,"a",true,5.0,7],\n')
    events = RecentEvents.from_checkpoint(store, CAP).untrained("u")
    assert events == [("a", Kind.ENROLL, 5), ("b", Kind.CLICK, 0)]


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
    assert decided(loaded, "7") == [("a\t", True), ("a\t", False)]


def test_a_checkpoint_drops_forgotten_users_and_what_every_kept_release_has_learnt(store):
    learnt = store.append(FEEDBACK, batch([("old", "a", "click"), ("u", "a", "click")]))
    last = store.append(FEEDBACK, batch([("u", "b", "click"), ("private", "b", "click")]))
    store.append(CHANGES, Changes().tombstone("private"))
    trim_feedback(store, last, SimpleNamespace(cursor=str(learnt)), CAP, force=True)
    recent = RecentEvents.load(store, CAP)
    assert (list(recent.users), decided(recent)) == (["u"], [("b", None)])
    assert b"private" not in store.get(CHECKPOINT)


def test_a_trimmed_log_without_its_checkpoint_still_loads(store):
    store.trim(FEEDBACK, store.append(FEEDBACK, batch([("lost", "a", "click")])))
    store.append(FEEDBACK, batch([("u", "a", "click")]))
    assert list(RecentEvents.load(store, CAP).users) == ["u"]
