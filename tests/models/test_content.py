"""Items that are known by their words, their labels or their embeddings."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant_models import Dataset, Description, Recommender, TrainConfig, fit, load, save
from penchant_models.data import IdMap, Scale
from penchant_models.kernels.borrowing import RIDGE
from penchant_models.kernels.cosine import IN_LISTS
from penchant_models.lists import Query
from penchant_models.rating.model import EXPLORE
from penchant_models.retrieval.documents import documents
from tests.models.films import FEATURES, GENRES, genres, names, rows, taste_of

WORDS = {
    "horror": "haunted crypt ghost curse",
    "comedy": "clumsy butler wedding prank",
    "drama": "widow letter trial war",
}
FAN = {f"horror-{n}": 5 for n in range(3, 9)}


def title(name):
    genre, number = name.split("-")
    words = WORDS[genre].split()
    return f"The {words[int(number) % 4]} {words[(int(number) // 4 + int(number) + 1) % 4]} {number}"


def embedding(name):
    """All lie near one direction, as a language model's do."""
    vector = np.random.default_rng(list(name.encode())).normal(3, 0.2, 24)
    vector[GENRES.index(name.split("-")[0])] += 2
    return vector


DESCRIBED = {
    "title": lambda name: Description(title(name)),
    "embedding": lambda name: Description(embedding=embedding(name)),
}


@cache
def trained_on(kind):
    data = Dataset.from_rows(rows(), (1, 5), descriptions={name: DESCRIBED[kind](name) for name in FEATURES})
    return fit(data, TrainConfig(algorithm="fm", effort="quick"))


def with_new(kind, each=1):
    new = [f"{genre}-{100 + n}" for genre in GENRES for n in range(each)]
    return trained_on(kind).with_items({}, {name: DESCRIBED[kind](name) for name in new})


def untrained(features=None, descriptions=None):
    return Recommender.from_counts(IdMap([]), [], [], Scale(1, 5)).with_items(features or {}, descriptions)


def nearest(model, item, n=1):
    return names(model, model.similar_to(model.items.positions[item], Query(n=n)))


def terms(description):
    return set(np.frombuffer(documents([{}], [description])[0].terms, np.int32) >> 10)


@pytest.mark.parametrize(
    ("asked", "other", "like"),
    [
        ("Star Wars: The Last Jedi", "Star Trek", "Star Wars: A New Hope"),
        ("AMELIE", "Emily", "Amélie de Montmartre"),
        ("running shoes", "winter coat", "shoe for a runner"),
        ("Война и мир", "Анна Каренина", "Войны миров"),
        ("星球大战前传", "泰坦尼克号", "新星球大战归来"),
        ("となりのトトロ", "千と千尋の神隠し", "トトロのぬいぐるみ"),
        ("รองเท้าวิ่งผู้ชาย", "หม้อหุงข้าวไฟฟ้า", "ขายรองเท้าวิ่ง"),
        ("운동화를 샀다", "겨울 외투", "새 운동화"),
        ("كِتَاب الطبخ", "ساعة يد", "كتاب جديد"),
        ("हिन्दी किताब", "लाल जूते", "नई किताब"),
        ("ＩＰＨＯＮＥ手机壳", "电饭锅", "iphone 15"),
    ],
)
@pytest.mark.parametrize("field", ["title", "text"])
def test_words_count_in_any_script_with_no_training(asked, other, like, field):
    model = untrained({}, {text: Description(**{field: text}) for text in (other, asked, like)})
    assert nearest(model, asked) == [like]


def test_tags_count_with_no_training():
    tags = {"first": ["rice", "dal"], "second": ["soup", "bread"], "third": ["jam", "soup"]}
    assert nearest(untrained({name: {"tags": own} for name, own in tags.items()}), "second") == ["third"]


def test_near_numbers_are_alike():
    assert nearest(untrained({str(year): {"year": year} for year in (2015, 1951, 1994, 1997)}), "1994", 2) == [
        "1997",
        "1951",
    ]


def test_markup_is_not_words():
    marked = """<div class="box"><style>p {color: red}</style><p>Caf&eacute;&nbsp;<b>table</b></p><!-- note -->
    <script>var hidden = 1 < 2</script><a href="https://example.org/shop">legs</a> https://example.org/more</div>"""
    assert terms(Description(text=marked)) == terms(Description(text="cafe table legs"))
    assert terms(Description(text="<p>Use &lt;script&gt; tags</p>")) == terms(Description(text="use script tags"))
    assert terms(Description(text="&lt;p&gt;Use tags&lt;/p&gt;")) == terms(Description(text="use tags"))
    assert terms(Description(text="官网https://example.org，保温杯")) == terms(Description(text="官网 保温杯"))
    assert terms(Description(text="1 < 2 and 3 > 2")) == terms(Description(text="1 2 and 3 2"))


