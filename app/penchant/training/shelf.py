"""What runs on a Dask worker: an actor that keeps one training run's values, and the messages that reach it."""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from distributed import Actor, get_worker

from penchant.errors import ClusterFault, Invalid
from penchant_models import shards
from penchant_models.hosts import Here
from penchant_models.kernels.lanes import aligned

Check = Callable[[], None]  # raises if there is no point in waiting any longer

POLL_SECONDS = 0.5
SMALL_BYTES = 2**16  # smaller arrays travel inside the pickle
ROOT = 0  # the name of the value that a shelf starts with


class Order(NamedTuple):
    """Run `work` on the value with that name."""

    name: int
    work: Callable[..., Any]
    arguments: Sequence[object]
    keep_as: int | None = None  # a name for the result, which then stays
    dropped: Sequence[int] = ()  # values that are no longer needed


class Peer(NamedTuple):
    """A value on a shelf, as a worker sees it."""

    actor: Actor
    address: str
    name: int
    check: Check | None = None  # given on arrival

    def ask(self, work: Callable[..., Any], *arguments: object) -> Any:
        assert self.check
        return send(self.actor, "lend", self.address, Order(self.name, work, arguments), self.check)


class Shelf:
    """Runs the coordinator's orders one at a time, on as many threads as the worker has."""

    def __init__(self, release: str) -> None:
        self._worker, self._values = get_worker(), dict[int, Any]({ROOT: None})
        if release != version("penchant"):
            raise Invalid(
                f"the Dask worker at {self._worker.address} has Penchant {version('penchant')}, not {release}"
            )
        shards.use_threads(self._worker.state.nthreads)

    def call(self, *message: Any) -> list[Any]:
        order: Order = _unpack(message)
        for name in order.dropped:
            self._values.pop(name, None)
        result = self._kept(order.name).ask(order.work, *map(self._arrived, order.arguments))
        if order.keep_as is not None:
            self._values[order.keep_as], result = result, None
        return _pack(result)

    async def lend(self, *message: Any) -> list[Any]:
        """For the other workers, which this one may be waiting for in `call`."""
        return await asyncio.to_thread(self.call, *message)

    def _kept(self, name: int) -> Here[Any]:
        if name not in self._values:
            raise lost(self._worker.address)  # it came back at the same address
        return Here(self._values[name])

    def _arrived(self, argument: object) -> object:
        if isinstance(argument, Peer):
            own = argument.address == self._worker.address
            return self._kept(argument.name) if own else argument._replace(check=self._check)
        return list(map(self._arrived, argument)) if isinstance(argument, list) else argument

    def _check(self) -> None:
        """A worker has one thread for all actors, which a run that has ended must not keep from the next."""
        if self not in list(self._worker.state.actors.values()):
            raise ClusterFault("the run has ended")


def send(actor: Actor, method: str, address: str, order: Order, check: Check) -> Any:
    try:
        call = getattr(actor, method)
    except RuntimeError as error:  # Dask knows already
        raise lost(address) from error
    try:
        return _unpack(wait(call(*_pack(order)), check))
    except OSError as error:
        raise lost(address) from error


def wait(future: Any, check: Check) -> Any:
    """Dask itself would wait for ever for a lost worker to come back."""
    while not future.done():
        with suppress(TimeoutError):
            return future.result(POLL_SECONDS)
        check()
    return future.result()


def lost(address: str) -> ClusterFault:
    return ClusterFault(f"the Dask worker at {address} was lost; it may have run out of memory")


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
