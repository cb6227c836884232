"""Lists as they are answered. They are dicts in the shape of their schemas, which are three times as quick to make."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NotRequired, TypedDict

import numpy as np
from pydantic_core import to_json

from penchant import limits, metrics
from penchant.experiments.scenarios import ScenarioRequest
from penchant.schemas.events import DISMISS
from penchant.schemas.serving import ListOptions
from penchant.serving import cursors
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person
from penchant_models.data import Indices
from penchant_models.lists.explain import Influence
from penchant_models.ranking import Ranked


class EntryJson(TypedDict):
    item: str
    title: str | None
    score: float
    rating: float | None
    source: str
    features: NotRequired[dict[str, Any]]
    because: NotRequired[list[dict[str, Any]]]


class ListJson(TypedDict):
    user: str | None
    model_version: int | None
    items: list[EntryJson]
    next_cursor: str | None
    because: NotRequired[dict[str, Any] | None]
    list_id: NotRequired[str]
    arm: NotRequired[str]


def listings(
    ctx: RequestContext, users: Sequence[str | None], lists: Sequence[Ranked], options: ListOptions
) -> list[ListJson]:
    """Each list holds the places before the `offset` too."""
    pages = [Ranked._make(part[options.offset :] for part in one) for one in lists] if options.offset else lists
    joined = pages[0] if len(pages) == 1 else Ranked(*map(np.concatenate, zip(*pages, strict=True)))
    entries, earlier = iter(_entries(ctx, joined, options.fields)), cursors.decode(options.cursor).tolist()
    end = options.offset + options.n
    return [
        {
            "user": user,
            "model_version": ctx.served.version,
            "items": list(islice(entries, len(page.items))),
            "next_cursor": cursors.encode(earlier + ctx.served.keys[whole.items].tolist())
            if len(whole.items) == end <= limits.CURSOR_DEPTH
            else None,
        }
        for user, whole, page in zip(users, lists, pages, strict=True)
    ]


def record(ctx: RequestContext, options: ListOptions, answer: ListJson, items: Indices) -> ListJson:
    """Notes a scenario's list as shown, and gives it its id."""
    if isinstance(options, ScenarioRequest):
        answer["list_id"] = ctx.recorder.record(options.variant, answer["user"], spelled_keys(ctx, items))
        if options.variant.arm_name:
            answer["arm"] = options.variant.arm_name
    return answer


def spelled_keys(ctx: RequestContext, items: Indices) -> str:
    return to_json(ctx.served.keys[items].tolist())[1:-1].decode()


def liked(ctx: RequestContext, person: Person, influence: Influence) -> dict[str, Any]:
    """One of the user's items, with what they did with it."""
    position, rating, kind = np.array([influence.item], np.int32), None, None
    (item,), (title,) = ctx.recommender.items.at(position), ctx.served.titles(position)
    if influence.rating is None:
        own = [name for name, items in person.events.items() if name != DISMISS and influence.item in items]
        kind = own[ctx.recommender.ranker.types.find(own).tolist().index(person.taste.actions.types[influence.action])]
    else:
        (rating,) = ctx.shown(np.array([influence.rating], np.float32))
    return {"item": item, "title": title, "rating": rating, "type": kind}


def source_of(listing: ListJson) -> str | None:
    return listing["items"][0]["source"] if listing["items"] else None


def count(sources: Iterable[str | None]) -> None:
    for source, number in Counter(sources).items():
        if source:
            metrics.ANSWERS[source].inc(number)


def _entries(ctx: RequestContext, ranked: Ranked, fields: Sequence[str]) -> list[EntryJson]:
    items, stored = ctx.recommender.items.at(ranked.items), ctx.served.entries(ranked.items)
    ratings: Sequence[float | None] = ctx.shown(ranked.ratings) if ctx.recommender.models else [None] * len(items)
    columns = items, stored, ranked.scores.tolist(), ratings, ctx.sources(ranked.sources)
    entries: list[EntryJson] = [
        {"item": item, "title": own and own.title, "score": score, "rating": rating, "source": source}
        for item, own, score, rating, source in zip(*columns, strict=True)
    ]
    for entry, own in zip(entries, stored, strict=True) if fields else ():
        entry["features"] = {name: own.features[name] for name in fields if name in own.features} if own else {}
    return entries
