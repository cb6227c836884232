"""Reads what a training run learns from. Each host reads its own users, and all of them see the same moment."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import SecretStr
from sqlalchemy import Connection

from penchant import clock, logs
from penchant.errors import ClusterFault, Unavailable
from penchant.settings import Settings
from penchant.store import histories, items, state, versions
from penchant.store.database import Database, share_snapshot
from penchant.store.versions import Origin, Published
from penchant_models import shards
from penchant_models.data import Features, IdMap, Indices, Longs, Mask, Ratings, Scale, context_key
from penchant_models.errors import ModelError
from penchant_models.hosts import Each, Here, Parts
from penchant_models.spread import Corpus, Spread

CLOCK_MARGIN = 2 * clock.SECOND  # API processes stamp the rows, and their clocks may differ from the worker's
RATINGS_PER_PAGE = 100_000


class Snapshot(NamedTuple):
    data: Corpus
    origin: Origin
    live: Published | None
    fresh: Parts[Mask]  # the rows that the live version cannot have seen


class Page(NamedTuple):
    ratings: Ratings  # by item key, and with a table of contexts of its own
    fresh: Mask


def take(conn: Connection, url: SecretStr | None, hosts: Parts[None] | None) -> Snapshot:
    """The `hosts` read from `url`. Without any, this process reads everything."""
    now, counts, taken_at = state.read(conn), state.read_totals(conn), clock.now()
    live = next(iter(versions.once_live(conn)), None)
    since = (live.snapshot_at if live else taken_at) + CLOCK_MARGIN
    shares = _shares(*histories.raters(conn), len(hosts) if hosts else 1)
    if hosts:
        pages = Parts(hosts[: len(shares)]).derive(_read_elsewhere, url, share_snapshot(conn), shares, since)
    else:
        pages = Parts([Here(_read(conn, shares[0], since))])

    keys, tables, features = zip(*pages.ask(_contents), strict=True)
    rated, contexts = np.unique(np.concatenate(keys)), {key: own for table in tables for key, own in table.items()}
    positions = np.zeros(rated[-1] + 1, np.int32)
    positions[rated] = np.arange(len(rated))
    table = [contexts[key] for key in sorted(contexts, key=lambda key: (bool(contexts[key]), key))]
    parts, users = pages.derive(_joined, positions, table), [user for own in features for user in own]
    ratings = Spread.of(parts, len(rated), table, users)

    catalogue = {entry.key: entry for entry in items.changes_since(conn, None).items}
    entries = [catalogue[key] for key in rated.tolist()]
    ids, described = IdMap(entry.item for entry in entries), [entry.features for entry in entries]
    data = Corpus(ratings, ids, described, Scale(now.rating_min, now.rating_max))
    return Snapshot(data, Origin(len(ratings), counts.changes, taken_at), live, pages.derive(_fresh))


def _shares(keys: Longs, counts: Longs, hosts: int) -> Each[list[Longs]]:
    """The keys of each host's users, page by page. A host that would have none is left out."""
    if not len(keys):
        raise ModelError("there are no ratings to train on")
    offsets = np.append(0, counts.cumsum())

    def pages(first: int, last: int) -> list[Longs]:
        spans = shards.cut(offsets[first : last + 1], (offsets[last] - offsets[first]) // RATINGS_PER_PAGE + 1)
        return [keys[first + start : first + stop] for start, stop in spans if start < stop]

    return Each(pages(first, last) for first, last in shards.cut(offsets, hosts) if first < last)


def _read(conn: Connection, share: list[Longs], since: int) -> list[Page]:
    pages = []
    for keys in share:
        found, late = zip(*histories.with_late_items(conn, keys.tolist(), since), strict=True)
        ratings = histories.as_ratings(found, np.asarray)
        fresh = np.zeros(len(ratings), np.bool_)
        for user, item_keys in enumerate(late):
            if len(item_keys):
                own = slice(*ratings.offsets[user : user + 2])
                fresh[own] = np.isin(ratings.items[own], item_keys)
        pages.append(Page(ratings, fresh))
    return pages


def _read_elsewhere(_: None, url: SecretStr, snapshot: str, share: list[Longs], since: int) -> list[Page]:
    db = Database(Settings.model_construct(database_url=url))
    try:
        with db.snapshot(snapshot) as conn:
            return _read(conn, share, since)
    except Unavailable as error:
        raise ClusterFault(f"on a Dask worker, {logs.in_full(error)}") from None
    finally:
        db.close()


def _contents(pages: list[Page]) -> tuple[Indices, dict[str, Features], list[Features]]:
    """The rated items' keys, the contexts, and the users' features."""
    keys = np.unique(np.concatenate([np.unique(page.ratings.items) for page in pages]))
    contexts = {context_key(context): context for page in pages for context in page.ratings.context_table}
    return keys, contexts, [features for page in pages for features in page.ratings.user_features]


def _joined(pages: list[Page], positions: Indices, table: list[Features]) -> Ratings:
    contexts = IdMap(map(context_key, table))

    def renumbered(own: Ratings) -> Ratings:
        numbers = contexts.find(map(context_key, own.context_table))
        return replace(own, items=positions[own.items], contexts=numbers[own.contexts])

    return Ratings.join([renumbered(page.ratings) for page in pages], table)


def _fresh(pages: list[Page]) -> Mask:
    return np.concatenate([page.fresh for page in pages])
