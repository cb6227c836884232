"""What the routes and commands call to write ratings and events, and to get answers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client import Counter
from sqlalchemy import Connection

from penchant import metrics
from penchant.artifacts import open_artifacts
from penchant.errors import Invalid, NotFound, PenchantError
from penchant.experiments.recorder import Recorder
from penchant.experiments.scenarios import Scenarios, merged, shown_days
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
QUICK_LENGTH = 200  # likewise for a longer list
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
        self.recorder = Recorder(db)
        self._cache = UserCache(settings.cache_megabytes * 2**20)
        self._reads = Batcher(self._shared_contexts)
        self._lists = Batcher(self._shared_lists)
        self._writes = Batcher(self._commit_together)
        self._event_writes = Batcher[events.Batch, Written](lambda batches: db.write(events.write, batches))
        self._types: set[str] = set()
        self._slow = ThreadPoolExecutor(SLOW_THREADS)

    def close(self) -> None:
        self.recorder.close()

    @property
    def scenarios(self) -> Scenarios:
        """As they were when the last context was made."""
        return self._registry.scenarios

    def context(self, users: Collection[str], choice: ModelChoice, *others: ModelChoice) -> RequestContext:
        """These users' histories as they are now, and the chosen model, with the others' versions at hand. Blocks."""
        now, fed, found, _ = self.db.peek(self._look_up, users)
        kept = {
            version: self._registry.served(now, fed, version) for version in {one.version for one in (choice, *others)}
        }
        served = kept[choice.version]
        return RequestContext(
            now, served, served.using(choice.algorithm), found, self._cache, self.recorder, self.scenarios, kept
        )

    async def shared_context(self, users: Collection[str]) -> RequestContext | None:
        """The live model's, from one query for all that is waiting. None if a history is too long for quick work."""
        return await self._reads.submit(users)

    async def answer[Answer](
        self,
        users: Collection[str],
        choice: ModelChoice,
        work: Callable[[RequestContext], Answer],
        *,
        slow: bool = False,
        rows: Sequence[ModelChoice] = (),
        shared: RequestContext | None = None,
    ) -> Answer:
        """Quick work runs on the event loop, with a shared context. Slow work runs in a thread."""
        ctx = None if slow else shared or await self.shared_context(users)
        if ctx and all(_is_quick(ctx, one) for one in (choice, *rows)):
            return work(ctx.choosing(choice))

        def in_thread() -> Answer:
            answer = work(self.context(users, choice, *rows))
            if any(map(shown_days, (choice, *rows))):
                self.recorder.flush()
            return answer

        return await asyncio.get_running_loop().run_in_executor(self._slow, in_thread)

    async def recommend(self, request: ListRequest) -> bytes | None:
        """A stored user's list as JSON, if it is quick. Waiting ones with equal options are ranked together."""
        return await self._lists.submit(request)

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
        kept = self._registry.named(fed) | {None: served, served.version: served}
        return RequestContext(
            now, served, served.recommender, found, self._cache, self.recorder, self.scenarios, kept
        ), too_long

    def _shared_contexts(self, requests: list[Collection[str]]) -> list[RequestContext | None]:
        ctx, too_long = self._shared_context(set().union(*requests))
        return [ctx if too_long.isdisjoint(users) else None for users in requests]

    def _shared_lists(self, requests: list[ListRequest]) -> list[bytes | Exception | None]:
        ctx, too_long = self._shared_context({request.user for request in requests})
        alike, variants = defaultdict(list), {}
        bodies: dict[int, bytes | Exception] = {}
        for at, (user, options, query_string) in enumerate(requests):
            try:
                variant = options.scenario and ctx.scenarios.variant(options.scenario, user)
            except NotFound as refusal:
                bodies[at] = refusal
                continue
            if user not in too_long:
                alike[key := (query_string, variant and variant.arm)].append(at)
                variants[key] = variant
        for key, places in alike.items():
            users, options = [requests[at].user for at in places], requests[places[0]].options
            options = merged(variant, options) if (variant := variants[key]) else options
            try:
                if _is_quick(ctx, options) and not is_slow(options):
                    found = answers.recommend_json(ctx.choosing(options), users, options, key[0])
                    bodies.update(zip(places, found, strict=True))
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


def is_slow(options: ListOptions) -> bool:
    """Whether it takes long whatever the catalogue."""
    costly = isinstance(options, RankingOptions) and (
        options.explain or options.diversity or options.explore or options.min_rating is not None
    )
    ranked = len(options.candidates or ()) if isinstance(options, BodyOptions) else 0
    return bool(costly or shown_days(options)) or max(options.n + options.offset, ranked) > QUICK_LENGTH


def _is_quick(ctx: RequestContext, options: ModelChoice) -> bool:
    """Whether its version is at hand, and it need not pass over a large catalogue."""
    catalogue = ctx.served.catalogue
    if options.version not in ctx.kept:
        return False
    if not catalogue.is_large or not isinstance(options, ListOptions | PageRequest):
        return True
    if not isinstance(options, RankingOptions) or isinstance(options, SimilarRequest) or options.max_per:
        return False
    is_boosted = isinstance(options, BodyOptions) and bool(options.boost)
    return not is_boosted and options.order in ("score", "trending") and all(map(catalogue.is_indexed, options.wheres))
