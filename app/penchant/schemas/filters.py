"""Conditions on item features, as a JSON object and as `where=` in a query."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from penchant import limits
from penchant.schemas.fields import Id, Input, Scalar, ScalarValue

_TERM = re.compile(r"(.+?)(:|!=|>=|<=|>|<)(.*)", re.DOTALL)
_BOUNDS = {">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}

Values = Annotated[
    list[Scalar], Field(max_length=limits.BATCH), BeforeValidator(lambda v: v if isinstance(v, list) else [v])
]


class Condition(Input):
    """Every part that is given must hold."""

    model_config = ConfigDict(serialize_by_alias=True)

    any_of: Values | None = Field(None, alias="in")
    none_of: Values | None = Field(None, alias="not")
    gt: float | None = None
    gte: float | None = None
    lt: float | None = None
    lte: float | None = None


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


class Boost(Input):
    where: Where
    factor: float = Field(ge=1 / limits.BOOST_FACTOR, le=limits.BOOST_FACTOR, strict=True)
