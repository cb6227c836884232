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
from benchmarks.load import LOAD_CORE, ROUNDS, Load, Traffic, on_core, serving
from benchmarks.report import duration, megabytes, row, table, timed
from penchant.schemas.catalogue import NewItem
from penchant.store import items
from tests.support.server import Server, Site

SIZES, USERS, EDITS_A_SECOND = (30_000, 300_000), 5000, 50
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
        store(generate(size * 2, USERS, size // 10), site)
        storing, training, began = _describe(site, size), timed(lambda: site.run("train"))[0], time.perf_counter()  # noqa: B023
        with serving(site) as server:
            server.top("0")
            starting, memory = time.perf_counter() - began, psutil.Process(server.process.popen.pid).memory_info().rss
        row(f"{size:,}", *map(duration, (storing, training, starting)), megabytes(memory))
    table(
        f"Lists of {SIZES[-1]:,} items beside {EDITS_A_SECOND} edits a second",
        "lists",
        "edits",
        "quiet",
        "edited",
        "kept",
    )
    for lists, cached in ("nothing cached", False), ("cached", True):
        with serving(sites[SIZES[-1]], cached) as server:
            server.top("0")
            traffic = Traffic(server.url, USERS, "/recommend")
            for name, edits in _edits(SIZES[-1]).items():
                rounds = [_both(server, traffic, edits) for _ in range(ROUNDS)]
                quiet, edited = sorted(rounds, key=lambda pair: pair[1].rate / pair[0].rate)[ROUNDS // 2]
                row(lists, name, quiet, edited, f"{edited.rate / quiet.rate:.0%}")


def _both(server: Server, traffic: Traffic, edits: list[Edit]) -> tuple[Load, Load]:
    """A quiet round, once the caches have filled, and then one with edits."""
    quiet = [traffic.run() for _ in range(3)][-1]
    with _editing(server, edits):
        return quiet, traffic.run()


def _describe(site: Site, size: int) -> float:
    texts, db, seconds = Texts(), site.database(), 0.0
    for start in range(0, size, PART):
        part = [NewItem(item=str(number), **texts.item(number)) for number in range(start, start + PART)]
        seconds += timed(lambda: db.write(items.write, part))[0]  # noqa: B023
    return seconds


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
