"""Finds the items that meet a condition on a feature."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from penchant.schemas.fields import FeatureValue, ScalarValue
from penchant.schemas.filters import Condition
from penchant_models.data import Indices

_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class Matches(NamedTuple):
    """An item meets the condition if its key is in each of the required arrays, and is not refused."""

    required: list[Indices]
    refused: Indices


def _token(value: ScalarValue) -> str:
    """One spelling for 1995, 1995.0 and "1995", and for true and "true", because a query has only text."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class FeatureIndex:
    """The keys of the items that have one feature, by its values."""

    def __init__(self) -> None:
        self._holders: defaultdict[str, set[int]] = defaultdict(set)
        self._numbers = np.empty(0)  # by key; NaN for an item that has none

    def add(self, key: int, value: FeatureValue) -> None:
        for member in value if isinstance(value, list) else [value]:
            self._holders[_token(member)].add(key)
        if not isinstance(value, list | bool):
            with suppress(ValueError):
                self._set_number(key, float(value))

    def discard(self, key: int, value: FeatureValue) -> None:
        for member in value if isinstance(value, list) else [value]:
            self._holders[_token(member)].discard(key)
        self._numbers[key : key + 1] = np.nan

    def matches(self, condition: Condition) -> Matches:
        required = [] if condition.any_of is None else [self._holding(condition.any_of)]
        if bounds := condition.model_dump(include=set(_BOUNDS), exclude_none=True):
            required.append(self._within(bounds))
        return Matches(required, self._holding(condition.none_of or []))

    def _holding(self, values: Iterable[ScalarValue]) -> Indices:
        """With repeats, where an item has several of the values."""
        holders = (self._holders.get(token, ()) for token in set(map(_token, values)))
        return np.fromiter(chain.from_iterable(holders), np.int32)

    def _within(self, bounds: Mapping[str, float]) -> Indices:
        met = np.logical_and.reduce([_BOUNDS[sign](self._numbers, bound) for sign, bound in bounds.items()])
        return np.flatnonzero(met).astype(np.int32)

    def _set_number(self, key: int, number: float) -> None:
        if key >= len(self._numbers):
            self._numbers = np.append(self._numbers, np.full(key + key // 4 + 1 - len(self._numbers), np.nan))
        self._numbers[key] = number
