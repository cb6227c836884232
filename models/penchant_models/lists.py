"""The pipeline behind every list: taste, scores, filter, order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Features, Floats, Indices, Mask, Ratings
from penchant_models.fitted import Posterior, RatingModel
from penchant_models.ranker import Ranker


@dataclass(frozen=True)
class Taste:
    ratings: Ratings
    posterior: Posterior

    @property
    def source(self) -> int:
        return int(self.posterior.sources[0])

    @property
    def nbytes(self) -> int:
        return 1000 + 20 * len(self.ratings)


@dataclass(frozen=True)
class Query:
    n: int = 10
    offset: int = 0
    allowed: Mask | None = None
    exclude: Indices = field(default_factory=lambda: np.empty(0, np.int32))
    candidates: Indices | None = None
    include_rated: bool = False
    boost: Floats | None = None
    min_rating: float | None = None
    order: Literal["score", "rating"] = "score"
    diversity: float = 0.0
    context: Features = field(default_factory=dict)
    group: Literal["average", "least_misery"] = "average"


class Ranked(NamedTuple):
    items: Indices
    scores: Floats
    ratings: Floats
    sources: NDArray[np.int8]


def taste(ranker: Ranker, model: RatingModel, ratings: Ratings) -> Taste:
    return Taste(ratings, model.fold_in(ratings))


def eligible(model: RatingModel, query: Query, skip: Sequence[Indices]) -> Indices:
    total = len(model.vectors) + len(model.added) - 1
    keep = np.full(total + 1, query.candidates is None)
    if query.candidates is not None:
        keep[query.candidates] = True
    for items in (query.exclude, *skip):
        keep[items] = False
    return np.flatnonzero(keep[:-1] if query.allowed is None else keep[:-1] & query.allowed).astype(np.int32)


def page(items: Indices, scores: Floats, ratings: Floats, source: int, query: Query) -> Ranked:
    best = np.argsort(-scores, kind="stable")[query.offset : query.offset + query.n]
    return Ranked(items[best], scores[best], ratings[best], np.full(len(best), source, np.int8))


def top(ranker: Ranker, model: RatingModel, tastes: Sequence[Taste], query: Query) -> Ranked:
    items = eligible(model, query, [] if query.include_rated else [one.ratings.items for one in tastes])
    scores, ratings = [], []
    for one in tastes:
        rating, likes = model.rate(model.line(one.posterior.vectors[0], query.context), items)
        scores.append(rating if query.order == "rating" else ranker.affinity(one.ratings)[items] * likes)
        ratings.append(rating)
    combine = np.mean if query.group == "average" else np.min
    score, rating = combine(scores, axis=0), combine(ratings, axis=0)
    if query.boost is not None:
        score = score * query.boost[items]
    keep = rating >= (-np.inf if query.min_rating is None else query.min_rating)
    return page(items[keep], score[keep], rating[keep], min(one.source for one in tastes), query)
