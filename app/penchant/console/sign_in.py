"""Trading an admin key for a cookie."""

from typing import Annotated

from fastapi import Form, Query, Response
from fastapi.concurrency import run_in_threadpool

from penchant.console.rendering import COOKIE, render, url
from penchant.console.routing import OUR_PAGE, pages, see
from penchant.errors import Forbidden, Unauthorized
from penchant.http.access import require
from penchant.http.routing import Call, needs
from penchant.store import keys, sign_ins

router = pages()

Back = Annotated[str, Query(pattern=OUR_PAGE)]


@router.get("/console/sign-in", openapi_extra=needs("nothing"))
async def ask_for_key(call: Call, back: Back = "/") -> Response:
    return render(call, "sign_in", back=back)


@router.post("/console/sign-in", openapi_extra=needs("nothing"))
async def sign_in(call: Call, key: Annotated[str, Form()] = "", back: Back = "/") -> Response:
    digest = keys.digest(key.strip())
    try:
        require(await call.access.scope_of(call, digest), "admin")
    except (Unauthorized, Forbidden) as error:
        return render(call, "sign_in", error.status, back=back, error=error)
    token = await run_in_threadpool(call.db.write, sign_ins.begin, digest)
    secure = call.headers.get("origin", "").startswith("https:")  # a proxy's TLS shows only here
    response = see(back)
    response.set_cookie(COOKIE, token, sign_ins.SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/console/sign-out", openapi_extra=needs("admin"))
def sign_out(call: Call) -> Response:
    call.db.write(sign_ins.end, call.cookies.get(COOKIE, ""))
    response = see(url("sign-in"))
    response.delete_cookie(COOKIE)
    return response
