"""Exports ratings, events, items, users and recommendations, a page at a time."""

import itertools
import json
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import Connection

from penchant import limits
from penchant.errors import Busy
from penchant.files.formats.writing import encoded
from penchant.files.table import SCALE_KEY
from penchant.schemas.files import LOGS, Format, Kind, RecommendationsExport
from penchant.schemas.serving import RecommendQuery
from penchant.serving import answers
from penchant.serving.service import Service
from penchant.store import bulk, items, state
from penchant.store.database import Database

Parts = Generator[bytes]  # closing it ends the export
PAGE_ROWS = 20_000
_running = threading.Semaphore(limits.EXPORTS)
_LISTED = itemgetter("item", "title", "score", "rating", "source")
_ORDERS = {"ratings": ("user", "item", "context"), "events": ("user", "timestamp", "item", "type")}
_SPELLINGS: dict[str, Callable[[Any], Any]] = {
    "features": partial(json.dumps, ensure_ascii=False),
    "embedding": items.numbers_of,
}
_SCHEMAS = {
    "ratings": pl.Schema({"user": str, "item": str, "rating": float, "timestamp": int, "context": str}),
    "events": pl.Schema({"user": str, "item": str, "type": str, "timestamp": int, "value": float, "list_id": str}),
    "items": pl.Schema(
        {
            "item": str,
            "title": str,
            "hidden": bool,
            "features": str,
            "description": str,
            "embedding": list[float],
        }
    ),
    "users": pl.Schema({"user": str, "features": str}),
    "recommendations": pl.Schema(
        {"user": str, "rank": int, "item": str, "title": str, "score": float, "rating": float, "source": str}
        | {"model_version": int}
    ),
}


class Export(NamedTuple):
    parts: Parts
    scale: str  # such as 0.5,5


def export(db: Database, kind: Kind, form: Format) -> Export:
    """All from one snapshot, which holds up no writer. A failure to start is raised here, and not by `parts`."""
    scale = ""

    def parts() -> Iterator[bytes]:
        nonlocal scale
        with _place(), db.snapshot() as conn:
            now = state.read(conn)
            scale = f"{now.rating_min!r},{now.rating_max!r}".replace(".0,", ",").removesuffix(".0")
            frames = _log(conn, kind) if kind in LOGS else _catalogue(conn, kind)
            yield from encoded(frames, form, {SCALE_KEY: scale} if kind == "ratings" else None)

    return Export(_started(parts()), scale)


def export_recommendations(service: Service, asked: RecommendationsExport) -> Parts:
    """Every user's list, all from the version that is live at the start. A bad query fails at once."""
    ctx = service.context((), asked)
    answers.recommend_each(ctx, (), asked)
    return _started(encoded(_lists(service, asked.model_copy(update={"version": ctx.served.version})), asked.format))


@contextmanager
def _place() -> Iterator[None]:
    if not _running.acquire(blocking=False):
        raise Busy(f"{limits.EXPORTS} exports are running already, which is the limit")
    try:
        yield
    finally:
        _running.release()


def _started(parts: Iterator[bytes]) -> Parts:
    first = next(parts)

    def all_parts() -> Parts:
        yield first
        yield from parts

    return all_parts()


def _frame(kind: str, rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(_SCHEMAS[kind])
    return pl.DataFrame(dict(zip(_SCHEMAS[kind], columns, strict=True)), _SCHEMAS[kind])


def _pages(fetch: Callable[[str], bulk.Page]) -> Iterator[bulk.Page]:
    """At least one, which may be empty. `fetch` gives the page after an id."""
    after = ""
    while len(page := fetch(after)) == bulk.PAGE:
        yield page
        after = page[-1].id
    yield page


def _user_groups(fetch: Callable[[str], bulk.Page], rows_each: int = 0) -> Iterator[list[str]]:
    """Groups that have about a page of ratings and answers between them. The last may be empty."""
    group: list[str] = []
    size = 0
    for user, count in itertools.chain.from_iterable(_pages(fetch)):
        group.append(user)
        if (size := size + 1 + count + rows_each) >= PAGE_ROWS:
            yield group
            group, size = [], 0
    yield group


def _log(conn: Connection, kind: Kind) -> Iterator[pl.DataFrame]:
    groups = _user_groups(partial(bulk.page, conn, "users", [kind]))
    pages = (page for group in groups for page in bulk.rows_of(conn, kind, group, 2 * PAGE_ROWS))
    for page in itertools.chain(pages, [()]):
        frame = _frame(kind, page).sort(_ORDERS[kind]).cast({"timestamp": pl.Datetime("us", "UTC")})
        yield frame.with_columns(pl.col("context").replace("", None)) if kind == "ratings" else frame


def _catalogue(conn: Connection, kind: Kind) -> Iterator[pl.DataFrame]:
    spellings = [_SPELLINGS.get(name, lambda cell: cell) for name in _SCHEMAS[kind]]
    for page in _pages(partial(bulk.page, conn, kind, _SCHEMAS[kind].names()[1:])):
        yield _frame(kind, [[spell(cell) for spell, cell in zip(spellings, row, strict=True)] for row in page])


def _lists(service: Service, query: RecommendQuery) -> Iterator[pl.DataFrame]:
    for group in _user_groups(lambda after: service.db.peek(bulk.page, "users", ["ratings"], after), query.n):
        ctx = service.context(group, query)
        version, lists = ctx.served.version, answers.recommend_each(ctx, group, query)
        rows = [
            (user, rank, *_LISTED(entry), version)
            for user, entries in zip(group, lists, strict=True)
            for rank, entry in enumerate(entries, query.offset + 1)
        ]
        frame = _frame("recommendations", rows)
        if query.fields:
            features = [json.dumps(entry["features"], ensure_ascii=False) for entries in lists for entry in entries]
            frame = frame.with_columns(features=pl.Series(features, dtype=pl.String))
        yield frame
