"""Runs Penchant and its peers side by side, and prints Markdown tables."""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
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
    routes,
    serving,
)
from benchmarks.data import generate, split, write
from penchant.files.evaluating import rating_dataset
from penchant.schemas.files import ImportOptions
from penchant_models.data import Dataset, Ratings
from tests.support import postgres
from tests.support.server import Site


class Bench(ExitStack):
    """What the suites need, made when it is first asked for. Closing it stops and removes their servers."""

    def __init__(self, ratings: Path | None, scratch: Path) -> None:
        super().__init__()
        self._ratings, self._scratch = ratings, scratch

    @cached_property
    def file(self) -> Path:
        return self._ratings or write(generate(1_200_000, 6000, 4000), self._scratch / "ratings.csv")

    @cached_property
    def data(self) -> Dataset:
        with self.file.open("rb") as source:
            return rating_dataset(source, ImportOptions())[0]

    @cached_property
    def parts(self) -> tuple[Dataset, Ratings]:
        return split(self.data)

    @cached_property
    def gibbs(self) -> peers.Fit:
        data, held = self.parts
        return peers.measure(lambda: peers.myfm_gibbs(data), held, data)

    def postgres_url(self) -> str | None:
        if not (programs := postgres.find_programs()):
            print("\nPostgreSQL is not installed, so it is left out.")
            return None
        self.callback((server := postgres.Cluster(programs)).destroy)
        return server.new_database()

    def site(self, database_url: str | None = None) -> Site:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))
        self.callback((site := Site(folder, database_url=database_url)).close)
        return site


def _serving(bench: Bench) -> None:
    serving.run(bench.data, bench.site(), "SQLite")
    if url := bench.postgres_url():
        serving.run(bench.data, bench.site(url), "PostgreSQL")


def _recording(bench: Bench) -> None:
    experiments.run_costs(bench.data, bench.site, "SQLite")
    if url := bench.postgres_url():
        experiments.run_costs(bench.data, lambda: bench.site(url), "PostgreSQL")
    experiments.run_reports(bench.site())


def _cluster(bench: Bench) -> None:
    if bench.postgres_url():
        cluster.run(*bench.parts, lambda: bench.site(bench.postgres_url()))


SUITES: dict[str, Callable[[Bench], None]] = {
    "accuracy": lambda bench: accuracy.run(*bench.parts, bench.gibbs),
    "fitting": lambda bench: fitting.run(*bench.parts, bench.gibbs, bench.site()),
    "serving": _serving,
    "ranking": lambda bench: ranking.run(bench.data),
    "catalogue": lambda _: ranking.run(generate(4_000_000, 100_000, 1_000_000)),
    "importing": lambda bench: importing.run(bench.file, bench.postgres_url()),
    "routes": lambda bench: routes.run(
        [generate(20_000, 1000, 500), bench.data, generate(1_000_000, 20_000, 300_000)], bench.site
    ),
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
    options = parser.parse_args()
    if unknown := set(options.suites).difference(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix="penchant-bench-") as scratch:
        bench = Bench(options.ratings and options.ratings.resolve(), Path(scratch))
        for name in options.suites or SUITES:
            with bench:
                SUITES[name](bench)
