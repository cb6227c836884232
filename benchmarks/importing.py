"""Storing a log by import and by posted batches, against the driver alone putting ready rows in the table."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

import psycopg

from benchmarks.data import frame
from benchmarks.report import duration, row, table, timed
from penchant import clock, limits
from penchant_models.data import Dataset
from tests.support.server import Site

Rows = list[tuple[object, ...]]


def run(logs: dict[str, Dataset], new_sites: dict[str, Callable[[], Site]]) -> None:
    """The logs are by kind, and the sites by database."""
    table("Storing a log", "database", "rows", "the bare driver", "import", "its share", "batches", "their share")
    for database, new_site in new_sites.items():
        for kind, data in logs.items():
            bare, *ours = (way(kind, data, _empty(new_site())) for way in (_bare, _imported, _posted))
            cells = (cell for seconds in ours for cell in (duration(seconds), f"{bare / seconds:.2f}"))
            row(database, f"{len(data.events or data.ratings):,} {kind}", duration(bare), *cells)


def _empty(site: Site) -> Site:
    site.run("migrate")
    return site


def _imported(kind: str, data: Dataset, site: Site) -> float:
    """From the command's start to its exit."""
    frame(data).write_csv(file := site.folder / "log.csv")
    scale = ("--scale", *data.scale) if kind == "ratings" else ()
    return timed(lambda: site.run("import", file, "--kind", kind, *scale))[0]


def _posted(kind: str, data: Dataset, site: Site) -> float:
    """The largest batches that are allowed, one after another, as ready JSON."""
    server = site.serve("--no-worker", rating_min=data.scale.low, rating_max=data.scale.high)
    bodies = [part.write_json().encode() for part in frame(data).iter_slices(limits.BATCH)]
    post, headers = server.http.post, {"Content-Type": "application/json"}
    seconds = timed(lambda: [post(f"/{kind}", content=body, headers=headers).raise_for_status() for body in bodies])[0]
    server.process.stop()
    return seconds


def _bare(kind: str, data: Dataset, site: Site) -> float:
    """At its quickest: one transaction, and rows in key order."""
    log, now = data.events or data.ratings, clock.now()
    own = log.types if kind == "events" else log.values
    columns = zip(*(column.tolist() for column in (log.users() + 1, log.items + 1, own, log.times)), strict=True)
    rows: Rows = sorted(
        (user, time, item, value, None, None) if kind == "events" else (user, item, "", value, time, now)
        for user, item, value, time in columns
    )
    if url := site.settings.get("database_url"):
        return _copy(url, kind, rows, log.n_users, len(data.items))
    with closing(sqlite3.connect(site.settings["data_dir"] / "penchant.db")) as conn:
        conn.execute("PRAGMA cache_size = -256000")
        return timed(lambda: (conn.executemany(f"INSERT INTO {kind} VALUES (?, ?, ?, ?, ?, ?)", rows), conn.commit()))[
            0
        ]


def _copy(url: str, kind: str, rows: Rows, users: int, items: int) -> float:
    text = "".join("\t".join(r"\N" if cell is None else str(cell) for cell in one) + "\n" for one in rows).encode()
    with psycopg.connect(url, autocommit=True) as conn:
        numbered = "SELECT n, n, '{}', %s FROM generate_series(1, %%s) AS n"
        conn.execute(f"INSERT INTO users (key, id, features, ratings, revision) {numbered % '0, 0'}", [users])
        conn.execute(f"INSERT INTO items (key, id, features, hidden) {numbered % 'false'}", [items])

        def copy() -> None:
            with conn.cursor().copy(f"COPY {kind} FROM STDIN") as stream:
                stream.write(text)

        return timed(copy)[0]
