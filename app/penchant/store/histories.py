"""Reads users' ratings as arrays, for serving and for training.

Each user comes back as one row, with each column of their ratings joined into text, all in the same order. Drivers
build objects row by row, and sqlite3 gives up the GIL at each one, so that a row per rating is several times slower,
and far worse beside a busy thread.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json
from sqlalchemy import BigInteger, Connection, Row, Text, bindparam, case, cast, func, select, union

from penchant import limits
from penchant.schemas.events import DISMISS
from penchant.store.sql import Joined, Lines, Prepared, among
from penchant.store.state import COLUMNS, State
from penchant.store.tables import IS_DISMISSAL, event_types, events, ratings, state, users
from penchant_models.data import Floats, IdMap, Indices, Longs, Ratings
from penchant_models.rating_keys import parse_context

VALUE_UNITS = 1e9  # values travel as whole numbers, which are printed and parsed twice as fast


class History(NamedTuple):
    user: str
    revision: int
    features: dict[str, Any]
    item_keys: Indices
    values: Floats
    times: Longs
    contexts: list[str] | None  # None where all are empty
    events: Mapping[str, Indices] = {}  # by type, the keys of the items in the recent events and in every dismissal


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
_of_user = events.c.user_key == select(users.c.key).where(users.c.id == bindparam("user")).scalar_subquery()
_done = select(events.c.type_key, events.c.item_key).where(_of_user)
_recent = _done.order_by(events.c.occurred_at.desc()).limit(bindparam("most")).subquery()
_counted = union(select(_recent), _done.where(IS_DISMISSAL)).subquery()
_EVENTS = Prepared(
    select(event_types.c.name, Joined(_counted.c.item_key))
    .outerjoin_from(_counted, event_types, event_types.c.key == _counted.c.type_key)
    .group_by(event_types.c.name)
)
_RATERS = select(Joined(users.c.key), Joined(users.c.ratings)).where(users.c.ratings > 0)
_HEADS = Prepared(
    select(*COLUMNS, *users.c["id", "revision", "ratings", "events"]).outerjoin_from(
        state, users, among(users.c.id, "ids")
    )
)


def heads(conn: Connection, ids: Collection[str]) -> tuple[State, dict[str, Head]]:
    """The shared row and the revisions of those users that exist, in one statement."""
    rows = _HEADS(conn, ids=ids)
    return State.of(rows[0]), {row[-4]: Head(*row[-3:]) for row in rows if row[-4] is not None}


def read(conn: Connection, heads: Mapping[str, Head]) -> list[History]:
    found = _parsed(_BY_ID(conn, ids=heads))
    return [_with_events(conn, history) if heads[history.user].events else history for history in found]


def _with_events(conn: Connection, history: History) -> History:
    rows = _EVENTS(conn, user=history.user, most=limits.RECENT_EVENTS)
    return history._replace(events={name or DISMISS: _numbers(keys).astype(np.int32) for name, keys in rows})


def raters(conn: Connection) -> tuple[Longs, Longs]:
    """The key and the count of ratings of every user who has any, by key."""
    keys, counts = map(_numbers, conn.execute(_RATERS).one())
    order = keys.argsort()
    return keys[order], counts[order]


def with_late_items(conn: Connection, keys: Collection[int], since: int) -> list[tuple[History, Longs]]:
    """These users by key, each with the keys of the items whose rating was first stored after `since`."""
    rows = conn.execute(_BY_KEY, {"keys": keys, "since": since}).all()
    return [(history, _numbers(row[-1])) for history, row in zip(_parsed(rows), rows, strict=True)]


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
