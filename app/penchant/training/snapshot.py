"""Reads what a training run learns from. Each executor reads its own users, and all of them see the same moment."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import SecretStr
from sqlalchemy import Connection

from penchant import clock, logs
from penchant.errors import ClusterFault, Unavailable
from penchant.settings import Settings
from penchant.store import histories, items, state, versions
from penchant.store.database import Database, share_snapshot
from penchant.store.versions import Origin, Published
from penchant_models.data import Features, IdMap, Indices, Longs, Mask, Ratings, Scale
from penchant_models.errors import ModelError
from penchant_models.parallel import Handles, Local, PartitionedDataset, PartitionedRatings, PerExecutor, shards
from penchant_models.rating_keys import context_key, parse_context

CLOCK_MARGIN = 2 * clock.SECOND  # API processes stamp the rows, and their clocks may differ from the worker's
RATINGS_PER_PAGE = 100_000  # more takes fewer queries, and more memory


class Snapshot(NamedTuple):
    data: PartitionedDataset
    origin: Origin
    live: Published | None
    fresh: Handles[Mask]  # the rows that the live version cannot have seen


class Share(NamedTuple):
    """What one executor has read."""

    ratings: Ratings  # by item key, and with a table of contexts of its own
    fresh: Mask


def take(conn: Connection, url: SecretStr | None, executors: Handles[object] | None) -> Snapshot:
    """The `executors` read from `url`. Without any, this process reads everything."""
    now, counts, taken_at = state.read(conn), state.read_totals(conn), clock.now()
    live = next(iter(versions.once_live(conn)), None)
    since = (live.snapshot_at if live else taken_at) + CLOCK_MARGIN
    shares = _shares(*histories.raters(conn), len(executors) if executors else 1)
    if executors:
        read = Handles(executors[: len(shares)]).persist(_read_on_executor, url, share_snapshot(conn), shares, since)
    else:
        read = Handles([Local(_read(conn, shares[0], since))])

    keys, spelled, features = zip(*read.compute(_contents), strict=True)
    rated = np.unique(np.concatenate(keys))
    positions = np.zeros(rated[-1] + 1, np.int32)
    positions[rated] = np.arange(len(rated))
    contexts = IdMap(dict.fromkeys([context_key({}), *sorted(chain(*spelled))]))
    parts, table = read.persist(_renumbered, positions, contexts), [parse_context(key) for key in contexts.ids]
    ratings = PartitionedRatings.of(parts, len(rated), table, list(chain(*features)))

    catalogue = {entry.key: entry for entry in items.changes_since(conn, None).items}
    entries = [catalogue[key] for key in rated.tolist()]
    ids, described = IdMap(entry.item for entry in entries), [entry.features for entry in entries]
    data = PartitionedDataset(ratings, ids, described, Scale(now.rating_min, now.rating_max))
    origin = Origin(len(ratings), counts.changes, taken_at, int(rated[-1]))
    return Snapshot(data, origin, live, read.persist(attrgetter("fresh")))


def _shares(keys: Longs, counts: Longs, executors: int) -> PerExecutor[list[Longs]]:
    """The keys of each executor's users, page by page. One that would have none is left out."""
    if not len(keys):
        raise ModelError("there are no ratings to train on")
    offsets = np.append(0, counts.cumsum())

    def pages(first: int, last: int) -> list[Longs]:
        spans = shards.cut(offsets[first : last + 1], (offsets[last] - offsets[first]) // RATINGS_PER_PAGE + 1)
        return [keys[first + start : first + stop] for start, stop in spans if start < stop]

    return PerExecutor(pages(first, last) for first, last in shards.cut(offsets, executors) if first < last)


def _read(conn: Connection, pages: list[Longs], since: int) -> Share:
    """The columns grow in place. Arrays for each page would be freed in the end, but not given back to the system."""
    lengths, features, contexts = [np.zeros(1, np.int64)], list[Features](), dict[str, int]()
    kinds, buffers = (np.int32, np.float32, np.int64, np.int32, np.bool_), [bytearray() for _ in range(5)]
    for keys in pages:
        found, late = zip(*histories.with_late_items(conn, keys.tolist(), since), strict=True)
        page = histories.as_ratings(found, np.asarray)
        numbers = np.array(
            [contexts.setdefault(context_key(own), len(contexts)) for own in page.context_table], np.int32
        )
        columns = page.items, page.values, page.times, numbers[page.contexts], _among(page, late)
        for buffer, column in zip(buffers, columns, strict=True):
            buffer += np.asarray(column).data
        lengths.append(np.diff(page.offsets))
        features += page.user_features
    arrays: list[NDArray[Any]] = list(map(np.frombuffer, buffers, kinds))
    rated, values, times, context_numbers, fresh = arrays
    table = [parse_context(key) for key in contexts]
    return Share(
        Ratings(np.concatenate(lengths).cumsum(), rated, values, times, context_numbers, table, features), fresh
    )


def _among(ratings: Ratings, wanted: Sequence[Longs]) -> Mask:
    """Marks each user's ratings of the items that are wanted for them."""
    marks = np.zeros(len(ratings), np.bool_)
    for user, own in enumerate(wanted):
        if len(own):
            rows = slice(*ratings.offsets[user : user + 2])
            marks[rows] = np.isin(ratings.items[rows], own)
    return marks


def _read_on_executor(_: object, url: SecretStr, snapshot: str, pages: list[Longs], since: int) -> Share:
    db = Database(Settings.model_construct(database_url=url))
    try:
        with db.snapshot(snapshot) as conn:
            return _read(conn, pages, since)
    except Unavailable as error:
        raise ClusterFault(f"on a Dask worker, {logs.in_full(error)}") from None
    finally:
        db.close()


def _contents(share: Share) -> tuple[Longs, list[str], Sequence[Features]]:
    """The rated items' keys, the contexts, and the users' features."""
    own = share.ratings
    return np.flatnonzero(np.bincount(own.items)), list(map(context_key, own.context_table)), own.user_features


def _renumbered(share: Share, positions: Indices, contexts: IdMap) -> Ratings:
    own = share.ratings
    numbers, table = contexts.find(map(context_key, own.context_table)), [parse_context(key) for key in contexts.ids]
    context_numbers = numbers[own.contexts] if len(table) > 1 else np.zeros(len(own), np.int32)
    return replace(own, items=positions[own.items], contexts=context_numbers, context_table=table)
