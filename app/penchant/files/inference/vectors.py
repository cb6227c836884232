"""Reads a column of embeddings, written as JSON, as NumPy or PostgreSQL print them, or as bare numbers."""

import polars as pl

from penchant.files.table import Column


def read(column: Column, stored: int | None) -> tuple[pl.Expr, list[tuple[pl.Expr, str]]]:
    """The lists of numbers, and the faults of a frame that has them as `embedding`.

    All must have the length of the `stored` ones, or else that of the first.
    """
    words = column.text.str.strip_chars("[](){}").str.extract_all(r"[^\s,;|]+")
    numbers = pl.when(words.list.len() > 0).then(words.list.eval(pl.element().cast(pl.Float64, strict=False)))
    firsts = (chunk.select(numbers.list.len().drop_nulls().head(1)) for chunk in column.table.frames({column.key}))
    length = stored or next((first.item() for first in firsts if first.height), 0)
    others, own = "the stored ones do" if stored else "the file's first one does", pl.col("embedding")
    return numbers, [
        (own.list.eval(~pl.element().is_finite().fill_null(False)).list.any(), "is not a list of finite numbers"),
        (own.list.len() != length, f"does not have {length} numbers, as {others}"),
    ]
