"""Pins, caps, fields, dates and cursors."""

import csv
import io
import json
import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from penchant import limits
from tests.support import world

USER = "horror-fan-0"
SHELF = {
    entry["item"]: entry["features"] | {"tags": [f"t{n % 7}", f"t{n % 11}"]} | ({"brand": f"b{n % 4}"} if n % 9 else {})
    for n, entry in enumerate(world.items())
}


@pytest.fixture
def shop(trained):
    trained.post("/items", [{"item": item, "features": features} for item, features in SHELF.items()])
    return trained


def ids(answer):
    return [entry["item"] for entry in answer["items"]]


def values(item, name):
    value = SHELF[item].get(name, [])
    return set(value) if isinstance(value, list) else {value}


def is_within(items, caps):
    counts = Counter((name, value) for item in items for name in caps for value in values(item, name))
    return all(count <= caps[name] for (name, _), count in counts.items())


def reference(order, pins, caps):
    """The plain list, less what would pass a cap, with the pins put in."""
    kept = []
    for item in order:
        if item not in pins.values() and is_within([*pins.values(), *kept, item], caps):
            kept.append(item)
    for position in sorted(pins):
        kept.insert(position - 1, pins[position])
    return kept


def test_the_rules_agree_with_a_plain_reference_by_offset_and_by_cursor(shop):
    draw, hidden, dismissed = random.Random(0), "horror-3", "drama-1"
    shop.call("PATCH", f"/items/{hidden}", {"hidden": True})
    shop.post("/events", {"user": USER, "item": dismissed, "type": "dismiss"})
    routes = [("/recommend", {"order": order}) for order in ("score", "trending", "newest", "rating")]
    routes += [("/similar", {"items": ["horror-0", "comedy-2"]}), ("/similar", {"items": ["drama-5"], "by": "content"})]
    for _ in range(60):
        (path, options), since = draw.choice(routes), draw.choice((1990, 2005, 2017))
        options = options | {"user": USER, "where": {"year": {"gte": since}}, "exclude": draw.sample(sorted(SHELF), 9)}
        options["boost"] = [{"where": {"brand": "b1"}, "factor": draw.choice((1, 30))}]
        caps = {name: draw.randint(1, 6) for name in draw.sample(["brand", "tags", "genre"], draw.randint(0, 2))}
        asked = dict(
            zip(
                draw.sample(range(1, 25), 4),
                dict.fromkeys([*draw.sample(sorted(SHELF), 3), hidden, dismissed]),
                strict=False,
            )
        )
        out = {hidden, dismissed, *options["exclude"], *options.get("items", ())}
        pins = {at: item for at, item in asked.items() if item not in out and SHELF[item]["year"] >= since}
        ruled = options | {"max_per": caps, "pin": [{"item": item, "position": at} for at, item in asked.items()]}
        if not is_within(pins.values(), caps):
            assert "max_per" in shop.refused(422, "POST", path, json=ruled)
            continue
        expected, n = reference(ids(shop.post(path, options | {"n": 100})), pins, caps), draw.randint(4, 15)
        assert ids(shop.post(path, ruled | {"n": n, "offset": n})) == expected[n : 2 * n]
        fed, cursor = [], None
        while cursor or not fed:
            page = shop.post(path, ruled | {"n": n, "cursor": cursor})
            fed, cursor = fed + ids(page), page["next_cursor"]
        assert fed == expected


def test_a_query_spells_the_rules_for_every_list_route(shop):
    query = {"pin": "drama-29:2", "max_per": "brand:1", "fields": "brand,year", "where": "brand:b1"}
    for path in f"/recommend/{USER}", "/similar/horror-0", f"/onboard/{USER}":
        answer = shop.get(path, **query)
        assert [entry["features"] for entry in answer["items"]] == [{"brand": "b1", "year": 2019}]
        assert (answer["items"][0]["source"], answer["next_cursor"]) == ("pinned", None)
        first = shop.get(path, n=4, offset=2)
        assert not set(ids(shop.get(path, n=6))) & set(ids(shop.get(path, cursor=first["next_cursor"])))


