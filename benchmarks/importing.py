"""`penchant import`, start to exit, against the driver alone putting ready rows into the same table."""

import resource
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import make_url

from benchmarks.report import row, table
from penchant.files.evaluating import rating_dataset
from penchant.schemas.files import ImportOptions
from penchant_models.data import Dataset
from tests.support.server import Site

ROUNDS = 3
Rows = list[tuple[int, int, str, float, int, int]]


def run(ratings_file: Path, postgres_url: str | None) -> None:
    """Databases are created beside the one that `postgres_url` names, and dropped. The best round counts."""
    with ratings_file.open("rb") as source:
        data, _ = rating_dataset(source, ImportOptions())
    ratings = data.ratings
    columns = (ratings.users() + 1).tolist(), (ratings.items + 1).tolist(), ratings.values.tolist()
    now = time.time_ns() // 1000
    rows = sorted(
        (user, item, "", value, at, now) for user, item, value, at in zip(*columns, ratings.times.tolist(), strict=True)
    )
    table(f"Importing {len(rows):,} ratings", "database", "import, s", "bare, s", "share of the bare rate", "by CPU")
    databases = {"SQLite, executemany": None} | ({"PostgreSQL, COPY": postgres_url} if postgres_url else {})
    for name, url in databases.items():
        ours, bare = zip(*(_round(ratings_file, data, rows, url) for _ in range(ROUNDS)), strict=True)
        (wall, cpu), (bare_wall, bare_cpu) = (map(min, zip(*taken, strict=True)) for taken in (ours, bare))
        by_cpu = "" if url else f"{bare_cpu / cpu:.2f}"  # a server's CPU time is not counted
        row(name, f"{wall:.2f}", f"{bare_wall:.2f}", f"{bare_wall / wall:.2f}", by_cpu)


def _round(file: Path, data: Dataset, rows: Rows, url: str | None) -> tuple[tuple[float, float], tuple[float, float]]:
    with _empty_site(url) as site:
        ours = _timed(lambda: site.run("import", file, "--scale", *data.scale), resource.RUSAGE_CHILDREN)
    with _empty_site(url) as site:
        if url:
            return ours, _copy(site.settings["database_url"], data, rows)
        return ours, _executemany(site.settings["data_dir"] / "penchant.db", rows)


def _executemany(path: Path, rows: Rows) -> tuple[float, float]:
    """At its quickest: one transaction, rows in key order, a large cache, and no check of foreign keys."""
    with closing(sqlite3.connect(path)) as conn:
        conn.execute("PRAGMA cache_size = -256000")
        return _timed(lambda: (conn.executemany("INSERT INTO ratings VALUES (?, ?, ?, ?, ?, ?)", rows), conn.commit()))


def _copy(url: str, data: Dataset, rows: Rows) -> tuple[float, float]:
    text = "".join("\t".join(map(str, one)) + "\n" for one in rows).encode()
    with psycopg.connect(url, autocommit=True) as conn:
        numbered = "SELECT n, n, '{}', %s FROM generate_series(1, %%s) AS n"
        conn.execute(f"INSERT INTO users (key, id, features, ratings, revision) {numbered % '0, 0'}", [rows[-1][0]])
        conn.execute(f"INSERT INTO items (key, id, features, hidden) {numbered % 'false'}", [len(data.items)])

        def copy() -> None:
            with conn.cursor().copy("COPY ratings FROM STDIN") as stream:
                stream.write(text)

        return _timed(copy)


def _timed(work: Callable[[], object], whose: int = resource.RUSAGE_SELF) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    started, used = time.perf_counter(), sum(resource.getrusage(whose)[:2])
    work()
    return time.perf_counter() - started, sum(resource.getrusage(whose)[:2]) - used


@contextmanager
def _empty_site(url: str | None) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="penchant-bench-") as folder, _new_database(url) as own:
        site = Site(Path(folder), database_url=own)
        site.run("migrate")
        yield site


@contextmanager
def _new_database(url: str | None) -> Iterator[str | None]:
    if url is None:
        yield None
        return
    name = f"importing_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(url).set(database=name).render_as_string(hide_password=False)
        finally:
            conn.execute(f"DROP DATABASE {name}")
