"""The time of every route, console page and command, as one client sees it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import store
from benchmarks.report import duration, median_seconds, row, table, timed
from penchant_models.data import Dataset
from tests.support.server import Server, Site

ROUNDS = 21
PAGES = {
    "Overview": "/",
    "Events": "/console/events",
    "a scenario": "/console/scenario?name=home",
    "an experiment": "/console/experiment?name=test",
    "Models": "/console/models",
    "a search": "/console/explore?q=title+7",
    "a user": "/console/user?id=0",
    "an item": "/console/item?id=ITEM",
    "Try it": "/console/try",
    "a poll": "/console/stamps",
}


def run(inputs: list[Dataset], new_site: Callable[[], Site]) -> None:
    columns = [measure(data, new_site()) for data in inputs]
    table("Routes", "work", *(f"{len(data.ratings):,} ratings, {len(data.items):,} items" for data in inputs))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def measure(data: Dataset, site: Site) -> dict[str, str]:
    store(data, site)
    server, ids = site.serve(), data.items.ids
    for start in range(0, len(ids), 10_000):
        server.post("/items", [_described(ids[n], n) for n in range(start, min(start + 10_000, len(ids)))])
    versions = [server.train(activate="always") for _ in range(2)]
    server.post("/events", [{"user": n % 500, "item": ids[n * 7 % len(ids)], "type": "view"} for n in range(10_000)])
    server.call("PUT", "/scenarios/home", {})
    server.post("/experiments", {"name": "test", "scenario": "home", "arms": {"a": {}, "b": {"order": "trending"}}})
    calls = _calls(data, server, versions)
    seconds = {name: median_seconds(call, ROUNDS) for name, call in calls.items()}
    seconds |= {f"console: {name}": _page_seconds(server, path.replace("ITEM", ids[0])) for name, path in PAGES.items()}
    for command in ("stats",), ("models",), ("recommend", 0), ("similar", ids[0]):
        seconds[f"`penchant {command[0]}`"] = timed(partial(site.run, *command, check=False))[0]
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
        "trending": lambda _: server.top(user(), order="trending"),
        "newest": lambda _: server.top(user(), order="newest"),
        "`explore`": lambda _: server.top(user(), explore=0.3),
        "`max_per`": lambda _: server.top(user(), max_per="genre:1"),
        "a cart of five": lambda _: post("/similar", {"items": [item() for _ in range(5)], "user": user()}),
        "a page of three rows": lambda _: post(
            "/page", {"user": user(), "rows": [{}, {"because": True}, {"order": "newest"}]}
        ),
        "one event": lambda _: post("/events", {"user": user(), "item": item(), "type": "view"}),
        "100 events of a type": lambda _: get("/events", type="view"),
        "one user's export": lambda _: get("/export/user", user=user()),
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


def _page_seconds(server: Server, path: str) -> float:
    return median_seconds(lambda _: server.http.get(path).raise_for_status(), 5)


def _download(server: Server, kind: str) -> int:
    with server.http.stream("GET", f"/export/{kind}") as answer:
        return sum(map(len, answer.raise_for_status().iter_raw()))
