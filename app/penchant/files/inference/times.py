"""Reads timestamps as microseconds of Unix time. What one cell leaves open is settled by the rest of its column."""

import calendar
import re
from datetime import date
from functools import cached_property

import polars as pl

from penchant import clock
from penchant.errors import Invalid
from penchant.files.inference.numbers import Numbers, as_float
from penchant.files.table import Column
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
_AMBIGUOUS = r"^(\d\d?) (\d\d?) (\d{4}|\d\d)$"
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[Tt ]?([0-2]\d)([0-5]\d)([0-5]\d)[Zz]?)?$"
_NO_YEAR = r"^(\d\d?)[-/](\d\d?)$"
_ORDERS = {"day-first": "%d %m %y", "month-first": "%m %d %y", "year-first": "%y %m %d"}
_FORMATS = {  # by the shape of the text, as Polars would also take one or two digits for %Y
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d{4} [a-z]+ \d\d?$": "%Y %B %d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [a-z]+ \d\d$": "%d %B %y",
    r"^[a-z]+ \d\d? \d{4}$": "%B %d %Y",
}


def _lowered(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFKC").str.to_lowercase()


def _date_part(text: pl.Expr) -> pl.Expr:
    """Such as `14 mar 2021`: single spaces, and no time of day, weekday or ordinal."""
    bare = text.str.replace(_CLOCK, " ").str.replace_all(_FILLER, " ").str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    return bare.str.replace_all(r"[\s,./-]+", " ").str.strip_chars().str.replace(r"\bsept\b", "sep")


def _time_of_day() -> pl.Expr:
    """From a frame of the groups of `_CLOCK`. It is in UTC, so it may fall outside the day."""
    parts = ("hour", "minute", "second", "zone_hour", "zone_minute")
    hour, minute, second, zone_hour, zone_minute = (pl.col(part).cast(int, strict=False).fill_null(0) for part in parts)
    hour = (hour % 12 + 12 * (pl.col("half") == "p").cast(int)).fill_null(hour)
    zone = pl.when(sign="-").then(-1).otherwise(1) * (60 * zone_hour + zone_minute)
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(int, strict=False).fill_null(0)
    return ((60 * hour + minute - zone) * 60 + second) * clock.SECOND + micros


class Times:
    def __init__(
        self, column: Column, time_of_day: Column | None, options: ImportOptions, now: int | None = None
    ) -> None:
        """With `now`, a column of days and months alone is taken for the last such stretch before then."""
        self._column, self._text, self._given = column, column.text, options.dates
        self._numbers = Numbers(column, options.decimal)
        if time_of_day:  # a sheet adds midnight to a bare date, and 1899-12-31 to a bare time
            hours = time_of_day.text.str.strip_prefix("1899-12-31 ")
            self._text = column.text.str.strip_suffix(" 00:00:00") + (" " + hours).fill_null("")
        if now and column.every(column.matches(_NO_YEAR)):
            self._text = column.text.replace_strict(self._with_years(clock.to_datetime(now).date()), default=None)

    def parse(self, chunk: pl.DataFrame) -> pl.Series:
        """Null where the cell is empty or cannot be read. Tries ISO 8601, then numbers, then other formats."""
        text, cell = chunk.select(text=self._text), pl.col("text")
        if self._number_format == "compact":
            text = text.select(cell.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}").str.strip_suffix(" ::"))
        iso = pl.when(cell.str.contains(r"^\d{4}-")).then(cell).str.to_datetime(_ISO, strict=False, time_unit="us")
        instants = text.select(iso.dt.epoch("us")).to_series()
        if self._number_format != "compact" and instants.null_count() > text["text"].null_count():
            instants = instants.fill_null(self._from_numbers(self._numbers.parse(chunk)))
        if instants.null_count() > text["text"].null_count():
            instants = instants.fill_null(self._from_dates(text.select(_lowered(cell))))
        return instants

    def _with_years(self, today: date) -> dict[str, str]:
        """Each cell as an ISO date. The log is taken to end where the longest stretch without any rows begins."""
        column = self._column
        cells = {cell for chunk in column.table.frames({column.key}) for cell in chunk.select(column.text).to_series()}
        parts = {cell: tuple(map(int, re.split("[-/]", cell))) for cell in cells if cell}
        first_large, second_large = (any(pair[at] > 12 for pair in parts.values()) for at in (0, 1))
        if self._given not in ("day-first", "month-first") and first_large == second_large:
            raise Invalid(
                f"{column.first()} could have the day or the month first; pass --dates day-first or --dates month-first"
            )
        day_first = self._given == "day-first" or (first_large and self._given != "month-first")
        days = {cell: pair[::-1] if day_first else pair for cell, pair in parts.items()}
        order = sorted(set(days.values()))
        places = [31 * month + day for month, day in order]
        end = order[max(range(len(order)), key=lambda at: (places[(at + 1) % len(order)] - places[at]) % 372)]
        year = today.year - (end >= (today.month, today.day))
        while (2, 29) in order and not calendar.isleap(year - (end < (2, 29))):
            year -= 1
        column.table.notes.append(
            f"{column.name} has no years, so the rows are taken to end on {year}-{end[0]:02}-{end[1]:02}"
        )
        return {cell: f"{year - (pair > end)}-{pair[0]:02}-{pair[1]:02}" for cell, pair in days.items()}

    def _from_numbers(self, numbers: pl.Series) -> pl.Series:
        number = pl.col("number")
        if self._number_format == "spreadsheet":
            micros = ((number - SERIAL_OF_1970) * (DAY // clock.SECOND)).round() * clock.SECOND
        else:  # the size tells the unit, with the same boundary between seconds and milliseconds as in a posted rating
            unit = pl.when(number.abs() <= 2e10).then(1e6).when(number < 6e14).then(1e3).when(number < 6e17).then(1.0)
            micros = (number * unit.otherwise(1e-3)).round()
        return numbers.to_frame("number").select(micros.clip(-4e18, 4e18).cast(pl.Int64)).to_series()

    def _from_dates(self, text: pl.DataFrame) -> pl.Series:
        parts = text.select(pl.col("text").str.extract_groups(_CLOCK), date=_date_part(pl.col("text"))).unnest("text")
        date, formats = pl.col("date"), dict(_FORMATS)
        if parts["date"].str.contains(_AMBIGUOUS).any():
            order = _ORDERS[self._order]
            formats |= {r"^\d\d? \d\d? \d{4}$": order.replace("y", "Y"), r"^\d\d? \d\d? \d\d$": order}
        shaped = {form: pl.when(date.str.contains(shape)).then(date) for shape, form in formats.items()}
        days = pl.coalesce(dates.str.to_date(form, strict=False) for form, dates in shaped.items())
        return parts.select(days.dt.epoch("us") + _time_of_day()).to_series()

    @cached_property
    def _number_format(self) -> str:
        """Whether a bare number is Unix time, a spreadsheet's day number, or a compact date such as 20210314."""
        if self._given in ("unix", "spreadsheet"):
            return self._given
        if self._column.every(self._column.matches(_COMPACT)):
            return "compact"
        serial = as_float(self._column.text).is_between(SERIAL_OF_1970, SERIAL_OF_1970 + clock.now() // DAY + 2)
        if not self._column.first(~serial) and (cell := self._column.first(serial)):
            fix = "pass --dates spreadsheet or --dates unix"
            raise Invalid(f"{cell} could be a spreadsheet's day number or Unix seconds; {fix}")
        return "unix"

    @cached_property
    def _order(self) -> str:
        """How to read 01/02/03. One day above 12 settles it for the whole column."""
        if self._given in _ORDERS:
            return self._given
        column, fix = self._column, "pass --dates day-first or --dates month-first"
        date = _date_part(_lowered(column.text))
        one, two = (date.str.extract(_AMBIGUOUS, group).cast(pl.Int64, strict=False) for group in (1, 2))
        day_first = column.first(one.is_between(13, 31) & (two <= 12))
        month_first = column.first(two.is_between(13, 31) & (one <= 12))
        if cell := column.first(column.matches(r"^\d\d-\d\d-\d\d\b")):
            raise Invalid(f"{cell} could have the year first or last; {fix}, or else --dates year-first")
        if day_first and month_first:
            raise Invalid(f"{day_first} has the day first, but {month_first} has the month first; {fix}")
        if not (day_first or month_first) and (cell := column.first(one != two)):
            raise Invalid(f"{cell} could have the day or the month first; {fix}")
        column.table.notes.append(f"Dates have the {'month' if month_first else 'day'} first")
        return "month-first" if month_first else "day-first"
