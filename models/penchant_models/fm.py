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
from penchant_models.fitted import FACTORS, ITEM_BIAS, USER_BIAS, Embedding, RatingModel
from penchant_models.fm_contexts import Contexts
from penchant_models.fm_sides import HISTORY_POWER, NOISE_SHAPE, Grouped, Side
from penchant_models.link import Response
from penchant_models.training import Catalogue, history_settings, principal_axes

LEAST_USERS = 5  # that must share a feature for it to be used, so that an artifact describes no one person
MOST_CONTEXT_LABELS = 200  # each is a step of its own in a sweep
ANCHORS = 1000  # the most rated items, by which samples are lined up


class FmConfig(Frozen):
    rank: int
    burn_in: int
    seed: int


class Sampler:
    """Trains `fm`. The model is the mean of the samples since the burn-in."""

    def __init__(self, data: Dataset, ratings: Ratings, config: FmConfig) -> None:
        self.config, rank = config, config.rank
        self.catalogue, self.response = Catalogue(data.item_features, data.scale), Response.of(data.ratings.values)
        self.user_encoder = Encoder.fit(ratings.user_features, LEAST_USERS)
        self.context_encoder = _context_encoder(data.ratings)
        people = self.user_encoder.matrix(ratings.user_features), self.user_encoder.groups()
        things = self.catalogue.attributes, self.catalogue.encoder.groups()
        self.users = Side(*people, len(data.items), USER_BIAS, rank, (config.seed, 0))
        self.items = Side(*things, ratings.n_users, ITEM_BIAS, rank, (config.seed, 1))
        self.contexts = Contexts(self.context_encoder, ratings.context_table, rank, len(self.users.base))
        self.sweep = 0
        self.move_to(ratings)

    def move_to(self, ratings: Ratings) -> None:
        """The chain goes on from where it is, so it needs less burn-in. The mean starts again."""
        n_items = len(self.items.vectors)
        users, contexts = ratings.users(), ratings.contexts if len(self.context_encoder) else ratings.contexts[:0]
        by_user = Grouped(ratings.offsets, ratings.items, self.response.standardise(ratings.values), contexts)
        offsets, order = ratings.by_item(n_items)
        self.users.move_to(by_user)
        self.items.move_to(
            Grouped(offsets, users[order], by_user.targets[order], contexts[order] if len(contexts) else contexts)
        )
        if len(contexts):
            self.contexts.move_to(users, by_user)
        self.item_shares = (self.items.counts / len(ratings)).astype(np.float32)
        self.anchors = np.argsort(-self.items.counts, kind="stable")[:ANCHORS]
        self.first_kept = self.sweep + (self.config.burn_in // 5 if self.sweep else self.config.burn_in)
        self.kept, self.sums = 0, dict[str, Floats]()

    def step(self) -> None:
        key, occasions = (self.config.seed, 2, self.sweep), (self.contexts.vectors, self.contexts.biases)
        self.users.draw_rows(self.items, occasions, (*key, 0))
        self.items.draw_rows(self.users, occasions, (*key, 1))
        shards.run(lambda task: task[1].draw_prior((*key, task[0])), [(2, self.users), (3, self.items)])
        if len(self.context_encoder):
            self.contexts.draw(self.users, self.items, (*key, 4))
        self.sweep += 1
        if self.sweep > self.first_kept:
            for name, value in self._sample().items():
                self.sums[name] = np.add(value, self.sums.get(name, 0), out=self.sums.get(name))
            self.kept += 1

    def model(self) -> RatingModel:
        mean = {name: total / np.float32(self.kept) for name, total in self.sums.items()} or self._sample()
        attributes, implicit = np.split(mean["features"], [len(self.user_encoder)])
        # A newcomer's prior mean is as unsure as the implicit vectors that make it up.
        unsure = mean["implicit squares"] - self._over_ratings(np.square(implicit))
        around_mean = mean["variance"] + np.maximum(unsure, 0)
        noise = {"noise": mean["noise"].item(), "noise_weight": 2 * NOISE_SHAPE}
        return self.catalogue.model(
            mean["items"],
            np.maximum(mean["item squares"] - np.square(mean["items"]), 0),
            self.items.counts,
            user_side=Embedding(self.user_encoder, attributes.copy(), mean["base"]),
            user_variances=(around_mean, np.maximum((self.users.means @ self._rotation()).var(axis=0) - unsure, 0)),
            context_side=Embedding(self.context_encoder, mean["contexts"], np.zeros_like(mean["base"])),
            implicit=implicit,
            settings=history_settings(self.users.counts, HISTORY_POWER).model_copy(update=noise),
            response=self.response,
        )

    def _sample(self) -> dict[str, Floats]:
        users, rotation = self.users, self._rotation()
        items, features = self.items.vectors @ rotation, users.table @ rotation
        return {
            "items": items,
            "item squares": np.square(items),
            "features": features,
            "implicit squares": self._over_ratings(np.square(features[len(self.user_encoder) :])),
            "base": users.base @ rotation,
            "variance": users.moving / users.precision @ np.square(rotation),
            "noise": np.array([users.noise], np.float32),
            "contexts": self.contexts.table @ rotation,
        }

    def _rotation(self) -> Floats:
        """Turns the factors to face their mean so far (Procrustes). Scores do not change as the chain rotates, but
        without this the mean would shrink and the variances would swell."""
        if not self.kept:
            return principal_axes(self.users.vectors, self.users.counts, self.config.rank)
        rotation, factors = np.eye(len(self.users.base), dtype=np.float32), slice(FACTORS.start, self.users.free[1])
        weighted = self.items.vectors[self.anchors, factors] * self.item_shares[self.anchors, None]
        left, _, right = np.linalg.svd(weighted.T @ self.sums["items"][self.anchors, factors])
        rotation[factors, factors] = left @ right
        return rotation

    def _over_ratings(self, by_item: Floats) -> Floats:
        return np.asarray(self.item_shares @ by_item)


def _context_encoder(ratings: Ratings) -> Encoder:
    """A context counts once for each user who rated in it, which leaves out such things as the id of a visit."""
    size, situated = len(ratings.context_table), ratings.contexts > 0
    pairs = np.unique(ratings.users()[situated].astype(np.int64) * size + ratings.contexts[situated])
    users = np.bincount(pairs % size, minlength=size)
    return Encoder.fit(ratings.context_table, LEAST_USERS, users.tolist(), MOST_CONTEXT_LABELS)
