"""Trains the ranker: its sources on the log before the replay, its network on the replay, then the sources on all."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

import numpy as np

from penchant_models.config import Effort, TrainConfig
from penchant_models.data import Actions, Mask
from penchant_models.data.actions import RATING
from penchant_models.evaluation import list_metrics
from penchant_models.evaluation.list_metrics import DISCOUNTS, ListMetrics
from penchant_models.evaluation.replay import NEVER, Question, Replay, some
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.baskets_fit import fit_baskets
from penchant_models.fitting.ranker.network_fit import BATCH, RATE, Example, NetworkTrainer
from penchant_models.fitting.ranker.ranker_fit import action_types, fit_ranker
from penchant_models.fitting.ranker.sequence_fit import SequenceTrainer
from penchant_models.kernels.affinity import MATRICES, NEXT, TOGETHER
from penchant_models.kernels.history import LONGEST
from penchant_models.kernels.network import LEVEL
from penchant_models.kernels.signals import ITEM, OFF_GOAL, TREND
from penchant_models.lists import pipeline
from penchant_models.parallel import PartitionedDataset
from penchant_models.ranking import ItemFilter, Query, Ranker, Scorer
from penchant_models.ranking.network import SHARPNESS, Network
from penchant_models.ranking.top_k import SHORTLIST
from penchant_models.rating.model import RatingModel
from penchant_models.retrieval.history import ActionTypes, readable


class Budget(NamedTuple):
    questions: int  # replayed for the network to learn from
    judged: int  # of those, held back for the leaderboard
    epochs: float  # of the sequence model


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(3000, 300, 4),
    "normal": Budget(20_000, 1000, 9),
    "thorough": Budget(50_000, 4000, 24),
}
FEWEST_EXAMPLES = 20  # with fewer, the default network beats a learned one
FEWEST_IN_ORDER, MOST_IN_ORDER = 5000, 3_000_000  # actions: a sequence model needs the first, and reads the second
WAIT_SECONDS = 0.1
RATINGS_SHARE = 0.25  # of the budget, for a log of ratings: it leaves time for the rating models
FINAL_SHARE = 0.3  # of the sequence model's epochs that the final fit adds: more learns the newest actions better
NETWORK_EPOCHS, MOST_STEPS = 10, 5000  # more takes longer, for little gain
STAND_IN = 0.3  # what an example counts for if it is of another type than the goal, or its history was cut short
BUSY = 20  # a user with many more questions counts by the root of their number, since those resemble each other
WORTH_ACTIONS = 200  # a type's worth is drawn to 1 as if by this many actions: more resists noise
REPEATING = 0.02  # the share of questions with an item that comes back, above which lists are judged with repeats
LEVEL_USERS = 100  # whose lists show what is typical
HELD_BACK = 5  # one user in so many is kept from the network until the leaderboard has been measured


@dataclass(frozen=True)
class Validated:
    """The ranker as it was fitted without the replayed actions, and the questions to judge it by."""

    replay: Replay
    ranker: Ranker
    model: RatingModel | None
    questions: list[Question]
    repeats: bool  # whether users come back to their items, so that lists are judged with those


class TrainedRanker(NamedTuple):
    ranker: Ranker
    validated: Validated | None = None  # None with too little data
    metrics: Mapping[str, ListMetrics] = {}  # of each model's lists, and of the baselines


def train_ranker(
    data: PartitionedDataset, config: TrainConfig, models: Mapping[str, RatingModel | None], tick: Tick
) -> TrainedRanker:
    """The network learns beside the first of the models."""
    types, seed = action_types(data), config.params.seed
    budget = _budget(config.effort, types)
    replay = Replay.of(data, types, budget.questions, seed)
    if len(replay.questions) < FEWEST_EXAMPLES:
        return TrainedRanker(_with_level(fit_to_all(data, types, tick), None, data))
    ranker = fit_ranker(data, replay.train, types, _part(tick, 0, 0.1))
    ranker = replace(ranker, types=(types := _with_worth(ranker, replay.questions)))
    sequences = None
    if np.diff(ranker.item_item.sparse.starts)[NEXT::MATRICES].any() and len(replay.train) >= FEWEST_IN_ORDER:
        sequences = SequenceTrainer(np.sum(data.actions.parts.compute(_counts, ranker.size), axis=0), seed)
        users = data.actions.draw(data.actions.lengths > 1, MOST_IN_ORDER)
        _train_sequences(sequences, replay.train.take(users), types, budget.epochs, _part(tick, 0.1, 0.7))
        ranker = replace(ranker, sequences=sequences.model())

    def fit_to_everything(check: Tick) -> Ranker:
        final = fit_to_all(data, types, check)
        if sequences is None:
            return final
        rows, epochs = data.actions.take(users), budget.epochs * FINAL_SHARE
        new = np.arange(len(rows)) >= (rows.offsets[:-1] + replay.train.lengths[users])[rows.users()]
        _train_sequences(sequences, rows, types, epochs, check, new)
        return replace(final, sequences=sequences.model())

    # The replay keeps only one core busy.
    with _meanwhile(fit_to_everything) as final:
        network, validated, metrics = _learn_network(ranker, models, replay, budget, seed, _part(tick, 0.7, 0.95))
        while wait([final], WAIT_SECONDS).not_done:
            tick(0.95)
        return TrainedRanker(
            _with_level(replace(final.result(), network=network), validated.model, data), validated, metrics
        )


def fit_to_all(data: PartitionedDataset, types: ActionTypes, tick: Tick) -> Ranker:
    ranker = fit_ranker(data, data.actions, types, tick)
    return replace(ranker, baskets=fit_baskets(data.actions, ranker.counts[:-1], types, lambda _: tick(1)))


def _with_level(ranker: Ranker, model: RatingModel | None, data: PartitionedDataset) -> Ranker:
    """Measures the logit of a typical list's tenth item, by which new items are placed."""
    sample = data.actions.take(data.actions.draw(data.actions.lengths > 0, MOST_IN_ORDER, LEVEL_USERS))
    logits: list[float] = []
    for user in range(sample.n_users):
        taste = list_metrics.taste_of(ranker, model, sample.of_users(user, user + 1))
        scores = pipeline.top(ranker, model, [taste], Query()).scores / (1 + min(len(taste.actions), LONGEST))
        logits += (SHARPNESS * np.log(scores[scores > 0][-1:])).tolist()
    terms = ranker.network.terms.copy()
    terms[LEVEL] = np.median(logits) if logits else terms[LEVEL]
    return replace(ranker, network=replace(ranker.network, terms=terms))


