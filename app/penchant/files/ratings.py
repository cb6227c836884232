"""Checks a file of ratings, and leaves the newest of each user, item and context."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from penchant import clock, limits
from penchant.errors import Invalid
from penchant.files.contexts import with_context
from penchant.files.inference.numbers import Numbers
from penchant.files.inference.times import Times
from penchant.files.spool import Spool
from penchant.files.staging import Check, StagedFile
from penchant.files.table import FAULT, key

MERGED_SHARE = 0.2  # of the rows, from which columns that are left out matter
STRAY_SHARE = 0.1  # of the rows; more ratings off the scale than this are another scale, not slips
_KEY = ("user", "item", "context")
_EARLIEST = clock.to_micros(datetime(1899, 12, 31, tzinfo=UTC))


class Bounds(NamedTuple):
    low: float
    high: float
    advice: str = ""  # for a file that exceeds them; {} stands for a scale that would hold it


ANY_RATING = Bounds(-limits.RATING_MAGNITUDE, limits.RATING_MAGNITUDE)


def check(rows: StagedFile, bounds: Bounds, arrived: int) -> Spool:
    """Frames of user, item, context, rating and time, with each user's rows together."""
    table, roles = rows.table, rows.layout.roles
    rows.summary.context = {name: str(feature.kind) for name, feature in rows.extras.items()}
    numbers = Numbers(table, roles["rating"], rows.options.decimal)
    times = Times(table, roles["timestamp"], roles.get("time of day"), rows.options) if "timestamp" in roles else None
    outside = ~pl.col("rating").is_between(bounds.low, bounds.high)
    checks: list[Check] = [
        *rows.id_checks("user"),
        *rows.id_checks("item"),
        (pl.col("rating").is_null(), roles["rating"], "is not a number"),
        (outside, roles["rating"], f"is outside the scale, {bounds.low:g} to {bounds.high:g}"),
        *(_time_checks(rows, arrived) if times else ()),
    ]
    ids = {role: rows.ids(role) for role in ("user", "item")}
    unused = [key(column) for column in rows.layout.unused]
    low, high, strays = math.inf, -math.inf, 0
    for chunk in rows.chunks():
        frame = with_context(rows, chunk).with_columns(
            **ids,
            rating=numbers.parse(chunk),
            time=times.parse(chunk) if times else pl.lit(None, pl.Int64),
            unused=pl.struct(unused).hash() if unused else 0,
        )
        rating = pl.col("rating")
        least, most, count = (
            frame.filter(pl.col(FAULT).is_null(), pl.col("user", "item").is_not_null())
            .select(least=rating.min().fill_null(low), most=rating.max().fill_null(high), count=outside.sum())
            .row(0)
        )
        low, high, strays = min(low, least), max(high, most), strays + count
        rows.keep(rows.sift(frame, checks).select(*_KEY, "rating", "time", "unused"), "user")
    if strays:
        _refuse_another_scale(rows, bounds, low, high, strays)
    rows.insist_on_good_rows()
    return _newest(rows, arrived)


def _time_checks(rows: StagedFile, arrived: int) -> list[Check]:
    column, time = rows.layout.roles["timestamp"], pl.col("time")
    latest = clock.to_micros(clock.to_datetime(arrived) + limits.CLOCK_SKEW)
    cut_short = pl.col(key(column)).is_null() & (not rows.table.typed)
    return [
        (cut_short | (time.is_null() & rows.table.text(column).is_not_null()), column, "is not a date or a Unix time"),
        (time > latest, column, "is in the future, and would block every later change"),
        (time < _EARLIEST, column, "is before the year 1900"),
    ]


def _refuse_another_scale(rows: StagedFile, bounds: Bounds, low: float, high: float, strays: int) -> None:
    few = strays <= 1 + STRAY_SHARE * rows.summary.rows
    if (rows.options.skip_invalid and (few or rows.options.scale)) or max(-low, high) > ANY_RATING.high:
        return
    ends = (low, high) if low < high else (min(low, bounds.low), max(high, bounds.high))
    holding = f"{math.floor(2 * ends[0]) / 2:.12g} {math.ceil(2 * ends[1]) / 2:.12g}"
    skipping = "--skip-invalid" if few else f"--scale {bounds.low:g} {bounds.high:g} --skip-invalid"
    message = (
        f"the file's ratings run from {low:g} to {high:g}, and {strays:,} of them are outside the scale,"
        f" {bounds.low:g} to {bounds.high:g}. {bounds.advice.format(holding)} If they are mistakes, leave them out with"
        f" {skipping}."
    )
    if not rows.table.headed and not rows.options.columns:
        message += " If the columns are not user, item and rating in that order, name them with --columns."
    raise Invalid("\n  ".join([f"{message} Nothing was stored:", *rows.summary.problems]))


def _newest(rows: StagedFile, arrived: int) -> Spool:
    """Settling repeats here keeps the counts right, and a second run from changing anything."""
    kept, summary = Spool(rows.scratch), rows.summary
    items, merged = pl.Series(dtype=pl.String), 0
    for bucket in rows.buckets():
        newest = bucket
        if bucket.select(_KEY).hash_rows().n_unique() < bucket.height:
            by_time = bucket.with_row_index().sort(pl.col("time").fill_null(arrived), "index")
            newest = by_time.unique(_KEY, keep="last").sort("index").drop("index")
            merged += bucket.n_unique([*_KEY, "unused"]) - newest.height
        summary.replaced += bucket.height - newest.height
        summary.users += newest["user"].n_unique()
        items = pl.concat([items, newest["item"].unique()]).unique()
        kept.append(newest.drop("unused").sort("user", maintain_order=True))
    summary.items = len(items)
    names = [name for column in rows.layout.unused if (name := rows.table.names[column])]
    if names and merged > max(1, MERGED_SHARE * summary.rows):
        raise Invalid(
            f"leaving out {', '.join(names)} would merge {merged:,} of the {summary.rows:,} rows into others of the"
            f" same user and item. Keep them apart with --context {','.join([*rows.extras, *names])},"
            f" or keep only the newest of each with --columns {','.join(f'skip={name}' for name in names)}"
        )
    if names:
        summary.notes.append("A column that is left out becomes context when --context names it")
    return kept
