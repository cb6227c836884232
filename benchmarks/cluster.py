"""Training on two Dask workers of one thread each, against this machine's own threads."""

from contextlib import closing

from benchmarks.accuracy import Judge
from benchmarks.data import store
from benchmarks.report import duration, row, table, timed
from penchant_models.data import Dataset, Ratings
from tests.support.dask import DaskCluster
from tests.support.server import Site


def run(data: Dataset, held: Ratings, site: Site) -> None:
    store(data, site)
    judge = Judge(data, held)
    table(f"Dask, on {len(data.ratings):,} ratings", "trained by", "RMSE", "NDCG@10", "a whole retrain")

    def train(name: str, version: int, address: str | None) -> None:
        seconds = timed(lambda: site.run("train", train_effort="normal", dask_address=address))[0]
        rmse, ndcg, _ = judge.figures(site.load(version))
        row(name, f"{rmse:.4f}", f"{ndcg:.4f}", duration(seconds))

    train("threads", 1, None)
    with closing(DaskCluster(site.folder / "dask")) as dask:
        dask.grow_to(2)
        train("Dask", 2, dask.address)
