"""A scenario's options as the fields of a form, and back. What no field can spell goes into one field as JSON."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from penchant.console.routing import validated
from penchant.errors import Invalid
from penchant.schemas.experiments import Options, ScenarioOptions
from penchant.schemas.fields import name_causes
from penchant.schemas.filters import WhereTerms
from penchant.schemas.rules import CapTerms, PinTerms

LABELS = {
    "n": "Items",
    "order": "Order",
    "window": "Trending over",
    "diversity": "Variety, from 0 to 1",
    "explore": "Share for new items, from 0 to 1",
    "exclude_shown_days": "Days before an item is shown again",
    "repeats": "Items that the user has viewed or bought may come back",
    "where": "Only items where",
    "boost": "Favour items where",
    "max_per": "At most so many of a kind",
    "pin": "Pinned items and their places",
    "fields": "Features to send with each item",
    "more": "Other options, as JSON",
}
_SIGNS = {"in": ":", "not": "!=", "gte": ">=", "lte": "<=", "gt": ">", "lt": "<"}
_WHERE: TypeAdapter[Any] = TypeAdapter(WhereTerms)


def _boosts(lines: list[str]) -> list[dict[str, Any]]:
    parts = [line.rpartition(" x") for line in lines]
    try:
        factors = [float(factor) for _, _, factor in parts]
    except ValueError:
        raise Invalid(f"{LABELS['boost']}: each line must end in a factor, as in genre:Comedy x2") from None
    return [
        {"where": _WHERE.validate_python([term.strip()]), "factor": factor}
        for (term, _, _), factor in zip(parts, factors, strict=True)
    ]


def _terms(where: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{name}{_SIGNS[sign]}{_plain(value)}"
        for name, condition in where.items()
        for sign, values in condition.items()
        for value in (values if isinstance(values, list) else [values])
    ]


def _plain(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


# The fields with an entry on each line: how to read the lines, and how to write them.
_LINES: dict[str, tuple[Callable[[list[str]], Any], Callable[[Any], Iterable[str]]]] = {
    "where": (_WHERE.validate_python, _terms),
    "boost": (_boosts, lambda boosts: (f"{' '.join(_terms(one['where']))} x{one['factor']:g}" for one in boosts)),
    "max_per": (TypeAdapter(CapTerms).validate_python, lambda caps: (f"{name}:{most}" for name, most in caps.items())),
    "pin": (TypeAdapter(PinTerms).validate_python, lambda pins: (f"{one['item']}:{one['position']}" for one in pins)),
    "fields": (list, list),
}


def options_of(typed: Mapping[str, str]) -> ScenarioOptions:
    given: dict[str, Any] = {name: text for name in LABELS if (text := typed.get(name, "").strip())}
    for name in given.keys() & _LINES:
        try:
            given[name] = _LINES[name][0]([line.strip() for line in given[name].splitlines() if line.strip()])
        except ValidationError as error:
            raise Invalid(f"{LABELS[name]}: {name_causes(error.errors())[0][1]}") from None
    more = None
    with suppress(ValueError):
        more = from_json(given.pop("more", "{}"))
    if not isinstance(more, dict):
        raise Invalid(f'{LABELS["more"]}: must be an object, such as {{"min_rating": 4}}')
    if twice := given.keys() & more:
        raise Invalid(f"{LABELS[min(twice)]}: it is also set under “{LABELS['more']}”; change it there")
    return validated(ScenarioOptions, given | more, LABELS)


def typed_for(options: Options) -> dict[str, str]:
    """An option gets its own field only if it would be read back from there unchanged."""
    typed, more = {}, {}
    for name, value in options.items():
        text = "\n".join(_LINES[name][1](value)) if name in _LINES else _plain(value).lower()
        with suppress(Invalid):
            if options_of({name: text}).given() == {name: value} and (name != "repeats" or value is True):
                typed[name] = text
                continue
        more[name] = value
    return typed | ({"more": to_json(more).decode()} if more else {})
