"""Decides whether a newly trained version may replace the live one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from penchant_models.data import Floats, Indices, Longs, Mask
from penchant_models.data.actions import Types
from penchant_models.evaluation import list_metrics
from penchant_models.evaluation.replay import NEVER, Question, some
from penchant_models.evaluation.splits import Holdout, mean_and_error
from penchant_models.parallel import Handles, PartitionedDataset
from penchant_models.ranking import Query, Ranker
from penchant_models.ranking.network import Network
from penchant_models.rating.model import RatingModel
from penchant_models.recommender import Recommender
from penchant_models.report import LIST_BASELINES, Decision, Report
from penchant_models.training.ranking import Validated
from penchant_models.training.run import Trained, Validation

# A candidate is clearly worse when it loses by the margin, and by that many standard errors more.
RMSE_MARGIN, NDCG_MARGIN, ERRORS = 0.02, 0.15, 3.0
OTHER_MODEL_MARGIN = 0.1  # wider, so that a user can switch to a simpler algorithm on purpose
LEAST_USERS, LEAST_HELD = 20, 200  # with fewer users or held-out ratings, a comparison would refuse by chance
MOST_RATINGS = 500_000  # of the users who are compared: more is steadier, and slower
MOST_QUESTIONS = 400  # the same for lists
HANDICAP = 0.3  # an item is left out if the live version saw this share more of its ratings than the validation fit

Comparison = tuple[str, str | None]  # the rival, and how the candidate is clearly worse, if it is


def judge(
    candidate: Trained,
    live: Recommender | None,
    data: PartitionedDataset,
    fresh: Handles[Mask],
    same_data: bool = False,
) -> Decision:
    """Refuses a candidate that is not finite, or clearly worse than the baseline or the live version.

    `fresh` marks the ratings that were stored well after the live version's snapshot. If both had practically the
    `same_data`, their validation figures are compared as well.

    The candidate is judged twice. Its validation fit was denied the newest data, and meets the live version only where
    that had no more to learn from. Its final fit has seen the answers, so a clear loss means that it went wrong.
    """
    if not (candidate.ranker.is_finite() and all(model.is_finite() for model in candidate.models.values())):
        return Decision(accepted=False, reason="its arrays are not finite")
    if searched := candidate.report.searched_in:
        return Decision(accepted=True, reason=f"a small change, with the settings and figures of version {searched}")
    if live is not None:
        trained = set(live.items.ids[: live.trained])
        new = [(at, item) for at, item in enumerate(data.items.ids) if item not in trained]
        described = {item: data.descriptions[at] for at, item in new} if data.descriptions else None
        live = live.with_items({item: data.item_features[at] for at, item in new}, described)
    comparisons: list[Comparison] = []
    if validation := candidate.validation:
        comparisons += _by_ratings(candidate, validation, live, data, data.everyone.of_rated_parts(fresh))
        if (
            live
            and same_data
            and (fault := _worse_on_record(candidate.report, live.report, len(validation.split.held)))
        ):
            comparisons.append(("the live version on the same data", fault))
    if candidate.replayed:
        comparisons += _by_lists(candidate, candidate.replayed, live)
    for rival, fault in comparisons:
        if fault:
            return Decision(accepted=False, reason=f"clearly worse than {rival}: {fault}")
    rivals = " or ".join(sorted({rival for rival, _ in comparisons}))
    return Decision(accepted=True, reason=f"no worse than {rivals}" if rivals else "too little data to judge it")


def _by_ratings(
    candidate: Trained, validation: Validation, live: Recommender | None, data: PartitionedDataset, fresh: Handles[Mask]
) -> Iterator[Comparison]:
    split, everywhere = validation.split, np.ones(len(data.items), np.bool_)
    holdout = split.sample(MOST_RATINGS)
    if holdout.held.n_users >= LEAST_USERS:
        for model in (validation.model, candidate.model):
            yield "the baseline", _worse_ratings(model, holdout, _errors(validation.baseline, holdout), everywhere)
    unseen = data.ratings.where(split.marks.persist(np.logical_and, fresh))
    holdout = split.sample(MOST_RATINGS, unseen)
    if live and live.models and holdout.held.n_users >= LEAST_USERS:
        positions = live.items.find(data.items.ids)
        theirs = Holdout(*(replace(part, items=positions[part.items]) for part in (holdout.train, holdout.held)))
        fair, errors = (
            split.held.item_counts - unseen.item_counts <= HANDICAP * split.train.item_counts,
            _errors(live.model, theirs),
        )
        for model, items in ((validation.model, fair), (candidate.model, everywhere)):
            yield "the live version", _worse_ratings(model, holdout, errors, items)


def _by_lists(candidate: Trained, validated: Validated, live: Recommender | None) -> Iterator[Comparison]:
    """Every contender replays the same questions, with the same trends."""
    replay, query = validated.replay, Query(repeats=validated.repeats)

    def gains(
        ranker: Ranker, model: RatingModel | None, asked: list[Question], positions: Indices | None = None
    ) -> Floats:
        trends = validated.ranker.trends.moved(ranker.size, positions)
        lister = list_metrics.lister(ranker, model, replace(query, trends=trends))
        if positions is not None and live:
            types = np.append(np.int8(0), live.ranker.types.find([*candidate.ranker.types.names]))
            asked = [_translated(question, positions, types) for question in asked]
        return list_metrics.measure({"": lister}, replay.run(trends, asked, positions), ranker.size)[""].gains

    def fault(asked: list[Question], rival: Floats, fair: bool) -> str | None:
        """With the answers in its tables, the final fit's signals are unlike any that its network has seen. So its
        sources pass if they do with either that network or the default one.
        """
        users, plain = np.array([one.user for one in asked]), replace(candidate.ranker, network=Network.default())
        if fair and (found := _worse_lists(gains(validated.ranker, validated.model, asked), rival, users)):
            return found
        found = _worse_lists(gains(candidate.ranker, candidate.rating_model, asked), rival, users)
        return found and _worse_lists(gains(plain, candidate.rating_model, asked), rival, users) and found

    asked = some(validated.questions, MOST_QUESTIONS)
    if len({one.user for one in asked}) >= LEAST_USERS:
        popular = list_metrics.measure({"": list_metrics.popular(validated.ranker, query)}, asked, 1)[""].gains
        yield "the baseline", fault(asked, popular, fair=True)
    seen = live.ranker.trends.now if live else 0  # the time of the newest action that it learned from; 0 in format 1
    asked = some([one for one in validated.questions if seen < one.time < NEVER], MOST_QUESTIONS)
    if live and seen and len({one.user for one in asked}) >= LEAST_USERS:
        theirs = gains(live.ranker, live.rating_model, asked, live.items.find(candidate.items.ids))
        yield "the live version", fault(asked, theirs, fair=seen < replay.cut)


def _translated(question: Question, positions: Indices, types: Types) -> Question:
    history = replace(question.history, items=positions[question.history.items], types=types[question.history.types])
    return question._replace(history=history, wanted=positions[question.wanted])


def _worse_on_record(ours: Report, theirs: Report, held: int) -> str | None:
    """A model that was asked for by name is compared with the live version's model of that name, if it has one."""
    own, other = ({entry.algorithm: entry.metrics for entry in report.leaderboard} for report in (ours, theirs))
    named = len(own.keys() - {"baseline", *LIST_BASELINES}) == 1
    rival = other.get(ours.algorithm, theirs.metrics) if named else theirs.metrics
    margin = OTHER_MODEL_MARGIN if named and ours.algorithm not in other else RMSE_MARGIN
    if not (ours.metrics and ours.metrics.rmse and rival and rival.rmse) or held < LEAST_HELD:
        return None
    worse = ours.metrics.rmse > rival.rmse * (1 + margin + ERRORS / np.sqrt(held) / 2)
    return f"RMSE {ours.metrics.rmse:.4f} against {rival.rmse:.4f}" if worse else None


def _errors(model: RatingModel, holdout: Holdout) -> Floats:
    return np.asarray(holdout.errors(model) * np.float64(model.deviation**2))


def _worse_ratings(model: RatingModel, holdout: Holdout, rival: Floats, items: Mask) -> str | None:
    """On the held-out ratings of the marked items."""
    compared = items[holdout.held.items]
    own, other, users = _errors(model, holdout)[compared], rival[compared], holdout.pairs.users[compared]
    if len(np.unique(users)) < LEAST_USERS:
        return None
    loss, error = mean_and_error(own - other * (1 + RMSE_MARGIN) ** 2, users)
    if loss <= ERRORS * error + (model.deviation / 100) ** 2:
        return None
    return f"RMSE {np.sqrt(own.mean()):.4f} against {np.sqrt(other.mean()):.4f}"


def _worse_lists(own: Floats, other: Floats, users: Longs) -> str | None:
    loss, error = mean_and_error(other * (1 - NDCG_MARGIN) - own, users)
    return f"NDCG@10 {own.mean():.4f} against {other.mean():.4f}" if loss > ERRORS * error else None
