"""Try it: an anonymous visitor rates or picks a few items. The answers live in the address, and nothing is stored."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field, Json
from sqlalchemy import Connection

from penchant.console import activity, charts
from penchant.console.lists import PageNumber, TemplateRow, compared, described
from penchant.console.rendering import render
from penchant.console.routing import pages
from penchant.errors import Invalid
from penchant.http.routing import Call, needs
from penchant.schemas.events import DISMISS, EventType
from penchant.schemas.fields import Id, Number, Text
from penchant.schemas.serving import ListOptions, ModelChoice, RecommendRequest
from penchant.serving import answers
from penchant.store import browsing, event_days, events, items, state

router = pages()

QUESTIONS = 5
MATCHES = 10
TYPES = 3
MOST_ANSWERS = 100

Action = Annotated[Number | EventType, Field(union_mode="left_to_right")]
Given = dict[Id, Action | None]  # in the order given; None is "skip"
Answer = tuple[Id, Action | None] | tuple[Id]  # the item alone takes its answer back


class Visit(BaseModel):
    """`given` is what the page before had, and `answer` what has been done there: on a slow line, several things."""

    given: Json[Annotated[Given, Field(max_length=MOST_ANSWERS)]] = {}
    answer: list[Json[Answer]] = Field([], max_length=MOST_ANSWERS)
    q: Text = ""
    page: PageNumber | None = None  # of the search's results

    def answered(self) -> Given:
        given = dict(self.given)
        for item, *value in self.answer:
            given.pop(item, None)
            given |= {item: value[0]} if value else {}
        if len(given) > MOST_ANSWERS:
            raise Invalid(f"a visit has at most {MOST_ANSWERS} answers")
        return given


@router.get("/console/try", openapi_extra=needs("admin"))
def try_it(call: Call, visit: Annotated[Visit, Query()]) -> Response:
    ctx, given = call.service.context((), ModelChoice()), visit.answered()
    q, page, request = visit.q if visit.page or not visit.answer else "", visit.page or 1, _request(given)
    entries: Sequence[TemplateRow] = answers.recommend_for(ctx, request)["items"]
    if visit.answer:
        entries = compared(entries, answers.recommend_for(ctx, _request(visit.given))["items"])
    questions: Sequence[TemplateRow]
    if q:
        questions = [one.model_dump() for one in call.db.peek(items.closest, q, MATCHES + 1, (page - 1) * MATCHES)]
    else:
        asked = answers.onboard(ctx, request, ListOptions(n=QUESTIONS, exclude=list(given)))
        questions = described(call.db, asked["items"])
    done = {item: value for item, value in reversed(given.items()) if value is not None}
    titles = ctx.served.titles(ctx.served.find(done))
    return render(
        call,
        "try",
        given=given,
        q=q,
        page=page,
        more=len(questions) > MATCHES,
        changed=bool(visit.answer),
        scale=ctx.state,
        shown=ctx.served.version,
        activity=activity.until_trained(call.db, ctx.served.version),
        choices=call.db.read(_choices),
        questions=questions[:MATCHES] if len(given) < MOST_ANSWERS else [],
        done=[{"item": item, "title": title} for item, title in zip(done, titles, strict=True)],
        entries=described(call.db, entries),
    )


def _request(given: Given) -> RecommendRequest:
    ratings = [{"item": item, "rating": value} for item, value in given.items() if isinstance(value, float)]
    done = [{"item": item, "type": value} for item, value in given.items() if isinstance(value, str)]
    return RecommendRequest.model_validate({"ratings": ratings, "events": done, "explain": True})


def _choices(conn: Connection) -> Sequence[float | str]:
    """The scale's steps; or, on a site without ratings, its commonest types of event."""
    now, totals, counts = state.read(conn), state.read_totals(conn), event_days.by_type(conn)
    used = {name: counts[key] for name, key in events.types(conn).items() if counts.get(key) and name != DISMISS}
    if used and not totals.ratings:
        return sorted(used, key=used.__getitem__, reverse=True)[:TYPES]
    return charts.steps(now.rating_min, now.rating_max, browsing.some_values(conn))
