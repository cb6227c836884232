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
from penchant.store import events, feed, histories, items, state, versions
from penchant.store.database import Database, share_snapshot
from penchant.store.versions import Origin, Published
from penchant_models.data import Actions, Features, IdMap, Indices, Longs, Mask, Ratings, Scale
from penchant_models.errors import ModelError
from penchant_models.parallel import Handles, Local, PartitionedDataset, PartitionedRatings, PerExecutor, shards
from penchant_models.rating_keys import context_key, parse_context

CLOCK_MARGIN = 2 * clock.SECOND  # API processes stamp the rows, and their clocks may differ from the worker's
ROWS_PER_PAGE = 100_000  # more takes fewer queries, and more memory
NOTHING = "there are no ratings or events to train on"


class Snapshot(NamedTuple):
    data: PartitionedDataset
    origin: Origin
    live: Published | None
    fresh: Handles[Mask]  # the ratings that the live version cannot have seen


class Share(NamedTuple):
    """What one executor has read."""

    ratings: Ratings  # by item key, and with a table of contexts of its own
    fresh: Mask
    events: Actions  # by item key and type key


def take(conn: Connection, url: SecretStr | None, executors: Handles[object] | None) -> Snapshot:
    """The `executors` read from `url`. Without any, this process reads everything."""
    now, counts, taken_at = state.read(conn), state.read_totals(conn), clock.now()
    live = next(iter(versions.once_live(conn)), None)
    since = (live.snapshot_at if live else taken_at) + CLOCK_MARGIN
    shares = _shares(*histories.active_users(conn), len(executors) if executors else 1)
    if executors:
        read = Handles(executors[: len(shares)]).persist(_read_on_executor, url, share_snapshot(conn), shares, since)
    else:
        read = Handles([Local(_read(conn, shares[0], since))])

    keys, spelled, features = zip(*read.compute(_contents), strict=True)
    rated = np.unique(np.concatenate(keys))
    if not len(rated):
        raise ModelError(NOTHING)
    positions = np.zeros(rated[-1] + 1, np.int32)
    positions[rated] = np.arange(len(rated))
    contexts = IdMap(dict.fromkeys([context_key({}), *sorted(chain(*spelled))]))
    parts, table = read.persist(_renumbered, positions, contexts), [parse_context(key) for key in contexts.ids]
    ratings = PartitionedRatings.of(parts, len(rated), table, list(chain(*features)))

    entries = list(chain.from_iterable(items.pages(conn, rated.tolist())))
    ids, described = IdMap(entry.item for entry in entries), [entry.described() for entry in entries]
    types, scale = events.types(conn), Scale(now.rating_min, now.rating_max)
    done, names = read.persist(_events, positions, taken_at), sorted(types, key=types.__getitem__)[1:]
    data = PartitionedDataset(
        ratings, done, ids, [entry.features for entry in entries], scale, names, state.goal(conn), described
    )
    origin = Origin(len(ratings), counts.changes, taken_at, int(rated[-1]), counts.events, feed.cursor(conn))
    return Snapshot(data, origin, live, read.persist(attrgetter("fresh")))


def _shares(keys: Longs, counts: Longs, executors: int) -> PerExecutor[list[Longs]]:
    """The keys of each executor's users, page by page. One that would have none is left out."""
    if not len(keys):
        raise ModelError(NOTHING)
    offsets = np.append(0, counts.cumsum())

    def pages(first: int, last: int) -> list[Longs]:
        spans = shards.cut(offsets[first : last + 1], (offsets[last] - offsets[first]) // ROWS_PER_PAGE + 1)
        return [keys[first + start : first + stop] for start, stop in spans if start < stop]

    return PerExecutor(pages(first, last) for first, last in shards.cut(offsets, executors) if first < last)


def _read(conn: Connection, pages: list[Longs], since: int) -> Share:
    """The columns grow in place. Arrays for each page would be freed in the end, but not given back to the system."""
    lengths, features, contexts = [np.zeros(1, np.int64)], list[Features](), dict[str, int]()
    kinds, buffers = (np.int32, np.float32, np.int64, np.int32, np.bool_), [bytearray() for _ in range(5)]
    done = Actions.join([histories.all_events(conn, keys) for keys in pages])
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
    arrays: list[NDArray[Any]] = list(map(np.frombuffer, buffers, kinds, strict=True))
    rated, values, times, context_numbers, fresh = arrays
    table = [parse_context(key) for key in contexts]
    return Share(
        Ratings(np.concatenate(lengths).cumsum(), rated, values, times, context_numbers, table, features), fresh, done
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
    """The keys of the items with an action, the contexts, and the users' features."""
    own = share.ratings
    keys = np.union1d(*(np.flatnonzero(np.bincount(rows.items)) for rows in (own, share.events)))
    return keys, list(map(context_key, own.context_table)), own.user_features


def _events(share: Share, positions: Indices, now: int) -> Actions:
    """One that is dated in the future counts as of now."""
    return replace(share.events, items=positions[share.events.items], times=share.events.times.clip(max=now))


def _renumbered(share: Share, positions: Indices, contexts: IdMap) -> Ratings:
    own = share.ratings
    numbers, table = contexts.find(map(context_key, own.context_table)), [parse_context(key) for key in contexts.ids]
    context_numbers = numbers[own.contexts] if len(table) > 1 else np.zeros(len(own), np.int32)
    return replace(own, items=positions[own.items], contexts=context_numbers, context_table=table)
