"""Calls simple endpoints without FastAPI's dependency solver, which costs more than storing a rating does.

Their parameters and answers are validated by the same fields, which FastAPI built from the endpoint's signature. Those
fields and `route.app` are private to FastAPI: only this file uses them, and pyproject.toml bounds its version.
"""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError, ResponseValidationError
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

Handler = Callable[[Request], Awaitable[Response]]

_NO_BODY = {"type": "missing", "loc": ("body",), "msg": "Field required"}


def install(route: APIRoute, guard: Callable[[Handler, Request], Awaitable[Response]]) -> None:
    """Takes effect if its endpoint is async and takes only the request, path parameters and a body."""
    takes, handle = route.dependant, partial(_handle, route)
    known = {takes.request_param_name, *(field.name for field in takes.path_params + takes.body_params[:1])}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        response = await guard(handle, Request(scope, receive))
        await response(scope, receive, send)

    if (
        inspect.iscoroutinefunction(route.endpoint)
        and known == set(inspect.signature(route.endpoint).parameters)
        and all(field.field_info.is_required() for field in takes.body_params)
        and not takes.dependencies
    ):
        route.app = app


async def _handle(route: APIRoute, request: Request) -> Response:
    takes, body = route.dependant, None
    arguments: dict[str, Any] = {str(takes.request_param_name): request}
    causes: list[dict[str, Any]] = []
    for field in takes.path_params:
        arguments[field.name], found = field.validate(request.path_params[field.name], loc=("path", field.name))
        causes += found
    for field in takes.body_params:
        if (body := await request.json()) is None and not await request.body():
            raise RequestValidationError([*causes, _NO_BODY])
        arguments[field.name], found = field.validate(body, loc=("body",))
        causes += found
    if causes:
        raise RequestValidationError(causes, body=body)
    answer = await route.endpoint(**arguments)
    return answer if isinstance(answer, Response) else _serialised(route, answer)


def _serialised(route: APIRoute, answer: object) -> Response:
    assert route.response_field
    checked, causes = route.response_field.validate(answer, loc=("response",))
    if causes:
        raise ResponseValidationError(causes)
    return Response(route.response_field.serialize_json(checked), route.status_code or 200, None, "application/json")
