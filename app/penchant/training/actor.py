"""What runs on a Dask worker: an actor that holds one training run's values, and the calls that reach it."""

import asyncio
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from distributed import Actor

from penchant.errors import ClusterFault, Invalid
from penchant_models.kernels.simd import aligned
from penchant_models.parallel import Local, shards

Check = Callable[[], None]  # raises if there is no point in waiting any longer

POLL_SECONDS = 0.5
SMALL_BYTES = 2**16  # smaller arrays travel inside the pickle, which copies them but saves a frame each
ROOT = 0  # the name of the value that an actor starts with


class RemoteCall(NamedTuple):
    """Run `work` on the value with that name."""

    name: int
    work: Callable[..., Any]
    arguments: Sequence[object]
    keep_as: int | None = None  # a name for the result, which then stays on the worker
    dropped: Sequence[int] = ()  # values that are no longer needed

    def send(self, method: Callable[..., Any], address: str, check: Check) -> Any:
        """Through a method of the `Actor` at that address."""
        future = method(*_pack(self))
        while not future.done():
            with suppress(Exception):  # the timeout; an error of the call itself is raised again below
                future.result(POLL_SECONDS)
                break
            check()
        try:
            return _unpack(future.result())
        except OSError as error:
            raise lost(address) from error


class Peer(NamedTuple):
    """A handle on another worker's value, as a worker sees it."""

    address: str
    name: int
    actor: Actor | None = None  # filled in on arrival, like `patience`
    patience: float = 0

    def compute(self, work: Callable[..., Any], *arguments: object) -> Any:
        assert self.actor
        return RemoteCall(self.name, work, arguments).send(self.actor.lend, self.address, self._check)

    def _check(self) -> None:
        """On a worker, Dask waits for ever for an actor that it cannot reach. One that is only busy answers a ping."""
        assert self.actor
        try:
            self.actor.ping().result(self.patience)
        except OSError as error:
            raise lost(self.address) from error


class PartitionActor:
    """Runs the coordinator's calls one at a time, on as many threads as the worker has."""

    def __init__(self, release: str, address: str, threads: int, patience: float) -> None:
        if release != version("penchant"):
            raise Invalid(f"the Dask worker at {address} has Penchant {version('penchant')}, not {release}")
        self._address, self._patience, self._values = address, patience, dict[int, Any]({ROOT: {}})
        shards.use_threads(threads)

    def call(self, *message: Any) -> list[Any]:
        call: RemoteCall = _unpack(message)
        for name in call.dropped:
            self._values.pop(name, None)
        result = Local(self._values[call.name]).compute(call.work, *map(self._arrived, call.arguments))
        if call.keep_as is not None:
            self._values[call.keep_as], result = result, None
        return _pack(result)

    async def lend(self, *message: Any) -> list[Any]:
        """For the other workers, which this one may be waiting for in `call`."""
        return await asyncio.to_thread(self.call, *message)

    async def ping(self) -> None:
        pass

    def _arrived(self, argument: object) -> object:
        if isinstance(argument, Peer):
            if argument.address == self._address:
                return Local(self._values[argument.name])
            actors: Mapping[str, Actor] = self._values[ROOT]
            return argument._replace(actor=actors[argument.address], patience=self._patience)
        return list(map(self._arrived, argument)) if isinstance(argument, list) else argument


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
