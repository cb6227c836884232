"""recommend, similar, page"""

import gc
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated, Any

import typer

from penchant import settings
from penchant.cli.common import AsJson, database_with_versions, parsed, show
from penchant.errors import Invalid
from penchant.schemas.events import USUAL_TYPES
from penchant.schemas.serving import (
    Entry,
    ListOptions,
    ListQuery,
    ModelChoice,
    PageAnswer,
    PageRequest,
    Recommendations,
    RecommendQuery,
    SimilarRequest,
)
from penchant_models.config import CONTENT, Order, Window

Count = Annotated[int | None, typer.Option("-n", "--n", help="How many items in a list (10).")]
Offset = Annotated[int | None, typer.Option("--offset", help="How many to skip.")]
Cursor = Annotated[str | None, typer.Option("--cursor", help="The next_cursor that --json gave for the page before.")]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", help="An item to leave out. Repeatable.")]
Where = Annotated[list[str] | None, typer.Option("--where", help="Such as genre:Comedy or 'year>=1990'. Repeatable.")]
Pin = Annotated[list[str] | None, typer.Option("--pin", help="ITEM:POSITION, from 1. Repeatable.")]
MaxPer = Annotated[list[str] | None, typer.Option("--max-per", help="Such as brand:2. Repeatable.")]
Fields = Annotated[list[str] | None, typer.Option("--fields", help="The features to show, such as price,image.")]
KeptVersion = Annotated[int | None, typer.Option("--version", help="A kept version, in place of the live one.")]
Saved = Annotated[str | None, typer.Option("--scenario", help="Saved options. The list is recorded as shown.")]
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
        str | None, typer.Option(help="true, or types such as view,cart, lets such items come back.")
    ] = None,
    order: Annotated[Order | None, typer.Option(help="score, the default, is personal.")] = None,
    window: Annotated[Window | None, typer.Option(help="For --order trending (day).")] = None,
    explore: Annotated[float | None, typer.Option(help="The share of places for little-seen items.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the ratings and events behind each item.")] = False,
    version: KeptVersion = None,
    scenario: Saved = None,
    as_json: AsJson = False,
) -> None:
    """Print a user's top items. No server has to be running."""
    from penchant.serving import answers

    rules = given(
        n=n, offset=offset, cursor=cursor, exclude=exclude, where=where, pin=pin, max_per=max_per, fields=fields
    )
    ranking = given(
        repeats=repeats,
        order=order,
        window=window,
        explore=explore,
        explain=explain or None,
        version=version,
        scenario=scenario,
    )
    query = RecommendQuery.model_validate(rules | ranking)
    answer = Recommendations.model_validate(
        _answer(user, query, [query], lambda ctx, own: answers.recommend(ctx, user, own))
    )
    _show_list(answer, as_json)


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
    scenario: Saved = None,
    as_json: AsJson = False,
) -> None:
    """Print what is like one item, or what goes with several."""
    from penchant.serving import answers

    rules = given(
        n=n, offset=offset, cursor=cursor, exclude=exclude, where=where, pin=pin, max_per=max_per, fields=fields
    )
    options = {name: value for name, value in ListQuery.model_validate(rules) if name in rules}
    options |= given(items=items, by=by, user=user, version=version, scenario=scenario)
    request = SimilarRequest.model_validate(options)
    answer = Recommendations.model_validate(
        _answer(user, request, [request], lambda ctx, own: answers.similar_for(ctx, request, own))
    )
    _show_list(answer, as_json)


def page(
    user: str,
    rows: Annotated[str, typer.Argument(help="""As for POST /page, such as '[{}, {"order": "trending"}]'.""")],
    version: KeptVersion = None,
    as_json: AsJson = False,
) -> None:
    """Print several rows for a user, with no item twice."""
    from penchant.serving import pages

    request = PageRequest.model_validate(given(user=user, rows=parsed("rows", rows), version=version))
    answer = PageAnswer.model_validate(
        _answer(user, request, request.rows, lambda ctx, *own: pages.page(ctx, request, own))
    )
    fields = _fields_of(*answer.rows)
    lines = (
        [
            number,
            row.because and (row.because.title or row.because.item),
            *_cells(entry, fields)[: len(_HEADS) + len(fields)],
        ]
        for number, row in enumerate(answer.rows, 1)
        for entry in row.items
    )
    show(answer, as_json, ["row", "because", *_HEADS, *fields], lines)


def _answer(
    user: str | None, request: ModelChoice, lists: Sequence[ListOptions], work: Callable[..., object]
) -> object:
    """`work` takes a context, and the options of each list with its scenario applied."""
    from penchant.serving.service import Service
    from penchant.store import events

    gc.set_threshold(500_000)  # a large catalogue is many objects without cycles, which a collection would only walk
    db = database_with_versions()
    if unknown := {getattr(one, "by", None) or CONTENT for one in lists}.difference(
        [CONTENT], USUAL_TYPES, db.peek(events.types)
    ):
        raise Invalid(f"by: no event has had the type {min(unknown)!r}")
    with closing(Service(settings.load(), db)) as service:
        if any(one.scenario for one in lists):
            service.context((), request)
        lists = [service.scenarios.applied(one, user) for one in lists]
        choice = request if isinstance(request, PageRequest) else lists[0]
        return work(service.context([user] if user else [], choice, *lists), *lists)


def _show_list(answer: Recommendations, as_json: bool) -> None:
    fields = _fields_of(answer)
    heads = _HEADS + fields + ["because"] * any(entry.because is not None for entry in answer.items)
    show(answer, as_json, heads, (_cells(entry, fields) for entry in answer.items))


def _fields_of(*lists: Recommendations) -> list[str]:
    return list({name: None for one in lists for entry in one.items for name in entry.features or ()})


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
