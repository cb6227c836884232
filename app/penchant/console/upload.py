"""Importing a file from the browser: first a dry run, and then the import.

The browser keeps the file and sends it each time, so nothing waits on one replica's disk between the two.
"""

import hashlib
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Json

from penchant import limits
from penchant.console import advice
from penchant.console.rendering import render
from penchant.console.routing import PageRoute, pages, typed_fields, validated
from penchant.errors import Conflict, Invalid, TooLarge
from penchant.http.routing import Call, needs
from penchant.http.uploads import import_upload
from penchant.schemas.files import ImportOptions, Kind
from penchant.store import state

_ONLY_FOR = {"scale": "ratings", "widen": "ratings", "context": "ratings", "type": "events"}


class _UploadRoute(PageRoute):
    body_limit = limits.UPLOAD_BYTES


class _Request(BaseModel):
    kind: Kind = "ratings"
    cure: Json[advice.Cure] = {}


router = pages(_UploadRoute)


@router.get("/console/import", openapi_extra=needs("admin"))
def ask_for_file(call: Call, kind: Kind = "ratings") -> Response:
    return render(call, "import", typed={"kind": kind}, stats=call.db.read(state.stats))


@router.post("/console/import", openapi_extra=needs("admin"))
async def upload(call: Call, file: UploadFile, typed: Annotated[dict[str, str], Depends(typed_fields)]) -> Response:
    """It stores only if `checked` is the digest of this very file and these options, as the dry run showed it."""
    typed = _cured(typed, validated(_Request, typed, advice.LABELS).cure)
    kind, status, shown = validated(_Request, typed, advice.LABELS).kind, 200, dict[str, object]()
    try:
        given = {
            name: typed.get(name) for name in advice.LABELS if name != "kind" and _ONLY_FOR.get(name, kind) == kind
        }
        options = validated(ImportOptions, given, advice.LABELS)
        digest = await run_in_threadpool(_digest, file, kind + options.model_dump_json())
        options.dry_run = typed.get("checked") != digest
        summary = await import_upload(call, _chunks(file), kind, options)
        shown = {"summary": summary, "digest": options.dry_run and digest}
        typed = typed if options.dry_run else {"kind": kind}
    except (Invalid, Conflict, TooLarge) as error:
        status, shown = error.status, {"error": str(error)}
    stats = await run_in_threadpool(call.db.read, state.stats)
    return render(call, "import", status, typed=typed, name=file.filename, stats=stats, **shown)


def _cured(typed: dict[str, str], cure: advice.Cure) -> dict[str, str]:
    """Columns that are given by name add to those that already are."""
    if all("=" in fields.get("columns", "") for fields in (typed, cure)):
        cure = cure | {"columns": f"{typed['columns']},{cure['columns']}"}
    return typed | cure


def _digest(file: UploadFile, options: str) -> str:
    content = hashlib.file_digest(file.file, "sha256").digest()  # type: ignore[call-overload]
    file.file.seek(0)
    return hashlib.sha256(content + options.encode()).hexdigest()


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(2**20):
        yield chunk
