"""Writes ratings, items, users and recommendations as a stream of bytes, a page at a time."""

import itertools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from penchant.files import formulas
from penchant.files.spool import Spool
from penchant.schemas.files import Format, Kind, RecommendationsExport
from penchant.schemas.serving import RecommendQuery
from penchant.serving import answers
from penchant.serving.service import Service
from penchant.store import bulk
from penchant.store.database import Database

PAGE_ROWS = 20_000
_INSTANT = "%Y-%m-%dT%H:%M:%S%.fZ"
_OBJECTS = ("context", "features")  # JSON text in CSV and Parquet, which keeps the values' types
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
    return _encoded(_ratings(db) if kind == "ratings" else _catalogue(db, kind), form)


def export_recommendations(service: Service, asked: RecommendationsExport) -> Iterator[bytes]:
    """Every user's list, all from the version that is live at the start. A bad query fails at once."""
    scene = service.scene((), asked)
    answers.recommend_each(scene, (), asked)
    return _encoded(_lists(service, asked.model_copy(update={"version": scene.edition.version})), asked.format)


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
        scene = service.scene(group, query)
        rows = [
            (
                user,
                rank,
                *(entry[name] for name in ("item", "title", "score", "rating", "source")),
                scene.edition.version,
            )
            for user, entries in zip(group, answers.recommend_each(scene, group, query), strict=True)
            for rank, entry in enumerate(entries, query.offset + 1)
        ]
        yield _frame("recommendations", rows)


def _encoded(frames: Iterable[pl.DataFrame], form: Format) -> Iterator[bytes]:
    return {"csv": _as_csv, "jsonl": _as_json_lines, "parquet": _as_parquet}[form](frames)


def _as_csv(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    for at, frame in enumerate(frames):
        guarded = frame.with_columns(formulas.guard(pl.col(pl.String)))
        yield guarded.write_csv(include_header=not at, datetime_format=_INSTANT).encode()


def _as_json_lines(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Each line is what the route that writes such a row takes."""
    for frame in frames:
        plain = frame.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.to_string(_INSTANT))
        line = pl.struct(pl.exclude(_OBJECTS)).struct.json_encode()
        for name in set(_OBJECTS).intersection(frame.columns):
            line = line.str.strip_suffix("}") + f',"{name}":' + pl.col(name).fill_null("{}") + "}"
        yield "".join(plain.select(line + "\n").to_series()).encode()


def _as_parquet(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Written aside first, as Polars writes a Parquet file in one call."""
    with tempfile.TemporaryDirectory(prefix="penchant-") as scratch:
        spool, path = Spool(Path(scratch)), Path(scratch, "export")
        for frame in frames:
            spool.append(frame)
        spool.lazy().sink_parquet(path)
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")
