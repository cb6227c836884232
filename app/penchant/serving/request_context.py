"""Everything that one answer is worked out from: the served model, and the users' histories."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant import clock
from penchant.schemas.events import DISMISS
from penchant.schemas.serving import ItemRating
from penchant.serving.served_model import ServedModel
from penchant.serving.user_cache import UserCache
from penchant.store import histories
from penchant.store.histories import History
from penchant.store.state import State
from penchant_models.data import Floats, Indices, Ratings
from penchant_models.ranking import Taste
from penchant_models.ranking.query import NO_ITEMS
from penchant_models.rating.model import SOURCES
from penchant_models.recommender import Recommender


class RequestContext(NamedTuple):
    state: State
    served: ServedModel
    recommender: Recommender
    histories: Mapping[str, History]
    cache: UserCache

    def history(self, user: str | None) -> History:
        return self.histories.get(user or "", histories.NOBODY)

    def ratings(self, users: Sequence[str | None]) -> Ratings:
        return histories.as_ratings([self.history(user) for user in users], self.served.positions)

    def done_with(self, users: Iterable[str | None], repeats: bool | Sequence[str] = False) -> Indices:
        """The positions of the items that these users' events keep out of a list."""
        keys = [
            own
            for user in users
            for kind, own in self.history(user).events.items()
            if kind == DISMISS or not (repeats if isinstance(repeats, bool) else kind in repeats)
        ]
        positions = self.served.positions(np.concatenate(keys)) if keys else NO_ITEMS
        return positions[positions >= 0] if keys else positions

    def taste(self, user: str | None) -> Taste:
        return self.cache.taste(self.history(user), self.served, self.recommender)

    def what_if(self, user: str | None, extra: Sequence[ItemRating], features: Mapping[str, Any]) -> Taste:
        """The taste that the user would have if these ratings and features were posted now."""
        for at, row in enumerate(extra):
            self.state.check_rating(row.rating, f"ratings[{at}].rating")
        given = {row.item: row.rating for row in extra}
        stored, items = self.ratings([user]), self.served.find(given)
        kept = stored.where(~np.isin(stored.items, items[items >= 0]) | (stored.contexts != 0))
        merged = Ratings.from_columns(
            np.zeros(len(kept) + len(given)),
            np.append(kept.items, items),
            np.append(kept.values, list(given.values())),
            np.append(kept.times, np.full(len(given), clock.now())),
            [{**stored.user_features[0], **features}],
            np.append(kept.contexts, np.zeros(len(given))),
            stored.context_table,
        )
        return self.recommender.taste(merged)

    @property
    def digits(self) -> int:
        return 6 - math.floor(math.log10(self.state.rating_max - self.state.rating_min))

    def shown(self, ratings: Floats) -> list[float]:
        """Without float32's noise in the last digits, which could also step just past the scale's ends."""
        low, high = self.state.rating_min, self.state.rating_max
        rounded = ratings.astype(np.float64).round(self.digits)
        return np.minimum(np.maximum(rounded, low), high).tolist()  # type: ignore[no-any-return]

    def sources(self, codes: NDArray[np.int8]) -> list[str]:
        return ["popular"] * len(codes) if self.served.version is None else [SOURCES[code] for code in codes.tolist()]
