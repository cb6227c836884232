"""What the routes and commands call to write ratings and to get answers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from penchant import metrics
from penchant.errors import Invalid, PenchantError
from penchant.schemas.fields import Written
from penchant.schemas.serving import ModelChoice, RankingOptions
from penchant.serving import answers
from penchant.serving.batcher import Batcher
from penchant.serving.editions import Editions
from penchant.serving.profiles import Profiles
from penchant.serving.scene import Scene
from penchant.settings import Settings
from penchant.store import histories, ratings
from penchant.store.database import Database
from penchant.store.histories import History
from penchant.store.locations import open_artifacts
from penchant.store.state import State

Answer = TypeVar("Answer")

LONG_HISTORY = 5000
SLOW_THREADS = 2


class ListAsk(NamedTuple):
    user: str
    options: RankingOptions
    spelled: bytes  # the options as they were sent, by which equal ones are known


class Service:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.artifacts = open_artifacts(settings)
        self._editions = Editions(db, self.artifacts)
        self._profiles = Profiles(settings.cache_megabytes * 2**20)
        self._reads = Batcher(self._shared_scenes)
        self._lists = Batcher(self._shared_lists)
        self._writes = Batcher(self._commit_together)
        self._slow = ThreadPoolExecutor(SLOW_THREADS)

    def scene(self, users: Collection[str], choice: ModelChoice) -> Scene:
        """These users' ratings as they are now, and the chosen model. Blocks."""
        now, found, _ = self.db.peek(self._look_up, users)
        edition = self._editions.kept(now, choice.version) if choice.version else self._editions.live(now)
        return Scene(now, edition, edition.using(choice.algorithm), found, self._profiles)

    async def answer(
        self, users: Collection[str], choice: ModelChoice, work: Callable[[Scene], Answer], *, slow: bool = False
    ) -> Answer:
        """Quick work shares a database call and runs on the event loop. Slow work keeps out of its way."""
        if _may_share(choice, slow) and (scene := await self._reads.submit(users)):
            return work(scene)
        return await asyncio.get_running_loop().run_in_executor(self._slow, lambda: work(self.scene(users, choice)))

    async def recommend(self, ask: ListAsk, *, slow: bool) -> bytes:
        """A stored user's list, as JSON. Quick ones that wait together with equal options are ranked together."""
        if _may_share(ask.options, slow) and (body := await self._lists.submit(ask)):
            return body
        user, options, spelled = ask
        return await self.answer(
            [user], options, lambda scene: answers.recommend_json(scene, [user], options, spelled)[0], slow=True
        )

    async def rate(self, batch: ratings.Batch) -> Written:
        written = await self._writes.submit(batch)
        for outcome, count in vars(written).items():
            if count:
                metrics.WRITTEN[outcome].inc(count)
        return written

    def _look_up(
        self, conn: Connection, users: Collection[str], longest: int | None = None
    ) -> tuple[State, dict[str, History], set[str]]:
        """The shared row, the histories, and the users who were passed over for the length of theirs."""
        now, heads = histories.heads(conn, users)
        passed = {user for user, head in heads.items() if longest and head.ratings > longest}
        wanted = {user: head for user, head in heads.items() if user not in passed}
        return now, self._profiles.histories(conn, wanted), passed

    def _shared_scene(self, users: set[str]) -> tuple[Scene, set[str]]:
        """With the live model, and without the users of the second result, whose histories are too long to share it."""
        now, found, passed = self.db.peek(self._look_up, users, LONG_HISTORY)
        edition = self._editions.live(now)
        return Scene(now, edition, edition.recommender, found, self._profiles), passed

    def _shared_scenes(self, asks: list[Collection[str]]) -> list[Scene | None]:
        scene, passed = self._shared_scene(set().union(*asks))
        return [scene if passed.isdisjoint(users) else None for users in asks]

    def _shared_lists(self, asks: list[ListAsk]) -> list[bytes | Exception | None]:
        scene, passed = self._shared_scene({ask.user for ask in asks})
        alike = defaultdict(list)
        for at, ask in enumerate(asks):
            if ask.user not in passed:
                alike[ask.spelled].append(at)
        bodies: dict[int, bytes | Exception] = {}
        for spelled, places in alike.items():
            users, options = [asks[at].user for at in places], asks[places[0]].options
            try:
                bodies.update(zip(places, answers.recommend_json(scene, users, options, spelled), strict=True))
            except PenchantError as refusal:
                bodies.update(dict.fromkeys(places, refusal))
        return [bodies.get(at) for at in range(len(asks))]

    def _commit_together(self, batches: list[ratings.Batch]) -> list[Written | Invalid]:
        return self.db.write(ratings.write, batches)


def _may_share(choice: ModelChoice, slow: bool) -> bool:
    return not (slow or choice.version or choice.algorithm)
