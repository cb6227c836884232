"""Partitioned ratings as sparse rows, by user or by item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from penchant_models.data import Floats, Longs, Ratings
from penchant_models.data.arrays import grouped, row_numbers
from penchant_models.data.response import Response
from penchant_models.kernels.gibbs import CsrRatings
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import shards
from penchant_models.parallel.executor import Handle, Handles, PerExecutor
from penchant_models.parallel.partitioned import Columns, PartitionedRatings, by_items

ROW_WORK = 20  # what a row costs beyond its ratings, in ratings


@dataclass(frozen=True)
class PartitionedCsr:
    parts: Handles[CsrRatings]
    spans: PerExecutor[slice]
    counts: Longs
    repeats: bool  # whether a user may have rated an item more than once

    @classmethod
    def by_user_and_item(cls, ratings: PartitionedRatings, response: Response, has_contexts: bool) -> tuple[Self, Self]:
        users, repeats = ratings.parts.persist(_by_user, response, has_contexts), len(ratings.context_table) > 1
        spans = PerExecutor(
            slice(*span) for span in shards.cut(np.append(0, np.cumsum(ratings.item_counts + ROW_WORK)), len(users))
        )
        items = by_items(users.persist(_columns, ratings.first_users, has_contexts), spans, _by_item)
        by_user = cls(users, ratings.spans, np.diff(ratings.offsets), repeats)
        return by_user, cls(items, spans, ratings.item_counts, repeats)

    def shares(self, rows: Floats) -> PerExecutor[Floats]:
        """Each executor's own rows, as views."""
        return PerExecutor(rows[span] for span in self.spans)


def gathered(parts: Sequence[Handle[Any]], rows: Callable[..., Floats], *arguments: object) -> Floats:
    """The `rows` of each part in turn, as one table. Those of a single part are not copied."""
    first, *others = pieces = [part.compute(rows, *arguments) for part in parts]
    return np.concatenate(pieces, out=aligned(sum(map(len, pieces)), *first.shape[1:])) if others else first


def _by_user(ratings: Ratings, response: Response, has_contexts: bool) -> CsrRatings:
    contexts = ratings.contexts if has_contexts else ratings.contexts[:0]
    return CsrRatings(ratings.offsets, ratings.items, response.standardise(ratings.values), contexts)


def _columns(group: CsrRatings, first: int, has_contexts: bool) -> Columns:
    return [group.others, row_numbers(group.offsets) + np.int32(first), group.targets, *[group.contexts] * has_contexts]


def _by_item(columns: Columns, span: slice) -> CsrRatings:
    items, users, targets, *contexts = columns
    offsets, order = grouped(items, span.stop)
    return CsrRatings(
        offsets[span.start :], users[order], targets[order], contexts[0][order] if contexts else order[:0].copy()
    )
