from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import in_path

ODD_IDS = [
    "007",
    "7",
    "A",
    "a",
    "é",
    "NA",
    "null",
    "1e5",
    "a/b",
    "50%",
    "a?b",
    "a b+c",
    "..",
    "x\n",
    "/",
    "'\"\\",
    "🎬" * 64,
]
ODD_IDS.append("123e4567-e89b-12d3-a456-426614174000")


def counts(created=0, updated=0, unchanged=0):
    return {"created": created, "updated": updated, "unchanged": unchanged}


def stored(server, **query):
    return [(row["user"], row["item"], row["rating"]) for row in server.get("/ratings", **query)["ratings"]]


def test_ids_stay_distinct_readable_and_deletable(server):
    assert server.post("/ratings", [{"user": name, "item": name, "rating": 3} for name in ODD_IDS])["created"] == len(
        ODD_IDS
    )
    for name in ODD_IDS:
        assert stored(server, user=name) == stored(server, item=name) == [(name, name, 3)]
        assert server.get(f"/recommend/{in_path(name)}")["user"] == name
        assert server.get(f"/similar/{in_path(name)}")["item"] == name
        assert server.get(f"/users/{in_path(name)}") == {"user": name, "features": {}, "ratings": 1}
        assert server.call("DELETE", "/ratings", user=name, item=name) == {"deleted": 1}
        assert server.call("DELETE", f"/items/{in_path(name)}") == {"deleted": 1}
    assert (server.get("/stats")["ratings"], server.get("/stats")["items"]) == (0, 0)


def test_a_json_integer_is_its_decimal_string(server):
    server.rate(196, 1, 3)
    assert server.rate("196", "1", 4) == counts(updated=1)
    assert server.get("/stats")["users"] == 1


def test_a_pair_twice_in_a_batch_keeps_the_later_value(server):
    batch = [{"user": "u", "item": "i", "rating": 2}, {"user": "u", "item": "i", "rating": 5}]
    assert server.post("/ratings", batch) == counts(created=1, unchanged=1)
    first = server.get("/ratings")
    assert server.post("/ratings", batch) == counts(unchanged=2)
    assert server.get("/ratings") == first
    assert stored(server) == [("u", "i", 5)]


def test_the_newest_timestamp_wins_and_a_tie_goes_to_the_later_arrival(server):
    server.rate("u", "i", 4, timestamp="2020-01-02")
    assert server.rate("u", "i", 1, timestamp="2020-01-01") == counts(unchanged=1)
    assert stored(server) == [("u", "i", 4)]
    assert server.rate("u", "i", 2, timestamp="2020-01-02") == counts(updated=1)
    assert stored(server) == [("u", "i", 2)]


def test_spellings_of_one_instant_agree(server):
    spellings = [
        1_600_000_000,
        1_600_000_000_000,
        "2020-09-13T12:26:40Z",
        "2020-09-13T20:26:40+08:00",
        "2020-09-13T12:26:40",
    ]
    server.post("/ratings", [{"user": "u", "item": n, "rating": 3, "timestamp": at} for n, at in enumerate(spellings)])
    assert {row["timestamp"] for row in server.get("/ratings")["ratings"]} == {"2020-09-13T12:26:40Z"}


def test_a_date_without_hyphens_is_a_date(server):
    server.rate("u", "i", 3, timestamp="20240115")
    assert server.get("/ratings")["ratings"][0]["timestamp"] == "2024-01-15T00:00:00Z"


