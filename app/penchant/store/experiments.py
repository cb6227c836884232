"""Starting, reading and stopping experiments."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from penchant import clock
from penchant.errors import Conflict, Invalid, NotFound
from penchant.schemas.experiments import NewExperiment, Options, ScenarioOptions
from penchant.store import participants, scenarios, state, tables
from penchant.store.tables import arms, experiments

GOOD_SHARE = 0.7  # of the way up the scale, from which a rating is a goal: 4 and 5 of five stars
_DEFAULTS = ScenarioOptions().model_dump(mode="json")
_LIFTED = {"where": {}, "max_per": 2**31}  # for one feature: no condition, and no cap
type Record = Row[*tuple[Any, ...]]


def on_top(scenario: Options, arm: Options) -> Options:
    """An arm's options replace the scenario's, but conditions and caps do so feature by feature.

    What the arm sets back to the default is left out.
    """
    joined = {name: scenario.get(name, {}) | arm[name] for name in _LIFTED if name in arm}
    lifted = {name: {key: one for key, one in own.items() if one != _LIFTED[name]} for name, own in joined.items()}
    return {
        name: value for name, value in (scenario | arm | lifted).items() if name not in arm or value != _DEFAULTS[name]
    }


def replacing(scenario: Options, wanted: Options) -> Options:
    """The arm that turns the scenario's options into the wanted ones."""
    arm = {name: _DEFAULTS[name] for name in scenario} | wanted
    return arm | {
        name: dict.fromkeys(scenario[name], _LIFTED[name]) | arm[name] for name in _LIFTED if name in scenario
    }


def start(conn: Connection, new: NewExperiment) -> None:
    now = state.lock(conn)
    if running := scenarios.get(conn, new.scenario).experiment:
        raise Conflict(f"the experiment {running!r} is running on that scenario already")
    if conn.scalar(select(experiments.c.key).where(experiments.c.name == new.name)):
        raise Conflict(f"there is an experiment named {new.name!r} already")
    row = insert(experiments).values(
        **new.model_dump(include={"name", "scenario", "metric"}),
        scenario_key=scenarios.key_of(conn, new.scenario),
        goal=state.goal(conn),
        good_rating=now.rating_min + GOOD_SHARE * (now.rating_max - now.rating_min),
        seed=state.new_revision(),
        started_at=clock.now(),
    )
    key = conn.execute(row.returning(experiments.c.key)).scalar_one()
    for number, ((name, options), share) in enumerate(zip(new.arms.items(), new.shares(), strict=True)):
        scenarios.check_version(conn, options.given())
        conn.execute(
            insert(arms).values(experiment_key=key, number=number, name=name, options=options.given(), weight=share)
        )
    scenarios.renew(conn)


def get(conn: Connection, name: str) -> tuple[Record, Sequence[Record]]:
    """With its arms, the control first."""
    if not (row := conn.execute(select(experiments).where(experiments.c.name == name)).first()):
        raise NotFound(f"there is no experiment {name!r}")
    return row, conn.execute(select(arms).where(arms.c.experiment_key == row.key).order_by(arms.c.number)).all()


def names(conn: Connection) -> Sequence[str]:
    """The newest first."""
    return conn.scalars(select(experiments.c.name).order_by(experiments.c.key.desc())).all()


def stop(conn: Connection, name: str, adopt: str | None) -> None:
    """Its totals stay as they are now. One that has stopped can still have an arm adopted."""
    state.lock(conn)
    participants.lock_running(conn)
    row, own = get(conn, name)
    options = {arm.name: arm.options for arm in own}
    if adopt is not None:
        if row.adopted not in (None, adopt):
            raise Conflict(f"the arm {row.adopted!r} has been adopted already; change the scenario itself")
        if adopt not in options:
            raise Invalid(f"adopt: the experiment has no arm {adopt!r}, only {', '.join(options)}")
        scenario = scenarios.get(conn, row.scenario)
        if scenario.experiment not in (None, name):
            raise Conflict(f"the experiment {scenario.experiment!r} is now running on the scenario")
        scenarios.put(conn, row.scenario, on_top(scenario.options, options[adopt]))
    ended = {"stopped_at": row.stopped_at or clock.now(), "adopted": adopt or row.adopted}
    conn.execute(update(experiments).where(experiments.c.key == row.key).values(ended))
    conn.execute(delete(tables.participants).where(tables.participants.c.experiment_key == row.key))
    scenarios.renew(conn)


def remove(conn: Connection, name: str) -> None:
    row, _ = get(conn, name)
    if row.stopped_at is None:
        raise Conflict(f"the experiment {name!r} is running; stop it first")
    conn.execute(delete(arms).where(arms.c.experiment_key == row.key))
    conn.execute(delete(experiments).where(experiments.c.key == row.key))
