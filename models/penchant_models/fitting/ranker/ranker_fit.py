"""Fits the sources that take a pass over all the actions: their types, the item-item weights, traits and trends."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant_models.data import Actions, Floats, Longs
from penchant_models.data.actions import first_of_the_day, newest_of_each_item
from penchant_models.fitting.base import Tick
from penchant_models.fitting.ranker.item_item_fit import fit_item_item
from penchant_models.fitting.ranker.spectral_fit import fit_spectral
from penchant_models.kernels.history import Levels
from penchant_models.parallel import PartitionedActions, PartitionedDataset
from penchant_models.ranking import Ranker
from penchant_models.retrieval.documents import Documents, documents
from penchant_models.retrieval.history import ActionTypes
from penchant_models.retrieval.trends import Trends, trending

TRENDING = 1_000_000  # the newest actions that trends start from: more fills the week's window on a busier site
_NEVER = np.iinfo(np.int64).max
TRAIT_USERS = 5  # an item's traits are drawn to a typical item's as if by this many users: more resists noise


def action_types(data: PartitionedDataset) -> ActionTypes:
    counts = np.array(data.actions.parts.compute(_type_counts, len(data.event_types) + 2)).sum(axis=0)
    if not len(data.ratings):
        (low, high), middle = data.scale, sum(data.scale) / 2
        return ActionTypes.of(data.event_types, counts, data.goal, Levels.of(middle, (high - low) / 4, low), middle)
    levels = Levels.of(data.response.mean, data.response.deviation, data.scale.low)
    return ActionTypes.of(data.event_types, counts, data.goal, levels, data.response.liked)


def fit_ranker(
    data: PartitionedDataset, actions: PartitionedActions, types: ActionTypes, tick: Tick = lambda _: None
) -> Ranker:
    """A ranker of some or all of the data's actions, with no sequence model and the default network."""
    counts, *sums = np.sum(actions.parts.compute(_item_totals, types, actions.n_items + 1), axis=0)
    repeats, goals, lengths = ((own + TRAIT_USERS * own.sum() / counts.sum()) / (counts + TRAIT_USERS) for own in sums)
    trends = Trends.none(actions.n_items)
    trends.add(*trending(actions, types, actions.time_of_newest(TRENDING)))
    first = np.min(actions.parts.compute(_first_times, actions.n_items), axis=0)
    trends.first[:] = np.where(first < _NEVER, first, 0)
    return replace(
        Ranker.from_counts(counts[:-1], types),
        item_item=fit_item_item(actions, counts[:-1], types, tick),
        spectral=fit_spectral(actions, counts[:-1], types),
        documents=Documents.of(documents(data.item_features, data.descriptions)),
        trends=trends,
        traits=np.stack((repeats + 0.01, goals + 0.01, np.exp(lengths)), axis=1, dtype=np.float32),
    )


def _first_times(actions: Actions, size: int) -> Longs:
    first = np.full(size, _NEVER)
    np.minimum.at(first, actions.items, actions.times)
    return first


def _type_counts(actions: Actions, size: int) -> Floats:
    return np.bincount(actions.types, minlength=size).astype(np.float32)


def _item_totals(actions: Actions, types: ActionTypes, size: int) -> NDArray[Any]:
    """For each item: its users, their returns on later days, their goal actions, and their histories' log lengths."""
    users = newest_of_each_item(actions) if actions.types.any() else np.ones(len(actions), np.bool_)
    days, lengths = first_of_the_day(actions), np.diff(actions.offsets)
    weights = users, days.view(np.int8) - users, types.goals(actions), np.log(lengths.clip(1)).repeat(lengths) * users
    return np.array([np.bincount(actions.items, own, size) for own in weights])
