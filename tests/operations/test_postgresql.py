"""PostgreSQL as it is run in production: with failover, and behind a pooler."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import text

from tests.operations.tools import Load
from tests.support import postgres, world
from tests.support.server import free_port, start, wait_for


def set_read_only(cluster, url, on):
    """For sessions that begin later. The running ones are ended, as a failover ends them."""
    name = url.rpartition("/")[2]
    with psycopg.connect(cluster.url("postgres"), autocommit=True) as conn:
        conn.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {on}")
        if on:
            conn.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])


def test_writes_resume_once_the_database_takes_them_again(cluster, sqlite_site):
    server = sqlite_site.serve_inline(worker=False, database_url=(url := cluster.new_database()))
    set_read_only(cluster, url, True)
    with Load(server, lambda http, _: http.get("/stats").status_code, connections=8) as load:
        load.wait(200, 100)  # which fills the pool with read-only sessions
    server.refused(503, "POST", "/ratings", json={"user": "ada", "item": "alien", "rating": 5})
    assert server.top("ada") == []
    set_read_only(cluster, url, False)
    assert server.rate("ada", "alien", 5)["created"] == 1


def test_a_list_of_hosts_leads_to_the_one_that_takes_writes(cluster, own_cluster, sqlite_site):
    url = cluster.new_database()
    name = url.rpartition("/")[2]
    with psycopg.connect(own_cluster.url("postgres"), autocommit=True) as conn:
        conn.execute(f"CREATE DATABASE {name}")
    set_read_only(own_cluster, url, True)
    hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), own_cluster.port, cluster.port))
    server = sqlite_site.serve_inline(worker=False, database_url=url.replace(f"127.0.0.1:{cluster.port}", hosts))
    assert server.rate("ada", "alien", 5)["created"] == 1


@pytest.fixture
def pooled_url(cluster):
    """Through PgBouncer in transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        url = cluster.new_database().replace(f":{cluster.port}/", f":{(port := free_port())}/")
        (folder / "users").write_text(f'"penchant" "{postgres.PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_file = {folder}/users\npool_mode = transaction\n"
        )
        process = start([program, *["-u", "nobody"] * (os.geteuid() == 0), folder / "ini"], folder)
        try:
            wait_for(lambda: "listening on" in process.log, 30)
            yield url
        finally:
            process.kill()


def test_everything_works_behind_pgbouncer(pooled_url, sqlite_site):
    server = sqlite_site.serve_inline(database_url=pooled_url)
    world.fill(server)

    def step(http, number):
        row = {"user": f"guest-{number}", "item": "horror-1", "rating": 4}
        return (
            http.post("/ratings", json=row) if number % 2 else http.get(f"/recommend/guest-{number - 1}")
        ).status_code

    with Load(server, step, connections=8) as load:
        wait_for(lambda: load.outcomes.total() > 300)
    assert set(load.outcomes) == {200}
    assert server.train(algorithm="pmf") == 1
    assert server.http.get("/export/ratings").text.count("\n") == 1 + server.get("/stats")["ratings"]


def test_item_writes_do_not_run_out_of_numbers(cluster, sqlite_site):
    server = sqlite_site.serve_inline(worker=False, database_url=(url := cluster.new_database()))
    with closing(sqlite_site.database(database_url=url)) as db:
        db.write(lambda conn: conn.execute(text("SELECT setval('revisions_id_seq', 2147483647)")))
    for title in "Alien", "Aliens":
        server.post("/items", {"item": "alien", "title": title})
        assert server.get("/recommend/ada")["items"][0]["title"] == title
