"""Time and memory at ten million ratings, against a tenth of that."""

from collections.abc import Callable

from benchmarks.data import generate, store
from benchmarks.memory import peak_until_exit
from benchmarks.report import duration, median_seconds, megabytes, row, table, timed
from penchant_models.config import TrainConfig
from penchant_models.parallel import PartitionedDataset
from penchant_models.training import search
from tests.support.server import Site

SIZES = (1_520_000, 20_000, 10_000), (12_650_000, 200_000, 100_000)  # without repeats, about 1 and 10 million


def run(new_site: Callable[[], Site]) -> None:
    table("Growth", "ratings", "items", "an `fm` sweep", "a whole retrain", "its peak memory", "artifact")
    for size in SIZES:
        data, site = generate(*size), new_site()
        sampler = search.recipes("fm", TrainConfig())[0].start(corpus := PartitionedDataset.of(data), corpus.ratings)
        sweep = median_seconds(lambda _: sampler.step(), 5)  # noqa: B023
        site.run("migrate")
        store(data, site.database())
        seconds, peak = timed(lambda: peak_until_exit(site.spawn("train", train_effort="normal")))  # noqa: B023
        stored = sum(path.stat().st_size for path in site.folder.rglob("*.npy"))
        memory = map(megabytes, (peak, stored))
        row(f"{len(data.ratings):,}", f"{len(data.items):,}", duration(sweep), duration(seconds), *memory)
