"""Scenarios. Every change renews the shared revision, so all processes follow it with their next request."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from penchant import limits
from penchant.errors import Conflict, Invalid, NotFound
from penchant.schemas.experiments import Options, Scenario
from penchant.store import state
from penchant.store.sql import Prepared
from penchant.store.tables import RUNNING, arms, experiments, scenario_days, scenarios, versions
from penchant.store.tables import state as state_row

_REVISION = Prepared(select(state_row.c.scenarios_revision))
_SHOWN = select(
    scenarios, experiments.c.name.label("experiment"), experiments.c.key.label("experiment_key"), experiments.c.seed
).outerjoin(experiments, (experiments.c.scenario_key == scenarios.c.key) & RUNNING)


class StoredArm(NamedTuple):
    name: str
    options: Options
    weight: float


class StoredScenario(NamedTuple):
    key: int
    name: str
    options: Options
    experiment_key: int | None  # this and the rest are of the running experiment
    seed: int | None
    arms: list[StoredArm]


def put(conn: Connection, name: str, options: Options) -> Scenario:
    state.lock(conn)
    check_version(conn, options)
    if not conn.execute(update(scenarios).where(scenarios.c.name == name).values(options=options)).rowcount:
        if conn.execute(select(func.count()).select_from(scenarios)).scalar_one() >= limits.SCENARIOS:
            raise Invalid(f"there are {limits.SCENARIOS} scenarios already, which is the limit")
        conn.execute(insert(scenarios).values(name=name, options=options))
    renew(conn)
    return get(conn, name)


def get(conn: Connection, name: str) -> Scenario:
    return Scenario(**_row(conn, name)._mapping)


def key_of(conn: Connection, name: str) -> int:
    return int(_row(conn, name).key)


def every(conn: Connection) -> list[Scenario]:
    return [Scenario(**row._mapping) for row in conn.execute(_SHOWN.order_by(scenarios.c.name))]


def remove(conn: Connection, name: str) -> None:
    """For `write_alone`. The records of its lists are left to expire."""
    if (row := _row(conn, name)).experiment:
        raise Conflict(f"the experiment {row.experiment!r} is running on the scenario; stop it first")
    conn.execute(delete(scenario_days).where(scenario_days.c.scenario_key == row.key))
    conn.execute(delete(scenarios).where(scenarios.c.key == row.key))
    renew(conn)


def renew(conn: Connection) -> None:
    state.change(conn, scenarios_revision=state.new_revision())


def revision(conn: Connection) -> int:
    return int(_REVISION(conn)[0][0])


def in_force(conn: Connection) -> list[StoredScenario]:
    running = select(arms).join(experiments, experiments.c.key == arms.c.experiment_key).where(RUNNING)
    own = defaultdict(list)
    for arm in conn.execute(running.order_by(arms.c.number)):
        own[arm.experiment_key].append(StoredArm(arm.name, arm.options, arm.weight))
    rows = conn.execute(_SHOWN)
    return [
        StoredScenario(row.key, row.name, row.options, row.experiment_key, row.seed, own[row.experiment_key])
        for row in rows
    ]


def named_versions(conn: Connection) -> dict[int, str]:
    """The artifacts of the versions that a scenario or a running experiment names."""
    named = {
        options.get("version") or 0
        for one in in_force(conn)
        for options in (one.options, *(arm.options for arm in one.arms))
    }
    return dict(conn.execute(select(*versions.c["version", "artifact"]).where(versions.c.version.in_(named))).all())


def check_version(conn: Connection, options: Options) -> None:
    """Under the shared row's lock, which pruning takes too."""
    if (version := options.get("version")) and not conn.scalar(
        select(versions.c.version).where(versions.c.version == version)
    ):
        raise NotFound(f"there is no version {version}; it may have been pruned")


def _row(conn: Connection, name: str) -> Row[*tuple[Any, ...]]:
    if row := conn.execute(_SHOWN.where(scenarios.c.name == name)).first():
        return row
    raise NotFound(f"there is no scenario {name!r}")
