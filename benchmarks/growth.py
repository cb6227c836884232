"""Time and memory at ten million ratings, against a tenth of that."""

import os
from collections.abc import Callable

import psutil

from benchmarks.data import generate, store
from benchmarks.report import duration, median_seconds, row, table, timed
from penchant_models import candidates
from penchant_models.config import TrainConfig
from tests.support.server import Site

SIZES = (1_000_000, 20_000, 10_000), (10_000_000, 200_000, 100_000)


def run(new_site: Callable[[], Site]) -> None:
    heads = (
        "ratings",
        "items",
        "an `fm` sweep",
        "a whole retrain",
        "its peak memory",
        "artifact",
        "private copies of it",
    )
    table("Growth", *heads)
    for size in SIZES:
        data, site = generate(*size), new_site()
        sampler = candidates.recipes("fm", TrainConfig())[0].start(data, data.ratings)
        sweep = median_seconds(lambda _: sampler.step(), 5)  # noqa: B023
        site.run("migrate")
        store(data, site.database())
        training = site.spawn("train", train_effort="normal").popen
        seconds, (_, status, usage) = timed(lambda: os.wait4(training.pid, 0))  # noqa: B023
        if status:
            raise SystemExit("training failed")
        stored = sum(path.stat().st_size for path in site.folder.rglob("*.npy"))
        memory = (f"{count / 1e6:,.0f} MB" for count in (usage.ru_maxrss * 1024, stored, _copied(site)))
        row(f"{len(data.ratings):,}", f"{len(data.items):,}", duration(sweep), duration(seconds), *memory)


def _copied(site: Site) -> int:
    """The bytes of mapped arrays that two API processes do not share."""
    server = site.serve("--no-worker", "--workers", 2)
    for user in range(500):
        server.http.get(f"/recommend/{user}", headers={"Connection": "close"}).raise_for_status()
    maps = [found for child in psutil.Process(server.process.popen.pid).children() for found in child.memory_maps()]
    server.process.stop()
    return sum(found.anonymous for found in maps if found.path.endswith(".npy"))
