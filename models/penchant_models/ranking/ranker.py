"""All that a version has learned about lists: its sources, and the network that scores their candidates."""

import threading
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import JsonValue

from penchant_models.data import Actions, Floats, Indices, Mask
from penchant_models.data.arrays import read_only
from penchant_models.data.caching import replace_keeping
from penchant_models.kernels import history, shortlists
from penchant_models.kernels.embedding import Sequences
from penchant_models.kernels.history import Levels, Profile
from penchant_models.kernels.network import LIKING, MATCHING
from penchant_models.kernels.signals import TRAITS, Candidates, Tables
from penchant_models.ranking.network import Network
from penchant_models.ranking.query import NO_FILTER, NO_ITEMS, ItemFilter
from penchant_models.retrieval.baskets import Baskets
from penchant_models.retrieval.content import Content
from penchant_models.retrieval.documents import Documents
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.item_item import ItemItem
from penchant_models.retrieval.sequence import SequenceModel
from penchant_models.retrieval.spectral import Spectral
from penchant_models.retrieval.trends import Trends, peaks_of

_local = threading.local()


@dataclass(frozen=True)
class Ranker:
    types: ActionTypes
    item_item: ItemItem
    baskets: Baskets
    spectral: Spectral
    sequences: SequenceModel
    documents: Documents  # of the trained items
    trends: Trends  # as they stood at the end of the training data
    counts: Floats  # the users of each trained item, then 0 for any added one
    traits: Floats  # a row of TRAITS positive values for each of the same
    network: Network
    live_content: Content | None = field(default=None, compare=False)  # with added items, which no artifact holds

    @classmethod
    def from_counts(cls, counts: ArrayLike, types: ActionTypes | None = None) -> Self:
        """A ranker that knows only how popular each item is."""
        counts = np.append(np.asarray(counts, np.float32), np.float32(0))
        size, traits = len(counts) - 1, np.ones((len(counts), TRAITS), np.float32)
        sources = (
            ItemItem.none(size),
            Baskets.none(),
            Spectral.none(),
            SequenceModel.none(),
            Documents.blank(size),
            Trends.none(size),
        )
        return cls(types or ActionTypes.of_ratings(Levels(), -1e30), *sources, counts, traits, Network.default())

    @cached_property
    def size(self) -> int:
        """The number of positions: the trained items, and the room for added ones."""
        return self.trained if self.live_content is None else self.live_content.size

    @cached_property
    def content(self) -> Content:
        if self.live_content is None:
            return Content(self.documents, self.counts[:-1], self.spectral, self.size)
        return self.live_content

    @property
    def trained(self) -> int:
        return len(self.counts) - 1

    def with_room(self, items: int, expected: Documents, spare: int) -> Self:
        """A copy with room for so many added items. `Content` describes the rest."""
        content = Content(self.documents, self.counts[:-1], self.spectral, self.trained + items, expected, spare)
        return replace_keeping(self, ("sequence_arrays",), live_content=content)

    def shortlist(
        self, actions: Actions, trends: Trends, item_filter: ItemFilter, size: int, borrowing: bool = True
    ) -> Candidates:
        """About `size` items that pass the filter, and fewer only if no more pass."""
        wanted = NO_ITEMS, max(min(size, self.size), 1), item_filter.arrays(), borrowing
        return shortlists.candidates(actions.columns, self.tables, trends.arrays, wanted, scratch(self.size))

    def describe(self, actions: Actions, trends: Trends, items: Indices, borrowing: bool = True) -> Candidates:
        wanted = np.array(items, np.int32), 0, NO_FILTER, borrowing
        return shortlists.candidates(actions.columns, self.tables, trends.arrays, wanted, scratch(self.size))

    def profile(self, actions: Actions) -> Profile:
        return history.profile(actions.columns, self.types.arrays, 0, np.zeros(self.size, np.int32))

    def is_finite(self) -> bool:
        learned = *astuple(self.sequences), *astuple(self.network), self.item_item.sparse.values, self.spectral.vectors
        return all(np.isfinite(array).all() for array in learned)

    def summary(self) -> dict[str, JsonValue]:
        """For a report: what each type of event is worth, and the exponents of the score."""
        worth = zip(self.types.names, self.types.worth[1:].tolist(), strict=False)
        figures = {f"worth of {name}": value for name, value in worth}
        figures |= {"liking": float(self.network.terms[LIKING]), "matching": float(self.network.terms[MATCHING])}
        return {name: round(value, 4) for name, value in figures.items()}

    @cached_property
    def popularity(self) -> Floats:
        """Each item's share of the actions in training, added items included."""
        counts = np.pad(self.counts[:-1], (0, self.size - self.trained)) + np.float32(0.5)
        return np.asarray(counts / (self.counts + np.float32(0.5)).sum())

    @cached_property
    def median_users(self) -> float:
        return float(np.median(self.counts))

    @cached_property
    def sequence_arrays(self) -> Sequences:
        return self.sequences.arrays(self.trained)

    @cached_property
    def tables(self) -> Tables:
        pairs, logs = self.item_item, np.log(self.popularity, dtype=np.float64)
        item_item, popularity = (
            (pairs.sparse, read_only(pairs.mix[None]), pairs.low_rank, read_only(pairs.dense)),
            (logs, peaks_of(logs)),
        )
        return Tables(
            self.types.arrays,
            *item_item,
            self.spectral.factors(self.trained),
            self.sequence_arrays,
            self.content.arrays,
            (read_only(popularity[0]), read_only(popularity[1]), 0.0),
            read_only(self.traits),
        )


def scratch(size: int) -> tuple[Indices, Mask]:
    """This thread's zeros, which the kernels borrow so that a request need not clear a whole catalogue."""
    if len(getattr(_local, "slots", ())) <= size:
        _local.slots, _local.taken = np.zeros(size + 1, np.int32), np.zeros(size + 1, np.bool_)
    return _local.slots[:size], _local.taken[:size]
