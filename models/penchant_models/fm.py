"""The factorization machine (Rendle 2010), fitted by Gibbs sampling.

    f = w₀ + Σ wᵢxᵢ + Σ_{i<j} (vᵢ·vⱼ) xᵢxⱼ

The features are the user, the item, their attributes, the items that the user rated, the users who rated the item, and
the context. All of a user's features sum into one bias and one vector, and so do an item's: the sampler draws those
sums, with the features other than the id as their prior mean. Pairs within one side are absorbed by its bias.
"""

import numpy as np

from penchant_models import shards
from penchant_models.config import Frozen
from penchant_models.data import Dataset, Floats, Ratings
from penchant_models.features import Encoder
from penchant_models.fitted import ITEM_BIAS, USER_BIAS, Embedding, FoldIn, RatingModel
from penchant_models.fm_sides import HISTORY_POWER, Contexts, Grouped, Side
from penchant_models.link import Response
from penchant_models.training import Catalogue, embed_precision, history_matrix

LEAST_USERS = 5  # that must share a feature for it to be used, so that an artifact describes no one person
LEAST_RATINGS = 10  # the same for a context feature


class FmConfig(Frozen):
    rank: int = 30
    burn_in: int = 15
    seed: int = 0


class Sampler:
    """Trains `fm`. The model is the mean of the samples since the burn-in."""

    def __init__(self, data: Dataset, ratings: Ratings, config: FmConfig) -> None:
        rank = config.rank
        self.config, self.catalogue, self.response = (
            config,
            Catalogue(data.item_features, data.scale),
            Response.of(data.ratings.values),
        )
        self.user_encoder = Encoder.fit(ratings.user_features, LEAST_USERS)
        uses = np.bincount(data.ratings.contexts, minlength=len(ratings.context_table))
        self.context_encoder = Encoder.fit(ratings.context_table, LEAST_RATINGS, uses.tolist())
        people = self.user_encoder.matrix(ratings.user_features), self.user_encoder.groups()
        things = self.catalogue.attributes, self.catalogue.encoder.groups()
        self.users = Side(*people, len(data.items), USER_BIAS, rank, (config.seed, 0))
        self.items = Side(*things, ratings.n_users, ITEM_BIAS, rank, (config.seed, 1))
        self.contexts = Contexts(self.context_encoder, ratings.context_table, rank, len(self.users.base))
        self.sweep = 0
        self.move_to(ratings)

    def move_to(self, ratings: Ratings) -> None:
        """The chain goes on from where it is, so it needs less burn-in. The mean starts again."""
        n_items, users = len(self.items.vectors), ratings.users()
        contexts = ratings.contexts if len(self.context_encoder) else ratings.contexts[:0]
        by_user = Grouped(ratings.offsets, ratings.items, self.response.standardise(ratings.values), contexts)
        offsets, order = ratings.by_item(n_items)
        by_item = Grouped(offsets, users[order], by_user.targets[order], contexts[order] if len(contexts) else contexts)
        history = history_matrix(ratings, n_items)
        shards.run(
            lambda task: task[0].move_to(*task[1:]), [(self.users, by_user, history), (self.items, by_item, history.T)]
        )
        if len(contexts):
            self.contexts.move_to(users, by_user)
        self.first_kept = self.sweep + (self.config.burn_in // 5 if self.sweep else self.config.burn_in)
        self.kept, self.sums = 0, dict[str, Floats]()

    def step(self) -> None:
        key, occasions = (self.config.seed, 2, self.sweep), (self.contexts.vectors, self.contexts.biases)
        self.users.draw_rows(self.items, occasions, (*key, 0), noisy=True)
        self.items.draw_rows(self.users, occasions, (*key, 1), noisy=False)
        self.users.fit_noise_prior()
        shards.run(lambda task: task[1].draw_prior((*key, task[0])), [(2, self.users), (3, self.items)])
        if len(self.context_encoder):
            self.contexts.draw(self.users, self.items, (*key, 4))
        self.sweep += 1
        if self.sweep > self.first_kept:
            self.kept += 1
            for name, value in self._sample().items():
                self.sums[name] = np.add(self.sums.get(name, 0), value, out=self.sums.get(name))

    def model(self) -> RatingModel:
        mean = {name: total / self.kept for name, total in self.sums.items()} or self._sample()
        free, attributes = self.users.free, len(self.user_encoder)
        shape, rate = mean["noise"].tolist()
        return self.catalogue.model(
            mean["items"],
            np.maximum(mean["squares"] - np.square(mean["items"]), 0),
            self.items.counts,
            user_side=Embedding(self.user_encoder, mean["features"][:attributes].copy(), mean["base"].copy()),
            context_side=Embedding(self.context_encoder, mean["contexts"].copy(), np.zeros_like(mean["base"])),
            implicit=mean["features"][attributes:],
            precision=embed_precision(mean["precision"][np.ix_(free, free)], free, len(mean["base"])),
            settings=FoldIn(history_power=HISTORY_POWER, noise=rate / shape, noise_weight=2 * shape),
            response=self.response,
        )

    def _sample(self) -> dict[str, Floats]:
        return {
            "items": self.items.vectors,
            "squares": np.square(self.items.vectors),
            "features": self.users.table,
            "base": self.users.base,
            "precision": self.users.precision,
            "noise": np.array((self.users.noise_shape, self.users.noise_rate), np.float32),
            "contexts": self.contexts.table,
        }
