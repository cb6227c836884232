"""The route class of every page: it refuses other sites' posts, checks the sign-in, and shows errors as pages."""

import re
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import URL
from starlette.exceptions import HTTPException

from penchant.console import activity
from penchant.console.rendering import COOKIE, render
from penchant.errors import Forbidden, Invalid, PenchantError, Unauthorized
from penchant.http import problems
from penchant.http.access import require
from penchant.http.routing import Call
from penchant.schemas.fields import name_causes
from penchant.store import sign_ins

FORM_BYTES = 2**20
OUR_PAGE = r"^/($|\?|console)"  # never another site's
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
                    call.state.key_digest = await _signed_in_key(call)
                    call.key_scope = await call.access.scope_of(call, call.state.key_digest)
                    require(call.key_scope, needed)
                    call.state.stamps = await run_in_threadpool(call.db.peek, activity.stamps)  # before the page reads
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


async def typed_fields(request: Request) -> dict[str, str]:
    """A posted form, but for its files."""
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


def validated[Model: BaseModel](model: type[Model], given: object, labels: Mapping[str, str]) -> Model:
    """An error names the field by its label on the form."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        path, cause = name_causes(error.errors())[0]
        label = labels.get(re.split(r"[.[]", path)[0], path)
        if error.errors()[0]["type"] == "string_pattern_mismatch":
            cause = "may have up to 64 letters, digits, dots, hyphens and underscores, and no spaces"
        raise Invalid(f"{label}: {cause}" if label else cause) from None


def _refusal(call: Call, problem: problems.Problem) -> Response:
    if problem.status == Unauthorized.status:
        page = call.url if call.method == "GET" else URL(call.headers.get("referer", "/"))
        back = f"{page.path}?{page.query}".removesuffix("?")
        back = back if re.match(OUR_PAGE, back) else "/"
        response = render(call, "sign_in", problem.status, back=back, undone=call.method == "POST")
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
