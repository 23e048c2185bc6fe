"""The shared store: Redis 7 streams and strings, for any number of hosts."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis.connection import HiredisRespSerializer
from redis.exceptions import MasterDownError, NoPermissionError, NoScriptError, ReadOnlyError

from recsys.errors import InputError
from recsys.progress import log
from service.errors import StoreError
from service.store.contract import PAGE, TIMEOUT, Cursor, Page, Span, Store

# The number is the format of the keys.
_MARKS, _TOPIC, _BLOB = "faircda:1:marks", "faircda:1:topic:", "faircda:1:blob:"
_TOPICS = files(__package__).joinpath("topics.lua").read_text(encoding="utf-8")
_PUT_IF = """
if redis.call('GET', KEYS[1]) ~= (ARGV[2] or false) then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
return 1
"""
_REWRITE_SECONDS = 600
_SEND_BYTES = 256 << 10


class _SlicingPacker(HiredisRespSerializer):
    """A socket's timeout covers a whole send. In slices, a large value fails only if it stops moving."""

    def pack(self, *arguments: Any) -> list[memoryview]:
        parts = [memoryview(part) for part in super().pack(*arguments)]
        return [part[at : at + _SEND_BYTES] for part in parts for at in range(0, len(part), _SEND_BYTES)]


class RedisStore(Store):
    shared = True

    def __init__(self, url: str) -> None:
        try:
            self._name = f"Redis at {_address(url)}"
            self._redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                protocol=2,
                command_packer=_SlicingPacker(),  # type: ignore[no-untyped-call]
            )
        except ValueError:
            # The reason may quote the password.
            raise InputError(
                "FAIRCDA_REDIS_URL: write it as redis://:PASSWORD@HOST:PORT/DB. In the password, write "
                "/ as %2F, ? as %3F, # as %23, @ as %40, [ as %5B, ] as %5D and % as %25."
            ) from None
        self._topics = self._redis.register_script(_TOPICS)
        self._put_if = self._redis.register_script(_PUT_IF)
        # A bare connection: the client's pool and its timeout for each step add to every request's wait.
        pool: Any = redis.asyncio.ConnectionPool.from_url(url, socket_timeout=None, protocol=2)
        self._tail = pool.make_connection()
        self._tail_is_on_a_replica = False
        # Most reads repeat the last one, and building the command is half of their cost.
        self._tail_command = lru_cache(maxsize=1)(self._pack_tail)

    def append(self, topic: str, data: bytes, cap: int | None = None) -> Cursor | None:
        stored = self._run("append", topic, data, "" if cap is None else cap)
        return Cursor(stored[0].decode(), stored[1]) if stored else None

    def read(self, topic: str, after: Cursor | None, limit: int = PAGE) -> Page:
        return _page(self._run("read", topic, limit, *(after or ("", 0)))[0], after)

    async def tail(self, cursors: Mapping[str, Cursor | None]) -> dict[str, Page]:
        topics = tuple(cursors)
        command = self._tail_command(topics, tuple(cursors.values()))
        with self._answering():
            # A connection closes itself when it is cancelled, so no late reply can answer the next call.
            async with asyncio.timeout(TIMEOUT):
                if self._tail_is_on_a_replica:
                    self._tail_is_on_a_replica = False
                    await self.end_tail()
                try:
                    await self._tail.send_packed_command(command)
                    pages = await self._tail.read_response()
                except (ReadOnlyError, MasterDownError):
                    await self.end_tail()
                    raise
                except NoScriptError:
                    await self._tail.send_command("SCRIPT", "LOAD", _TOPICS)
                    await self._tail.read_response()
                    await self._tail.send_packed_command(command)
                    pages = await self._tail.read_response()
        return {topics[page[0]]: _page(page, cursors[topics[page[0]]]) for page in pages}

    async def end_tail(self) -> None:
        await self._tail.disconnect(nowait=True)

    def span(self, topic: str) -> Span:
        return _span(self._run("read", topic, 0, "", 0)[0])

    def trim(self, topic: str, through: Cursor) -> None:
        self._run("trim", topic, *through)

    def get(self, key: str) -> bytes | None:
        value: bytes | None = self._call(self._redis.get, _BLOB + key)
        return value

    def put(self, key: str, value: bytes) -> None:
        self._call(self._redis.set, _BLOB + key, value)

    def put_if(self, key: str, value: bytes, expected: bytes | None) -> bool:
        return bool(
            self._call(self._put_if, [_BLOB + key], [value] if expected is None else [value, expected])
        )

    def delete(self, key: str) -> None:
        self._call(self._redis.unlink, _BLOB + key)

    def keys(self, prefix: str) -> list[str]:
        with self._answering():
            found = {key.decode().removeprefix(_BLOB) for key in self._redis.scan_iter(_BLOB + "*", 1000)}
        return sorted(key for key in found if key.startswith(prefix))

    def scrub(self) -> None:
        with self._answering():
            for key in self._redis.scan_iter(_TOPIC + "*", 1000):
                self._run("repack", key.decode().removeprefix(_TOPIC))
            try:
                self._rewrite_files()
            except redis.ResponseError as error:
                if not (isinstance(error, NoPermissionError) or str(error).startswith("unknown command")):
                    raise
                # Managed services forbid these commands, so asking again would never end.
                log.warning(
                    "%s: %s. Forgotten ids stay in its files until it rewrites them itself.",
                    self._name,
                    error,
                )

    def check(self) -> None:
        with self._answering():
            info = self._redis.info()
        if int(str(info["redis_version"]).split(".")[0]) < 7:
            raise InputError(f"{self._name} is version {info['redis_version']}. Use Redis 7 or later.")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise InputError(
                f"{self._name}: maxmemory-policy is {policy}, so it may discard events. Set it to noeviction."
            )
        if not info.get("aof_enabled"):
            log.warning(
                "%s has no append-only file, so a restart loses events. Set `appendonly yes`.", self._name
            )

    def close(self) -> None:
        self._redis.close()

    def _pack_tail(self, topics: tuple[str, ...], cursors: tuple[Cursor | None, ...]) -> bytes:
        keys = [_MARKS, *(_TOPIC + topic for topic in topics)]
        places = [part for cursor in cursors for part in cursor or ("", 0)]
        arguments = (self._topics.sha, len(keys), *keys, "tail", _new_epoch(), PAGE, *places)
        return b"".join(self._tail.pack_command("EVALSHA", *arguments))

    def _run(self, operation: str, topic: str, *arguments: bytes | str | int) -> Any:
        return self._call(self._topics, [_MARKS, _TOPIC + topic], [operation, _new_epoch(), *arguments])

    def _call(self, command: Callable[..., Any], *arguments: Any) -> Any:
        with self._answering():
            try:
                return command(*arguments)
            except (ReadOnlyError, MasterDownError):
                # After a failover, open connections still lead to the old primary. It wrote nothing.
                self._redis.connection_pool.disconnect(inuse_connections=False)
                self._tail_is_on_a_replica = True
                return command(*arguments)

    def _rewrite_files(self) -> None:
        # A rewrite that is already running may have forked before the bytes were deleted.
        status = self._await_rewrite()
        if status.get("aof_enabled"):
            self._rewrite(self._redis.bgrewriteaof, "aof_last_bgrewrite_status")
        # Redis also writes a snapshot without being set to, when a replica joins.
        if status.get("rdb_saves") or self._redis.config_get("save").get("save"):
            self._rewrite(self._redis.bgsave, "rdb_last_bgsave_status")

    def _rewrite(self, start: Callable[[], object], outcome: str) -> None:
        start()
        if self._await_rewrite().get(outcome) == "err":
            raise StoreError(f"{self._name} could not rewrite its files. See its log, and check its disk.")

    def _await_rewrite(self) -> dict[str, Any]:
        """Returns Redis's status once no rewrite is running."""
        deadline = time.monotonic() + _REWRITE_SECONDS
        flags = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
        while any(map((status := self._redis.info("persistence")).get, flags)):
            if time.monotonic() > deadline:
                raise StoreError(f"{self._name} is still rewriting its files. See its log.")
            time.sleep(0.05)
        return dict(status)

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            reason = str(error).rstrip(".") or "no answer in time"
            raise StoreError(f"{self._name}: {reason}. Check it, and FAIRCDA_REDIS_URL.") from error


def _address(url: str) -> str:
    """The URL's host and path, which are safe to show."""
    parts = urlsplit(url)
    # A bare /, ? or # in a password ends the host early, and the rest of the password is read as a path.
    if not url.startswith("unix:///") and "@" in parts.path + parts.query + parts.fragment:
        raise ValueError
    return parts.netloc.rpartition("@")[2] + parts.path


def _new_epoch() -> str:
    return secrets.token_hex(6)


def _span(page: list[Any]) -> Span:
    return Span(page[1].decode(), *page[2:5])


def _page(page: list[Any], after: Cursor | None) -> Page:
    rows = []
    for stream_id, (_, _, _, data) in page[5]:
        milliseconds, sequence = stream_id.split(b"-")
        rows.append((int(milliseconds) * 1000 + int(sequence), data))
    return _span(page).page(after, rows)
