"""Runs one leased job: snapshot, fit, gate, publish, prune."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Self

from sqlalchemy import Connection

from penchant import logs
from penchant.artifacts import open_artifacts
from penchant.artifacts.folder import Artifacts, StoreDown
from penchant.errors import ClusterFault, Invalid, PenchantError, Unavailable
from penchant.settings import Settings
from penchant.store import jobs, state, versions
from penchant.store.database import Database
from penchant.store.jobs import Lease, LeaseLost
from penchant.training import snapshot
from penchant.training.reuse import reusable_search
from penchant_models.config import TrainConfig
from penchant_models.errors import ArtifactError, ModelError
from penchant_models.parallel import Handles
from penchant_models.recommender import Recommender
from penchant_models.report import Decision
from penchant_models.training import gate
from penchant_models.training.refit import can_refit, refit
from penchant_models.training.run import fit

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.3  # between writes of the progress, which also bounds how late a cancellation is noticed
SAME_DATA = 0.01  # two versions count as trained on the same data if at most this share of it has changed
OUTAGE_SECONDS, RETRY_SECONDS = 300, 1  # a finished fit waits this long for the artifact store or the database
READING_SHARE, FITTING_SHARE = 0.05, 0.9


class Heartbeat:
    """Renews the lease and stores the progress from a thread of its own, however long one step takes."""

    def __init__(self, db: Database, lease: Lease, seconds: float) -> None:
        self._db, self._lease, self._seconds = db, lease, seconds
        self._progress = 0.0, "starting"
        self._lost = False
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def check(self) -> None:
        if self._lost:
            raise LeaseLost

    def report(self, progress: float, stage: str) -> None:
        self.check()
        self._progress = progress, stage

    def patiently[Result](self, step: Callable[[], Result]) -> Result:
        """Tries the step again through an outage, unless the job is lost meanwhile."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return step()
            except Unavailable as error:
                self.check()
                if time.monotonic() > deadline:
                    raise
                log.warning("job %d waits: %s", self._lease.job, logs.in_full(error))
            time.sleep(RETRY_SECONDS)

    def _beat(self) -> None:
        while not self._lost and not self._done.wait(BEAT_SECONDS):
            try:
                with suppress(Unavailable):
                    self._db.write(jobs.renew, self._lease, self._seconds, *self._progress)
            except LeaseLost:
                self._lost = True


def run(settings: Settings, db: Database, lease: Lease) -> None:
    """Records the outcome on the job. If the database is away, the lease runs out and the job is tried again."""
    log.info("job %d started", lease.job)
    started = time.monotonic()
    try:
        with Heartbeat(db, lease, settings.lease_seconds) as heartbeat:
            version = _train(settings, db, open_artifacts(settings), lease, heartbeat)
    except LeaseLost:
        log.info("job %d was cancelled or taken over", lease.job)
    except ClusterFault as error:
        log.error("job %d was cut short: %s", lease.job, error)
        with suppress(LeaseLost):
            db.write(jobs.retry, lease, str(error))
    except Exception as error:
        if isinstance(error, Unavailable) and not isinstance(error, StoreDown):
            raise
        expected = isinstance(error, ModelError | OSError | PenchantError)
        log.error("job %d failed: %s", lease.job, logs.in_full(error), exc_info=not expected)
        with suppress(LeaseLost):
            db.write(jobs.fail, lease, logs.in_full(error) if expected else f"{type(error).__name__}: {error}")
    except BaseException:
        with suppress(LeaseLost, Unavailable):
            db.write(jobs.release, lease)
        raise
    else:
        log.info("job %d published version %d in %.1f s", lease.job, version, time.monotonic() - started)


def _train(settings: Settings, db: Database, artifacts: Artifacts, lease: Lease, heartbeat: Heartbeat) -> int:
    instance, request = db.peek(state.read).instance, lease.request
    artifacts.remove_strays(instance, db.peek(versions.artifacts))  # first, because they may be what fills the disk
    config = TrainConfig(
        algorithm=request.algorithm, params=request.params, effort=request.effort or settings.train_effort
    )

    def progress(done: float, stage: str) -> None:
        heartbeat.report(READING_SHARE + FITTING_SHARE * done, stage)

    with _executors(settings, heartbeat) as executors:
        heartbeat.report(0, "reading the data")
        data, origin, published, fresh = db.read(snapshot.take, settings.database_url, executors)
        searched = db.read(reusable_search, published, origin) if lease.automatic and published else None
        earlier = heartbeat.patiently(lambda: usable(artifacts, published)) if searched else None
        if earlier and can_refit(data, earlier):
            candidate = refit(data, earlier, progress)
            candidate = replace(candidate, report=candidate.report.model_copy(update={"searched_in": searched}))
        else:
            candidate = fit(data, config, progress)
        progress(1, "publishing")
        live = earlier or heartbeat.patiently(lambda: usable(artifacts, published))
        stored = origin.ratings + origin.events
        same_data = published is not None and origin.changes - published.changes <= SAME_DATA * stored
        decision = gate.judge(candidate, live, data, fresh, same_data)
    name = heartbeat.patiently(lambda: artifacts.save(candidate, instance))

    def publish(conn: Connection) -> tuple[int, list[str]]:
        now = state.lock(conn)
        activate, outcome = _outcome(request.activate, decision, now.pinned)
        version = versions.add(conn, name, candidate.report, outcome, origin)
        if activate:
            versions.activate(conn, version, pin=False)
        elif live is None and now.pinned and request.activate == "auto" and decision.accepted:
            versions.stand_in(conn, version)
        jobs.succeed(conn, lease, version)
        return version, versions.prune(conn, settings.keep_versions)

    try:
        version, pruned = heartbeat.patiently(lambda: db.write(publish))
    except LeaseLost:  # also after a commit that went through unconfirmed
        artifacts.remove({name} - db.peek(versions.artifacts))
        raise
    artifacts.remove(pruned)
    return version


def _executors(settings: Settings, heartbeat: Heartbeat) -> AbstractContextManager[Handles[object] | None]:
    if settings.dask_address is None:
        return nullcontext()
    if not find_spec("distributed"):
        raise Invalid("PENCHANT_DASK_ADDRESS needs the extra `dask`: pip install '.[dask]'")
    from penchant.training import cluster

    heartbeat.report(0, "waiting for the Dask cluster")
    return cluster.executors(settings.dask_address, heartbeat.check)


def usable(artifacts: Artifacts, published: versions.Published | None) -> Recommender | None:
    try:
        return artifacts.verify(published.artifact) if published else None
    except ArtifactError as error:
        log.error("the live version's artifact is unusable: %s", error)
        return None


def _outcome(wish: str, decision: Decision, pinned: bool) -> tuple[bool, Decision]:
    """Whether to activate, and the gate's decision with a note where something else decided."""
    if wish == "always":
        activate, note = True, "" if decision.accepted else "activated all the same, as requested"
    elif wish == "never":
        activate, note = False, "not activated, as requested"
    elif pinned:
        activate, note = False, versions.PINNED_NOTE
    else:
        activate, note = decision.accepted, ""
    reason = f"{decision.reason.removesuffix('.')}; {note}" if note else decision.reason
    return activate, Decision(accepted=decision.accepted, reason=reason)
