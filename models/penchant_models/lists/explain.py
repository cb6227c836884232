"""Leave-one-out explanations: which of a user's own ratings and events put an item on their list."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from penchant_models.data import Floats, Indices, Mask
from penchant_models.data.actions import RATING
from penchant_models.kernels.affinity import LANES_OF
from penchant_models.kernels.history import KEEN, Profile
from penchant_models.ranking import Query, Ranker, Scorer, Taste, scoring
from penchant_models.ranking.similarity import directions
from penchant_models.rating.model import RatingModel

REASONS = 3
TRIED = 4  # items that are left out in turn for each listed one: more misses fewer reasons, at one fold-in each
MOST_ROWS = 2_000_000  # that one call folds in again, which bounds its cost for a very long history
FAVOURITES = 30  # of the newest actions, among which a favourite is looked for
FAINT = 0.15  # of the best estimate for an item: a weaker link is no reason, even if the score leans on it
LIKENESS = 0.002  # what a full likeness of vectors or content counts for beside an item-item weight, in the estimate


class Influence(NamedTuple):
    item: int
    rating: float | None  # None if the user has only events on the item
    weight: float  # the drop in score without the user's actions on that item, before any loss to diversity
    action: int  # the row of `Taste.actions` that counts most among them
    content: bool  # whether the link to the listed item is their content, more than their users


def explain(
    ranker: Ranker, model: RatingModel | None, taste: Taste, items: Indices, query: Query
) -> list[list[Influence]]:
    """For each of the distinct items, the user's own items that it owes most to, best first.

    An estimate picks a few for each. Each is then left out, and the user is folded in and scored afresh.
    """
    reasons: list[list[Influence]] = [[] for _ in items]
    if query.order not in ("score", "rating") or not len(items):
        return reasons
    scorer, ratings, events = Scorer(ranker, model, taste, query), taste.ratings, taste.events
    if query.order == "rating" and model:
        sources, estimates = _through_ratings(model, scorer, items)
        by_content = (sources[:, None] >= ranker.trained) | (items >= ranker.trained)
    else:
        sources, estimates, by_content = _through_sources(scorer, ranker.profile(taste.actions), items)
    dismissed = np.setdiff1d(ratings.items, taste.actions.items)
    least = FAINT * estimates.max(axis=0, initial=0)
    tried = np.argsort(-estimates, axis=0, kind="stable")[:TRIED]
    scores, boosts = scorer.scores(items), np.ones(len(items)) if query.boost is None else query.boost[items]
    for source in list(dict.fromkeys(tried.ravel().tolist()))[
        : max(MOST_ROWS // (len(ratings) + len(events) + 1), TRIED)
    ]:
        item = int(sources[source])
        without = scoring.taste(
            ranker, model, ratings.where(ratings.items != item), events.where(events.items != item), dismissed
        )
        places = np.flatnonzero((tried == source).any(axis=0) & (estimates[source] > least))
        drops = scores[places] - Scorer(ranker, model, without, query).scores(items[places])
        row = _weightiest(ranker, taste, item)
        rating = float(taste.actions.values[row]) if taste.actions.types[row] == RATING else None
        for place, drop in zip(places, drops, strict=True):
            if drop > 1e-4 * scores[place]:
                reasons[place].append(
                    Influence(item, rating, float(drop * boosts[place]), row, bool(by_content[source, place]))
                )
    return [sorted(found, key=lambda reason: -reason.weight)[:REASONS] for found in reasons]


def _weightiest(ranker: Ranker, taste: Taste, item: int) -> int:
    """Of the user's actions on the item: the rating, or else the newest event of the goal or of the worthiest type."""
    rows = np.flatnonzero(taste.actions.items == item)
    kinds = taste.actions.types[rows]
    return int(rows[np.lexsort((ranker.types.worth[kinds], ranker.types.is_goal[kinds], kinds == RATING))[-1]])


def _through_sources(scorer: Scorer, profile: Profile, items: Indices) -> tuple[Indices, Floats, Mask]:
    """The items that the user showed interest in, how well each would explain each of `items`, and if by content.

    Recency counts for less than in the score, since a close link convinces more. A poor rating explains nothing.
    """
    ranker, actions = scorer.ranker, scorer.taste.actions
    poor = actions.items[(actions.types == RATING) & (actions.values < ranker.types.levels.accepted)]
    kept = ~np.isin(profile.items, poor)
    sources, views = profile.items[kept], np.sqrt(profile.views[kept] * profile.views[kept, KEEN, None])
    views *= ranker.item_item.mix
    weights, trained = views.sum(axis=1, keepdims=True), items < ranker.trained
    likeness = directions(ranker, scorer.model, sources) @ directions(ranker, scorer.model, items).T
    likeness *= (sources[:, None] < ranker.trained) & trained
    by_users = (LIKENESS * likeness.clip(0) ** 2 + (sources[:, None] == items)) * weights
    by_users[:, trained] += ranker.item_item.neighbours(sources, views @ LANES_OF.T)[:, items[trained]].toarray()
    by_content = LIKENESS * np.column_stack([ranker.content.cosines(item, sources) for item in items]) ** 2 * weights
    return sources, by_users + by_content, by_content > by_users


def _through_ratings(model: RatingModel, scorer: Scorer, items: Indices) -> tuple[Indices, Floats]:
    """A rating with the residual e moves the user's vector by about Σ y e / noise, where Σ is its covariance."""
    rated = scorer.taste.actions.ratings()
    sources, values = rated.items[rated.items >= 0], rated.values[rated.items >= 0]
    covariance, noise = model.covariance(scorer.taste.ratings)
    residuals = model.response.score_for(values) - model.scores(scorer.user, sources)
    return sources, np.asarray((model.rows(sources) * residuals[:, None] / noise) @ covariance @ model.rows(items).T)


def favourites(ranker: Ranker, taste: Taste) -> Iterator[Influence]:
    """For "because you liked": the user's recent top ratings and goal events, the newest first, and then the rest."""
    actions, types = taste.actions, ranker.types
    rows = np.flatnonzero(types.positive(actions) & (actions.items >= 0))[::-1][:FAVOURITES]
    kinds, values = actions.types[rows], actions.values[rows]
    is_best = np.where(kinds == RATING, values == values.max(initial=-np.inf), types.is_goal[kinds])
    strengths, given = is_best + np.where(kinds == RATING, 1, types.worth[kinds] / types.worth.max()), set[int]()
    for row in rows[np.argsort(-strengths, kind="stable")].tolist():
        item, rating = int(actions.items[row]), float(actions.values[row]) if actions.types[row] == RATING else None
        if item not in given and not (taste.ratings.values[taste.ratings.items == item] < types.liked).any():
            given.add(item)
            yield Influence(item, rating, 0.0, row, False)
