"""What the commands share: opening the database, and printing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import BaseModel
from pydantic_core import from_json
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from penchant import settings
from penchant.errors import Invalid

if TYPE_CHECKING:
    from penchant.store.database import Database

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Serial = Annotated[int, typer.Argument(min=1, max=2**31 - 1)]


def database() -> Database:
    from penchant.store.schema import open_migrated

    return open_migrated(settings.load())


def database_with_versions() -> Database:
    """For a command that needs the trained versions too."""
    from penchant.training import artifact_store

    artifact_store.check(settings.load(), db := database())
    return db


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Takes the share done and the stage's name. It is on standard error, and only in a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, stage: bar.update(task, completed=share, description=stage)


def show(document: BaseModel, as_json: bool, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if as_json:
        print(document.model_dump_json(indent=2))
        return
    table = Table(*heads, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 500
    console.print(table)


def printable(value: object) -> str:
    """Users' text stays text: control characters would steer the terminal."""
    text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def parsed(argument: str, text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise Invalid(f"{argument}: not valid JSON: {error}") from None
