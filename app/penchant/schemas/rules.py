"""Pins, caps and fields, as JSON and as they are spelled in a query."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from penchant import limits
from penchant.schemas.fields import Id, Input


class Pin(Input):
    item: Id
    position: int = Field(ge=1, le=limits.LIST_OFFSET + limits.LIST_LENGTH, description="From 1, over all the pages.")


def _distinct(pins: list[Pin]) -> list[Pin]:
    for field in "position", "item":
        values = [getattr(pin, field) for pin in pins]
        if len(set(values)) < len(values):
            raise ValueError(f"the {field} {next(one for one in values if values.count(one) > 1)!r} is there twice")
    return pins


def _pairs(terms: list[str], example: str) -> list[tuple[str, str]]:
    if not all(":" in term for term in terms):
        raise ValueError(f"must look like {example}")
    return [term.rpartition(":")[::2] for term in terms]


def _parse_pins(terms: list[str]) -> list[dict[str, Any]]:
    return [{"item": item, "position": position} for item, position in _pairs(terms, "ITEM:1")]


def _parse_caps(terms: list[str]) -> dict[str, str]:
    if len(caps := dict(_pairs(terms, "brand:2"))) < len(terms):
        raise ValueError("a feature is there twice")
    return caps


def _parse_names(terms: list[str]) -> list[str]:
    return [name for term in terms for name in term.split(",")]


Pins = Annotated[list[Pin], Field(max_length=limits.PINS, fail_fast=True), AfterValidator(_distinct)]
Caps = Annotated[dict[Id, Annotated[int, Field(ge=1, le=2**31)]], Field(max_length=limits.CAPS, fail_fast=True)]
Names = Annotated[list[Id], Field(max_length=limits.FIELDS, fail_fast=True)]
PinTerms = Annotated[Pins, BeforeValidator(_parse_pins, json_schema_input_type=list[str])]
CapTerms = Annotated[Caps, BeforeValidator(_parse_caps, json_schema_input_type=list[str])]
NameTerms = Annotated[Names, BeforeValidator(_parse_names, json_schema_input_type=list[str])]
