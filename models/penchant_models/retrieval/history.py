"""What each type of action says about a user. `kernels/history.py` weighs a history with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from penchant_models.data import Actions, Floats, Mask
from penchant_models.data.actions import RATING, RATING_NAME, Types, newest_of_each_item
from penchant_models.data.arrays import read_only
from penchant_models.kernels.history import LONGEST, OWN_GOALS, OWN_TYPES, Levels, TypeArrays
from penchant_models.kernels.simd import LANES

KEENNESS = 4.0  # how many other events one of the goal counts for, in the view that favours it


@dataclass(frozen=True)
class ActionTypes:
    """Each array has an entry for ratings, then one for each name, then one for any type that training did not see."""

    names: Sequence[str]
    levels: Levels
    liked: float  # a rating from here up is good
    is_goal: Mask
    worth: Floats  # an action's weight in a history
    counts: Floats

    @classmethod
    def of(cls, names: Sequence[str], counts: Floats, goal: Sequence[str], levels: Levels, liked: float) -> Self:
        """Every type is worth the same. While the goal has never been reached, everything stands in for it."""
        is_goal = np.array([name in goal for name in (RATING_NAME, *names, None)])
        is_goal |= not counts[is_goal].any()
        return cls(list(names), levels, liked, is_goal, np.ones(len(is_goal), np.float32), counts)

    @classmethod
    def of_ratings(cls, levels: Levels, liked: float) -> Self:
        return cls.of((), np.array([1, 0], np.float32), (), levels, liked)

    def find(self, names: Iterable[str]) -> Types:
        return np.array([self._numbers.get(name, len(self.names) + 1) for name in names], np.int8)

    def positive(self, actions: Actions) -> Mask:
        """Marks the events and the good ratings."""
        return np.asarray((actions.types != RATING) | (actions.values >= self.liked))

    def goals(self, actions: Actions) -> Mask:
        return np.asarray(self.is_goal[actions.types] & self.positive(actions))

    def interest(self, actions: Actions) -> Mask:
        """Marks all but the dislikes."""
        return np.asarray((actions.types != RATING) | (actions.values > self.levels.disliked))

    @cached_property
    def arrays(self) -> TypeArrays:
        own = np.zeros((len(self.worth), LANES), np.float32)
        own[:, :OWN_TYPES] = 1
        own[~self.is_goal, OWN_GOALS] = 0
        commonest = np.argsort(-self.counts[1:-1], kind="stable")[: LANES - OWN_TYPES]
        own[commonest + 1, OWN_TYPES + np.arange(len(commonest))] = 1
        keenness = np.where(self.is_goal, np.float32(KEENNESS), np.float32(1))
        return TypeArrays(self.levels, read_only(self.worth), keenness, own)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names, 1)}


def readable(actions: Actions) -> Mask:
    """Marks each user's LONGEST newest actions."""
    return np.asarray(np.arange(len(actions)) >= (actions.offsets[1:] - LONGEST)[actions.users()])


def distinct(actions: Actions) -> Mask:
    """Of those, the newest on each item."""
    return readable(actions) & newest_of_each_item(actions) if actions.types.any() else readable(actions)
