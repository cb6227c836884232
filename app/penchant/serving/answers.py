"""Predictions and single lists."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.experiments.scenarios import ScenarioRequest, shown_days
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
from penchant.serving.listings import ListJson, count, liked, listings, record, source_of, spelled_keys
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
    return record(ctx, options, *listing(ctx, user, ctx.people([user]), options))


def recommend_json(
    ctx: RequestContext, users: Sequence[str], options: RankingOptions, query_string: bytes
) -> list[bytes]:
    """`recommend` as JSON, reused while the user, the version, the trends and the query stay the same.

    A plain list also outlasts edits of other items, unless they may bring an item into it.
    """
    variant = options.variant if isinstance(options, ScenarioRequest) else None
    cache, digest, served = ctx.cache.lists, hashlib.blake2s(query_string).digest(), ctx.served
    shared = served.serial, served.fed, variant and ctx.scenarios, *map(second_of, options.wheres)
    edits = served.edits.count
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
            keys = spelled_keys(ctx, items) if variant else ""
            rendered = Rendered(to_json(answer), source_of(answer), keys, edits, rests_on)
            found[user] = cache.put((user, digest), stamps[user], rendered)
    count(found[user].source for user in users)
    if variant is None:
        return [found[user].body for user in users]
    ending = b'"}' if variant.arm_name is None else b'","arm":%b}' % to_json(variant.arm_name)
    ids = (ctx.recorder.record(variant, user, found[user].item_keys).encode() for user in users)
    return [b'%b,"list_id":"%b%b' % (found[user].body[:-1], own, ending) for user, own in zip(users, ids, strict=True)]


def recommend_for(ctx: RequestContext, request: RecommendRequest, options: ListOptions | None = None) -> ListJson:
    """For a stored user, a visitor or a group. Here and below, `options` stand in for the request's own."""
    people, options = ctx.people(list(dict.fromkeys(request.users or ()))), options or request
    answer, items = listing(ctx, request.user, people or [ctx.what_if(request.user, request)], options)
    count([source_of(answer)])
    return record(ctx, options, answer, items)


def recommend_each(ctx: RequestContext, users: Sequence[str], options: RankingOptions) -> list[ListJson]:
    """What `recommend` gives each of these users, on every core, and without filling the cache."""

    def lists_of(span: tuple[int, int]) -> list[ListJson]:
        own = users[slice(*span)]
        return [record(ctx, options, *found) for found in _each(ctx, own, ctx.people(own, keep=False), options)]

    list_query(ctx, options, (), ())  # which refuses bad options even if there is no user
    spans = shards.split(np.zeros(len(users) + 1, np.int64), LIST_WORK)
    return [answer for block in shards.run(lists_of, spans) for answer in block]


def similar(ctx: RequestContext, item: str, options: ListOptions, by: str | None = None) -> dict[str, Any]:
    answer = record(ctx, options, *listing(ctx, None, ctx.people([None]), options, like=like(ctx, [item], by)))
    return {"item": item, **{name: value for name, value in answer.items() if name != "user"}}


def similar_for(ctx: RequestContext, request: SimilarRequest, options: ListOptions) -> ListJson:
    person = ctx.what_if(request.user, request)
    cart = like(ctx, request.items, request.by, personal=len(person.taste.actions) > 0)
    return record(ctx, options, *listing(ctx, request.user, [person], options, like=cart))


def onboard(ctx: RequestContext, who: WhatIf, options: ListOptions) -> ListJson:
    person = ctx.what_if(who.user, who)
    can_rate = bool(ctx.recommender.models)  # what they have seen, they can rate
    excluded = [*person.done_with(repeats=can_rate), *_shown_before(ctx, who.user, options)]
    ranked = ctx.recommender.questions(person.taste, list_query(ctx, options, [person], excluded))
    return record(ctx, options, listings(ctx, [who.user], [ranked], options)[0], ranked.items[options.offset :])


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
    excluded = [
        *taken,
        *(items for one in people for items in one.done_with(ranking.repeats)),
        *_shown_before(ctx, user, options),
    ]
    query = list_query(
        ctx, options, people, excluded, seed=_seed(user or people[0].user, people[0]) if ranking.explore else 0, **more
    )
    ranked = ctx.recommender.top([one.taste for one in people], query)
    [answer], items = listings(ctx, [user], [ranked], options), ranked.items[options.offset :]
    if ranking.explain and len(people) == 1 and not query.like:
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
    if len(people) < 2 or options.explain or options.explore or options.pin or shown_days(options):
        return [listing(ctx, user, [person], options) for user, person in zip(users, people, strict=True)]
    asked = [(person.taste, person.done_with(options.repeats)) for person in people]
    lists = ctx.recommender.tops(asked, list_query(ctx, options, (), ()))
    return list(zip(listings(ctx, users, lists, options), (one.items[options.offset :] for one in lists), strict=True))


def _shown_before(ctx: RequestContext, user: str | None, options: ListOptions) -> list[Indices]:
    if not (user and isinstance(options, ScenarioRequest) and options.exclude_shown_days):
        return []
    return [ctx.served.positions(ctx.recorder.recent_items(options.variant, user, options.exclude_shown_days))]


def _seed(user: str, person: Person) -> int:
    """The same for each page that a user or a visitor asks for."""
    return zlib.crc32(user.encode() or person.taste.actions.items.tobytes())
