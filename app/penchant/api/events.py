"""/events"""

from typing import Annotated

from fastapi import Body, Query

from penchant.api import for_tokens
from penchant.api.ratings import write_options
from penchant.http.routing import Call, needs, resource
from penchant.schemas.events import Events, EventsQuery, EventsRemoval, NewEvent
from penchant.schemas.fields import Batch, Deleted, Written
from penchant.store import events

router = resource("events")


@router.post("/events", openapi_extra=needs("write", or_token=True) | write_options.openapi)
async def post_events(call: Call, posted: Annotated[Batch[NewEvent], Body()]) -> Written:
    """Stores one event or an array of them, all or nothing. The user's next list reflects them."""
    restore = write_options(call).restore
    if call.token:
        await for_tokens.check_rows(call, call.token, posted, restore)
    return await call.service.record(events.Batch.of(posted, restore, call.checked_at))


@router.get("/events", openapi_extra=needs("write"))
def list_events(call: Call, query: Annotated[EventsQuery, Query()]) -> Events:
    """Pages through events, of one user, item or type if those are given."""
    return call.db.read(events.page, query)


@router.delete("/events", openapi_extra=needs("write"))
def delete_events(call: Call, which: Annotated[EventsRemoval, Query()]) -> Deleted:
    """Deletes a user's events: all of them, or those of one item or type."""
    return Deleted(deleted=call.db.write_alone(events.remove, which))
