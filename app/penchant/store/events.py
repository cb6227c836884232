"""Writing, listing and deleting events. One is keyed by its user, time, item and type."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain, product
from typing import Any, NamedTuple, Self

from pydantic_core import to_json
from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, delete, exists, insert, literal, select, update

from penchant import clock, limits
from penchant.errors import Invalid
from penchant.schemas.events import DISMISS, Event, Events, EventsQuery, EventsRemoval, NewEvent
from penchant.schemas.fields import Written
from penchant.store import deletions, event_days, feed, items, paging, scenario_days, state, tables, users
from penchant.store.sql import PAIR_SPAN, Prepared, insert_columns, tabled
from penchant.store.state import Totals
from penchant.store.tables import event_types, events
from penchant_models.data.actions import DAY

Key = tuple[int, int, int, int]  # user, time, item, type
Details = tuple[float | None, str | None]  # value, list id

EXPIRED_AT_ONCE = 50_000  # events: more takes fewer transactions, and keeps other writers waiting longer
_TYPES = Prepared(select(event_types.c.name, event_types.c.key))
_moments = tabled("moments", one=int, two=int)
_STORED = Prepared(
    select(events).join_from(
        _moments, events, (events.c.user_key == _moments.c.one) & (events.c.occurred_at == _moments.c.two)
    )
)
_days, _span = (
    tabled("days", one=int, two=int),
    literal(PAIR_SPAN, BigInteger),
)  # a user and an item, and the start of a day
_ACTIVE = Prepared(
    select(_days).where(
        exists(events.c.item_key).where(  # which lets SQLite answer from the index alone
            events.c.user_key == _days.c.one.op("/")(_span),
            events.c.item_key == _days.c.one % _span,
            events.c.occurred_at >= _days.c.two,
            events.c.occurred_at < _days.c.two + literal(DAY, BigInteger),
        )
    )
)
_UPDATE = Prepared(
    update(events)
    .where(*(column == bindparam(f"its_{column.name}") for column in events.primary_key))
    .values(value=bindparam("its_value"), list_id=bindparam("its_list_id"))
)


class Batch(NamedTuple):
    """The events of one request, or of one part of a file, as columns."""

    users: Sequence[str]
    items: Sequence[str]
    types: Sequence[str]
    times: Sequence[int]
    values: Sequence[float | None]
    list_ids: Sequence[str | None]
    restore: bool = False  # whether to undo the deletions that stand in their way

    @classmethod
    def of(cls, posted: Sequence[NewEvent], restore: bool = False, now: int | None = None) -> Self:
        """Rows without a time are a microsecond apart, so that they keep their order and repeats count."""
        now = now or clock.now()
        undated = range(now - len(posted) + 1, now + 1)
        return cls(
            [row.user for row in posted],
            [row.item for row in posted],
            [row.type for row in posted],
            [clock.to_micros(row.timestamp) if row.timestamp else t for row, t in zip(posted, undated, strict=True)],
            [row.value for row in posted],
            [row.list_id for row in posted],
            restore,
        )


def types(conn: Connection) -> dict[str, int]:
    """Each type's key."""
    return {DISMISS: 0, **dict(_TYPES(conn))}


def check_types(known: Collection[str], wanted: Collection[str]) -> None:
    if len({*known, *wanted} - {DISMISS}) > limits.EVENT_TYPES:
        new = sorted(set(wanted).difference(known))
        raise Invalid(f"type: {len(new)} new ones, such as {new[0]!r}, would pass the limit of {limits.EVENT_TYPES}")


def write(conn: Connection, batches: Sequence[Batch]) -> list[Written]:
    """Stores the batches in order."""
    last_deletion = state.read(conn).deleted_at
    kept = [_not_deleted(conn, batch, last_deletion) for batch in batches]
    redone = (deletions.redone(conn, last_deletion, one.users, one.items, partial(_parts, one)) for one in kept)
    written = store(conn, kept, set().union(*redone), clicks=True)
    for counts, whole, rest in zip(written, batches, kept, strict=True):
        counts.still_deleted = len(whole.users) - len(rest.users)
    return written


