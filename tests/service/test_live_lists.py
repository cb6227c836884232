"""Lists that are shaped by events, and that follow trends without a retrain."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from penchant.artifacts import open_artifacts
from penchant.client import Client
from penchant.store import feed, tables
from penchant.training import schedule
from tests.models import shop
from tests.support import world

FAN = "horror-fan-0"
VISIT = [{"item": f"tea-{n}", "type": "view"} for n in (7, 8, 9)]
HOUR, DAY = 3600, 86_400


def crowd(item, count, ago=0, **more):
    return [
        {"user": f"{item}-user-{n}", "item": item, "type": "view", "timestamp": time.time() - ago, **more}
        for n in range(count)
    ]


def trending(server, window="day", n=3, **query):
    return server.top("stranger", order="trending", window=window, n=n, **query)


def refusal(server, method, path, **request):
    answer = server.http.request(method, path, **request)
    return answer.status_code, answer.json()["detail"]


@pytest.fixture
def shop_server(server):
    rows = [dict(zip(("user", "item", "type", "timestamp"), row, strict=True)) for row in shop.events(200)]
    server.post("/events", rows)
    return server


def test_events_alone_train_and_shape_the_very_next_list(shop_server):
    server = shop_server
    assert len(server.top("stranger")) == 10
    assert "the service has events but no ratings" in refusal(server, "GET", "/predict?user=0&item=tea-1")[1]
    version = server.get(f"/models/{server.train()}")
    assert (version["algorithm"], version["ratings"], version["events"]) == ("ranker", 0, 6000)

    visitor = server.post("/recommend", {"events": VISIT, "explain": True})["items"]
    server.post("/events", [event | {"user": "ada"} for event in VISIT])
    for first, *_ in (visitor, server.get("/recommend/ada", explain=True)["items"]):
        assert (first["item"], first["rating"], first["source"]) == ("tea-10", None, "personal")
        assert first["because"][0] | {"weight": 0} == {
            "item": "tea-9",
            "title": None,
            "rating": None,
            "type": "view",
            "weight": 0,
            "content": False,
        }
    dismissed = [*VISIT, {"item": "tea-10", "type": "Dismiss"}]
    assert "tea-10" not in [
        entry["item"] for entry in server.post("/recommend", {"events": dismissed, "repeats": True})["items"]
    ]

    for path in (
        "/predict?user=0&item=tea-1",
        "/recommend/0?order=rating",
        "/recommend/0?min_rating=3",
        "/recommend/0?algorithm=fm",
    ):
        status, detail = refusal(server, "GET", path)
        assert (status, "needs a rating model" in detail) == (409, True), path
    assert len(server.post("/onboard", {"events": VISIT})["items"]) == 10
    assert set(world.genres(entry["item"] for entry in server.get("/similar/wool-5", n=5)["items"])) == {"wool"}
    assert server.http.get("/export/recommendations?n=1").text.count("\n") == 1 + 201
    for page in (
        "/",
        "/console/models",
        "/console/user?id=ada",
        "/console/item?id=tea-1",
        "/console/try",
        "/console/explore",
    ):
        assert server.http.get(page).status_code == 200, page
    assert "(view)" in server.http.get("/console/user?id=ada").text


def test_a_goal_leads_lists_from_the_next_version_on(shop_server):
    with Client(shop_server.url) as client:
        assert client.change_settings(goal=[" Purchase"]).goal == ["purchase"]
        assert client.change_settings(rating_max=10).goal == ["purchase"]
        client.train()
        history = [{"item": "tea-30", "type": "purchase"}] * 2 + [{"item": "wool-1", "type": "brand-new"}, *VISIT]
        entries = client.recommend(events=history, repeats=["purchase", "brand-new"], n=120, explain=True).items
        assert "tea-30" in [entry.item for entry in entries[:2]]
        assert "tea-9" not in [entry.item for entry in entries]
        assert {reason.type for entry in entries for reason in entry.because} == {"purchase", "view", "brand-new"}
        assert client.change_settings(goal=[]).goal == []
    assert "cannot be a goal" in refusal(shop_server, "PATCH", "/settings", json={"goal": ["dismiss"]})[1]


def test_the_commands_set_the_goal_and_evaluate_events(sqlite_site):
    sqlite_site.run_inline("migrate")
    assert "every type" in sqlite_site.run_inline("goal").stdout
    assert "is cart, purchase" in sqlite_site.run_inline("goal", "purchase", "Cart").stdout
    assert "every type" in sqlite_site.run_inline("goal", "--reset").stdout
    file = sqlite_site.folder / "log.csv"
    file.write_text("user,item,type,timestamp\n" + "".join(",".join(map(str, row)) + "\n" for row in shop.events(200)))
    shown = sqlite_site.run_inline("evaluate", file, "--kind", "events", "--goal", "purchase").stdout
    assert all(name in shown for name in ("ranker", "trending", "own history"))
    assert (
        "has no order events"
        in sqlite_site.run_inline("evaluate", file, "--kind", "events", "--goal", "order", check=False).stderr
    )


def test_each_window_has_its_own_trend_before_and_after_training(server):
    server.post(
        "/events",
        crowd("week", 60, 3 * DAY) + crowd("day", 20, 5 * HOUR) + crowd("hour", 4) + crowd("year", 200, 365 * DAY),
    )
    for _ in range(2):
        assert [trending(server, window, 1) for window in ("hour", "day", "week")] == [["hour"], ["day"], ["week"]]
        assert trending(server, n=4)[-1] == "year"
        assert "day" not in server.top("day-user-0", order="trending")
        server.train()


def test_one_user_a_backfill_a_merge_and_poor_ratings_make_no_trend(trained):
    def score(item):
        return trained.post("/recommend", {"order": "trending", "candidates": [item]})["items"][0]["score"]

    trained.post("/events", crowd("spam", 50, user="spammer", timestamp=None))
    for _ in range(5):
        trained.post("/events", {"user": "spammer", "item": "spam", "type": "cart"})
    trained.post("/ratings", [{"user": "spammer", "item": "rated", "rating": 5, "context": {"n": n}} for n in range(9)])
    trained.post("/ratings", {"user": "spammer", "item": "rated", "rating": 5})
    for _ in range(5):
        trained.call("DELETE", "/events", user="spammer", item="spam")
        trained.call("DELETE", "/ratings", user="spammer", item="rated")
        trained.post("/events", {"user": "spammer", "item": "spam", "type": "cart"})
        trained.rate("spammer", "rated", 5)
    trained.post("/users/merge", {"from": "spammer", "into": "someone"})
    trained.post("/events", crowd("old", 300, 90 * DAY) + crowd("hated", 30, type="dismiss"))
    trained.post("/ratings", [{"user": f"critic-{n}", "item": "hated", "rating": 1} for n in range(30)])
    assert [score(item) for item in ("spam", "rated", "old", "hated")] == pytest.approx([1, 1, 0, 0], abs=0.02)
    assert not {"spam", "old", "hated"} & set(trained.top(FAN))


def test_a_new_hit_rises_at_once_in_every_process_and_after_a_restart(trained_site):
    one, other = trained_site.serve_inline(worker=False), trained_site.serve_inline(worker=False)
    before = other.top(FAN)
    assert one.top(FAN) == before
    one.post("/items", [{"item": "withdrawn"}, {"item": "hit", "title": "The hit"}])
    fans = sorted({row["user"] for row in world.ratings()} - {FAN})[::3]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: (one, other)[at % 2].rate(fans[at], "hit", 5), range(len(fans))))
    assert "hit" in other.top(FAN, n=3)
    one.call("DELETE", "/items/withdrawn")
    for server in (one, other, trained_site.serve_inline(worker=False)):
        assert "hit" in server.top(FAN, n=3)
        first = server.get("/recommend/stranger", order="trending", n=90)["items"]
        assert [entry["score"] for entry in first if entry["item"] == "hit"] == pytest.approx([len(fans)], rel=0.02)


def test_a_dismissed_item_is_no_reason_although_it_was_rated(trained):
    reason = trained.get(f"/recommend/{FAN}", explain=True)["items"][0]["because"][0]["item"]
    trained.post("/events", {"user": FAN, "item": reason, "type": "dismiss"})
    entries = trained.get(f"/recommend/{FAN}", explain=True)["items"]
    assert reason not in {one["item"] for entry in entries for one in entry["because"]}
    assert entries[0]["because"]


def test_a_new_scale_keeps_versions_that_have_no_ratings(shop_server):
    version = shop_server.train()
    shop_server.call("PATCH", "/settings", {"rating_min": 0, "rating_max": 1})
    assert shop_server.get("/recommend/0")["model_version"] == version


def test_trends_follow_a_backup_that_is_restored_under_a_running_service(sqlite_site):
    server, file = sqlite_site.serve_inline(), sqlite_site.settings["data_dir"] / "penchant.db"
    server.post("/events", crowd("kept", 5) + crowd("lost", 1) + crowd("later", 1))
    server.train()
    with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        server.post("/events", crowd("lost", 300))
        assert trending(server) == ["lost", "kept", "later"]
        backup.backup(live)
    server.post("/events", crowd("later", 30))
    assert trending(server) == ["later", "kept", "lost"]


def test_newest_follows_the_catalogue_and_the_filters(trained):
    trained.post(
        "/items", [{"item": name, "features": {"genre": [genre]}} for name, genre in (("a", "drama"), ("b", "horror"))]
    )
    trained.post("/events", {"user": "ada", "item": "c", "type": "view"})
    assert trained.top(FAN, order="newest", n=3) == ["c", "b", "a"]
    assert trained.top("ada", order="newest", where="genre:drama", n=2) == ["a", "drama-29"]
    assert trained.top("ada", order="newest", n=1) == ["b"]


def test_the_feed_is_pruned_and_names_no_user(site, monkeypatch):
    monkeypatch.setattr(feed, "KEPT", 16)
    server = site.serve_inline(worker=False)
    for turn in range(80):
        server.post("/events", crowd(f"item-{turn}", 16))
    with closing(site.database()) as db:
        rows = db.peek(lambda conn: conn.execute(tables.feed.select()).all())
        server.post("/events", crowd("backfill", 16, 90 * DAY))
        assert db.peek(lambda conn: conn.execute(tables.feed.select()).all()) == rows
        monkeypatch.setattr(feed, "MEMORY", 0)
        db.write(feed.expire)
        assert not db.peek(lambda conn: conn.execute(tables.feed.select()).all())
    assert len(rows) <= 16
    assert {len(row.actions) for row in rows} == {16 * feed.ACTION.itemsize}
    assert set(feed.ACTION.names) == {"item_key", "time", "rating"}


def test_events_train_by_themselves_but_a_stream_does_not_keep_retraining(sqlite_site, monkeypatch):
    monkeypatch.setattr(schedule, "QUIET_SECONDS", 0)
    server = sqlite_site.serve_inline()
    with closing(sqlite_site.database()) as db:
        due = schedule.Schedule(db, open_artifacts(sqlite_site.configured())).due
        server.post("/events", crowd("first", 100))
        assert due()
        server.train()
        monkeypatch.setattr(
            schedule.jobs, "last_run", lambda conn, real=schedule.jobs.last_run: real(conn)._replace(seconds_taken=0)
        )
        server.post("/events", crowd("second", 30))
        assert not due()
        monkeypatch.setattr(schedule, "EVENT_SECONDS", 0)
        assert due()
