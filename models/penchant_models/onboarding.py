"""What to ask a user to rate next."""

from penchant_models import lists
from penchant_models.fitted import RatingModel
from penchant_models.lists import Query, Ranked, Taste
from penchant_models.ranker import Ranker


def questions(ranker: Ranker, model: RatingModel, taste: Taste, query: Query) -> Ranked:
    items = lists.eligible(model, query, [taste.ratings.items])
    ratings, _ = model.rate(model.line(taste.posterior.vectors[0]), items)
    return lists.page(items, ranker.affinity(taste.ratings)[items], ratings, taste.source, query)