def store(
    conn: Connection, batches: Sequence[Batch], uncounted: deletions.Pairs, clicks: bool = False
) -> list[Written]:
    """`write`, for rows that no deletion applies to. The `uncounted` have had their say in trends.

    Without `clicks`, all have had it in their scenarios' figures.
    """
    type_keys = _ensure_types(conn, set(chain.from_iterable(batch.types for batch in batches)))
    item_keys, new_items = items.ensure(conn, dict.fromkeys(chain.from_iterable(batch.items for batch in batches)))
    known, user_keys = users.ensure(conn, set(chain.from_iterable(batch.users for batch in batches)))
    moments = {(known[u], t) for batch in batches for u, t in zip(batch.users, batch.times, strict=True) if u in known}
    found = _STORED(conn, moments=to_json(moments).decode()) if moments else ()
    stored: dict[Key, Details] = {
        (user, time, item, kind): (value, shown) for user, time, item, kind, value, shown in found
    }

    current, written = dict(stored), []
    for batch in batches:
        keyed = (
            map(user_keys.get, batch.users),
            batch.times,
            map(item_keys.get, batch.items),
            map(type_keys.get, batch.types),
        )
        rows: dict[Any, Details] = dict(zip(zip(*keyed, strict=True), zip(*batch[4:6], strict=True), strict=True))
        repeated = rows.keys() & current.keys()
        created, updated = len(rows) - len(repeated), sum(rows[key] != current[key] for key in repeated)
        written.append(Written(created=created, updated=updated, unchanged=len(batch.users) - created - updated))
        current |= rows
    left_out = {(user_keys[user], item_keys[item]) for user, item in uncounted}
    oldest = feed.horizon(chain.from_iterable(batch.times for batch in batches))
    news = (key for key in current if key[1] >= oldest and not (left_out and key[::2] in left_out))
    counted = _first_of_the_day(conn, news, set(known.values()))
    created = _save(conn, current, stored)
    if clicks and (stored or any(any(batch.list_ids) for batch in batches)):
        scenario_days.count_clicks(
            conn, type_keys, *(_clicks(one, other) for one, other in ((current, stored), (stored, current)))
        )
    more = Totals(users=len(user_keys) - len(known), items=new_items, changes=created, events=created)
    feed.count(conn, more, counted)
    return written


def _clicks(rows: Mapping[Key, Details], others: Mapping[Key, Details]) -> list[scenario_days.Click]:
    """Those that name a list and differ from the others. A dismissal is no click."""
    differing = ((key, details) for key, details in rows.items() if details[1] and others.get(key) != details)
    return [(list_id or "", time, kind, value or 0) for (_, time, _, kind), (value, list_id) in differing if kind]


