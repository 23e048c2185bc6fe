"""Clients that send too much, or never finish."""

import asyncio
import json
import resource
import socket
from contextlib import ExitStack
from http.client import HTTPConnection

import uvicorn
from uvicorn.server import ServerState

from service.runtime.connections import (
    IDLE_SECONDS,
    MAX_HEADER_BYTES,
    REQUEST_SECONDS,
    RESERVED_FILES,
    LimitedConnection,
)
from service.runtime.worker import server_config

HEAD = b"GET / HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST / HTTP/1.1\r\nHost: localhost\r\n"


async def echo_size(scope, receive, send):
    size, more = 0, True
    while more:
        message = await receive()
        size, more = size + len(message.get("body", b"")), message.get("more_body")
    body = b"%d" % size
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]}
    )
    await send({"type": "http.response.body", "body": body})


class Wire(asyncio.Transport):
    """A connection whose seconds pass when the test says so."""

    def __init__(self, config: uvicorn.Config):
        super().__init__()
        self.sent, self.closed = b"", False
        self.connection = LimitedConnection(config, ServerState(), {})
        self.connection.connection_made(self)

    def write(self, data):
        self.sent += data

    def close(self):
        self.closed = True

    abort = close

    def is_closing(self):
        return self.closed

    def get_write_buffer_size(self):
        return 0

    def pause_reading(self):
        pass

    resume_reading = pause_reading


def outcome(*steps):
    """After these bytes and pauses: the statuses sent, and whether the connection is closed."""

    async def run():
        wire = Wire(server_config(echo_size))
        for step in steps:
            if isinstance(step, int):
                for _ in range(step):
                    wire.connection.sweep()
            elif not wire.closed:
                wire.connection.data_received(step)
            await asyncio.sleep(0)
        return [int(part[:3]) for part in wire.sent.split(b"HTTP/1.1 ")[1:]], wire.closed

    return asyncio.run(run())


def test_a_request_that_never_ends_is_timed_out_however_it_trickles():
    late = REQUEST_SECONDS + 2
    assert outcome(late) == ([], True)
    assert outcome(HEAD, *[b"X: y\r\n", 1] * late) == ([408], True)
    assert outcome(HEAD + b"\r\n", 1, HEAD, late) == ([200, 408], True)
    assert outcome(POST + b"Content-Length: 99\r\n\r\n", *[b"x", 1] * late) == ([408], True)


def test_a_slow_request_and_a_pause_between_requests_are_fine():
    slow = [HEAD, REQUEST_SECONDS - 1, b"\r\n"]
    assert outcome(*slow, IDLE_SECONDS, *slow) == ([200, 200], False)
    assert outcome(*slow, IDLE_SECONDS + 2) == ([200], True)


def test_headers_and_trailers_are_limited_and_bodies_are_not():
    def padded(size):
        return HEAD + b"X: " + b"y" * (size - len(HEAD) - 7) + b"\r\n\r\n"

    assert outcome(padded(MAX_HEADER_BYTES), padded(MAX_HEADER_BYTES)) == ([200, 200], False)
    assert outcome(padded(MAX_HEADER_BYTES + 1)) == ([431], True)
    assert outcome(HEAD, *[b"X: y\r\n" * 1000] * 20) == ([431], True)
    assert outcome(POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n", *[b"X: y\r\n" * 1000] * 20) == (
        [431],
        True,
    )
    assert outcome(POST + b"Content-Length: 900000\r\n\r\n" + b"x" * 300_000, b"x" * 600_000) == (
        [200],
        False,
    )


def test_unfinished_connections_lock_no_client_out_of_a_real_worker(serve, home):
    server = serve(home, ledger=False)
    [worker] = server.children("worker")
    worker.rlimit(resource.RLIMIT_NOFILE, (RESERVED_FILES + 50,) * 2)
    with ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(HEAD)
        client = HTTPConnection("127.0.0.1", server.port, timeout=REQUEST_SECONDS - 1)
        client.request("GET", "/recommend/u1")
        assert len(json.load(client.getresponse())["items"]) == 10
        client.request("GET", "/recommend/u1", headers={"X": "y" * MAX_HEADER_BYTES})
        assert json.load(client.getresponse())["error"] == "too_large"
