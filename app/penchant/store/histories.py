"""Reads users' ratings as arrays, for serving and for training.

Each user comes back as one row, with the ratings joined into text. Drivers build objects row by row, and sqlite3 gives
up the GIL at each one, so that a row per rating is several times slower, and far worse beside a busy thread.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Row, Select, Text, bindparam, cast, func, literal_column, select

from penchant.schemas.fields import parse_context
from penchant.store.sql import among
from penchant.store.state import State
from penchant.store.tables import ratings, state, users
from penchant_models.data import Indices, Ratings

USERS_PER_READ = 1000


class History(NamedTuple):
    user: str
    revision: int
    features: dict[str, Any]
    rows: NDArray[np.float64]  # per rating: item key, value, time, and when it was stored if that was asked for
    contexts: list[str] | None  # None where all are empty


class Head(NamedTuple):
    revision: int
    ratings: int


def _histories(*columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    line: ColumnElement[str] = cast(columns[0], Text)
    for column in columns[1:]:
        line = line + literal_column("','", Text) + cast(column, Text)
    joined = func.aggregate_strings(line, ","), func.aggregate_strings(ratings.c.context, "\n")
    return select(*users.c["key", "id", "revision", "features"], *joined).outerjoin(ratings).group_by(users.c.key)


_COLUMNS = ratings.c.item_key, ratings.c.value, ratings.c.rated_at
_BY_ID = _histories(*_COLUMNS).where(among(users.c.id, "ids"))
_BY_KEY = _histories(*_COLUMNS, ratings.c.stored_at).where(among(users.c.key, "keys")).order_by(users.c.key)
_RATERS = select(users.c.key).where(users.c.key > bindparam("after"), users.c.ratings > 0).order_by(users.c.key)
_HEADS = select(state, *users.c["id", "revision", "ratings"]).outerjoin_from(state, users, among(users.c.id, "ids"))


def heads(conn: Connection, ids: Collection[str]) -> tuple[State, dict[str, Head]]:
    """The shared row and the revisions of those users that exist, in one statement."""
    rows = conn.execute(_HEADS, {"ids": ids}).all()
    return State(*rows[0][:-3]), {row[-3]: Head(row[-2], row[-1]) for row in rows if row[-3] is not None}


def read(conn: Connection, ids: Collection[str]) -> list[History]:
    return [_parse(3, *row[1:]) for row in conn.execute(_BY_ID, {"ids": ids})]


def everyone(conn: Connection) -> Iterator[History]:
    """Every user who has a rating, a few at a time."""
    after = 0
    while keys := conn.scalars(_RATERS.limit(USERS_PER_READ), {"after": after}).all():
        yield from (_parse(4, *row[1:]) for row in conn.execute(_BY_KEY, {"keys": keys}))
        after = keys[-1]


def item_means(conn: Connection) -> Sequence[Row[int, int, float]]:
    """The key, count and mean of every rated item."""
    key = ratings.c.item_key
    return conn.execute(select(key, func.count(), func.avg(ratings.c.value)).group_by(key)).all()


def as_ratings(histories: Sequence[History], positions: Callable[[Indices], Indices]) -> Ratings:
    """The models' form, given the way from item keys to a model's positions."""
    rows = np.concatenate([history.rows[:, :3] for history in histories])
    owners = np.repeat(np.arange(len(histories), dtype=np.int32), [len(history.rows) for history in histories])
    spelled = sorted({""}.union(*(history.contexts for history in histories if history.contexts)))
    contexts = None
    if len(spelled) > 1:
        codes = {text: code for code, text in enumerate(spelled)}
        contexts = [codes[text] for history in histories for text in history.contexts or [""] * len(history.rows)]
    features = [history.features for history in histories]
    found = positions(rows[:, 0].astype(np.int32))
    table = [parse_context(text) for text in spelled]
    return Ratings.from_columns(owners, found, rows[:, 1], rows[:, 2], features, contexts, table)


def _parse(width: int, user: str, revision: int, features: Any, numbers: str | None, contexts: str | None) -> History:
    rows = np.fromstring(numbers or "", sep=",").reshape(-1, width)
    return History(user, revision, features, rows, contexts.split("\n") if contexts and "{" in contexts else None)
