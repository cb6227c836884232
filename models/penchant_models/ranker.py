"""Affinity: how likely a user is to pick an item, learned from who rated what.

    affinity_j = appeal_j × (s₀ popularity_j + max(0, Σ_c Σ_v s_cv Σ_i h_iv L_cij))

The sums run over the channels c of the links L, the views v of the history h, and the user's items i. The shares s
depend on the history's length. Affinity is positive for every item, so every list fills.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from penchant_models.caching import replace_keeping
from penchant_models.data import Features, Floats, Indices, Ratings, read_only
from penchant_models.kernels import affinity, history
from penchant_models.ranking.content import Content
from penchant_models.ranking.cut import EVERYTHING, Shortlist
from penchant_models.ranking.history import LONGEST, Levels, columns
from penchant_models.ranking.links import Links, scratch
from penchant_models.ranking.mix import Mix, shares, stretch
from penchant_models.ranking.query import Sieve


class Profile(NamedTuple):
    """What affinity needs of one user."""

    items: Indices
    weights: Floats  # items × CHANNELS
    prior_share: float


@dataclass(frozen=True)
class Prior:
    """What affinity is without a history. The last entry of the first two arrays is that of any added item."""

    popularity: Floats
    appeal: Floats
    order: Indices  # the trained items, by falling popularity × appeal

    @classmethod
    def of(cls, popularity: Floats, appeal: Floats) -> Self:
        return cls(popularity, appeal, np.argsort(-(popularity * appeal)[:-1], kind="stable").astype(np.int32))

    @cached_property
    def parts(self) -> affinity.Prior:
        return read_only(self.popularity), read_only(self.appeal), read_only(self.order)


@dataclass(frozen=True)
class Ranker:
    links: Links
    content: Content
    levels: Levels
    counts: Floats  # the ratings of each trained item, then 0 for any added one
    traits: Floats  # likewise, × TRAITS
    prior: Prior
    settings: Mix

    @cached_property
    def size(self) -> int:
        """The number of items, trained and added."""
        return len(self.content.trained) + len(self.content.added)

    def with_items(self, features: Sequence[Features]) -> Self:
        """The trained items, followed by exactly these added ones."""
        return replace_keeping(self, ("shares", "_level_prior"), content=self.content.with_items(features))

    def mixed(self, settings: Mix) -> Self:
        appeal = np.exp(self.traits @ settings.traits).astype(np.float32)
        return replace(self, prior=Prior.of(self.prior.popularity, appeal), settings=settings)

    @cached_property
    def levelled(self) -> Self:
        """The same links with most of popularity's pull taken out, for comparing items."""
        return replace(self, prior=self._level_prior)

    @cached_property
    def _level_prior(self) -> Prior:
        roots = (self.counts + 3) ** 0.25
        return Prior.of(roots**2 / (roots**2).sum(), roots.mean() / roots)

    def profile(self, ratings: Ratings) -> Profile:
        return Profile(*history.profile(*columns(ratings), self.levels.parts, self.shares))

    def strongest(self, profile: Profile, sieve: Sieve, count: int) -> Shortlist:
        """The items with the highest affinity × boost of those that pass the sieve."""
        arrays = *self.arrays, scratch(self.size), sieve.skip, *sieve.arrays()
        items, values = affinity.strongest(profile[:], *arrays, min(count, self.size + 1))
        if items[0] >= 0:
            return Shortlist(items, values, float(values[0]))
        return Shortlist(items[items >= 0], values[items >= 0], EVERYTHING)

    def affinities(self, profile: Profile, items: Indices) -> Floats:
        return affinity.affinities(profile[:], *self.arrays, scratch(self.size), items)

    def match(self, profile: Profile, items: Indices) -> Floats:
        """How well the items' features match the history's, from 0 to 1."""
        return self.content.match(profile.items, profile.weights, items)

    @cached_property
    def arrays(self) -> tuple[affinity.Table, affinity.Patterns, affinity.Prior]:
        return self.links.table.parts, self.links.patterns, self.prior.parts

    @cached_property
    def shares(self) -> Floats:
        """Of the signals, for each length of history."""
        return shares(np.array(self.settings.levels), np.array(self.settings.slopes), stretch(np.arange(LONGEST + 1)))
