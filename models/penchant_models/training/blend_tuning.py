"""Turns the held-out ratings into training examples, and learns the ranker's blend weights from them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from penchant_models.config import Effort
from penchant_models.data import Indices, Ratings
from penchant_models.evaluation import list_metrics
from penchant_models.fitting.ranker.likelihood import Example, learn
from penchant_models.kernels.history import weigh
from penchant_models.parallel import PartitionedRatings
from penchant_models.ranking import ItemFilter, Ranker
from penchant_models.rating.model import RatingModel
from penchant_models.retrieval.history import columns

EXAMPLES = {"quick": 600, "normal": 2400, "thorough": 6000}  # more gives a steadier blend, and takes longer
FEWEST_EXAMPLES = 20  # with fewer, the default blend beats a learned one
USERS_PER_EXAMPLE = 3  # at most; on sparse data most shortlists hold nothing that was liked, and teach nothing
SHORTLIST = 110  # items in an example: more holds more of the liked ones, and costs time in proportion
SHORT_HISTORY = 20  # longer histories are also used cut below this length; more shifts the blend from newcomers


def tune(
    ranker: Ranker, model: RatingModel, train: PartitionedRatings, held: PartitionedRatings, effort: Effort
) -> Ranker:
    """`ranker` and `model` were fitted on `train`, which has the same users as `held`."""
    most = EXAMPLES[effort]
    examples = list(islice(_examples(ranker, model, train, held, USERS_PER_EXAMPLE * most), most))
    return ranker.with_blend(learn(examples)) if len(examples) >= FEWEST_EXAMPLES else ranker


def _examples(
    ranker: Ranker, model: RatingModel, train: PartitionedRatings, held: PartitionedRatings, users: int
) -> Iterator[Example]:
    """A long history is used again, cut to its newest few, so that the blend suits newcomers in any data."""
    random = np.random.default_rng(0)
    for ratings, wanted in list_metrics.trials(train, held, model.liked, users):
        histories = [ratings]
        if len(ratings) >= SHORT_HISTORY:
            ages = np.lexsort((random.random(len(ratings)), -ratings.times)).argsort()
            histories.append(ratings.where(ages < random.integers(SHORT_HISTORY)))
        for history in histories:
            if example := _example(ranker, model, history, ItemFilter(ranker.size, ratings.items), wanted):
                yield example


def _example(
    ranker: Ranker, model: RatingModel, ratings: Ratings, item_filter: ItemFilter, wanted: Indices
) -> Example | None:
    profile = ranker.profile(ratings)
    items = ranker.top_affinities(profile, item_filter, SHORTLIST).items
    hits = (items[:, None] == wanted).any(axis=1)
    if not hits.any():
        return None
    sources, views = weigh(*columns(ratings), ranker.levels)
    likes = model.link.likes(model.scores(model.in_context(model.fold_in(ratings).vectors[0]), items))
    matches = ranker.match(profile, items) if ranker.content else np.zeros_like(likes)
    return Example(
        length=len(sources),
        signals=(views.T @ ranker.item_item.between(sources, items)).reshape(-1, len(items)),
        popularity=ranker.prior.popularity[items],
        factors=np.vstack((ranker.traits[items].T, np.log(likes), matches)),
        wanted=hits / list_metrics.DISCOUNTS[: len(wanted)].sum(),
    )
