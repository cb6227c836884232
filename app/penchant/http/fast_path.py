"""Calls simple endpoints without FastAPI's router and dependency solver, which cost more than a cached list does.

Parameters and answers are validated by the same fields, which FastAPI built from the endpoint's signature. Those fields
are private to FastAPI: only this file uses them, and pyproject.toml bounds its version.
"""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError, ResponseValidationError
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from penchant.http.routing import Call, Handler, Route

_NO_BODY = {"type": "missing", "loc": ("body",), "msg": "Field required"}


class FastPath:
    """It must be the innermost middleware, inside the one that answers errors."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._by_method: dict[str | None, list[tuple[Route, Handler | None]]] = defaultdict(list)
        for route in routes:
            if isinstance(route, Route):
                for method in route.methods or ():
                    self._by_method[method].append((route, partial(_handle, route) if _is_simple(route) else None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route, handle in self._by_method.get(scope.get("method"), ()):
            if found := route.path_regex.match(scope["path"]):
                if handle is None:
                    break
                scope["route"], scope["path_params"] = route, found.groupdict()
                response = await route.guarded(handle, Call(scope, receive))
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)


def _is_simple(route: APIRoute) -> bool:
    """Whether the endpoint is async, and takes only the request, path parameters and one required body."""
    takes = route.dependant
    known = {takes.request_param_name, *(field.name for field in takes.path_params + takes.body_params[:1])}
    return (
        inspect.iscoroutinefunction(route.endpoint)
        and known == set(inspect.signature(route.endpoint).parameters)
        and all(field.field_info.is_required() for field in takes.body_params)
        and not takes.dependencies
    )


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
