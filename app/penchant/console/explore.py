"""Explore: search, a user's ratings beside their recommendations, and an item beside its neighbours."""

from typing import Annotated, Literal

import numpy as np
from fastapi import Query, Response

from penchant import clock
from penchant.console import activity
from penchant.console.lists import TemplateRow, compared, described
from penchant.console.rendering import render, url
from penchant.console.routing import pages, see
from penchant.http.routing import Call, needs
from penchant.schemas.catalogue import ItemChange
from penchant.schemas.fields import Id, Serial, Text
from penchant.schemas.serving import ListOptions, ModelChoice, PairInContext, RankingOptions
from penchant.serving import answers
from penchant.serving.request_context import RequestContext
from penchant.store import browsing, items, users, versions
from penchant_models.rating_keys import parse_context

router = pages()

FOUND = 12
RATINGS_PER_PAGE = 15

Sort = Literal["best", "worst", "newest"]


@router.get("/console/explore", openapi_extra=needs("admin"))
def explore(call: Call, q: Text = "") -> Response:
    found: list[TemplateRow]
    if q:
        found = [item.model_dump() for item in call.db.peek(items.search, q, FOUND)]
    else:
        popular = answers.recommend(call.service.context((), ModelChoice()), None, RankingOptions(n=FOUND))
        found = described(call.db, popular["items"])
    return render(call, "explore", q=q, most=FOUND, items=found, users=call.db.peek(browsing.find_users, q, FOUND))


@router.get("/console/user", openapi_extra=needs("admin"))
def show_user(
    call: Call,
    id: Id,
    version: Serial | None = None,
    against: Serial | None = None,
    sort: Sort = "best",
    page: Annotated[int, Query(ge=1, lt=2**31)] = 1,
) -> Response:
    user, kept = call.db.read(lambda conn: (users.get(conn, id), versions.every(conn)))
    ctx = call.service.context([id], ModelChoice(version=version))
    entries, others = _recommended(call, ctx, id), None
    if against:
        others = _recommended(call, call.service.context([id], ModelChoice(version=against)), id)
        entries, others = compared(entries, others), compared(others, entries)
    return render(
        call,
        "user",
        user=user,
        here={"id": id, "version": version, "against": against, "sort": sort, "page": page},
        kept=kept,
        scale=ctx.state,
        shown=ctx.served.version,
        activity=activity.until_trained(call.db, ctx.served.version),
        entries=entries,
        others=others,
        ratings=_ratings(ctx, id, sort, page),
        per_page=RATINGS_PER_PAGE,
    )


@router.get("/console/item", openapi_extra=needs("admin"))
def show_item(call: Call, id: Id) -> Response:
    item, (total, counts) = call.db.read(lambda conn: (items.get(conn, id), browsing.item_rating_counts(conn, id)))
    ctx = call.service.context((), ModelChoice())
    return render(
        call,
        "item",
        item=item,
        total=total,
        counts=counts,
        mean=np.average(list(counts), weights=list(counts.values())) if total else None,
        scale=ctx.state,
        shown=ctx.served.version,
        neighbours=described(call.db, answers.similar(ctx, id, ListOptions())["items"]),
    )


@router.post("/console/item", openapi_extra=needs("admin"))
def hide_item(call: Call, id: Id, hidden: bool) -> Response:
    call.db.write(items.patch, id, ItemChange(hidden=hidden))
    return see(url("item", id=id))


def _recommended(call: Call, ctx: RequestContext, user: str) -> list[TemplateRow]:
    """The user's list, with reasons and intervals."""
    entries = answers.recommend(ctx, user, RankingOptions(explain=True))["items"]
    if not ctx.recommender.models:
        return described(call.db, entries)
    predicted = answers.predict(ctx, [PairInContext(user=user, item=entry["item"]) for entry in entries]).predictions
    return described(call.db, [{**dict(more), **entry} for entry, more in zip(entries, predicted, strict=True)])


def _ratings(ctx: RequestContext, user: str, sort: Sort, page: int) -> list[TemplateRow]:
    """One page of the very ratings that the list was made from."""
    history, catalogue = ctx.history(user), ctx.served.catalogue.by_key
    keys, values, times = history.item_keys, history.values, history.times
    order = np.lexsort((-times, values * {"best": -1, "worst": 1, "newest": 0}[sort]))
    return [
        stored._asdict()
        | {
            "rating": float(values[row]),
            "timestamp": clock.to_datetime(int(times[row])),
            "context": parse_context(history.contexts[row] if history.contexts else ""),
        }
        for row in order[(page - 1) * RATINGS_PER_PAGE :][:RATINGS_PER_PAGE]
        if (stored := catalogue.get(int(keys[row])))
    ]
