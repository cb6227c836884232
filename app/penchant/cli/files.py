"""import, export and evaluate"""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import typer

from penchant import settings
from penchant.cli import lists
from penchant.cli.common import AsJson, database, database_with_versions, printable, progress_bar
from penchant.cli.training import show_leaderboard
from penchant.errors import Invalid
from penchant.files import run_import
from penchant.schemas.files import Dates, Decimal, Format, ImportOptions, Kind, RecommendationsExport
from penchant.schemas.service import SettingsChange
from penchant_models.config import Effort, TrainConfig
from penchant_models.errors import ModelError

commands = typer.Typer()

ENDINGS: dict[str, Format] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
STANDARD = Path("-")

Source = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, JSON, JSON Lines, Parquet or xlsx, gzipped or not; - reads a pipe.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES", help="All in order, as in item,user,rating; or some, as in user=reader or skip=notes."
    ),
]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Whether the first row names the columns.")]
Context = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="Columns to keep as context, as in day,place.")
]
Scale = Annotated[tuple[float, float] | None, typer.Option(metavar="MIN MAX", help="The lowest and highest rating.")]
Encoding = Annotated[str | None, typer.Option(help="For text that is not UTF-8 or UTF-16, such as cp1252.")]
DateForm = Annotated[
    Dates | None,
    typer.Option(metavar="FORM", help="day-first, month-first or year-first; for 45323, unix or spreadsheet."),
]
DecimalMark = Annotated[Decimal | None, typer.Option(help="The decimal mark, which says how to read 1,234.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
EventKind = Annotated[str | None, typer.Option(help="Events: the type, for a file without a column for it.")]
SkipInvalid = Annotated[bool, typer.Option("--skip-invalid", help="Take the good rows, and count the bad ones.")]


@commands.command("import")
def import_(
    file: Source,
    kind: Annotated[Kind, typer.Option("--kind", metavar="KIND", help="ratings, events, items or users.")] = "ratings",
    columns: Columns = None,
    header: Header = None,
    context: Context = None,
    scale: Scale = None,
    encoding: Encoding = None,
    dates: DateForm = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    skip_invalid: SkipInvalid = False,
    type: EventKind = None,
    lists: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Columns to split into lists.")] = None,
    text: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Columns not to split.")] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Also store what has been deleted since.")] = False,
    as_new: Annotated[bool, typer.Option("--as-new", help="Date undated rows now, even in a known file.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Store a file that looks like another kind.")] = False,
    widen: Annotated[bool, typer.Option("--widen", help="Let --scale widen a scale that has ratings.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would change, and store nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Load a file of ratings, events, items or users. All of it is checked before any of it is stored."""
    options = _options(locals())
    from penchant.store.schema import migrate

    with _opened(file) as source, progress_bar() as progress:
        migrate(settings.load()).close()
        summary = run_import(settings.load(), source, kind, options, progress)
    print(summary.model_dump_json(indent=2) if as_json else "\n".join(map(printable, summary.lines(dry_run))))
    if dry_run:
        print("This was a dry run, and nothing was stored.", file=sys.stderr)


@commands.command()
def export(
    what: Annotated[
        Literal["ratings", "events", "items", "users", "recommendations"], typer.Argument(help="What to write.")
    ],
    file: Annotated[Path, typer.Argument(help="Ending in .csv, .jsonl or .parquet, and perhaps .gz.")] = STANDARD,
    form: Annotated[Format | None, typer.Option("--format", help="Default: by the file's ending, or CSV.")] = None,
    n: lists.Count = None,
    where: lists.Where = None,
    pin: lists.Pin = None,
    max_per: lists.MaxPer = None,
    fields: lists.Fields = None,
    version: lists.KeptVersion = None,
    scenario: lists.Saved = None,
) -> None:
    """Write the data, or every user's top items, to a file. `import` reads the data back without loss."""
    from penchant.files import exporting
    from penchant.serving.service import Service

    form = form or ("csv" if file == STANDARD else ENDINGS.get(Path(file.name.lower().removesuffix(".gz")).suffix))
    if form is None:
        raise Invalid(f"{file.name} does not end in {', '.join(ENDINGS)}; rename it, or pass --format")
    given = lists.given(n=n, where=where, pin=pin, max_per=max_per, fields=fields, version=version, scenario=scenario)
    if given and what != "recommendations":
        raise Invalid(f"--{next(iter(given)).replace('_', '-')} is for recommendations")
    if what == "recommendations":
        query = RecommendationsExport.model_validate(given | {"format": form})
        uncached = settings.load().model_copy(update={"cache_megabytes": 0})  # each user comes up once
        with _saving(file) as target:  # first, since a scenario's lists count as shown once they are made
            target.writelines(exporting.export_recommendations(Service(uncached, database_with_versions()), query))
        return
    parts, scale = exporting.export(database(), what, form)
    with _saving(file) as target:
        target.writelines(parts)
    if what == "ratings" and form != "parquet":
        option = f"--scale {scale.replace(',', ' ')}"
        print(f"The file does not hold the scale: import it into an empty database with {option}", file=sys.stderr)


@commands.command()
def evaluate(
    file: Source,
    kind: Annotated[Literal["ratings", "events"], typer.Option("--kind")] = "ratings",
    type: EventKind = None,
    goal: Annotated[
        list[str] | None, typer.Option(help="Events: a type that lists should lead to. Repeatable.")
    ] = None,
    effort: Annotated[Effort | None, typer.Option(help="Default: PENCHANT_TRAIN_EFFORT.")] = None,
    columns: Columns = None,
    header: Header = None,
    context: Context = None,
    scale: Scale = None,
    encoding: Encoding = None,
    dates: DateForm = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    skip_invalid: SkipInvalid = False,
    as_json: AsJson = False,
) -> None:
    """Compare the models and baselines on a file. Its newest part is held out; no database is used."""
    options, config = _options(locals()), TrainConfig(effort=effort or settings.load().train_effort)
    if (scale or context) if kind == "events" else (type or goal):
        raise Invalid("--scale and --context are for ratings; --type and --goal are for --kind events")
    from penchant.files.evaluating import event_dataset, rating_dataset
    from penchant_models.training.run import fit

    with _opened(file) as source, progress_bar() as progress:
        if kind == "events":
            data, summary = event_dataset(source, options, SettingsChange(goal=goal).goal or (), progress)
        else:
            data, summary = rating_dataset(source, options, progress)
        try:
            report = fit(data, config, progress).report
        except ModelError as error:
            raise Invalid(str(error)) from error
    if report.metrics is None:
        raise Invalid(
            f"{len(data.events or data.ratings):,} {kind} by {summary.users:,} users are too few to hold any out"
        )
    print(*map(printable, summary.lines()), sep="\n", file=sys.stderr)
    show_leaderboard(report, as_json)


def _options(arguments: dict[str, Any]) -> ImportOptions:
    return ImportOptions(**{name: arguments.get(name) for name in ImportOptions.model_fields})


@contextmanager
def _opened(file: Path) -> Iterator[IO[bytes]]:
    """A pipe is saved first, as a file is read more than once."""
    if file != STANDARD and (file.is_dir() or not file.exists()):
        raise Invalid(f"{file} is a folder; name one of its files" if file.is_dir() else f"there is no file {file}")
    with sys.stdin.buffer if file == STANDARD else file.open("rb") as source, tempfile.TemporaryFile() as saved:
        if is_pipe := file == STANDARD or not file.is_file():
            shutil.copyfileobj(source, saved)
            saved.flush()
        yield saved if is_pipe else source


@contextmanager
def _saving(file: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A file appears whole or not at all, so that a failed export cannot replace a good one."""
    if file == STANDARD:
        yield sys.stdout.buffer
        sys.stdout.flush()
    elif file.exists() and not file.is_file():
        with file.open("wb") as pipe:
            yield pipe
    elif not file.parent.is_dir():
        raise Invalid(f"there is no folder {file.parent}")
    else:
        with tempfile.TemporaryFile(dir=file.resolve().parent) as unnamed:  # so that a kill leaves no rows behind
            with (
                gzip.GzipFile("", "wb", 6, unnamed) if file.suffix.lower() == ".gz" else nullcontext(unnamed) as target
            ):
                yield target
            unnamed.seek(0)
            with tempfile.TemporaryDirectory(prefix=".penchant-", dir=file.resolve().parent) as folder:
                with (aside := Path(folder, file.name)).open("wb") as whole:
                    shutil.copyfileobj(unnamed, whole)
                aside.replace(file.resolve())
