"""Addresses under /console that are no page."""

from fastapi import Response

from penchant.api.routing import Call, needs
from penchant.console.routing import pages, see
from penchant.errors import NotFound

router = pages()


@router.get("/console{rest:path}", openapi_extra=needs("admin"))
async def elsewhere(call: Call, rest: str) -> Response:
    if rest.strip("/"):
        raise NotFound(f"there is no page {call.url.path}")
    return see("/")
