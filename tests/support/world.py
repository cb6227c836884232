"""A small generated world: three genres, and viewers who each love one."""

import random

from sqlalchemy import delete, update

from penchant.store import state, tables

GENRES = ("horror", "comedy", "drama")
PER_GENRE = 30


def items():
    return [
        {"item": f"{genre}-{n}", "title": f"{genre.title()} {n}", "features": {"genre": [genre], "year": 1990 + n}}
        for genre in GENRES
        for n in range(PER_GENRE)
    ]


def ratings(viewers=240, seed=0):
    """`horror-fan-0`, `comedy-fan-1` and so on rate twelve items of their genre well, and six others badly."""
    draw, rows = random.Random(seed), []
    for viewer in range(viewers):
        loved = GENRES[viewer % len(GENRES)]
        for genre in GENRES:
            picks = sorted(range(PER_GENRE), key=lambda n: draw.expovariate(1 / (n + 8)))  # low numbers are popular
            for n in picks[: 12 if genre == loved else 3]:
                stars = draw.choice((4, 5, 5, 3) if genre == loved else (1, 2, 2, 3))
                rows.append({"user": f"{loved}-fan-{viewer}", "item": f"{genre}-{n}", "rating": stars})
    return rows


def genres(item_ids):
    return [item.split("-")[0] for item in item_ids]


def fill(server):
    server.post("/items", items())
    server.post("/ratings", ratings())


def empty(conn):
    state.change(conn, active_version=None, pinned=False, deleted_at=None, rating_min=1, rating_max=5)
    conn.execute(update(tables.totals).values(ratings=0, users=0, items=0, changes=0, events=0))
    for table in reversed(tables.metadata.sorted_tables):
        if table not in (tables.state, tables.totals):
            conn.execute(delete(table))
