"""The kernels behind the signals, against plain versions of their formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from penchant_models.data import Actions, Ratings
from penchant_models.data.actions import DAY, RATING
from penchant_models.kernels.affinity import MATRIX_NAMES
from penchant_models.kernels.history import ENTHUSIASM, FADES, HIGHEST, LANE_NAMES
from penchant_models.kernels.signals import SIGNAL_NAMES
from penchant_models.kernels.trends import PACED
from penchant_models.retrieval.history import KEENNESS
from penchant_models.retrieval.trends import Trends
from tests.models.films import films, matrices
from tests.models.shop import shop

SIZE = 120
EVERYTHING = np.arange(SIZE, dtype=np.int32)
quickly = settings(max_examples=100, derandomize=True, database=None)
rated = st.lists(st.tuples(st.integers(-1, 30), st.integers(1, 5), st.integers(0, 6)), unique_by=lambda row: row[0])
done = st.lists(st.tuples(st.integers(-1, 30), st.integers(1, 4), st.integers(0, 6)))


def history(ratings, events):
    (items, values, times), (objects, types, moments) = (np.reshape(rows, (-1, 3)).T for rows in (ratings, events))
    own = Ratings.from_columns(0 * items, items, values, times, [{}])
    return Actions.of(own, Actions.of_events(0 * objects, objects, types, moments, 1))


def view(ranker, actions, name):
    """Each item's weight in that view of the history."""
    types, levels, weights = ranker.types, ranker.types.levels, np.zeros(SIZE)
    disliked = actions.items[(actions.types == RATING) & (actions.values <= levels.disliked)]
    kept = actions.where((actions.items >= 0) & ~np.isin(actions.items, disliked))
    for item, kind, value, time in zip(*kept.columns, strict=True):
        weight, keen = types.worth[kind], KEENNESS if types.is_goal[kind] else 1
        if kind == RATING:
            weight *= min((value - levels.disliked) / (levels.accepted - levels.disliked), 1)
            keen = np.exp(ENTHUSIASM * min((value - levels.mean) / levels.deviation, HIGHEST))
        ages = np.arange((kept.times > time).sum(), (kept.times >= time).sum())
        weights[item] += weight * (FADES[name] ** ages).mean() * (keen if name == "keen" else 1)
    return weights / (weights.sum() or 1)


def signals(ranker, actions):
    return dict(zip(SIGNAL_NAMES, ranker.describe(actions, ranker.trends, EVERYTHING).signals.T, strict=True))


@quickly
@given(rated, done, st.booleans())
def test_item_item_signals_are_each_view_times_each_matrix(ratings, events, of_events):
    ranker = shop("purchase").ranker if of_events else films().ranker
    actions = history(ratings, events if of_events else [])
    found, dense = signals(ranker, actions), matrices(ranker)
    for matrix, name in LANE_NAMES:
        expected = view(ranker, actions, name) @ dense[MATRIX_NAMES.index(matrix)]
        np.testing.assert_allclose(np.exp(found[f"{matrix}: {name}"]) - 1e-4, expected, rtol=1e-3, atol=1e-3)


@quickly
@given(done.filter(lambda rows: any(item >= 0 for item, _, _ in rows)))
def test_the_sequence_signal_is_the_models_softmax(events):
    ranker, actions = shop("purchase").ranker, history([], events)
    model = ranker.sequences
    pools = np.array([view(ranker, actions, name)[model.items] for _, name in LANE_NAMES[:4]]) @ model.embeddings
    layer = np.append(pools / np.linalg.norm(pools, axis=1, keepdims=True), 1) @ model.first
    width = model.embeddings.shape[1]
    output = layer[:width] + layer[width:].clip(0) @ model.second
    expected = log_softmax(model.embeddings @ output + model.biases).clip(-30)
    np.testing.assert_allclose(signals(ranker, actions)["sequence: chance"][model.items], expected, atol=2e-3)


def test_own_counts_fade_with_time_and_tell_the_goal_apart():
    ranker = shop("purchase").ranker
    view_type, purchase = ranker.types.find(["view", "purchase"])
    now = ranker.trends.now
    found = signals(
        ranker, Actions.of_events([0] * 3, [5] * 3, [purchase, view_type, view_type], [now - 7 * DAY, now - 1, now], 1)
    )
    counts = [np.exp(found[f"own: {name}"][5]) - 0.01 for name in ("any", "any, 7 days", "goal", "goal, 14 days")]
    assert counts == pytest.approx([3, 2 + np.exp(-1), 1, np.exp(-0.5)], rel=1e-3)


@quickly
@given(rated)
def test_the_network_is_a_linear_term_beside_relu_units(ratings):
    ranker = films().ranker
    (low, high, linear), (biases, weights) = ranker.network.inputs, ranker.network.outputs
    _, rows, terms = ranker.describe(history(ratings, []), ranker.trends, EVERYTHING[: 7 + len(ratings)])
    held = rows.clip(low, high)
    expected = held @ linear + (held @ ranker.network.hidden + biases).clip(0) @ weights
    expected += ranker.network.terms[0] + ranker.network.terms[1:3] @ terms[:2]
    assert len(weights)
    np.testing.assert_allclose(ranker.network.logits(rows, terms), expected, atol=1e-3)


@quickly
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 40)), min_size=1))
def test_counts_fade_by_actions_and_by_time(rows):
    items, hours = np.array(sorted(rows, key=lambda row: row[1])).T
    trends, everything = Trends.none(100), np.arange(100, dtype=np.int32)
    trends.add(items, 1000 * DAY + hours * DAY // 24)
    by_time = np.bincount(items, np.exp((hours - hours.max()) / 12), 100)
    np.testing.assert_allclose(trends.counts("day", everything), by_time, rtol=1e-4, atol=1e-9)
    assert np.exp(trends.logs[0] - len(items) / PACED[0]).sum() == pytest.approx(
        PACED[0] * -np.expm1(-len(items) / PACED[0])
    )


def test_a_backfill_moves_no_count_by_actions():
    trends = Trends.none(2)
    trends.add([0], [100 * DAY])
    before = trends.logs[: len(PACED)].copy()
    trends.add([1] * 50, [90 * DAY] * 50)
    np.testing.assert_array_equal(trends.logs[: len(PACED)], before)
    assert trends.counts("day", np.array([0, 1], np.int32)) == pytest.approx([1, 0], abs=1e-6)
