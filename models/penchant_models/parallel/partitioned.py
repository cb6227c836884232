"""Data partitioned by user, one part on each executor. The process that runs the training loop has only counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Concatenate, Self

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Actions, Dataset, Description, Features, IdMap, Longs, Mask, Ratings, Scale
from penchant_models.data.response import Moments, Response
from penchant_models.parallel.actions import PartitionedActions
from penchant_models.parallel.executor import Handle, Handles, Local, PerExecutor

Columns = Sequence[NDArray[Any]]  # an entry for each rating in each; the first holds the items


@dataclass(frozen=True)
class PartitionedRatings:
    """Each part has a range of the users. They number items and contexts alike."""

    parts: Handles[Ratings]
    spans: PerExecutor[slice]  # of the users
    offsets: Longs  # as if the parts were joined
    item_counts: Longs
    context_table: Sequence[Features]
    user_features: Sequence[Features]

    @classmethod
    def of(cls, parts: Handles[Ratings], n_items: int, contexts: Sequence[Features], users: Sequence[Features]) -> Self:
        lengths, counts = zip(*parts.compute(_counts, n_items), strict=True)
        spans = PerExecutor(slice(*span) for span in pairwise(np.cumsum([0, *map(len, lengths)]).tolist()))
        return cls(parts, spans, np.concatenate(([0], *lengths)).cumsum(), np.sum(counts, axis=0), contexts, users)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @property
    def first_users(self) -> PerExecutor[int]:
        return PerExecutor(span.start for span in self.spans)

    @property
    def first_rows(self) -> PerExecutor[int]:
        return PerExecutor(int(self.offsets[span.start]) for span in self.spans)

    def where(self, keep: Handles[Mask]) -> Self:
        parts = self.parts.persist(Ratings.where, keep)
        return self.of(parts, len(self.item_counts), self.context_table, self.user_features)

    def take(self, users: Longs) -> Ratings:
        """Fetches the given users, who must be in rising order."""
        own = PerExecutor(users[(span.start <= users) & (users < span.stop)] - span.start for span in self.spans)
        return Ratings.join(self.parts.compute(_take, own), self.context_table)

    def of_raters(self) -> Self:
        """Without the users who have no rating, and the parts that have none. There must be some."""
        rated = np.diff(self.offsets) > 0
        if rated.all():
            return self
        parts, features = self.of_rated_parts(self.parts), list(compress(self.user_features, rated))
        return self.of(parts.persist(Ratings.of_raters), len(self.item_counts), self.context_table, features)

    def of_rated_parts[Result](self, values: Handles[Result]) -> Handles[Result]:
        """Of a value for each part, those of the parts that have ratings."""
        spans = zip(values, self.spans, strict=True)
        return Handles(value for value, span in spans if self.offsets[span.stop] > self.offsets[span.start])


@dataclass(frozen=True)
class PartitionedDataset:
    """A `Dataset` whose rows are partitioned."""

    everyone: PartitionedRatings  # with every user, whether they have ratings or only events
    events: Handles[Actions]  # of the same users
    items: IdMap
    item_features: Sequence[Features]
    scale: Scale
    event_types: Sequence[str] = ()
    goal: Sequence[str] = ()
    descriptions: Sequence[Description] = ()

    @classmethod
    def of(cls, data: Dataset) -> Self:
        rows = data.ratings
        ratings = PartitionedRatings.of(Handles([Local(rows)]), len(data.items), rows.context_table, rows.user_features)
        events = Handles([Local(data.events or Actions.none(rows.n_users))])
        return cls(
            ratings, events, data.items, data.item_features, data.scale, data.event_types, data.goal, data.descriptions
        )

    @cached_property
    def ratings(self) -> PartitionedRatings:
        """What the rating models are fitted to."""
        return self.everyone.of_raters() if len(self.everyone) else self.everyone

    @cached_property
    def actions(self) -> PartitionedActions:
        return PartitionedActions.of(self.everyone.parts.persist(Actions.of, self.events), len(self.items))

    @cached_property
    def response(self) -> Response:
        return Response.of(self.ratings.parts.compute(_moments))


def by_items[Result](
    columns: Handles[Columns],
    spans: PerExecutor[slice],
    build: Callable[Concatenate[Columns, slice, ...], Result],
    *more: object,
) -> Handles[Result]:
    """Repartitions the ratings by item: each executor keeps `build(columns, span, *more)` for a span of the items.

    The executors fetch from one another, and the users stay in order. The first executor gets the last span, so that a
    pass through the users and one through the items can run at once without needing the same executor.
    """
    return Handles(columns[::-1]).persist(_collect, list(columns), spans, build, *more)


def _collect[Result](
    own: Columns, everyone: list[Handle[Columns]], span: slice, build: Callable[..., Result], *more: object
) -> Result:
    if len(everyone) > 1:
        own = [
            np.concatenate(pieces) for pieces in zip(*(part.compute(_within, span) for part in everyone), strict=True)
        ]
    return build(own, span, *more)


def _within(columns: Columns, span: slice) -> Columns:
    wanted = np.zeros(columns[0].max(initial=0) + 1, np.bool_)
    wanted[span] = True
    keep = wanted[columns[0]]
    return [column[keep] for column in columns]


def _counts(ratings: Ratings, n_items: int) -> tuple[Longs, Longs]:
    return np.diff(ratings.offsets), np.bincount(ratings.items, minlength=n_items)


def _take(ratings: Ratings, users: Longs) -> Ratings:
    return replace(ratings.take(users), context_table=())


def _moments(ratings: Ratings) -> Moments:
    return Moments.of(ratings.values)
