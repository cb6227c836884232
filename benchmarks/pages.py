"""A page of five rows in one call, against the same five lists in five."""

import http.client
import json
import statistics
from collections.abc import Callable
from typing import Any

import psutil

from benchmarks.data import numbered, store
from benchmarks.load import LOAD_CORE, SERVER_CORE, on_core
from benchmarks.report import duration, row, table, timed
from penchant_models.data import Dataset
from tests.support.server import Site

USERS, ROUNDS = 500, 5
ROWS = [{}, {"because": True}, {"order": "trending"}, {"order": "newest"}, {"where": {"genre": "3"}}]


def run(data: Dataset, site: Site) -> None:
    store(data := numbered(data), site)
    setup = site.serve()
    setup.post(
        "/items", [{"item": item, "features": {"genre": str(int(item) % 10)}} for item in data.items.ids[:10_000]]
    )
    setup.train()
    setup.process.stop()
    table("A page of five rows", "users", "time", "five calls", "one call", "ratio")
    for users, settings in ("just active", {"cache_megabytes": 0}), ("cached", {}):
        with on_core(SERVER_CORE):
            server = site.serve("--no-worker", **settings)
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
        with on_core(LOAD_CORE):
            rounds = _rounds(connection, psutil.Process(server.process.popen.pid), min(USERS, data.ratings.n_users))
        for at, clock in enumerate(("the client's wait", "the server's CPU")):
            apart, together = (statistics.median(one[way][at] for one in rounds) for way in range(2))
            row(users, clock, duration(apart), duration(together), f"{together / apart:.2f}")
        server.process.stop()


def _rounds(
    connection: http.client.HTTPConnection, server: psutil.Process, users: int
) -> list[list[tuple[float, ...]]]:
    def post(path: str, body: dict[str, Any]) -> Any:
        connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())

    def page(user: int) -> Any:
        return post("/page", {"user": user, "rows": ROWS})["rows"]

    favourites = [page(user)[1]["because"] for user in range(users)]

    def lists(user: int) -> None:
        shown: list[str] = []
        for options in ROWS:
            if "because" in options:
                answer = post("/similar", {"items": [(favourites[user] or {"item": "0"})["item"]], "exclude": shown})
            else:
                answer = post("/recommend", {"user": user, "exclude": shown, **options})
            shown += [entry["item"] for entry in answer["items"]]

    def measure(work: Callable[[int], object]) -> tuple[float, float]:
        before = sum(server.cpu_times()[:2])
        return timed(lambda: list(map(work, range(users))))[0] / users, (sum(server.cpu_times()[:2]) - before) / users

    return [[measure(lists), measure(page)] for _ in range(ROUNDS)]
