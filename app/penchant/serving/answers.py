"""Predictions and lists, as plain data in the shape of their schemas."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from penchant import metrics
from penchant.schemas.serving import ListOptions, Occasion, RankingOptions, RecommendRequest
from penchant.serving.scene import Scene
from penchant_models.data import IdMap, Indices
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
    for source in set(sources):
        metrics.ANSWERS[source].inc(sources.count(source))
    columns = scene.shown(found.rating), scene.shown(found.low), scene.shown(found.high), sources
    predictions = [
        {"user": row.user, "item": row.item, "rating": rating, "low": low, "high": high, "source": source}
        for row, rating, low, high, source in zip(asked, *columns, strict=True)
    ]
    return {"model_version": scene.edition.version, "predictions": predictions}


def recommend(scene: Scene, user: str | None, options: RankingOptions) -> Document:
    return _ranked(scene, user, [scene.taste(user)], options)


def recommend_json(scene: Scene, user: str, options: RankingOptions, spelled: bytes) -> bytes:
    """`recommend` as JSON, reused while the user, the items, the version and the options as `spelled` hold."""
    key, stamp = (user, hashlib.blake2s(spelled).digest()), (scene.history(user).revision, scene.edition.serial)
    if cached := scene.profiles.lists.get(key, stamp):
        metrics.CACHE["hit"].inc()
        _count(cached[1])
        return cached[0]
    answer = recommend(scene, user, options)
    return scene.profiles.lists.put(key, stamp, (to_json(answer), _source(answer["items"])))[0]


def recommend_for(scene: Scene, request: RecommendRequest) -> Document:
    """For a stored user, a visitor or a group."""
    if request.ratings or request.features:
        tastes = [scene.what_if(request.user, request.ratings, request.features)]
    else:
        tastes = [scene.taste(user) for user in dict.fromkeys(request.users or ())] or [scene.taste(request.user)]
    return _ranked(
        scene,
        request.user,
        tastes,
        request,
        candidates=None if request.candidates is None else _known(scene, request.candidates),
        boost=scene.edition.factors(request.boost),
        context=request.context,
        group=request.group,
    )


def recommend_each(scene: Scene, users: Sequence[str], options: RankingOptions) -> list[list[Document]]:
    """The entries that `recommend` gives each of these users, worked out together."""
    query = _ranking_query(scene, options)
    found = scene.recommender.top_for_each(scene.ratings(users), query) if users else ()
    return [_entries(scene, ranked) for ranked in found]


def similar(scene: Scene, item: str, options: ListOptions) -> Document:
    position = int(scene.edition.find([item])[0])
    entries = _entries(scene, scene.recommender.similar_to(position, _query(scene, options)))
    return {"item": item, "model_version": scene.edition.version, "items": entries}


def onboard(scene: Scene, user: str | None, taste: Taste, options: ListOptions) -> Document:
    entries = _entries(scene, scene.recommender.questions(taste, _query(scene, options)))
    return {"user": user, "model_version": scene.edition.version, "items": entries}


def _ranked(scene: Scene, user: str | None, tastes: list[Taste], options: RankingOptions, **more: Any) -> Document:
    query = _ranking_query(scene, options, **more)
    ranked = scene.recommender.top(tastes, query)
    entries = _entries(scene, ranked)
    _count(_source(entries))
    if options.explain:
        for entry, reasons in zip(entries, scene.recommender.explain(tastes[0], ranked.items, query), strict=True):
            ratings = scene.shown(np.array([reason.rating for reason in reasons], np.float32))
            entry["because"] = [
                _named(scene, reason.item) | {"rating": rating, "weight": reason.weight}
                for reason, rating in zip(reasons, ratings, strict=True)
            ]
    return {"user": user, "model_version": scene.edition.version, "items": entries}


def _source(entries: list[Document]) -> str | None:
    return entries[0]["source"] if entries else None


def _count(source: str | None) -> None:
    if source:
        metrics.ANSWERS[source].inc()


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


def _named(scene: Scene, position: int) -> Document:
    item = scene.recommender.items.ids[position]
    return {"item": item, "title": scene.edition.catalogue.title(item)}


def _entries(scene: Scene, ranked: Ranked) -> list[Document]:
    columns = ranked.items.tolist(), ranked.scores.tolist(), scene.shown(ranked.ratings), scene.sources(ranked.sources)
    ids, title = scene.recommender.items.ids, scene.edition.catalogue.title
    return [
        {"item": ids[position], "title": title(ids[position]), "score": score, "rating": rating, "source": source}
        for position, score, rating, source in zip(*columns, strict=True)
    ]
