"""Time and memory at twenty million events, against a tenth of that."""

from collections.abc import Callable

from benchmarks.data import generate_events, store
from benchmarks.load import Traffic, in_turn, serving
from benchmarks.memory import peak_bytes, peak_until_exit
from benchmarks.report import duration, megabytes, row, table, timed
from tests.support.server import Site

SIZES = (2_660_000, 40_000, 30_000), (23_900_000, 400_000, 300_000)  # without repeats, about 2 and 20 million


def run(new_site: Callable[[], Site]) -> None:
    heads = "import", "a whole retrain", "its peak memory", "lists, with nothing cached", "the API's peak memory"
    table("Growth", "events", "items", *heads)
    for size, users, items in SIZES:
        data, site = generate_events(size, users, items), new_site()
        events, importing = len(data.events), store(data, site)
        training, peak = timed(lambda: peak_until_exit(site.spawn("train", train_effort="normal")))  # noqa: B023
        with serving(site, cached=False) as server:
            [lists] = in_turn(Traffic(server.url, users, "/recommend"))
            memory = peak_bytes(server.process.popen.pid)
        row(
            f"{events:,}",
            f"{items:,}",
            duration(importing),
            duration(training),
            megabytes(peak),
            lists,
            megabytes(memory),
        )
