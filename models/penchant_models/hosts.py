"""Values that stay on the process that made them, and functions that go to them.

Training is written once against `Parts`. On one machine there is one part, kept `Here`, and nothing is copied. On a
cluster there is a part on each host, so functions, arguments and results must be picklable, and a function that writes
into an argument has to return it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Concatenate, Generic, TypeVar

Value = TypeVar("Value", covariant=True)
Task = TypeVar("Task")
Result = TypeVar("Result")


class Kept(ABC, Generic[Value]):
    """A value on one host. An argument that is kept on the same host arrives as its value."""

    @abstractmethod
    def ask(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        """Runs `work(value, *arguments)` there, and brings the result back."""

    @abstractmethod
    def derive(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> "Kept[Result]":
        """The same, but the result stays there for as long as anything refers to it."""

    def beside(self, value: Result) -> "Kept[Result]":
        """Keeps a value on the same host."""
        return self.derive(_second, value)


@dataclass(frozen=True)
class Here(Kept[Value]):
    value: Value

    def ask(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Result:
        return work(self.value, *(given.value if isinstance(given, Here) else given for given in arguments))

    def derive(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> Kept[Result]:
        return Here(self.ask(work, *arguments))


class Each(tuple[Value, ...]):
    """An argument that has an entry for each part."""


class Parts(Each[Kept[Value]]):
    """One value on each host. All of them work at once.

    As an argument, `parts` gives each host its own part, and `list(parts)` lets it ask the others for theirs.
    """

    def ask(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> list[Result]:
        return together(lambda at: self[at].ask(work, *_own(at, arguments)), range(len(self)))

    def derive(self, work: Callable[Concatenate[Value, ...], Result], *arguments: object) -> "Parts[Result]":
        return Parts(together(lambda at: self[at].derive(work, *_own(at, arguments)), range(len(self))))


def together(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Gives each task a thread, in which it may wait for a host."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    pool = ThreadPoolExecutor(len(tasks), "host")
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(wait=False)  # a run that is told to stop must not wait for a slow host


def _second(_: object, value: Result) -> Result:
    return value


def _own(at: int, arguments: Sequence[object]) -> list[object]:
    return [given[at] if isinstance(given, Each) else given for given in arguments]
