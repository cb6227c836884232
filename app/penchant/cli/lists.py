"""recommend"""

from typing import Annotated

import typer

from penchant import settings
from penchant.cli.common import AsJson, database_with_versions, show
from penchant.schemas.serving import Recommendations, RecommendQuery
from penchant_models.config import Order, Window


def recommend(
    user: str,
    n: Annotated[int, typer.Option("-n", "--n", help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(help="How many to skip.")] = 0,
    exclude: Annotated[list[str] | None, typer.Option(help="An item to leave out. Repeatable.")] = None,
    where: Annotated[list[str] | None, typer.Option(help="Such as genre:Comedy or 'year>=1990'. Repeatable.")] = None,
    repeats: Annotated[
        str, typer.Option(help="true, or types such as view,cart, lets such items come back.")
    ] = "false",
    order: Annotated[Order, typer.Option(help="score is personal.")] = "score",
    window: Annotated[Window, typer.Option(help="For --order trending.")] = "day",
    explore: Annotated[float, typer.Option(help="The share of places for little-seen items, from 0 to 1.")] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Show the ratings and events behind each item.")] = False,
    version: Annotated[int | None, typer.Option(help="A kept version, in place of the live one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a user's top items. No server has to be running."""
    from penchant.serving import answers
    from penchant.serving.service import Service

    options = {"n": n, "offset": offset, "exclude": exclude or [], "where": where or [], "version": version}
    query = RecommendQuery.model_validate(
        options | {"explain": explain, "repeats": repeats, "order": order, "window": window, "explore": explore}
    )
    ctx = Service(settings.load(), database_with_versions()).context([user], query)
    answer = Recommendations.model_validate(answers.recommend(ctx, user, query))
    rows = (
        [entry.item, entry.title, entry.score, entry.rating, entry.source]
        + [", ".join((reason.title or reason.item) + " (content)" * reason.content for reason in entry.because or ())]
        * explain
        for entry in answer.items
    )
    show(answer, as_json, ["item", "title", "score", "rating", "source"] + ["because"] * explain, rows)
