"""Finds the items that meet a condition on a feature."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from penchant.errors import Invalid
from penchant.schemas.fields import FeatureValue, ScalarValue
from penchant.schemas.filters import Condition, bound_seconds, iso_seconds
from penchant_models.data import Indices, Mask

MILLISECONDS_FROM = 2e10  # a larger Unix time is in milliseconds, as for timestamps
EARLIEST_SECONDS = 1e8  # 1973; a feature whose numbers are all smaller holds years, prices or the like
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


def tokens_of(value: FeatureValue) -> set[str]:
    return set(map(_token, value)) if isinstance(value, list) else {_token(value)}


class FeatureIndex:
    """The keys of the items that have one feature, by its values."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._holders: defaultdict[str, set[int]] = defaultdict(set)
        self._numbers = np.empty((2, 0))  # by key: the number, and the Unix time; NaN for an item that has none

    def add(self, key: int, value: FeatureValue) -> None:
        for token in tokens_of(value):
            self._holders[token].add(key)
        if isinstance(value, str) and (seconds := iso_seconds(value)) is not None:
            self._set(key, np.nan, seconds)
        elif not isinstance(value, list | bool):
            with suppress(ValueError):
                self._set(key, number := float(value), number / 1000 if abs(number) > MILLISECONDS_FROM else number)

    def discard(self, key: int, value: FeatureValue) -> None:
        for token in tokens_of(value):
            self._holders[token].discard(key)
        self._numbers[:, key : key + 1] = np.nan

    def check_bounds(self, condition: Condition) -> None:
        """Refuses to compare dates with a feature that has none, or numbers with one that has only dates."""
        if not condition.bounds:
            return
        has_dates, kinds = (
            (np.abs(self._numbers[1]) > EARLIEST_SECONDS).any(),
            set(map(type, condition.bounds.values())),
        )
        others = (token for token, keys in self._holders.items() if keys)
        if (
            str in kinds
            and not has_dates
            and np.isnan(self._numbers[1][np.isnan(self._numbers[0])]).all()
            and any(others)
        ):
            raise Invalid(f"where: no item's {self._name!r} is one ISO 8601 date or Unix time, to compare with a date")
        if float in kinds and has_dates and np.isnan(self._numbers[0]).all():
            raise Invalid(f"where: {self._name!r} holds dates, so compare it with one such as 2027-01-31 or now-7d")

    def matches(self, condition: Condition, now: float) -> Matches:
        required = [] if condition.any_of is None else [self._holding(condition.any_of)]
        if bounds := condition.bounds:
            met = np.logical_and.reduce([self._meeting(sign, bound, now) for sign, bound in bounds.items()])
            required.append(np.flatnonzero(met).astype(np.int32))
        return Matches(required, self._holding(condition.none_of or []))

    def _holding(self, values: Iterable[ScalarValue]) -> Indices:
        """With repeats, where an item has several of the values."""
        holders = (self._holders.get(token, ()) for token in set(map(_token, values)))
        return np.fromiter(chain.from_iterable(holders), np.int32)

    def _meeting(self, sign: str, bound: float | str, now: float) -> Mask:
        """A date without a time stands for its whole day."""
        if not isinstance(bound, str):
            return np.asarray(_BOUNDS[sign](self._numbers[0], bound))
        is_day = len(bound) == len("2000-01-01") and bound[0].isdigit()
        limit = (bound_seconds(bound, now) or 0) + (86_400 - 1e-6 if is_day and sign in ("lte", "gt") else 0)
        return np.asarray(_BOUNDS[sign](self._numbers[1], limit))

    def _set(self, key: int, number: float, seconds: float) -> None:
        if key >= (size := self._numbers.shape[1]):
            self._numbers = np.pad(self._numbers, ((0, 0), (0, key + key // 4 + 1 - size)), constant_values=np.nan)
        self._numbers[0, key], self._numbers[1, key] = number, seconds
