"""The users of running experiments, and their arms' totals.

A write only notes that its user must be counted again. That user's outcomes are then summed afresh from their events
and ratings, so retries, deletions, merges and events that overtake their list all come out right. Whoever changes
participants or totals first locks the running experiments' rows.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    Connection,
    Double,
    Row,
    bindparam,
    case,
    cast,
    delete,
    exists,
    func,
    insert,
    select,
    true,
    update,
)

from penchant import clock
from penchant.store.scenario_days import NUMBERS_A_TICK, list_id, list_ids_like
from penchant.store.sql import Prepared, among, insert_columns, listed
from penchant.store.tables import (
    RUNNING,
    arms,
    event_types,
    events,
    experiments,
    participants,
    ratings,
    recounts,
    users,
)
from penchant_models.data.actions import RATING_NAME

RECOUNTED_AT_ONCE = 2000  # users: more takes fewer transactions, and keeps SQLite's other writers waiting longer
CANCELLED = 10  # a change that is so many times what it leaves of a total may have swamped it
SLOW_CLOCK = 300 * clock.SECOND  # by which a click may be dated before its list
OUTCOMES = ("clicks", "goals", "value")
type Record = Row[*tuple[Any, ...]]

_of_keys = select(users.c.id).where(among(users.c.key, "keys"), exists().where(RUNNING))
_NOTE = Prepared(insert(recounts).from_select(["user_id"], _of_keys))
_NOTE_IDS = Prepared(insert(recounts).from_select(["user_id"], select(listed("ids", str).c.value)))
_THESE = (participants.c.experiment_key == bindparam("experiment")) & among(participants.c.user_id, "ids")
_ONE = (participants.c.experiment_key == bindparam("experiment")) & (participants.c.user_id == bindparam("user"))
_SET = Prepared(update(participants).where(_ONE).values({name: bindparam(f"new_{name}") for name in OUTCOMES}))


def note(conn: Connection, user_keys: Collection[int]) -> None:
    _NOTE(conn, keys=user_keys)


def lock_running(conn: Connection) -> Sequence[Record]:
    return conn.execute(select(experiments).where(RUNNING).order_by(experiments.c.key).with_for_update()).all()


def enrol(conn: Connection, shown: Iterable[tuple[int, int, str, int]]) -> None:
    """Counts lists, given in order as their experiment's key, arm, user and time. A user stays in their first arm."""
    lists, firsts = Counter[tuple[int, int]](), defaultdict[int, dict[str, tuple[int, int]]](dict)
    for experiment, arm, user, time in shown:
        lists[experiment, arm] += 1
        firsts[experiment].setdefault(user, (arm, time))
    for key in [row.key for row in lock_running(conn) if row.key in firsts] if firsts else ():
        known = set(conn.scalars(select(participants.c.user_id).where(_THESE), {"experiment": key, "ids": firsts[key]}))
        new = [(key, user, *first, 0, 0, 0.0) for user, first in firsts[key].items() if user not in known]
        if new:
            insert_columns(conn, participants, list(zip(*new, strict=True)))
            _NOTE_IDS(conn, ids=[row[1] for row in new])
        joined = Counter(row[2] for row in new)
        _add(
            conn,
            key,
            {arm: {"lists": count, "users": joined[arm]} for (own, arm), count in lists.items() if own == key},
        )


def are_behind(conn: Connection) -> bool:
    return conn.scalar(select(recounts.c.id).limit(1)) is not None


def recount(conn: Connection) -> int:
    """Takes some of the notes, and gives their number. A note that is committed meanwhile stays for the next time."""
    running = lock_running(conn)
    notes: dict[int, str] = dict(conn.execute(select(recounts).order_by(recounts.c.id).limit(RECOUNTED_AT_ONCE)).all())
    for experiment in running:
        given = {"experiment": experiment.key, "ids": set(notes.values())}
        now, changes, rows = _outcomes(conn, experiment, given), defaultdict[int, Counter[str]](Counter), []
        for row in conn.execute(select(participants).where(_THESE), given).all():
            before, after = _share(experiment, row[-3:]), _share(experiment, now[row.user_id])
            if before != after:
                changes[row.arm].update({name: after[name] - before[name] for name in after})
                rows.append(
                    {"experiment": experiment.key, "user": row.user_id}
                    | {f"new_{name}": after[name] for name in OUTCOMES}
                )
        if rows:
            _SET.for_each(conn, rows)
            _add(conn, experiment.key, changes)
    conn.execute(delete(recounts).where(among(recounts.c.id, "ids")), {"ids": notes})
    return len(notes)


def forget(conn: Connection, user: str) -> int:
    """Takes the user out of every experiment's totals. Gives how many they were in."""
    conn.execute(delete(recounts).where(recounts.c.user_id == user))
    return sum(_leave(conn, experiment, user) is not None for experiment in lock_running(conn))


