"""Writing, listing and deleting ratings."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

from sqlalchemy import BigInteger, Connection, and_, bindparam, delete, literal, select, update

from penchant import clock
from penchant.errors import Invalid
from penchant.schemas.fields import Written
from penchant.schemas.ratings import NewRating, Rating, Ratings, RatingsQuery
from penchant.store import arrivals, deletions, feed, items, paging, state, tables, users
from penchant.store.merging import Arrivals, Key, Merged, Value, merge
from penchant.store.sql import PAIR_SPAN, Prepared, insert_columns, listed
from penchant.store.state import Totals
from penchant.store.tables import ratings
from penchant_models.rating_keys import context_key, parse_context

_pairs, _span = listed("pairs", int), literal(PAIR_SPAN, BigInteger)
_OF_PAIR = and_(ratings.c.user_key == _pairs.c.value.op("/")(_span), ratings.c.item_key == _pairs.c.value % _span)
_STORED = Prepared(select(*ratings.primary_key, *ratings.c["value", "rated_at"]).join_from(_pairs, ratings, _OF_PAIR))
_UPDATE = Prepared(
    update(ratings)
    .where(*(column == bindparam(f"its_{column.name}") for column in ratings.primary_key))
    .values(value=bindparam("rating"), rated_at=bindparam("time"))
)


class Batch(NamedTuple):
    """The ratings of one request, or of one part of a file, as columns."""

    users: Sequence[str]
    items: Sequence[str]
    contexts: Sequence[str]  # as `context_key` spells them
    values: Sequence[float]
    times: Sequence[int | None]
    arrived: int  # the time of the rows that have none, or a later one
    restore: bool = False  # whether to undo the deletions that stand in their way

    @classmethod
    def of(cls, posted: Sequence[NewRating], restore: bool = False, now: int | None = None) -> Self:
        return cls(
            [row.user for row in posted],
            [row.item for row in posted],
            [context_key(row.context or {}) for row in posted],
            [row.rating for row in posted],
            [clock.to_micros(row.timestamp) if row.timestamp else None for row in posted],
            now or clock.now(),
            restore,
        )

    def dates(self) -> list[int]:
        return [self.arrived if time is None else time for time in self.times]


def write(conn: Connection, batches: Sequence[Batch]) -> list[Written | Invalid]:
    """Stores the batches in order. One that is off the scale gets its error, and leaves the others alone."""
    now = state.read(conn)
    refusals = [_refusal(batch, now) for batch in batches]
    sent = [batch for batch, refusal in zip(batches, refusals, strict=True) if not refusal]
    kept = [_not_deleted(conn, _not_ahead(conn, batch), now.deleted_at) for batch in sent]
    redone = (deletions.redone(conn, now.deleted_at, one.users, one.items, partial(_parts, one)) for one in kept)
    written = store(conn, kept, set().union(*redone))
    for counts, whole, rest in zip(written, sent, kept, strict=True):
        if rest is not whole:
            counts.still_deleted = len(whole.users) - len(rest.users)
    each = iter(written)
    return [refusal or next(each) for refusal in refusals]


def _not_ahead(conn: Connection, batch: Batch) -> Batch:
    times = arrivals.not_ahead(conn, batch.times, batch.arrived, batch.users, batch.items, batch.contexts)
    return batch if times is batch.times else batch._replace(times=times)


def _not_deleted(conn: Connection, batch: Batch, last_deletion: int | None) -> Batch:
    if last_deletion is None or min(dates := batch.dates(), default=last_deletion + 1) > last_deletion:
        return batch
    kept = deletions.owners(conn, batch.users, batch.items, dates, batch.restore, partial(_parts, batch))
    return Batch._make([list(kept.values()), *([column[row] for row in kept] for column in batch[1:5]), *batch[5:]])


def _parts(batch: Batch, row: int) -> list[str]:
    return [batch.items[row]]


def _refusal(batch: Batch, now: state.State) -> Invalid | None:
    try:
        for value in (min(batch.values), max(batch.values)) if batch.values else ():
            now.check_rating(value, f"[{batch.values.index(value)}].rating" if len(batch.values) > 1 else "rating")
    except Invalid as refusal:
        return refusal
    return None


def store(conn: Connection, batches: Sequence[Batch], uncounted: deletions.Pairs) -> list[Written]:
    """`write`, for rows that need no checks. The `uncounted` have had their say in trends."""
    item_keys, new_items = items.ensure(conn, dict.fromkeys(chain.from_iterable(batch.items for batch in batches)))
    known, user_keys = users.ensure(conn, set(chain.from_iterable(batch.users for batch in batches)))
    rows = _keyed(batches, user_keys, item_keys)
    merged = merge(rows, stored := _stored(conn, rows, set(known.values())))
    _save(conn, merged)
    created = len(merged.created[0])
    more = Totals(created, len(user_keys) - len(known), new_items, created + len(merged.updated))
    left_out = [(user_keys[user], item_keys[item], "") for user, item in uncounted]
    feed.count(conn, more, _first_ratings(merged, chain(stored, left_out)))
    return merged.written


def _first_ratings(merged: Merged, stored: Iterable[Key]) -> list[tuple[int, int, float]]:
    """For the feed: one for each user and item, in whatever context, so that one user cannot make a trend."""
    rows, oldest = zip(*merged.created, strict=True), feed.horizon(merged.created[4])
    first = {(user, item): (item, time, value) for user, item, _, value, time in rows if time >= oldest}
    for user, item, _ in stored:
        first.pop((user, item), None)
    return list(first.values())


def _keyed(batches: Sequence[Batch], user_keys: Mapping[str, int], item_keys: Mapping[str, int]) -> Arrivals:
    return Arrivals(
        [user_keys[user] for batch in batches for user in batch.users],
        [item_keys[item] for batch in batches for item in batch.items],
        [context for batch in batches for context in batch.contexts],
        [value for batch in batches for value in batch.values],
        [batch.arrived if time is None else time for batch in batches for time in batch.times],
        [time for batch in batches for time in batch.times],
        [len(batch.users) for batch in batches],
    )


def _stored(conn: Connection, rows: Arrivals, known_users: Container[int]) -> dict[Key, Value]:
    """The ratings of the rows' pairs, in any context."""
    pairs = {user * PAIR_SPAN + item for user, item in zip(rows.users, rows.items, strict=True) if user in known_users}
    found = _STORED(conn, pairs=pairs) if pairs else ()
    return {(user, item, context): (value, time) for user, item, context, value, time in found}


