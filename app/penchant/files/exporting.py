"""Exports ratings, items, users and recommendations, a page at a time."""

import itertools
import json
from collections.abc import Iterator, Sequence
from operator import itemgetter

import polars as pl

from penchant.files.formats.writing import encoded
from penchant.schemas.files import Format, Kind, RecommendationsExport
from penchant.schemas.serving import RecommendQuery
from penchant.serving import answers
from penchant.serving.service import Service
from penchant.store import bulk
from penchant.store.database import Database

PAGE_ROWS = 20_000
_LISTED = itemgetter("item", "title", "score", "rating", "source")
_SCHEMAS = {
    "ratings": pl.Schema({"user": str, "item": str, "rating": float, "timestamp": int, "context": str}),
    "items": pl.Schema({"item": str, "title": str, "hidden": bool, "features": str}),
    "users": pl.Schema({"user": str, "features": str}),
    "recommendations": pl.Schema(
        {"user": str, "rank": int, "item": str, "title": str, "score": float, "rating": float, "source": str}
        | {"model_version": int}
    ),
}


def export(db: Database, kind: Kind, form: Format) -> Iterator[bytes]:
    """No transaction stays open between pages, so a slow reader holds up nobody."""
    return encoded(_ratings(db) if kind == "ratings" else _catalogue(db, kind), form)


def export_recommendations(service: Service, asked: RecommendationsExport) -> Iterator[bytes]:
    """Every user's list, all from the version that is live at the start. A bad query fails at once."""
    ctx = service.context((), asked)
    answers.recommend_each(ctx, (), asked)
    return encoded(_lists(service, asked.model_copy(update={"version": ctx.served.version})), asked.format)


def _frame(kind: str, rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(_SCHEMAS[kind])
    return pl.DataFrame(dict(zip(_SCHEMAS[kind], columns, strict=True)), _SCHEMAS[kind])


def _pages(db: Database, kind: str, *columns: str) -> Iterator[bulk.Page]:
    """At least one, which may be empty."""
    after = ""
    while len(page := db.peek(bulk.page, kind, columns, after)) == bulk.PAGE:
        yield page
        after = page[-1].id
    yield page


def _user_groups(db: Database, rows_each: int = 0) -> Iterator[list[str]]:
    """Groups that have about a page of ratings and answers between them. The last may be empty."""
    group: list[str] = []
    size = 0
    for user, count in itertools.chain.from_iterable(_pages(db, "users", "ratings")):
        group.append(user)
        if (size := size + 1 + count + rows_each) >= PAGE_ROWS:
            yield group
            group, size = [], 0
    yield group


def _ratings(db: Database) -> Iterator[pl.DataFrame]:
    for group in _user_groups(db):
        frame = _frame("ratings", db.peek(bulk.ratings_of, group)).sort("user", "item", "context")
        yield frame.with_columns(
            pl.col("timestamp").cast(pl.Datetime("us", "UTC")), pl.col("context").replace("", None)
        )


def _catalogue(db: Database, kind: Kind) -> Iterator[pl.DataFrame]:
    for page in _pages(db, kind, *_SCHEMAS[kind].names()[1:]):
        yield _frame(kind, [(*row[:-1], json.dumps(row[-1], ensure_ascii=False)) for row in page])


def _lists(service: Service, query: RecommendQuery) -> Iterator[pl.DataFrame]:
    for group in _user_groups(service.db, query.n):
        ctx = service.context(group, query)
        version = ctx.served.version
        rows = [
            (user, rank, *_LISTED(entry), version)
            for user, entries in zip(group, answers.recommend_each(ctx, group, query), strict=True)
            for rank, entry in enumerate(entries, query.offset + 1)
        ]
        yield _frame("recommendations", rows)
