"""Stops an import that would merge different items of one title, or different users of one name."""

import re

import polars as pl

from penchant.errors import Invalid
from penchant.files.table import Column, quoted

# A column is about the item, not the rating, if it varies within at most this share of the repeated titles. With
# few of those, any variation is asked about. Higher values ask about more files.
VARYING_SHARE, FEW_REPEATS = 0.5, 10
ONE_TITLE = 0.9  # the share of a column's values that must each go with one title, for it to be an id
_DETAIL = (
    r"(?i)^((release|publication|movie|film|book)[\W_]*)?(year|author|artist|director|edition)(.?of.?publication)?$"
)
_ID = r"((^|[\W_])(?i:id|key|code|ref|no|number)|Id|ID|(?i:ur[il]|slug|link))$"
_OF_THE_ROW = (
    r"(?i)order|review|comment|rating|row|record|transaction|session|event|invoice|feedback"
    r"|zip|post|phone|^Unnamed|^__index|^$"
)
_CODE = r"^[A-Za-z]+[-_]?\d[\w-]*$"


def check(field: str, name: Column, others: list[Column]) -> None:
    """`name` is about to serve as the field's id. `others` are the columns that would be left out."""
    if not others or not name.first(name.matches(r"^\D+$| ")):  # it holds numbers or codes, and no names
        return
    for other in others:
        if field == "item" and re.match(_DETAIL, other.name):
            varying, repeated = _varying(_pairs(name, other))
            if repeated < FEW_REPEATS or len(varying) <= VARYING_SHARE * repeated:
                _refuse_any(varying, field, name, other, f"{field}={name.name},{field}={other.name}")
        elif _may_be_an_id(other):
            varying, repeated = _varying(pairs := _pairs(name, other))
            telling = repeated < FEW_REPEATS or len(varying) <= VARYING_SHARE * repeated
            numbers_rows = other.position == 0 and pairs["other"].n_unique() == name.table.chunks.rows
            if telling and not numbers_rows and pairs["other"].is_unique().sum() >= ONE_TITLE * pairs.height:
                _refuse_any(varying, field, name, other, f"{field}={other.name}")


def _may_be_an_id(column: Column) -> bool:
    if re.search(_OF_THE_ROW, column.name):
        return False
    return bool(re.search(_ID, column.name)) or column.every(column.matches(_CODE))


def _pairs(name: Column, other: Column) -> pl.DataFrame:
    """The distinct pairs of values, with their counts of rows."""
    chunks = (chunk.select(name=name.text, other=other.text) for chunk in name.table.frames({name.key, other.key}))
    counts = [chunk.drop_nulls().group_by("name", "other").len() for chunk in chunks]
    return pl.concat(counts).group_by("name", "other").agg(pl.col("len").sum())


def _varying(pairs: pl.DataFrame) -> tuple[pl.Series, int]:
    """The names that come with several values, and how many names have several rows."""
    names = pairs.group_by("name").agg(rows=pl.col("len").sum(), values=pl.len())
    return names.filter(pl.col("values") > 1)["name"].sort(), int((names["rows"] > 1).sum())


def _refuse_any(varying: pl.Series, field: str, name: Column, other: Column, cure: str) -> None:
    if len(varying):
        raise Invalid(
            f"{name.name}: {quoted(varying[0])} comes with more than one {other.name}, so it may be several {field}s."
            f" To keep them apart, pass --columns {cure}; to merge them, --columns {field}={name.name}"
        )
