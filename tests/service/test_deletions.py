"""What was deleted stays deleted, and what was changed stays changed, whatever is sent again."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import Engine, event, select

from penchant.schemas.ratings import NewRating
from penchant.store import ratings, tables, versions

OLD = {"user": "ada", "item": "alien", "rating": 5, "timestamp": "2020-01-01"}
DELETIONS = ["/ratings?user=ada&item=alien", "/users/ada", "/items/alien?purge=true"]
NOTHING = {"created": 0, "updated": 0, "unchanged": 0}


def upload(server, kind, content, **query):
    return server.http.post(f"/import/{kind}", content=content, params=query).raise_for_status().json()


def stored(server):
    return {(row["user"], row["item"]): row["rating"] for row in server.get("/ratings")["ratings"]}


def ahead(**span):
    return (datetime.now(UTC) + timedelta(**span)).replace(tzinfo=None).isoformat()


@pytest.mark.parametrize("deletion", DELETIONS)
@pytest.mark.parametrize("hours", [-9000, 9])
def test_a_retry_does_not_undo_a_deletion_and_a_new_action_is_stored(server, deletion, hours):
    batch = [OLD | {"timestamp": ahead(hours=hours)}, OLD | {"user": "ben", "item": "up"}]
    server.post("/ratings", batch)
    server.call("DELETE", deletion)
    before = server.get("/stats")
    assert server.post("/ratings", batch) == NOTHING | {"unchanged": 1, "still_deleted": 1}
    assert server.post("/ratings", batch[0]) == NOTHING | {"still_deleted": 1}
    assert server.get("/stats") == before
    assert server.rate("ada", "alien", 2)["created"] == 1
    assert stored(server) == {("ada", "alien"): 2, ("ben", "up"): 5}


def test_deleting_one_rating_leaves_the_users_other_old_rows_alone(server):
    server.post("/ratings", OLD)
    server.call("DELETE", DELETIONS[0])
    rows = [OLD | {"item": "up"}, OLD | {"user": "ben"}, OLD | {"context": {"with": "ben"}}]
    assert server.post("/ratings", rows) == NOTHING | {"created": 2, "still_deleted": 1}
    assert server.post("/ratings", OLD, restore=True)["created"] == 1


@pytest.mark.parametrize("deletion", DELETIONS)
@pytest.mark.parametrize("file", ["ada,alien,5,1000000000\nben,up,4,1000000000\n", "ada,alien,5\nben,up,4\n"])
def test_an_old_file_brings_nothing_back_unless_it_is_told_to(server, deletion, file):
    upload(server, "ratings", file)
    server.call("DELETE", deletion)
    summary = upload(server, "ratings", file)
    assert (summary["still_deleted"], summary["unchanged"], "--restore" in summary["notes"][-1]) == (1, 1, True)
    assert stored(server) == {("ben", "up"): 4}
    assert upload(server, "ratings", file, restore=True)["created"] == 1
    assert upload(server, "ratings", file)["unchanged"] == 2


@pytest.mark.parametrize("kind", ["users", "items"])
def test_an_old_list_of_users_or_items_brings_nobody_back(server, kind):
    upload(server, kind, "id,age\nada,30\nben,40\n")
    server.call("DELETE", f"/{kind}/ada")
    assert upload(server, kind, "id,age\nada,30\nben,40\n")["still_deleted"] == 1
    server.refused(404, "GET", f"/{kind}/ada")


def test_no_table_keeps_a_deleted_id(server, shared):
    server.post("/ratings", [OLD, OLD | {"item": "up"}])
    for path in "/ratings?user=ada&item=up", "/items/alien?purge=true", "/users/ada":
        server.call("DELETE", path)
    with closing(shared[0].database()) as db:
        rows = db.read(lambda conn: {name: conn.execute(select(t)).all() for name, t in tables.metadata.tables.items()})
    assert len(rows["deletions"]) == 2
    assert not any(name in str(rows) for name in ("'ada'", "alien"))


def test_importing_a_file_again_does_not_overwrite_a_later_change(server):
    upload(server, "ratings", "ada,alien,5\n")
    server.rate("ada", "alien", 1)
    assert upload(server, "ratings", "ada,alien,5\n")["unchanged"] == 1
    assert stored(server) == {("ada", "alien"): 1}
    assert upload(server, "ratings", "ada,alien,5\n", as_new=True)["updated"] == 1


@pytest.mark.parametrize("way", ["post", "import"])
def test_a_time_in_the_future_blocks_no_later_change(server, way):
    rows = [OLD | {"timestamp": ahead(hours=9)}, OLD | {"rating": 3, "timestamp": ahead(hours=8)}]

    def send():
        file = "".join(",".join(map(str, row.values())) + "\n" for row in rows)
        return server.post("/ratings", rows) if way == "post" else upload(server, "ratings", file)

    server.rate("ada", "alien", 2)
    send()
    assert stored(server) == {("ada", "alien"): 5}
    server.rate("ada", "alien", 1)
    assert stored(server) == {("ada", "alien"): 1}
    send()
    assert stored(server) == {("ada", "alien"): 1}


def test_an_item_that_takes_a_purged_id_is_a_new_item(trained, trained_site):
    trained.call("DELETE", "/items/horror-0", purge=True)
    trained.post("/items", [{"item": name, "features": {"genre": ["drama"]}} for name in ("horror-0", "fresh")])
    for server in trained, trained_site.serve_inline(worker=False):
        reused, fresh = (server.get("/predict", user="horror-fan-0", item=name) for name in ("horror-0", "fresh"))
        assert reused | {"item": "fresh"} == fresh
        assert "horror-0" not in server.top("newcomer")
        assert server.top("newcomer", n=1000).count("horror-0") == 1
        assert (
            server.get("/similar/horror-0", exclude="fresh")["items"]
            == server.get("/similar/fresh", exclude="horror-0")["items"]
        )


def test_purging_while_others_post_refuses_nobody(server):
    def post(writer):
        return [
            server.http.post("/ratings", json={"user": f"u{writer}-{n}", "item": "hot", "rating": 3}).status_code
            for n in range(60)
        ]

    with ThreadPoolExecutor(8) as pool:
        posts, purges = [pool.submit(post, writer) for writer in range(8)], []
        while not all(run.done() for run in posts):
            purges.append(server.http.delete("/items/hot?purge=true").status_code)
    assert {status for run in posts for status in run.result()} == {200}
    assert set(purges) <= {200, 404}
    assert server.get("/stats")["ratings"] == len(server.get("/ratings", limit=1000)["ratings"])


def test_a_purge_is_not_starved_by_writes_between_its_statements(server, shared):
    """The worst interleaving, forced: another writer gets its chance just before each try to delete the item."""
    server.post("/ratings", OLD)
    with closing(shared[0].database()) as db, ThreadPoolExecutor(20) as pool:
        others = []

        def interrupt(_conn, _cursor, statement, *_):
            if statement.startswith("DELETE FROM items"):
                batch = ratings.Batch.of([NewRating(user=f"u{len(others)}", item="alien", rating=3)])
                others.append(pool.submit(db.write, ratings.write, [batch]))
                wait(others[-1:], 0.2)

        event.listen(Engine, "before_cursor_execute", interrupt)
        try:
            server.call("DELETE", "/items/alien", purge=True)
        finally:
            event.remove(Engine, "before_cursor_execute", interrupt)
        assert len(others) == 1


def test_a_new_scale_discards_no_version_unasked_and_leaves_no_files(server, shared):
    server.rate("ada", "alien", 5)
    version = server.train()
    server.post(f"/models/{version}/activate")
    server.call("DELETE", "/users/ada")
    with closing(shared[0].database()) as db:
        files = shared[0].settings["data_dir"] / "artifacts" / db.peek(versions.locate, version).artifact
    assert "pinned" in server.refused(409, "POST", "/import/ratings?scale=0,1", content="a,x,1\n")
    assert "pinned" in server.refused(409, "PATCH", "/settings", json={"rating_min": 0, "rating_max": 1})
    server.post("/models/unpin")
    assert "discards" in server.refused(409, "POST", "/import/ratings?scale=0,1", content="a,x,1\n")
    assert files.exists()
    server.call("PATCH", "/settings", {"rating_min": 0, "rating_max": 1})
    assert (server.get("/models")["models"], files.exists()) == ([], False)
