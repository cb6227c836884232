"""The factorization machine (Rendle 2010), fitted by Gibbs sampling as in libFM (Rendle 2012).

    f = w₀ + Σ wᵢxᵢ + Σ_{i<j} (vᵢ·vⱼ) xᵢxⱼ

The features are the user, the item, their attributes, the items that the user rated, the users who rated the item, and
the context. All of a user's features sum into one bias and one vector, and so do an item's: the sampler draws those
sums, with the features other than the id as their prior mean. Pairs within one side are absorbed by its bias.
"""

import numpy as np

from penchant_models.config import Frozen
from penchant_models.data import Floats, Longs, Ratings
from penchant_models.data.features import Encoder
from penchant_models.fitting.base import history_settings, principal_axes
from penchant_models.fitting.fm.audience import Audience
from penchant_models.fitting.fm.contexts import Contexts
from penchant_models.fitting.fm.side import HISTORY_POWER, NOISE_SHAPE, Side
from penchant_models.parallel import PartitionedCsr, PartitionedDataset, PartitionedRatings
from penchant_models.parallel.executor import concurrently
from penchant_models.rating.cold_start import ModelBuilder
from penchant_models.rating.model import FACTORS, ITEM_BIAS, USER_BIAS, Embedding, RatingModel

LEAST_USERS = 5  # that must share a feature for it to be used, so that an artifact describes no one person
MOST_CONTEXT_LABELS = 200  # each is a step of its own in a sweep, so more slows training
ANCHORS = 3000  # the most rated items and busiest users, on which samples are aligned: more is steadier, and slower
USER_WEIGHT = 4.0  # of the users in that, against 1 for the items: more suits noisy ratings, less suits clear ones


class FmConfig(Frozen):
    rank: int
    burn_in: int
    seed: int


