"""/ratings"""

from typing import Annotated

from fastapi import Body, Query

from penchant.api import for_tokens
from penchant.http.queries import QueryOf
from penchant.http.routing import Call, needs, resource
from penchant.schemas.fields import Batch, Deleted, Written
from penchant.schemas.ratings import NewRating, Pair, Ratings, RatingsQuery, WriteOptions
from penchant.store import ratings

router = resource("ratings")
write_options = QueryOf(WriteOptions)


@router.post("/ratings", openapi_extra=needs("write", or_token=True) | write_options.openapi)
async def post_ratings(call: Call, posted: Annotated[Batch[NewRating], Body()]) -> Written:
    """Stores one rating or an array of them, all or nothing. The next answer reflects them."""
    restore = write_options(call).restore
    if call.token:
        await for_tokens.check_rows(call, call.token, posted, restore)
    return await call.service.rate(ratings.Batch.of(posted, restore, call.checked_at))


@router.get("/ratings", openapi_extra=needs("write"))
def list_ratings(call: Call, query: Annotated[RatingsQuery, Query()]) -> Ratings:
    """Pages through the ratings of a user, of an item, or of everyone."""
    return call.db.peek(ratings.page, query)


@router.delete("/ratings", openapi_extra=needs("write"))
def delete_rating(call: Call, pair: Annotated[Pair, Query()]) -> Deleted:
    """Deletes a user's rating of an item, in every context."""
    return Deleted(deleted=call.db.write_alone(ratings.remove, pair.user, pair.item))
