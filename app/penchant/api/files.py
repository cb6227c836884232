"""/import and /export. Polars is slow to load, so the routes that need it import it."""

from collections.abc import Generator
from typing import Annotated, Any

from fastapi import Query
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from penchant import limits
from penchant.errors import UnsupportedType
from penchant.http.queries import QueryOf
from penchant.http.routing import Call, needs, resource
from penchant.http.uploads import import_upload
from penchant.schemas.events import Person, PersonalData
from penchant.schemas.files import ExportQuery, Format, ImportOptions, ImportSummary, Kind, RecommendationsExport
from penchant.store import people

router = resource("files")
lists_query = QueryOf(RecommendationsExport)

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "parquet": "application/vnd.apache.parquet"}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}}


def _downloading(csv_example: str) -> dict[str, Any]:
    content = {name: {"example": csv_example} if form == "csv" else {} for form, name in MEDIA_TYPES.items()}
    return {
        "response_class": StreamingResponse,
        "responses": {200: {"content": content}},
    }


@router.post("/import/{kind}", openapi_extra=needs("write") | _UPLOAD)
async def import_file(call: Call, kind: Kind, options: Annotated[ImportOptions, Query()]) -> ImportSummary:
    """Checks the file that is the body, then stores it. Its format is read from its content."""
    if call.headers.get("content-type", "").lower().startswith("multipart/"):
        raise UnsupportedType("send the file itself as the body, as `curl --data-binary @FILE` does, and not in a form")
    call.body_limit = limits.UPLOAD_BYTES
    return await import_upload(call, call.stream(), kind, options)


@router.get(
    "/export/recommendations",
    openapi_extra=needs("admin") | lists_query.openapi,
    **_downloading("user,rank,item,title,score,rating,source,model_version\nada,1,dune,Dune,0.41,4.2,personal,3\n"),
)
def export_recommendations(call: Call) -> StreamingResponse:
    """Every user's list, as `GET /recommend/{user}` gives it."""
    from penchant.files import exporting

    query = lists_query(call)
    return _download(exporting.export_recommendations(call.service, query), "recommendations", query.format)


@router.get("/export/user", openapi_extra=needs("admin"))
def export_user(call: Call, person: Annotated[Person, Query()]) -> PersonalData:
    """Everything that is stored about one person."""
    call.service.recorder.flush()
    return call.db.read(people.personal_data, person.user)


@router.get(
    "/export/{kind}",
    openapi_extra=needs("admin"),
    **_downloading("user,item,rating,timestamp,context\nada,alien,5.0,2027-01-15T09:30:00Z,\n"),
)
def export(call: Call, kind: Kind, query: Annotated[ExportQuery, Query()]) -> StreamingResponse:
    """A file that `/import` reads back without loss. For ratings, the header `X-Rating-Scale` gives the scale."""
    from penchant.files import exporting

    parts, scale = exporting.export(call.db, kind, query.format)
    response = _download(parts, kind, query.format)
    if kind == "ratings":
        response.headers["X-Rating-Scale"] = scale
    return response


def _download(parts: Generator[bytes], name: str, form: Format) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"', "X-Content-Type-Options": "nosniff"}
    ending = BackgroundTask(parts.close)  # at once, if the client leaves early
    return StreamingResponse(parts, headers=headers, media_type=MEDIA_TYPES[form], background=ending)
