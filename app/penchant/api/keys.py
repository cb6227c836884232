"""/keys and /tokens"""

from penchant import clock
from penchant.http.access import bearer
from penchant.http.routing import Call, needs, resource
from penchant.http.tokens import Token
from penchant.schemas.fields import Serial
from penchant.schemas.keys import Key, KeyRequest, Keys, NewKey, NewToken, TokenRequest
from penchant.store import keys

router = resource("keys")


@router.post("/keys", openapi_extra=needs("admin"))
def create_key(call: Call, request: KeyRequest) -> NewKey:
    """Creates a key, which is shown this once. From the first key on, every request needs one."""
    return keys.create(call.db, request)


@router.get("/keys", openapi_extra=needs("admin"))
def list_keys(call: Call) -> Keys:
    """The keys, without their secrets."""
    return Keys(keys=call.db.peek(keys.every))


@router.delete("/keys/{id}", openapi_extra=needs("admin"))
def revoke_key(call: Call, id: Serial) -> Key:
    """Revokes a key. Once this has answered, no process accepts it."""
    return keys.revoke(call.db, id)


@router.post("/tokens", openapi_extra=needs("write"))
async def create_token(call: Call, request: TokenRequest) -> NewToken:
    """Makes a token for one user's browser. It ends with its time, with this key, or with its user."""
    token = Token(request.user, now := clock.now(), now + request.seconds * clock.SECOND)
    signed = await call.access.issue(token, keys.digest(bearer(call)))
    return NewToken(token=signed, user=token.user, expires_at=token.expires_at)
