"""A trained version: its rating models, its ranker and its report, behind one immutable object."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Features, IdMap, Indices, Ratings, Scale
from penchant_models.errors import ModelError
from penchant_models.lists import Query, onboarding, pipeline, similar
from penchant_models.lists.explain import Influence, explain
from penchant_models.ranking import Ranked, Ranker, Taste, scoring
from penchant_models.rating.biases import from_means
from penchant_models.rating.model import SOURCES, RatingModel
from penchant_models.rating.prediction import Pairs, Predictions, forecast, predictions
from penchant_models.report import Report


class Prediction(NamedTuple):
    item: str
    rating: float
    low: float
    high: float
    source: str


class Recommendation(NamedTuple):
    item: str
    score: float
    rating: float
    source: str


@dataclass(frozen=True, repr=False)
class Recommender:
    """It knows items but no users: a user is whatever ratings and features are passed in."""

    items: IdMap  # the trained ones, then the added ones
    models: Mapping[str, RatingModel]
    algorithm: str  # the one that answers
    ranker: Ranker
    report: Report

    @classmethod
    def from_counts(cls, items: IdMap, counts: ArrayLike, means: ArrayLike, scale: Scale) -> Self:
        """What serves before the first training run: popular, well-rated items, by their counts and mean ratings."""
        models = {"baseline": from_means(counts, means, scale)}
        return cls(items, models, "baseline", Ranker.from_counts(counts), Report(algorithm="baseline"))

    def __repr__(self) -> str:
        return f"<Recommender: {self.algorithm}, {len(self.items)} items>"

    @property
    def model(self) -> RatingModel:
        return self.models[self.algorithm]

    @property
    def algorithms(self) -> tuple[str, ...]:
        return tuple(self.models)

    @property
    def scale(self) -> Scale:
        return self.model.scale

    @property
    def trained(self) -> int:
        return len(self.model.vectors)

    def using(self, algorithm: str) -> Self:
        """The same version, answering with another of its models."""
        if algorithm not in self.models:
            raise ModelError(f"this version has no {algorithm} model, only {', '.join(self.models)}")
        return replace(self, algorithm=algorithm)

    def with_items(self, features: Mapping[str, Features], *, reusing_ids: bool = False) -> Self:
        """The trained items, and then exactly these others, which are known by their features alone.

        With `reusing_ids`, a new item may take over the id of a trained one.
        """
        items = self.items.with_added(features, reusing_ids)
        rows = list(features.values())
        models = {name: model.with_items(rows) for name, model in self.models.items()}
        return replace(self, items=items, models=models, ranker=self.ranker.with_items(rows))

    def predict(
        self,
        ratings: Mapping[str, float],
        items: Sequence[str],
        *,
        features: Features | None = None,
        context: Features | None = None,
    ) -> list[Prediction]:
        """How a user with these ratings, by item id, would rate `items`."""
        users, contexts = np.zeros(len(items), np.int32), [context or {}] * len(items)
        *numbers, sources = self.predict_at(self.history(ratings, features), users, self.items.find(items), contexts)
        rows = zip(items, *(column.tolist() for column in numbers), (SOURCES[code] for code in sources), strict=True)
        return [Prediction(*row) for row in rows]

    def recommend(
        self,
        ratings: Mapping[str, float],
        n: int = 10,
        *,
        features: Features | None = None,
        context: Features | None = None,
        exclude: Iterable[str] = (),
    ) -> list[Recommendation]:
        """The best `n` unrated items for a user with these ratings, by item id."""
        excluded = self.items.find(exclude)
        query = Query(n=n, exclude=excluded[excluded >= 0], context=context or {})
        best = self.top([self.taste(self.history(ratings, features))], query)
        rows = zip(self.items.at(best.items), best.scores.tolist(), best.ratings.tolist(), best.sources, strict=True)
        return [Recommendation(item, score, rating, SOURCES[code]) for item, score, rating, code in rows]

    def predict_at(
        self,
        ratings: Ratings,
        users: Indices,
        items: Indices,
        contexts: Sequence[Features] | None = None,
        *,
        echo: bool = True,
    ) -> Predictions:
        """By position: `users` in `ratings`, and `items` in `self.items`, with -1 for an unknown one.

        Without `echo`, a user's own rating of the item counts only as one rating among their others.
        """
        return predictions(self.model, forecast(self.model, ratings, Pairs.of(users, items, contexts), echo=echo))

    def taste(self, ratings: Ratings) -> Taste:
        """One user's fold-in, which can be cached for as long as their ratings and this object stay the same."""
        return scoring.taste(self.ranker, self.model, ratings)

    def top(self, tastes: Sequence[Taste], query: Query) -> Ranked:
        return pipeline.top(self.ranker, self.model, tastes, query)

    def top_for_each(self, ratings: Ratings, query: Query) -> list[Ranked]:
        return pipeline.top_for_each(self.ranker, self.model, ratings, query)

    def explain(self, taste: Taste, items: Indices, query: Query) -> list[list[Influence]]:
        return explain(self.ranker, self.model, taste, items, query)

    def similar_to(self, item: int, query: Query) -> Ranked:
        return similar.similar_to(self.ranker, self.model, item, query)

    def questions(self, taste: Taste, query: Query) -> Ranked:
        return onboarding.questions(self.ranker, self.model, taste, query)

    def history(self, ratings: Mapping[str, float], features: Features | None = None) -> Ratings:
        """One user's ratings by item id, in the form that `taste` and `predict_at` take."""
        values = np.array(list(ratings.values()), np.float32)
        if not np.isfinite(values).all():
            raise ValueError("ratings must be finite numbers")
        return Ratings.of_user(self.items.find(ratings), values, features)


def warm_up_serving() -> None:
    """Compiles the kernels that answer requests, or loads them from Numba's cache, by using each on a toy problem."""
    toy = Recommender.from_counts(IdMap(map(str, range(24))), range(24, 0, -1), [1, 2, 3, 4] * 6, Scale(0, 4))
    toy.predict({"0": 3}, ["1"])
    taste = toy.taste(toy.history({"0": 3}))
    for query in (Query(n=2), Query(n=2, order="rating"), Query(n=2, diversity=0.5)):
        toy.explain(taste, toy.top([taste], query).items, query)
    toy.top_for_each(taste.ratings, Query(n=1))  # its kernel runs only if there are more items than a first shortlist
    toy.similar_to(0, Query(n=2))
    toy.questions(taste, Query(n=2))