def merge(conn: Connection, visitor: str, into: str) -> None:
    """They count once, in the arm that either saw first."""
    for experiment in lock_running(conn):
        if found := [row for user in (visitor, into) if (row := _leave(conn, experiment, user))]:
            since, arm = min((row.since, row.arm) for row in found)
            conn.execute(insert(participants).values(experiment_key=experiment.key, user_id=into, arm=arm, since=since))
            _add(conn, experiment.key, {arm: {"users": 1}})
            _NOTE_IDS(conn, ids=[into])


def arms_of(conn: Connection, user: str) -> dict[str, str]:
    own = (participants.c.experiment_key == experiments.c.key) & (participants.c.user_id == user)
    arm = (arms.c.experiment_key == experiments.c.key) & (arms.c.number == participants.c.arm)
    found = select(experiments.c.name, arms.c.name).select_from(experiments).join(participants, own).join(arms, arm)
    return dict(conn.execute(found).all())


def _leave(conn: Connection, experiment: Record, user: str) -> Record | None:
    row = conn.execute(
        delete(participants).where(_ONE).returning(participants), {"experiment": experiment.key, "user": user}
    ).first()
    if row:
        _add(conn, experiment.key, {row.arm: {name: -amount for name, amount in _share(experiment, row[-3:]).items()}})
    return row


def _share(experiment: Record, outcomes: Sequence[Any]) -> dict[str, Any]:
    """What one user adds to their arm's totals."""
    amounts = dict(zip(OUTCOMES, outcomes, strict=True))
    return amounts | {"users": 1, "squares": float(amounts[experiment.metric]) ** 2}


def _add(conn: Connection, experiment: int, changes: Mapping[int, Mapping[str, Any]]) -> None:
    for arm, amounts in changes.items():
        own = update(arms).where(arms.c.experiment_key == experiment, arms.c.number == arm)
        added = own.values({name: arms.c[name] + amount for name, amount in amounts.items()})
        left = conn.execute(added.returning(arms.c.value, arms.c.squares)).one()._asdict()
        if any(abs(amounts.get(name, 0)) > CANCELLED * abs(total) for name, total in left.items()):
            conn.execute(own.values(_sums(conn, experiment, arm)))


def _sums(conn: Connection, experiment: int, arm: int) -> dict[str, float]:
    """Afresh, since taking a huge value out of a running total leaves only its rounding error."""
    metric = conn.execute(select(experiments.c.metric).where(experiments.c.key == experiment)).scalar_one()
    outcome = cast(participants.c[metric], Double)
    sums = select(func.sum(participants.c.value), func.sum(outcome * outcome))
    value, squares = conn.execute(
        sums.where(participants.c.experiment_key == experiment, participants.c.arm == arm)
    ).one()
    return {"value": value or 0.0, "squares": squares or 0.0}


def _outcomes(conn: Connection, experiment: Record, given: dict[str, Any]) -> defaultdict[str, list[Any]]:
    """An action that is dated to the whole second of the first list, or that names one of its lists, came after it."""
    found, goal = defaultdict[str, list[Any]](lambda: [0, 0, 0.0]), experiment.goal
    second = participants.c.since - participants.c.since % clock.SECOND
    people = select(participants.c.user_id).join(users, users.c.id == participants.c.user_id).where(_THESE)
    people = people.group_by(participants.c.user_id)

    first_list = list_id(experiment.scenario_key, experiment.started_at * NUMBERS_A_TICK)
    is_click = events.c.list_id.like(list_ids_like(experiment.scenario_key)) & (events.c.list_id >= first_list)
    is_goal = events.c.type_key.in_(select(event_types.c.key).where(event_types.c.name.in_(goal))) if goal else true()
    is_later = (events.c.occurred_at >= participants.c.since) | (events.c.occurred_at == second) | is_click
    sums = func.count(case((is_click, 1))), func.count(case((is_goal, 1))), func.sum(case((is_goal, events.c.value)))
    near = events.c.occurred_at >= second - SLOW_CLOCK
    done = people.add_columns(*sums).join(events, (events.c.user_key == users.c.key) & near)
    for user, clicks, goals, value in conn.execute(done.where(is_later, events.c.type_key != 0), given):
        found[user] = [clicks, goals, value or 0.0]
    if not goal or RATING_NAME in goal:
        is_later = (ratings.c.rated_at >= participants.c.since) | (ratings.c.rated_at == second)
        rated = people.add_columns(func.count()).join(ratings, ratings.c.user_key == users.c.key)
        for user, count in conn.execute(rated.where(is_later, ratings.c.value >= experiment.good_rating), given):
            found[user][1] += count
    return found
