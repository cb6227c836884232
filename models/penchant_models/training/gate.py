"""Decides whether a newly trained version may replace the live one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penchant_models.data import Mask, Ratings
from penchant_models.evaluation import list_metrics
from penchant_models.evaluation.splits import Holdout, mean_and_error
from penchant_models.parallel import Handles, PartitionedDataset
from penchant_models.ranking import Ranker
from penchant_models.rating.model import RatingModel
from penchant_models.recommender import Recommender
from penchant_models.report import Decision, Report
from penchant_models.training.run import Trained, Validation

# A candidate is clearly worse when it loses by the margin, and by that many standard errors more.
RMSE_MARGIN, NDCG_MARGIN, ERRORS = 0.02, 0.15, 3.0
OTHER_MODEL_MARGIN = 0.1  # wider, so that a user can switch to a simpler algorithm on purpose
LEAST_USERS, LEAST_HELD = 20, 200  # with fewer users or held-out ratings, a comparison would refuse by chance
MOST_RATINGS = 500_000  # of the users who are compared: more is steadier, and slower


class Contender(NamedTuple):
    model: RatingModel
    ranker: Ranker
    holdout: Holdout  # with the items numbered as the model numbers them


def judge(
    candidate: Trained,
    live: Recommender | None,
    data: PartitionedDataset,
    fresh: Handles[Mask],
    same_data: bool = False,
) -> Decision:
    """Refuses a candidate that is not finite, or clearly worse than the baseline or the live version.

    `fresh` marks the ratings that were stored well after the live version's snapshot. The live version trained on the
    others, so only held-out fresh ratings can compare the two. If both had practically the `same_data`, their
    validation figures are compared as well.
    """
    if not all(model.is_finite() for model in candidate.models.values()):
        return Decision(accepted=False, reason="its arrays are not finite")
    rivals = []
    if candidate.validation is not None:
        validation = candidate.validation
        for name, holdout, rival in _rivals(validation, live, data, fresh):
            rivals.append(name)
            # The final fit has trained on these ratings, so it should win easily. If it loses, the fit went wrong.
            for fitted in (validation, candidate):
                ours = Contender(fitted.model, fitted.ranker, holdout)
                if fault := _worse_ratings(ours, rival) or _worse_lists(ours, rival):
                    return Decision(accepted=False, reason=f"clearly worse than {name}: {fault}")
        if (
            live
            and same_data
            and (fault := _worse_on_record(candidate.report, live.report, len(validation.split.held)))
        ):
            return Decision(accepted=False, reason=f"clearly worse than the live version on the same data: {fault}")
    reason = f"no worse than {' or '.join(rivals)}" if rivals else "too few ratings to judge it"
    return Decision(accepted=True, reason=reason)


def _rivals(
    validation: Validation, live: Recommender | None, data: PartitionedDataset, fresh: Handles[Mask]
) -> Iterator[tuple[str, Holdout, Contender]]:
    split = validation.split
    holdout = split.sample(MOST_RATINGS)
    if holdout.held.n_users >= LEAST_USERS:
        popular = Ranker.from_counts(split.train.item_counts)
        yield "the baseline", holdout, Contender(validation.baseline, popular, holdout)
    holdout = split.sample(MOST_RATINGS, data.ratings.where(split.marks.persist(np.logical_and, fresh)))
    if live is not None and holdout.held.n_users >= LEAST_USERS:
        trained = set(live.items.ids[: live.trained])
        items = zip(data.items.ids, data.item_features, strict=True)
        live = live.with_items({item: features for item, features in items if item not in trained})
        positions = live.items.find(data.items.ids)
        theirs = Holdout(*(replace(part, items=positions[part.items]) for part in (holdout.train, holdout.held)))
        yield "the live version", holdout, Contender(live.model, live.ranker, theirs)


def _worse_on_record(ours: Report, theirs: Report, held: int) -> str | None:
    """A model that was asked for by name is held against the live version's model of that name, if it has one."""
    own, other = ({entry.algorithm: entry.metrics for entry in report.leaderboard} for report in (ours, theirs))
    named = len(own.keys() - {"baseline", "popularity"}) == 1
    rival = other.get(ours.algorithm, theirs.metrics) if named else theirs.metrics
    margin = OTHER_MODEL_MARGIN if named and ours.algorithm not in other else RMSE_MARGIN
    if not (ours.metrics and ours.metrics.rmse and rival and rival.rmse) or held < LEAST_HELD:
        return None
    worse = ours.metrics.rmse > rival.rmse * (1 + margin + ERRORS / np.sqrt(held) / 2)
    return f"RMSE {ours.metrics.rmse:.4f} against {rival.rmse:.4f}" if worse else None


def _worse_ratings(ours: Contender, theirs: Contender) -> str | None:
    own, other = (holdout.errors(model) * np.float64(model.deviation**2) for model, _, holdout in (ours, theirs))
    loss, error = mean_and_error(own - other * (1 + RMSE_MARGIN) ** 2, ours.holdout.pairs.users)
    if loss <= ERRORS * error + (ours.model.deviation / 100) ** 2:
        return None
    return f"RMSE {np.sqrt(own.mean()):.4f} against {np.sqrt(other.mean()):.4f}"


def _worse_lists(ours: Contender, theirs: Contender) -> str | None:
    """Both are measured on the same users and hits: the ratings that the candidate takes as liked."""
    liked = ours.holdout.held.values >= ours.model.liked
    own, other = (
        list_metrics.measure(ranker, model, holdout.train, _all_liked(holdout, liked, model), "quick")
        for model, ranker, holdout in (ours, theirs)
    )
    if own is None or other is None or len(own.gains) < LEAST_USERS:
        return None
    loss, error = mean_and_error(other.gains * (1 - NDCG_MARGIN) - own.gains)
    return f"NDCG@10 {own.ndcg:.4f} against {other.ndcg:.4f}" if loss > ERRORS * error else None


def _all_liked(holdout: Holdout, liked: Mask, model: RatingModel) -> Ratings:
    hits = holdout.held.where(liked)
    return replace(hits, values=np.full_like(hits.values, model.response.high))
