"""Limits on clients' connections, which uvicorn lacks: the size of headers, and the time to send a request.

The clock is one sweep a second over all connections, so that a request sets no timer of its own.
"""

import asyncio
import resource
from collections.abc import Collection
from typing import cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api.errors import failure

MAX_HEADER_BYTES = 64 << 10
"""Of a request's URL and headers: all but its body."""
REQUEST_SECONDS = 15
"""For a client to send a request's headers, again for its body, and again to read the response."""
IDLE_SECONDS = 75
"""Between requests. Over a load balancer's usual 60 s, so that it is never this side that hangs up."""
RESERVED_FILES = 128
"""Open files that connections may not take: for the store, a release and the metrics."""
_MAX_FILES = 65_536


def raise_file_limit() -> None:
    """The usual soft limit of 1,024 open files is for programs that use select(), and uvloop does not."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _MAX_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _MAX_FILES) if hard > 0 else _MAX_FILES, hard))


class LimitedConnection(HttpToolsProtocol):
    _header_bytes = 0
    """Received since the last request's headers ended, bodies aside."""
    _swept: object = (None, False)
    """At the last sweep: the latest request, and whether the connection was idle after it."""
    _waited = 0
    """Sweeps since then that found this connection waiting for its client."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if 0 < limit <= len(self.connections) + RESERVED_FILES:
            _make_room(cast(set[LimitedConnection], self.connections))
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._header_bytes + len(data) > MAX_HEADER_BYTES:
            self._receive_in_parts(data)
            return
        self._header_bytes += len(data)
        request = self.cycle
        HttpToolsProtocol.data_received(self, data)
        if self.cycle is not request:
            self._header_bytes = 0

    def on_body(self, body: bytes) -> None:
        self._header_bytes -= len(body)
        super().on_body(body)

    def on_response_complete(self) -> None:
        # uvicorn would set a timer for each response. `sweep` closes idle connections instead.
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def sweep(self) -> None:
        """Call it once a second."""
        is_idle = bool(self.cycle and self.cycle.response_complete and not self._header_bytes)
        before, self._swept = self._swept, (self.cycle, is_idle)
        self._waited = self._waited + 1 if before == self._swept and not self._is_busy() else 0
        if is_idle and not self.transport.get_write_buffer_size():
            if self._waited > IDLE_SECONDS:
                self.transport.close()
        elif self._waited > REQUEST_SECONDS:
            self._refuse(408, f"The request did not arrive within {REQUEST_SECONDS} s. Send it again.")
            self.transport.abort()

    def _receive_in_parts(self, data: bytes) -> None:
        """The parser keeps all headers that it is given, so it gets no more than the limit at a time."""
        while data and not self.transport.is_closing():
            if (room := MAX_HEADER_BYTES - self._header_bytes) <= 0:
                self._refuse(431, f"The URL and headers are over {MAX_HEADER_BYTES >> 10} kB. Send fewer.")
            else:
                self.data_received(data[:room])
                data = data[room:]

    def _is_busy(self) -> bool:
        """Whether the application has a whole request, and the client is waiting for it."""
        request = self.cycle
        return bool(
            request and not (request.more_body or request.response_complete or self.flow.write_paused)
        )

    def _refuse(self, status: int, detail: str) -> None:
        request = self.cycle
        # A connection that has asked nothing would take this for the answer to its next request.
        has_asked = self._header_bytes or (request and request.more_body)
        is_answering = request and request.response_started and not request.response_complete
        if has_asked and not is_answering and not self.transport.is_closing():
            response = failure(status, detail, {"Connection": "close"})
            headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], headers, bytes(response.body)))
        self.transport.close()


def _make_room(connections: Collection[LimitedConnection]) -> None:
    """Out of files, no client could connect. Close those that have kept the service waiting longest."""
    waiting = [one for one in connections if not one._is_busy()]
    waiting.sort(key=lambda one: (one._waited, one._header_bytes > 0), reverse=True)
    for connection in waiting[: 1 + len(waiting) // 16]:
        connection.transport.abort()
