"""Gives every request an id, answers its error, times it, and logs it if it is worth a line. It has to be quick."""

import itertools
import logging
import re
import secrets
from collections import Counter
from collections.abc import Awaitable
from functools import cache
from http import HTTPMethod
from time import perf_counter

from prometheus_client import Histogram
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from penchant import logs, metrics
from penchant.http import problems

log = logging.getLogger("penchant.requests")

SLOW_SECONDS = 1
LINES_PER_SECOND = 20  # so that an outage under load does not fill the disk as well
_FIT_ID = re.compile(rb"[\w.:=-]{1,128}")
_METHODS = frozenset(map(str, HTTPMethod))


@cache
def _timer(method: str, route: str, status: int) -> Histogram:
    return metrics.REQUESTS.labels(method, route, status)


class RequestMiddleware:
    """Routes are named by their pattern, so that no user's or item's id reaches a label or the log."""

    def __init__(self, app: ASGIApp, log_all: bool) -> None:
        self._app, self._log_all = app, log_all
        self._prefix, self._numbers = secrets.token_hex(6).encode(), itertools.count()
        self._second, self._lines, self._left_out = 0, Counter[int](), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, identity, status = perf_counter(), self._identify(scope), 0
        logs.request_id.set(identity.decode())

        def stamped(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identity)]
            return send(message)

        try:
            await self._app(scope, receive, stamped)
        except Exception as error:
            if status:  # an answer that has begun is left unfinished, and the server breaks the connection
                status, scope["error"] = 500, error
            else:
                response = await problems.respond(Request(scope), error)
                await response(scope, receive, stamped)
        seconds = perf_counter() - started
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path_format", "other")
        _timer(method, route, status).observe(seconds)
        if self._log_all or ((status >= 400 or seconds > SLOW_SECONDS) and self._has_room(status)):
            self._log(method, route, status, seconds, scope.get("error"))
        return None

    def _identify(self, scope: Scope) -> bytes:
        for name, value in scope["headers"]:
            if name == b"x-request-id" and _FIT_ID.fullmatch(value):
                return bytes(value)
        return b"%b-%x" % (self._prefix, next(self._numbers))

    def _has_room(self, status: int) -> bool:
        """Each status has its own allowance, so that a flood of refusals cannot hide a fault."""
        if (second := int(perf_counter())) != self._second:
            self._second, self._lines = second, Counter()
        self._lines[status] += 1
        self._left_out += self._lines[status] > LINES_PER_SECOND
        return self._lines[status] <= LINES_PER_SECOND

    def _log(self, method: str, route: str, status: int, seconds: float, error: Exception | None) -> None:
        fields = {
            "method": method,
            "route": route,
            "status": status,
            "milliseconds": round(seconds * 1000, 2),
            "cause": logs.in_full(error)
            if error and status == 503
            else None,  # other errors' text may quote the request
            "lines_left_out": self._left_out or None,
        }
        self._left_out = 0
        level = logging.ERROR if status >= 500 else logging.INFO
        log.log(level, "request", extra={"fields": fields}, exc_info=error if status == 500 else None)
