"""Lends a training run the workers of a Dask cluster as its hosts.

Each worker gets a `Shelf` that keeps its share of the ratings. Calls go straight to it, because a sweep is too short to
pass through the scheduler. Nothing is worked out again when a worker is lost: the run stops with a `ClusterFault`.
"""

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, Concatenate, TypeVar

from distributed import Actor, Client

from penchant.errors import ClusterFault
from penchant.training.shelf import ROOT, Check, Order, Peer, Shelf, lost, send, wait
from penchant_models.hosts import Kept, Parts

Value = TypeVar("Value", covariant=True)
Result = TypeVar("Result")

WAIT_SECONDS = 30  # for the scheduler, and then for a first worker


@contextmanager
def hosts(address: str, cancelled: Check) -> Iterator[Parts[None]]:
    """One host for each worker that the cluster has now."""
    try:
        client = Client(address, timeout=WAIT_SECONDS, direct_to_workers=True)
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} does not answer") from error
    with client:
        try:
            client.wait_for_workers(1, WAIT_SECONDS)
        except TimeoutError as error:
            raise ClusterFault(f"the Dask scheduler at {address} has no workers") from error
        shelves = {
            worker: client.submit(Shelf, version("penchant"), actor=True, workers=[worker], pure=False)
            for worker in sorted(client.nthreads())
        }

        def check() -> None:
            """Of every worker, because the one that is being waited for may itself be waiting for another."""
            cancelled()
            if client.status != "running":
                raise ClusterFault(f"the Dask scheduler at {address} was lost")
            present = client.nthreads()
            for worker, shelf in shelves.items():
                if worker not in present or shelf.status in ("lost", "cancelled"):
                    raise lost(worker)

        yield Parts(Remote(Host(wait(shelf, check), worker, check), ROOT) for worker, shelf in shelves.items())


class Host:
    """The coordinator's end of one worker's shelf."""

    def __init__(self, actor: Actor, address: str, check: Check) -> None:
        self.actor, self.address, self._check = actor, address, check
        self.names, self.dropped = itertools.count(ROOT + 1), deque[int]()

    def call(self, name: int, work: Callable[..., Any], arguments: Sequence[object], keep_as: int | None) -> Any:
        dropped = []
        with suppress(IndexError):
            while True:
                dropped.append(self.dropped.popleft())
        return send(self.actor, "call", self.address, Order(name, work, arguments, keep_as, dropped), self._check)


class Remote(Kept[Value]):
    """A value on a worker's shelf, which is dropped with the next call once nothing refers to this."""

    def __init__(self, host: Host, name: int) -> None:
        self._host, self._name = host, name
        weakref.finalize(self, host.dropped.append, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Peer, (self._host.actor, self._host.address, self._name)

    def ask(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return self._host.call(self._name, work, arguments, None)  # type: ignore[no-any-return]

    def derive(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Kept[Result]:
        derived = Remote[Result](self._host, next(self._host.names))
        self._host.call(self._name, work, arguments, derived._name)
        return derived
