"""A trained version: its rating models, its ranker and its report, behind one immutable object."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from penchant_models.data import Actions, Description, Features, IdMap, Indices, Longs, Ratings, Scale
from penchant_models.errors import ModelError
from penchant_models.kernels.history import Levels
from penchant_models.lists import Query, batch, onboarding, pipeline
from penchant_models.lists.explain import Influence, explain
from penchant_models.parallel import shards
from penchant_models.ranking import Ranked, Ranker, Taste, scoring
from penchant_models.ranking.query import Like
from penchant_models.rating.biases import from_means
from penchant_models.rating.model import SOURCES, RatingModel
from penchant_models.rating.prediction import Pairs, Predictions, forecast, predictions
from penchant_models.report import RANKER, Report
from penchant_models.retrieval.documents import Documents, documents
from penchant_models.retrieval.history import ActionTypes

ITEMS_AT_ONCE = 2000  # whose features are encoded together, which bounds the memory
WORTH_SHARDING = 20_000  # actions; with fewer, threads cost more than they save


class Prediction(NamedTuple):
    item: str
    rating: float
    low: float
    high: float
    source: str


class Recommendation(NamedTuple):
    item: str
    score: float
    rating: float | None  # None without a rating model
    source: str


@dataclass(frozen=True, repr=False)
class Recommender:
    """It knows items but no users: a user is whatever ratings, events and features are passed in."""

    items: IdMap  # the trained ones, then the added ones
    models: Mapping[str, RatingModel]  # none if there were no ratings to train on
    algorithm: str  # the one that answers
    ranker: Ranker
    report: Report

    @classmethod
    def from_counts(
        cls, items: IdMap, ratings: ArrayLike, means: ArrayLike, scale: Scale, events: ArrayLike = 0
    ) -> Self:
        """What serves before the first training run: popular, well-rated items, by their counts and mean ratings."""
        models = {"baseline": from_means(ratings, means, scale)} if np.any(ratings) or not np.any(events) else {}
        algorithm = next(iter(models), RANKER)
        ranker = Ranker.from_counts(np.add(ratings, events), ActionTypes.of_ratings(Levels(), sum(scale) / 2))
        return cls(items, models, algorithm, ranker, Report(algorithm=algorithm))

    def __repr__(self) -> str:
        return f"<Recommender: {self.algorithm}, {len(self.items)} items>"

    @property
    def rating_model(self) -> RatingModel | None:
        return self.models.get(self.algorithm)

    @property
    def model(self) -> RatingModel:
        if not self.models:
            raise ModelError("this version has no rating model, because it was trained on events alone")
        return self.models[self.algorithm]

    @property
    def algorithms(self) -> tuple[str, ...]:
        return tuple(self.models)

    @property
    def scale(self) -> Scale:
        return self.model.scale

    @property
    def trained(self) -> int:
        return self.ranker.trained

    def using(self, algorithm: str) -> Self:
        """The same version, answering with another of its models."""
        if algorithm not in self.models:
            raise ModelError(f"this version has no {algorithm} model, only {', '.join(self.models) or RANKER}")
        return replace(self, algorithm=algorithm)

    def with_items(
        self, features: Mapping[str, Features], descriptions: Mapping[str, Description] | None = None
    ) -> Self:
        """The trained items, and then exactly those that are named here, which are known by their content alone."""
        ids, described = list({**features, **(descriptions or {})}), descriptions or {}
        if (self.items.without_added().find(ids) >= 0).any():
            raise ValueError("an id that is already there cannot be added")
        rows = [features.get(item, {}) for item in ids]
        content = Documents.of(documents(rows, [described.get(item, Description()) for item in ids]))
        extended = self.with_room(len(ids), content)
        positions = extended.add(
            ids, np.arange(len(ids), dtype=np.int32) + self.trained + 1, np.zeros(len(ids), np.int64)
        )
        extended.ranker.content.put(positions, content)
        extended.put_features(positions, rows)
        return extended

    def with_room(self, items: int, expected: Documents, spare: int = 0) -> Self:
        """A copy to which so many items can be added in place. Queries must leave out the free positions.

        Its content has room for the `expected` documents, and for `spare` more.
        """
        models = {name: model.with_room(items) for name, model in self.models.items()}
        ranker = self.ranker.with_room(items, expected, spare)
        return replace(self, items=self.items.without_added(), models=models, ranker=ranker)

    def add(self, ids: Sequence[str], keys: Indices, created: Longs) -> Indices:
        """Gives new items the next positions. One may take over an earlier id. `Content.add` describes the rest."""
        self.ranker.content.add(keys, created)
        self.items.add(ids)
        return np.arange(len(self.items) - len(ids), len(self.items), dtype=np.int32)

    def put_features(self, items: Indices, features: Sequence[Features]) -> None:
        """Sets what the rating models know of added items. All were fitted to the same features."""
        for start in range(0, len(items) if self.models else 0, ITEMS_AT_ONCE):
            entries = self.model.item_side.encoder.entries(features[start : start + ITEMS_AT_ONCE])
            for model in self.models.values():
                model.put(items[start : start + ITEMS_AT_ONCE], entries)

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
        events: Sequence[tuple[str, str]] = (),
        repeats: bool = False,
    ) -> list[Recommendation]:
        """The best `n` unrated items for a user with these ratings, by item id, and these (item, type) events."""
        excluded = self.items.find(exclude)
        query = Query(n=n, exclude=excluded[excluded >= 0], context=context or {}, repeats=repeats)
        best = self.top([self.taste(self.history(ratings, features), self.events(events))], query)
        predicted = best.ratings.tolist() if self.models else [None] * len(best.items)
        rows = zip(self.items.at(best.items), best.scores.tolist(), predicted, best.sources, strict=True)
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

    def taste(self, ratings: Ratings, events: Actions | None = None, dismissed: Indices | None = None) -> Taste:
        """One user's fold-in, which can be cached for as long as their actions and this object stay the same."""
        return scoring.taste(self.ranker, self.rating_model, ratings, events, dismissed)

    def tastes(self, ratings: Ratings, events: Sequence[scoring.Events] | None = None) -> list[Taste]:
        """What `taste` gives each user of `ratings`."""
        return scoring.tastes(self.ranker, self.rating_model, ratings, events or [scoring.Events()] * ratings.n_users)

    def top(self, tastes: Sequence[Taste], query: Query) -> Ranked:
        return pipeline.top(self.ranker, self.rating_model, tastes, query)

    def tops(self, people: Sequence[batch.Person], query: Query) -> list[Ranked]:
        """What `top` gives each of these tastes, less the items that come with it."""
        return batch.tops(self.ranker, self.rating_model, people, query)

    def top_for_each(self, ratings: Ratings, query: Query) -> list[Ranked]:
        """What `top` gives each user of `ratings`, on every core."""

        def lists_of(span: tuple[int, int]) -> list[Ranked]:
            return self.tops([(taste, ()) for taste in self.tastes(ratings.of_users(*span))], query)

        spans = shards.split(ratings.offsets) if len(ratings) >= WORTH_SHARDING else [(0, ratings.n_users)]
        return [page for block in shards.run(lists_of, spans) for page in block]

    def explain(self, taste: Taste, items: Indices, query: Query) -> list[list[Influence]]:
        return explain(self.ranker, self.rating_model, taste, items, query)

    def similar_to(self, item: int, query: Query) -> Ranked:
        """Ratings in the answer are a typical user's. `Query.like` also takes carts, and works with any taste."""
        return self.top([self.taste(self.history({}))], replace(query, like=Like(np.array([item], np.int32))))

    def questions(self, taste: Taste, query: Query) -> Ranked:
        return onboarding.questions(self.ranker, self.rating_model, taste, query)

    def history(self, ratings: Mapping[str, float], features: Features | None = None) -> Ratings:
        """One user's ratings by item id, in the form that `taste` and `predict_at` take."""
        values = np.array(list(ratings.values()), np.float32)
        if not np.isfinite(values).all():
            raise ValueError("ratings must be finite numbers")
        user = Ratings.of_user(self.items.find(ratings), values, features)
        return replace(user, times=user.times + self.ranker.trends.now)

    def events(self, events: Sequence[tuple[str, str]]) -> Actions:
        """One user's (item, type) events, oldest first and all just now, in the form that `taste` takes."""
        items, types = self.items.find(item for item, _ in events), self.ranker.types.find(kind for _, kind in events)
        return Actions.of_events([0] * len(items), items, types, self.ranker.trends.now + 1 + np.arange(len(items)), 1)


def warm_up_serving() -> None:
    """Compiles the kernels that answer requests, or loads them from Numba's cache, by using each on a toy problem."""
    toy = Recommender.from_counts(IdMap(map(str, range(24))), range(24, 0, -1), [1, 2, 3, 4] * 6, Scale(0, 4))
    toy = toy.with_items({}, {"new": Description("a toy")})
    toy.predict({"0": 3}, ["1"])
    taste = toy.taste(toy.history({"0": 3}))
    for query in (
        Query(n=2),
        Query(n=2, order="rating"),
        Query(n=2, order="trending"),
        Query(diversity=0.5, explore=0.5),
    ):
        toy.explain(taste, toy.top([taste], query).items, query)
    toy.ranker.trends.moved(1).add([0], [1])
    toy.tops([(taste, ())], Query(n=2))
    toy.similar_to(24, Query(n=2))
    toy.questions(taste, Query(n=2))
