"""Lists while the catalogue is being edited: items with descriptions, nine tenths of them unrated."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from benchmarks.data import generate, store
from benchmarks.report import duration, megabytes, row, table, timed
from benchmarks.serving import KEY, LOAD_CORE, SERVER_CORE, Load, load, on_core
from penchant.schemas.catalogue import NewItem
from penchant.store import items
from tests.support.server import Server, Site

SIZES, USERS, EDITS_A_SECOND = (30_000, 300_000), 5000, 50
PAIRS = 3
WORDS, TOPICS, PART = 50_000, 200, 5000
Edit = Callable[[Server, int], object]  # told its number


class Texts:
    """Half of an item's words are its topic's, and half are anyone's. Both follow Zipf's law."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        letters = self.random.integers(ord("a"), ord("z") + 1, (WORDS, 9), np.uint8)
        self._words = np.array([bytes(word[: 3 + at % 7]).decode() for at, word in enumerate(letters)], object)

    def item(self, number: int) -> dict[str, Any]:
        ranks = (WORDS ** self.random.random(64)).astype(int)
        ranks[::2] = (ranks[::2] + (number % TOPICS + 1) * (WORDS // TOPICS)) % WORDS
        words, price = self._words[ranks], round(self.random.lognormal(3), 2)
        features = {"category": f"topic {number % TOPICS}", "brand": f"brand {ranks[0] % 1000}", "price": price}
        return {"title": " ".join(words[:4]), "description": " ".join(words[4:]), "features": features}


def run(new_site: Callable[[], Site]) -> None:
    sites = {size: new_site() for size in SIZES}
    table("A catalogue with descriptions", "items", "storing them", "training", "from start to first list", "memory")
    for size, site in sites.items():
        site.run("migrate")
        store(generate(size * 2, USERS, size // 10), site.database())
        storing, training = _describe(site, size), timed(lambda: site.run("train"))[0]  # noqa: B023
        starting, server = timed(lambda: _serve(site))  # noqa: B023
        memory = psutil.Process(server.process.popen.pid).memory_info().rss
        row(f"{size:,}", *map(duration, (storing, training, starting)), megabytes(memory))
        server.process.stop()
    table(f"Lists beside {EDITS_A_SECOND} edits a second", "items", "lists", "edits", "quiet", "edited", "kept")
    for size, site in sites.items():
        for lists, settings in (("nothing cached", {"cache_megabytes": 0}), ("cached", {})):
            server = _serve(site, **settings)
            load(server.url, "/recommend", USERS)
            for name, edits in _edits(size).items():
                rounds = [_both(server, edits) for _ in range(PAIRS)]
                quiet, edited = sorted(rounds, key=lambda pair: pair[1].rate / pair[0].rate)[PAIRS // 2]
                row(f"{size:,}", lists, name, quiet, edited, f"{edited.rate / quiet.rate:.0%}")
            server.process.stop()


def _both(server: Server, edits: list[Edit]) -> tuple[Load, Load]:
    """A round with edits, and then a quiet one, once the caches have filled again."""
    with _editing(server, edits):
        edited = load(server.url, "/recommend", USERS, rounds=1)
    load(server.url, "/recommend", USERS, rounds=1)
    return load(server.url, "/recommend", USERS, rounds=1), edited


def _describe(site: Site, size: int) -> float:
    texts, db, seconds = Texts(), site.database(), 0.0
    for start in range(0, size, PART):
        part = [NewItem(item=str(number), **texts.item(number)) for number in range(start, start + PART)]
        seconds += timed(lambda: db.write(items.write, part))[0]  # noqa: B023
    return seconds


def _serve(site: Site, **settings: Any) -> Server:
    with on_core(SERVER_CORE):
        server = site.serve("--no-worker", admin_key=KEY, **settings)
    server.top("0")
    return server


def _edits(size: int) -> dict[str, list[Edit]]:
    texts = Texts()

    def patch(change: Callable[[int], dict[str, Any]]) -> Edit:
        return lambda server, _: server.call("PATCH", f"/items/{(item := texts.random.integers(size))}", change(item))

    def post(server: Server, number: int) -> object:
        return server.post("/items", {"item": f"new {time.time_ns()}", **texts.item(number)})

    patches = [
        patch(lambda item: {"description": texts.item(item)["description"]}),
        patch(lambda item: {"features": {"price": texts.item(item)["features"]["price"]}}),
        patch(lambda _: {"hidden": True}),
    ]
    return {"texts, prices, hiding": patches, "those, and new items": [*patches, post]}


@contextmanager
def _editing(server: Server, edits: list[Edit]) -> Iterator[None]:
    """Makes the edits in turn, on time even if the last one has not been answered yet."""
    done = threading.Event()

    def pace() -> None:
        began, sent = time.monotonic(), []
        for number, edit in enumerate(itertools.cycle(edits)):
            if done.wait(began + number / EDITS_A_SECOND - time.monotonic()):
                break
            sent.append(pool.submit(edit, server, number))
        for answer in sent:
            answer.result()

    with ThreadPoolExecutor(16) as pool, on_core(LOAD_CORE):
        pacing = pool.submit(pace)
        try:
            yield
        finally:
            done.set()
        pacing.result()
