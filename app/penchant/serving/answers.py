"""Predictions and single lists."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.schemas import serving as schemas
from penchant.schemas.serving import (
    ListOptions,
    PairInContext,
    RankingOptions,
    RecommendRequest,
    SimilarRequest,
    WhatIf,
)
from penchant.serving.edit_log import UNKNOWN
from penchant.serving.filters import second_of
from penchant.serving.list_queries import like, list_query
from penchant.serving.listings import EntryJson, ListJson, count, liked, listings, source_of
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person, Rendered
from penchant_models.data import IdMap, Indices
from penchant_models.parallel import shards

LIST_WORK = 200  # what one list costs, in the units of `shards`
_USUAL = RankingOptions()


def predict(ctx: RequestContext, asked: Sequence[PairInContext], echo: bool = True) -> schemas.Predictions:
    ctx.served.need_ratings("a prediction")
    if not asked:
        return schemas.Predictions(model_version=ctx.served.version, predictions=[])
    users = IdMap(dict.fromkeys(row.user for row in asked))
    found = ctx.recommender.predict_at(
        ctx.ratings(users.ids),
        users.find(row.user for row in asked),
        ctx.served.find(row.item for row in asked),
        [row.context or {} for row in asked] if any(row.context for row in asked) else None,
        echo=echo,
    )
    sources = ctx.sources(found.source)
    count(sources)
    columns = ctx.shown(found.rating), ctx.shown(found.low), ctx.shown(found.high), sources
    predictions = [
        {"user": row.user, "item": row.item, "rating": rating, "low": low, "high": high, "source": source}
        for row, rating, low, high, source in zip(asked, *columns, strict=True)
    ]
    return schemas.Predictions.model_validate({"model_version": ctx.served.version, "predictions": predictions})


def recommend(ctx: RequestContext, user: str | None, options: RankingOptions) -> ListJson:
    return listing(ctx, user, ctx.people([user]), options)[0]


def recommend_json(
    ctx: RequestContext, users: Sequence[str], options: RankingOptions, query_string: bytes
) -> list[bytes]:
    """`recommend` as JSON, reused while the user, the version, the trends and the query stay the same.

    A plain list also outlasts edits of other items, unless they may bring an item into it.
    """
    cache, digest, served = ctx.cache.lists, hashlib.blake2s(query_string).digest(), ctx.served
    shared, edits = (served.serial, served.fed, second_of(options.where)), served.edits.count
    stamps = {user: (ctx.history(user).revision, shared) for user in users}
    kept = {user: cache.get((user, digest), stamp) for user, stamp in stamps.items()}
    found = {user: rendered for user, rendered in kept.items() if rendered and rendered.holds(served.edits)}
    missing = [user for user in stamps if user not in found]
    metrics.CACHE["hit"].inc(len(users) - len(missing))
    if missing:
        people, is_plain = ctx.people(missing), options.is_plain
        for user, person, (answer, items) in zip(missing, people, _each(ctx, missing, people, options), strict=True):
            listed = items.tolist()
            is_known = len(listed) == options.n and max(listed) < served.recommender.trained
            rests_on = (*listed, *person.added) if is_plain and is_known else (UNKNOWN,)
            rendered = Rendered(to_json(answer), source_of(answer), edits, rests_on)
            found[user] = cache.put((user, digest), stamps[user], rendered)
    count(found[user].source for user in users)
    return [found[user].body for user in users]


def recommend_for(ctx: RequestContext, request: RecommendRequest) -> ListJson:
    """For a stored user, a visitor or a group."""
    people = ctx.people(list(dict.fromkeys(request.users or ()))) or [ctx.what_if(request.user, request)]
    answer, _ = listing(ctx, request.user, people, request, group=request.group)
    count([source_of(answer)])
    return answer


def recommend_each(ctx: RequestContext, users: Sequence[str], options: RankingOptions) -> list[list[EntryJson]]:
    """The entries that `recommend` gives each of these users, on every core, and without filling the cache."""

    def lists_of(span: tuple[int, int]) -> list[list[EntryJson]]:
        own = users[slice(*span)]
        return [answer["items"] for answer, _ in _each(ctx, own, ctx.people(own, keep=False), options)]

    list_query(ctx, options, (), ())  # which refuses bad options even if there is no user
    spans = shards.split(np.zeros(len(users) + 1, np.int64), LIST_WORK)
    return [entries for block in shards.run(lists_of, spans) for entries in block]


def similar(ctx: RequestContext, item: str, options: ListOptions, by: str | None = None) -> dict[str, Any]:
    answer, _ = listing(ctx, None, ctx.people([None]), options, like=like(ctx, [item], by))
    return {"item": item, **{name: value for name, value in answer.items() if name != "user"}}


def similar_for(ctx: RequestContext, request: SimilarRequest) -> ListJson:
    person = ctx.what_if(request.user, request)
    cart = like(ctx, request.items, request.by, personal=len(person.taste.actions) > 0)
    return listing(ctx, request.user, [person], request, like=cart)[0]


def onboard(ctx: RequestContext, who: WhatIf, options: ListOptions) -> ListJson:
    person = ctx.what_if(who.user, who)
    can_rate = bool(ctx.recommender.models)  # what they have seen, they can rate
    query = list_query(ctx, options, [person], person.done_with(repeats=can_rate))
    return listings(ctx, [who.user], [ctx.recommender.questions(person.taste, query)], options)[0]


def listing(
    ctx: RequestContext,
    user: str | None,
    people: Sequence[Person],
    options: ListOptions,
    taken: Sequence[Indices] = (),
    **more: Any,
) -> tuple[ListJson, Indices]:
    """A list without the `taken` items, and the positions that it shows."""
    ranking = options if isinstance(options, RankingOptions) else _USUAL
    excluded = [*taken, *(items for one in people for items in one.done_with(ranking.repeats))]
    query = list_query(
        ctx, options, people, excluded, seed=_seed(user or people[0].user, people[0]) if ranking.explore else 0, **more
    )
    ranked = ctx.recommender.top([one.taste for one in people], query)
    [answer], items = listings(ctx, [user], [ranked], options), ranked.items[options.offset :]
    if ranking.explain:
        for entry, reasons in zip(answer["items"], ctx.recommender.explain(people[0].taste, items, query), strict=True):
            entry["because"] = [
                liked(ctx, people[0], reason) | {"weight": reason.weight, "content": reason.content}
                for reason in reasons
                if ctx.served.version or reason.content  # or else the item is just popular
                if not ctx.for_token or ctx.served.is_visible(np.array([reason.item], np.int32))
            ]
    return answer, items


def _each(
    ctx: RequestContext, users: Sequence[str], people: list[Person], options: RankingOptions
) -> list[tuple[ListJson, Indices]]:
    if len(people) < 2 or options.explain or options.explore or options.pin:
        return [listing(ctx, user, [person], options) for user, person in zip(users, people, strict=True)]
    asked = [(person.taste, person.done_with(options.repeats)) for person in people]
    lists = ctx.recommender.tops(asked, list_query(ctx, options, (), ()))
    return list(zip(listings(ctx, users, lists, options), (one.items for one in lists), strict=True))


def _seed(user: str, person: Person) -> int:
    """The same for each page that a user or a visitor asks for."""
    return zlib.crc32(user.encode() or person.taste.actions.items.tobytes())
