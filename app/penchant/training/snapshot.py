"""Reads what a training run learns from."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from penchant import clock
from penchant.store import histories, items, state, versions
from penchant.store.versions import Origin, Published
from penchant_models.data import Dataset, IdMap, Mask, Scale
from penchant_models.errors import ModelError

CLOCK_MARGIN = 2 * clock.SECOND  # API processes stamp the rows, and their clocks may differ from the worker's


class Snapshot(NamedTuple):
    data: Dataset
    origin: Origin
    live: Published | None
    fresh: Mask  # the rows that the live version cannot have seen


def take(conn: Connection) -> Snapshot:
    now, counts, taken_at = state.read(conn), state.read_totals(conn), clock.now()
    live = next(iter(versions.once_live(conn)), None)
    everyone, late = [], {}
    for user, (history, keys) in enumerate(
        histories.everyone(conn, (live.snapshot_at if live else taken_at) + CLOCK_MARGIN)
    ):
        everyone.append(history)
        if len(keys):
            late[user] = keys
    if not everyone:
        raise ModelError("there are no ratings to train on")
    rated = np.flatnonzero(np.bincount(np.concatenate([history.item_keys for history in everyone])))
    positions = np.zeros(rated[-1] + 1, np.int32)
    positions[rated] = np.arange(len(rated))
    ratings = histories.as_ratings(everyone, positions.take)

    fresh = np.zeros(len(ratings), np.bool_)
    for user, keys in late.items():
        own = slice(*ratings.offsets[user : user + 2])
        fresh[own] = np.isin(ratings.items[own], positions[keys])

    catalogue = {entry.key: entry for entry in items.changes_since(conn, None).items}
    entries = [catalogue[key] for key in rated.tolist()]
    ids, features = IdMap(entry.item for entry in entries), [entry.features for entry in entries]
    data = Dataset(ratings, ids, features, Scale(now.rating_min, now.rating_max))
    return Snapshot(data, Origin(len(ratings), counts.changes, taken_at), live, fresh)
