"""Ratings that are spread over hosts. The process that runs the training loop knows only their counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Concatenate, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Dataset, Features, IdMap, Longs, Mask, Ratings, Scale
from penchant_models.hosts import Each, Here, Kept, Parts
from penchant_models.link import Moments, Response

Result = TypeVar("Result")
Columns = Sequence[NDArray[Any]]  # an entry for each rating in each; the first holds the items


@dataclass(frozen=True)
class Spread:
    """Each part has a range of the users. They number items and contexts alike."""

    parts: Parts[Ratings]
    spans: Each[slice]  # of the users
    offsets: Longs  # as if the parts were joined
    item_counts: Longs
    context_table: Sequence[Features]
    user_features: Sequence[Features]

    @classmethod
    def of(cls, parts: Parts[Ratings], n_items: int, contexts: Sequence[Features], users: Sequence[Features]) -> Self:
        lengths, counts = zip(*parts.ask(_counts, n_items), strict=True)
        spans = Each(slice(*span) for span in pairwise(np.cumsum([0, *map(len, lengths)]).tolist()))
        return cls(parts, spans, np.concatenate(([0], *lengths)).cumsum(), np.sum(counts, axis=0), contexts, users)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @property
    def first_users(self) -> Each[int]:
        return Each(span.start for span in self.spans)

    @property
    def first_rows(self) -> Each[int]:
        return Each(int(self.offsets[span.start]) for span in self.spans)

    def where(self, keep: Parts[Mask]) -> Self:
        return self._with_parts(self.parts.derive(Ratings.where, keep))

    def at_least(self, value: float) -> Self:
        return self._with_parts(self.parts.derive(Ratings.at_least, value))

    def take(self, users: Longs) -> Ratings:
        """Fetches the given users, who must be in rising order."""
        own = Each(users[(span.start <= users) & (users < span.stop)] - span.start for span in self.spans)
        return Ratings.join(self.parts.ask(_take, own), self.context_table)

    def _with_parts(self, parts: Parts[Ratings]) -> Self:
        return self.of(parts, len(self.item_counts), self.context_table, self.user_features)


@dataclass(frozen=True)
class Corpus:
    """A `Dataset` whose ratings are spread."""

    ratings: Spread
    items: IdMap
    item_features: Sequence[Features]
    scale: Scale

    @classmethod
    def of(cls, data: Dataset) -> Self:
        rows = data.ratings
        spread = Spread.of(Parts([Here(rows)]), len(data.items), rows.context_table, rows.user_features)
        return cls(spread, data.items, data.item_features, data.scale)

    @cached_property
    def response(self) -> Response:
        return Response.of(self.ratings.parts.ask(_moments))


def by_items(
    columns: Parts[Columns],
    spans: Each[slice],
    build: Callable[Concatenate[Columns, slice, ...], Result],
    *more: object,
) -> Parts[Result]:
    """Deals the ratings again, so that each host keeps `build(columns, span, *more)` for a span of the items.

    The hosts fetch from one another, and the users stay in order. The first host gets the last span: a pass along the
    users and one along the items can then run at once without waiting for each other.
    """
    return Parts(columns[::-1]).derive(_collect, list(columns), spans, build, *more)


def _collect(
    own: Columns, everyone: list[Kept[Columns]], span: slice, build: Callable[..., Result], *more: object
) -> Result:
    if len(everyone) > 1:
        own = [np.concatenate(pieces) for pieces in zip(*(part.ask(_within, span) for part in everyone), strict=True)]
    return build(own, span, *more)


def _within(columns: Columns, span: slice) -> Columns:
    wanted = np.zeros(columns[0].max() + 1, np.bool_)
    wanted[span] = True
    keep = wanted[columns[0]]
    return [column[keep] for column in columns]


def _counts(ratings: Ratings, n_items: int) -> tuple[Longs, Longs]:
    return np.diff(ratings.offsets), np.bincount(ratings.items, minlength=n_items)


def _take(ratings: Ratings, users: Longs) -> Ratings:
    return replace(ratings.take(users), context_table=())


def _moments(ratings: Ratings) -> Moments:
    return Moments.of(ratings.values)
