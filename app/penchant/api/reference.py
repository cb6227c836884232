"""/docs: Swagger UI, from this server's own files, so that it needs no internet."""

from importlib.resources import files

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

from penchant.http.routing import needs

router = APIRouter(include_in_schema=False)


@router.get("/docs", openapi_extra=needs("nothing"))
async def reference() -> Response:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="Penchant API",
        swagger_js_url="/docs/swagger-ui-bundle.js",
        swagger_css_url="/docs/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/docs/swagger-ui-bundle.js", openapi_extra=needs("nothing"))
async def script() -> Response:
    return FileResponse(str(files("fastapi_swagger.resources") / "swagger-ui-bundle.js"))


@router.get("/docs/swagger-ui.css", openapi_extra=needs("nothing"))
async def stylesheet() -> Response:
    return FileResponse(str(files("fastapi_swagger.resources") / "swagger-ui.css"))
