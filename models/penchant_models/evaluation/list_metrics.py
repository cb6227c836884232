"""How well top-10 lists find the items that their users went on to pick, and the plain lists to compare with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penchant_models.data import Actions, Floats, Indices
from penchant_models.data.actions import RATING
from penchant_models.evaluation.replay import Question
from penchant_models.kernels.history import OWN_RECENT
from penchant_models.lists import pipeline
from penchant_models.ranking import Query, Ranker, Taste, scoring
from penchant_models.rating.model import RatingModel
from penchant_models.report import LIST_BASELINES
from penchant_models.retrieval.trends import Trends

LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)

Lister = Callable[[Actions], Indices]  # from a history to a list


class ListMetrics(NamedTuple):
    ndcg: float
    recall: float
    catalogue_coverage: float
    gains: Floats  # each question's NDCG


def taste_of(ranker: Ranker, model: RatingModel | None, history: Actions) -> Taste:
    events = history.where(history.types != RATING) if history.types.any() else None
    return scoring.taste(ranker, model, history.ratings(), events)


def lister(ranker: Ranker, model: RatingModel | None, query: Query) -> Lister:
    return lambda history: pipeline.top(ranker, model, [taste_of(ranker, model, history)], query).items


def popular(ranker: Ranker, query: Query) -> Lister:
    """With no counts to go by, a trending list is by popularity."""
    return lister(ranker, None, replace(query, order="trending", trends=Trends.none(0)))


def baselines(ranker: Ranker, query: Query) -> dict[str, Lister]:
    """The most picked items; those of the last day; and the user's own, by recent events, followed by those."""
    trending = lister(ranker, None, replace(query, order="trending"))

    def own_history(history: Actions) -> Indices:
        profile = ranker.profile(history.where(history.types != RATING))
        own = profile.items[np.argsort(-profile.own[:, OWN_RECENT], kind="stable")[: LENGTH * query.repeats]]
        return np.array(list(dict.fromkeys([*own, *trending(history)]))[:LENGTH], np.int32)

    return dict(zip(LIST_BASELINES, (popular(ranker, query), trending, own_history), strict=True))


def measure(listers: Mapping[str, Lister], questions: Iterable[Question], items: int) -> dict[str, ListMetrics]:
    """NDCG and recall of each lister's top 10, and the share of the items that it shows. Empty without questions."""
    gains, recalls = {name: list[float]() for name in listers}, {name: list[float]() for name in listers}
    shown = {name: set[int]() for name in listers}
    for question in questions:
        wanted = set(question.wanted.tolist())
        for name, make in listers.items():
            listed = make(question.history).tolist()
            hits = [place for place, item in enumerate(listed) if item in wanted]
            gains[name].append(DISCOUNTS[hits].sum() / DISCOUNTS[: len(wanted)].sum() if hits else 0)
            recalls[name].append(len(hits) / len(wanted))
            shown[name].update(listed)
    return {
        name: ListMetrics(
            float(np.mean(own)), float(np.mean(recalls[name])), len(shown[name]) / items, np.array(own, np.float32)
        )
        for name, own in gains.items()
        if own
    }
