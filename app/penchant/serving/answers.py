"""Predictions and lists. Lists are dicts in the shape of their schemas, which are three times as quick to make."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NotRequired, TypedDict

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.schemas import serving as schemas
from penchant.schemas.events import DISMISS
from penchant.schemas.serving import ListOptions, PairInContext, RankingOptions, RecommendRequest, WhatIf
from penchant.serving.edit_log import UNKNOWN
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person, Rendered
from penchant_models.data import IdMap, Indices
from penchant_models.lists import Query
from penchant_models.lists.explain import Influence
from penchant_models.parallel import shards
from penchant_models.ranking import Ranked
from penchant_models.ranking.query import NO_ITEMS

LIST_WORK = 200  # what one list costs, in the units of `shards`


class EntryJson(TypedDict):
    item: str
    title: str | None
    score: float
    rating: float | None
    source: str
    because: NotRequired[list[schemas.Reason]]


class ListJson(TypedDict):
    user: str | None
    model_version: int | None
    items: list[EntryJson]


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
    _count(sources)
    columns = ctx.shown(found.rating), ctx.shown(found.low), ctx.shown(found.high), sources
    predictions = [
        {"user": row.user, "item": row.item, "rating": rating, "low": low, "high": high, "source": source}
        for row, rating, low, high, source in zip(asked, *columns, strict=True)
    ]
    return schemas.Predictions.model_validate({"model_version": ctx.served.version, "predictions": predictions})


def recommend(ctx: RequestContext, user: str | None, options: RankingOptions) -> ListJson:
    return _listing(ctx, user, _ranked(ctx, ctx.people([user]), options))


def recommend_json(
    ctx: RequestContext, users: Sequence[str], options: RankingOptions, query_string: bytes
) -> list[bytes]:
    """`recommend` as JSON, reused while the user, the version, the trends and the query stay the same.

    A plain list also outlasts edits of other items, unless they may bring an item into it.
    """
    cache, digest, served = ctx.cache.lists, hashlib.blake2s(query_string).digest(), ctx.served
    shared, edits = (served.serial, served.fed), served.edits.count
    stamps = {user: (ctx.history(user).revision, shared) for user in users}
    kept = {user: cache.get((user, digest), stamp) for user, stamp in stamps.items()}
    found = {user: rendered for user, rendered in kept.items() if rendered and rendered.holds(served.edits)}
    missing = [user for user in stamps if user not in found]
    metrics.CACHE["hit"].inc(len(users) - len(missing))
    people = ctx.people(missing) if missing else []
    for user, person, entries in zip(missing, people, _ranked_each(ctx, people, options), strict=True):
        listed = served.find([entry["item"] for entry in entries]).tolist()
        is_plain = options.is_plain and len(listed) == options.n and max(listed) < served.recommender.trained
        rests_on = (*listed, *person.added) if is_plain else (UNKNOWN,)
        rendered = Rendered(to_json(_listing(ctx, user, entries)), _source(entries), edits, rests_on)
        found[user] = cache.put((user, digest), stamps[user], rendered)
    _count(found[user].source for user in users)
    return [found[user].body for user in users]


def recommend_for(ctx: RequestContext, request: RecommendRequest) -> ListJson:
    """For a stored user, a visitor or a group."""
    entries = _ranked(
        ctx,
        ctx.people(list(dict.fromkeys(request.users or ()))) or [ctx.what_if(request.user, request)],
        request,
        candidates=None if request.candidates is None else _known(ctx, request.candidates),
        boost=ctx.served.filters.factors(request.boost),
        context=request.context,
        group=request.group,
    )
    _count([_source(entries)])
    return _listing(ctx, request.user, entries)


def recommend_each(ctx: RequestContext, users: Sequence[str], options: RankingOptions) -> list[list[EntryJson]]:
    """The entries that `recommend` gives each of these users, on every core, and without filling the cache."""

    def lists_of(span: tuple[int, int]) -> list[list[EntryJson]]:
        return _ranked_each(ctx, ctx.people(users[slice(*span)], keep=False), options)

    _ranking_query(ctx, options, [])  # which refuses bad options even if there is no user
    spans = shards.split(np.zeros(len(users) + 1, np.int64), LIST_WORK)
    return [entries for block in shards.run(lists_of, spans) for entries in block]


def similar(ctx: RequestContext, item: str, options: ListOptions) -> schemas.Neighbours:
    position = int(ctx.served.find([item])[0])
    entries = _entries(ctx, ctx.recommender.similar_to(position, _query(ctx, options, [])))
    return schemas.Neighbours.model_validate({"item": item, "model_version": ctx.served.version, "items": entries})


def onboard(ctx: RequestContext, who: WhatIf, options: ListOptions) -> ListJson:
    person = ctx.what_if(who.user, who)
    can_rate = bool(ctx.recommender.models)  # what they have seen, they can rate
    query = _query(ctx, options, person.done_with(repeats=can_rate))
    return _listing(ctx, who.user, _entries(ctx, ctx.recommender.questions(person.taste, query)))


def _listing(ctx: RequestContext, user: str | None, entries: list[EntryJson]) -> ListJson:
    return {"user": user, "model_version": ctx.served.version, "items": entries}


def _ranked(ctx: RequestContext, people: list[Person], options: RankingOptions, **more: Any) -> list[EntryJson]:
    excluded = [items for one in people for items in one.done_with(options.repeats)]
    query = _ranking_query(ctx, options, excluded, seed=_seed(people[0]) if options.explore else 0, **more)
    ranked = ctx.recommender.top([one.taste for one in people], query)
    entries = _entries(ctx, ranked)
    if options.explain:
        found = ctx.recommender.explain(people[0].taste, ranked.items, query)
        for entry, reasons in zip(entries, found, strict=True):
            real = (reason for reason in reasons if ctx.served.version or reason.content)  # else it is just popular
            entry["because"] = [_reason(ctx, people[0], reason) for reason in real]
    return entries


def _ranked_each(ctx: RequestContext, people: list[Person], options: RankingOptions) -> list[list[EntryJson]]:
    if len(people) < 2 or options.explain or options.explore:
        return [_ranked(ctx, [person], options) for person in people]
    asked = [(person.taste, person.done_with(options.repeats)) for person in people]
    pages = ctx.recommender.tops(asked, _ranking_query(ctx, options, []))
    entries = iter(_entries(ctx, Ranked(*map(np.concatenate, zip(*pages, strict=True)))))
    return [list(islice(entries, len(page.items))) for page in pages]


def _seed(person: Person) -> int:
    """The same for each page that a user or a visitor asks for."""
    return zlib.crc32(person.user.encode() or person.taste.actions.items.tobytes())


def _source(entries: list[EntryJson]) -> str | None:
    return entries[0]["source"] if entries else None


def _count(sources: Iterable[str | None]) -> None:
    for source, count in Counter(sources).items():
        if source:
            metrics.ANSWERS[source].inc(count)


def _query(ctx: RequestContext, options: ListOptions, excluded: list[Indices], **more: Any) -> Query:
    """Events keep items out by `excluded` alone, since the model cannot tell apart types that are new to it."""
    if options.exclude:
        excluded = [*excluded, _known(ctx, options.exclude)]
    exclude, allowed = np.concatenate(excluded) if excluded else NO_ITEMS, ctx.served.allowed(options.where)
    return Query(options.n, options.offset, allowed, exclude, repeats=True, trends=ctx.served.trends, **more)


def _ranking_query(ctx: RequestContext, options: RankingOptions, excluded: list[Indices], **more: Any) -> Query:
    if options.min_rating is not None or options.order == "rating":
        ctx.served.need_ratings("order=rating" if options.min_rating is None else "min_rating")
    return _query(
        ctx,
        options,
        excluded,
        include_rated=options.include_rated,
        min_rating=None if options.min_rating is None else options.min_rating - 10.0**-ctx.digits / 2,  # as shown
        order=options.order,
        window=options.window,
        keys=ctx.served.keys,
        explore=options.explore,
        diversity=options.diversity,
        **more,
    )


def _known(ctx: RequestContext, items: Sequence[str]) -> Indices:
    positions = ctx.served.find(dict.fromkeys(items))
    return positions[positions >= 0]


def _reason(ctx: RequestContext, person: Person, reason: Influence) -> schemas.Reason:
    position, rating, kind = np.array([reason.item], np.int32), None, None
    (item,), (title,) = ctx.recommender.items.at(position), ctx.served.titles(position)
    if reason.rating is None:
        own = [name for name, items in person.events.items() if name != DISMISS and reason.item in items]
        kind = own[ctx.recommender.ranker.types.find(own).tolist().index(person.taste.actions.types[reason.action])]
    else:
        (rating,) = ctx.shown(np.array([reason.rating], np.float32))
    return schemas.Reason(
        item=item, title=title, rating=rating, type=kind, weight=reason.weight, content=reason.content
    )


def _entries(ctx: RequestContext, ranked: Ranked) -> list[EntryJson]:
    items, titles = ctx.recommender.items.at(ranked.items), ctx.served.titles(ranked.items)
    ratings: Sequence[float | None] = ctx.shown(ranked.ratings) if ctx.recommender.models else [None] * len(items)
    columns = items, titles, ranked.scores.tolist(), ratings, ctx.sources(ranked.sources)
    return [
        {"item": item, "title": title, "score": score, "rating": rating, "source": source}
        for item, title, score, rating, source in zip(*columns, strict=True)
    ]
