"""What concerns all of one person's rows: merging a visitor into a user, and their export."""

from collections.abc import Iterator

from sqlalchemy import Connection

from penchant import limits
from penchant.errors import Invalid
from penchant.schemas.catalogue import NewUser
from penchant.schemas.events import Event, EventsQuery, Moved, NewEvent, PersonalData
from penchant.schemas.ratings import NewRating, Rating, RatingsQuery
from penchant.store import deletions, edits, events, ratings, users


def merge(conn: Connection, visitor: str, into: str) -> Moved:
    """The newer rating wins, and the user's own features do. For `write_alone`."""
    if visitor == into:
        raise Invalid("`from` and `into` are the same user")
    if visitor not in (found := users.lock(conn, [visitor, into])):
        if into in found:  # the visitor's first rows may still be on their way
            deletions.record_merge(conn, visitor, None, found[into])
        return Moved()
    guest = users.get(conn, visitor)
    own = users.get(conn, into).features if into in found else {}
    users.write(conn, [NewUser(user=into, features=edits.merge_features(guest.features, own))])
    for rated in _ratings(conn, visitor):
        ratings.store(conn, [ratings.Batch.of([NewRating.model_validate(dict(row, user=into)) for row in rated])])
    for done in _events(conn, visitor):
        events.store(conn, [events.Batch.of([NewEvent.model_validate(dict(row, user=into)) for row in done])])
    users.drop(conn, found[visitor])
    deletions.record_merge(conn, visitor, found[visitor], users.lock(conn, [into])[into])
    return Moved(ratings=guest.ratings, events=guest.events)


def personal_data(conn: Connection, user: str) -> PersonalData:
    return PersonalData(
        user=user,
        features=users.get(conn, user).features,
        ratings=[row for page in _ratings(conn, user) for row in page],
        events=[row for page in _events(conn, user) for row in page],
    )


def _ratings(conn: Connection, user: str) -> Iterator[list[Rating]]:
    cursor: str | None = ""
    while cursor is not None:
        page = ratings.page(conn, RatingsQuery(user=user, limit=limits.PAGE, cursor=cursor))
        yield page.ratings
        cursor = page.next_cursor


def _events(conn: Connection, user: str) -> Iterator[list[Event]]:
    cursor: str | None = ""
    while cursor is not None:
        page = events.page(conn, EventsQuery(user=user, limit=limits.PAGE, cursor=cursor))
        yield page.events
        cursor = page.next_cursor
