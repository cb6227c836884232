"""Predictions and lists, as plain data in the shape of their schemas."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.schemas.serving import ListOptions, Occasion, RankingOptions, RecommendRequest
from penchant.serving.profiles import Rendered
from penchant.serving.scene import Scene
from penchant_models.data import IdMap, Indices
from penchant_models.explain import Reason
from penchant_models.lists import Query, Ranked, Taste

Document = dict[str, Any]


def predict(scene: Scene, asked: Sequence[Occasion]) -> Document:
    if not asked:
        return {"model_version": scene.edition.version, "predictions": []}
    users = IdMap(dict.fromkeys(row.user for row in asked))
    found = scene.recommender.predict_at(
        scene.ratings(users.ids),
        users.find(row.user for row in asked),
        scene.edition.find(row.item for row in asked),
        [row.context or {} for row in asked] if any(row.context for row in asked) else None,
    )
    sources = scene.sources(found.source)
    _count(sources)
    columns = scene.shown(found.rating), scene.shown(found.low), scene.shown(found.high), sources
    predictions = [
        {"user": row.user, "item": row.item, "rating": rating, "low": low, "high": high, "source": source}
        for row, rating, low, high, source in zip(asked, *columns, strict=True)
    ]
    return {"model_version": scene.edition.version, "predictions": predictions}


def recommend(scene: Scene, user: str | None, options: RankingOptions) -> Document:
    return _listing(scene, user, _ranked(scene, [scene.taste(user)], options))


def recommend_json(scene: Scene, users: Sequence[str], options: RankingOptions, spelled: bytes) -> list[bytes]:
    """`recommend` as JSON, reused while the user, the items, the version and the options as `spelled` hold."""
    cache, digest = scene.profiles.lists, hashlib.blake2s(spelled).digest()
    stamps = {user: (scene.history(user).revision, scene.edition.serial) for user in users}
    found = {user: cached for user, stamp in stamps.items() if (cached := cache.get((user, digest), stamp))}
    missing = [user for user in stamps if user not in found]
    metrics.CACHE["hit"].inc(len(users) - len(missing))
    if len(missing) > 1 and not options.explain:
        metrics.CACHE["miss"].inc(len(missing))
        fresh = recommend_each(scene, missing, options)
    else:
        fresh = [_ranked(scene, [scene.taste(user)], options) for user in missing]
    for user, entries in zip(missing, fresh, strict=True):
        rendered = Rendered(to_json(_listing(scene, user, entries)), _source(entries))
        found[user] = cache.put((user, digest), stamps[user], rendered)
    _count(found[user].source for user in users)
    return [found[user].body for user in users]


def recommend_for(scene: Scene, request: RecommendRequest) -> Document:
    """For a stored user, a visitor or a group."""
    if request.ratings or request.features:
        tastes = [scene.what_if(request.user, request.ratings, request.features)]
    else:
        tastes = [scene.taste(user) for user in dict.fromkeys(request.users or ())] or [scene.taste(request.user)]
    entries = _ranked(
        scene,
        tastes,
        request,
        candidates=None if request.candidates is None else _known(scene, request.candidates),
        boost=scene.edition.factors(request.boost),
        context=request.context,
        group=request.group,
    )
    _count([_source(entries)])
    return _listing(scene, request.user, entries)


def recommend_each(scene: Scene, users: Sequence[str], options: RankingOptions) -> list[list[Document]]:
    """The entries that `recommend` gives each of these users, worked out together."""
    query = _ranking_query(scene, options)
    if not users:
        return []
    pages = scene.recommender.top_for_each(scene.ratings(users), query)
    entries = iter(_entries(scene, Ranked(*map(np.concatenate, zip(*pages, strict=True)))))
    return [list(islice(entries, len(page.items))) for page in pages]


def similar(scene: Scene, item: str, options: ListOptions) -> Document:
    position = int(scene.edition.find([item])[0])
    entries = _entries(scene, scene.recommender.similar_to(position, _query(scene, options)))
    return {"item": item, "model_version": scene.edition.version, "items": entries}


def onboard(scene: Scene, user: str | None, taste: Taste, options: ListOptions) -> Document:
    return _listing(scene, user, _entries(scene, scene.recommender.questions(taste, _query(scene, options))))


def _listing(scene: Scene, user: str | None, entries: list[Document]) -> Document:
    return {"user": user, "model_version": scene.edition.version, "items": entries}


def _ranked(scene: Scene, tastes: list[Taste], options: RankingOptions, **more: Any) -> list[Document]:
    query = _ranking_query(scene, options, **more)
    ranked = scene.recommender.top(tastes, query)
    entries = _entries(scene, ranked)
    if options.explain:
        personal = scene.edition.version is not None  # popular items owe nothing to a user's ratings
        found = scene.recommender.explain(tastes[0], ranked.items, query) if personal else [[]] * len(entries)
        for entry, reasons in zip(entries, found, strict=True):
            entry["because"] = _because(scene, reasons)
    return entries


def _source(entries: list[Document]) -> str | None:
    return entries[0]["source"] if entries else None


def _count(sources: Iterable[str | None]) -> None:
    for source, count in Counter(sources).items():
        if source:
            metrics.ANSWERS[source].inc(count)


def _query(scene: Scene, options: ListOptions, **more: Any) -> Query:
    if options.exclude:
        more["exclude"] = _known(scene, options.exclude)
    return Query(n=options.n, offset=options.offset, allowed=scene.edition.allowed(options.where), **more)


def _ranking_query(scene: Scene, options: RankingOptions, **more: Any) -> Query:
    return _query(
        scene,
        options,
        include_rated=options.include_rated,
        min_rating=None if options.min_rating is None else options.min_rating - 10.0**-scene.digits / 2,  # as shown
        order=options.order,
        diversity=options.diversity,
        **more,
    )


def _known(scene: Scene, items: Sequence[str]) -> Indices:
    positions = scene.edition.find(dict.fromkeys(items))
    return positions[positions >= 0]


def _because(scene: Scene, reasons: Sequence[Reason]) -> list[Document]:
    items = scene.recommender.items.at(np.array([reason.item for reason in reasons], np.int32))
    ratings = scene.shown(np.array([reason.rating for reason in reasons], np.float32))
    return [
        {"item": item, "title": scene.edition.catalogue.title(item), "rating": rating, "weight": reason.weight}
        for item, rating, reason in zip(items, ratings, reasons, strict=True)
    ]


def _entries(scene: Scene, ranked: Ranked) -> list[Document]:
    items, title = scene.recommender.items.at(ranked.items), scene.edition.catalogue.title
    columns = items, ranked.scores.tolist(), scene.shown(ranked.ratings), scene.sources(ranked.sources)
    return [
        {"item": item, "title": title(item), "score": score, "rating": rating, "source": source}
        for item, score, rating, source in zip(*columns, strict=True)
    ]
