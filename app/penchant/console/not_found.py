"""Addresses under /console that are no page."""

from fastapi import Response

from penchant.console.routing import pages, see
from penchant.errors import NotFound
from penchant.http.routing import Call, needs

router = pages()


@router.get("/console{rest:path}", openapi_extra=needs("admin"))
async def not_found(call: Call, rest: str) -> Response:
    if rest.strip("/"):
        raise NotFound(f"there is no page {call.url.path}")
    return see("/")