@settings(max_examples=200, derandomize=True, database=None)
@given(
    st.text(),
    st.text(),
    st.dictionaries(st.text(min_size=1), st.text() | st.lists(st.text()) | st.floats() | st.booleans()),
)
def test_any_text_can_be_read_and_an_item_is_nearest_to_its_twin(name, text, features):
    own = Description(name, text)
    model = untrained({"other": {"tag": "☃"}, "a": features, "b": features}, {"a": own, "b": own})
    if model.ranker.content.describes(1):
        assert model.ranker.content.cosines(1, np.array([2], np.int32)) == pytest.approx([1], abs=0.02)


@pytest.mark.parametrize("text", ["&#" + "9" * 5000, "<script " * 30_000, "<a" * 100_000, "ﷺ" * 80_000, "x" * 250_000])
def test_awkward_text_is_read(text):
    assert terms(Description("word", text)) >= terms(Description("word"))


def test_embeddings_must_be_finite_and_of_one_length():
    with pytest.raises(ValueError, match="finite"):
        untrained({}, {"a": Description(embedding=[1, np.nan])})
    with pytest.raises(ValueError, match="one length, not 2 and 3"):
        untrained({}, {"a": Description(embedding=[1, 0]), "b": Description(embedding=[1, 0, 0])})


@pytest.mark.parametrize("kind", DESCRIBED)
def test_a_new_item_has_neighbours_reaches_those_it_suits_and_counts_in_a_history(kind):
    model = with_new(kind)
    assert {name.split("-")[0] for name in nearest(model, "comedy-100", 10)} == {"comedy"}
    listed = names(model, model.top([taste_of(model, FAN)], Query()))
    assert [name for name in listed if name.endswith("100")] == ["horror-100"]
    for genre in GENRES:
        assert genres(model, model.top([taste_of(model, {f"{genre}-100": 5})], Query())).count(genre) >= 8


@pytest.mark.parametrize("kind", DESCRIBED)
def test_a_saved_model_keeps_its_content(kind, tmp_path):
    save(trained_on(kind), tmp_path)
    new = {"horror-100": DESCRIBED[kind]("horror-100")}
    assert load(tmp_path).with_items({}, new).recommend(FAN) == trained_on(kind).with_items({}, new).recommend(FAN)


def test_a_new_item_borrows_by_kernel_ridge_regression():
    model = with_new("title")
    model.top([taste_of(model, FAN)], Query(candidates=np.array([model.trained], np.int32)))
    content = model.ranker.content
    row = content.arrays.rows[IN_LISTS, model.trained]
    near = content.arrays.neighbours[row]
    cosines = np.array([content.cosines(item, near) for item in (*near, model.trained)])
    kernel = 0.4 * cosines + 0.6 * cosines**2
    expected = np.linalg.solve(kernel[:-1] + RIDGE * np.eye(len(near)), kernel[-1])
    np.testing.assert_allclose(content.arrays.weights[row], expected, atol=0.01)


def test_a_huge_batch_of_new_items_does_not_take_over_lists_but_is_ordered_by_content():
    model = with_new("title", each=4000)
    taste, new = taste_of(model, FAN), np.arange(model.ranker.size) >= model.trained
    assert model.top([taste], Query()).items.max() < model.trained
    assert set(genres(model, model.top([taste], Query(allowed=new)))) == {"horror"}


def test_reasons_say_when_they_rest_on_content():
    model = with_new("title")
    taste, items = taste_of(model, FAN), model.items.find(["horror-100", "horror-0"])
    new, known = model.explain(taste, items, Query())
    assert [reason.content for reason in new] == [True] * 3
    assert [reason.content for reason in known] == [False] * 3


def test_exploring_gives_its_share_to_suitable_new_items_and_spreads_it():
    model, shown = with_new("title", each=10), Counter()
    taste = taste_of(model, FAN)
    for seed in range(200):
        page = model.top([taste], Query(explore=0.2, seed=seed))
        assert (page.sources == EXPLORE).sum() == 2
        shown.update(model.items.at(page.items[page.sources == EXPLORE]))
    suitable = [shown[f"horror-{100 + n}"] for n in range(10)]
    assert sum(suitable) > 0.7 * shown.total()
    assert (min(suitable) > 2, max(suitable) < 0.3 * sum(suitable)) == (True, True)


def test_a_small_share_is_met_over_many_users():
    model = with_new("title", each=10)
    taste, query = taste_of(model, FAN), Query(explore=0.03)
    pages = (model.top([taste], replace(query, seed=seed * 7919)) for seed in range(300))
    assert sum((page.sources == EXPLORE).sum() for page in pages) == pytest.approx(90, abs=15)
