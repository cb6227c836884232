"""Each scenario's running totals by day, and the list ids that tie a click to its scenario."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from sqlalchemy import Connection, select

from penchant import clock
from penchant.schemas.experiments import Day, Figures, ScenarioStats
from penchant.store import scenarios, state
from penchant.store.sql import among, upsert
from penchant.store.tables import scenario_days
from penchant.store.tables import scenarios as saved
from penchant_models.data.actions import DAY

NUMBERS_A_TICK = 1024  # a list's number is its time times this, plus a number of its process's own
Click = tuple[str, int, int, float]  # an event's list id, time, type key and value
_FIGURES = list(Figures.model_fields)
_LIST_ID = re.compile(r"s([1-9][0-9]{0,8})-[0-9a-f]{16}")


def list_id(scenario_key: int, number: int) -> str:
    """It names its scenario, so a click needs no look-up, and may come before its list is stored."""
    return f"s{scenario_key}-{number:016x}"


def list_ids_like(scenario_key: int) -> str:
    return f"s{scenario_key}-{'_' * 16}"


def add(conn: Connection, amounts: Mapping[tuple[int, int], Sequence[float]]) -> None:
    """By scenario key and day: lists, clicks, goals and value. Those of a deleted scenario are dropped."""
    existing = set(
        conn.scalars(select(saved.c.key).where(among(saved.c.key, "keys")), {"keys": {key for key, _ in amounts}})
    )
    rows = [
        dict(zip(scenario_days.c.keys(), (*key, *amounts[key]), strict=True))
        for key in sorted(amounts)
        if key[0] in existing
    ]
    if rows:
        added = upsert(conn, scenario_days)
        sums = {name: scenario_days.c[name] + added.excluded[name] for name in _FIGURES}
        conn.execute(added.on_conflict_do_update(index_elements=["scenario_key", "day"], set_=sums), rows)


def count_clicks(conn: Connection, types: Mapping[str, int], added: Sequence[Click], replaced: Sequence[Click]) -> None:
    amounts: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0.0])
    goal = state.goal(conn) if added or replaced else []
    goal_keys = {types.get(name) for name in goal or types}
    for sign, clicks in (1, added), (-1, replaced):
        for named, time, kind, value in clicks:
            if found := _LIST_ID.fullmatch(named):
                own, is_goal = amounts[int(found[1]), time // DAY], kind in goal_keys
                own[1:] = own[1] + sign, own[2] + sign * is_goal, own[3] + sign * is_goal * value
    if amounts:
        add(conn, amounts)


def stats(conn: Connection, name: str, days: int) -> ScenarioStats:
    """Every one of the days, the oldest first."""
    today, key = clock.now() // DAY, scenarios.key_of(conn, name)
    wanted = select(scenario_days).where(scenario_days.c.scenario_key == key, scenario_days.c.day > today - days)
    stored = {row.day: row._asdict() for row in conn.execute(wanted)}
    numbers = range(today - days + 1, today + 1)
    shown = [Day(**stored.get(number, {}) | {"day": date(1970, 1, 1) + timedelta(number)}) for number in numbers]
    totals = {name: sum(getattr(day, name) for day in shown) for name in _FIGURES}
    return ScenarioStats(scenario=name, days=shown, **totals)
