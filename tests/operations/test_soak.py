import gc
import random
import statistics
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from penchant_models import artifact
from tests.operations.tools import children, entries, size
from tests.support import world
from tests.support.server import http_client

pytestmark = pytest.mark.drill

USERS = 2000
# A round is a retrain beside so many requests, and then a sample of memory. As the requests are counted and not timed,
# the data grows by the same amount on a slow machine as on a quick one.
ROUNDS, REQUESTS = 20, size(100, 3000)


def mixed(http, number):
    """The users and items are bounded, so the data stops growing, and memory should too."""
    draw = random.Random(number)
    user, item = f"guest-{draw.randrange(USERS)}", f"{draw.choice(world.GENRES)}-{draw.randrange(world.PER_GENRE)}"
    rating = {"user": user, "item": item, "rating": draw.randint(1, 5)}
    weighted = [
        (40, "GET", f"/recommend/{user}", None),
        (25, "POST", "/ratings", rating),
        (10, "GET", f"/predict?user={user}&item={item}", None),
        (5, "GET", f"/similar/{item}", None),
        (
            5,
            "POST",
            "/recommend",
            {"user": user, "where": {"year": {"gte": draw.randint(1990, 2020)}}, "explain": True},
        ),
        (5, "DELETE", f"/ratings?user={user}&item={item}", None),
        (2, "GET", f"/onboard/{user}", None),
        (1, "PATCH", f"/items/{item}", {"title": f"Cut {number}"}),
        (0.2, "GET", "/metrics", None),
    ]
    [(_, method, path, body)] = draw.choices(weighted, [weight for weight, *_ in weighted])
    return http.request(method, path, json=body).status_code


def test_neither_the_api_nor_the_worker_holds_on_to_old_versions(trained, monkeypatch):
    """A version is too small for its leak to show in the resident size, so here they are counted."""
    alive, load = weakref.WeakValueDictionary(), artifact.load

    def counted(folder):
        loaded = load(folder)
        alive[len(alive), time.monotonic()] = loaded.model.vectors
        return loaded

    monkeypatch.setattr(artifact, "load", counted)
    for turn in range(12):
        trained.train(algorithm="pmf", activate="always")
        assert {mixed(trained.http, 30 * turn + number) for number in range(30)} == {200}
    gc.collect()
    assert 0 < len(alive) < 6


def test_a_mixed_load_with_retrains_shows_no_error_and_flat_memory(trained_site):
    server = trained_site.serve(auto_train=True, cache_megabytes=8)
    server.train()
    processes = [psutil.Process(server.process.popen.pid), *children(server, "--supervised")]
    samples, outcomes, end = [], Counter(), time.monotonic() + size(0, 600)

    def send(numbers):
        """With a client of its own: in a shared one, a thread may close a connection that another has just taken."""
        with http_client(server.url, headers=server.http.headers) as http:
            return Counter(map(partial(mixed, http), numbers))

    with ThreadPoolExecutor(4) as pool:
        while time.monotonic() < end or len(samples) < ROUNDS:
            job, first = server.post("/train", {"activate": "always"}), outcomes.total()
            shares = (range(first + thread, first + REQUESTS, 4) for thread in range(4))
            outcomes += sum(pool.map(send, shares), Counter())
            assert server.finish(job)["status"] == "succeeded"
            samples.append([process.memory_info().rss / 2**20 for process in processes])
    quarter = len(samples) // 4
    for name, series in zip(("API", "worker"), zip(*samples, strict=True), strict=True):
        early, late = statistics.median(series[quarter : 2 * quarter]), statistics.median(series[-quarter:])
        print(f"{name}: {early:.0f} MiB in the second quarter, {late:.0f} MiB in the last")
        assert late < 1.1 * early
    print(dict(outcomes), server.get("/stats"))
    assert set(outcomes) == {200}
    assert {entry["level"] for entry in entries(server.process)} == {"info"}
