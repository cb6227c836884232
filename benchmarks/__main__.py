"""Runs Penchant and its peers side by side, and prints Markdown tables."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from itertools import product
from pathlib import Path

from benchmarks import (
    accuracy,
    cluster,
    editing,
    experiments,
    fitting,
    growth,
    importing,
    pages,
    peers,
    ranking,
    replay,
    routes,
    serving,
)
from benchmarks.data import as_events, generate, split
from benchmarks.report import timed
from penchant.files.evaluating import event_dataset, rating_dataset
from penchant.schemas.files import ImportOptions
from penchant_models.data import Dataset, Ratings
from tests.support import postgres
from tests.support.server import Site

LARGE_CATALOGUE = 1_000_000, 20_000, 300_000  # ratings, users and items


class Bench(ExitStack):
    """What the suites need, made when it is first asked for. Closing it stops and removes their servers."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        super().__init__()
        self.options, self._scratch = options, scratch

    @cached_property
    def data(self) -> Dataset:
        if not self.options.ratings:
            return generate(1_200_000, 6000, 4000)
        with self.options.ratings.open("rb") as source:
            return rating_dataset(source, ImportOptions())[0]

    @cached_property
    def parts(self) -> tuple[Dataset, Ratings]:
        return split(self.data)

    @cached_property
    def gibbs(self) -> peers.Fit:
        data, held = self.parts
        return peers.measure(lambda: peers.myfm_gibbs(data), held, data)

    def site(self, database_url: str | None = None) -> Site:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))
        self.callback((site := Site(folder, database_url=database_url)).close)
        return site

    def sites(self) -> dict[str, Callable[[], Site]]:
        """By database: the way to a new, empty site."""
        if not (programs := postgres.find_programs()):
            print("\nPostgreSQL is not installed, so it is left out.")
            return {"SQLite": self.site}
        self.callback((server := postgres.Cluster(programs)).destroy)
        return {"SQLite": self.site, "PostgreSQL": lambda: self.site(server.new_database())}


def _replay(bench: Bench) -> None:
    if bench.options.ratings:
        replay.run(bench.data, bench.options.ratings.name)
    for file in bench.options.events:
        with file.open("rb") as source:
            replay.run(event_dataset(source, ImportOptions(), ())[0], file.name)


def _serving(bench: Bench) -> None:
    for (database, new_site), kind in product(bench.sites().items(), ("ratings", "events")):
        serving.run(bench.data, kind, new_site(), database)


def _recording(bench: Bench) -> None:
    for database, new_site in bench.sites().items():
        experiments.run_costs(bench.data, new_site(), database)
    experiments.run_reports(bench.site())


def _cluster(bench: Bench) -> None:
    if new_site := bench.sites().get("PostgreSQL"):
        cluster.run(*bench.parts, new_site())


SUITES: dict[str, Callable[[Bench], None]] = {
    "replay": _replay,
    "accuracy": lambda bench: accuracy.run(*bench.parts, bench.gibbs),
    "fitting": lambda bench: fitting.run(*bench.parts, bench.gibbs),
    "retraining": lambda bench: fitting.run_retrains(*bench.parts, bench.site()),
    "serving": _serving,
    "ranking": lambda bench: ranking.run([bench.data, generate(*LARGE_CATALOGUE)]),
    "importing": lambda bench: importing.run({"ratings": bench.data, "events": as_events(bench.data)}, bench.sites()),
    "routes": lambda bench: routes.run([generate(20_000, 1000, 500), generate(*LARGE_CATALOGUE)], bench.site),
    "pages": lambda bench: pages.run(bench.data, bench.site()),
    "editing": lambda bench: editing.run(bench.site),
    "recording": _recording,
    "verdicts": lambda _: experiments.run_verdicts(),
    "growth": lambda bench: growth.run(bench.site),
    "cluster": _cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--ratings", type=Path, help="a ratings file; default: a million generated ratings")
    parser.add_argument("--events", type=Path, nargs="*", default=[], help="logs of events, for the replay")
    options = parser.parse_args()
    if unknown := set(options.suites).difference(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix="penchant-bench-") as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.suites or SUITES:
            with bench:
                seconds = timed(lambda: SUITES[name](bench))[0]  # noqa: B023
            print(f"{name} took {seconds:.0f} s", file=sys.stderr)
