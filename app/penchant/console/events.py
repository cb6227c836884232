"""Events: how many arrive, which of them are the goal, and what is trending."""

from collections import Counter
from datetime import date
from typing import Annotated, NamedTuple

from fastapi import Form, Response
from sqlalchemy import Connection

from penchant import clock
from penchant.console.lists import described
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see
from penchant.http.routing import Call, needs
from penchant.schemas.events import DISMISS
from penchant.schemas.service import Goal
from penchant.schemas.serving import ModelChoice, RankingOptions
from penchant.serving import answers
from penchant.store import event_days, events, state
from penchant_models.config import Window
from penchant_models.data.actions import DAY, RATING_NAME

router = pages()

DAYS = 30
SERIES = 6  # in a chart, which has that many colours


class Volume(NamedTuple):
    days: list[date]
    series: dict[str, list[int]]  # by type, the commonest first


def volume(conn: Connection) -> Volume | None:
    """The days up to the newest event, so that an old log shows too."""
    if (last := event_days.newest_day(conn)) is None:
        return None
    days = range(last + 1 - DAYS, last + 1)
    counts = Counter(event_days.since(conn, days.start))
    by_type = ((name, [counts[day, key] for day in days]) for name, key in events.types(conn).items())
    series = sorted((one for one in by_type if any(one[1])), key=lambda one: -sum(one[1]))
    if len(series) > SERIES:
        rest = zip(*(own for _, own in series[SERIES - 1 :]), strict=True)
        series[SERIES - 1 :] = [("Others", [sum(day) for day in rest])]
    return Volume([clock.to_datetime(day * DAY).date() for day in days], dict(series))


@router.get("/console/events", openapi_extra=needs("admin"))
def show_events(call: Call, window: Window = "day") -> Response:
    def read(conn: Connection) -> dict[str, object]:
        counts, goal, ratings = event_days.by_type(conn), state.goal(conn), state.read_totals(conn).ratings
        types = Counter(dict.fromkeys(goal, 0))
        types.update({name: counts[key] for name, key in events.types(conn).items() if counts.get(key)})
        types.update({RATING_NAME: ratings} if ratings else {})
        return {"volume": volume(conn), "types": types.most_common(), "goal": goal}

    ctx = call.service.context((), ModelChoice())
    trending = described(
        call.db, answers.recommend(ctx, None, RankingOptions(order="trending", window=window))["items"]
    )
    return render(call, "events", window=window, trending=trending, dismiss=DISMISS, **call.db.read(read))


@router.post("/console/goal", openapi_extra=needs("admin"))
def set_goal(call: Call, goal: Annotated[Goal, Form()] = []) -> Response:  # noqa: B006
    call.db.write_alone(state.set_goal, goal)
    return see(url("events"))
