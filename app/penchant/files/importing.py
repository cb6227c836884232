"""Imports a file: checks all of it, then stores it in short transactions."""

import hashlib
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import polars as pl
from pydantic_core import from_json
from sqlalchemy import Connection

from penchant import clock
from penchant.errors import Conflict, Forbidden, Invalid
from penchant.files import catalogue, events, names, ratings
from penchant.files.staging import Progress, StagedFile
from penchant.files.table import Spool
from penchant.schemas.catalogue import NewItem, NewUser
from penchant.schemas.fields import Written
from penchant.schemas.files import LOGS, ImportOptions, ImportSummary, Kind
from penchant.store import arrivals, bulk, deletions, edits, items, state, users
from penchant.store import events as stored_events
from penchant.store import ratings as stored_ratings
from penchant.store.database import GAP_SECONDS, Database

# The rows of one transaction: more is quicker, but others wait.
PART_ROWS = {"ratings": 100_000, "events": 100_000, "items": 5000, "users": 10_000}
SHARED_PART = 0.05  # the share of those rows while others are writing too: less delays them less, and slows the import
SHARED_SECONDS = 2  # how long transactions stay that short after someone else's write
# A commit rewrites much of a large index. So while nobody else has written, parts grow by their size for so many stored
# rows, up to this many times it. Larger ones are quicker, take more memory, and keep the first other writer waiting.
GROWTH_ROWS, MOST_GROWTH = 2_000_000, 5
SAMPLE_ROWS = 5

Write = Callable[[Connection, pl.DataFrame], Written]


def import_file(
    db: Database,
    file: IO[bytes],
    kind: Kind,
    options: ImportOptions,
    progress: Progress = lambda *_: None,
    may_rescale: bool = True,
) -> ImportSummary:
    """Nothing is stored unless the whole file passes. An interrupted import is finished by running it again."""
    if options.scale and kind != "ratings":
        raise Invalid("--scale is for ratings")
    if options.type and kind != "events":
        raise Invalid("--type is for events")
    file.seek(0)
    digest = kind.encode() + hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
    began, first_import = clock.now(), None if options.as_new else db.peek(arrivals.of, digest)
    with tempfile.TemporaryFile() as scratch:
        staged = StagedFile(file, kind, options, scratch, progress)
        rescale: Callable[[Connection], object] | None = None
        if kind == "ratings":
            bounds = db.read(_bounds, options, staged.table.scale, may_rescale)
            checked, staged.summary.scale = ratings.check(staged, bounds, began), [bounds.low, bounds.high]
            if options.scale or staged.table.scale:
                rescale = partial(
                    state.set_scale, low=bounds.low, high=bounds.high, on_purpose=options.widen and bounds.in_use
                )
            write = partial(_write_ratings, restore=options.restore)
        elif kind == "events":
            checked = events.check(staged, db.peek(stored_events.types), first_import or began, began)
            write = partial(_write_events, restore=options.restore)
        else:
            checked = catalogue.check(staged, db.peek(items.embedding_length))
            catalogue.refuse_mass_change(db, staged, checked)
            staged.summary.bare = catalogue.count_bare(db, staged, checked) if options.dry_run else 0
            write = partial(_write_catalogue, staged=staged)
        if options.dry_run:
            staged.summary.sample, arrived = _sample(checked, kind), first_import or began
        else:
            if rescale:
                db.write_alone(rescale)
            arrived = _first_import(db, digest, staged, began)
        if arrived != began and kind in LOGS and "timestamp" not in staged.fields:
            when = f"{clock.to_datetime(arrived):%Y-%m-%d %H:%M} UTC"
            staged.summary.notes.append(f"The rows are dated {when}, the file's first import; --as-new dates them now")
        write = partial(write, arrived=arrived)
        _store(db, checked, partial(_rehearse, rescale, write) if options.dry_run else write, staged.summary, progress)
    if staged.summary.still_deleted:
        staged.summary.notes.append("What was deleted since these rows' time stays deleted; --restore brings it back")
    return staged.summary


def _bounds(conn: Connection, options: ImportOptions, stated: list[float] | None, may_rescale: bool) -> ratings.Bounds:
    """The scale that the options give outranks the one that the file states, and both the stored one."""
    now, in_use = state.read(conn), state.read_totals(conn).ratings
    low, high = options.scale or stated or (now.rating_min, now.rating_max)
    convert = "The stored ratings are on that scale: convert the file's to it"
    advice = f"{convert}; or, if a number means the same in both, pass --scale {{}} --widen."
    if (low, high) != (now.rating_min, now.rating_max):
        scales = f"the scale is {now.rating_min:g} to {now.rating_max:g}, not {low:g} to {high:g}"
        if not may_rescale:
            raise Forbidden(f"{scales}, and changing it needs a key with the scope `admin`")
        if in_use and options.scale and not (options.widen and low <= now.rating_min and high >= now.rating_max):
            both = f"{min(low, now.rating_min):g} {max(high, now.rating_max):g}"
            raise Conflict(f"--scale: {scales}. {advice.format(both)}")
        if in_use and not options.scale:
            as_they_are = f"To store the values as they are, pass --scale {now.rating_min:g} {now.rating_max:g}"
            raise Conflict(f"{scales} as the file says. {as_they_are}")
    return ratings.Bounds(low, high, advice if in_use else "If that is their scale, pass --scale {}.", in_use > 0)


