"""Lends a training run the workers of a Dask cluster as its hosts.

Each worker gets an actor that keeps its share of the ratings. Calls go straight to it, because a sweep is too short to
pass through the scheduler. Nothing is worked out again when a worker is lost: the run stops with a `ClusterFault`.
"""

import itertools
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, Concatenate, TypeVar

from distributed import Client, Future

from penchant.errors import ClusterFault, Invalid
from penchant.training.actor import ROOT, Caller, Check, Order, PartitionActor, Peer, lost
from penchant_models.parallel.executor import Handle, Handles

Value = TypeVar("Value", covariant=True)
Result = TypeVar("Result")

WAIT_SECONDS = 30  # for the scheduler, then for a first worker, and then for the shelves
RESTART_SECONDS = 5  # for a lost worker to come back, so that the next attempt does not have less memory


@contextmanager
def executors(address: str, cancelled: Check) -> Iterator[Handles[None]]:
    """One host for each worker that the cluster has now."""
    try:
        with _connected(address) as client:
            actors = _actors(client, address, cancelled)

            def check() -> None:
                """Of every worker, because the one that is being waited for may itself be waiting for another."""
                cancelled()
                if client.status != "running":
                    raise ClusterFault(f"the Dask scheduler at {address} was lost")
                for worker, actor in actors.items():
                    if actor.status != "finished":
                        raise lost(worker)

            caller = Caller(client, "call", check)
            yield Handles(Remote(Executor(caller, worker, actor.key), ROOT) for worker, actor in actors.items())
    except ClusterFault:
        time.sleep(RESTART_SECONDS)
        raise


def _connected(address: str) -> Client:
    try:
        return Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} does not answer") from error


def _actors(client: Client, address: str, cancelled: Check) -> dict[str, Future]:
    """Starts one on each worker. It stays for as long as its future does."""
    try:
        client.wait_for_workers(1, WAIT_SECONDS)
        workers = sorted(client.nthreads())
    except TimeoutError as error:
        raise ClusterFault(f"the Dask scheduler at {address} has no workers that take tasks") from error
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} was lost") from error
    release, deadline = version("penchant"), time.monotonic() + WAIT_SECONDS
    actors = {
        worker: client.submit(PartitionActor, release, actor=True, workers=[worker], pure=False) for worker in workers
    }
    for worker, actor in actors.items():
        while actor.status == "pending":
            cancelled()
            if time.monotonic() > deadline:
                raise ClusterFault(f"the Dask worker at {worker} takes no tasks; it may be busy, or short of memory")
            time.sleep(0.01)
        if actor.status == "error":
            fault = actor.exception()
            raise fault if isinstance(fault, Invalid) else ClusterFault(f"the Dask worker at {worker} failed: {fault}")
    return actors


class Executor:
    """The coordinator's end of one worker's shelf."""

    def __init__(self, caller: Caller, address: str, actor: str) -> None:
        self._caller, self.address, self.actor = caller, address, actor
        self.names, self.dropped = itertools.count(ROOT + 1), deque[int]()

    def call(self, name: int, work: Callable[..., Any], arguments: Sequence[object], keep_as: int | None) -> Any:
        dropped = []
        with suppress(IndexError):
            while True:
                dropped.append(self.dropped.popleft())
        return self._caller.send(self.address, self.actor, Order(name, work, arguments, keep_as, dropped))


class Remote(Handle[Value]):
    """A value on a worker's shelf, which is dropped with the next call once nothing refers to this."""

    def __init__(self, executor: Executor, name: int) -> None:
        self._executor, self._name = executor, name
        weakref.finalize(self, executor.dropped.append, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Peer, (self._executor.address, self._executor.actor, self._name)

    def compute(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return self._executor.call(self._name, work, arguments, None)  # type: ignore[no-any-return]

    def persist(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Handle[Result]:
        derived = Remote[Result](self._executor, next(self._executor.names))
        self._executor.call(self._name, work, arguments, derived._name)
        return derived
