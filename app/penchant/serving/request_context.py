"""Everything that one answer is worked out from: the served model, and the users' histories."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant import clock, metrics
from penchant.experiments.recorder import Recorder
from penchant.experiments.scenarios import Scenarios
from penchant.schemas.events import DISMISS
from penchant.schemas.serving import ModelChoice, WhatIf
from penchant.serving.served_model import ServedModel
from penchant.serving.user_cache import Person, UserCache
from penchant.store import histories
from penchant.store.histories import Done, History
from penchant.store.state import State
from penchant_models.data import Actions, Floats, Indices, Ratings
from penchant_models.ranking.scoring import Events
from penchant_models.rating.model import SOURCES
from penchant_models.recommender import Recommender


class RequestContext(NamedTuple):
    state: State
    served: ServedModel
    recommender: Recommender
    histories: Mapping[str, History]
    cache: UserCache
    recorder: Recorder
    scenarios: Scenarios
    kept: Mapping[int | None, ServedModel]  # the versions at hand, with the live one under None
    for_token: bool = False  # whether hidden items must stay unseen

    def choosing(self, choice: ModelChoice) -> RequestContext:
        """With the chosen model, whose version must be at hand."""
        served = self.kept[choice.version]
        recommender = served.using(choice.algorithm)
        return self if recommender is self.recommender else self._replace(served=served, recommender=recommender)

    def find(self, items: Iterable[str]) -> Indices:
        """Positions by id. To a token, a hidden item is an unknown one."""
        positions = self.served.find(items)
        return np.where(self.served.is_visible(positions), positions, -1) if self.for_token else positions

    def history(self, user: str | None) -> History:
        return self.histories.get(user or "", histories.NOBODY)

    def ratings(self, users: Sequence[str | None]) -> Ratings:
        return histories.as_ratings([self.history(user) for user in users], self.served.positions)

    def people(self, users: Sequence[str | None], keep: bool = True) -> list[Person]:
        """With `keep`, each is reused for as long as the user's own data, their items and the version stay the same."""
        own, model = [self.history(user) for user in users], (self.served.serial, self.recommender.algorithm)
        hits, edits = (self.cache.people.get((one.user, model), one.revision) for one in own), self.served.edits.count
        found = {hit.user: hit for hit in hits if hit and self.served.edits.spares(hit.added, hit.edits)}
        missing = [one for one in own if one.user not in found]
        if keep:
            metrics.CACHE["hit"].inc(len(own) - len(missing))
            metrics.CACHE["miss"].inc(len(missing))
        if missing:
            ratings = histories.as_ratings(missing, self.served.positions)
            fresh = self._people([one.user for one in missing], ratings, list(map(self._events, missing)), edits)
            for one, person in zip(missing, fresh, strict=True):
                found[one.user] = self.cache.people.put((one.user, model), one.revision, person) if keep else person
        return [found[one.user] for one in own]

    def what_if(self, user: str | None, extra: WhatIf) -> Person:
        """The user as they would be if these ratings, events and features were posted now."""
        if not extra.adds_anything:
            return self.people([user])[0]
        for at, row in enumerate(extra.ratings):
            self.state.check_rating(row.rating, f"ratings[{at}].rating")
        given, now = {row.item: row.rating for row in extra.ratings}, clock.now()
        stored, items = self.ratings([user]), self.find(given)
        kept = stored.where(~np.isin(stored.items, items[items >= 0]) | (stored.contexts != 0))
        merged = Ratings.from_columns(
            np.zeros(len(kept) + len(given)),
            np.append(kept.items, items),
            np.append(kept.values, list(given.values())),
            np.append(kept.times, np.full(len(given), now)),
            [{**stored.user_features[0], **extra.features}],
            np.append(kept.contexts, np.zeros(len(given))),
            stored.context_table,
        )
        events, items = self._events(self.history(user)), self.find(event.item for event in extra.events)
        kinds = np.array([event.type for event in extra.events], object)
        now = max([now, *(int(done.times.max()) + len(kinds) for done in events.values())])
        for kind in set(kinds):
            places = np.flatnonzero(kinds == kind)
            earlier, times = events.get(kind, Done(items[:0], places[:0])), now - len(kinds) + 1 + places
            events[kind] = Done(np.concatenate((earlier.items, items[places])), np.concatenate((earlier.times, times)))
        return self._people([user or ""], merged, [events], 0)[0]

    def _events(self, history: History) -> dict[str, Done]:
        return {kind: Done(self.served.positions(keys), times) for kind, (keys, times) in history.events.items()}

    def _people(
        self, users: Sequence[str], ratings: Ratings, events: Sequence[Mapping[str, Done]], edits: int
    ) -> list[Person]:
        tastes = self.recommender.tastes(ratings, list(map(self._as_events, events)))
        people, trained = [], self.recommender.trained
        for user, taste, own in zip(users, tastes, events, strict=True):
            items = {kind: done.items for kind, done in own.items()}
            every = np.concatenate((taste.ratings.items, *items.values())) if items else taste.ratings.items
            added = every[every.view(np.uint32) >= trained].tolist()  # with the −1s
            people.append(Person(user, taste, items, edits, tuple(set(added))))
        return people

    def _as_events(self, events: Mapping[str, Done]) -> Events:
        actions = None
        if signs := {kind: done for kind, done in events.items() if kind != DISMISS}:
            items, times = map(np.concatenate, zip(*signs.values(), strict=True))
            types = self.recommender.ranker.types.find(signs).repeat([len(done.items) for done in signs.values()])
            actions = Actions.of_events(np.zeros_like(items), items, types, times, 1)
        return Events(actions, events[DISMISS].items if DISMISS in events else None)

    @property
    def digits(self) -> int:
        return 6 - math.floor(math.log10(self.state.rating_max - self.state.rating_min))

    def shown(self, ratings: Floats) -> list[float]:
        """Without float32's noise in the last digits, which could also step just past the scale's ends."""
        low, high = self.state.rating_min, self.state.rating_max
        rounded = ratings.astype(np.float64).round(self.digits)
        return np.minimum(np.maximum(rounded, low), high).tolist()  # type: ignore[no-any-return]

    def sources(self, codes: NDArray[np.int8]) -> list[str]:
        """Before the first version, nothing is personal."""
        names = SOURCES if self.served.version else ["popular" if name == "personal" else name for name in SOURCES]
        return [names[code] for code in codes.tolist()]