def _first_import(db: Database, digest: bytes, staged: StagedFile, began: int) -> int:
    """The time of the rows that have none. A file keeps it, so that a second run cannot undo what happened since."""
    if staged.options.as_new:
        db.write(arrivals.forget, digest)
    return db.write(arrivals.first, {digest: began})[digest]


def _sample(checked: Spool, kind: Kind) -> list[dict[str, Any]]:
    rows = next(iter(checked), pl.DataFrame()).head(SAMPLE_ROWS).to_dicts()
    if kind not in LOGS:
        return [{name: cell for name, cell in from_json(row["encoded"]).items() if name != "embedding"} for row in rows]
    return [row | {"time": row["time"] and clock.to_datetime(row["time"])} for row in rows]


def _rehearse(
    rescale: Callable[[Connection], object] | None, write: Write, conn: Connection, part: pl.DataFrame
) -> Written:
    """The real write, undone, so that its counts are the real ones."""
    conn.exec_driver_sql("SAVEPOINT rehearsal")
    if rescale:
        rescale(conn)
    written = write(conn, part)
    conn.exec_driver_sql("ROLLBACK TO rehearsal")
    return written


def _store(
    db: Database,
    checked: Spool,
    write: Write,
    summary: ImportSummary,
    progress: Progress,
) -> None:
    """Writes the rows in parts. If the totals change between two parts, someone else is writing, so parts shrink."""

    def write_part(conn: Connection, part: pl.DataFrame) -> tuple[state.Totals, Written, state.Totals]:
        return state.read_totals(conn), write(conn, part), state.read_totals(conn)

    done, left_at, shared_until = 0, None, time.monotonic() + 0.1  # long enough to notice steady writes
    growth, most = 1, MOST_GROWTH
    for frame in checked:
        while frame.height:
            progress(done / checked.rows, "storing")
            size = int(PART_ROWS[summary.kind] * (SHARED_PART if time.monotonic() < shared_until else growth))
            part, frame = frame.head(size), frame.slice(size)
            found, written, left = db.write(write_part, part)
            if left_at not in (None, found):
                shared_until, most = time.monotonic() + SHARED_SECONDS, 1
            done, left_at, growth = done + part.height, left, min(most, 1 + getattr(left, summary.kind) // GROWTH_ROWS)
            for outcome, count in written:
                setattr(summary, outcome, getattr(summary, outcome) + count)
            time.sleep(GAP_SECONDS)


def _write_ratings(conn: Connection, part: pl.DataFrame, arrived: int, restore: bool) -> Written:
    user, item, context, rating, times = map(pl.Series.to_list, part["user", "item", "context", "rating", "time"])
    batch = stored_ratings.Batch(user, item, context, rating, times, arrived, restore)
    (written,) = stored_ratings.write(conn, [batch])
    if isinstance(written, Invalid):
        raise Conflict("the scale was changed during the import")
    return written


def _write_events(conn: Connection, part: pl.DataFrame, restore: bool, **_: int) -> Written:
    """They have their times already."""
    user, item, kind, times, value, list_id = map(pl.Series.to_list, part)
    return stored_events.write(conn, [stored_events.Batch(user, item, kind, times, value, list_id, restore)])[0]


def _write_catalogue(conn: Connection, part: pl.DataFrame, arrived: int, staged: StagedFile) -> Written:
    """Changes only the features that the file has columns for. A `features` column replaces them all."""
    kind, ids = staged.kind, part.to_series().to_list()
    of_users, of_items = ([], ids) if kind == "items" else (ids, [])
    gone = deletions.covered(conn, of_users, of_items, [arrived] * len(ids), staged.options.restore)
    model = NewItem if kind == "items" else NewUser
    rows = (row for at, row in enumerate(part.iter_rows()) if at not in gone)
    posted: dict[str, Any] = {name: model.model_validate_json(text) for name, text in rows}
    if kind == "items":
        state.lock(conn)
    else:
        users.lock(conn, list(posted))
    packed = staged.fields.get("features")
    if (names.normalised(packed.name) == "labels") if packed else staged.extras:
        objects = tuple(f"{name}." for name, extra in staged.extras.items() if extra.may_hold_objects)
        for name, stored in bulk.stored(conn, kind, "features", posted).items():
            emptied = dict.fromkeys(key for key in stored if key in staged.extras or key.startswith(objects))
            posted[name].features = edits.merge_features(stored, emptied | posted[name].features)
    written = (items.write if kind == "items" else users.write)(conn, list(posted.values()))
    written.still_deleted = len(gone)
    return written
