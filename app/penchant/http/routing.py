"""The route class that every router uses: it checks the key, then the body's size and form, before anything else."""

import gzip
import io
import json
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from operator import itemgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator
from starlette.convertors import PathConvertor, register_url_convertor

from penchant import clock, limits
from penchant.errors import Busy, Forbidden, Invalid, TooLarge, UnsupportedType
from penchant.http.access import Access, bearer, header, require
from penchant.http.tokens import Token
from penchant.schemas.fields import check_id
from penchant.schemas.keys import Scope
from penchant.serving.service import Service
from penchant.store.database import Database

Handler = Callable[[Request], Awaitable[Response]]
PathId = Annotated[str, AfterValidator(check_id)]

SMALL_BODY = limits.WAITING_BYTES // limits.WAITING_REQUESTS  # a body this small is taken even when memory is short
_waiting: set[Call] = set()  # what this process has taken on and not yet answered
_receiving: set[Call] = set()  # of those, the ones that wait for their client, and so take nobody's place


class _IdConvertor(PathConvertor):
    """Paths are decoded before routing, and an id may hold slashes and line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("id", _IdConvertor())


class Call(Request):
    """A request, with the parts of the application that routes use."""

    key_scope: Scope
    token: Token | None = None
    checked_at: int | None = None  # when its user was last seen to exist. A later deletion covers rows of that time
    body_limit = limits.BODY_BYTES
    held = 0  # bytes of the body that are in memory
    _parsed: Any = None

    @property
    def service(self) -> Service:
        service: Service = self.scope["state"]["service"]
        return service

    @property
    def db(self) -> Database:
        return self.service.db

    @property
    def access(self) -> Access:
        access: Access = self.scope["state"]["access"]
        return access

    async def stream(self) -> AsyncGenerator[bytes]:
        """Every way of reading a body goes through here. Starlette's own limit would answer in plain text."""
        self._check_size(int(header(self, b"content-length") or 0))
        size, more = 0, True
        while more:
            if self in _waiting:
                _receiving.add(self)
            message = await self.receive()
            _receiving.discard(self)
            if message["type"] == "http.disconnect":
                raise Invalid("the connection closed before the body's end")
            chunk, more = message.get("body", b""), message.get("more_body", False)
            self._check_size(size := size + len(chunk))
            if self.body_limit == limits.BODY_BYTES:  # an upload goes to disk, and is not counted
                self._hold(size)
            yield chunk
        yield b""  # by which Starlette's form parsers know the end

    async def json(self) -> Any:
        if self._parsed is None and (body := await self.body()):
            if not header(self, b"content-type").partition(";")[0].strip().lower().endswith(("/json", "+json")):
                raise UnsupportedType("send the body as JSON, with the header `Content-Type: application/json`")
            if encoding := header(self, b"content-encoding"):
                body = self._unpacked(body, encoding.strip().lower())
            try:
                self._parsed = json.loads(body, object_hook=_bounded if len(body) > SMALL_BODY else None)
            except RecursionError:
                raise Invalid("body: the JSON is nested too deeply") from None
            except UnicodeError:
                raise Invalid(
                    "body: not UTF-8 text; if it is compressed, say so with `Content-Encoding: gzip`"
                ) from None
            except ValueError as error:
                raise Invalid(f"body: not valid JSON: {error}") from None
        return self._parsed

    def _unpacked(self, body: bytes, encoding: str) -> bytes:
        if encoding == "identity":
            return body
        if encoding not in ("gzip", "x-gzip"):
            raise UnsupportedType("send the body plain, or with `Content-Encoding: gzip`")
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(self.body_limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Invalid(f"body: not valid gzip: {error}") from None
        self._check_size(len(body))
        self._hold(len(body))
        return body

    def _hold(self, size: int) -> None:
        self.held = size
        if size > SMALL_BODY and sum(call.held for call in _waiting) > limits.WAITING_BYTES:
            raise Busy(f"{limits.WAITING_BYTES // 2**20} MiB of requests are waiting, which is the limit")

    def _check_size(self, size: int) -> None:
        if size > self.body_limit:
            limit = f"{self.body_limit // 2**10} KiB for a token" if self.token else f"{self.body_limit // 2**20} MiB"
            raise TooLarge(f"the body is larger than the limit of {limit}")


def _bounded(fields: dict[str, Any]) -> dict[str, Any]:
    """Validation would spend about a kilobyte on the error for each unknown field."""
    if len(fields) > limits.OBJECT_FIELDS:
        raise Invalid(f"body: an object has {len(fields)} fields; the limit is {limits.OBJECT_FIELDS}")
    return fields


def needs(scope: Scope | Literal["nothing"], *, or_token: bool = False) -> dict[str, Any]:
    """A route's `openapi_extra`. The route enforces the scope that it documents. `api/for_tokens.py` limits a token."""
    return {"x-scope": scope, "x-token": or_token, "security": [] if scope == "nothing" else [{"key": []}]}


class Route(APIRoute):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._needed, self._takes_token = itemgetter("x-scope", "x-token")(self.openapi_extra or {})
        takes_query = self.dependant.query_params or "parameters" in (self.openapi_extra or {})
        self._body_only = self.body_field is not None and not takes_query

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            return await self.guarded(handle, Call(request.scope, request.receive))

        return handler

    async def guarded(self, handle: Handler, call: Call) -> Response:
        if self._needed == "nothing":
            return await handle(call)
        if len(_waiting) - len(_receiving) >= limits.WAITING_REQUESTS:
            raise Busy(f"{limits.WAITING_REQUESTS} requests are waiting already, which is the limit")
        _waiting.add(call)
        try:
            if call.access.is_token(sent := bearer(call)):
                call.token, call.key_scope = await call.access.verify(sent), "read"
                call.body_limit = limits.TOKEN_BODY_BYTES
                if not self._takes_token:
                    raise Forbidden("a token can only ask for its user's lists, and post their events and ratings")
            else:
                call.key_scope = await call.access.scope_of(call)
                require(call.key_scope, self._needed)
            if self._body_only and call.scope["query_string"]:  # or an option put there would silently do nothing
                raise Invalid("query: this route takes its options in the JSON body, and none in the URL")
            if self.body_field:
                await call.json()
            if call.token:
                call.checked_at = clock.now()
                await call.access.require_user(call.token)
            return await handle(call)
        finally:
            _waiting.remove(call)
            _receiving.discard(call)


def resource(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=Route)
