"""Checks a file of events, which may be a log of actions or a shop's order lines."""

from collections.abc import Collection

import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files import names
from penchant.files.inference.numbers import Numbers
from penchant.files.inference.times import Times
from penchant.files.staging import Check, StagedFile, time_checks
from penchant.files.table import FAULT, LINE, STRING, Column, Spool
from penchant.schemas.fields import FLOAT32_MAX
from penchant.store.events import check_types

_KEY = ("user", "item", "type", "time")
COLUMNS = (*_KEY, "value", "list_id")


def check(staged: StagedFile, known_types: Collection[str], arrived: int, now: int) -> Spool:
    """Frames of `COLUMNS`. Rows without a time are a microsecond apart, and end at the file's first import."""
    fields, options, summary = staged.fields, staged.options, staged.summary
    times = Times(fields["timestamp"], fields.get("time of day"), options, arrived) if "timestamp" in fields else None
    numbers = {
        name: Numbers(fields[name], options.decimal) for name in ("value", "quantity", "price") if name in fields
    }
    (user, user_checks), (item, item_checks) = staged.ids("user"), staged.ids("item")
    kind, type_checks = _type(staged)
    checks: list[Check] = [*user_checks, *item_checks, *type_checks]
    checks += time_checks(fields["timestamp"], now) if times else ()
    for name in numbers:
        bad = (pl.col(name).is_null() & fields[name].text.is_not_null()) | (
            pl.col(name).abs() > (FLOAT32_MAX if name == "value" else FLOAT32_MAX**0.5)
        )
        checks.append((bad, fields[name], "is not a number of a usable size"))
    list_id = staged.verbatim(fields["list_id"]) if "list_id" in fields else pl.lit(None, pl.String)
    if "list_id" in fields:
        unfit = (pl.col("list_id").str.len_bytes() > limits.ID_BYTES) | pl.col("list_id").str.contains("\0")
        checks.append((unfit, fields["list_id"], f"is not an id of up to {limits.ID_BYTES} bytes"))
    is_anonymous = pl.col(FAULT).is_null() & _names_nobody(fields["user"], "list_id" in fields)

    first = arrived - staged.table.last_line()
    for chunk in staged.chunks():
        frame = chunk.with_columns(
            user=user,
            item=item,
            time=times.parse(chunk) if times else pl.lit(None, pl.Int64),
            list_id=pl.when(list_id != "").then(list_id),
            **{name: column.parse(chunk) for name, column in numbers.items()},
        )
        named = frame.filter(~is_anonymous).with_columns(type=kind, total=_value(numbers))
        summary.anonymous += frame.height - named.height
        staged.keep(named, checks, "user", "item", "type", "time", "total", "list_id", LINE)
    if summary.rows and summary.anonymous == summary.rows:
        raise Invalid(f"no row names a user in {fields['user'].name}; pass --columns user=COLUMN")
    wanted = set[str]()
    is_money = names.meaning(fields["value"].name, "events")[1] == 1 if "value" in fields else "price" in fields

    def distinct(bucket: pl.DataFrame) -> pl.DataFrame:
        dated = bucket.with_columns(pl.col("time").fill_null(pl.col(LINE).cast(pl.Int64) + first), value="total")
        if is_money:  # the lines of one order add up
            dated = dated.with_columns(
                pl.when(pl.col("value").is_not_null()).then(pl.col("value").sum().over(_KEY).round(9))
            )
        last = dated.select(COLUMNS).unique(_KEY, keep="last", maintain_order=True)
        summary.replaced += bucket.height - last.height
        wanted.update(last["type"].unique())
        check_types(known_types, wanted)
        return last

    return staged.spooled(map(distinct, staged.buckets("user", "item", LINE if times is None else "time")))


def _names_nobody(user: Column, is_export: bool) -> pl.Expr:
    """`NULL` and the like are no ids either, except in JSON, Parquet and Penchant's own exports."""
    if not (is_export or user.table.typed):
        return user.text.is_null()
    return user.cell.fill_null("").is_in(["", STRING] if user.table.typed else [""])


def _type(staged: StagedFile) -> tuple[pl.Expr, list[Check]]:
    """An order line with a negative quantity is a return."""
    column, given = staged.fields.get("type"), staged.options.type
    is_order = "quantity" in staged.fields
    if column and given:
        raise Invalid(f"--type is for a file without types; to ignore this one's, pass --columns skip={column.name}")
    if column and is_order and names.normalised(column.name) == "type" and not staged.options.columns:
        fix = f"pass --columns type={column.name} if it is the event's, or else --columns skip={column.name}"
        raise Invalid(f"in order lines, {column.name} may be the type of the product; {fix}")
    if column:
        name = pl.col("type")
        unfit = (name.fill_null("") == "") | (name.str.len_bytes() > limits.TYPE_BYTES) | name.str.contains("\0")
        spelled = staged.verbatim(column).str.strip_chars().str.to_lowercase()
        return spelled, [(unfit, column, f"is not a type, which is a name of up to {limits.TYPE_BYTES} bytes")]
    if not (given or is_order):
        raise Invalid("found no column for the type; pass --columns type=COLUMN, or name the type, as in --type view")
    if not is_order:
        return pl.lit(given), []
    staged.table.notes.append(f"Rows have the type {given or 'purchase'}, or return where the quantity is negative")
    return pl.when(pl.col("quantity") < 0).then(pl.lit("return")).otherwise(pl.lit(given or "purchase")), []


def _value(columns: Collection[str]) -> pl.Expr:
    if "value" in columns or "price" not in columns:
        return pl.col("value") if "value" in columns else pl.lit(None, pl.Float64)
    return (pl.col("price") * (pl.col("quantity").fill_null(1) if "quantity" in columns else 1)).round(9)
