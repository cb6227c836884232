"""The gate refuses what is broken, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from penchant_models import Dataset
from penchant_models.parallel import Handles, Local, PartitionedDataset
from penchant_models.ranking import Ranker
from penchant_models.ranking.network import Network
from penchant_models.training import gate
from tests.models.planted import fitted, quick, world
from tests.models.shop import events, shop


def judge_on(candidate, live, data, fresh):
    return gate.judge(candidate, live, PartitionedDataset.of(data), Handles([Local(fresh)]))


def judge(candidate, live=None):
    data = world().data()
    return judge_on(candidate, live, data, np.ones(len(data.ratings), bool))


def with_vectors(vectors):
    good = fitted()
    return replace(good, models={**good.models, good.algorithm: replace(good.model, vectors=vectors)})


def test_a_sound_candidate_is_accepted():
    assert judge(fitted()).accepted


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_diverged_candidate_is_refused(value):
    vectors = fitted().model.vectors.copy()
    vectors[5, 3] = value
    decision = judge(with_vectors(vectors))
    assert not decision.accepted
    assert "not finite" in decision.reason


def test_a_final_fit_that_went_wrong_after_validation_is_refused():
    decision = judge(with_vectors(np.random.default_rng(0).permutation(fitted().model.vectors)))
    assert not decision.accepted
    assert "baseline: RMSE" in decision.reason


def test_a_candidate_with_bad_lists_is_refused():
    backwards = replace(Network.default(liking=-1), inputs=Network.default().inputs * np.float32([[1], [1], [-1]]))
    validated = replace(fitted().replayed, ranker=replace(fitted().replayed.ranker, network=backwards))
    decision = judge(replace(fitted(), replayed=validated))
    assert not decision.accepted
    assert "NDCG" in decision.reason


def test_a_crippled_candidate_is_refused_only_on_ratings_that_the_live_version_has_not_seen():
    rows = [(*row, at % 25) for at, row in enumerate(world().rows)]
    live, data = quick(Dataset.from_rows([row for row in rows[::-1] if row[3] < 20])), Dataset.from_rows(rows)
    crippled, fresh = quick(data, "pmf", rank=1), data.ratings.times >= 20e6
    decision = judge_on(crippled, live, data, fresh)
    assert not decision.accepted
    assert "the live version" in decision.reason
    assert judge_on(crippled, live, data, np.zeros_like(fresh)).accepted


def test_twenty_honest_retrains_on_growing_data_are_all_accepted():
    rows = [world().rows[at] for at in np.random.default_rng(0).permutation(len(world().rows))]
    live, seen = None, set()
    for size in np.geomspace(20, len(rows), 20).astype(int):
        data = Dataset.from_rows([(*row, at // 500) for at, row in enumerate(rows[:size])], (1, 5))
        users = list(dict.fromkeys(row[0] for row in rows[:size]))
        pairs = [(users[u], data.items.ids[i]) for u, i in zip(data.ratings.users(), data.ratings.items, strict=True)]
        candidate = quick(data)
        decision = judge_on(candidate, live, data, np.array([pair not in seen for pair in pairs]))
        assert decision.accepted, (size, decision.reason)
        live, seen = candidate, set(pairs)
    assert "the live version" in decision.reason


def news(days, until=1.0):
    """Each day brings 30 new items, half of them good, and 400 users each rate four of them during that day."""
    random, rows = np.random.default_rng(0), []
    for day in range(days):
        for user in range(400):
            for item in random.choice(30, 4, replace=False, p=np.arange(30, 0, -1) / 465):
                stars = random.choice((4, 5) if item % 2 else (1, 2))
                rows.append((str(user), f"{day}-{item}", stars, 86_400 * (day + random.random())))
    return [row for row in rows if row[3] < 86_400 * (days - 1 + until)]


def test_retrains_through_a_day_of_new_items_all_go_live():
    live, seen = quick(Dataset.from_rows(news(10, 0.25))), 0.25
    for until in (0.5, 0.75, 1.0):
        data = Dataset.from_rows(news(10, until))
        candidate = quick(data)
        decision = judge_on(candidate, live, data, data.ratings.times >= 86_400e6 * (9 + seen))
        assert decision.reason == "no worse than the baseline or the live version"
        live, seen = candidate, until


def test_lists_from_events_are_judged_against_the_live_version():
    rows = sorted(events(), key=lambda row: row[3])
    live, data = quick(Dataset.from_rows(events=rows[: len(rows) // 2]), "auto"), Dataset.from_rows(events=events())
    nothing = np.empty(0, bool)
    assert judge_on(shop(), live, data, nothing).reason == "no worse than the baseline or the live version"
    crippled = replace(shop(), ranker=Ranker.from_counts(shop().ranker.counts[:-1], shop().ranker.types))
    assert "the live version: NDCG" in judge_on(crippled, live, data, nothing).reason


def test_small_logs_of_noise_are_not_refused():
    for seed in range(25):
        random = np.random.default_rng(seed)
        data = Dataset.from_rows(events=[(*random.integers((230, 137)), "view") for _ in range(282)])
        assert judge_on(quick(data, "auto"), None, data, np.empty(0, bool)).accepted, seed
