"""Exports ratings, events, items, users and recommendations, a page at a time."""

import itertools
import json
import threading
from collections import defaultdict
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
from penchant.schemas.serving import ModelChoice, RecommendQuery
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
    """Every user's list, by default from the version that is live at the start. A bad query fails at once."""
    live = service.context((), asked).served.version
    return _started(encoded(_lists(service, asked, live), asked.format))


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


def _lists(service: Service, query: RecommendQuery, live: int | None) -> Iterator[pl.DataFrame]:
    """The scenario stays as it is at the start. A group's lists are recorded before they are written."""
    scenarios = service.scenarios
    usual = scenarios.applied(query, None)
    for group in _user_groups(lambda after: service.db.peek(bulk.page, "users", ["ratings"], after), usual.n):
        arms = defaultdict(list)
        for user in group:
            arms[query.scenario and scenarios.variant(query.scenario, user).arm].append(user)
        rows = []
        for users in arms.values() or [list[str]()]:
            options = scenarios.applied(query, users[0]) if users else usual
            ctx = service.context(users, ModelChoice(version=options.version or live, algorithm=options.algorithm))
            lists = answers.recommend_each(ctx, users, options.model_copy(update={"explain": False}))
            rows += [
                (answer, rank, entry)
                for answer in lists
                for rank, entry in enumerate(answer["items"], options.offset + 1)
            ]
        service.recorder.flush()
        frame = _frame(
            "recommendations", [(one["user"], rank, *_LISTED(entry), one["model_version"]) for one, rank, entry in rows]
        )
        more: dict[str, list[Any]] = {}
        if usual.fields or any(arm.options.fields for arm in scenarios.arms(query.scenario)):
            more["features"] = [json.dumps(entry.get("features", {}), ensure_ascii=False) for _, _, entry in rows]
        if query.scenario:
            more |= {name: [answer.get(name) for answer, _, _ in rows] for name in ("list_id", "arm")}
        yield frame.with_columns(pl.Series(name, cells, pl.String) for name, cells in more.items())
