"""Checks a file of ratings, and keeps the newest of each user, item and context."""

import math
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter

from penchant import limits
from penchant.errors import Invalid
from penchant.files.inference.numbers import Numbers
from penchant.files.inference.times import Times
from penchant.files.staging import Check, StagedFile, time_checks
from penchant.files.table import FAULT, Spool
from penchant.schemas.fields import Context
from penchant_models import rating_keys

# Shares of the rows above which an import stops. Lower ones catch more mistakes, and stop more sound files.
MERGED_SHARE = 0.2  # merged into others, because a column that tells them apart is left out
OUTLIER_SHARE = 0.1  # outside the scale, which suggests another scale rather than typing errors
NOT_RATED = (0, -1)  # what sites store for an item that was seen and not rated
STARS = 3  # with no rating this high, those values are rather thumbs down
_KEY = ("user", "item", "context")
_POSTED_CONTEXT: TypeAdapter[dict[str, Any]] = TypeAdapter(dict[str, Context])


class Bounds(NamedTuple):
    low: float
    high: float
    advice: str = ""  # for a file that exceeds them; {} stands for a scale that would hold it
    in_use: bool = False  # whether ratings are stored on them


ANY_RATING = Bounds(-limits.RATING_MAGNITUDE, limits.RATING_MAGNITUDE)


def check(staged: StagedFile, bounds: Bounds, arrived: int) -> Spool:
    """Frames of user, item, context, rating and time, each sorted by user."""
    fields, rating = staged.fields, pl.col("rating")
    numbers = Numbers(fields["rating"], staged.options.decimal)
    times = Times(fields["timestamp"], fields.get("time of day"), staged.options) if "timestamp" in fields else None
    (user, user_checks), (item, item_checks) = staged.ids("user"), staged.ids("item")
    outside = ~rating.is_between(bounds.low, bounds.high)
    checks: list[Check] = [
        *user_checks,
        *item_checks,
        (rating.is_null(), fields["rating"], "is not a number"),
        (outside, fields["rating"], f"is outside the scale, {bounds.low:g} to {bounds.high:g}"),
        *(time_checks(fields["timestamp"], arrived) if times else ()),
    ]
    lowest, high, outliers = set[float](), -math.inf, 0
    for chunk in staged.chunks():
        frame = _with_context(staged, chunk).with_columns(
            user=user,
            item=item,
            rating=numbers.parse(chunk),
            time=times.parse(chunk) if times else pl.lit(None, pl.Int64),
            unused=pl.struct(column.cell for column in staged.unused).hash() if staged.unused else 0,
        )
        rated = frame.filter(pl.col(FAULT).is_null(), pl.col("user", "item", "rating").is_not_null())
        if rated.height:
            most, count = rated.select(most=rating.max(), count=outside.sum()).row(0)
            high, outliers = max(high, most), outliers + count
            lowest.update(rated["rating"].unique().bottom_k(2))
        staged.keep(frame, checks, *_KEY, "rating", "time", "unused")
    if outliers:
        _refuse_another_scale(staged, bounds, sorted(lowest)[:2], high, outliers)
    return _newest(staged, arrived)


def _with_context(staged: StagedFile, chunk: pl.DataFrame) -> pl.DataFrame:
    """Adds each row's context as it is stored, or else a fault. Each distinct context is validated once."""
    columns = [staged.fields.get("context"), *(extra.column for extra in staged.extras.values())]
    if not (keys := [column.key for column in columns if column]):
        return chunk.with_columns(context=pl.lit(""))
    contexts = staged.validate(
        chunk.select(keys).unique(),
        lambda row: rating_keys.context_key(_POSTED_CONTEXT.validate_python(row).get("context", {})),
    )
    joined = chunk.join(contexts, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(pl.coalesce(FAULT, "invalid"), context="encoded")


def _refuse_another_scale(staged: StagedFile, bounds: Bounds, lowest: list[float], high: float, outliers: int) -> None:
    """`lowest` is the file's lowest rating, and the next one up if it has any."""
    low, few = lowest[0], outliers <= 1 + OUTLIER_SHARE * staged.summary.rows
    if (staged.options.skip_invalid and (few or staged.options.scale)) or max(-low, high) > ANY_RATING.high:
        return

    def holding(low: float) -> str:
        """The likeliest scale. A file that starts or ends within the present one may just not use all of it."""
        top = max(high, bounds.high) if low >= 0 and (high > bounds.low or high == low) else high
        bottom = min(low, bounds.low) if high <= bounds.high or low == top or bounds.in_use else low
        top = max(top, bounds.high) if bounds.in_use else top
        return f"{math.floor(2 * bottom) / 2:.12g} {math.ceil(2 * (top if top > bottom else bounds.high)) / 2:.12g}"

    skipping = "--skip-invalid" if few else f"--scale {bounds.low:g} {bounds.high:g} --skip-invalid"
    advice = f"{bounds.advice.format(holding(low))} If they are mistakes, leave them out with {skipping}."
    if low in NOT_RATED and low < bounds.low and high >= STARS and lowest[-1] >= max(low + 0.5, 0):
        the_rest_fit = bounds.low <= lowest[1] and high <= bounds.high
        if the_rest_fit or (bounds.advice and not bounds.in_use):
            rest = skipping if the_rest_fit else f"--scale {holding(min(lowest[1], 1))} --skip-invalid"
            advice = (
                f'If {low:g} stands for "not rated", leave those rows out with {rest}.'
                f" Or {low:g} may be a rating. {bounds.advice.format(holding(low))}"
            )
    message = (
        f"the file's ratings run from {low:g} to {high:g}, and {outliers:,} of them are outside the scale,"
        f" {bounds.low:g} to {bounds.high:g}. {advice}"
    )
    if not staged.table.has_header and not staged.options.columns:
        message += " If the columns are not user, item and rating in that order, name them with --columns."
    raise Invalid("\n  ".join([f"{message} Nothing was stored:", *staged.summary.problems]))


def _newest(staged: StagedFile, arrived: int) -> Spool:
    """Drops repeats before they reach the store, so that the counts are right and a second run changes nothing."""
    summary, merged = staged.summary, 0

    def newest_of(bucket: pl.DataFrame) -> pl.DataFrame:
        nonlocal merged
        newest = bucket
        if bucket.select(_KEY).hash_rows().n_unique() < bucket.height:
            keys = bucket.select(pl.struct(_KEY).rank("dense")).to_series().to_list()
            newest = bucket[sorted(rating_keys.newest(keys, bucket["time"].fill_null(arrived).to_list()).values())]
            merged += bucket.n_unique([*_KEY, "unused"]) - newest.height
        summary.replaced += bucket.height - newest.height
        return newest.drop("unused")

    kept = staged.spooled(map(newest_of, staged.buckets("user", "item")))
    names = [column.name for column in staged.unused if column.name]
    if names and merged > max(1, MERGED_SHARE * summary.rows):
        raise Invalid(
            f"leaving out {', '.join(names)} would merge {merged:,} of the {summary.rows:,} rows into others of the"
            f" same user and item. Keep them apart with --context {','.join([*staged.extras, *names])},"
            f" or keep only the newest of each with --columns {','.join(f'skip={name}' for name in names)}"
        )
    if names:
        summary.notes.append("A column that is left out becomes context when --context names it")
    return kept