def _save(conn: Connection, merged: Merged) -> None:
    owners = merged.created[0]
    if owners:
        insert_columns(conn, ratings, [*merged.created, [clock.now()] * len(owners)])
    if merged.updated:
        names = "its_user_key", "its_item_key", "its_context", "rating", "time"
        _UPDATE.for_each(conn, (dict(zip(names, key + new, strict=True)) for key, new in merged.updated.items()))
    users.touch(conn, {user: 0 for user, _, _ in merged.updated} | Counter(owners))


def page(conn: Connection, query: RatingsQuery) -> Ratings:
    found = select(ratings, tables.users.c.id.label("user"), tables.items.c.id.label("item"))
    found = found.join_from(ratings, tables.users).join(tables.items)
    found = found.where(*tables.of_user_and_item(ratings, query.user, query.item))
    rows, cursor = paging.fetch(conn, found, list(ratings.primary_key), query)
    shown = [
        Rating(
            user=row.user,
            item=row.item,
            rating=row.value,
            timestamp=clock.to_datetime(row.rated_at),
            context=parse_context(row.context),
        )
        for row in rows
    ]
    return Ratings(ratings=shown, next_cursor=cursor)


def remove(conn: Connection, user: str, item: str) -> int:
    """Deletes the pair's ratings in every context. For `write_alone`."""
    if (user_key := users.lock(conn, [user]).get(user)) is None:
        return 0
    item_key = select(tables.items.c.key).where(tables.items.c.id == item).scalar_subquery()
    gone = conn.execute(delete(ratings).where(ratings.c.user_key == user_key, ratings.c.item_key == item_key)).rowcount
    if gone:
        users.touch(conn, {user_key: -gone})
        deletions.record(conn, user, part=item)
        state.count(conn, Totals(ratings=-gone, changes=gone))
    return gone
