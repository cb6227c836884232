"""Importing a file from the browser."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Form, Response, UploadFile
from pydantic import ValidationError

from penchant import limits
from penchant.console.rendering import render
from penchant.console.routing import PageRoute, pages
from penchant.errors import Conflict, Invalid, TooLarge
from penchant.http.routing import Call, needs
from penchant.http.uploads import import_upload
from penchant.schemas.fields import name_causes
from penchant.schemas.files import ImportOptions, ImportSummary, Kind


class _UploadRoute(PageRoute):
    body_limit = limits.UPLOAD_BYTES


router = pages(_UploadRoute)


@router.get("/console/import", openapi_extra=needs("admin"))
async def ask_for_file(call: Call) -> Response:
    return render(call, "import")


@router.post("/console/import", openapi_extra=needs("admin"))
async def upload(call: Call, file: UploadFile, kind: Annotated[Kind, Form()]) -> Response:
    """A refusal shows the form again as it was filled in, because another option is usually the cure."""
    typed = await call.form()
    try:
        summary = await _import(call, file, kind, {name: typed.get(name) for name in ImportOptions.model_fields})
    except (Invalid, Conflict, TooLarge) as error:
        return render(call, "import", error.status, error=error, typed=typed)
    return render(call, "import", summary=summary, name=file.filename)


async def _import(call: Call, file: UploadFile, kind: Kind, fields: dict[str, object]) -> ImportSummary:
    try:
        options = ImportOptions.model_validate(fields)
    except ValidationError as error:
        raise Invalid(": ".join(name_causes(error.errors())[0])) from None
    return await import_upload(call, _chunks(file), kind, options)


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(2**20):
        yield chunk
