import gzip
import io
import json
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import polars as pl
import pytest

from penchant import limits
from penchant.store import state
from tests.support import world
from tests.support.server import wait_for

TENS = "who,item,rating,day\nada,007,0,Mon\nbob,007,10,Tue\n"


def upload(server, kind, content, **query):
    answer = server.http.post(f"/import/{kind}", content=content, params=query)
    assert answer.is_success, answer.text
    return answer.json()


def test_an_upload_takes_the_options_and_shapes_the_next_answer(server):
    assert "--scale 0 10" in server.refused(422, "POST", "/import/ratings", content=TENS)
    summary = upload(server, "ratings", gzip.compress(TENS.encode()), scale="0,10", columns="user=who", context="day")
    assert (summary["created"], summary["users"], summary["context"]) == (2, 2, {"day": "text"})
    upload(server, "items", "item,title\n007,Dr. No\n")
    assert server.get("/recommend/cy")["items"][0]["title"] == "Dr. No"
    assert server.top("ada") == []


def test_bad_requests_are_problems(server):
    assert "scale" in server.refused(422, "POST", "/import/ratings?scale=5,1", content=TENS)
    assert "encoding" in server.refused(422, "POST", "/import/ratings?encoding=zlib", content=TENS)
    assert "--data-binary" in server.refused(415, "POST", "/import/ratings", files={"file": TENS})
    assert "limit" in server.refused(413, "POST", "/import/ratings", content=gzip.compress(bytes(10**8), 1))
    assert "format" in server.refused(422, "GET", "/export/ratings?format=xml")
    assert "mood" in server.refused(422, "GET", "/export/recommendations?where=mood:sad")


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(server):
    head = f"POST /import/ratings HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_only_an_admin_exports_or_changes_the_scale(sqlite_site):
    server = sqlite_site.serve_inline(worker=False, admin_key="an-admin-key-for-this-test-only")
    writer = {"Authorization": f"Bearer {server.post('/keys', {'scope': 'write'})['key']}"}
    server.refused(403, "GET", "/export/ratings", headers=writer)
    server.refused(403, "POST", "/import/ratings?scale=0,10", content="a,x,4\n", headers=writer)
    pl.DataFrame({"user": [1], "item": [1], "rating": [4]}).write_parquet(
        file := io.BytesIO(), metadata={"penchant.scale": "0,10"}
    )
    server.refused(403, "POST", "/import/ratings", content=file.getvalue(), headers=writer)
    assert server.http.post("/import/ratings?scale=1,5", content="a,x,4\n", headers=writer).is_success


def test_the_commands_import_a_pipe_and_export_by_the_ending(site):
    done = site.run("import", "-", "--scale", 0, 10, "--context", "day", "--json", stdin=TENS)
    assert json.loads(done.stdout)["created"] == 2
    assert site.run_inline("export", "ratings").stdout.splitlines()[1].startswith("ada,007,0.0,")
    site.run_inline("export", "recommendations", "top.parquet", "-n", 1)
    assert pl.read_parquet(site.folder / "top.parquet").columns[:3] == ["user", "rank", "item"]
    assert "--scale 0 10" in site.run_inline("export", "ratings", "all.jsonl.gz").stderr
    assert "0 created, 0 updated, 2 unchanged" in site.run_inline("import", "all.jsonl.gz").stdout


def test_mistakes_get_a_message_and_a_failing_status(sqlite_site):
    for arguments, cause in (
        (("import", "absent.csv"), "no file absent.csv"),
        (("import", "."), "is a folder"),
        (("export", "ratings"), "no database"),
        (("export", "ratings", "out.txt"), "--format"),
        (("evaluate", "-"), "too few"),
    ):
        done = sqlite_site.run_inline(*arguments, check=False, stdin="a,x,4\nb,x,2\n")
        assert (done.returncode, done.stdout) == (1, "")
        assert cause in done.stderr
    assert not sqlite_site.settings["data_dir"].exists()


def test_evaluate_compares_the_models_without_a_database(sqlite_site):
    report = json.loads(sqlite_site.run_inline("evaluate", "-", "--json", stdin=json.dumps(world.ratings())).stdout)
    metrics = {entry["algorithm"]: entry["metrics"] for entry in report["leaderboard"]}
    assert {"pmf", "cpmf", "fm", "baseline", "popularity"} <= metrics.keys()
    assert metrics["fm"]["rmse"] < metrics["baseline"]["rmse"]
    assert not sqlite_site.settings["data_dir"].exists()


def test_heavy_libraries_load_only_when_needed():
    readers = {"polars", "fastexcel"}
    for modules, unwanted in (
        ("penchant.client", readers | {"numpy", "sqlalchemy", "fastapi"}),
        ("penchant.cli, penchant.app", readers),
    ):
        loaded = subprocess.check_output(
            [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
        )
        assert unwanted.isdisjoint(loaded.split())


@pytest.mark.drill
@pytest.mark.parametrize("way", ["command", "upload"])
def test_a_killed_import_leaves_nothing_in_the_temporary_folder(sqlite_site, tmp_path, monkeypatch, way):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    (file := tmp_path / "rows.gz").write_bytes(gzip.compress(b"".join(b"u%d,i,3\n" % n for n in range(400_000)), 1))
    sqlite_site.run_inline("migrate")
    with socket.socket() as connection, closing(sqlite_site.database()) as db:
        if way == "command":
            process = sqlite_site.spawn("import", file)
        else:
            server = sqlite_site.serve("--no-worker")
            process, body = server.process, file.read_bytes()
            connection.connect(("127.0.0.1", server.http.base_url.port))
            connection.sendall(
                b"POST /import/ratings HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body) + body
            )
        wait_for(lambda: db.peek(state.read_totals).ratings)
        process.kill()
        assert db.peek(state.read_totals).ratings < 400_000
    assert list(scratch.iterdir()) == []


def test_a_dry_run_counts_what_the_import_then_does_and_stores_nothing(site):
    (site.folder / "old.csv").write_text("ada,alien,5\nada,heat,4\n")
    (site.folder / "new.csv").write_text("ada,alien,5\nada,heat,0.5\nben,heat,3\n")
    site.run_inline("import", "old.csv")
    server, options = site.serve_inline(worker=False), ("new.csv", "--scale", 0.5, 5, "--widen", "--json")
    before = server.get("/stats"), server.get("/ratings")
    rehearsed = json.loads(site.run_inline("import", *options, "--dry-run").stdout)
    assert (server.get("/stats"), server.get("/ratings")) == before
    assert [row["rating"] for row in rehearsed.pop("sample")] == [5, 0.5, 3]
    assert rehearsed == json.loads(site.run_inline("import", *options).stdout)
    assert [rehearsed[outcome] for outcome in ("created", "updated", "unchanged")] == [1, 1, 1]