class GibbsSampler:
    """Trains `fm`. The model is the mean of the samples since the burn-in."""

    def __init__(self, data: PartitionedDataset, ratings: PartitionedRatings, config: FmConfig) -> None:
        self.config, rank = config, config.rank
        self.builder, self.response = ModelBuilder(data.item_features, data.scale), data.response
        self.user_encoder = Encoder.fit(ratings.user_features, LEAST_USERS)
        self.context_encoder = _context_encoder(data.ratings)
        people = self.user_encoder.matrix(ratings.user_features), self.user_encoder.groups()
        things = self.builder.attributes, self.builder.encoder.groups()
        self.users = Side(*people, len(data.items), USER_BIAS, rank, (config.seed, 0))
        self.items = Side(*things, ratings.n_users, ITEM_BIAS, rank, (config.seed, 1))
        self.contexts = Contexts(self.context_encoder, ratings.context_table, rank, len(self.users.base))
        self.audience, self.sweep = Audience(ratings, config.seed), 0
        self._learn_from(ratings)

    def move_to(self, ratings: PartitionedRatings) -> None:
        """The chain goes on from where it is, so it needs less burn-in. The mean starts again."""
        self.users.fetch_state()
        self.items.fetch_state()
        self._learn_from(ratings)

    def _learn_from(self, ratings: PartitionedRatings) -> None:
        has_contexts = len(self.context_encoder) > 0
        users, items = PartitionedCsr.by_user_and_item(ratings, self.response, has_contexts)
        self.users.move_to(users, items)
        self.items.move_to(items, users, self.audience.features(ratings))
        if has_contexts:
            self.contexts.move_to(self.users)
        self.item_shares = (self.items.counts / len(ratings)).astype(np.float32)
        self.anchors = {"users": _anchors(self.users.counts), "items": _anchors(self.items.counts)}
        self.first_kept = self.sweep + (self.config.burn_in // 5 if self.sweep else self.config.burn_in)
        self.kept, self.sums = 0, dict[str, Floats]()

    def step(self) -> None:
        key, context_rows = (self.config.seed, 2, self.sweep), self.contexts.context_rows
        self.users.draw_rows(self.items, context_rows, (*key, 0))
        self.items.draw_rows(self.users, context_rows, (*key, 1))
        concurrently(lambda task: task[1].draw_prior((*key, task[0])), [(2, self.users), (3, self.items)])
        if len(self.context_encoder):
            self.contexts.draw(self.items, (*key, 4))
        self.sweep += 1
        if self.sweep > self.first_kept:
            for name, value in self._sample().items():
                self.sums[name] = np.add(value, self.sums.get(name, 0), out=self.sums.get(name))
            self.kept += 1

    def model(self) -> RatingModel:
        mean = {name: total / np.float32(self.kept) for name, total in self.sums.items()} or self._sample()
        means = self.users.means() @ self._rotation(self._centred_anchors()[0], self.items.vectors())
        # A newcomer's prior mean is as unsure as the implicit vectors that make it up.
        unsure = mean["implicit squares"] - self._over_ratings(np.square(mean["implicit"]))
        around_mean = mean["variance"] + np.maximum(unsure, 0)
        # What all the implicit vectors share would add up with the length of a history, and give a newcomer the taste
        # of those who never rate much. Every user gets the usual amount of it instead.
        shared, counts = self._over_ratings(mean["implicit"]), self.users.counts
        shared[: FACTORS.start] = 0
        usual = float(np.average(counts ** (1 - HISTORY_POWER), weights=counts))
        noise = {"noise": mean["noise"].item(), "noise_weight": 2 * NOISE_SHAPE}
        return self.builder.model(
            mean["items"],
            np.maximum(mean["item squares"] - np.square(mean["items"]), 0),
            self.items.counts,
            user_side=Embedding(self.user_encoder, mean["attributes"], mean["base"] + usual * shared),
            user_variances=(around_mean, np.maximum(means.var(axis=0) - unsure, 0)),
            context_side=Embedding(self.context_encoder, mean["contexts"], np.zeros_like(mean["base"])),
            implicit=mean["implicit"] - shared,
            settings=history_settings(self.users.counts, HISTORY_POWER).model_copy(update=noise),
            response=self.response,
        )

    def _sample(self) -> dict[str, Floats]:
        users, items = self.users, self.items.vectors()
        anchors, shift = self._centred_anchors()
        rotation = self._rotation(anchors, items)
        for_users, for_items = rotation - shift @ rotation, rotation + shift.T @ rotation
        contexts = self.contexts.table @ rotation
        contexts[:, USER_BIAS] += self.contexts.table @ shift[ITEM_BIAS]
        items, implicit = items @ for_items, users.implicit.table() @ for_users
        return {
            "users": anchors @ rotation,
            "items": items,
            "item squares": np.square(items),
            "attributes": users.table @ for_users,
            "implicit": implicit,
            "implicit squares": self._over_ratings(np.square(implicit)),
            "base": users.base @ for_users,
            "variance": users.moving / users.precision @ np.square(rotation),
            "noise": np.array([users.noise], np.float32),
            "contexts": contexts,
        }

    def _centred_anchors(self) -> tuple[Floats, Floats]:
        """The anchor users, moved so that their factors have a mean of zero, and the matrix S for that: x − xS.

        Adding one vector to every user's factors changes no score if the items' biases make up for it, as y + ySᵀ do.
        Left in the samples, that freedom would count as doubt about those biases.
        """
        rows, shares = self.anchors["users"]
        users, shift = self.users.take(rows), np.zeros((len(self.users.base),) * 2, np.float32)
        shift[ITEM_BIAS, FACTORS] = shares @ users[:, FACTORS]
        return users - users @ shift, shift

    def _rotation(self, users: Floats, items: Floats) -> Floats:
        """Factors are defined only up to a rotation, so each sample is aligned with the running mean (Procrustes)
        before it is averaged. Otherwise the mean would shrink and the variances would swell. Both sides are matched,
        because a weak factor is hard to recognise in the items alone."""
        if not self.kept:
            return principal_axes(self.users.vectors(), self.users.counts, self.config.rank)
        rotation, factors = np.eye(len(self.users.base), dtype=np.float32), slice(FACTORS.start, self.users.free[1])
        (_, user_shares), (rows, item_shares) = self.anchors["users"], self.anchors["items"]
        overlap = USER_WEIGHT * (users.T * user_shares) @ self.sums["users"]
        overlap += (items[rows].T * item_shares) @ self.sums["items"][rows]
        left, _, right = np.linalg.svd(overlap[factors, factors])
        rotation[factors, factors] = left @ right
        return rotation

    def _over_ratings(self, by_item: Floats) -> Floats:
        return np.asarray(self.item_shares @ by_item)


def _anchors(counts: Longs) -> tuple[Longs, Floats]:
    """The rows with the most ratings, and their shares of those."""
    rows = np.sort(np.argsort(-counts, kind="stable")[:ANCHORS])
    return rows, (counts[rows] / counts[rows].sum()).astype(np.float32)


def _context_encoder(ratings: PartitionedRatings) -> Encoder:
    """A context counts once for each user who rated in it, which leaves out such things as the id of a visit."""
    users = np.sum(ratings.parts.compute(_users_in_contexts), axis=0)
    return Encoder.fit(ratings.context_table, LEAST_USERS, users.tolist(), MOST_CONTEXT_LABELS)


def _users_in_contexts(ratings: Ratings) -> Longs:
    size, has_contexts = len(ratings.context_table), ratings.contexts > 0
    pairs = np.unique(ratings.users()[has_contexts].astype(np.int64) * size + ratings.contexts[has_contexts])
    return np.bincount(pairs % size, minlength=size)
