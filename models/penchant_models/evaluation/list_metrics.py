"""How well top-10 lists find the held-out items that their users liked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from penchant_models.config import Effort
from penchant_models.data import Floats, Indices, Ratings
from penchant_models.lists import pipeline
from penchant_models.parallel import PartitionedRatings
from penchant_models.ranking import Query, Ranker, scoring
from penchant_models.rating.model import RatingModel

Users = Ratings | PartitionedRatings

LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)
USERS = {"quick": 300, "normal": 1000, "thorough": 4000}  # who are judged: more is steadier, and slower
USERS_AT_ONCE = 500  # fetched from the executors together: more takes fewer calls, and more memory


class ListMetrics(NamedTuple):
    ndcg: float
    recall: float
    catalogue_coverage: float
    gains: Floats  # each judged user's NDCG. The same `held`, threshold and effort judge the same users, in one order.


def trials(train: Users, held: Users, liked: float, most: int) -> Iterator[tuple[Ratings, Indices]]:
    """The history and the liked held-out items of at most `most` users, drawn at random from those who have any."""
    wanted = held.at_least(liked)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(wanted.offsets)))[:most]
    for start in range(0, len(drawn), USERS_AT_ONCE):
        users, places = np.unique(drawn[start : start + USERS_AT_ONCE], return_inverse=True)
        histories, hits = train.take(users), wanted.take(users)
        for at in places:
            yield histories.of_users(at, at + 1), np.unique(hits.of_users(at, at + 1).items)


def measure(ranker: Ranker, model: RatingModel, train: Users, held: Users, effort: Effort) -> ListMetrics | None:
    """NDCG and recall of top-10 lists, and the share of the catalogue that they show. None if no rating is liked."""
    gains, recalls, shown = [], [], set()
    query = Query(n=LENGTH)
    for history, wanted in trials(train, held, model.liked, USERS[effort]):
        listed = pipeline.top(ranker, model, [scoring.taste(ranker, model, history)], query).items.tolist()
        relevant = set(wanted.tolist())
        hits = [place for place, item in enumerate(listed) if item in relevant]
        gains.append(DISCOUNTS[hits].sum() / DISCOUNTS[: len(wanted)].sum())
        recalls.append(len(hits) / len(wanted))
        shown.update(listed)
    if not gains:
        return None
    coverage = len(shown) / len(model.vectors)
    return ListMetrics(float(np.mean(gains)), float(np.mean(recalls)), coverage, np.array(gains, np.float32))
