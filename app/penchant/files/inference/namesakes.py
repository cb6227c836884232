"""Stops an import that would merge different items of one title, or different users of one name."""

import re

import polars as pl

from penchant.errors import Invalid
from penchant.files.table import Column, quoted

# A column describes the item, and not the rating, if it varies within at most this share of the repeated titles.
# With few of those, any variation is asked about.
VARYING_SHARE, FEW_REPEATS = 0.3, 10
_YEAR = r"(?i)year|release|edition|author|artist|director|brand"
_ID = r"((^|[\W_])(?i:id|key|code|ref|no|number)|Id|ID|(?i:ur[il]|slug|link))$"


def check(field: str, name: Column, others: list[Column]) -> None:
    """`name` is about to serve as the field's id. `others` are the columns that would be left out."""
    for other in others:
        is_detail = field == "item" and re.search(_YEAR, other.name)
        if not (is_detail or re.search(_ID, other.name) or other.every(other.matches(r"^[^\s:/.]*\d[^\s:/.]*$"))):
            continue
        chunks = (
            chunk.select(name=name.text, other=other.text.hash(), given=other.text.is_not_null())
            for chunk in name.table
        )
        counts = (chunk.filter("given").group_by("name", "other").len() for chunk in chunks)
        pairs = pl.concat(counts).group_by("name", "other").agg(pl.col("len").sum()).drop_nulls()
        repeated = pairs.group_by("name").agg(rows=pl.col("len").sum(), kinds=pl.len()).filter(pl.col("rows") > 1)
        varying, is_id = repeated.filter(pl.col("kinds") > 1)["name"], pairs["other"].is_unique().all()
        telling = repeated.height < FEW_REPEATS or len(varying) <= VARYING_SHARE * repeated.height
        if len(varying) and telling and (is_id or is_detail):
            both = f"{field}={name.name},{field}={other.name}" if is_detail else f"{field}={other.name}"
            raise Invalid(
                f"{name.name}: {quoted(varying.sort()[0])} comes with more than one {other.name}, so it may be several"
                f" {field}s. To keep them apart, pass --columns {both}; to merge them, --columns {field}={name.name}"
            )
