"""The checks that every kind of file shares, and the place where good rows wait until the whole file passes."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import IO, Any

import polars as pl
from pydantic import ValidationError
from pydantic_core import from_json

from penchant import clock, limits
from penchant.errors import Invalid
from penchant.files import names
from penchant.files.formats import formulas, reading
from penchant.files.inference import nested
from penchant.files.inference.columns import Layout
from penchant.files.inference.features import Feature
from penchant.files.table import FAULT, LINE, STRING, Column, Spool, quoted
from penchant.schemas.fields import name_causes
from penchant.schemas.files import ImportOptions, ImportSummary, Kind

Check = tuple[pl.Expr, Column, str]  # which rows are bad, in which column, and why
Progress = Callable[[float, str], None]  # told the share that is done, and the stage

_EARLIEST = clock.to_micros(datetime(1899, 12, 31, tzinfo=UTC))
SHOWN_PROBLEMS = 10  # enough to show a pattern, without burying the advice
BUCKET_CELLS = 2_000_000  # a bucket is loaded whole: smaller ones take less memory, and more temporary files


class StagedFile:
    """A file being checked. Its good rows are partitioned by id into buckets, so that repeats meet in one bucket."""

    def __init__(
        self, file: IO[bytes], kind: Kind, options: ImportOptions, scratch: IO[bytes], progress: Progress
    ) -> None:
        progress(0, "reading")
        self.kind, self.options, self.scratch, self._progress = kind, options, scratch, progress
        self.table = table = reading.read(file, kind, options, scratch)
        layout = Layout(table, kind, options)
        extras = [Feature(column, options, layout.holds_lists.get(column), kind == "items") for column in layout.extras]
        self.fields, self.extras = layout.fields, {extra.column.name: extra for extra in extras}
        self.unused = layout.unused
        left_out = sorted(self.unused + layout.skipped, key=lambda column: column.position)
        self.summary = ImportSummary(
            kind=kind,
            format=table.format,
            columns={field: column.name for field, column in self.fields.items()},
            left_out=[column.name or f"column_{column.position + 1}" for column in left_out],
            rows=table.chunks.rows,
        )
        self.summary.notes = table.notes  # the same list, as parsing adds to it
        self._object = "context" if kind == "ratings" else "features"  # the field that the extra columns go into
        setattr(self.summary, self._object, {name: extra.type for name, extra in self.extras.items()})
        cells = table.chunks.rows * (4 + len(extras))
        self._buckets = [Spool(scratch) for _ in range(1 + cells // BUCKET_CELLS)]

    def chunks(self) -> Iterator[pl.DataFrame]:
        done = 0
        for chunk in self.table:
            self._progress(done / self.summary.rows, "checking")
            done += chunk.height
            yield chunk

    def verbatim(self, column: Column) -> pl.Expr:
        """The text of an id or title, where `NA` is text like any other."""
        cell = column.cell
        if not self.table.typed:
            return pl.when(cell != "").then(cell).map_batches(formulas.unguard, pl.String, is_elementwise=True)
        number = pl.when(cell.str.contains(r"^-?\d+$|^-?\d{1,15}\.0$")).then(cell.str.strip_suffix(".0"))
        return pl.when(cell.str.starts_with(STRING)).then(cell.str.strip_prefix(STRING)).otherwise(number)

    def ids(self, field: str) -> tuple[pl.Expr, list[Check]]:
        """The expression for the user's or item's id, and the checks for a frame that has it under that name."""
        column, name = self.fields[field], pl.col(field)
        ids, rounded = self.verbatim(column), column.cell.str.contains(f"^{formulas.ROUNDED}$")
        if not self.table.typed and column.every(column.matches(f"^{formulas.WHOLE_FLOAT}$")):
            self.table.notes.append(f"The ids in {column.name} are read without their .0")
            ids = ids.str.strip_suffix(".0")
        if second := self.fields.get(f"{field} detail"):
            ids += pl.format(" ({})", second.text.str.replace(r"^(\d+)\.0$", "${1}")).fill_null("")
        return ids, [
            (name.fill_null("") == "", column, "is not an id, which is text or a whole number"),
            (name.str.len_bytes() > limits.ID_BYTES, column, f"is longer than the limit of {limits.ID_BYTES} bytes"),
            (name.str.contains("\0", literal=True), column, "holds a NUL character"),
            (rounded, column, "is an id that a spreadsheet has rounded; format the column as text, and save again"),
        ]

    def validate(self, frame: pl.DataFrame, encode: Callable[[dict[str, Any]], str], *fields: str) -> pl.DataFrame:
        """Passes `encode` each row as it would be posted: its `fields` that are not null, and its context or features.

        Adds the column `encoded` for the result, and `invalid` for the reason why a row has none.
        """
        packed = self.fields.get(self._object)
        cells = frame.with_columns(packed=packed.text if packed else None).select("packed", *fields)
        extras = {name: extra.values(frame) for name, extra in self.extras.items()}
        outcomes: list[tuple[str | None, str | None]] = []
        for at, (text, *values) in enumerate(cells.iter_rows()):
            posted = {field: value for field, value in zip(fields, values, strict=True) if value is not None}
            try:
                if text or extras:
                    given = _packed(text, packed) if text and packed else {}
                    given |= {name: extras[name][at] for name in extras if extras[name][at] is not None}
                    posted[self._object] = nested.flattened(given, self.table.notes)
                outcomes.append((encode(posted), None))
            except ValidationError as error:
                path, cause = name_causes(error.errors())[0]
                name = path.removeprefix(f"{self._object}.")
                fix = f" (--columns skip={name} leaves the column out)" * (name in extras and self.kind != "ratings")
                outcomes.append((None, f"{name}: {cause}{fix}"))
            except nested.Unreadable as error:
                name, cause = error.args
                fix = f" (--columns skip={name} leaves the column out)" * (name in extras)
                outcomes.append((None, f"{name}: {cause}{fix}"))
            except ValueError as error:
                outcomes.append((None, f"{self._object}: {error}"))
        return frame.hstack(pl.DataFrame(outcomes, {"encoded": pl.String, "invalid": pl.String}, orient="row"))

    def keep(self, frame: pl.DataFrame, checks: list[Check], *columns: str) -> None:
        """Puts these columns of the good rows in buckets, by the first. Counts the bad rows, and describes a few."""
        frame = frame.with_columns(failed=pl.coalesce(pl.when(bad).then(at) for at, (bad, _, _) in enumerate(checks)))
        is_bad = pl.col("failed").is_not_null() | pl.col(FAULT).is_not_null()
        bad = frame.filter(is_bad)
        self.summary.skipped += bad.height
        for row in bad.head(SHOWN_PROBLEMS - len(self.summary.problems)).iter_rows(named=True):
            if not (cause := row[FAULT]):
                _, column, why = checks[row["failed"]]
                cell = (row[column.key] or "").removeprefix(STRING * self.table.typed)
                cause = f"{column.name}: " + (f"{quoted(cell)} {why}" if cell else "is missing")
            self.summary.problems.append(f"{self.table.unit} {row[LINE]}: {cause}")
        good = frame.filter(~is_bad) if bad.height else frame
        _deal(good.select(columns), pl.col(columns[0]).hash(), self._buckets)

    def buckets(self, *key: str) -> Iterator[pl.DataFrame]:
        """The good rows in the file's order, with those of one `key` in one bucket.

        Refuses a file with bad rows, unless they may be skipped.
        """
        bad, rows, shown = self.summary.skipped, self.summary.rows, self.summary.problems
        if bad and not (self.options.skip_invalid and bad < rows):
            fix = "; correct them, or pass --skip-invalid to take the others" if bad < rows else ""
            opening = f"{bad:,} of {rows:,} rows cannot be read, and nothing was stored{fix}:"
            raise Invalid("\n  ".join([opening, *shown, *[f"and {bad - len(shown):,} more"] * (bad > len(shown))]))
        return (pl.concat(list(part)) for bucket in self._buckets for part in self._small(bucket, key) if part.rows)

    def spooled(self, frames: Iterable[pl.DataFrame]) -> Spool:
        """Spools rows of users and items, sorted by user within each frame, and counts both for the summary."""
        kept, users, items = Spool(self.scratch), [pl.Series(dtype=pl.UInt64)], pl.Series(dtype=pl.String)
        for frame in frames:
            users.append(frame["user"].unique().hash())
            items = pl.concat([items, frame["item"].unique()]).unique()
            kept.append(frame.sort("user", maintain_order=True))
        self.summary.users, self.summary.items = pl.concat(users).n_unique(), len(items)
        return kept

    def _small(self, bucket: Spool, key: tuple[str, ...]) -> list[Spool]:
        """Divides a bucket that a few users' many rows have made far larger than planned."""
        count = bucket.rows * len(self._buckets) // max(self.summary.rows, 1)
        if count < 2:
            return [bucket]
        parts = [Spool(self.scratch) for _ in range(count)]
        for frame in bucket:
            _deal(frame, pl.struct(key).hash(seed=1), parts)
        return parts


def time_checks(column: Column, arrived: int) -> list[Check]:
    time, latest = pl.col("time"), clock.to_micros(clock.to_datetime(arrived) + limits.CLOCK_SKEW)
    cut_short = column.cell.is_null() & (not column.table.typed)
    return [
        (cut_short | (time.is_null() & column.text.is_not_null()), column, "is not a date or a Unix time"),
        (time > latest, column, "is more than a day in the future"),
        (time < _EARLIEST, column, "is before the year 1900"),
    ]


def _deal(frame: pl.DataFrame, hashes: pl.Expr, buckets: list[Spool]) -> None:
    placed = frame.with_columns(bucket=hashes % len(buckets))
    for (bucket,), part in placed.partition_by("bucket", as_dict=True, include_key=False).items():
        buckets[bucket].append(part)


def _packed(text: str, column: Column) -> dict[str, Any]:
    """A cell that holds all of a row's features, or its context."""
    try:
        packed = from_json(text)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    if isinstance(packed, list) and names.normalised(column.name) == "labels":  # Gorse allows both forms
        return {column.name: packed}
    if not isinstance(packed, dict):
        raise ValueError("is not a JSON object")
    return packed
