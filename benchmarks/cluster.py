"""Training on Dask workers of one thread each, against this machine's own threads."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from benchmarks.accuracy import Judge
from benchmarks.data import generate, store
from benchmarks.growth import SIZES
from benchmarks.memory import most_kept, peak_bytes, peak_until_exit, watch_actors
from benchmarks.report import duration, megabytes, row, table, timed
from penchant.schemas.training import TrainRequest
from penchant.store import jobs
from penchant_models.config import Params
from penchant_models.data import Dataset, Ratings
from tests.support.dask import DaskCluster
from tests.support.server import Site, wait_for


class Run(NamedTuple):
    seconds: float
    coordinator: int  # its peak memory
    kept: int = 0  # the most bytes of arrays that any worker kept between calls
    rise: int = 0  # of a worker's peak memory, over that of a run on a few ratings


def run(data: Dataset, held: Ratings, new_site: Callable[[], Site]) -> None:
    small, site = _filled(new_site(), generate(20_000, 1000, 500)), _filled(new_site(), data)
    judge = Judge(data, held)
    table(f"Dask, on {len(data.ratings):,} ratings", "trained by", "RMSE", "NDCG@10", "a whole retrain")
    for version, workers in enumerate((0, 2), 1):
        seconds = _train(site, workers, small, _in_full).seconds
        rmse, ndcg, _ = judge.figures(site.load(version))
        row(_name(workers), f"{rmse:.4f}", f"{ndcg:.4f}", duration(seconds))

    large = generate(*SIZES[-1])
    site, heads = _filled(new_site(), large), ("the coordinator's peak", "a worker's data", "its rise")
    table(f"Dask, on {len(large.ratings):,} ratings", "trained by", "a whole retrain", *heads)
    for workers, training in ((0, _in_full), (2, _in_full), (1, _briefly), (4, _briefly)):
        found = _train(site, workers, small, training)
        seconds = duration(found.seconds) if training is _in_full else ""
        row(_name(workers), seconds, *(megabytes(size) if size else "" for size in found[1:]))


def _name(workers: int) -> str:
    return f"{workers} Dask worker{'s' * (workers > 1)}" if workers else "threads"


def _filled(site: Site, data: Dataset) -> Site:
    site.run("migrate")
    store(data, site.database())
    return site


def _in_full(site: Site, address: str | None) -> int:
    return peak_until_exit(site.spawn("train", train_effort="normal", dask_address=address))


def _briefly(site: Site, address: str | None) -> int:
    """Every stage, with few steps: memory does not depend on their number."""
    with closing(site.database()) as db:
        job = db.write(jobs.submit, TrainRequest(effort="quick", params=Params(sweeps=2, epochs=1)))
        worker = site.spawn("worker", dask_address=address)
        wait_for(lambda: db.peek(jobs.get, job.id).ended, 3600)
        if error := db.peek(jobs.get, job.id).error:
            raise SystemExit(error)
    peak = peak_bytes(worker.popen.pid)
    worker.kill()
    return peak


def _train(site: Site, workers: int, small: Site, training: Callable[[Site, str | None], int]) -> Run:
    if not workers:
        return Run(*timed(lambda: training(site, None)))
    with closing(DaskCluster(site.folder / "dask")) as dask:
        dask.grow_to(workers)
        small.run("train", dask_address=dask.address)  # loads the kernels
        pids = dask.client.run(os.getpid).values()
        idle = [peak_bytes(pid) for pid in pids]
        dask.client.run(watch_actors)
        found = timed(lambda: training(site, dask.address))
        kept = dask.client.run(most_kept).values()
        return Run(*found, max(kept), max(peak_bytes(pid) - before for pid, before in zip(pids, idle, strict=True)))
