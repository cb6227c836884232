"""Reads numbers as people write them. Whether 1,234 has a decimal comma is settled by the rest of its column."""

from functools import cached_property

import polars as pl

from penchant.errors import Invalid
from penchant.files.table import Column
from penchant.schemas.files import Decimal

_POINT = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$"
_COMMA = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d+)?|,\d+)(?:[eE][-+]?\d+)?$"
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _normalised(text: pl.Expr) -> pl.Expr:
    """Drops currency signs, and replaces full-width digits, no-break spaces and the negatives −3, (3.25) and 3.25-."""
    plain = text.str.normalize("NFKC").str.replace("−", "-", literal=True).str.replace(r" ?[$€£¥₹] ?", "")
    return plain.str.replace(r"^\(([\d., ]+[.,]\d\d)\)$|^([\d., ]+[.,]\d+)-$", "-${1}${2}")


def is_number(text: pl.Expr) -> pl.Expr:
    return _normalised(text).str.contains(f"{_POINT}|{_COMMA}")


def as_float(text: pl.Expr) -> pl.Expr:
    """A quick reading that knows no thousands separators, for guessing what a column holds."""
    return text.str.replace(",", ".").cast(pl.Float64, strict=False)


class Numbers:
    def __init__(self, column: Column, decimal: Decimal | None) -> None:
        self._column, self._given = column, decimal

    def parse(self, chunk: pl.DataFrame) -> pl.Series:
        """Null where the cell is not a finite number."""
        text = chunk.select(self._column.text).to_series()
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count() or (text.str.contains(_AMBIGUOUS).any() and self._points_may_group):
            values = self._formatted(chunk.select(text=_normalised(self._column.text)))
        return values.set(~values.is_finite(), None)

    def _formatted(self, cells: pl.DataFrame) -> pl.Series:
        """The slow path, for decimal commas and thousands separators."""
        cell = pl.col("text")
        ambiguous = cell.str.contains(_AMBIGUOUS) & (cell.str.contains(",") | self._points_may_group)
        comma = ~cell.str.contains(_POINT)
        if cells.select(ambiguous.any()).item():
            if len(self._decimal_marks) != 1:
                first = self._column.first(_normalised(self._column.text).str.contains(_AMBIGUOUS))
                fix = "pass --decimal point or --decimal comma"
                raise Invalid(f"{first} could have a decimal mark or a thousands separator; {fix}")
            comma |= ambiguous & ("comma" in self._decimal_marks)
        with_comma = pl.when(cell.str.contains(_COMMA)).then(cell.str.replace_all(r"[. ']", "").str.replace(",", "."))
        plain = pl.when(comma).then(with_comma).otherwise(cell.str.replace_all(r"[, ']", ""))
        return cells.select(plain.cast(pl.Float64, strict=False)).to_series()

    @cached_property
    def _decimal_marks(self) -> list[str]:
        """The one that the option gives, or else each one that some cell of the column cannot be read without."""
        if self._given:
            return [self._given]
        point, comma = (_normalised(self._column.text).str.contains(pattern) for pattern in (_POINT, _COMMA))
        needed = self._column.table.count(point & ~comma, comma & ~point)
        return [mark for mark, seen in zip(("point", "comma"), needed, strict=True) if seen]

    @property
    def _points_may_group(self) -> bool:
        """Whether 1.234 may mean 1234: only beside decimal commas, or the semicolons that go with them."""
        return (not self._given and self._column.table.separator == ";") or "comma" in self._decimal_marks
