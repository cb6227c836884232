"""Spread ratings, grouped by user or by item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from penchant_models import shards
from penchant_models.data import Floats, Indices, Longs, Ratings, grouped
from penchant_models.hosts import Each, Kept, Parts
from penchant_models.kernels.lanes import aligned
from penchant_models.link import Response
from penchant_models.spread import Columns, Spread, by_items

ROW_WORK = 20  # what a row costs beyond its ratings, in ratings


class Group(NamedTuple):
    """The ratings of a span of one side's rows."""

    offsets: Longs
    others: Indices
    targets: Floats
    contexts: Indices  # empty if the model has no context features

    def rows(self) -> Indices:
        """The row of each rating, counted from the start of the span."""
        return np.arange(len(self.offsets) - 1, dtype=np.int32).repeat(np.diff(self.offsets))


@dataclass(frozen=True)
class Groups:
    parts: Parts[Group]
    spans: Each[slice]
    counts: Longs
    repeats: bool  # whether a user may have rated an item more than once

    @classmethod
    def by_user_and_item(cls, ratings: Spread, response: Response, situated: bool) -> tuple[Self, Self]:
        users, repeats = ratings.parts.derive(_by_user, response, situated), len(ratings.context_table) > 1
        spans = Each(
            slice(*span) for span in shards.cut(np.append(0, np.cumsum(ratings.item_counts + ROW_WORK)), len(users))
        )
        items = by_items(users.derive(_columns, ratings.first_users, situated), spans, _by_item)
        by_user = cls(users, ratings.spans, np.diff(ratings.offsets), repeats)
        return by_user, cls(items, spans, ratings.item_counts, repeats)

    def shares(self, rows: Floats) -> Each[Floats]:
        """Each host's own rows, as views."""
        return Each(rows[span] for span in self.spans)


def gathered(parts: Sequence[Kept[Any]], rows: Callable[..., Floats], *arguments: object) -> Floats:
    """The `rows` of each part in turn, as one table. Those of a single part are not copied."""
    first, *others = pieces = [part.ask(rows, *arguments) for part in parts]
    return np.concatenate(pieces, out=aligned(sum(map(len, pieces)), *first.shape[1:])) if others else first


def _by_user(ratings: Ratings, response: Response, situated: bool) -> Group:
    contexts = ratings.contexts if situated else ratings.contexts[:0]
    return Group(ratings.offsets, ratings.items, response.standardise(ratings.values), contexts)


def _columns(group: Group, first: int, situated: bool) -> Columns:
    return [group.others, group.rows() + np.int32(first), group.targets, *[group.contexts] * situated]


def _by_item(columns: Columns, span: slice) -> Group:
    items, users, targets, *contexts = columns
    offsets, order = grouped(items, span.stop)
    return Group(
        offsets[span.start :], users[order], targets[order], contexts[0][order] if contexts else order[:0].copy()
    )
