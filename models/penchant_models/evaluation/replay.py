"""Replays the newest part of the log: lists are asked for as they would have been, and the next actions judge them.

There is one cut in time for everybody. The sources are fitted to what came before it, and histories and trends move on
through what came after. Users who have been away since before the cut are asked for their own newest ratings, at the
log's end. Where times say nothing, as after one import without them, all users are asked for their newest actions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from penchant_models.data import Actions, Indices, Longs, Mask, Ratings
from penchant_models.data.actions import RATING, newest_of_each_item
from penchant_models.evaluation.splits import HELD_SHARE, held_out, held_ratings
from penchant_models.parallel import PartitionedActions, PartitionedDataset
from penchant_models.ranking.query import NO_ITEMS
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.trends import Trends, trending

MOST_HELD = 500_000  # actions after the cut, so that a large log's sources are nearly as fresh as in service
# A log of events is replayed back far enough to hold so many times of a goal action, but from a twentieth of it up to
# this share. More gives the network more examples, and leaves the sources less to learn from.
LARGEST_SHARE, ENOUGH_MOMENTS = 0.25, 20_000
USABLE_SHARES = 0.02, 0.35  # of the log after the cut; outside them, too many actions share a time
MOST_ROWS = 4_000_000  # that are fetched from the executors: more has more users to ask, and takes more memory
MOST_TURNS = 200  # questions for an active user, so that no bot makes up most of them
TURNS = 3  # questions for a user who is away, at most: more teaches little that is new
READ = 5000  # of a history's newest actions, which is as many events as the service reads
NEVER = int(np.iinfo(np.int64).max)
AWAY_SHARE = 0.4  # of the questions, at most: more favours those users over active ones


class Question(NamedTuple):
    time: int  # the trends hold the actions before it
    user: int
    history: Actions
    wanted: Indices  # distinct items
    of_goal: bool = True  # if not, the wanted items had events of other types
    withheld: Indices = NO_ITEMS  # of a history that was cut short: the other items, which are no fair answers

    @property
    def is_real(self) -> bool:
        return self.of_goal and not len(self.withheld)


@dataclass(frozen=True)
class Replay:
    train: PartitionedActions
    cut: int
    questions: list[Question]  # in order of time
    later: tuple[Indices, Longs]  # the items and times of the actions that move the trends on

    @classmethod
    def of(cls, data: PartitionedDataset, types: ActionTypes, most: int, seed: int) -> Self:
        """With about `most` questions, if there are so many."""
        actions, cut = data.actions, _cut(data.actions, types)
        rated = data.everyone.parts.persist(_of_actions, held_ratings(data.everyone, seed))
        held = actions.parts.persist(_held, rated, cut, seed, actions.first_rows)
        hidden = actions.where(held)
        active, away = map(np.concatenate, zip(*hidden.parts.compute(_askable, types, cut), strict=True))
        train, random = actions.where(held.persist(np.logical_not)), np.random.default_rng(seed)

        share = int(most * (AWAY_SHARE if active.any() else 1))
        users = actions.draw(away, MOST_ROWS // 2, share * 3 // 4)
        questions = list(islice(_at_the_end(train.take(users), hidden.take(users), users, types, random), share))
        later = np.empty(0, np.int32), np.empty(0, np.int64)
        if active.any():
            users = actions.draw(active, MOST_ROWS, most)
            questions = _in_time(actions.take(users), users, types, cut, most - len(questions), random) + questions
            later = trending(actions, types, cut)
        return cls(train, cut, questions, later)

    def run(self, trends: Trends, questions: list[Question], positions: Indices | None = None) -> Iterator[Question]:
        """Yields each question once `trends` has been moved on to its time. `positions` renames the items for it."""
        (items, times), done = self.later, 0
        if positions is not None:
            items, times = positions[items][positions[items] >= 0], times[positions[items] >= 0]
        for question, end in zip(questions, times.searchsorted([one.time for one in questions]).tolist(), strict=True):
            if end > done:
                trends.add(items[done:end], times[done:end])
                done = end
            yield question


def some(questions: list[Question], most: int) -> list[Question]:
    """A random sample, in the same order."""
    return [questions[at] for at in np.sort(np.random.default_rng(0).permutation(len(questions))[:most])]


def _cut(actions: PartitionedActions, types: ActionTypes) -> int:
    """The first time that is replayed, or NEVER."""
    share = HELD_SHARE
    if 2 * types.counts[RATING] < len(actions):
        moments = sum(actions.parts.compute(_goal_moments, types))
        share = min(max(ENOUGH_MOMENTS / moments, share / 2), LARGEST_SHARE)
    time = actions.time_of_newest(min(share * len(actions), MOST_HELD))
    least, most = min(USABLE_SHARES[0], MOST_HELD / len(actions) / 5), USABLE_SHARES[1]
    return next((cut for cut in (time, time + 1) if least <= (actions.times >= cut).mean() <= most), NEVER)


def _goal_moments(actions: Actions, types: ActionTypes) -> int:
    goals = actions.where(types.goals(actions))
    return int(np.count_nonzero(np.diff(goals.times) | np.diff(goals.users()))) + 1


def _of_actions(ratings: Ratings, marks: Mask) -> Mask:
    """The marks of those ratings that are actions."""
    return marks[newest_of_each_item(ratings)] if len(ratings.context_table) > 1 else marks


def _held(actions: Actions, ratings: Mask, cut: int, seed: int, first_row: int) -> Mask:
    newest = (
        held_out(actions, seed, first_row) if cut == NEVER and actions.types.any() else np.zeros(len(actions), bool)
    )
    newest[actions.types == RATING] = ratings
    late, users = actions.times >= cut, actions.users()
    return np.asarray(late | (newest & (np.bincount(users, late, actions.n_users) == 0)[users]))


def _askable(hidden: Actions, types: ActionTypes, cut: int) -> tuple[Mask, Mask]:
    """Marks the users who did something worth predicting after the cut, and those who did among their own newest."""
    late, users = hidden.times >= cut, hidden.users()
    wanted = types.positive(hidden) & late, types.goals(hidden) & ~late
    return np.bincount(users, wanted[0], hidden.n_users) > 0, np.bincount(users, wanted[1], hidden.n_users) > 0


def _at_the_end(
    train: Actions, hidden: Actions, users: Longs, types: ActionTypes, random: np.random.Generator
) -> Iterator[Question]:
    """Asks each user with their whole history, and then again with only its newest part, as if they were new."""
    goals = hidden.where(types.goals(hidden))
    for turn in range(TURNS):
        for at in random.permutation(len(users)).tolist():
            history, wanted = train.of_users(at, at + 1), np.unique(goals.of_users(at, at + 1).items)
            if turn and len(history) > 2**turn:
                ages = np.lexsort((random.random(len(history)), -history.times)).argsort()
                kept = ages < int((len(history) + 1) ** random.random()) - 1
                yield Question(NEVER, int(users[at]), history.where(kept), wanted, withheld=history.items[~kept])
            elif not turn:
                yield Question(NEVER, int(users[at]), history, wanted)


def _in_time(
    actions: Actions, users: Longs, types: ActionTypes, cut: int, most: int, random: np.random.Generator
) -> list[Question]:
    """A question for each time at which a user reached the goal. If those are few, other events are asked for too."""
    owners, late, goals = actions.users(), actions.times >= cut, types.goals(actions)
    starts = np.flatnonzero(np.append(True, (np.diff(actions.times) != 0) | (np.diff(owners) != 0)))
    ends, questions = np.append(starts[1:], len(actions)), list[Question]()
    for of_goal, wanted in ((True, goals), (False, types.positive(actions) & ~goals)):
        moments = random.permutation(np.flatnonzero(np.add.reduceat(wanted & late, starts)))
        # Every user's first before anyone's second, so that a few busy users do not make up all the questions.
        by_user = np.argsort(owners[starts[moments]], kind="stable")
        grouped = owners[starts[moments[by_user]]]
        turns = np.arange(len(moments)) - grouped.searchsorted(grouped)
        order = np.lexsort((by_user, turns))[: (turns < MOST_TURNS).sum()]
        for moment in moments[by_user][order][: max(most - len(questions), 0)].tolist():
            start, end = starts[moment], ends[moment]
            history = actions.before(start, int(owners[start]), READ)
            items = np.unique(actions.items[start:end][wanted[start:end]])
            questions.append(Question(int(actions.times[start]), int(users[owners[start]]), history, items, of_goal))
    return sorted(questions, key=lambda question: question.time)
