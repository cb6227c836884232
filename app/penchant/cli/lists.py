"""recommend, similar, page"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import from_json

from penchant import settings
from penchant.cli.common import AsJson, database_with_versions, show
from penchant.errors import Invalid
from penchant.schemas.serving import (
    Entry,
    ListQuery,
    ModelChoice,
    PageAnswer,
    PageRequest,
    Recommendations,
    RecommendQuery,
    SimilarRequest,
)
from penchant_models.config import CONTENT, Order, Window

if TYPE_CHECKING:
    from penchant.serving.request_context import RequestContext

Count = Annotated[int | None, typer.Option("-n", "--n", help="How many items in a list (10).")]
Offset = Annotated[int | None, typer.Option("--offset", help="How many to skip.")]
Cursor = Annotated[str | None, typer.Option("--cursor", help="The next_cursor that --json gave for the page before.")]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", help="An item to leave out. Repeatable.")]
Where = Annotated[list[str] | None, typer.Option("--where", help="Such as genre:Comedy or 'year>=1990'. Repeatable.")]
Pin = Annotated[list[str] | None, typer.Option("--pin", help="ITEM:POSITION, from 1. Repeatable.")]
MaxPer = Annotated[list[str] | None, typer.Option("--max-per", help="Such as brand:2. Repeatable.")]
Fields = Annotated[list[str] | None, typer.Option("--fields", help="The features to show, such as price,image.")]
KeptVersion = Annotated[int | None, typer.Option("--version", help="A kept version, in place of the live one.")]
_HEADS = ["item", "title", "score", "rating", "source"]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def recommend(
    user: str,
    n: Count = None,
    offset: Offset = None,
    cursor: Cursor = None,
    exclude: Exclude = None,
    where: Where = None,
    pin: Pin = None,
    max_per: MaxPer = None,
    fields: Fields = None,
    repeats: Annotated[
        str, typer.Option(help="true, or types such as view,cart, lets such items come back.")
    ] = "false",
    order: Annotated[Order, typer.Option(help="score is personal.")] = "score",
    window: Annotated[Window, typer.Option(help="For --order trending.")] = "day",
    explore: Annotated[float, typer.Option(help="The share of places for little-seen items, from 0 to 1.")] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Show the ratings and events behind each item.")] = False,
    version: KeptVersion = None,
    as_json: AsJson = False,
) -> None:
    """Print a user's top items. No server has to be running."""
    from penchant.serving import answers

    rules = given(
        n=n, offset=offset, cursor=cursor, exclude=exclude, where=where, pin=pin, max_per=max_per, fields=fields
    )
    ranking = given(repeats=repeats, order=order, window=window, explore=explore, explain=explain, version=version)
    query = RecommendQuery.model_validate(rules | ranking)
    answer = Recommendations.model_validate(answers.recommend(_context(user, query), user, query))
    heads = _HEADS + query.fields + ["because"] * explain
    show(answer, as_json, heads, (_cells(entry, query.fields) for entry in answer.items))


def similar(
    items: list[str],
    by: Annotated[str | None, typer.Option(help="A type of event, such as purchase, or content.")] = None,
    user: Annotated[str | None, typer.Option(help="Whose taste has a say in the order.")] = None,
    n: Count = None,
    offset: Offset = None,
    cursor: Cursor = None,
    exclude: Exclude = None,
    where: Where = None,
    pin: Pin = None,
    max_per: MaxPer = None,
    fields: Fields = None,
    version: KeptVersion = None,
    as_json: AsJson = False,
) -> None:
    """Print what is like one item, or what goes with several."""
    from penchant.serving import answers

    rules = given(
        n=n, offset=offset, cursor=cursor, exclude=exclude, where=where, pin=pin, max_per=max_per, fields=fields
    )
    options = dict(ListQuery.model_validate(rules)) | given(items=items, by=by, user=user, version=version)
    request = SimilarRequest.model_validate(options)
    answer = Recommendations.model_validate(answers.similar_for(_context(user, request, [request.by]), request))
    show(answer, as_json, _HEADS + request.fields, (_cells(entry, request.fields) for entry in answer.items))


def page(
    user: str,
    rows: Annotated[str, typer.Argument(help="""As for POST /page, such as '[{}, {"order": "trending"}]'.""")],
    version: KeptVersion = None,
    as_json: AsJson = False,
) -> None:
    """Print several rows for a user, with no item twice."""
    from penchant.serving import pages

    try:
        parsed = from_json(rows)
    except ValueError as error:
        raise Invalid(f"rows: not valid JSON: {error}") from None
    request = PageRequest.model_validate(given(user=user, rows=parsed, version=version))
    answer = PageAnswer.model_validate(pages.page(_context(user, request, [row.by for row in request.rows]), request))
    lines = (
        [number, row.because and (row.because.title or row.because.item), *_cells(entry, ())[: len(_HEADS)]]
        for number, row in enumerate(answer.rows, 1)
        for entry in row.items
    )
    show(answer, as_json, ["row", "because", *_HEADS], lines)


def _context(user: str | None, choice: ModelChoice, by: Sequence[str | None] = ()) -> RequestContext:
    from penchant.serving.service import Service
    from penchant.store import events

    db = database_with_versions()
    if unknown := {kind for kind in by if kind}.difference([CONTENT], db.peek(events.types)):
        raise Invalid(f"by: no event has had the type {min(unknown)!r}")
    return Service(settings.load(), db).context([user] if user else [], choice)


def _cells(entry: Entry, fields: Sequence[str]) -> list[object]:
    cells: list[object] = [
        entry.item,
        entry.title,
        entry.score,
        entry.rating,
        entry.source,
        *map((entry.features or {}).get, fields),
    ]
    reasons = ((reason.title or reason.item) + " (content)" * reason.content for reason in entry.because or ())
    return cells if entry.because is None else [*cells, ", ".join(reasons)]
