"""The stylesheet and the script. Pages link to them with a digest of their content, so browsers may keep them."""

from fastapi import Response
from fastapi.responses import FileResponse

from penchant.console.rendering import STATIC
from penchant.console.routing import pages
from penchant.http.routing import needs

router = pages()
_KEEP = {"Cache-Control": "private, max-age=31536000, immutable"}


@router.get("/console/console.css", openapi_extra=needs("nothing"))
async def stylesheet() -> Response:
    return FileResponse(STATIC / "console.css", headers=_KEEP, media_type="text/css")


@router.get("/console/console.js", openapi_extra=needs("admin"))
async def script() -> Response:
    return FileResponse(STATIC / "console.js", headers=_KEEP, media_type="text/javascript")
