"""Writing, listing and deleting ratings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple, Self

from sqlalchemy import BigInteger, Connection, and_, bindparam, delete, literal, select, update

from penchant import clock
from penchant.errors import Invalid
from penchant.schemas.fields import Written, context_text, parse_context
from penchant.schemas.ratings import NewRating, Rating, Ratings, RatingsQuery
from penchant.store import items, paging, state, tables, users
from penchant.store.sql import insert_columns, listed
from penchant.store.state import Totals
from penchant.store.tables import ratings

Key = tuple[int, int, str]  # user, item, context
Value = tuple[float, int]  # rating, time
Columns = tuple[Sequence[int], Sequence[int], Sequence[str], Sequence[float], Sequence[int]]  # of keys and values

_SPAN = 2**31  # a pair of keys travels as one number: user × _SPAN + item
_pairs, _span = listed("pairs", int), literal(_SPAN, BigInteger)
_STORED = select(*ratings.c["user_key", "item_key", "context", "value", "rated_at"]).join_from(
    _pairs,
    ratings,
    and_(ratings.c.user_key == _pairs.c.value.op("/")(_span), ratings.c.item_key == _pairs.c.value % _span),
)
_UPDATE = update(ratings).where(
    ratings.c.user_key == bindparam("u"), ratings.c.item_key == bindparam("i"), ratings.c.context == bindparam("c")
)


class Batch(NamedTuple):
    """The ratings of one request, or of one part of a file, as columns."""

    users: Sequence[str]
    items: Sequence[str]
    contexts: Sequence[str]  # as `context_text` spells them
    values: Sequence[float]
    times: Sequence[int | None]
    arrived: int  # the time of the rows that have none

    @classmethod
    def of(cls, posted: Sequence[NewRating]) -> Self:
        return cls(
            [row.user for row in posted],
            [row.item for row in posted],
            [context_text(row.context or {}) for row in posted],
            [row.rating for row in posted],
            [clock.to_micros(row.timestamp) if row.timestamp else None for row in posted],
            clock.now(),
        )


def write(conn: Connection, batches: Sequence[Batch]) -> list[Written | Invalid]:
    """Stores the batches in order. One that is off the scale gets its error, and leaves the others alone."""
    now = state.read(conn)
    refusals = [_refusal(batch, now) for batch in batches]
    written = iter(_store(conn, [batch for batch, refusal in zip(batches, refusals, strict=True) if not refusal]))
    return [refusal or next(written) for refusal in refusals]


def _refusal(batch: Batch, now: state.State) -> Invalid | None:
    try:
        for value in (min(batch.values), max(batch.values)) if batch.values else ():
            now.check_rating(value, f"[{batch.values.index(value)}].rating" if len(batch.values) > 1 else "rating")
    except Invalid as refusal:
        return refusal
    return None


def _store(conn: Connection, batches: Sequence[Batch]) -> list[Written]:
    item_keys, new_items = items.ensure(conn, dict.fromkeys(chain.from_iterable(batch.items for batch in batches)))
    names = set().union(*(batch.users for batch in batches))
    known = users.lock(conn, names)
    user_keys = known | users.create(conn, {name: {} for name in names - known.keys()})

    pairs = {
        known[user] * _SPAN + item_keys[item]
        for batch in batches
        for user, item in compress(zip(batch.users, batch.items, strict=True), map(known.__contains__, batch.users))
    }
    rows = conn.execute(_STORED, {"pairs": pairs}) if pairs else ()
    stored = {(user, item, context): (value, time) for user, item, context, value, time in rows}
    keyed = [_keyed(batch, user_keys, item_keys) for batch in batches]
    created: list[list[Any]] = [list(chain.from_iterable(column)) for column in zip(*keyed, strict=True)]
    updated = []
    if not stored and len(set(zip(*created[:3], strict=True))) == sum(len(batch.users) for batch in batches):
        written = [Written(created=len(batch.users)) for batch in batches]  # no row meets another
    else:
        pending: dict[Key, Value] = {}
        written = [_decide(batch, columns, stored, pending) for batch, columns in zip(batches, keyed, strict=True)]
        fresh = (key + value for key, value in pending.items() if key not in stored)
        created = list(map(list, zip(*fresh, strict=True)))
        updated = [
            {"u": key[0], "i": key[1], "c": key[2], "value": pending[key][0], "rated_at": pending[key][1]}
            for key in stored.keys() & pending.keys()
        ]

    owners = created[0] if created else []
    if owners:
        insert_columns(conn, ratings, [*created, [clock.now()] * len(owners)])
    if updated:
        conn.execute(_UPDATE, updated)
    users.touch(conn, {row["u"]: 0 for row in updated} | Counter(owners))
    state.count(conn, Totals(len(owners), len(user_keys) - len(known), new_items, len(owners) + len(updated)))
    return written


def _keyed(batch: Batch, user_keys: Mapping[str, int], item_keys: Mapping[str, int]) -> Columns:
    owners, subjects = list(map(user_keys.__getitem__, batch.users)), list(map(item_keys.__getitem__, batch.items))
    times = [batch.arrived if time is None else time for time in batch.times]
    return owners, subjects, batch.contexts, batch.values, times


def _decide(batch: Batch, columns: Columns, stored: Mapping[Key, Value], pending: dict[Key, Value]) -> Written:
    """Adds the batch's winning rows to `pending`. The newest time wins, and on a tie the later arrival."""
    keys, times = zip(*columns[:3], strict=True), columns[4]
    winners: dict[Key, int] = {}
    for row, key in enumerate(keys):
        if times[row] >= times[winners.setdefault(key, row)]:
            winners[key] = row

    created = updated = 0
    for key, row in winners.items():
        new, old = (batch.values[row], times[row]), pending.get(key) or stored.get(key)
        if old is None:
            created += 1
        elif new[1] < old[1] or new == old or (new[0] == old[0] and batch.times[row] is None):
            continue
        else:
            updated += 1
        pending[key] = new
    return Written(created=created, updated=updated, unchanged=len(times) - created - updated)


def page(conn: Connection, query: RatingsQuery) -> Ratings:
    found = select(ratings, tables.users.c.id.label("user"), tables.items.c.id.label("item"))
    found = found.join_from(ratings, tables.users).join(tables.items)
    for table, column, name in (
        (tables.users, ratings.c.user_key, query.user),
        (tables.items, ratings.c.item_key, query.item),
    ):
        if name is not None:
            found = found.where(
                column == select(table.c.key).where(table.c.id == name).correlate(None).scalar_subquery()
            )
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
    """Deletes the pair's ratings in every context."""
    if (user_key := users.lock(conn, [user]).get(user)) is None:
        return 0
    item_key = select(tables.items.c.key).where(tables.items.c.id == item).scalar_subquery()
    gone = conn.execute(delete(ratings).where(ratings.c.user_key == user_key, ratings.c.item_key == item_key)).rowcount
    if gone:
        users.touch(conn, {user_key: -gone})
        state.count(conn, Totals(ratings=-gone, changes=gone))
    return gone
