"""The items in memory, with an index for each feature that a filter has used."""

import operator
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain

import numpy as np

from penchant.errors import Invalid
from penchant.schemas.fields import FeatureValue, ScalarValue
from penchant.schemas.filters import Condition
from penchant.store.items import Changes, StoredItem
from penchant_models.data import Indices

_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def _token(value: ScalarValue) -> str:
    """One spelling for 1995, 1995.0 and "1995", and for true and "true", because a query has only text."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Index:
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

    def holding(self, values: Iterable[ScalarValue]) -> Indices:
        """With repeats, where an item has several of the values."""
        holders = (self._holders.get(token, ()) for token in set(map(_token, values)))
        return np.fromiter(chain.from_iterable(holders), np.int32)

    def within(self, bounds: Mapping[str, float]) -> Indices:
        met = np.logical_and.reduce([_BOUNDS[sign](self._numbers, bound) for sign, bound in bounds.items()])
        return np.flatnonzero(met).astype(np.int32)

    def _set_number(self, key: int, number: float) -> None:
        if key >= len(self._numbers):
            self._numbers = np.append(self._numbers, np.full(key + key // 4 + 1 - len(self._numbers), np.nan))
        self._numbers[key] = number


class Catalogue:
    """Changed in place, one change at a time. A reader may see items newer than its request, never older."""

    def __init__(self) -> None:
        self.by_key: dict[int, StoredItem] = {}
        self._titles: dict[str, str] = {}
        self._names: frozenset[str] = frozenset()
        self._indexes: dict[str, _Index] = {}
        self._lock = threading.Lock()

    def apply(self, changes: Changes) -> None:
        with self._lock:
            self._names = changes.feature_names
            gone = set(changes.touched or ()).difference(entry.key for entry in changes.items)
            for key in gone & self.by_key.keys():
                self._unindex(key)
                self._titles.pop(self.by_key.pop(key).item, None)
            for entry in changes.items:
                self._put(entry)

    def title(self, item: str) -> str | None:
        return self._titles.get(item)

    def keys_for(self, name: str, condition: Condition) -> tuple[list[Indices], Indices]:
        """An item meets the condition if its key is in each of the first arrays and not in the last."""
        with self._lock:
            index = self._index(name)
            required = [] if condition.any_of is None else [index.holding(condition.any_of)]
            if bounds := condition.model_dump(include=set(_BOUNDS), exclude_none=True):
                required.append(index.within(bounds))
            return required, index.holding(condition.none_of or [])

    def _index(self, name: str) -> _Index:
        if name not in self._names:
            raise Invalid(f"where: no item has ever had a feature named {name!r}")
        if name not in self._indexes:
            index = self._indexes[name] = _Index()
            for entry in self.by_key.values():
                if name in entry.features:
                    index.add(entry.key, entry.features[name])
        return self._indexes[name]

    def _put(self, entry: StoredItem) -> None:
        if entry.key in self.by_key:
            self._unindex(entry.key)
        self.by_key[entry.key] = entry
        if entry.title is None:
            self._titles.pop(entry.item, None)
        else:
            self._titles[entry.item] = entry.title
        for name in self._indexes.keys() & entry.features.keys():
            self._indexes[name].add(entry.key, entry.features[name])

    def _unindex(self, key: int) -> None:
        features = self.by_key[key].features
        for name in self._indexes.keys() & features.keys():
            self._indexes[name].discard(key, features[name])
