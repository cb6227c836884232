"""Try it: an anonymous visitor rates a few items. The answers live in the page's address, and nothing is stored."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from fastapi import Query, Response
from pydantic import Field, Json
from pydantic_core import to_json

from penchant.console import activity
from penchant.console.lists import TemplateRow, compared, described
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.http.routing import Call, needs
from penchant.schemas.fields import Id, Input, Number, Text
from penchant.schemas.serving import ItemRating, ListOptions, ModelChoice, RecommendRequest, WhatIf
from penchant.serving import answers
from penchant.serving.request_context import RequestContext
from penchant.store import items

router = pages()

QUESTIONS = 5
MATCHES = 10
STARS = 5
MOST_ANSWERS = 100

Given = Annotated[dict[Id, Number | None], Field(max_length=MOST_ANSWERS)]


class Visit(Input):
    given: Json[Given] = {}  # in the order given; None is "skip"
    q: Text = ""

    @property
    def ratings(self) -> list[ItemRating]:
        return [ItemRating(item=item, rating=rating) for item, rating in self.given.items() if rating is not None]

    def spelled(self, without: str | None = None, then: Given | None = None) -> str:
        """`given`, for a link: less one answer, and with others at the end."""
        kept = {item: rating for item, rating in self.given.items() if item != without}
        return to_json(kept | (then or {})).decode()


@router.get("/console/try", openapi_extra=needs("admin"))
def try_it(call: Call, visit: Annotated[Visit, Query()]) -> Response:
    ctx, ratings = call.service.context((), ModelChoice()), visit.ratings
    entries: Sequence[TemplateRow] = answers.recommend_for(ctx, RecommendRequest(ratings=ratings, explain=True))[
        "items"
    ]
    if ratings:
        entries = compared(entries, answers.recommend_for(ctx, RecommendRequest(ratings=ratings[:-1]))["items"])
    return render(
        call,
        "try",
        visit=visit,
        scale=ctx.state,
        shown=ctx.served.version,
        activity=activity.until_trained(call.db, ctx.served.version),
        stars=_stars(ctx.state.rating_min, ctx.state.rating_max),
        questions=_questions(call, ctx, visit) if len(visit.given) < MOST_ANSWERS else [],
        rated=[
            row.model_dump() | {"title": ctx.served.titles(ctx.served.find([row.item]))[0]} for row in reversed(ratings)
        ],
        entries=described(call.db, entries),
    )


def _questions(call: Call, ctx: RequestContext, visit: Visit) -> list[TemplateRow]:
    """The items that match the search, or else those that onboarding would ask about."""
    if visit.q:
        return [item.model_dump() for item in call.db.peek(items.search, visit.q, MATCHES)]
    options = ListOptions(n=QUESTIONS, exclude=list(visit.given))
    return described(call.db, answers.onboard(ctx, WhatIf(ratings=visit.ratings), options)["items"])


def _stars(low: float, high: float) -> list[float]:
    """The rating that each star gives: the whole numbers of a five-star scale, or else even steps."""
    whole = range(math.ceil(low), math.floor(high) + 1)
    return list(whole) if len(whole) == STARS else np.linspace(low, high, STARS).tolist()
