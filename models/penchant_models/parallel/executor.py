"""Runs functions where their data is. An executor is a process that holds one partition of the ratings.

Training is written once against `Handles`. On one machine there is one `Local` handle, and nothing is copied. On a
cluster each worker is an executor, so functions, arguments and results must be picklable, and a function that writes
into an argument has to return it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Concatenate


class Handle[Value](ABC):
    """Refers to a value on one executor. An argument that is a handle on the same executor arrives as its value."""

    @abstractmethod
    def compute[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        """Runs `work(value, *arguments)` there, and brings the result back."""

    @abstractmethod
    def persist[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Handle[Result]:
        """The same, but the result stays there for as long as anything refers to it."""

    def put[Result](self, value: Result) -> Handle[Result]:
        """Sends a value to the same executor, and leaves it there."""
        return self.persist(_second, value)


@dataclass(frozen=True)
class Local[Value](Handle[Value]):
    value: Value

    def compute[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return work(self.value, *(given.value if isinstance(given, Local) else given for given in arguments))

    def persist[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Handle[Result]:
        return Local(self.compute(work, *arguments))


class PerExecutor[Value](tuple[Value, ...]):
    """An argument that has an entry for each executor, which gets only its own."""


class Handles[Value](PerExecutor[Handle[Value]]):
    """One value on each executor. A call runs on all of them at once.

    As an argument, `handles` gives each executor its own value, and `list(handles)` lets it fetch the others'.
    """

    def compute[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> list[Result]:
        return concurrently(lambda at: self[at].compute(work, *_own(at, arguments)), range(len(self)))

    def persist[Result](self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Handles[Result]:
        return Handles(concurrently(lambda at: self[at].persist(work, *_own(at, arguments)), range(len(self))))


def concurrently[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Gives each task a thread, in which it may wait for an executor."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    pool = ThreadPoolExecutor(len(tasks), "executor")
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(wait=False)  # a run that is told to stop must not wait for a slow executor


def _second[Result](_: object, value: Result) -> Result:
    return value


def _own(at: int, arguments: Sequence[object]) -> list[object]:
    return [given[at] if isinstance(given, PerExecutor) else given for given in arguments]
