"""Reads timestamps as microseconds of Unix time. What one cell leaves open is settled by the rest of its column."""

from functools import cached_property

import polars as pl

from penchant import clock
from penchant.errors import Invalid
from penchant.files.inference.numbers import Numbers
from penchant.files.table import Table
from penchant.schemas.files import ImportOptions

DAY = 86_400 * clock.SECOND
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
CLOCK_ONLY = r"(?i)^(1899-12-31 )?\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?$"

_ISO = "%Y-%m-%dT%H:%M:%S%.f%#z"
_CLOCK = (
    r"(?:t|\b)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:[.,](?<fraction>\d+))?)?"
    r"\s*(?:(?<half>[ap])\.?m\b\.?)?\s*(?:z\b|utc|gmt)?\s*"
    r"(?:(?<sign>[-+])(?<zone_hour>[01]?\d):?(?<zone_minute>[0-5]\d)?\b(?: utc| \(.*\))?)?"
)
_FILLER = r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|at|of)\b"
_UNORDERED = r"^(\d\d?) (\d\d?) (\d{4}|\d\d)$"
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[Tt ]?([0-2]\d)([0-5]\d)([0-5]\d)[Zz]?)?$"
_ORDERS = {"day-first": "%d %m %y", "month-first": "%m %d %y", "year-first": "%y %m %d"}
_DATES = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d{4} [a-z]+ \d\d?$": "%Y %B %d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [a-z]+ \d\d$": "%d %B %y",
    r"^[a-z]+ \d\d? \d{4}$": "%B %d %Y",
}


def _date_part(text: pl.Expr) -> pl.Expr:
    """Such as `14 mar 2021`: lower case, single spaces, and no clock, weekday or ordinal."""
    bare = text.str.replace(_CLOCK, " ").str.replace_all(_FILLER, " ").str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    return bare.str.replace_all(r"[\s,./-]+", " ").str.strip_chars().str.replace(r"\bsept\b", "sep")


def _lowered(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFKC").str.to_lowercase()


def _time_of_day(parts: pl.Expr) -> pl.Expr:
    """In UTC, so it may fall outside the day."""

    def number(name: str) -> pl.Expr:
        return parts.struct[name].cast(pl.Int64, strict=False).fill_null(0)

    half, hour = parts.struct["half"], number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    sign = pl.when(parts.struct["sign"] == "-").then(-1).otherwise(1)
    zone = sign * (60 * number("zone_hour") + number("zone_minute"))
    micros = parts.struct["fraction"].str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    return ((60 * hour + number("minute") - zone) * 60 + number("second")) * clock.SECOND + micros


class Times:
    def __init__(self, table: Table, column: int, clock_column: int | None, options: ImportOptions) -> None:
        self._table, self._column, self._given = table, column, options.dates
        self._text = table.text(column)
        self._numbers = Numbers(table, column, options.decimal)
        self._whole = self._text
        if clock_column is not None:  # a sheet gives dates a clock, and clocks a date
            hours = table.text(clock_column).str.strip_prefix("1899-12-31 ")
            self._whole = self._text.str.strip_suffix(" 00:00:00") + (" " + hours).fill_null("")

    def parse(self, chunk: pl.DataFrame) -> pl.Series:
        """Null where the cell is empty or cannot be read."""
        text = chunk.select(self._whole.alias("text"))
        cell = pl.col("text")
        if self._counting == "compact":
            text = text.select(cell.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}").str.strip_suffix(" ::"))
        iso = pl.when(cell.str.contains(r"^\d{4}-")).then(cell).str.to_datetime(_ISO, strict=False, time_unit="us")
        instants = text.select(iso.dt.epoch("us")).to_series()
        if self._counting != "compact" and instants.null_count() > text["text"].null_count():
            instants = instants.fill_null(self._counted(self._numbers.parse(chunk)))
        if instants.null_count() > text["text"].null_count():
            instants = instants.fill_null(self._spelled(text.select(_lowered(cell))))
        return instants

    def _counted(self, numbers: pl.Series) -> pl.Series:
        number = pl.col("number")
        if self._counting == "spreadsheet":
            micros = ((number - SERIAL_OF_1970) * (DAY // clock.SECOND)).round() * clock.SECOND
        else:  # seconds and milliseconds divide as they do in a posted rating
            unit = pl.when(number.abs() <= 2e10).then(1e6).when(number < 6e14).then(1e3).when(number < 6e17).then(1.0)
            micros = (number * unit.otherwise(1e-3)).round()
        return numbers.to_frame("number").select(micros.clip(-4e18, 4e18).cast(pl.Int64)).to_series()

    def _spelled(self, text: pl.DataFrame) -> pl.Series:
        parts = text.select(date=_date_part(pl.col("text")), clock=pl.col("text").str.extract_groups(_CLOCK))
        date, formats = pl.col("date"), dict(_DATES)
        if parts.select(date.str.contains(_UNORDERED).any()).item():
            order = _ORDERS[self._order]
            formats |= {r"^\d\d? \d\d? \d{4}$": order.replace("y", "Y"), r"^\d\d? \d\d? \d\d$": order}
        days = pl.coalesce(
            pl.when(date.str.contains(shape)).then(date).str.to_date(form, strict=False)
            for shape, form in formats.items()
        )
        return parts.select(days.cast(pl.Int64) * DAY + _time_of_day(pl.col("clock"))).to_series()

    @cached_property
    def _counting(self) -> str:
        """What a bare number means."""
        if self._given in ("unix", "spreadsheet"):
            return self._given
        if self._table.every(self._column, self._text.str.contains(_COMPACT)):
            return "compact"
        number = self._text.str.replace(",", ".").cast(pl.Float64, strict=False)
        serial = number.is_between(SERIAL_OF_1970, SERIAL_OF_1970 + clock.now() // DAY + 2)
        if self._table.first(self._column, number.is_not_null() & ~serial) is None and (
            cell := self._table.first(self._column, serial)
        ):
            raise Invalid(
                f"{cell} could be a spreadsheet's day number or Unix seconds; pass --dates spreadsheet or --dates unix"
            )
        return "unix"

    @cached_property
    def _order(self) -> str:
        if self._given in _ORDERS:
            return self._given
        date = _date_part(_lowered(self._text))
        one, two = (date.str.extract(_UNORDERED, group).cast(pl.Int64, strict=False) for group in (1, 2))
        day_first = self._table.first(self._column, one.is_between(13, 31) & (two <= 12))
        month_first = self._table.first(self._column, two.is_between(13, 31) & (one <= 12))
        settle = "pass --dates day-first or --dates month-first"
        if cell := self._table.first(self._column, self._text.str.contains(r"^\d\d-\d\d-\d\d\b")):
            raise Invalid(f"{cell} could have the year first or last; {settle}, or else --dates year-first")
        if day_first and month_first:
            raise Invalid(f"{day_first} has the day first, but {month_first} has the month first; {settle}")
        if not (day_first or month_first) and (cell := self._table.first(self._column, one != two)):
            raise Invalid(f"{cell} could have the day or the month first; {settle}")
        self._table.notes.append(f"Dates have the {'month' if month_first else 'day'} first")
        return "month-first" if month_first else "day-first"
