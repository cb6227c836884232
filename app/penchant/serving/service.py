"""What the routes and commands call to write ratings and events, and to get answers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client import Counter
from sqlalchemy import Connection

from penchant import metrics
from penchant.artifacts import open_artifacts
from penchant.errors import Invalid, PenchantError
from penchant.schemas.fields import Written
from penchant.schemas.serving import BodyOptions, ListOptions, ModelChoice, PageRequest, RankingOptions, SimilarRequest
from penchant.serving import answers
from penchant.serving.batcher import Batcher
from penchant.serving.registry import ModelRegistry
from penchant.serving.request_context import RequestContext
from penchant.serving.user_cache import UserCache
from penchant.settings import Settings
from penchant.store import events, histories, ratings
from penchant.store.database import Database
from penchant.store.histories import History
from penchant.store.state import State

LONG_HISTORY = 5000  # actions; a longer history is handled in a thread, so that other requests do not wait for it
SLOW_THREADS = 2  # more would serve more slow requests at once, and take the GIL from the quick ones


class ListRequest(NamedTuple):
    user: str
    options: RankingOptions
    query_string: bytes  # requests with the same one are ranked together


class Service:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.artifacts = open_artifacts(settings)
        self._registry = ModelRegistry(db, self.artifacts)
        self._cache = UserCache(settings.cache_megabytes * 2**20)
        self._reads = Batcher(self._shared_contexts)
        self._lists = Batcher(self._shared_lists)
        self._writes = Batcher(self._commit_together)
        self._event_writes = Batcher[events.Batch, Written](lambda batches: db.write(events.write, batches))
        self._types: set[str] = set()
        self._slow = ThreadPoolExecutor(SLOW_THREADS)

    def context(self, users: Collection[str], choice: ModelChoice) -> RequestContext:
        """These users' histories as they are now, and the chosen model. Blocks."""
        now, fed, found, _ = self.db.peek(self._look_up, users)
        served = self._registry.served(now, fed, choice.version)
        return RequestContext(now, served, served.using(choice.algorithm), found, self._cache)

    async def answer[Answer](
        self,
        users: Collection[str],
        choice: ModelChoice,
        work: Callable[[RequestContext], Answer],
        *,
        slow: bool = False,
    ) -> Answer:
        """Quick work runs on the event loop, after one query for all that is waiting. Slow work runs in a thread."""
        if _may_share(choice, slow) and (ctx := await self._reads.submit(users)) and not _is_heavy(ctx, choice):
            return work(ctx)
        return await asyncio.get_running_loop().run_in_executor(self._slow, lambda: work(self.context(users, choice)))

    async def recommend(self, request: ListRequest, *, slow: bool) -> bytes:
        """A stored user's list, as JSON. Quick ones that wait together with equal options are ranked together."""
        if _may_share(request.options, slow) and (body := await self._lists.submit(request)):
            return body
        user, options, query_string = request
        return await self.answer(
            [user], options, lambda ctx: answers.recommend_json(ctx, [user], options, query_string)[0], slow=True
        )

    async def unknown_types(self, names: Collection[str]) -> set[str]:
        """Those that no event has ever had."""
        if not self._types.issuperset(names):
            self._types = set(await asyncio.to_thread(self.db.peek, events.types))
        return set(names) - self._types

    async def rate(self, batch: ratings.Batch) -> Written:
        return _counted(metrics.RATINGS, await self._writes.submit(batch))

    async def record(self, batch: events.Batch) -> Written:
        return _counted(metrics.EVENTS, await self._event_writes.submit(batch))

    def _look_up(
        self, conn: Connection, users: Collection[str], longest: int | None = None
    ) -> tuple[State, int, dict[str, History], set[str]]:
        """The `state` row, the feed's length, the histories, and the users whose histories are too long to read."""
        now, fed, heads = histories.heads(conn, users)
        too_long = {user for user, head in heads.items() if longest and head.ratings + head.events > longest}
        wanted = {user: head for user, head in heads.items() if user not in too_long}
        return now, fed, self._cache.histories(conn, wanted), too_long

    def _shared_context(self, users: set[str]) -> tuple[RequestContext, set[str]]:
        """One context with the live model for all these users, except those with long histories, who are returned."""
        now, fed, found, too_long = self.db.peek(self._look_up, users, LONG_HISTORY)
        served = self._registry.served(now, fed)
        return RequestContext(now, served, served.recommender, found, self._cache), too_long

    def _shared_contexts(self, requests: list[Collection[str]]) -> list[RequestContext | None]:
        ctx, too_long = self._shared_context(set().union(*requests))
        return [ctx if too_long.isdisjoint(users) else None for users in requests]

    def _shared_lists(self, requests: list[ListRequest]) -> list[bytes | Exception | None]:
        ctx, too_long = self._shared_context({request.user for request in requests})
        alike = defaultdict(list)
        for at, request in enumerate(requests):
            if request.user not in too_long and not _is_heavy(ctx, request.options):
                alike[request.query_string].append(at)
        bodies: dict[int, bytes | Exception] = {}
        for query_string, places in alike.items():
            users, options = [requests[at].user for at in places], requests[places[0]].options
            try:
                bodies.update(zip(places, answers.recommend_json(ctx, users, options, query_string), strict=True))
            except PenchantError as refusal:
                bodies.update(dict.fromkeys(places, refusal))
        return [bodies.get(at) for at in range(len(requests))]

    def _commit_together(self, batches: list[ratings.Batch]) -> list[Written | Invalid]:
        return self.db.write(ratings.write, batches)


def _counted(counters: Mapping[str, Counter], written: Written) -> Written:
    for outcome, count in vars(written).items():
        if count:
            counters[outcome].inc(count)
    return written


def _may_share(choice: ModelChoice, slow: bool) -> bool:
    return not (slow or choice.version or choice.algorithm)


def _is_heavy(ctx: RequestContext, options: ModelChoice) -> bool:
    """Whether it passes over a large catalogue: as pages, similar items, caps, boosts and a first filter may."""
    catalogue = ctx.served.catalogue
    if not catalogue.is_large or not isinstance(options, ListOptions | PageRequest):
        return False
    if not isinstance(options, RankingOptions) or isinstance(options, SimilarRequest) or options.max_per:
        return True
    is_boosted = isinstance(options, BodyOptions) and bool(options.boost)
    return is_boosted or options.order in ("rating", "newest") or not catalogue.is_indexed(options.where)
