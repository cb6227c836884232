"""The options of imports and exports, and what an import reports."""

import io
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from penchant import limits
from penchant.schemas.events import EventType
from penchant.schemas.fields import Input, Text, Written
from penchant.schemas.serving import RecommendQuery

Kind = Literal["ratings", "events", "items", "users"]
LOGS = "ratings", "events"  # the kinds whose rows have both a user and an item
Format = Literal["csv", "jsonl", "parquet"]
Dates = Literal["day-first", "month-first", "year-first", "unix", "spreadsheet"]
Decimal = Literal["point", "comma"]
_BETWEEN = re.compile(r";|\sto\s|(?<=\d)(?:[-–]| [-–] )")  # the ends of a scale


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _parts(value: Any) -> list[str]:
    """`a,b`, and the same option given twice."""
    given = value if isinstance(value, list | tuple) else [value]
    return [part.strip() for text in given if text != "" for part in str(text).split(",")]


def _ends(value: Any) -> list[str] | None:
    if isinstance(value, str) and _BETWEEN.search(value):  # then a comma is a decimal mark
        value = _BETWEEN.sub(" ", value.replace(",", "."))
    ends = " ".join(_parts(value)).split()
    if len(ends) not in (0, 2):
        raise ValueError("must be two numbers, such as 0.5 to 5")
    return ends or None


Names = Annotated[list[Text], Field(max_length=limits.COLUMNS), BeforeValidator(_parts)]
End = Annotated[float, Field(ge=-limits.RATING_MAGNITUDE, le=limits.RATING_MAGNITUDE)]


class ImportOptions(Input):
    columns: Names = Field([], description="Every column in order (`item,user,rating`), or some (`user=reader`).")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    context: Names = Field([], description="The columns of a ratings file to keep as context.")
    type: EventType | None = Field(None, description="The type of the events in a file that has no column for it.")
    scale: Annotated[list[End] | None, BeforeValidator(_ends)] = Field(
        None, description="The lowest and highest rating, such as `0.5,5`. Changing the scale needs `admin`."
    )
    widen: bool = Field(False, description="Let `scale` widen a scale that has ratings, which keep their values.")
    encoding: Text | None = Field(None, description="For text that is not UTF-8 or UTF-16, such as `cp1252`.")
    dates: Dates | None = Field(None, description="How to read 01/02/2024, or 45323.")
    decimal: Decimal | None = Field(None, description="The decimal mark, which says how to read 1,234.")
    sheet: Text | None = Field(None, description="The sheet of a workbook.")
    skip_invalid: bool = Field(False, description="Store the good rows and count the bad ones.")
    lists: Names = Field([], description="Columns of items or users to split into lists.")
    text: Names = Field([], description="Columns of items or users not to split.")
    restore: bool = Field(False, description="Also store what has been deleted since the rows' time.")
    as_new: bool = Field(False, description="Date rows without a time now, even if the file has been imported before.")
    overwrite: bool = Field(False, description="Store items or users although the file looks like one of another kind.")
    dry_run: bool = Field(False, description="Check the file and count what it would change, but store nothing.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {name: value for name, value in given.items() if value not in ("", None)}

    @field_validator("scale")
    @classmethod
    def _rising(cls, ends: list[float] | None) -> list[float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("the lowest rating comes first, and must be below the highest")
        return ends

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError("is not a text encoding, such as utf-8 or cp1251") from None
        return name


class ImportSummary(Written):
    """Each of the `rows` is created, updated, unchanged, still deleted, replaced, anonymous or skipped."""

    kind: Kind
    format: str
    columns: dict[str, str] = Field(description="The file's column for each field.")
    features: dict[str, str] = Field({}, description="The columns kept as features, with their types.")
    context: dict[str, str] = Field({}, description="The columns kept as context, with their types.")
    scale: list[float] | None = Field(None, description="The scale that the ratings were stored on.")
    left_out: list[str] = []
    notes: list[str] = []
    rows: int = 0
    replaced: int = Field(0, description="Rows that a newer or later row of the file took the place of.")
    anonymous: int = Field(0, description="Events that name no user, and are left out.")
    skipped: int = 0
    problems: list[str] = Field([], description="The first of the skipped rows, by line.")
    users: int = 0
    items: int = 0
    bare: int = Field(
        0,
        description="In a dry run: the stored items or users that have only an id.",
        exclude_if=lambda count: not count,
    )
    sample: list[dict[str, Any]] = Field(
        [], description="In a dry run: a few rows, as they were read.", exclude_if=lambda rows: not rows
    )

    def lines(self, dry_run: bool = False) -> list[str]:
        """For people to read."""
        columns = (role if name == role else f"{role} = {name}" for role, name in self.columns.items())
        outcomes = self.model_dump(include={"created", "updated", "unchanged"})
        outcomes = outcomes if any(outcomes.values()) else {}
        if dry_run:
            outcomes = {
                {"created": "to create", "updated": "to update"}.get(name, name): n for name, n in outcomes.items()
            }
        outcomes |= {"still deleted": self.still_deleted} if self.still_deleted else {}
        others = {
            "replaced by other rows of the file": self.replaced,
            "anonymous": self.anonymous,
            "skipped": self.skipped,
        }
        outcomes |= {name: count for name, count in others.items() if count}
        lists = {
            "Columns": columns,
            "Features": (f"{name} ({kind})" for name, kind in self.features.items()),
            "Context": (f"{name} ({kind})" for name, kind in self.context.items()),
            "Scale": [f"{self.scale[0]:g} to {self.scale[1]:g}"] if self.scale else [],
            "Left out": self.left_out,
            self.kind.title(): (f"{count:,} {outcome}" for outcome, count in outcomes.items()),
            "In the file": [counted(self.users, "user"), counted(self.items, "item")] if self.kind in LOGS else [],
        }
        listed = [f"{label}: {text}" for label, parts in lists.items() if (text := ", ".join(parts))]
        skipped = [f"Skipped {problem}" for problem in self.problems]
        return [f"Read {counted(self.rows, 'row')} of {self.format}", *listed, *self.notes, *skipped]


class ExportQuery(Input):
    format: Format = "csv"


class RecommendationsExport(ExportQuery, RecommendQuery):
    explain: Annotated[Literal[False], BeforeValidator(lambda given: given not in (False, "false"))] = Field(
        False, description="A row has no place for reasons."
    )
    cursor: None = Field(None, description="A cursor belongs to one user's list.")
