"""Imports a file: checks all of it, then stores it in short transactions."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import Connection

from penchant import clock
from penchant.errors import Conflict, Invalid
from penchant.files import catalogue, ratings
from penchant.files.staging import Progress, StagedFile
from penchant.files.table import Spool
from penchant.schemas.catalogue import NewItem, NewUser
from penchant.schemas.fields import Written
from penchant.schemas.files import ImportOptions, ImportSummary, Kind
from penchant.store import bulk, edits, items, state, users
from penchant.store import ratings as stored_ratings
from penchant.store.database import Database

PART_ROWS = {"ratings": 100_000, "items": 5000, "users": 10_000}  # a transaction's: more is quicker, but others wait
SHARED_PART = 0.05  # the share of those rows while others are writing too: less delays them less, and slows the import
SHARED_SECONDS = 2  # how long transactions stay that short after someone else's write
PAUSE_SECONDS = 0.005  # SQLite's other writers poll for the lock, and would miss a shorter gap


def import_file(
    db: Database, path: Path, kind: Kind, options: ImportOptions, progress: Progress = lambda *_: None
) -> ImportSummary:
    """Nothing is stored unless the whole file passes. An interrupted import is finished by running it again."""
    if options.scale and kind != "ratings":
        raise Invalid("--scale is for ratings")
    arrived = clock.now()
    bounds = db.read(_bounds, options.scale)
    with tempfile.TemporaryDirectory(prefix="penchant-") as scratch:
        staged = StagedFile(path, kind, options, Path(scratch), progress)
        if kind == "ratings":
            checked = ratings.check(staged, bounds, arrived)
            if options.scale:
                db.write(state.set_scale, bounds.low, bounds.high, may_widen=False)
            _store(db, checked, partial(_write_ratings, arrived=arrived), staged.summary, progress)
        else:
            columns = [] if "features" in staged.fields else list(staged.extras)
            write = partial(_write_catalogue, kind=kind, columns=columns)
            _store(db, catalogue.check(staged), write, staged.summary, progress)
    return staged.summary


def _bounds(conn: Connection, scale: list[float] | None) -> ratings.Bounds:
    now = state.read(conn)
    if not state.read_totals(conn).ratings:
        low, high = scale or (now.rating_min, now.rating_max)
        return ratings.Bounds(low, high, "If that is their scale, pass --scale {}.")
    advice = "The stored ratings are on that scale: convert the file's to it, or widen it with PATCH /settings."
    if scale and scale != [now.rating_min, now.rating_max]:
        given = f"{scale[0]:g} to {scale[1]:g}"
        raise Conflict(f"--scale: the scale is {now.rating_min:g} to {now.rating_max:g}, not {given}. {advice}")
    return ratings.Bounds(now.rating_min, now.rating_max, advice)


def _store(
    db: Database,
    checked: Spool,
    write: Callable[[Connection, pl.DataFrame], Written],
    summary: ImportSummary,
    progress: Progress,
) -> None:
    """Writes the rows in parts. If the totals change between two parts, someone else is writing, so parts shrink."""

    def write_part(conn: Connection, part: pl.DataFrame) -> tuple[state.Totals, Written, state.Totals]:
        return state.read_totals(conn), write(conn, part), state.read_totals(conn)

    done, left_at, shared_until = 0, None, time.monotonic() + 0.1  # long enough to notice steady writes
    for frame in checked:
        while frame.height:
            progress(done / checked.rows, "storing")
            size = int(PART_ROWS[summary.kind] * (SHARED_PART if time.monotonic() < shared_until else 1))
            part, frame = frame.head(size), frame.slice(size)
            found, written, left = db.write(write_part, part)
            if left_at not in (None, found):
                shared_until = time.monotonic() + SHARED_SECONDS
            done, left_at = done + part.height, left
            for outcome, count in written:
                setattr(summary, outcome, getattr(summary, outcome) + count)
            time.sleep(PAUSE_SECONDS)


def _write_ratings(conn: Connection, part: pl.DataFrame, arrived: int) -> Written:
    user, item, context, rating, times = map(pl.Series.to_list, part["user", "item", "context", "rating", "time"])
    (written,) = stored_ratings.write(conn, [stored_ratings.Batch(user, item, context, rating, times, arrived)])
    if isinstance(written, Invalid):
        raise Conflict("the scale was changed during the import")
    return written


def _write_catalogue(conn: Connection, part: pl.DataFrame, kind: Kind, columns: list[str]) -> Written:
    """Changes only the features that `columns` names. With no columns, a row's features replace the stored ones."""
    model = NewItem if kind == "items" else NewUser
    posted: dict[str, Any] = {name: model.model_validate_json(text) for name, text in part.iter_rows()}
    if kind == "items":
        state.lock(conn)
    else:
        users.lock(conn, list(posted))
    if columns:
        for name, stored in bulk.features(conn, kind, posted).items():
            posted[name].features = edits.merge_features(stored, dict.fromkeys(columns) | posted[name].features)
    return (items.write if kind == "items" else users.write)(conn, list(posted.values()))
