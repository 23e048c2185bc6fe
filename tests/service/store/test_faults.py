"""Failovers, slow links, full disks and other writers."""

import asyncio
import re
import resource
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.serving.processes import RedisServer, eventually, free_port
from recsys.errors import InputError
from service.errors import StoreError
from service.store import redis as redis_store
from service.store import sqlite as sqlite_store
from service.store.redis import RedisStore
from service.store.sqlite import SqliteStore
from tests.service.calls import post


class Proxy:
    """One address whose new connections go to `target`. It pauses after each 64 kB that it passes on."""

    def __init__(self, target, pause=0.0):
        self.target, self._pause = target, pause
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self.target.port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError), source:
            while data := source.recv(64 << 10):
                sink.sendall(data)
                time.sleep(self._pause)
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def test_after_a_failover_behind_one_address_writes_and_reads_reach_the_new_primary(redis_server, tmp_path):
    async def fail_over(store, proxy, promoted):
        store.append("a", b"old")
        cursor = (await store.tail({"a": None}))["a"].cursor
        redis_server.client.replicaof("127.0.0.1", free_port())
        proxy.target = promoted
        store.append("a", b"new")
        page = (await store.tail({"a": cursor}))["a"]
        await store.end_tail()
        return [entry.data for entry in page.entries]

    with (
        RedisServer(tmp_path / "new") as promoted,
        Proxy(redis_server) as proxy,
        RedisStore(proxy.url) as store,
    ):
        assert asyncio.run(fail_over(store, proxy, promoted)) == [b"new"]


def test_a_value_that_takes_longer_than_the_timeout_to_send_is_stored(redis_server, monkeypatch):
    monkeypatch.setattr(redis_store, "TIMEOUT", 1)
    with Proxy(redis_server, pause=0.003) as proxy, RedisStore(proxy.url) as store:
        store.put("checkpoint", bytes(40 << 20))
    assert redis_server.client.strlen("faircda:1:blob:checkpoint") == 40 << 20


def test_a_tail_of_large_entries_comes_in_small_pages(redis_server):
    async def first_page(store):
        page = (await store.tail({"a": None}))["a"]
        await store.end_tail()
        return page

    with RedisStore(redis_server.url) as store:
        cursors = [store.append("a", bytes(1_500_000)) for _ in range(4)]
        page = asyncio.run(first_page(store))
    assert (len(page.entries), page.cursor, page.more) == (2, cursors[1], True)


def test_a_rewrite_that_fails_is_no_scrub(redis_server):
    def kill_the_rewrite():
        eventually(psutil.Process(redis_server.process.pid).children)[0].kill()

    with RedisStore(redis_server.url) as store:
        store.append("a", b"private")
        redis_server.client.config_set("rdb-key-save-delay", 30_000_000)
        threading.Thread(target=kill_the_rewrite).start()
        with pytest.raises(StoreError, match="could not rewrite"):
            store.scrub()


@pytest.mark.parametrize(
    "password", ["hun/ter2", "1/hunter2", "1?hunter2", "1#hunter2", "[hunter2]", "a@hun/ter2"]
)
def test_no_part_of_a_password_reaches_an_error(password):
    with pytest.raises(InputError, match="%2F") as refusal:
        RedisStore(f"redis://:{password}@127.0.0.1:{free_port()}/0")
    assert "ter2" not in str(refusal.value)


def test_a_percent_encoded_password_works(redis_server):
    redis_server.client.config_set("requirepass", "a/b@c")
    with RedisStore(redis_server.url.replace("//", "//:a%2Fb%40c@")) as store:
        assert store.get("absent") is None


def test_no_sqlite_commit_or_checkpoint_overlaps_another(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_store, "TIMEOUT", 0.01)
    with SqliteStore(tmp_path / "store.sqlite") as one, SqliteStore(one.path) as other:
        cursor = other.append("a", b"1")
        writes = [
            lambda: other.append("a", b"2"),
            lambda: other.trim("a", cursor),
            lambda: other.put("b", b""),
            lambda: other.put_if("b", b"", None),
            lambda: other.delete("b"),
            other.scrub,
        ]
        with one.paused():
            for write in writes:
                with pytest.raises(StoreError, match="still writing"):
                    write()
            assert other.read("a", None).entries == [(cursor, b"1")]


def test_ready_says_that_a_store_which_takes_no_writes_is_down(serve, home):
    server = serve(home, ledger=False)
    [worker] = server.children("worker")

    def store():
        return server.client.get("/health/ready").json()["store"]

    eventually(lambda: store() == "up")
    # As on a full disk, no file may grow.
    size = (home / "store.sqlite-wal").stat().st_size
    worker.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    eventually(lambda: store() == "down")
    assert post(server, "u0", "i1") == 503
    worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: store() == "up")
    assert post(server, "u0", "i1") == 202


def test_the_acl_in_the_manual_allows_every_call(redis_server, caplog):
    manual = (Path(__file__).parents[3] / "docs" / "operations.md").read_text(encoding="utf-8")
    redis_server.client.execute_command(*re.search(r"^ACL SETUSER .*", manual, re.M)[0].split())
    redis_server.client.config_set("save", "3600 1")

    async def tail(store):
        pages = await store.tail({"a": None})
        await store.end_tail()
        return pages

    with RedisStore(f"redis://faircda:PASSWORD@127.0.0.1:{redis_server.port}/1") as store:
        store.check()
        first, last = store.append("a", b"1"), store.append("a", b"2")
        store.trim("a", first)
        assert store.put_if("b", b"", None)
        store.probe()
        store.delete("b")
        store.scrub()
        assert (asyncio.run(tail(store))["a"].cursor, store.keys("b")) == (last, [])
    assert "Forgotten ids stay" not in caplog.text