def _budget(effort: Effort, types: ActionTypes) -> Budget:
    budget, actions = BUDGETS[effort], float(types.counts.sum())
    share = 1 - (1 - RATINGS_SHARE) * float(types.counts[RATING]) / actions
    questions = min(budget.questions, max(share * actions / 4, budget.questions / 10))
    return Budget(int(questions), budget.judged, budget.epochs * share)


def _part(tick: Tick, start: float, end: float) -> Tick:
    return lambda done: tick(start + (end - start) * done)


@contextmanager
def _meanwhile(work: Callable[[Tick], Ranker]) -> Iterator[Future[Ranker]]:
    """Runs the work in a thread, and stops it at its next tick if the block is left early."""
    pool, left = ThreadPoolExecutor(1), Event()

    def check(_: float) -> None:
        if left.is_set():
            raise CancelledError

    try:
        yield pool.submit(work, check)
    finally:
        left.set()
        pool.shutdown(wait=False)


def _train_sequences(
    trainer: SequenceTrainer, rows: Actions, types: ActionTypes, epochs: float, tick: Tick, new: Mask | None = None
) -> None:
    keep = readable(rows) & types.interest(rows)
    trainer.train(rows.where(keep), int(epochs * keep.sum()), tick, None if new is None else new[keep])


def _learn_network(
    ranker: Ranker, models: Mapping[str, RatingModel | None], replay: Replay, budget: Budget, seed: int, tick: Tick
) -> tuple[Network, Validated, dict[str, ListMetrics]]:
    """Some users are held back until the learned network has been compared with the default one, and measured."""
    models = {name: model and _unaware(model, ranker.counts[:-1] == 0) for name, model in models.items()}
    model, comebacks = next(iter(models.values())), [_is_repeat(question) for question in replay.questions]
    repeats = float(np.mean(comebacks)) > REPEATING
    fair = [one for one, back in zip(replay.questions, comebacks, strict=True) if one.is_real and (repeats or not back)]
    judged = some([one for one in fair if one.user % HELD_BACK == 0] or fair, budget.judged)
    unseen, network = {question.user for question in judged}, ranker.network

    examples = list(_examples(ranker, model, replay, float(np.mean(comebacks)), _part(tick, 0, 0.5)))
    known, others = ([one for user, one in examples if (user in unseen) == held] for held in (False, True))
    if len(known) >= FEWEST_EXAMPLES:
        trainer, steps = NetworkTrainer(known, seed), min(100 + NETWORK_EPOCHS * len(known) // BATCH, MOST_STEPS)
        trainer.train(known, steps, _part(tick, 0.5, 0.8))
        if trainer.beats_default(others):
            ranker = replace(ranker, network=trainer.calibrated(known))
            trainer.train(known + others, steps // 3, _part(tick, 0.8, 0.9), RATE / 3)
            network = trainer.calibrated(known)

    query = Query(repeats=repeats, trends=(trends := ranker.trends.moved(ranker.size)))
    listers = {name: list_metrics.lister(ranker, one, query) for name, one in models.items()}
    metrics = list_metrics.measure(
        listers | list_metrics.baselines(ranker, query), replay.run(trends, judged), ranker.size
    )
    return network, Validated(replay, ranker, model, fair, repeats), metrics


def _counts(actions: Actions, size: int) -> np.typing.NDArray[np.intp]:
    return np.bincount(actions.items, minlength=size)


def _unaware(model: RatingModel, new: Mask) -> RatingModel:
    """Items that appear after the cut are unknown to the model, as they would be in service."""
    return replace(model, vectors=np.where(new[:, None], model.added[-1], model.vectors)) if new.any() else model


def _is_repeat(question: Question) -> bool:
    history = question.history
    return bool(
        history.types.any()
        and not set(history.items[history.types != RATING].tolist()).isdisjoint(question.wanted.tolist())
    )


def _with_worth(ranker: Ranker, questions: list[Question]) -> ActionTypes:
    """A type is worth how well its actions point to what their user wants next, as the item or as a neighbour."""
    types = ranker.types
    if (types.counts > 0).sum() < 2:
        return types
    sums, counts = np.zeros(len(types.worth)), np.zeros(len(types.worth))
    for question in some([one for one in questions if one.is_real], 2000):
        items, kinds = question.history.items[-30:], question.history.types[-30:]
        if len(np.unique(kinds)) > 1:
            weights = np.eye(MATRICES, dtype=np.float32)[[TOGETHER] * len(items)]
            pointing = ranker.item_item.neighbours(items, weights)[:, question.wanted].sum(axis=1)
            pointing += 0.02 * np.isin(items, question.wanted)
            if pointing.any():
                sums += np.bincount(kinds, pointing / pointing.mean(), len(sums))
                counts += np.bincount(kinds, minlength=len(sums))
    return replace(types, worth=((sums + WORTH_ACTIONS) / (counts + WORTH_ACTIONS)).astype(np.float32))


def _examples(
    ranker: Ranker, model: RatingModel | None, replay: Replay, again: float, tick: Tick
) -> Iterator[tuple[int, Example]]:
    """The shortlists that hold a wanted item, with their users. `again` is how often users come back to an item."""
    trends, random = ranker.trends.moved(ranker.size), np.random.default_rng(0)
    queries = Query(trends=trends), Query(trends=trends, repeats=True)
    marks, turns = np.zeros(ranker.size, np.float32), Counter(question.user for question in replay.questions)
    for done, question in enumerate(replay.run(trends, replay.questions)):
        tick(done / len(replay.questions))
        query, taste = (
            queries[random.random() < min(0.05 + 3 * again, 0.8)],
            list_metrics.taste_of(ranker, model, question.history),
        )
        item_filter = ItemFilter.of(query, ranker.size, question.withheld, *taste.done_with(query))
        found = ranker.shortlist(taste.actions, trends, item_filter, SHORTLIST)
        marks[question.wanted] = (1 if question.is_real else STAND_IN) / DISCOUNTS[: len(question.wanted)].sum()
        wanted, marks[question.wanted] = marks[found.items], 0
        if hits := np.count_nonzero(wanted):
            wanted *= np.sqrt(hits / (1 + turns[question.user] / BUSY))  # several picks are more evidence than one
            _, signals, terms = Scorer(ranker, model, taste, query).with_likes(found)
            signals[:, OFF_GOAL] = not question.of_goal
            if replay.cut == NEVER:  # nothing can be learned of trends, and the network is then blind to them
                signals[:, TREND:ITEM] = 0
            yield question.user, Example.of(signals, terms, wanted)
