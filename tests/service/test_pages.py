"""Pages of rows, and what goes with a cart."""

import random
import time

import pytest

from penchant.client import Client
from tests.support import world

USER = "horror-fan-0"


def ids(answer):
    return [entry["item"] for entry in answer["items"]]


def test_a_page_gives_each_row_its_own_list_less_what_is_above(trained):
    rows = [{}, {"order": "trending"}, {"where": {"genre": "horror"}, "n": 5}, {"order": "newest", "fields": ["year"]}]
    shown = []
    for row, answer in zip(rows, trained.post("/page", {"user": USER, "rows": rows})["rows"], strict=True):
        assert answer["items"] == trained.post("/recommend", row | {"user": USER, "exclude": shown})["items"]
        shown += ids(answer)
    assert len(set(shown)) == 35


def test_because_rows_name_the_latest_favourites_that_may_be_shown(trained):
    for item, stars in ("drama-1", 5), ("comedy-1", 5), ("horror-2", 5), ("drama-2", 4), ("horror-1", 1):
        trained.rate("ada", item, stars)
    trained.call("PATCH", "/items/horror-2", {"hidden": True})
    with Client(trained.url) as client:
        rows = client.page("ada", [{"because": True, "n": 5}] * 2)
        [nobody] = client.page(None, [{"because": True}])
        [visitor] = client.page(None, [{"because": True}], events=[{"item": "drama-3", "type": "view"}])
    assert [(row.because.title, row.because.rating) for row in rows] == [("Comedy 1", 5), ("Drama 1", 5)]
    assert [set(world.genres(entry.item for entry in row.items)) for row in rows] == [{"comedy"}, {"drama"}]
    assert (nobody.because, len(nobody.items), visitor.because.item, visitor.because.type) == (
        None,
        10,
        "drama-3",
        "view",
    )


def test_no_row_takes_a_later_rows_pin_or_subject_or_what_any_has_shown(trained):
    first, second = trained.top("stranger", n=2)
    rows = [{}, {"similar_to": second, "pin": [{"item": first, "position": 2}]}]
    page = trained.post("/page", {"rows": rows})["rows"]
    more = [row | {"cursor": answer["next_cursor"]} for row, answer in zip(rows, page, strict=True)]
    shown = [item for answer in page + trained.post("/page", {"rows": more})["rows"] for item in ids(answer)]
    assert (len(set(shown)), shown[11], second in shown) == (40, first, False)
    rows = [
        {"pin": [{"item": second, "position": 1}]},
        {"similar_to": second, "pin": [{"item": first, "position": 11}]},
    ]
    assert ids(trained.post("/page", {"rows": rows})["rows"][0])[0] == first


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{}] * 21, "at most 20"),
        ([{"because": True, "similar_to": "a"}], "`similar_to` cannot be combined with `because`"),
        ([{"similar_to": "a", "order": "newest"}], "rows[0]: `similar_to` cannot be combined with `order`"),
        ([{"by": "content"}], "`by` needs"),
        ([{"similar_to": "a", "by": "purchse"}], "no event has had the type 'purchse'"),
        ([{"pin": [{"item": "a", "position": 1}]}] * 2, "'a' is pinned in two rows"),
        ([{}, {"fields": ["prise"]}], "rows[1].fields: no item"),
        ([{"version": 1}], "for the whole page"),
        ([{}, {"user": "ada"}], "rows[1].user: unknown field"),
    ],
)
@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_contradictory_rows_are_named(server, rows, cause):
    assert cause in server.refused(422, "POST", "/page", json={"rows": rows})


def test_bought_together_viewed_together_and_looks_alike_differ(server):
    """Shoppers compare a camera with its rival, and buy it with its own lens. On another day they buy tea."""
    draw, rows = random.Random(0), []
    for user in range(300):
        n, began = draw.randrange(10), time.time() - draw.uniform(2e5, 2e6)
        visit = [
            (f"camera-{n}", "view"),
            (f"camera-{n ^ 1}", "view"),
            (f"camera-{n}", "purchase"),
            (f"lens-{n}", "purchase"),
        ]
        rows += [
            {"user": user, "item": item, "type": kind, "timestamp": began + at} for at, (item, kind) in enumerate(visit)
        ]
        rows.append({"user": user, "item": f"tea-{n}", "type": "purchase", "timestamp": began + 1e5})
    server.post("/events", rows)
    server.train()
    server.post("/items", [{"item": item, "title": "Zenith rangefinder"} for item in ("camera-2", "poster")])
    for by, first in ("Purchase", "lens-2"), ("view", "camera-3"), ("content", "poster"):
        assert ids(server.get("/similar/camera-2", by=by))[0] == first
    with Client(server.url) as client:
        pinned = client.similar("camera-2", pin=[{"item": "poster", "position": 1}]).items
        assert (pinned[0].item, client.similar_to("camera-2", by="view").items[0].item) == ("poster", "camera-3")
        cart = client.similar_to(["camera-2", "camera-7", "unheard of"], by="purchase").items
    assert ({entry.item for entry in cart[:2]}, len(cart)) == ({"lens-2", "lens-7"}, 10)


def test_a_cart_may_be_in_a_users_order(trained):
    def genres(user):
        cart = {"items": ["horror-0", "comedy-0"], "user": user, "n": 4}
        return set(world.genres(ids(trained.post("/similar", cart))))

    assert (genres("horror-fan-0"), genres("comedy-fan-1")) == ({"horror"}, {"comedy"})
    assert ids(trained.post("/similar", {"items": ["drama-4"]})) == ids(trained.get("/similar/drama-4"))
