"""What concerns all of one person's rows: merging a visitor into a user, and their export."""

from collections.abc import Callable, Iterator

from sqlalchemy import Connection

from penchant import limits
from penchant.errors import Invalid, NotFound
from penchant.schemas.catalogue import NewUser
from penchant.schemas.events import Events, EventsQuery, Moved, NewEvent, PersonalData
from penchant.schemas.ratings import NewRating, Ratings, RatingsQuery
from penchant.store import deletions, edits, events, participants, ratings, shown, users


def merge(conn: Connection, visitor: str, into: str) -> Moved:
    """The newer rating wins, and the user's own features do. For `write_alone`."""
    if visitor == into:
        raise Invalid("`from` and `into` are the same user")
    shown.merge(conn, visitor, into)
    if visitor not in (found := users.lock(conn, [visitor, into])):
        if into in found:  # the visitor's first rows may still be on their way
            deletions.record_merge(conn, visitor, None, found[into])
        return Moved()
    guest = users.get(conn, visitor)
    own = users.get(conn, into).features if into in found else {}
    users.write(conn, [NewUser(user=into, features=edits.merge_features(guest.features, own))])
    for rated in _pages(conn, ratings.page, RatingsQuery(user=visitor)):
        given = [NewRating.model_validate(dict(row, user=into)) for row in rated.ratings]
        ratings.store(conn, [ratings.Batch.of(given)], {(into, row.item) for row in given})
    for done in _pages(conn, events.page, EventsQuery(user=visitor)):
        moved = [NewEvent.model_validate(dict(row, user=into)) for row in done.events]
        events.store(conn, [events.Batch.of(moved)], {(into, row.item) for row in moved})
    users.drop(conn, found[visitor])
    deletions.record_merge(conn, visitor, found[visitor], users.lock(conn, [into])[into])
    return Moved(ratings=guest.ratings, events=guest.events)


def personal_data(conn: Connection, user: str) -> PersonalData:
    lists, arms = shown.of_user(conn, user), participants.arms_of(conn, user)
    try:
        features = users.get(conn, user).features
    except NotFound:
        if not (lists or arms):
            raise
        features = {}
    return PersonalData(
        user=user,
        features=features,
        lists=lists,
        arms=arms,
        ratings=[row for page in _pages(conn, ratings.page, RatingsQuery(user=user)) for row in page.ratings],
        events=[row for page in _pages(conn, events.page, EventsQuery(user=user)) for row in page.events],
    )


def _pages[Query: (RatingsQuery, EventsQuery), Answer: (Ratings, Events)](
    conn: Connection, fetch: Callable[[Connection, Query], Answer], query: Query
) -> Iterator[Answer]:
    cursor: str | None = ""
    while cursor is not None:
        yield (page := fetch(conn, query.model_copy(update={"limit": limits.PAGE, "cursor": cursor})))
        cursor = page.next_cursor
