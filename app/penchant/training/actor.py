"""What runs on a Dask worker: an actor that keeps one training run's values, and the messages that reach it."""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Worker, get_worker
from distributed.protocol import to_serialize

from penchant.errors import ClusterFault, Invalid
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import shards
from penchant_models.parallel.executor import Local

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


class Caller(NamedTuple):
    """A process that sends orders, and the method of a shelf that takes them."""

    node: Client | Worker
    method: str
    check: Check

    def send(self, address: str, actor: str, order: Order) -> Any:
        """The message that Dask's `Actor` sends. That class waits for ever if a worker cannot reach another."""

        async def compute() -> Any:
            return await self.node.rpc(address).actor_execute(actor=actor, function=self.method, args=message)

        message = list(map(to_serialize, _pack(order)))
        future = asyncio.run_coroutine_threadsafe(compute(), self.node.loop.asyncio_loop)
        while not wait([future], POLL_SECONDS).done:
            self.check()
        try:
            answer = future.result()
        except (OSError, KeyError) as error:  # a worker that came back at the same address has no such shelf
            raise lost(address) from error
        if answer["status"] != "OK":
            self.check()  # a worker that is closing refuses work
            raise answer["exception"]
        return _unpack(answer["result"])


class Peer(NamedTuple):
    """A value on a shelf, as a worker sees it."""

    address: str
    actor: str
    name: int
    caller: Caller | None = None  # given on arrival

    def compute(self, work: Callable[..., Any], *arguments: object) -> Any:
        assert self.caller
        return self.caller.send(self.address, self.actor, Order(self.name, work, arguments))


class PartitionActor:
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
        result = Local(self._values[order.name]).compute(order.work, *map(self._arrived, order.arguments))
        if order.keep_as is not None:
            self._values[order.keep_as], result = result, None
        return _pack(result)

    async def lend(self, *message: Any) -> list[Any]:
        """For the other workers, which this one may be waiting for in `call`."""
        return await asyncio.to_thread(self.call, *message)

    def _arrived(self, argument: object) -> object:
        if isinstance(argument, Peer):
            if argument.address == self._worker.address:
                return Local(self._values[argument.name])
            return argument._replace(caller=Caller(self._worker, "lend", self._check))
        return list(map(self._arrived, argument)) if isinstance(argument, list) else argument

    def _check(self) -> None:
        """A worker has one thread for all actors, which a run that has ended must not keep from the next."""
        if self not in list(self._worker.state.actors.values()):
            raise ClusterFault("the run has ended")


def lost(address: str) -> ClusterFault:
    return ClusterFault(f"the Dask worker at {address} was lost; it may have run out of memory, or be out of reach")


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
