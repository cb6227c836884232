"""Learns the ranker's mix on validation, by maximising the likelihood of the held-out items that users liked.

Among a user's shortlisted items, each is picked with a chance in proportion to score^sharpness. The sharpness changes no
order, so it is learned beside the mix and then dropped.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from penchant_models import list_metrics, lists
from penchant_models.config import Effort
from penchant_models.data import Floats, Indices, Ratings
from penchant_models.fitted import RatingModel
from penchant_models.kernels.affinity import CHANNELS
from penchant_models.kernels.history import VIEWS
from penchant_models.ranker import Ranker
from penchant_models.ranking.mix import SIGNALS, TRAITS, Mix, shares, stretch
from penchant_models.ranking.query import Sieve

Doubles = NDArray[np.float64]

LESSONS = {"quick": 500, "normal": 2000, "thorough": 6000}
STEPS = 40
SHORTLIST = 150
SHORT_HISTORY = 20
FEWEST_LESSONS = 20
SHORT_EVERY = 2
PULL = dict(level=1.0, slope=1.0, trait=10.0, own=3.0)


class Lesson(NamedTuple):
    """One user's shortlist. Stacked, those of many users."""

    signals: Floats  # SIGNALS × items: what affinity adds up
    factors: Floats  # (TRAITS + 2) × items: the logarithms of what multiplies it
    wanted: Floats  # each item's share of the user's NDCG
    present: Floats  # 0 for the padding of a shortlist that ran out of items
    stretch: Floats


def tune(ranker: Ranker, model: RatingModel, train: Ratings, held: Ratings, effort: Effort) -> Ranker:
    """`ranker` and `model` were fitted on `train`, which has the same users as `held`."""
    most = LESSONS[effort]
    with threadpool_limits(1):  # the thread count must not change the result
        lessons = list(islice(_lessons(ranker, model, train, held, 4 * most), most))
        if len(lessons) < FEWEST_LESSONS:
            return ranker
        return ranker.mixed(_learn(Lesson(*map(np.stack, zip(*lessons, strict=True)))))


def _lessons(ranker: Ranker, model: RatingModel, train: Ratings, held: Ratings, users: int) -> Iterator[Lesson]:
    """Some long histories are used again, cut short, so that the mix also suits newcomers where the data has none."""
    random = np.random.default_rng(0)
    for turn, (ratings, wanted) in enumerate(list_metrics.trials(train, held, model.liked, users)):
        histories = [ratings]
        if len(ratings) >= SHORT_HISTORY and turn % SHORT_EVERY == 0:
            ages = np.lexsort((random.random(len(ratings)), -ratings.times)).argsort()
            histories.append(ratings.where(ages < int(SHORT_HISTORY ** random.random())))
        for history in histories:
            if lesson := _lesson(ranker, model, history, Sieve(ranker.size, ratings.items), wanted):
                yield lesson


def _lesson(ranker: Ranker, model: RatingModel, ratings: Ratings, sieve: Sieve, wanted: Indices) -> Lesson | None:
    profile = ranker.profile(ratings)
    shortlist = ranker.strongest(profile, sieve, SHORTLIST).items
    hits = (shortlist[:, None] == wanted).any(axis=1)
    if not hits.any():
        return None
    sources, views = ranker.levels.history(ratings)
    linked = (views.T @ ranker.links.between(sources, shortlist)).reshape(SIGNALS - 1, -1)
    likes = model.link.likes(model.scores(model.line(model.fold_in(ratings).vectors[0]), shortlist))
    rows = np.zeros((SIGNALS + TRAITS + 4, SHORTLIST), np.float32)
    rows[:, : len(shortlist)] = np.vstack(
        (
            linked,
            ranker.prior.popularity[shortlist],
            ranker.traits[shortlist].T,
            np.log(likes),
            ranker.match(profile, shortlist),
            hits / list_metrics.DISCOUNTS[: len(wanted)].sum(),
            np.ones(len(shortlist)),
        )
    )
    return Lesson(rows[:SIGNALS], rows[SIGNALS:-2], rows[-2], rows[-1], np.float32(stretch(len(sources))))


def _design() -> Doubles:
    """SIGNALS × effects: a signal's level is the sum of effects that it shares with related signals, and its own."""
    channel, view = np.divmod(np.arange(SIGNALS - 1), VIEWS)
    groups = channel, view // 2, view % 2, channel * VIEWS + view // 2
    shared = np.hstack([group[:, None] == np.unique(group) for group in groups]).astype(float)
    shared[:, -CHANNELS * VIEWS // 2 :] *= PULL["own"] ** -0.5
    design = np.zeros((SIGNALS, shared.shape[1] + 1))
    design[:-1, :-1], design[-1, -1] = shared, 3
    return design


def _learn(lessons: Lesson) -> Mix:
    """Minimises the negative log likelihood plus a Gaussian prior around the default mix."""
    default, design = Mix(), _design()
    effects = design.shape[1]
    exponents = np.array([*default.traits, default.liking, default.matching])
    stretches, totals = lessons.stretch[:, None], lessons.wanted.sum(axis=1, keepdims=True)
    linked, popularity = lessons.signals[:, :-1], lessons.signals[:, -1] + (1 - lessons.present)
    a, b, c = PULL["level"] ** -0.5, 0.5 * PULL["slope"] ** -0.5, PULL["trait"] ** -0.5

    def unpack(point: Doubles) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        levels, slopes, powers, sharpness = np.split(point, [effects, 2 * effects, -2])
        return (
            default.levels + a * design @ levels,
            default.slopes + b * design @ slopes,
            exponents + c * powers,
            sharpness,
        )

    def objective(point: Doubles) -> tuple[float, Doubles]:
        levels, slopes, powers, sharpness = unpack(point)
        weights = shares(levels, slopes, lessons.stretch)
        sums = (weights[:, None, :-1] @ linked)[:, 0]
        affinity = sums.clip(0) + weights[:, -1:] * popularity + 1e-20
        scores = np.log(affinity) + powers.astype(np.float32) @ lessons.factors
        sharp = np.exp(0.5 + 0.3 * sharpness[0] + 0.1 * sharpness[1] * stretches).astype(np.float32)
        logits = sharp * scores - 1e4 * (1 - lessons.present)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        by_score = sharp * (totals * np.exp(logits) - lessons.wanted)
        by_affinity = by_score / affinity
        by_linked = (linked @ (by_affinity * (sums > 0))[..., None])[..., 0]
        by_level = weights * np.column_stack((by_linked, (by_affinity * popularity).sum(axis=1)))
        by_sharpness = (by_score * scores).sum(axis=1)
        gradient = (
            a * by_level.sum(axis=0) @ design,
            b * lessons.stretch @ by_level @ design,
            c * np.einsum("ufi,ui->f", lessons.factors, by_score),
            (0.3 * by_sharpness.sum(), 0.1 * lessons.stretch @ by_sharpness),
        )
        return point @ point / 2 - (lessons.wanted * logits).sum(dtype=float), point + np.concatenate(gradient)

    limits = np.array([(-0.7, 1), (0, 2), (-2, 2), (0.2, 2), (0.2, 3)])
    bounds = [(-6, 6)] * 2 * effects + ((limits - exponents[:, None]) / c).tolist() + [(-6, 6)] * 2
    found = minimize(
        objective, np.zeros(len(bounds)), method="L-BFGS-B", jac=True, bounds=bounds, options={"maxfun": STEPS}
    )
    levels, slopes, powers, _ = (part.tolist() for part in unpack(found.x))
    return Mix(levels=levels, slopes=slopes, traits=powers[:TRAITS], liking=powers[-2], matching=powers[-1])
