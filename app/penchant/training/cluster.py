"""Makes the workers of a Dask cluster a training run's executors.

Each worker gets an actor that holds its share of the ratings. Calls go straight to it, because a sweep is too short to
pass through the scheduler. Nothing is worked out again when a worker is lost: the run stops with a `ClusterFault`.
"""

import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, Concatenate

from distributed import Client, Future

from penchant.errors import ClusterFault, Invalid
from penchant.training.actor import ROOT, Check, PartitionActor, Peer, RemoteCall, lost
from penchant_models.parallel import Handle, Handles

WAIT_SECONDS = 30  # for the scheduler, then for a first worker, then for the actors, and for a ping between them
RESTART_SECONDS = 5  # for a lost worker to come back, so that the next attempt does not have less memory


@contextmanager
def executors(address: str, cancelled: Check) -> Iterator[Handles[object]]:
    """One for each worker that the cluster has now."""
    try:
        with _connected(address) as client:
            futures = _start_actors(client, address, cancelled)

            def check() -> None:
                """Of every worker, because the one that is being waited for may itself be waiting for another."""
                cancelled()
                if client.status != "running":
                    raise ClusterFault(f"the Dask scheduler at {address} was lost")
                for worker, future in futures.items():
                    if future.status != "finished":
                        raise lost(worker)

            def send(method: Callable[..., Any], *message: object) -> Any:
                """A stopped run leaves threads behind, and Dask logs a traceback for a call on a closed client."""
                with not_closing:
                    check()
                    return method(*message)

            actors, not_closing = client.gather(futures), threading.Lock()
            roots = Handles(
                Remote[Any](Executor(partial(send, actor.call), worker, check), ROOT)
                for worker, actor in actors.items()
            )
            try:
                roots.compute(dict.update, actors)  # so that the workers can call one another
                yield roots
            finally:
                with not_closing:
                    client.close()
    except ClusterFault:
        time.sleep(RESTART_SECONDS)
        raise


def _connected(address: str) -> Client:
    try:
        return Client(address, timeout=WAIT_SECONDS, direct_to_workers=True)
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} does not answer") from error


def _start_actors(client: Client, address: str, cancelled: Check) -> dict[str, Future]:
    """One on each worker. It stays for as long as its future does."""
    try:
        client.wait_for_workers(1, WAIT_SECONDS)
        threads = sorted(client.nthreads().items())
    except TimeoutError as error:
        raise ClusterFault(f"the Dask scheduler at {address} has no workers that take tasks") from error
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} was lost") from error
    start = partial(client.submit, PartitionActor, version("penchant"), actor=True, pure=False)
    futures = {worker: start(worker, count, WAIT_SECONDS, workers=[worker]) for worker, count in threads}
    deadline = time.monotonic() + WAIT_SECONDS
    for worker, future in futures.items():
        while future.status == "pending":
            cancelled()
            if time.monotonic() > deadline:
                raise ClusterFault(f"the Dask worker at {worker} takes no tasks; it may be busy, or short of memory")
            time.sleep(0.01)
        if future.status == "error":
            fault = future.exception()
            raise fault if isinstance(fault, Invalid) else ClusterFault(f"the Dask worker at {worker} failed: {fault}")
    return futures


class Executor:
    """The coordinator's end of one worker's actor."""

    def __init__(self, method: Callable[..., Any], address: str, check: Check) -> None:
        self._method, self.address, self._check = method, address, check
        self.names, self.dropped = itertools.count(ROOT + 1), deque[int]()

    def call(self, name: int, work: Callable[..., Any], arguments: Sequence[object], keep_as: int | None) -> Any:
        dropped = []
        with suppress(IndexError):
            while True:
                dropped.append(self.dropped.popleft())
        return RemoteCall(name, work, arguments, keep_as, dropped).send(self._method, self.address, self._check)


class Remote[Value](Handle[Value]):
    """A value in a worker's actor, which is dropped with the next call once nothing refers to this."""

    def __init__(self, executor: Executor, name: int) -> None:
        self._executor, self._name = executor, name
        weakref.finalize(self, executor.dropped.append, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Peer, (self._executor.address, self._name)

    def compute[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return self._executor.call(self._name, work, arguments, None)  # type: ignore[no-any-return]

    def persist[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Handle[Result]:
        derived = Remote[Result](self._executor, next(self._executor.names))
        self._executor.call(self._name, work, arguments, derived._name)
        return derived
