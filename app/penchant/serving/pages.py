"""A page of several rows for one user, with no item twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from penchant.errors import Invalid
from penchant.schemas.serving import ListOptions, PageRequest
from penchant.serving import cursors
from penchant.serving.answers import listing
from penchant.serving.list_queries import like, pins
from penchant.serving.listings import ListJson, count, liked, record, source_of
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person
from penchant_models.data import Indices
from penchant_models.lists.explain import favourites


def page(ctx: RequestContext, request: PageRequest, options: Sequence[ListOptions]) -> dict[str, list[ListJson]]:
    """Rows choose from the top down. None takes another's pins, the items that it is about, or what it has shown.

    `options` stand in for the rows' own. Their scenarios may name other versions, so items pass between rows by key.
    """
    contexts = [ctx.choosing(own) if own.version or own.algorithm else ctx for own in options]
    models = {id(one.recommender): one for one in (ctx, *contexts)}
    people = {model: one.what_if(request.user, request) for model, one in models.items()}
    liked_items = _favourites(ctx, people[id(ctx.recommender)])
    reasons = [next(liked_items, None) if row.because else None for row in request.rows]
    subjects = [
        row.similar_to or ([one["item"]] if one else []) for row, one in zip(request.rows, reasons, strict=True)
    ]
    about = [item for items in subjects for item in items]
    options = [row.model_copy(update={"exclude": row.exclude + about}) if row.pin else row for row in options]
    taken, shown = [ctx.served.keys[ctx.served.find(about)]], list[tuple[ListJson, Indices]]()
    for at, (own, row) in enumerate(zip(contexts, options, strict=True)):
        with _naming(at):
            taken += _reserved(own, row, people[id(own.recommender)])
    for at, (own, row, subject) in enumerate(zip(contexts, options, subjects, strict=True)):
        cart = like(own, subject, request.rows[at].by) if subject else None
        excluded = [own.served.positions(np.concatenate(taken))]
        with _naming(at):
            shown.append(listing(own, request.user, [people[id(own.recommender)]], row, excluded, like=cart))
        taken.append(own.served.keys[shown[-1][1]])
    answers = [record(own, row, *found) for own, row, found in zip(contexts, options, shown, strict=True)]
    for answer, asked, reason in zip(answers, request.rows, reasons, strict=True):
        if asked.because:
            answer["because"] = reason
    count(map(source_of, answers))
    return {"rows": answers}


def _reserved(ctx: RequestContext, row: ListOptions, person: Person) -> list[Indices]:
    """The keys of what the row has shown, and of the pins that this page of it will show."""
    if not (row.cursor or row.pin):
        return []
    earlier = cursors.decode(row.cursor)
    pinned = [item for place, item in pins(ctx, row, [person]).items() if place < len(earlier) + row.offset + row.n]
    return [earlier, ctx.served.keys[pinned]]


@contextmanager
def _naming(row: int) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"rows[{row}].{error}") from None


def _favourites(ctx: RequestContext, person: Person) -> Iterator[dict[str, Any]]:
    """Those that may be named, and that something is known of."""
    ranker = ctx.recommender.ranker
    for favourite in favourites(ranker, person.taste):
        is_known = (ctx.served.version and favourite.item < ranker.trained) or ranker.content.describes(favourite.item)
        if is_known and ctx.served.is_visible(np.array(favourite.item, np.int32)):
            yield liked(ctx, person, favourite)
