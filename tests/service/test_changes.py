import itertools

from service.records import CHANGES
from service.state.changes import Changes, forgotten, preserve
from service.store.redis import RedisStore


def test_edits_give_one_result_in_any_order_even_from_a_slow_clock(monkeypatch):
    writer, records = Changes(), []
    for now, fields in ((50, {"hidden": True, "title": "A"}), (40, {"hidden": False}), (60, {"title": "B"})):
        monkeypatch.setattr("time.time", lambda now=now: now)
        records.append(writer.edit("i", fields))
        writer.apply(records[-1:])
    for order in itertools.permutations(records):
        reader = Changes()
        reader.apply(order * 2)
        assert reader.edits == {"i": {"hidden": False, "title": "B"}}


def test_tombstones_name_nobody_and_two_first_writers_both_count(store):
    for user in ("007", "学生"):
        store.append(CHANGES, Changes().tombstone(user))
    assert list(map(forgotten(store), ["007", "学生", "7"])) == [True, True, False]
    assert not any("学生".encode() in entry.data for entry in store.read(CHANGES, None).entries)


def test_an_emptied_store_gets_its_changes_back_once_and_newer_ones_still_win(redis_server, tmp_path):
    with RedisStore(redis_server.url) as store:
        store.append(CHANGES, Changes().tombstone("u"))
        store.append(CHANGES, Changes().edit("i", {"hidden": True, "title": "old"}))
        preserve(store, tmp_path)
        redis_server.client.flushall()
        store.append(CHANGES, Changes().edit("i", {"title": "new"}))
        for _ in range(3):
            preserve(store, tmp_path)
        changes = Changes.read(store)
        assert len(store.read(CHANGES, None).entries) == 3
    assert (changes.forgotten("u"), changes.edits) == (True, {"i": {"hidden": True, "title": "new"}})
