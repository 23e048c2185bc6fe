"""One suite for both back ends."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.serving.processes import free_port
from recsys.errors import InputError
from service.errors import FormatError, StoreError
from service.records import decode_feedback
from service.store.contract import Cursor
from service.store.redis import RedisStore
from service.store.sqlite import SqliteStore


def contents(page):
    return [entry.data for entry in page.entries]


def test_entries_come_back_in_order_a_page_at_a_time(store):
    cursors = [store.append("a", bytes([n, 0, 255])) for n in range(5)]
    store.append("b", b"other")
    first = store.read("a", None, limit=3)
    rest = store.read("a", Cursor.parse(str(first.cursor)))
    assert [entry.cursor for entry in first.entries + rest.entries] == cursors
    assert contents(rest) == [bytes([3, 0, 255]), bytes([4, 0, 255])]
    assert (first.more, rest.more, rest.restarted, rest.skipped) == (True, False, False, False)
    assert store.read("a", rest.cursor) == rest._replace(entries=[])


def test_a_reader_behind_the_trim_mark_is_told(store):
    one, two, three = (store.append("a", data) for data in (b"1", b"22", b"333"))
    store.trim("a", two)
    store.trim("a", one)
    assert store.span("a") == (one.epoch, two.position, three.position, 3)
    assert [store.read("a", after).skipped for after in (None, one, two)] == [True, True, False]
    assert contents(store.read("a", one)) == [b"333"]
    store.trim("a", three)
    assert store.read("a", one).cursor == three
    assert store.append("a", b"4").position > three.position


def test_a_cursor_from_another_log_restarts_and_trims_nothing(store):
    cursor = store.append("a", b"1")
    for foreign in (cursor._replace(epoch="earlier"), cursor._replace(position=cursor.position + 1)):
        store.trim("a", foreign)
        page = store.read("a", foreign)
        assert (page.restarted, contents(page)) == (True, [b"1"])


def test_a_cap_refuses_until_a_trim_makes_room(store):
    first = store.append("a", b"123456", cap=10)
    assert store.append("a", b"12345", cap=10) is None
    assert store.append("a", b"1234", cap=10)
    store.trim("a", first)
    assert store.append("a", b"12345", cap=10)
    assert contents(store.read("a", first)) == [b"1234", b"12345"]


def test_tail_returns_only_the_topics_with_news(store):
    async def follow():
        cursors = {topic: page.cursor for topic, page in (await store.tail({"a": None, "b": None})).items()}
        assert await store.tail(cursors) == {}
        store.append("b", b"new")
        assert await store.tail(cursors) == {"b": store.read("b", cursors["b"])}
        await store.end_tail()

    asyncio.run(follow())


def test_tail_outlives_a_redis_that_loses_its_scripts_and_then_its_data(redis_server):
    async def follow(store):
        cursors = {"a": (await store.tail({"a": None}))["a"].cursor}
        epochs = {cursors["a"].epoch}
        for _ in range(2):
            redis_server.client.script_flush()
            assert await store.tail(cursors) == {}
            redis_server.client.flushall()
            page = (await store.tail(cursors))["a"]
            assert page.restarted
            assert page.cursor.epoch not in epochs
            cursors["a"] = page.cursor
            epochs.add(page.cursor.epoch)
        await store.end_tail()

    with RedisStore(redis_server.url) as store:
        asyncio.run(follow(store))


def test_blobs(store):
    assert store.get("x/1") is None
    assert not store.put_if("x/1", b"no", expected=b"")
    assert store.put_if("x/1", b"", expected=None)
    assert not store.put_if("x/1", b"no", expected=None)
    assert store.put_if("x/1", b"\xff", expected=b"")
    store.put("x/2", b"two")
    store.put("y/x/", b"")
    assert (store.get("x/1"), store.keys("x/")) == (b"\xff", ["x/1", "x/2"])
    store.delete("x/1")
    assert (store.get("x/1"), store.keys("x/")) == (None, ["x/2"])


def test_concurrent_writers_lose_nothing(store):
    def count(_):
        store.append("a", b"x")
        while not store.put_if("n", b"%d" % (int((old := store.get("n")) or 0) + 1), old):
            pass

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(40)))
    assert (store.get("n"), store.span("a").size, len(store.read("a", None).entries)) == (b"40", 40, 40)


@pytest.mark.parametrize("repeats", [1, 2000])
def test_scrub_takes_trimmed_bytes_off_the_disk(store, tmp_path, repeats):
    def on_disk():
        return any(b"private" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    cursor = store.append("a", b"private" * repeats)
    last = store.append("a", b"kept")
    assert on_disk()
    store.trim("a", cursor)
    store.scrub()
    assert not on_disk()
    assert store.read("a", cursor).entries == [(last, b"kept")]
    store.trim("a", last)
    assert store.span("a").size == 0


@pytest.mark.parametrize("forbidden", ["-bgrewriteaof", "-config"])
def test_a_redis_that_forbids_a_rewrite_is_named_and_is_no_outage(redis_server, caplog, forbidden):
    redis_server.client.execute_command("ACL", "SETUSER", "default", forbidden)
    with RedisStore(redis_server.url) as store:
        store.scrub()
    assert "Forgotten ids stay in its files" in caplog.text


def test_scrub_puts_nothing_on_the_disk_of_a_redis_that_keeps_no_files(redis_server):
    redis_server.client.config_set("appendonly", "no")
    with RedisStore(redis_server.url) as store:
        store.append("a", b"private")
        store.scrub()
    assert not any(b"private" in path.read_bytes() for path in redis_server.folder.rglob("*.*"))


def test_an_emptied_redis_has_a_new_epoch(redis_server):
    with RedisStore(redis_server.url) as store:
        old = store.append("a", b"old")
        redis_server.client.flushall()
        store.append("a", b"new")
        page = store.read("a", old)
    assert (page.restarted, contents(page)) == (True, [b"new"])


def test_a_redis_that_may_lose_events_is_refused(redis_server):
    with RedisStore(redis_server.url) as store:
        store.check()
        redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(InputError, match=r"allkeys-lru.*noeviction"):
            store.check()


def test_a_redis_without_its_append_only_file_is_named(redis_server, caplog):
    redis_server.client.config_set("appendonly", "no")
    with RedisStore(redis_server.url) as store:
        store.check()
    assert "appendonly yes" in caplog.text


def test_an_absent_redis_is_named_without_its_password():
    with pytest.raises(StoreError, match=r"Redis at 127.0.0.1") as failure:
        RedisStore(f"redis://:hunter2@127.0.0.1:{free_port()}/0").get("x")
    assert "hunter2" not in str(failure.value)


def test_later_formats_are_refused(tmp_path):
    sqlite3.connect(tmp_path / "store.sqlite").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(FormatError, match="format 2"):
        SqliteStore(tmp_path / "store.sqlite").check()
    with pytest.raises(FormatError, match="format 99"):
        decode_feedback(b'{"format": 99}')
