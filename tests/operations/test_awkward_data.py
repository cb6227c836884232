"""Data of the kinds that have broken other recommenders."""

import random
import re
import time
from pathlib import Path

from tests.support import world

FANS = [f"{world.GENRES[n % 3]}-fan-{n}" for n in range(12)]


def peak_bytes(process):
    """Waits for the process. Its `ru_maxrss` would include the test runner's own peak."""
    peak = 0
    while process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(found[1]) * 1024
        time.sleep(0.05)
    return peak


def test_a_number_in_a_file_in_json_and_as_a_string_is_one_user(server):
    server.http.post("/import/ratings", content="user,item,rating\n196,alien,3\n").raise_for_status()
    server.rate(196, "dune", 4)
    server.rate("196", "heat", 5)
    assert [(user["user"], user["ratings"]) for user in server.get("/users")["users"]] == [("196", 3)]


def test_the_same_data_on_another_scale_gives_nearly_the_same_lists(trained):
    expected = [set(trained.top(fan)) for fan in FANS]
    for factor in 0.2, 20:
        for user in trained.get("/users", limit=1000)["users"]:
            trained.call("DELETE", f"/users/{user['user']}")
        trained.call("PATCH", "/settings", {"rating_min": factor, "rating_max": 5 * factor})
        trained.post("/ratings", [row | {"rating": row["rating"] * factor} for row in world.ratings()])
        trained.train(activate="always")
        shared = [len(items.intersection(trained.top(fan))) for items, fan in zip(expected, FANS, strict=True)]
        assert sum(shared) >= 0.9 * 10 * len(FANS)


def test_a_wild_learning_rate_or_feature_leaves_a_finite_model_serving(trained):
    trained.post("/items", [{"item": f"horror-{n}", "features": {"gross": 1e9 if n else 1e-9}} for n in range(10)])
    trained.post("/users", [{"user": fan, "features": {"income": n * 1e9}} for n, fan in enumerate(FANS)])
    for request in {"algorithm": "cpmf", "params": {"learning_rate": 10}}, {"algorithm": "fm"}:
        trained.train(**request)
        loved, hated = (trained.get("/predict", user=FANS[0], item=item)["rating"] for item in ("horror-5", "drama-5"))
        assert 5 >= loved > hated >= 1


def test_a_user_who_rated_only_untrained_items_gets_popular_ones_labelled_as_such(trained):
    trained.rate("early-bird", "released-today", 5)
    entries = trained.get("/recommend/early-bird")["items"]
    assert [entry["source"] for entry in entries] == ["popular"] * 10
    assert 1 <= trained.get("/predict", user="early-bird", item="also-unknown")["rating"] <= 5


def test_a_model_of_three_items_lists_the_one_that_is_left(server):
    server.post("/ratings", [{"user": user, "item": item, "rating": 4} for user, item in ("ax", "ay", "by", "bz")])
    server.train()
    assert (server.top("a"), server.top("a", offset=1)) == (["z"], [])


def test_memory_follows_the_ratings_and_not_users_times_items(sqlite_site):
    users, items, draw = 10_000, 100_000, random.Random(0)
    pairs = [(item % users, item) for item in range(items)] + [(n % users, draw.randrange(300)) for n in range(30_000)]
    lines = (f"u{user},i{item},{draw.randint(1, 5)}\n" for user, item in pairs)
    (sqlite_site.folder / "sparse.csv").write_text("user,item,rating\n" + "".join(lines))
    for command in "import sparse.csv", "train", "export recommendations lists.csv":
        process = sqlite_site.spawn(*command.split())
        peak = peak_bytes(process.popen)
        assert process.popen.returncode == 0, process.log
        assert 0 < peak < users * items * 4 / 2  # half of one dense float32 matrix
    assert len((sqlite_site.folder / "lists.csv").read_text().splitlines()) == 1 + 10 * users
