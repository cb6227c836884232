"""What each release stored opens in today's code, on both databases. `generate.py` describes the records."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.operations.tools import bearer
from tests.support import postgres

ARCHIVES = sorted(Path(__file__).parent.glob("*/state.tar.xz"))
# Another CPU adds float32 numbers in another order, and answers are rounded.
EXACT, CLOSE = {"abs": 0, "rel": 0}, {"abs": 3e-4, "rel": 3e-4}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.parent.name)
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def restore(unpacked, site):
    """Restores the release's state as the manual says, and serves it. Returns the server and the record."""
    url = site.settings["database_url"]
    source = unpacked / ("postgresql" if url else "sqlite")
    shutil.copytree(source / "data", site.settings["data_dir"])
    if url:
        options = "--no-owner", "--single-transaction", f"--dbname={url}"
        subprocess.run([postgres.find_programs() / "pg_restore", *options, source / "penchant.dump"], check=True)
    site.run_inline("migrate")
    server, record = site.serve_inline(worker=False), json.loads((source / "record.json").read_text())
    server.http.headers.update(bearer(record["keys"]["admin"]))
    return server, record


@pytest.fixture(scope="module")
def untouched(unpacked, new_site):
    site = new_site()
    yield restore(unpacked, site)
    site.close()


def assert_holds(found, recorded, tolerance, where):
    """A later release may add fields to an answer, but not to the user's own features and contexts."""
    if isinstance(recorded, dict) and not where.endswith((".features", ".context")):
        for name, value in recorded.items():
            assert name in found, f"{where}.{name}"
            assert_holds(found[name], value, tolerance, f"{where}.{name}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for at, value in enumerate(recorded):
            assert_holds(found[at], value, tolerance, f"{where}[{at}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, **tolerance), where
    else:  # as JSON, because Python takes True for 1
        assert json.dumps(found, sort_keys=True) == json.dumps(recorded, sort_keys=True), where


def assert_same_answers(server, exchanges, tolerance):
    assert exchanges
    for exchange in exchanges:
        path, body = exchange["path"], exchange["body"]
        assert_holds(server.call("POST" if body else "GET", path, body), exchange["answer"], tolerance, path)


def test_the_rows_are_the_same(untouched):
    server, record = untouched
    assert_same_answers(server, record["rows"], EXACT)


def test_every_model_of_both_versions_predicts_the_same(untouched):
    server, record = untouched
    assert_same_answers(server, record["predictions"], CLOSE)


def test_lists_similar_items_and_questions_stay_close(untouched):
    """Unlike rows and predictions, these change with a new ranker. It still reads what the release learned."""
    server, record = untouched
    kept = []
    for exchange in record["lists"]:
        path, body, recorded = exchange["path"], exchange["body"], exchange["answer"]
        found = server.call("POST" if body else "GET", path, body)
        assert (found["model_version"], len(found["items"])) == (recorded["model_version"], len(recorded["items"]))
        assert bool(found["items"][0].get("because")) == bool(recorded["items"][0].get("because")), path
        entries = {entry["item"]: entry for entry in found["items"]}
        kept += [entry["item"] in entries for entry in recorded["items"]]
        for entry in recorded["items"]:
            assert entries.get(entry["item"], entry)["rating"] == pytest.approx(entry["rating"], **CLOSE), path
    assert sum(kept) > 0.8 * len(kept)


def test_the_keys_keep_their_scopes(untouched):
    server, record = untouched
    statuses = {
        name: [server.http.get(path, headers=bearer(key)).status_code for path in ("/recommend/u", "/items", "/stats")]
        for name, key in (record["keys"] | {"none": "pk_wrong"}).items()
    }
    assert statuses == {
        "admin": [200, 200, 200],
        "write": [200, 200, 403],
        "read": [200, 403, 403],
        "revoked": [401, 401, 401],
        "none": [401, 401, 401],
    }


def test_writes_and_retrains_work_and_the_pin_and_the_hidden_item_hold(unpacked, site):
    server, _ = restore(unpacked, site)
    [hidden] = [entry["item"] for entry in server.get("/items")["items"] if entry["hidden"]]
    before, best = server.get("/stats"), server.top("viewer-0")[0]
    assert server.rate("viewer-0", best, 5)["created"] == server.rate("a-new-user", "a-new-item", 0.5)["created"] == 1
    assert best not in server.top("viewer-0")
    after = server.get("/stats")
    assert [after[name] - before[name] for name in ("ratings", "users", "items")] == [2, 1, 1]
    assert server.post("/keys", {"scope": "read"})["id"] == 5

    def live():
        assert hidden not in server.top("stranger", n=1000)
        return server.get("/recommend/viewer-0")["model_version"]

    site.run_inline("train")
    assert (live(), server.get("/models/1")["pinned"]) == (1, True)
    assert "pinned" in server.get("/models/3")["decision"]["reason"]
    site.run_inline("train", "--algorithm", "pmf", "--activate", "always")
    assert live() == 4
    server.post("/models/2/activate")
    assert live() == 2


def test_a_backfill_is_no_trend_for_a_version_that_knew_none(unpacked, site):
    server, _ = restore(unpacked, site)
    before = server.top("viewer-0")
    server.post(
        "/events", [{"user": f"old-{n}", "item": "old", "type": "view", "timestamp": "2020-01-01"} for n in range(300)]
    )
    assert server.top("viewer-0") == before
    server.post("/events", [{"user": f"new-{n}", "item": "new", "type": "view"} for n in range(300)])
    assert server.top("viewer-0")[0] == "new"


def test_stored_titles_are_found_as_new_ones_are(untouched):
    server, _ = untouched
    for item in server.get("/items")["items"]:
        typed = "".join(char for char in item["title"] or item["item"] if char not in "-'.,:()")
        assert item in server.get("/items", q=typed)["items"]
