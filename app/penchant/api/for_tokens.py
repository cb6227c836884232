"""What a token may ask of the routes that take one. Whoever holds it is a stranger."""

from collections.abc import Sequence

from fastapi.concurrency import run_in_threadpool

from penchant import limits
from penchant.errors import Forbidden, Invalid
from penchant.http.routing import Call
from penchant.http.tokens import Token
from penchant.schemas.events import USUAL_TYPES, NewEvent
from penchant.schemas.ratings import NewRating
from penchant.schemas.serving import ListOptions, ModelChoice
from penchant.store import bulk


def check_lists(
    call: Call, token: Token, users: Sequence[str], choice: ModelChoice, lists: Sequence[ListOptions]
) -> None:
    _check_users(token, users)
    if choice.version or choice.algorithm:
        raise Forbidden("a token cannot choose a `version` or an `algorithm`")
    if any(options.offset + options.n > limits.TOKEN_DEPTH for options in lists):
        raise Invalid(f"with a token, `offset` and `n` may add up to {limits.TOKEN_DEPTH}; `cursor` goes further")
    call.access.rate_limit.charge(token.user, len(lists) - 1)


async def check_rows(call: Call, token: Token, rows: Sequence[NewEvent] | Sequence[NewRating], restore: bool) -> None:
    _check_users(token, [row.user for row in rows])
    if len(rows) > limits.TOKEN_BURST:
        raise Invalid(f"body: has {len(rows)} rows; the limit for a token is {limits.TOKEN_BURST}")
    events = [row for row in rows if isinstance(row, NewEvent)]
    given = {"timestamp": any(row.timestamp for row in rows), "value": any(row.value is not None for row in events)}
    for field, is_set in (*given.items(), ("restore", restore)):
        if is_set:
            raise Forbidden(f"a token cannot set `{field}`")
    call.access.rate_limit.charge(token.user, max(len(rows) - 1, 0))
    # Types stay taken, and there can be only so many.
    if unknown := await call.service.unknown_types({row.type for row in events} - USUAL_TYPES):
        raise Forbidden(f"a token cannot be the first to use the type {min(unknown)!r}; post one such event with a key")
    hidden = await run_in_threadpool(call.db.peek, bulk.stored, "items", "hidden", {row.item for row in rows})
    for row in rows:
        if hidden.get(row.item, True):
            raise Forbidden(f"there is no item {row.item!r}, and a token cannot create one")


def _check_users(token: Token, users: Sequence[str]) -> None:
    if any(user != token.user for user in users):
        raise Forbidden(f"this token is only for the user {token.user!r}")
