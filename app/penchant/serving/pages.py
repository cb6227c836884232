"""A page of several rows for one user, with no item twice."""

import numpy as np

from penchant.schemas.serving import PageRequest
from penchant.serving import cursors
from penchant.serving.answers import listing
from penchant.serving.list_queries import like, pins
from penchant.serving.listings import ListJson, count, liked, source_of
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import Person
from penchant_models.lists import Like
from penchant_models.lists.explain import Influence, favourites


def page(ctx: RequestContext, request: PageRequest) -> dict[str, list[ListJson]]:
    """Rows choose from the top down. None takes another's pins, the items that it is about, or what it has shown."""
    person, rows = ctx.what_if(request.user, request), request.rows
    subjects = [like(ctx, row.similar_to, row.by) if row.similar_to else None for row in rows]
    candidates = iter(_favourites(ctx, person) if any(row.because for row in rows) else ())
    reasons = [next(candidates, None) if row.because else None for row in rows]
    for at, reason in enumerate(reasons):
        subjects[at] = Like(np.array([reason.item], np.int32), rows[at].by) if reason else subjects[at]
    taken = [subject.items for subject in subjects if subject]
    taken += [ctx.served.positions(cursors.decode(row.cursor)) for row in rows if row.cursor]
    taken += [np.array(list(pins(ctx, row, [person]).values()), np.int32) for row in rows if row.pin]
    answers = []
    for row, subject, reason in zip(rows, subjects, reasons, strict=True):
        answer, items = listing(ctx, request.user, [person], row, taken, like=subject)
        if row.because:
            answer["because"] = reason and liked(ctx, person, reason)
        taken.append(items)
        answers.append(answer)
    count(map(source_of, answers))
    return {"rows": answers}


def _favourites(ctx: RequestContext, person: Person) -> list[Influence]:
    """Those that may be named, and that something is known of."""
    found = favourites(ctx.recommender.ranker, person.taste)
    items = np.array([one.item for one in found], np.int32)
    is_known = ctx.recommender.ranker.content.describes(items) | (
        (items < ctx.recommender.trained) & bool(ctx.served.version)
    )
    return [one for one, fits in zip(found, (ctx.served.is_visible(items) & is_known).tolist(), strict=True) if fits]
