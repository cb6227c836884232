"""Reads numbers as people write them. Whether 1,234 has a decimal comma is settled by the rest of its column."""

from functools import cached_property

import polars as pl

from penchant.errors import Invalid
from penchant.files.table import Table
from penchant.schemas.files import Decimal

_POINT = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$"
_COMMA = r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d+)?|,\d+)(?:[eE][-+]?\d+)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _tidied(text: pl.Expr) -> pl.Expr:
    """Full-width digits, no-break spaces, currency signs, and the minus signs of typesetters and accountants."""
    plain = text.str.normalize("NFKC").str.replace("−", "-", literal=True).str.replace(r" ?[$€£¥₹] ?", "")
    return plain.str.replace(r"^\(([\d., ]+[.,]\d\d)\)$|^([\d., ]+[.,]\d+)-$", "-${1}${2}")


def is_number(text: pl.Expr) -> pl.Expr:
    return _tidied(text).str.contains(f"{_POINT}|{_COMMA}")


class Numbers:
    def __init__(self, table: Table, column: int, decimal: Decimal | None) -> None:
        self._table, self._column, self._given = table, column, decimal
        self._text = table.text(column)

    def parse(self, chunk: pl.DataFrame) -> pl.Series:
        """Null where the cell is not a finite number."""
        text = chunk.select(self._text).to_series()
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count() or (text.str.contains(_EITHER).any() and self._points_may_group):
            values = self._spelled(text)
        return values.set(~values.is_finite(), None)

    def _spelled(self, text: pl.Series) -> pl.Series:
        cells, cell = text.to_frame("text").select(_tidied(pl.col("text"))), pl.col("text")
        either = cell.str.contains(_EITHER) & (cell.str.contains(",") | self._points_may_group)
        comma = ~cell.str.contains(_POINT)
        if cells.select(either.any()).item() and self._decimal == "comma":
            comma |= either
        with_comma = pl.when(cell.str.contains(_COMMA)).then(cell.str.replace_all(r"[. ']", "").str.replace(",", "."))
        spelled = pl.when(comma).then(with_comma).otherwise(cell.str.replace_all(r"[, ']", ""))
        return cells.select(spelled.cast(pl.Float64, strict=False)).to_series()

    @cached_property
    def _evidence(self) -> list[Decimal]:
        """The marks that some cell can only have as its decimal mark."""
        cell = _tidied(self._text)
        point, comma = cell.str.contains(_POINT), cell.str.contains(_COMMA)
        only_point, only_comma = self._table.survey((point & ~comma).any(), (comma & ~point).any())
        marks: dict[Decimal, bool] = {"point": only_point, "comma": only_comma}
        return [mark for mark, seen in marks.items() if seen]

    @property
    def _points_may_group(self) -> bool:
        """1.234 is an ordinary fraction, except beside decimal commas or the semicolons that go with them."""
        if self._given:
            return self._given == "comma"
        return self._table.separator == ";" or "comma" in self._evidence

    @property
    def _decimal(self) -> Decimal:
        if self._given or len(self._evidence) == 1:
            return self._given or self._evidence[0]
        raise Invalid(
            f"{self._table.first(self._column, _tidied(self._text).str.contains(_EITHER))} could have a decimal mark or"
            " a thousands separator; pass --decimal point or --decimal comma"
        )
