"""One HTTP connection: uvicorn's, with limits on headers and on stalling, and with offers to upgrade ignored.

It uses parts that are private to uvicorn, so pyproject.toml bounds its version. The public way to limit headers is the
h11 parser, which serves half as many requests.
"""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from penchant import limits
from penchant.http import problems

LINGER_SECONDS = 1


class Connection(HttpToolsProtocol):
    url = b""
    _head_bytes: int | None = None  # None except while a request's line and headers arrive
    _in_request = True  # whether the client owes bytes: of its first request, or the rest of one
    _received = _unsent = 0  # since the last look at the client's pace, and at that look
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unwatch()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._head_bytes, self._in_request = 0, True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._in_request = False
            self._unwatch()
            super().on_message_complete()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._received += (size := len(data))
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    return self._refuse(405, "this is not a proxy")
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                if len(self.url) > limits.URL_BYTES:
                    return self._refuse(414, f"the URL is longer than the limit of {limits.URL_BYTES} bytes")
                return self._refuse(400, "the request is not valid HTTP/1.1")
        if self._head_bytes is not None:  # the parser has no limit, and headers are read before any key is checked
            self._head_bytes += size
            if self._head_bytes > limits.HEADER_BYTES:
                self._refuse(431, f"the headers are larger than the limit of {limits.HEADER_BYTES // 2**20} MiB")
        return self._watch() if self._in_request or self.flow.write_paused else None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unsent = 0
        self._watch()

    def shutdown(self) -> None:
        """A connection that looks idle may have a request on its way, so it stays open for one more.

        It first serves on for as long, until the other processes have closed the port too. A client that reconnected
        sooner could be accepted by the kernel and then reset, with its request unread.
        """
        self.loop.call_later(LINGER_SECONDS, self.retire, LINGER_SECONDS)
        self.loop.call_later(2 * LINGER_SECONDS, super().shutdown)

    def _head_without_upgrade(self) -> bytes:
        """The parser skips the body of a request that offers another protocol, so it is given the request again."""
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join(
            [line, *(b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"), b"\r\n"]
        )

    def _watch(self) -> None:
        if self._timer is None:
            self._received, self._timer = 0, self.loop.call_later(limits.STALL_SECONDS, self._check_pace)

    def _unwatch(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check_pace(self) -> None:
        """Drops a client that has since read nothing of its answer, or sent too little of its request."""
        self._timer, unsent = None, self.transport.get_write_buffer_size()
        held_back = self.flow.read_paused or (
            self.cycle and self.cycle.waiting_for_100_continue and not self.cycle.response_started
        )
        if self.flow.write_paused and unsent == self._unsent:
            self.transport.abort()
        elif self._in_request and not held_back and self._received < limits.SLOWEST_BYTES * limits.STALL_SECONDS:
            if self._head_bytes is None and (self.cycle is None or self.cycle.response_started):
                self.transport.close()  # no request is waiting for an answer
            else:
                self._refuse(408, f"the request stalled for {limits.STALL_SECONDS} seconds, which is the limit")
        elif self._in_request or self.flow.write_paused:
            self._unsent = unsent
            self._watch()

    def _refuse(self, status: int, detail: str) -> None:
        """In the form of every other error, although the application does not answer this request."""
        body = problems.problem(status, detail).model_dump_json()
        head = f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + (head + body).encode())
        self.transport.close()
