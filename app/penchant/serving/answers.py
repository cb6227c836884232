"""Predictions and lists. Lists are dicts in the shape of their schemas, which are three times as quick to make."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NotRequired, TypedDict

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.schemas import serving as schemas
from penchant.schemas.serving import ListOptions, PairInContext, RankingOptions, RecommendRequest
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Rendered
from penchant_models.data import IdMap, Indices
from penchant_models.lists import Query
from penchant_models.lists.explain import Influence
from penchant_models.ranking import Ranked, Taste
from penchant_models.ranking.query import NO_ITEMS


class EntryJson(TypedDict):
    item: str
    title: str | None
    score: float
    rating: float
    source: str
    because: NotRequired[list[schemas.Reason]]


class ListJson(TypedDict):
    user: str | None
    model_version: int | None
    items: list[EntryJson]


def predict(ctx: RequestContext, asked: Sequence[PairInContext], echo: bool = True) -> schemas.Predictions:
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
    _count(sources)
    columns = ctx.shown(found.rating), ctx.shown(found.low), ctx.shown(found.high), sources
    predictions = [
        {"user": row.user, "item": row.item, "rating": rating, "low": low, "high": high, "source": source}
        for row, rating, low, high, source in zip(asked, *columns, strict=True)
    ]
    return schemas.Predictions.model_validate({"model_version": ctx.served.version, "predictions": predictions})


def recommend(ctx: RequestContext, user: str | None, options: RankingOptions) -> ListJson:
    return _listing(ctx, user, _ranked_for(ctx, user, options))


def recommend_json(
    ctx: RequestContext, users: Sequence[str], options: RankingOptions, query_string: bytes
) -> list[bytes]:
    """`recommend` as JSON, reused while the user, the items, the version and the query string stay the same."""
    cache, digest = ctx.cache.lists, hashlib.blake2s(query_string).digest()
    stamps = {user: (ctx.history(user).revision, ctx.served.serial) for user in users}
    found = {user: cached for user, stamp in stamps.items() if (cached := cache.get((user, digest), stamp))}
    missing = [user for user in stamps if user not in found]
    metrics.CACHE["hit"].inc(len(users) - len(missing))
    if len(missing) > 1 and not options.explain:
        metrics.CACHE["miss"].inc(len(missing))
        fresh = recommend_each(ctx, missing, options)
    else:
        fresh = [_ranked_for(ctx, user, options) for user in missing]
    for user, entries in zip(missing, fresh, strict=True):
        rendered = Rendered(to_json(_listing(ctx, user, entries)), _source(entries))
        found[user] = cache.put((user, digest), stamps[user], rendered)
    _count(found[user].source for user in users)
    return [found[user].body for user in users]


def recommend_for(ctx: RequestContext, request: RecommendRequest) -> ListJson:
    """For a stored user, a visitor or a group."""
    if request.ratings or request.features:
        tastes = [ctx.what_if(request.user, request.ratings, request.features)]
    else:
        tastes = [ctx.taste(user) for user in dict.fromkeys(request.users or ())] or [ctx.taste(request.user)]
    entries = _ranked(
        ctx,
        tastes,
        request,
        exclude=ctx.done_with(request.users or [request.user], request.repeats),
        candidates=None if request.candidates is None else _known(ctx, request.candidates),
        boost=ctx.served.factors(request.boost),
        context=request.context,
        group=request.group,
    )
    _count([_source(entries)])
    return _listing(ctx, request.user, entries)


def recommend_each(ctx: RequestContext, users: Sequence[str], options: RankingOptions) -> list[list[EntryJson]]:
    """The entries that `recommend` gives each of these users, worked out together."""
    query = _ranking_query(ctx, options)
    lists = {user: _ranked_for(ctx, user, options) for user in users if ctx.history(user).events}
    if others := [user for user in users if user not in lists]:
        pages = ctx.recommender.top_for_each(ctx.ratings(others), query)
        entries = iter(_entries(ctx, Ranked(*map(np.concatenate, zip(*pages, strict=True)))))
        lists |= {user: list(islice(entries, len(page.items))) for user, page in zip(others, pages, strict=True)}
    return [lists[user] for user in users]


def similar(ctx: RequestContext, item: str, options: ListOptions) -> schemas.Neighbours:
    position = int(ctx.served.find([item])[0])
    entries = _entries(ctx, ctx.recommender.similar_to(position, _query(ctx, options)))
    return schemas.Neighbours.model_validate({"item": item, "model_version": ctx.served.version, "items": entries})


def onboard(ctx: RequestContext, user: str | None, taste: Taste, options: ListOptions) -> ListJson:
    query = _query(ctx, options, exclude=ctx.done_with([user], repeats=True))  # what they have seen, they can rate
    return _listing(ctx, user, _entries(ctx, ctx.recommender.questions(taste, query)))


def _listing(ctx: RequestContext, user: str | None, entries: list[EntryJson]) -> ListJson:
    return {"user": user, "model_version": ctx.served.version, "items": entries}


def _ranked_for(ctx: RequestContext, user: str | None, options: RankingOptions) -> list[EntryJson]:
    return _ranked(ctx, [ctx.taste(user)], options, exclude=ctx.done_with([user], options.repeats))


def _ranked(ctx: RequestContext, tastes: list[Taste], options: RankingOptions, **more: Any) -> list[EntryJson]:
    query = _ranking_query(ctx, options, **more)
    ranked = ctx.recommender.top(tastes, query)
    entries = _entries(ctx, ranked)
    if options.explain:
        personal = ctx.served.version is not None  # popular items owe nothing to a user's ratings
        found = ctx.recommender.explain(tastes[0], ranked.items, query) if personal else [[]] * len(entries)
        for entry, reasons in zip(entries, found, strict=True):
            entry["because"] = _because(ctx, reasons)
    return entries


def _source(entries: list[EntryJson]) -> str | None:
    return entries[0]["source"] if entries else None


def _count(sources: Iterable[str | None]) -> None:
    for source, count in Counter(sources).items():
        if source:
            metrics.ANSWERS[source].inc(count)


def _query(ctx: RequestContext, options: ListOptions, **more: Any) -> Query:
    if options.exclude:
        more["exclude"] = np.append(more.get("exclude", NO_ITEMS), _known(ctx, options.exclude))
    return Query(n=options.n, offset=options.offset, allowed=ctx.served.allowed(options.where), **more)


def _ranking_query(ctx: RequestContext, options: RankingOptions, **more: Any) -> Query:
    return _query(
        ctx,
        options,
        include_rated=options.include_rated,
        min_rating=None if options.min_rating is None else options.min_rating - 10.0**-ctx.digits / 2,  # as shown
        order=options.order,
        diversity=options.diversity,
        **more,
    )


def _known(ctx: RequestContext, items: Sequence[str]) -> Indices:
    positions = ctx.served.find(dict.fromkeys(items))
    return positions[positions >= 0]


def _because(ctx: RequestContext, reasons: Sequence[Influence]) -> list[schemas.Reason]:
    items = ctx.recommender.items.at(np.array([reason.item for reason in reasons], np.int32))
    ratings = ctx.shown(np.array([reason.rating for reason in reasons], np.float32))
    return [
        schemas.Reason(item=item, title=ctx.served.catalogue.title(item), rating=rating, weight=reason.weight)
        for item, rating, reason in zip(items, ratings, reasons, strict=True)
    ]


def _entries(ctx: RequestContext, ranked: Ranked) -> list[EntryJson]:
    items, title = ctx.recommender.items.at(ranked.items), ctx.served.catalogue.title
    columns = items, ranked.scores.tolist(), ctx.shown(ranked.ratings), ctx.sources(ranked.sources)
    return [
        {"item": item, "title": title(item), "score": score, "rating": rating, "source": source}
        for item, score, rating, source in zip(*columns, strict=True)
    ]
