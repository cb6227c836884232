"""Turns the held-out ratings into lessons, and learns the ranker's mix from them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from penchant_models import list_metrics
from penchant_models.config import Effort
from penchant_models.data import Indices, Ratings
from penchant_models.fitted import RatingModel
from penchant_models.kernels.history import weigh
from penchant_models.ranker import Ranker
from penchant_models.ranking.history import columns
from penchant_models.ranking.likelihood import Lesson, learn
from penchant_models.ranking.query import Sieve
from penchant_models.spread import Spread

LESSONS = {"quick": 600, "normal": 2400, "thorough": 6000}
FEWEST_LESSONS = 20
USERS_PER_LESSON = 3  # at most; on sparse data most shortlists hold nothing that was liked, and teach nothing
SHORTLIST = 110
SHORT_HISTORY = 20


def tune(ranker: Ranker, model: RatingModel, train: Spread, held: Spread, effort: Effort) -> Ranker:
    """`ranker` and `model` were fitted on `train`, which has the same users as `held`."""
    most = LESSONS[effort]
    lessons = list(islice(_lessons(ranker, model, train, held, USERS_PER_LESSON * most), most))
    return ranker.mixed(learn(lessons)) if len(lessons) >= FEWEST_LESSONS else ranker


def _lessons(ranker: Ranker, model: RatingModel, train: Spread, held: Spread, users: int) -> Iterator[Lesson]:
    """A long history is used again, cut to its newest few, so that the mix suits newcomers where the data has none."""
    random = np.random.default_rng(0)
    for ratings, wanted in list_metrics.trials(train, held, model.liked, users):
        histories = [ratings]
        if len(ratings) >= SHORT_HISTORY:
            ages = np.lexsort((random.random(len(ratings)), -ratings.times)).argsort()
            histories.append(ratings.where(ages < random.integers(SHORT_HISTORY)))
        for history in histories:
            if lesson := _lesson(ranker, model, history, Sieve(ranker.size, ratings.items), wanted):
                yield lesson


def _lesson(ranker: Ranker, model: RatingModel, ratings: Ratings, sieve: Sieve, wanted: Indices) -> Lesson | None:
    profile = ranker.profile(ratings)
    items = ranker.strongest(profile, sieve, SHORTLIST).items
    hits = (items[:, None] == wanted).any(axis=1)
    if not hits.any():
        return None
    sources, views = weigh(*columns(ratings), ranker.levels.parts)
    likes = model.link.likes(model.scores(model.line(model.fold_in(ratings).vectors[0]), items))
    matches = ranker.match(profile, items) if ranker.content else np.zeros_like(likes)
    return Lesson(
        length=len(sources),
        linked=(views.T @ ranker.links.between(sources, items)).reshape(-1, len(items)),
        popularity=ranker.prior.popularity[items],
        factors=np.vstack((ranker.traits[items].T, np.log(likes), matches)),
        wanted=hits / list_metrics.DISCOUNTS[: len(wanted)].sum(),
    )
