"""The route class of every page: it refuses other sites' posts, checks the sign-in, and shows errors as pages."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from penchant.console.rendering import COOKIE, render
from penchant.errors import Forbidden, PenchantError, Unauthorized
from penchant.http import problems
from penchant.http.access import require
from penchant.http.routing import Call
from penchant.store import sign_ins

FORM_BYTES = 2**20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:;"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with `no-referrer`, browsers would post with `Origin: null`
    "Cache-Control": "no-store",
}


class PageRoute(APIRoute):
    body_limit = FORM_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        needed = (self.openapi_extra or {})["x-scope"]

        async def guarded(request: Request) -> Response:
            call = Call(request.scope, request.receive)
            call.body_limit = self.body_limit
            try:
                if call.method == "POST" and _is_cross_site(call):
                    raise Forbidden("the form was sent from another site's page")
                if needed != "nothing":
                    call.key_scope = await call.access.scope_of(call, await _signed_in_key(call))
                    require(call.key_scope, needed)
                async with call.form():  # read here, as FastAPI would turn any refusal into a 400
                    response = await handle(call)
            except (PenchantError, RequestValidationError, HTTPException) as error:
                response = _refusal(call, problems.describe(call, error))
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded


def pages(route_class: type[PageRoute] = PageRoute) -> APIRouter:
    return APIRouter(route_class=route_class, include_in_schema=False)


def see(url: str) -> Response:
    return RedirectResponse(url, 303)


def _refusal(call: Call, problem: problems.Problem) -> Response:
    if problem.status == Unauthorized.status:
        back = f"{call.url.path}?{call.url.query}".removesuffix("?") if call.method == "GET" else "/"
        response = render(call, "sign_in", problem.status, back=back)
    else:
        response = render(call, "error", problem.status, problem=problem)
    response.headers.update(problems.HEADERS.get(problem.status, {}))
    return response


async def _signed_in_key(call: Call) -> str | None:
    token = call.cookies.get(COOKIE)
    return await run_in_threadpool(call.db.peek, sign_ins.key_digest, token) if token else None


def _is_cross_site(call: Call) -> bool:
    """Browsers send Sec-Fetch-Site to HTTPS and loopback addresses, and Origin with every post."""
    if site := call.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = call.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != call.headers.get("host")
