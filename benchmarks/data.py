"""The ratings that benchmarks run on: a user's file, or generated ones."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from benchmarks.memory import peak_until_exit
from benchmarks.report import timed
from penchant import clock
from penchant_models.data import Actions, Dataset, IdMap, Ratings, Scale
from penchant_models.data.actions import DAY
from tests.support.server import Site

RANK = 8
TASTE_GROUPS = 200


def generate(size: int, n_users: int, n_items: int, seed: int = 0) -> Dataset:
    """Up to `size` long-tailed ratings from planted factors. Every item is rated, and users have taste groups."""
    random = np.random.default_rng(seed)
    users = random.choice(n_users, size, p=(activity := random.lognormal(0, 1, n_users)) / activity.sum())
    items = ((n_items / 50 + 1) ** random.random(size) * 50 - 50).astype(np.int64)
    in_group = random.random(size) < 0.5
    items = np.where(in_group, items - items % TASTE_GROUPS + users % TASTE_GROUPS, items) % n_items
    items[:n_items] = np.arange(n_items)
    users, items = np.divmod(np.unique(users * n_items + items), n_items)
    scores = 3.5 + random.normal(0, 0.4, n_users)[users] + random.normal(0, 0.4, n_items)[items]
    for _ in range(RANK):
        scores += random.normal(0, 0.45, n_users)[users] * random.normal(0, 0.45, n_items)[items]
    values = np.clip(np.rint(random.normal(scores, 0.7)), 1, 5)
    rows = Ratings.from_columns(users, items, values, np.zeros(len(users)), [{}] * n_users)
    return Dataset(rows, IdMap(map(str, range(n_items))), [{}] * n_items, Scale(1, 5))


def generate_events(size: int, n_users: int, n_items: int) -> Dataset:
    """`generate`'s ratings as events, at random times of the last 90 days."""
    data = generate(size, n_users, n_items)
    times = clock.now() - np.random.default_rng(0).integers(90 * DAY, size=len(data.ratings))
    return as_events(replace(data, ratings=replace(data.ratings, times=times)))


def as_events(data: Dataset) -> Dataset:
    """A top rating becomes a purchase, and any other a view."""
    rows = data.ratings
    done = Actions.of_events(rows.users(), rows.items, 1 + (rows.values == data.scale.high), rows.times, rows.n_users)
    return replace(data, ratings=rows.where(np.zeros(len(rows), bool)), events=done, event_types=("view", "purchase"))


def numbered(data: Dataset) -> Dataset:
    """An item's id becomes its position, as a user's always is."""
    return replace(data, items=IdMap(map(str, range(len(data.items)))))


def frame(data: Dataset) -> pl.DataFrame:
    """The events or else the ratings, as a log has them: in order of time."""
    rows = data.events or data.ratings
    own = {"type": pl.Series(["", *data.event_types])[rows.types]} if data.events else {"rating": rows.values}
    columns = {"user": rows.users(), "item": pl.Series(data.items.ids)[rows.items], **own, "timestamp": rows.times}
    log = pl.DataFrame(columns).cast({"user": pl.String, "timestamp": pl.Datetime("us", "UTC")})
    return log.sort("timestamp", maintain_order=True)


def split(data: Dataset, share: float = 0.1) -> tuple[Dataset, Ratings]:
    """Holds out a random share, without timestamps. An item keeps at least one rating in training."""
    rows = data.ratings
    rows = Ratings.from_columns(rows.users(), rows.items, rows.values, np.zeros(len(rows)), rows.user_features)
    held = np.random.default_rng(0).random(len(rows)) < share
    held &= np.bincount(rows.items[~held], minlength=len(data.items))[rows.items] > 0
    return replace(data, ratings=rows.where(~held)), rows.where(held)


def matrix(data: Dataset) -> csr_matrix:
    """Users × items, with a 1 for each rating."""
    rows = data.ratings
    return csr_matrix((np.ones(len(rows), np.float32), (rows.users(), rows.items)), (rows.n_users, len(data.items)))


def store(data: Dataset, site: Site) -> float:
    """Imports it from a file. Gives the seconds that took."""
    site.run("migrate")
    frame(data).write_parquet(file := site.folder / "log.parquet")
    options = ("--kind", "events") if data.events else ("--scale", *data.scale)
    return timed(lambda: peak_until_exit(site.spawn("import", file, *options)))[0]