def test_a_cursor_repeats_nothing_after_ratings_edits_and_a_retrain(shop):
    first = shop.get(f"/recommend/{USER}", pin="drama-29:13")
    shop.rate(USER, first["items"][0]["item"], 1)
    shop.call("DELETE", f"/items/{first['items'][1]['item']}", purge=True)
    shop.train()
    second = ids(shop.get(f"/recommend/{USER}", pin="drama-29:13", cursor=first["next_cursor"]))
    assert (len(second), set(second) & set(ids(first)), second[2]) == (10, set(), "drama-29")


def test_a_cursor_is_refused_past_its_depth(shop, monkeypatch):
    monkeypatch.setattr(limits, "CURSOR_DEPTH", 15)
    cursor = shop.get(f"/recommend/{USER}")["next_cursor"]
    assert "limit of 15" in shop.refused(422, "GET", f"/recommend/{USER}", params={"cursor": cursor})
    assert "next_cursor" in shop.refused(422, "GET", f"/recommend/{USER}", params={"cursor": cursor[:-3]})


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("fields=prise", "fields: no item has ever had a feature named 'prise'"),
        ("max_per=brnd:2", "max_per: no item has ever had a feature named 'brnd'"),
        ("max_per=brand", "must look like brand:2"),
        ("max_per=brand:0", "max_per.brand"),
        ("pin=a:1&pin=b:1", "the position 1 is there twice"),
        ("pin=a:1&pin=a:2", "the item 'a' is there twice"),
        ("&".join(f"pin={n}:{n}" for n in range(1, 102)), "at most 100"),
        ("cursor=abc&offset=1", "`cursor` cannot be combined with `offset`"),
        ("cursor=%C3%A9", "cursor"),
        ("where=year>=yesterday", "now-7d"),
        ("where=brand>=now-7d", "no item's 'brand' is one ISO"),
        ("where=year>=2000-01-01", "to compare with a date"),
        ("where=sold>=2000", "holds dates"),
        ("where=sold>=now-6M", "s, m, h, d or w"),
    ],
    ids=lambda value: value[:25],
)
@pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)
def test_bad_rules_are_named(server, query, cause):
    server.post("/items", {"item": "a", "features": {"brand": "Acme", "year": 1999, "sold": "2001-02-03"}})
    assert cause in server.refused(422, "GET", f"/recommend/{USER}?{query}")


def test_dates_are_compared_as_instants(server):
    now = datetime.now(UTC)
    dates = {
        "day": "2024-01-31",
        "evening": "2024-01-31T22:00:00",
        "abroad": "2024-01-31T22:00:00-05:00",
        "recent": (now - timedelta(days=3)).isoformat(),
        "seconds": int(now.timestamp()) - 3600,
        "milliseconds": int(now.timestamp() + 3600) * 1000,
        "unknown": "to be announced",
    }
    server.post("/items", [{"item": item, "features": {"at": value}} for item, value in dates.items()])

    def within(*terms):
        return set(server.top("ada", where=terms))

    assert within("at<=2024-01-31") == {"day", "evening"}
    assert within("at>2024-01-31", "at<2024-02-01T06:00:00+01:00") == {"abroad"}
    assert within("at>=now-7d", "at<=now") == {"recent", "seconds"}
    assert within("at>now+30m") == set(server.listed(where={"at": {"gt": "now"}})) == {"milliseconds"}
    server.post("/items", {"item": "soon", "features": {"at": time.time() + 1}})
    assert "soon" not in within("at<now")
    time.sleep(2.1)
    assert "soon" in within("at<now")


def test_the_export_and_the_commands_follow_the_rules(shop, trained_site):
    query = {"n": 3, "pin": "drama-29:2", "max_per": "genre:1", "fields": "year"}
    expected = shop.get(f"/recommend/{USER}", **query)["items"]
    flags = [word for name, value in query.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert json.loads(trained_site.run_inline("recommend", USER, "--json", *flags).stdout)["items"] == expected
    for text in (
        shop.http.get("/export/recommendations", params=query).text,
        trained_site.run_inline("export", "recommendations", *flags).stdout,
    ):
        rows = [row for row in csv.DictReader(io.StringIO(text)) if row["user"] == USER]
        assert [(row["item"], json.loads(row["features"])) for row in rows] == [
            (one["item"], one["features"]) for one in expected
        ]
    assert "drama-29" in trained_site.run_inline("similar", "horror-0", "horror-1", "--user", USER, *flags).stdout
    assert "Horror" in trained_site.run_inline("page", USER, '[{"because": true}, {"order": "trending"}]').stdout
