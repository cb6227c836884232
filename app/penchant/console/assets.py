"""What pages fetch. They link to the stylesheet and the scripts with a digest of those, so browsers may keep them."""

from typing import Literal

from fastapi import Response
from fastapi.responses import FileResponse, JSONResponse

from penchant.console.rendering import STATIC
from penchant.console.routing import pages
from penchant.http.routing import Call, needs

router = pages()
_KEEP = {"Cache-Control": "private, max-age=31536000, immutable"}


@router.get("/console/console.css", openapi_extra=needs("nothing"))
async def stylesheet() -> Response:
    return FileResponse(STATIC / "console.css", headers=_KEEP, media_type="text/css")


@router.get("/console/scripts/{digest}/{name}.js", openapi_extra=needs("admin"))
async def script(digest: str, name: Literal["console", "morph", "shop"]) -> Response:
    """The digest is in the path, so that a script's imports have it too."""
    return FileResponse(STATIC / f"{name}.js", headers=_KEEP, media_type="text/javascript")


@router.get("/console/stamps", openapi_extra=needs("admin"))
async def stamps(call: Call) -> Response:
    return JSONResponse(call.state.stamps)
