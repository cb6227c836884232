"""Ids and ratings on their way in."""

import pytest

from penchant_models import Dataset, Row
from penchant_models.data import IdMap


def test_ids_are_kept_exactly():
    ids = ["007", "7", "A", "a", "é", "NA", "null", "1e5"]
    assert Dataset.from_rows([("user", item, 1) for item in (*ids, 7)]).items.ids == tuple(ids)


def test_the_newest_rating_of_a_pair_and_context_counts():
    rows = [Row("u", "i", 1, 20), Row("u", "i", 2, 10), Row("u", "j", 3, 5), Row("u", "j", 4, 5)]
    ratings = Dataset.from_rows([*rows, Row("u", "i", 5, 1, {"late": True})]).ratings
    assert ratings.values.tolist() == [5, 4, 1]
    assert [ratings.context_table[at] for at in ratings.contexts] == [{"late": True}, {}, {}]


def test_spellings_of_one_context_are_one_context():
    rows = [Row("u", "i", 1, 1, {"day": "sun", "guests": 2}), Row("u", "i", 2, 2, {"guests": 2.0, "day": "sun"})]
    assert Dataset.from_rows(rows).ratings.values.tolist() == [2]


@pytest.mark.parametrize(("rows", "cause"), [([], "at least one"), ([("u", "i", 6)], "outside the scale")])
def test_bad_rows_are_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        Dataset.from_rows(rows, (1, 5))


def test_added_ids_follow_the_own_ones_and_may_take_one_over():
    own = IdMap("ab")
    ids = own.without_added()
    ids.add(["z", "a"])
    assert (ids.ids, own.ids, ids.without_added().ids) == (("a", "b", "z", "a"), ("a", "b"), ("a", "b"))
    assert ids.find("azx").tolist() == [3, 2, -1]
    assert dict(ids.positions) == {"a": 3, "b": 1, "z": 2}