def test_a_context_is_part_of_the_key_however_it_is_spelled(server):
    server.rate("u", "i", 2)
    assert server.rate("u", "i", 3, context={"day": "sun", "guests": 2}) == counts(created=1)
    assert server.rate("u", "i", 4, context={"guests": 2.0, "day": "sun"}) == counts(updated=1)
    assert [row["context"] for row in server.get("/ratings")["ratings"]] == [{}, {"day": "sun", "guests": 2}]
    assert server.call("DELETE", "/ratings", user="u", item="i") == {"deleted": 2}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ('"item": "i", "rating": NaN', "[1].rating"),
        ('"item": "i", "rating": 1e999', "[1].rating"),
        ('"item": "i", "rating": true', "[1].rating"),
        ('"item": "i", "rating": "4"', "[1].rating"),
        ('"item": "i", "rating": 6', "[1].rating: 6 is outside the scale, 1 to 5"),
        ('"item": "\\ud800", "rating": 3', "[1].item"),
        ('"item": "a\\u0000", "rating": 3', "[1].item"),
        ('"item": "", "rating": 3', "[1].item"),
        ('"item": 1.5, "rating": 3', "[1].item"),
        (f'"item": "{"é" * 129}", "rating": 3', "[1].item: is 258 bytes long"),
        ('"item": "i", "rating": 3, "timestamp": "2999-01-01T00:00:00Z"', "[1].timestamp"),
        ('"item": "i", "rating": 3, "timestamp": "0001-01-01T00:00:00+08:00"', "[1].timestamp"),
        ('"item": "i", "rating": 3, "context": {"a": [1]}', "[1].context.a"),
        ('"item": "i", "rating": 3, "context": {"\\ud800": 1}', "[1].context"),
        ('"item": "i", "rating": 3, "stars": 3', "[1].stars: unknown field"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(server, fields, named):
    body = f'[{{"user": "u", "item": "fine", "rating": 3}}, {{"user": "u", {fields}}}]'
    assert named in server.refused(422, "POST", "/ratings", content=body, headers={"Content-Type": "application/json"})
    assert [server.get("/stats")[name] for name in ("ratings", "users", "items")] == [0, 0, 0]


def test_a_body_that_is_not_json_is_explained(server):
    assert "Content-Type" in server.refused(415, "POST", "/ratings", content="{}")
    assert "line 1" in server.refused(
        422, "POST", "/ratings", content="{", headers={"Content-Type": "application/json"}
    )


def test_deleting_needs_both_ids(server):
    server.rate("u", "i", 3)
    assert "item" in server.refused(422, "DELETE", "/ratings", params={"user": "u"})
    assert server.call("DELETE", "/ratings", user="u", item="other") == {"deleted": 0}
    assert stored(server) == [("u", "i", 3)]


@pytest.mark.parametrize("query", [{}, {"user": "1"}, {"item": "2"}])
def test_pages_cover_every_rating_once(server, query):
    server.post(
        "/ratings",
        [{"user": u, "item": i, "rating": 3, "context": {"c": c}} for u in range(3) for i in range(4) for c in "ab"],
    )
    seen, cursor = [], ""
    while cursor is not None:
        page = server.get("/ratings", limit=5, cursor=cursor, **query)
        seen, cursor = seen + page["ratings"], page["next_cursor"]
    assert seen == server.get("/ratings", **query)["ratings"]
    assert len(seen) == {(): 24, ("user",): 8, ("item",): 6}[tuple(query)]
    assert "cursor" in server.refused(422, "GET", "/ratings", params={"cursor": "nonsense"})


def test_one_bad_request_does_not_fail_those_committed_with_it(server):
    def post(n):
        return server.http.post(
            "/ratings", json={"user": n % 7, "item": n, "rating": 9 if n % 5 == 0 else 3}
        ).status_code

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(post, range(200))) == [422 if n % 5 == 0 else 200 for n in range(200)]
    assert [server.get("/stats")[name] for name in ("ratings", "users", "items")] == [160, 7, 160]


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 10), (-10, 10), (0.1, 0.3)])
def test_any_scale_round_trips_and_bounds_predictions(server, low, high):
    server.call("PATCH", "/settings", {"rating_min": low, "rating_max": high})
    rows = [
        {"user": u, "item": i, "rating": low if u == 0 else (low, high, (low + high) / 2)[i % 3]}
        for u in range(6)
        for i in range(6)
    ]
    server.post("/ratings", rows)
    assert [rating for _, _, rating in stored(server)] == [row["rating"] for row in rows]
    server.train()
    for found in server.post("/predict", [{"user": row["user"], "item": row["item"]} for row in rows])["predictions"]:
        assert low <= found["low"] <= found["high"] <= high
        assert low <= found["rating"] <= high
        assert found["source"] == "personal"


def test_a_scale_in_use_can_only_be_widened(server):
    server.rate("u", "i", 3)
    assert "widened" in server.refused(409, "PATCH", "/settings", json={"rating_max": 4})
    assert server.call("PATCH", "/settings", {"rating_max": 10}) == {"rating_min": 1, "rating_max": 10, "goal": []}
    assert server.rate("u", "j", 10) == counts(created=1)
