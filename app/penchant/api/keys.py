"""/keys"""

from penchant.http.routing import Call, needs, resource
from penchant.schemas.fields import Serial
from penchant.schemas.keys import Key, KeyRequest, Keys, NewKey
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
