"""What checking any kind of file shares: ids, the account of bad rows, and keeping the last of each repeated row."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.files.formats import formulas, reading
from penchant.files.inference import columns
from penchant.files.inference.features import Feature
from penchant.files.spool import Spool
from penchant.files.table import FAULT, LINE, STRING, key, quoted
from penchant.schemas.files import ImportOptions, ImportSummary, Kind

Progress = Callable[[float, str], None]
Check = tuple[pl.Expr, int, str]  # which rows are bad, in which column, and why

SHOWN_PROBLEMS = 10
BUCKET_CELLS = 2_000_000


class StagedFile:
    """A file on its way to the database. The good rows wait in buckets, with all those of one id in the same bucket."""

    def __init__(self, path: Path, kind: Kind, options: ImportOptions, scratch: Path, progress: Progress) -> None:
        progress(0, "reading")
        self.kind, self.options, self.scratch, self._progress = kind, options, scratch, progress
        self.table = table = reading.read(path, kind, options, scratch)
        self.layout = layout = columns.lay_out(table, kind, options)
        read = {column: Feature(table, column, options.decimal, kind != "ratings") for column in layout.extras}
        self.extras = {table.names[column]: feature for column, feature in read.items() if feature.kind}
        layout.unused += [column for column, feature in read.items() if not feature.kind]
        self.summary = ImportSummary(
            kind=kind,
            format=table.format,
            columns={role: table.names[column] for role, column in layout.roles.items()},
            left_out=[table.names[at] or f"column_{at + 1}" for at in sorted(layout.unused + layout.skipped)],
            rows=table.chunks.rows,
        )
        self.summary.notes = table.notes
        cells = table.chunks.rows * (4 + len(layout.extras))
        self._buckets = [Spool(scratch) for _ in range(1 + cells // BUCKET_CELLS)]

    def chunks(self) -> Iterator[pl.DataFrame]:
        done = 0
        for chunk in self.table:
            if chunk.height:
                self._progress(done / self.summary.rows, "checking")
                done += chunk.height
                yield chunk

    def exact(self, column: int) -> pl.Expr:
        """The text of an id or title, where `NA` is text like any other."""
        cell = pl.col(key(column))
        if not self.table.typed:
            return pl.when(cell != "").then(cell).map_batches(formulas.unguard, pl.String, is_elementwise=True)
        number = pl.when(cell.str.contains(r"^-?\d+$|^-?\d{1,15}\.0$")).then(cell.str.strip_suffix(".0"))
        return pl.when(cell.str.starts_with(STRING)).then(cell.str.strip_prefix(STRING)).otherwise(number)

    def ids(self, role: str) -> pl.Expr:
        """Ids that all end in `.0` are whole numbers that have been through a column of floats."""
        column = self.layout.roles[role]
        floated = self.table.text(column).str.contains(f"^{formulas.FLOATED}$")
        if self.table.typed or not self.table.every(column, floated):
            return self.exact(column)
        self.table.notes.append(f"The ids in {self.table.names[column]} are read without their .0")
        return self.exact(column).str.strip_suffix(".0")

    def id_checks(self, role: str) -> list[Check]:
        """For a frame that has the ids under the role's name."""
        column, name = self.layout.roles[role], pl.col(role)
        shortened = pl.col(key(column)).str.contains(f"^{formulas.SHORTENED}$")
        return [
            (name.fill_null("") == "", column, "is not an id, which is text or a whole number"),
            (name.str.len_bytes() > limits.ID_BYTES, column, f"is longer than the limit of {limits.ID_BYTES} bytes"),
            (name.str.contains("\0", literal=True), column, "holds a NUL character"),
            (shortened, column, "is an id that a spreadsheet has rounded; format the column as text, and save again"),
        ]

    def sift(self, frame: pl.DataFrame, checks: list[Check]) -> pl.DataFrame:
        """The good rows. The others are counted, and the first are described."""
        failed = pl.coalesce(pl.when(bad).then(at) for at, (bad, _, _) in enumerate(checks))
        frame = frame.with_columns(failed=failed)
        is_bad = pl.col("failed").is_not_null() | pl.col(FAULT).is_not_null()
        bad = frame.filter(is_bad)
        self.summary.skipped += bad.height
        for row in bad.head(SHOWN_PROBLEMS - len(self.summary.problems)).iter_rows(named=True):
            cause = row[FAULT]
            if row["failed"] is not None and not cause:
                _, column, why = checks[row["failed"]]
                cell = (row[key(column)] or "").removeprefix(STRING * self.table.typed)
                cause = f"{self.table.names[column]}: " + (f"{quoted(cell)} {why}" if cell else "is missing")
            self.summary.problems.append(f"{self.table.unit} {row[LINE]}: {cause}")
        return frame.filter(~is_bad) if bad.height else frame

    def keep(self, frame: pl.DataFrame, role: str) -> None:
        numbered = frame.with_columns(bucket=pl.col(role).hash() % len(self._buckets))
        for (bucket,), part in numbered.partition_by("bucket", as_dict=True, include_key=False).items():
            self._buckets[bucket].append(part)

    def buckets(self) -> Iterator[pl.DataFrame]:
        """Each in the file's order."""
        return (pl.concat(list(bucket)) for bucket in self._buckets if bucket.rows)

    def insist_on_good_rows(self) -> None:
        bad, shown = self.summary.skipped, self.summary.problems
        if not bad or (self.options.skip_invalid and bad < self.summary.rows):
            return
        way_out = "; correct them, or pass --skip-invalid to take the others" if bad < self.summary.rows else ""
        opening = f"{bad:,} of {self.summary.rows:,} rows cannot be read, and nothing was stored{way_out}:"
        raise Invalid("\n  ".join([opening, *shown, *[f"and {bad - len(shown):,} more"] * (bad > len(shown))]))
