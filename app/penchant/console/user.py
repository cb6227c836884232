"""A user's history beside their list."""

from typing import Literal

import numpy as np
from fastapi import Response

from penchant import clock
from penchant.console import activity
from penchant.console.lists import PageNumber, TemplateRow, compared, described
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.http.routing import Call, needs
from penchant.schemas.fields import Id, Serial
from penchant.schemas.serving import ModelChoice, PairInContext, RankingOptions
from penchant.serving import answers
from penchant.serving.request_context import RequestContext
from penchant.store import users, versions
from penchant_models.rating_keys import parse_context

router = pages()

ACTIONS_PER_PAGE = 15

Sort = Literal["newest", "best", "worst"]  # the last two show ratings alone


@router.get("/console/user", openapi_extra=needs("admin"))
def show_user(
    call: Call,
    id: Id,
    version: Serial | None = None,
    against: Serial | None = None,
    sort: Sort = "newest",
    page: PageNumber = 1,
) -> Response:
    user, kept = call.db.read(lambda conn: (users.get(conn, id), versions.every(conn)))
    ctx = call.service.context([id], ModelChoice(version=version))
    lists = {ctx.served.version: _recommended(call, ctx, id)}
    if against and against != ctx.served.version:
        lists[against] = _recommended(call, call.service.context([id], ModelChoice(version=against)), id)
        older, newer = sorted(lists, key=lambda number: number or 0)
        lists = {older: lists[older], newer: compared(lists[newer], lists[older])}
    actions, more = _actions(ctx, id, sort, page)
    return render(
        call,
        "user",
        user=user,
        here={"id": id, "version": version, "against": against, "sort": sort, "page": page},
        kept={one.version: one for one in kept},
        scale=ctx.state,
        shown=ctx.served.version,
        activity=activity.until_trained(call.db, ctx.served.version),
        lists=lists,
        actions=actions,
        more=more,
    )


def _recommended(call: Call, ctx: RequestContext, user: str) -> list[TemplateRow]:
    """The user's list, with reasons and intervals."""
    entries = answers.recommend(ctx, user, RankingOptions(explain=True))["items"]
    if not ctx.recommender.models:
        return described(call.db, entries)
    predicted = answers.predict(ctx, [PairInContext(user=user, item=entry["item"]) for entry in entries]).predictions
    return described(call.db, [{**dict(more), **entry} for entry, more in zip(entries, predicted, strict=True)])


def _actions(ctx: RequestContext, user: str, sort: Sort, page: int) -> tuple[list[TemplateRow], bool]:
    """One page of the very ratings and events that the list was made from, and whether another follows."""
    history, catalogue = ctx.history(user), ctx.served.catalogue.by_key
    events, rated = history.events if sort == "newest" else {}, len(history.values)
    keys = np.concatenate([history.item_keys, *(done.items for done in events.values())])
    times = np.concatenate([history.times, *(done.times for done in events.values())])
    sign = -1 if sort == "best" else 1
    types = [name for name, done in events.items() for _ in done.items]
    order = np.argsort(-times) if sort == "newest" else np.lexsort((-times, history.values * sign))

    def action(row: int) -> dict[str, object]:
        if row >= rated:
            return {"type": types[row - rated], "context": {}}
        context = parse_context(history.contexts[row] if history.contexts else "")
        return {"type": None, "rating": float(history.values[row]), "context": context}

    shown: list[TemplateRow] = [
        stored._asdict() | action(row) | {"timestamp": clock.to_datetime(int(times[row]))}
        for row in order[(page - 1) * ACTIONS_PER_PAGE :][:ACTIONS_PER_PAGE]
        if (stored := catalogue.get(int(keys[row])))
    ]
    return shown, len(order) > page * ACTIONS_PER_PAGE
