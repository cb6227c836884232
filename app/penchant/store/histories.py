"""Reads users' ratings and events as arrays, for serving and for training.

Each user comes back as one row, with each column of their ratings joined into text, all in the same order. Drivers
build objects row by row, and sqlite3 gives up the GIL at each one, so that a row per rating is several times slower,
and far worse beside a busy thread.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json
from sqlalchemy import BigInteger, Connection, Row, Text, bindparam, case, cast, func, select, union_all

from penchant import limits
from penchant.schemas.events import DISMISS
from penchant.store.sql import Joined, Lines, Prepared, among
from penchant.store.state import COLUMNS, State
from penchant.store.tables import IS_DISMISSAL, event_types, events, ratings, state, totals, users
from penchant_models.data import Actions, Floats, IdMap, Indices, Longs, Ratings
from penchant_models.rating_keys import parse_context

VALUE_UNITS = 1e9  # values travel as whole numbers, which are printed and parsed twice as fast


class Done(NamedTuple):
    """Events of one type."""

    items: Indices
    times: Longs


class History(NamedTuple):
    user: str
    revision: int
    features: dict[str, Any]
    item_keys: Indices
    values: Floats
    times: Longs
    contexts: list[str] | None  # None where all are empty
    events: Mapping[str, Done] = {}  # by type: the recent events, and every dismissal


NOBODY = History("", 0, {}, np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.int64), None)


class Head(NamedTuple):
    revision: int
    ratings: int
    events: int


_HISTORIES = select(
    *users.c["id", "revision"],
    cast(users.c.features, Text),
    Joined(ratings.c.item_key),
    Joined(cast(func.round(ratings.c.value * VALUE_UNITS), BigInteger)),
    Joined(ratings.c.rated_at),
    Lines(ratings.c.context),
).outerjoin(ratings)
# Each is grouped first by the column that finds its users, or SQLite would sort all their ratings.
_BY_ID = Prepared(_HISTORIES.where(among(users.c.id, "ids")).group_by(users.c.id, users.c.key))
_LATE = Joined(case((ratings.c.stored_at > bindparam("since"), ratings.c.item_key)))
_BY_KEY = _HISTORIES.add_columns(_LATE).where(among(users.c.key, "keys")).group_by(users.c.key).order_by(users.c.key)
_DONE = events.c["type_key", "item_key", "occurred_at"]
_owned = select(users.c.id, *map(Joined, _DONE)).join_from(users, events)
_EVENTS = Prepared(_owned.where(among(users.c.id, "ids")).group_by(users.c.id))
_user = select(users.c.key).where(users.c.id == bindparam("user")).scalar_subquery()
_done = select(*_DONE).where(events.c.user_key == _user)
_recent = _done.order_by(events.c.occurred_at.desc()).limit(bindparam("most")).subquery()
_counted = union_all(select(_recent).where(_recent.c.type_key != 0), _done.where(IS_DISMISSAL)).subquery()
_RECENT_EVENTS = Prepared(select(*map(Joined, _counted.c)))
_TYPES = Prepared(select(event_types))
_ALL_EVENTS = (
    select(events.c.user_key, *map(Joined, events.c["item_key", "type_key", "occurred_at"]))
    .where(among(events.c.user_key, "keys"), events.c.type_key != 0)
    .group_by(events.c.user_key)
)
_actions = users.c.ratings + users.c.events
_ACTIVE = select(Joined(users.c.key), Joined(_actions)).where(_actions > 0)
_FED = select(cast(func.sum(totals.c.fed), BigInteger)).scalar_subquery()
_HEADS = Prepared(
    select(*COLUMNS, _FED, *users.c["id", "revision", "ratings", "events"]).outerjoin_from(
        state, users, among(users.c.id, "ids")
    )
)


def heads(conn: Connection, ids: Collection[str]) -> tuple[State, int, dict[str, Head]]:
    """The shared row, the length of the feed, and the revisions of those users that exist, in one statement."""
    rows = _HEADS(conn, ids=ids)
    return State.of(rows[0]), rows[0][-5], {row[-4]: Head(*row[-3:]) for row in rows if row[-4] is not None}


def read(conn: Connection, heads: Mapping[str, Head]) -> list[History]:
    found = _parsed(_BY_ID(conn, ids=heads))
    if not (active := [user for user, head in heads.items() if head.events]):
        return found
    busy = {user for user in active if heads[user].events > limits.RECENT_EVENTS}
    rows = {user: columns for user, *columns in _EVENTS(conn, ids=set(active) - busy)}
    rows |= {user: _RECENT_EVENTS(conn, user=user, most=limits.RECENT_EVENTS)[0] for user in busy}
    names = {0: DISMISS, **dict(_TYPES(conn))}
    return [one._replace(events=_by_type(names, *rows[one.user])) if one.user in rows else one for one in found]


def _by_type(names: Mapping[int, str], *columns: str | None) -> dict[str, Done]:
    types, keys, times = map(_numbers, columns)
    own = ((names[kind], types == kind) for kind in sorted(set(types.tolist())))
    return {name: Done(keys[rows].astype(np.int32), times[rows]) for name, rows in own}


def active_users(conn: Connection) -> tuple[Longs, Longs]:
    """The key and the count of ratings and events of every user who has any, by key."""
    keys, counts = map(_numbers, conn.execute(_ACTIVE).one())
    order = keys.argsort()
    return keys[order], counts[order]


def with_late_items(conn: Connection, keys: Collection[int], since: int) -> list[tuple[History, Longs]]:
    """These users by key, each with the keys of the items whose rating was first stored after `since`."""
    rows = conn.execute(_BY_KEY, {"keys": keys, "since": since}).all()
    return [(history, _numbers(row[-1])) for history, row in zip(_parsed(rows), rows, strict=True)]


def all_events(conn: Connection, keys: Longs) -> Actions:
    """Those of the users with these rising keys, but for dismissals, by item key and type key."""
    rows = conn.execute(_ALL_EVENTS, {"keys": keys.tolist()}).all()
    owners = keys.searchsorted([row[0] for row in rows]).repeat([row[1].count(",") + 1 for row in rows])
    items, types, times = (_numbers(*(row[column] for row in rows)) for column in (1, 2, 3))
    order = np.lexsort((types, items))  # so that the order in which the database keeps them changes no model
    return Actions.of_events(owners[order], items[order], types[order], times[order], len(keys))


def item_users(conn: Connection) -> dict[int, int]:
    """For each item key, how many users have events on it."""
    counts = select(events.c.item_key, func.count(events.c.user_key.distinct())).where(events.c.type_key != 0)
    return dict(conn.execute(counts.group_by(events.c.item_key)).all())


def item_means(conn: Connection) -> Sequence[Row[int, int, float]]:
    """The key, count and mean of every rated item."""
    key = ratings.c.item_key
    return conn.execute(select(key, func.count(), func.avg(ratings.c.value)).group_by(key)).all()


def as_ratings(histories: Sequence[History], positions: Callable[[Indices], Indices]) -> Ratings:
    """The models' form, given the way from item keys to a model's positions."""
    _, _, features, keys, values, times, texts, _ = zip(*histories, strict=True)
    lengths = [len(own) for own in keys]
    owners = np.arange(len(histories), dtype=np.int32).repeat(lengths)
    columns = owners, positions(np.concatenate(keys)), np.concatenate(values), np.concatenate(times)
    if not any(texts):
        return Ratings.from_columns(*columns, features)
    spelled = IdMap(sorted({""}.union(*filter(None, texts))))
    contexts = spelled.find(text for own, length in zip(texts, lengths, strict=True) for text in own or [""] * length)
    return Ratings.from_columns(*columns, features, contexts, [parse_context(text) for text in spelled.ids])


def _numbers(*joined: str | None) -> Longs:
    return np.fromstring(",".join(filter(None, joined)), np.int64, sep=",")


def _parsed(rows: Sequence[Any]) -> list[History]:
    """A column is read for all the users at once. Each history copies its part, so that it keeps no other's alive."""
    keys, units, times = (_numbers(*(row[column] for row in rows)) for column in (3, 4, 5))
    values, histories, stop = units / VALUE_UNITS, [], 0
    for user, revision, features, own_keys, _, _, contexts, *_ in rows:
        own = slice(stop, stop := stop + (own_keys.count(",") + 1 if own_keys else 0))
        columns = keys[own].astype(np.int32), values[own].astype(np.float32), times[own].copy()
        spelled = contexts.split("\n") if contexts and "{" in contexts else None
        histories.append(History(user, revision, from_json(features), *columns, spelled))
    return histories
