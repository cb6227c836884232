"""Flattens nested objects and lists, because a feature is a single value or a list of strings."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import to_json

NAME_KEYS = ("name", "title", "label")
LONGEST_NUMBERS = 32  # a longer list of fractions is an embedding, whose numbers mean nothing as labels


class Unreadable(Exception):
    """Its arguments are the column's name and the cause."""


def flattened(values: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """`{"size": {"width": 3}}` gives `size.width`, and an object that has a name stands for that name."""
    return {path: leaf for name, value in values.items() for path, leaf in _leaves(name, name, value, notes)}


def _leaves(column: str, path: str, value: Any, notes: list[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Unreadable):
        raise value
    if isinstance(value, dict):
        named = _name_key(value)
        for key, member in value.items():
            if not (named and str(key).lower() == "id"):
                yield from _leaves(column, path if key == named else f"{path}.{key}", member, notes)
    elif not isinstance(value, list):
        if value is not None:
            yield path, value
    elif all(isinstance(member, str) for member in value):
        yield path, value
    elif len(value) > LONGEST_NUMBERS and any(isinstance(member, float) for member in value):
        if (
            note := f"{path} is left out: it is a vector of numbers, which only an item's `embedding` can hold"
        ) not in notes:
            notes.append(note)
    else:
        yield path, list(dict.fromkeys(_labels(column, value)))


def _labels(column: str, members: list[Any]) -> Iterator[str]:
    for member in members:
        if isinstance(member, list):
            yield from _labels(column, member)
        elif isinstance(member, dict):
            if not (named := _name_key(member)):
                raise Unreadable(
                    column, f"is a list of objects that have no {' or '.join(NAME_KEYS)} to use as a label"
                )
            yield member[named]
        elif member is not None:
            yield member if isinstance(member, str) else to_json(member).decode()


def _name_key(fields: dict[Any, Any]) -> Any:
    texts = {str(key).lower(): key for key, value in fields.items() if isinstance(value, str)}
    return next((texts[name] for name in NAME_KEYS if name in texts), None)
