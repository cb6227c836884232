"""Every error as an RFC 9457 problem."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import Match

from penchant.errors import PenchantError
from penchant.schemas.fields import name_causes

MEDIA_TYPE = "application/problem+json"
MOST_CAUSES = 20
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}


class Cause(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Cause] = Field([], exclude_if=lambda causes: not causes)


def problem(status: int, detail: str, causes: list[Cause] | None = None) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=causes or [])


def describe(request: Request, error: Exception) -> Problem:
    """What the caller may be told. An error on our side is also left on the request, for the log."""
    if isinstance(error, RequestValidationError):
        found = error.errors()[:MOST_CAUSES]
        # A location starts with "body", "query" or "path". A lone object is checked as a list of one.
        skipped = 2 if isinstance(error.body, dict) and found[0]["loc"][:2] == ("body", 0) else 1
        named = name_causes(cause | {"loc": cause["loc"][skipped:] or cause["loc"][:1]} for cause in found)
        causes = [Cause(field=field, message=message) for field, message in named]
        return problem(422, "; ".join(f"{field}: {message}" for field, message in named[:3]), causes)
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail)
    if isinstance(error, PenchantError):
        told = problem(error.status, str(error))
    else:
        told = problem(500, "an unexpected error; the server's log has the details")
    if told.status >= 500:
        request.scope["error"] = error
    return told


async def respond(request: Request, error: Exception) -> Response:
    told = describe(request, error)
    headers = error.headers if isinstance(error, HTTPException) else HEADERS.get(told.status)
    if told.status == HTTPStatus.METHOD_NOT_ALLOWED:  # Starlette names only the methods of the first route that matches
        routes = [route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE]
        headers = {"Allow": ", ".join(sorted({method for route in routes for method in route.methods}))}
    return Response(told.model_dump_json(), told.status, headers, MEDIA_TYPE)
