"""The value types that every schema is built from."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import ErrorDetails

from penchant import limits
from penchant_models.rating_keys import context_key

FLOAT32_MAX = 3.4e38


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def check_text(text: str, most: int = limits.TEXT_BYTES) -> str:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise ValueError("holds a lone surrogate, which is not text") from None
    if size > most:
        raise ValueError(f"is {size} bytes long; the limit is {most}")
    if "\0" in text:
        raise ValueError("holds a NUL character")
    return text


def check_id(value: object) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not value:
        raise ValueError("must be a non-empty string or an integer")
    return check_text(value, limits.ID_BYTES)


def _scalar(value: object) -> object:
    if isinstance(value, str):
        return check_text(value)
    if not isinstance(value, int | float):
        raise ValueError("must be a string, a number or a boolean")
    if not abs(value) <= FLOAT32_MAX:
        raise ValueError(f"must be a finite number, at most {FLOAT32_MAX:g} in size")
    return value


def _feature(value: object) -> object:
    if not isinstance(value, list):
        return _scalar(value)
    if len(value) > limits.LIST_VALUES or not all(isinstance(member, str) for member in value):
        raise ValueError(f"a list must hold only strings, and at most {limits.LIST_VALUES}")
    return [check_text(member) for member in value]


def _context(context: dict[str, Any]) -> dict[str, Any]:
    check_text(context_key(context), limits.CONTEXT_BYTES)
    return context


def _compact_date(value: object) -> object:
    """pydantic would read the ISO 8601 date "20240115" as seconds."""
    if isinstance(value, str) and len(value) == 8 and value.isdigit():
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return value


def _instant(value: datetime) -> datetime:
    value = value if value.tzinfo else value.replace(tzinfo=UTC)
    if value > datetime.now(UTC) + limits.CLOCK_SKEW:
        raise ValueError(f"{value:%Y-%m-%d %H:%M} is more than a day in the future")
    if value.year < 1900:
        raise ValueError("is before the year 1900")
    return value


def _listed(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(value, list):
        return validate([value])
    if len(value) > limits.BATCH:
        raise ValueError(f"has {len(value)} entries; the limit is {limits.BATCH}")
    return validate(value)


def _one_or_many(schema: Any, describe: Any) -> dict[str, Any]:
    many = describe(schema)
    return {"anyOf": [many["items"], many | {"maxItems": limits.BATCH}]}


def name_causes(causes: Iterable[ErrorDetails]) -> list[tuple[str, str]]:
    """Validation errors as (field, cause), with fields spelled like `[3].context.day`. Values are never echoed."""
    named = []
    for cause in causes:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in cause["loc"])
        message = "unknown field" if cause["type"] == "extra_forbidden" else cause["msg"]
        named.append((path.removeprefix("."), message.removeprefix("Value error, ")))
    return named


_IdInput = Annotated[str, Field(min_length=1, max_length=limits.ID_BYTES)] | int
Id = Annotated[str, PlainValidator(check_id, json_schema_input_type=_IdInput)]
Text = Annotated[str, AfterValidator(check_text)]
Number = Annotated[float, Field(strict=True, ge=-limits.RATING_MAGNITUDE, le=limits.RATING_MAGNITUDE)]
Timestamp = Annotated[datetime, BeforeValidator(_compact_date), AfterValidator(_instant)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]  # of a scenario or an experiment
Serial = Annotated[int, Field(ge=1, lt=2**31)]

ScalarValue = str | bool | int | float
FeatureValue = ScalarValue | list[str]
Scalar = Annotated[Any, PlainValidator(_scalar, json_schema_input_type=ScalarValue)]
Feature = Annotated[Any, PlainValidator(_feature, json_schema_input_type=FeatureValue)]
Features = Annotated[dict[Id, Feature], Field(max_length=limits.FEATURES)]
Context = Annotated[dict[Id, Scalar], Field(max_length=limits.FEATURES), AfterValidator(_context)]

# Collections of objects stop at the first bad one: a body can hold millions of mistakes, and each error takes memory.
Row = TypeVar("Row")  # with a `type` statement, FastAPI would name each batch as a schema of its own
Batch = Annotated[
    list[Row], Field(fail_fast=True), WrapValidator(_listed), GetPydanticSchema(get_pydantic_json_schema=_one_or_many)
]


class Page(Input):
    limit: int = Field(100, ge=1, le=limits.PAGE)
    cursor: Text | None = Field(None, description="The `next_cursor` of the page before.")


class Written(BaseModel):
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    still_deleted: int = Field(
        0, description="Rows that were not stored, being older than their deletion.", exclude_if=lambda count: not count
    )


class Deleted(BaseModel):
    deleted: int
