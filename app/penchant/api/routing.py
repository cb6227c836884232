"""The route class that every router uses: it checks the key, then the body's size and form, before anything else."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from penchant import limits
from penchant.api.access import Access, require
from penchant.errors import Busy, Invalid, TooLarge, UnsupportedType
from penchant.schemas.fields import check_id
from penchant.schemas.keys import Scope
from penchant.serving.service import Service
from penchant.store.database import Database

PathId = Annotated[str, AfterValidator(check_id)]

SMALL_BODY = limits.WAITING_BYTES // limits.WAITING_REQUESTS  # never refused to make room for large ones
_waiting: set["Call"] = set()  # what this process has taken on and not yet answered


class _IdConvertor(PathConvertor):
    """Paths are decoded before routing, and an id may hold slashes and line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("id", _IdConvertor())


class Call(Request):
    """A request, with the parts of the application that routes use."""

    key_scope: Scope
    size = 0  # of the body, as far as it is held in memory
    _read: bytes | None = None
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

    async def chunks(self, most: int) -> AsyncIterator[bytes]:
        too_large = TooLarge(f"the body is larger than the limit of {most // 2**20} MiB")
        if int(self.headers.get("content-length", 0)) > most:
            raise too_large
        size = 0
        try:
            async for chunk in self.stream():
                size += len(chunk)
                if size > most:
                    raise too_large
                yield chunk
        except ClientDisconnect:
            raise Invalid("the connection closed before the body's end") from None

    async def body(self) -> bytes:
        if self._read is None:
            parts = []
            async for chunk in self.chunks(limits.BODY_BYTES):
                parts.append(chunk)
                self.size += len(chunk)
                if self.size > SMALL_BODY and sum(call.size for call in _waiting) > limits.WAITING_BYTES:
                    raise Busy(f"{limits.WAITING_BYTES // 2**20} MiB of requests are waiting, which is the limit")
            self._read = b"".join(parts)
        return self._read

    async def json(self) -> Any:
        if self._parsed is None and (body := await self.body()):
            if not self.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
                raise UnsupportedType("send the body as JSON, with the header `Content-Type: application/json`")
            try:
                self._parsed = json.loads(body, object_hook=_bounded if len(body) > SMALL_BODY else None)
            except RecursionError:
                raise Invalid("body: the JSON is nested too deeply") from None
            except ValueError as error:
                raise Invalid(f"body: not valid JSON: {error}") from None
        return self._parsed


def _bounded(fields: dict[str, Any]) -> dict[str, Any]:
    """Validation would spend about a kilobyte on the error for each unknown field."""
    if len(fields) > limits.OBJECT_FIELDS:
        raise Invalid(f"body: an object has {len(fields)} fields; the limit is {limits.OBJECT_FIELDS}")
    return fields


def needs(scope: Scope | Literal["nothing"]) -> dict[str, Any]:
    """A route's `openapi_extra`. The route enforces the scope that it documents."""
    return {"x-scope": scope, "security": [] if scope == "nothing" else [{"key": []}]}


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        needed = (self.openapi_extra or {})["x-scope"]

        async def guarded(request: Request) -> Response:
            call = Call(request.scope, request.receive)
            if needed == "nothing":
                return await handle(call)
            if len(_waiting) >= limits.WAITING_REQUESTS:
                raise Busy(f"{limits.WAITING_REQUESTS} requests are waiting already, which is the limit")
            _waiting.add(call)
            try:
                call.key_scope = await call.access.scope_of(call)
                require(call.key_scope, needed)
                if self.body_field:
                    await call.json()
                return await handle(call)
            finally:
                _waiting.remove(call)

        return guarded


def resource(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=Route)
