"""The time of every route, as one client sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.data import store
from benchmarks.report import duration, median_seconds, row, table
from penchant_models.data import Dataset
from tests.support.server import Server, Site

ROUNDS = 21


def run(inputs: list[Dataset], new_site: Callable[[], Site]) -> None:
    columns = [measure(data, new_site()) for data in inputs]
    table("Routes", "work", *(f"{len(data.ratings):,} ratings, {len(data.items):,} items" for data in inputs))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def measure(data: Dataset, site: Site) -> dict[str, str]:
    site.run("migrate")
    store(data, site.database())
    server, ids = site.serve(), data.items.ids
    for start in range(0, len(ids), 10_000):
        server.post("/items", [_described(ids[n], n) for n in range(start, min(start + 10_000, len(ids)))])
    versions = [server.train(activate="always") for _ in range(2)]
    calls = _calls(data, server, versions)
    seconds = {name: median_seconds(call, ROUNDS) for name, call in calls.items()}
    for kind in "ratings", "recommendations":
        seconds[f"export of all {kind}"] = median_seconds(lambda _: _download(server, kind), 1)  # noqa: B023
    job = server.post("/train", {"effort": "thorough"})
    seconds["a list, while the worker trains"] = median_seconds(calls["a list"], 20 * ROUNDS)
    server.http.delete(f"/jobs/{job['id']}")
    users = [entry["user"] for entry in server.get("/users", limit=1000)["users"]][::-1]
    seconds["deleting a user"] = median_seconds(lambda n: server.call("DELETE", f"/users/{users[n]}"), ROUNDS)
    seconds["deleting a rated item"] = median_seconds(
        lambda n: server.call("DELETE", f"/items/{ids[-1 - n]}", purge=True), ROUNDS
    )
    server.process.stop()
    return {name: duration(value) for name, value in seconds.items()}


def _described(item: str, n: int) -> dict[str, Any]:
    return {"item": item, "title": f"Title {n}", "features": {"genre": [f"g{n % 20}"], "year": 1950 + n % 70}}


def _calls(data: Dataset, server: Server, versions: list[int]) -> dict[str, Callable[[int], Any]]:
    """Each takes the number of the round, by which filters and boosts differ, so that they miss the caches."""
    ids, get, post = data.items.ids, server.get, server.post
    raters = np.flatnonzero(np.diff(data.ratings.offsets[:1000]))
    random = np.random.default_rng(0)

    def user() -> str:
        return str(random.choice(raters))

    def item() -> str:
        return ids[random.integers(len(ids))]

    def after_a_new_item(call: Callable[[], Any]) -> Callable[[int], Any]:
        return lambda n: (post("/items", _described(f"new-{random.integers(2**62)}", n)), call())

    pairs = [{"user": user(), "item": item()} for _ in range(10_000)]
    return {
        "a list": lambda _: server.top(user()),
        "a list of 1,000": lambda _: server.top(user(), n=1000),
        "by rating": lambda _: server.top(user(), order="rating"),
        "a narrow filter": lambda n: server.top(user(), where=[f"genre:g{n}", "year>=2010"]),
        "a boost": lambda n: server.listed(user=user(), boost=[{"where": {"genre": f"g{n}"}, "factor": 2}]),
        "explanations": lambda _: server.top(user(), explain=True),
        "diversity": lambda _: server.top(user(), diversity=0.5),
        "a visitor": lambda _: server.listed(ratings=[{"item": item(), "rating": data.scale.high} for _ in range(10)]),
        "a group of five": lambda _: server.listed(users=[user() for _ in range(5)]),
        "similar items": lambda _: get(f"/similar/{item()}"),
        "onboarding": lambda _: get(f"/onboard/{user()}"),
        "one prediction": lambda _: get("/predict", user=user(), item=item()),
        "10,000 predictions": lambda _: post("/predict", pairs),
        "100 ratings of an item": lambda _: get("/ratings", item=item()),
        "100 items": lambda _: get("/items"),
        "title search": lambda n: get("/items", q=f"title {n + 100}"),
        "`/stats`": lambda _: get("/stats"),
        "a new item, then a list": after_a_new_item(lambda: server.top(user())),
        "the same, filtered and by rating": after_a_new_item(
            lambda: server.top(user(), where="year>=2010", order="rating")
        ),
        "a new item, then similar items": after_a_new_item(lambda: get(f"/similar/{item()}")),
        "a version switch, then a list": lambda n: (post(f"/models/{versions[n % 2]}/activate"), server.top(user())),
    }


def _download(server: Server, kind: str) -> int:
    with server.http.stream("GET", f"/export/{kind}") as answer:
        return sum(map(len, answer.raise_for_status().iter_raw()))