def _first_of_the_day(conn: Connection, rows: Iterable[Key], known_users: set[int]) -> list[tuple[int, int, float]]:
    """For the feed: one event for each user, item and day, so that one user cannot make a trend. No dismissals."""
    first: dict[tuple[int, int], tuple[int, int, float]] = {}
    for user, time, item, kind in rows:
        if kind:
            first.setdefault((user * PAIR_SPAN + item, time - time % DAY), (item, time, math.nan))
    if asked := [day for day in first if day[0] // PAIR_SPAN in known_users]:
        for pair, start in _ACTIVE(conn, days=to_json(asked).decode()):
            del first[pair, start]
    return list(first.values())


def _not_deleted(conn: Connection, batch: Batch, last_deletion: int | None) -> Batch:
    if last_deletion is None or min(batch.times, default=last_deletion + 1) > last_deletion:
        return batch
    kept = deletions.owners(conn, batch.users, batch.items, batch.times, batch.restore, partial(_parts, batch))
    return Batch._make([list(kept.values()), *([column[row] for row in kept] for column in batch[1:6]), batch.restore])


def _parts(batch: Batch, row: int) -> list[str]:
    """The names of the deletions that would cover the row."""
    item, kind = batch.items[row], batch.types[row]
    wide = (deletions.events_part(*which) for which in product((None, item), (None, kind)))
    return [*wide, deletions.events_part(item, kind, batch.times[row])]


def _ensure_types(conn: Connection, names: set[str]) -> dict[str, int]:
    if not names <= (keys := types(conn)).keys():
        state.lock(conn)
        check_types(keys := types(conn), names)
        for name in sorted(names - keys.keys()):
            keys[name] = len(keys)
            conn.execute(insert(event_types).values(key=keys[name], name=name))
    return keys


def _save(conn: Connection, current: Mapping[Key, Details], stored: Mapping[Key, Details]) -> int:
    """Returns how many rows are new."""
    fresh = [key + details for key, details in current.items() if key not in stored]
    changed = [key + current[key] for key, old in stored.items() if current[key] != old]
    owners, times, _, kinds, *_ = columns = list(zip(*fresh, strict=True)) or [()] * 4
    if fresh:
        insert_columns(conn, events, columns)
    if changed:
        _UPDATE.for_each(conn, ({f"its_{c.name}": v for c, v in zip(events.c, row, strict=True)} for row in changed))
    users.touch(conn, {row[0]: 0 for row in changed} | Counter(owners), "events")
    event_days.add(conn, times, kinds)
    return len(fresh)


def page(conn: Connection, query: EventsQuery) -> Events:
    """By user, and each user's oldest first."""
    names = {key: name for name, key in types(conn).items()}
    found = select(events, tables.users.c.id.label("user"), tables.items.c.id.label("item"))
    found = found.join_from(events, tables.users).join(tables.items).where(*_matching(conn, query))
    rows, cursor = paging.fetch(conn, found, list(events.primary_key), query)
    shown = [
        Event(**row._mapping, type=names[row.type_key], timestamp=clock.to_datetime(row.occurred_at)) for row in rows
    ]
    return Events(events=shown, next_cursor=cursor)


def remove(conn: Connection, which: EventsRemoval) -> int:
    """For `write_alone`."""
    deletions.record_future_events(conn, *(matching := _matching(conn, which)))
    event_days.subtract(conn, *matching)
    if gone := conn.execute(delete(events).where(*matching)).rowcount:
        users.touch(conn, {users.lock(conn, [which.user])[which.user]: -gone}, "events")
        deletions.record(conn, which.user, part=deletions.events_part(which.item, which.type))
        state.count(conn, Totals(changes=gone, events=-gone))
    return gone


def expire(conn: Connection, before: int, after_key: int) -> int | None:
    """Deletes the old events of the next few users, but no dismissal. Returns the last of those users' keys, if any."""
    active = select(*tables.users.c["key", "id", "events"]).where(
        tables.users.c.key > after_key, tables.users.c.events > 0
    )
    rows = conn.execute(active.order_by(tables.users.c.key).limit(1000)).all()
    sizes = accumulate(row.events for row in rows)
    group = [row for row, size in zip(rows, sizes, strict=True) if size - row.events < EXPIRED_AT_ONCE]
    keys = list(users.lock(conn, [row.id for row in group]).values())
    old = events.c.user_key.in_(keys), events.c.occurred_at < before, events.c.type_key != 0
    event_days.subtract(conn, *old)
    gone = Counter(conn.scalars(delete(events).where(*old).returning(events.c.user_key)))
    users.touch(conn, {key: -count for key, count in gone.items()}, "events")
    state.count(conn, Totals(events=-gone.total()))
    return int(group[-1].key) if group else None


def _matching(conn: Connection, which: EventsQuery | EventsRemoval) -> list[ColumnElement[bool]]:
    conditions = tables.of_user_and_item(events, which.user, which.item)
    return conditions if which.type is None else [*conditions, events.c.type_key == types(conn).get(which.type, -1)]
