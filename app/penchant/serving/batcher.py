"""Lets requests that arrive during one database call share the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from penchant.errors import Unavailable

MOST_AT_ONCE = 128  # a larger batch costs less for each request, and keeps the first one waiting longer


class Batcher[Request, Answer]:
    """Every call starts after the requests that it serves, so none of them can miss an earlier write."""

    def __init__(self, work: Callable[[list[Request]], Sequence[Answer | Exception]]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Request, asyncio.Future[Answer | Exception]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, request: Request) -> Answer:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        self._draining = self._draining or asyncio.create_task(self._drain())
        answer: Answer | Exception = await future
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            taken, self._waiting = self._waiting[:MOST_AT_ONCE], self._waiting[MOST_AT_ONCE:]
            answers = await loop.run_in_executor(self._thread, self._attempt, [request for request, _ in taken])
            for (_, future), answer in zip(taken, answers, strict=True):
                if not future.cancelled():
                    future.set_result(answer)
        self._draining = None

    def _attempt(self, requests: list[Request]) -> Sequence[Answer | Exception]:
        try:
            return self._work(requests)
        except Exception as error:
            if len(requests) == 1 or isinstance(error, Unavailable):
                return [error] * len(requests)
            return [self._attempt([request])[0] for request in requests]  # so that only the culprit fails
