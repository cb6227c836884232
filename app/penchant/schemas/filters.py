"""Conditions on item features, as a JSON object and as `where=` in a query."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator

from penchant import limits
from penchant.schemas.fields import Id, Input, Scalar, ScalarValue

_TERM = re.compile(r"(.+?)(:|!=|>=|<=|>|<)(.*)", re.DOTALL)
_BOUNDS = {">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}


def listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


Values = Annotated[list[Scalar], Field(max_length=limits.BATCH), BeforeValidator(listed)]

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_RELATIVE = re.compile(r"now(?:([-+ ])(\d{1,9})([smhdw]))?")  # a + in a query arrives as a space
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def iso_seconds(text: str) -> float | None:
    """The Unix time of an ISO 8601 date or time, which is in UTC unless it has a zone."""
    with suppress(ValueError, OverflowError):
        if _DATE.match(text):
            instant = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text))
            return (instant if instant.tzinfo else instant.replace(tzinfo=UTC)).timestamp()
    return None


def bound_seconds(bound: str, now: float) -> float | None:
    if not (parts := _RELATIVE.fullmatch(bound)):
        return iso_seconds(bound)
    sign, amount, unit = parts.groups()
    return now + (int(amount) * _SECONDS[unit] * (-1 if sign == "-" else 1) if sign else 0)


def _bound(value: object) -> float | str:
    if isinstance(value, str) and bound_seconds(value, 0) is not None:
        return value
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and math.isfinite(number := float(value)):
            return number
    raise ValueError("must be a finite number, an ISO 8601 date or time, or a time such as now-7d, in s, m, h, d or w")


Bound = Annotated[float | str, PlainValidator(_bound, json_schema_input_type=float | str)]


class Condition(Input):
    """Every part that is given must hold."""

    model_config = ConfigDict(serialize_by_alias=True)

    any_of: Values | None = Field(None, alias="in")
    none_of: Values | None = Field(None, alias="not")
    gt: Bound | None = None
    gte: Bound | None = None
    lt: Bound | None = None
    lte: Bound | None = None

    @property
    def bounds(self) -> dict[str, float | str]:
        return {sign: bound for sign in _BOUNDS.values() if (bound := getattr(self, sign)) is not None}


def _spelled_out(value: object) -> object:
    return value if isinstance(value, dict | Condition) else {"in": value}


def _parse_terms(terms: list[str]) -> dict[str, dict[str, Any]]:
    where: dict[str, dict[str, Any]] = {}
    for term in terms:
        if not (parts := _TERM.fullmatch(term)):
            raise ValueError("must look like genre:Comedy, genre!=Horror or year>=1990")
        name, sign, value = parts.groups()
        condition = where.setdefault(name, {})
        if sign in _BOUNDS:
            if _BOUNDS[sign] in condition:
                raise ValueError(f"{sign} is given twice for one feature")
            condition[_BOUNDS[sign]] = value
        else:
            condition.setdefault("in" if sign == ":" else "not", []).append(value)
    return where


_Short = Condition | ScalarValue | list[ScalarValue]
Where = Annotated[
    dict[Id, Annotated[Condition, BeforeValidator(_spelled_out, json_schema_input_type=_Short)]],
    Field(max_length=limits.CONDITIONS, fail_fast=True),
]
WhereTerms = Annotated[Where, BeforeValidator(_parse_terms, json_schema_input_type=list[str])]


def is_relative(where: Where) -> bool:
    """Whether what it matches moves with the clock."""
    return any(str(bound).startswith("now") for one in where.values() for bound in one.bounds.values())


class Boost(Input):
    where: Where
    factor: float = Field(ge=1 / limits.BOOST_FACTOR, le=limits.BOOST_FACTOR, strict=True)
