"""The ratings that benchmarks run on: a user's file, or generated ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from penchant import clock
from penchant.store import ratings, state
from penchant.store.database import Database
from penchant_models.data import Dataset, IdMap, Ratings, Scale

RANK = 8
TASTE_GROUPS = 200
PART = 100_000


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


def write(data: Dataset, path: Path) -> Path:
    rows = np.column_stack((data.ratings.users(), data.ratings.items, data.ratings.values))
    np.savetxt(path, rows, fmt="%d", delimiter=",", header="user,item,rating", comments="")
    return path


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


def store(data: Dataset, db: Database) -> None:
    """A user's id is their position."""
    rows, users = data.ratings, data.ratings.users()
    db.write_alone(state.set_scale, *data.scale, on_purpose=False)
    for start in range(0, len(rows), PART):
        part = slice(start, start + PART)
        names, items = users[part].astype(str).tolist(), [data.items.ids[item] for item in rows.items[part]]
        values, times = rows.values[part].tolist(), rows.times[part].tolist()
        db.write(ratings.write, [ratings.Batch(names, items, [""] * len(names), values, times, clock.now())])
