"""Lends a training run the workers of a Dask cluster as its hosts.

Each worker gets an actor that keeps its share of the ratings. Calls go straight to it, because a sweep is too short to
pass through the scheduler. Nothing is worked out again when a worker is lost: the run stops with a `ClusterFault`.
"""

import asyncio
import itertools
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, Concatenate, NamedTuple, TypeVar

import numpy as np
from distributed import Actor, Client, get_worker

from penchant.errors import ClusterFault, Invalid
from penchant_models import shards
from penchant_models.hosts import Here, Kept, Parts
from penchant_models.kernels.lanes import aligned

Value = TypeVar("Value", covariant=True)
Result = TypeVar("Result")

WAIT_SECONDS = 30  # for the scheduler, and then for a first worker
POLL_SECONDS = 0.5
SMALL_BYTES = 2**16  # smaller arrays travel inside the pickle
ROOT = 0  # the name of the value that a shelf starts with


@contextmanager
def hosts(address: str, check: Callable[[], None]) -> Iterator[Parts[None]]:
    """One host for each worker that the cluster has now. `check` is called while waiting, and may raise to cancel."""
    try:
        client = Client(address, timeout=WAIT_SECONDS, direct_to_workers=True)
    except OSError as error:
        raise ClusterFault(f"the Dask scheduler at {address} does not answer") from error
    with client:
        try:
            client.wait_for_workers(1, WAIT_SECONDS)
        except TimeoutError as error:
            raise ClusterFault(f"the Dask scheduler at {address} has no workers") from error
        yield Parts(Remote(Host(client, worker, check), ROOT) for worker in sorted(client.nthreads()))


class Shelf:
    """The actor. It keeps values by name, and runs one call at a time on the worker's threads."""

    def __init__(self, release: str) -> None:
        worker = get_worker()
        if release != version("penchant"):
            raise Invalid(f"the Dask worker at {worker.address} has Penchant {version('penchant')}, not {release}")
        shards.use_threads(worker.state.nthreads)
        self._address, self._values = worker.address, dict[int, Any]({ROOT: None})

    def call(self, *message: Any) -> list[Any]:
        name, work, arguments, keep_as, dropped = _unpack(message)
        for unused in dropped:
            self._values.pop(unused, None)
        result = self._kept(name).ask(work, *map(self._arrived, arguments))
        if keep_as is not None:
            self._values[keep_as], result = result, None
        return _pack(result)

    async def lend(self, *message: Any) -> list[Any]:
        """For the other workers, which this one may be waiting for in `call`."""
        return await asyncio.to_thread(self.call, *message)

    def _kept(self, name: int) -> Here[Any]:
        if name not in self._values:
            raise ClusterFault(f"the Dask worker at {self._address} was restarted")
        return Here(self._values[name])

    def _arrived(self, argument: object) -> object:
        if isinstance(argument, Peer) and argument.address == self._address:
            return self._kept(argument.name)
        return list(map(self._arrived, argument)) if isinstance(argument, list) else argument


class Host:
    """The coordinator's end of one worker's shelf."""

    def __init__(self, client: Client, address: str, check: Callable[[], None]) -> None:
        self.address, self.names, self.dropped, self._check = address, itertools.count(ROOT + 1), deque[int](), check
        self._made = client.submit(Shelf, version("penchant"), actor=True, workers=[address], pure=False)
        with _reaching(address):
            self.actor: Actor = self._result(self._made, lambda: address in client.nthreads())

    def call(self, name: int, work: object, arguments: Sequence[object], keep_as: int | None = None) -> Any:
        dropped = []
        with suppress(IndexError):
            while True:
                dropped.append(self.dropped.popleft())
        message = _pack((name, work, arguments, keep_as, dropped))
        with _reaching(self.address):
            return _unpack(self._result(_send(self.actor, "call", message), lambda: self._made.status == "finished"))

    def _result(self, future: Any, is_there: Callable[[], bool]) -> Any:
        """Dask itself would wait for ever for a lost worker to come back."""
        while not future.done():
            with suppress(TimeoutError):
                return future.result(POLL_SECONDS)
            self._check()
            if not is_there():
                raise ConnectionError
        return future.result()


class Remote(Kept[Value]):
    """A value on a worker's shelf, which is dropped with the next call once nothing refers to this."""

    def __init__(self, host: Host, name: int) -> None:
        self._host, self._name = host, name
        weakref.finalize(self, host.dropped.append, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Peer, (self._host.actor, self._host.address, self._name)

    def ask(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return self._host.call(self._name, work, arguments)  # type: ignore[no-any-return]

    def derive(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Kept[Result]:
        derived = Remote[Result](self._host, next(self._host.names))
        self._host.call(self._name, work, arguments, derived._name)
        return derived


class Peer(NamedTuple):
    """A `Remote` as a worker sees it."""

    actor: Actor
    address: str
    name: int

    def ask(self, work: Callable[..., Any], *arguments: object) -> Any:
        with _reaching(self.address):
            return _unpack(_send(self.actor, "lend", _pack((self.name, work, arguments, None, ()))).result())


def _send(actor: Actor, method: str, message: list[Any]) -> Any:
    try:
        return getattr(actor, method)(*message)
    except RuntimeError as error:  # Dask knows already that the worker is lost
        raise ConnectionError from error


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClusterFault(f"the Dask worker at {address} was lost; it may have run out of memory") from error


def _pack(value: object) -> list[Any]:
    """A pickle, and then its large arrays, uncopied."""
    large: list[Any] = []

    def inside(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < SMALL_BYTES):
            large.append(np.frombuffer(buffer.raw(), np.uint8))
        return small

    return [pickle.dumps(value, 5, buffer_callback=inside), *large]


def _unpack(message: Sequence[Any]) -> Any:
    """Dask hands arrays over at any address, and the kernels need them aligned."""
    pickled, *large = message
    buffers = [aligned(len(array) // 4 + 1).view(np.uint8)[: len(array)] for array in large]
    for buffer, array in zip(buffers, large, strict=True):
        buffer[:] = array
    return pickle.loads(pickled, buffers=buffers)
