"""Affinity: how likely a user is to pick an item, learned from who rated what.

    affinity_j = appeal_j × (s₀ popularity_j + max(0, Σ_c Σ_v s_cv Σ_i h_iv L_cij))

L_c are the item-item matrices (channels), and h_iv is the weight of the user's item i in view v of their history. The
blend weights s depend on the history's length. Affinity is positive for every item, so every list fills.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Features, Floats, Indices, Ratings
from penchant_models.data.arrays import read_only
from penchant_models.data.caching import replace_keeping
from penchant_models.kernels import affinity, history
from penchant_models.kernels.affinity import Prior, Profile
from penchant_models.kernels.history import Levels
from penchant_models.ranking.blend import TRAITS, Blend, log_length, shares
from penchant_models.ranking.query import ItemFilter
from penchant_models.ranking.top_k import EVERYTHING, Shortlist
from penchant_models.retrieval.content import Content
from penchant_models.retrieval.history import LONGEST, columns
from penchant_models.retrieval.item_item import ItemItem, scratch


@dataclass(frozen=True)
class Ranker:
    item_item: ItemItem
    content: Content
    levels: Levels
    counts: Floats  # the ratings of each trained item, then 0 for any added one
    traits: Floats  # a row of TRAITS values for each of the same
    prior: Prior
    blend: Blend

    @classmethod
    def from_counts(cls, counts: ArrayLike) -> Self:
        """A ranker that knows only how many ratings each item has."""
        counts = np.append(np.asarray(counts, np.float32), np.float32(0))
        size, traits = len(counts) - 1, np.zeros((len(counts), TRAITS), np.float32)
        prior = Prior.of((counts + 0.5) / (counts + 0.5).sum(), np.ones_like(counts))
        return cls(ItemItem.none(size), Content.blank(size), Levels(), counts, traits, prior, Blend())

    @cached_property
    def size(self) -> int:
        """The number of items, trained and added."""
        return self.content.trained.height + self.content.added.height

    def with_items(self, features: Sequence[Features]) -> Self:
        """The trained items, followed by exactly these added ones."""
        return replace_keeping(self, ("shares", "_level_prior"), content=self.content.with_items(features))

    def with_blend(self, blend: Blend) -> Self:
        appeal = np.exp(self.traits @ blend.traits).astype(np.float32)
        return replace(self, prior=Prior.of(self.prior.popularity, appeal), blend=blend)

    @cached_property
    def debiased(self) -> Self:
        """The same ranker with most of popularity's pull taken out, for comparing items."""
        return replace(self, prior=self._debiased_prior)

    @cached_property
    def _debiased_prior(self) -> Prior:
        roots = (self.counts + 3) ** 0.25
        return Prior.of(roots**2 / (roots**2).sum(), roots.mean() / roots)

    def profile(self, ratings: Ratings) -> Profile:
        return Profile(*history.profile(*columns(ratings), self.levels, self.shares))

    def top_affinities(self, profile: Profile, item_filter: ItemFilter, count: int) -> Shortlist:
        """The items with the highest affinity × boost of those that pass the filter."""
        sums, count = scratch(self.size), min(count, self.size + 1)
        items, values = affinity.top_affinities(profile, self.tables, item_filter.arrays(), sums, count)
        if items[0] >= 0:
            return Shortlist(items, values, float(values[0]))
        return Shortlist(items[items >= 0], values[items >= 0], EVERYTHING)

    def affinities(self, profile: Profile, items: Indices) -> Floats:
        return affinity.affinities(profile, self.tables, scratch(self.size), items)

    def match(self, profile: Profile, items: Indices) -> Floats:
        """How well the items' features match the history's, from 0 to 1."""
        return self.content.match(profile.items, profile.weights, items)

    @cached_property
    def tables(self) -> affinity.Tables:
        own = self.item_item
        low_rank = read_only(own.head), read_only(own.slots), read_only(own.inward), read_only(own.outward)
        return affinity.Tables(own.sparse, *low_rank, self.prior)

    @cached_property
    def shares(self) -> Floats:
        """The blend weights, with a row for each length of history."""
        return shares(np.array(self.blend.levels), np.array(self.blend.slopes), log_length(np.arange(LONGEST + 1)))
