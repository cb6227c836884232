"""The promises of the list pipeline, under any options, with shortlists far shorter than the catalogue."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant_models.data import Actions, Ratings
from penchant_models.lists import Cap, Like, Query, batch, pipeline, rules
from penchant_models.ranking import Scorer
from penchant_models.ranking.top_k import SHORTLIST
from tests.models.films import ADDED, FEATURES, films, rows

SIZE = len(FEATURES) + len(ADDED)
EVERYTHING = np.arange(SIZE, dtype=np.int32)


@pytest.fixture(scope="module", autouse=True)
def short_shortlists():
    films()
    with pytest.MonkeyPatch.context() as patch:
        for module in (pipeline, batch):
            patch.setattr(module, "SHORTLIST", 12)
        patch.setattr(rules, "DEPTHS", (2, 5))
        yield patch


def drawn(make):
    return st.none() | st.integers(0, 1000).map(lambda seed: make(np.random.default_rng(seed)))


def as_taste(ratings, events):
    items, values, times = np.reshape(ratings, (-1, 3)).T
    viewed = Actions.of_events([0] * len(events), events, [1] * len(events), range(len(events)), 1)
    return films().taste(Ratings.from_columns(0 * items, items, values, times, [{}]), viewed)


def passing(tastes, query):
    out = np.isin(EVERYTHING, query.exclude)
    for taste in tastes:
        out |= np.isin(EVERYTHING, taste.ratings.items) & (not query.include_rated)
        out |= np.isin(EVERYTHING, taste.events.items) & (not query.repeats)
    if query.allowed is not None:
        out |= ~query.allowed
    if query.candidates is not None:
        out |= ~np.isin(EVERYTHING, query.candidates)
    predicted = [Scorer(films().ranker, films().model, taste, query).ratings(EVERYTHING) for taste in tastes]
    predicted = np.mean(predicted, axis=0) if query.group == "average" else np.min(predicted, axis=0)
    return ~out & (predicted >= (query.min_rating or 0)), predicted


positions = st.lists(st.integers(-1, SIZE - 1), max_size=40).map(lambda items: np.array(items, np.int32))
entries = st.tuples(st.integers(-1, SIZE - 1), st.integers(0, 6), st.integers(0, 4))
people = st.builds(
    as_taste,
    st.lists(entries, max_size=15, unique_by=lambda entry: entry[0]),
    st.lists(st.integers(-1, SIZE - 1), max_size=5),
)
queries = st.builds(
    Query,
    n=st.integers(1, 12),
    offset=st.sampled_from([0, 0, 3, 50, SIZE]),
    allowed=drawn(lambda random: random.random(SIZE) < random.random()),
    boost=drawn(lambda random: np.exp(random.normal(0, 1.5, SIZE)).astype(np.float32)),
    exclude=positions,
    candidates=st.sampled_from([None, None, None, np.array([5, 5, -1, SIZE - 1, *range(30, 90, 2)], np.int32)]),
    include_rated=st.booleans(),
    repeats=st.booleans(),
    min_rating=st.sampled_from([None, None, 2.5, 3.7]),
    order=st.sampled_from(["score", "score", "score", "rating", "trending", "newest"]),
    diversity=st.sampled_from([0, 0, 0.3, 1]),
    explore=st.sampled_from([0, 0, 0, 0.25, 1]),
    seed=st.integers(0, 2**32 - 1),
    group=st.sampled_from(["average", "least_misery"]),
)
quickly = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@quickly
@given(st.lists(people, min_size=1, max_size=1) | st.lists(people, min_size=2, max_size=3), queries)
def test_a_list_fills_with_distinct_items_that_qualify_in_falling_order(tastes, query):
    whole = films().top(tastes, replace(query, offset=0, n=query.offset + query.n))
    qualifying, predicted = passing(tastes, query)
    assert len(set(whole.items)) == len(whole.items) == min(query.offset + query.n, qualifying.sum())
    assert qualifying[whole.items].all()
    assert query.explore or (np.diff(whole.scores) <= 0).all()
    np.testing.assert_allclose(whole.ratings, predicted[whole.items], rtol=1e-5)
    assert films().top(tastes, query).items.tolist() == whole.items[query.offset :].tolist()


@settings(quickly, max_examples=100)
@given(people, queries)
def test_pages_neither_repeat_nor_skip(taste, query):
    pages = [films().top([taste], replace(query, offset=offset, n=7)).items for offset in range(0, 42, 7)]
    assert np.concatenate(pages).tolist() == films().top([taste], replace(query, offset=0, n=42)).items.tolist()


@quickly
@given(people, queries, st.integers(0, 30), st.sampled_from([1.01, 2, 1000]))
def test_a_boost_never_lowers_an_item(taste, query, place, factor):
    query = replace(query, n=SIZE, offset=0, boost=None, diversity=0, explore=0)
    if place < len(before := films().top([taste], query).items.tolist()):
        boost = np.where(before[place] == EVERYTHING, np.float32(factor), np.float32(1))
        assert films().top([taste], replace(query, boost=boost)).items.tolist().index(before[place]) <= place


@quickly
@given(people, queries)
def test_the_other_orders_are_exact(taste, query):
    if query.order != "score":
        query = replace(query, diversity=0, explore=0)
        scores = Scorer(films().ranker, films().model, taste, query).scores(EVERYTHING)
        scores = (scores * (1 if query.boost is None else query.boost))[passing([taste], query)[0]]
        expected = np.sort(scores)[::-1][query.offset :][: query.n]
        np.testing.assert_allclose(films().top([taste], query).scores, expected, rtol=1e-4)


@quickly
@given(people)
def test_an_item_scores_the_same_in_a_shortlist_and_alone(taste):
    listed = films().top([taste], Query(n=5))
    alone = [films().top([taste], Query(candidates=listed.items[at : at + 1])).scores[0] for at in range(5)]
    np.testing.assert_allclose(alone, listed.scores, rtol=1e-5)


def test_a_filter_or_a_boost_reaches_items_that_no_source_would_offer():
    taste, blank = as_taste([(0, 5, 0)], []), films().items.positions["blank-new"]
    assert films().top([taste], Query(allowed=blank == EVERYTHING)).items.tolist() == [blank]
    boost = np.where(blank == EVERYTHING, np.float32(1e9), np.float32(1))
    assert films().top([taste], Query(n=1, boost=boost)).items.tolist() == [blank]


@quickly
@given(st.lists(st.tuples(people, positions), min_size=1, max_size=4), queries, st.integers(0, 2), st.booleans())
def test_lists_that_are_ranked_together_equal_their_own(asked, query, offset, plain):
    if plain:
        query = Query(4, offset, query.allowed, query.exclude, boost=query.boost, repeats=query.repeats)
    for (taste, own), page in zip(asked, films().tops([(taste, [own]) for taste, own in asked], query), strict=True):
        alone = films().top([taste], replace(query, exclude=np.append(query.exclude, own)))
        np.testing.assert_equal((page.items, page.sources), (alone.items, alone.sources))
        np.testing.assert_allclose((page.scores, page.ratings), (alone.scores, alone.ratings), rtol=1e-5)


def test_lists_for_many_users_equal_their_own(short_shortlists):
    short_shortlists.setattr("penchant_models.recommender.WORTH_SHARDING", 1)
    version, query = films(), Query(n=SHORTLIST)
    users, items, values, times = zip(*rows(900), strict=True)
    ratings = Ratings.from_columns(list(map(int, users)), version.items.find(items), values, times, [{}] * 901)
    pages = version.top_for_each(ratings, query)
    assert len(pages) == 901
    for user in range(0, 901, 30):
        np.testing.assert_equal(pages[user], version.top([version.taste(ratings.of_users(user, user + 1))], query))


def cap_by(modulus, most):
    return Cap(most, lambda item: {item % modulus}, lambda values: EVERYTHING[np.isin(EVERYTHING % modulus, values)])


@quickly
@given(
    people,
    queries,
    st.lists(st.builds(cap_by, st.integers(2, 9), st.integers(1, 3)), min_size=1, max_size=2),
    st.none() | st.builds(Like, positions.filter(len), st.sampled_from([None, "content"]), st.booleans()),
)
def test_caps_hold_however_deep_the_list_must_go_and_leave_no_place_empty(taste, query, caps, like):
    query = replace(query, offset=0, n=30, caps=caps, like=like, order="score" if like else query.order)
    listed = films().top([taste], query).items.tolist()
    qualifying = set(np.flatnonzero(passing([taste], query)[0])) - set(like.items if like else ())

    def fits(items):
        return all(
            sum(cap.values(one) == cap.values(item) for one in items) <= cap.most for cap in caps for item in items
        )

    assert (len(set(listed)), set(listed) <= qualifying, fits(listed)) == (len(listed), True, True)
    assert not any(fits([*listed, item]) for item in qualifying - set(listed))
    assert films().top([taste], replace(query, n=3)).items.tolist() == listed[:3]
