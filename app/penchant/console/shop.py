"""The demo's shop. Like a site's own server, this only hands the page a token. The page does the rest by the API."""

import secrets

from fastapi import Response

from penchant import clock
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see
from penchant.errors import NotFound
from penchant.http.access import bearer
from penchant.http.routing import Call, needs
from penchant.http.tokens import Token
from penchant.schemas.fields import Name
from penchant.store import keys, sign_ins

router = pages()


@router.get("/console/shop", openapi_extra=needs("admin"))
async def shop(call: Call, visitor: Name | None = None) -> Response:
    if not call.service.settings.demo_shop:
        raise NotFound("the shop is part of the demo: run `penchant serve --demo`")
    if not visitor:
        return see(url("shop", visitor=f"visitor-{secrets.token_hex(3)}"))
    token = Token(visitor, now := clock.now(), now + sign_ins.SECONDS * clock.SECOND)
    signed = await call.access.issue(token, call.state.key_digest or keys.digest(bearer(call)))
    return render(call, "shop", visitor=visitor, token=signed)
