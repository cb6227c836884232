"""What the routes and commands call to write ratings and to get answers."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy import Connection

from penchant import metrics
from penchant.errors import Unavailable
from penchant.schemas.fields import Written
from penchant.schemas.serving import ModelChoice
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


class Service:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.artifacts = open_artifacts(settings)
        self._editions = Editions(db, self.artifacts)
        self._profiles = Profiles(settings.cache_megabytes * 2**20)
        self._reads = Batcher(self._shared_scenes)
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
        if not (slow or choice.version or choice.algorithm) and (scene := await self._reads.submit(users)):
            return work(scene)
        return await asyncio.get_running_loop().run_in_executor(self._slow, lambda: work(self.scene(users, choice)))

    async def rate(self, batch: ratings.Batch) -> Written:
        written = await self._writes.submit(batch)
        for outcome, count in written:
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

    def _shared_scenes(self, asks: list[Collection[str]]) -> list[Scene | None]:
        now, found, passed = self.db.peek(self._look_up, set().union(*asks), LONG_HISTORY)
        edition = self._editions.live(now)
        scene = Scene(now, edition, edition.recommender, found, self._profiles)
        return [scene if passed.isdisjoint(users) else None for users in asks]

    def _commit_together(self, batches: list[ratings.Batch]) -> Sequence[Written | Exception]:
        try:
            return self.db.write(ratings.write, batches)
        except Exception as error:
            if len(batches) == 1 or isinstance(error, Unavailable):
                return [error] * len(batches)
            return [self._commit_together([batch])[0] for batch in batches]  # so that only the culprit fails
