import random
import statistics
import time
from pathlib import Path

import psutil
import pytest

from tests.operations.tools import Load, children, entries, size
from tests.support import world
from tests.support.server import wait_for

pytestmark = pytest.mark.drill

USERS = 2000
ROUNDS, REQUESTS = 20, 100  # the least retrains, each with a sample of memory, and the least requests between two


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


def mapped_versions(process):
    return {Path(region.path).parent for region in process.memory_maps() if ".npy" in region.path}


def test_a_mixed_load_with_retrains_shows_no_error_and_flat_memory(trained_site):
    server = trained_site.serve(auto_train=True, cache_megabytes=8)
    server.train()
    processes = [psutil.Process(server.process.popen.pid), *children(server, "--supervised")]
    samples, end = [], time.monotonic() + size(0, 600)
    with Load(server, mixed, pause=0.005) as load:
        while time.monotonic() < end or len(samples) < ROUNDS:
            server.train(activate="always")
            load.wait(200, REQUESTS)
            samples.append([process.memory_info().rss / 2**20 for process in processes])
            time.sleep(size(0, 5))
    # A version is too small for its leak to show in the resident size, so they are counted too.
    wait_for(lambda: 0 < len(mapped_versions(processes[0])) < ROUNDS / 2, 30)
    assert len(mapped_versions(processes[1])) < ROUNDS / 2
    quarter = len(samples) // 4
    for name, series in zip(("API", "worker"), zip(*samples, strict=True), strict=True):
        early, late = statistics.median(series[quarter : 2 * quarter]), statistics.median(series[-quarter:])
        print(f"{name}: {early:.0f} MiB in the second quarter, {late:.0f} MiB in the last")
        assert late < 1.1 * early
    print(dict(load.outcomes), server.get("/stats"))
    assert set(load.outcomes) == {200}
    assert {entry["level"] for entry in entries(server.process)} == {"info"}
