"""Events over HTTP: storing, deleting, merging, and what they keep out of lists."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from penchant import clock, limits
from penchant.client import Client
from tests.support.server import wait_for

VIEW = {"user": "ada", "item": "alien", "type": "view", "timestamp": "2020-01-01T00:00:00Z"}
NOTHING = {"created": 0, "updated": 0, "unchanged": 0}
FAN = "horror-fan-0"


def stored(server, **query):
    return [(row["user"], row["item"], row["type"]) for row in server.get("/events", limit=1000, **query)["events"]]


def counts(server):
    stats = server.get("/stats")
    assert (
        stats["events"] == len(stored(server)) == sum(user.get("events", 0) for user in server.get("/users")["users"])
    )
    return stats["events"], stats["ratings"], stats["users"], stats["items"]


def test_repeats_count_and_retries_do_not(server):
    rows = [VIEW, VIEW | {"timestamp": "2020-01-02"}, VIEW | {"type": " Purchase", "value": 9.5, "list_id": "L1"}]
    assert server.post("/events", [*rows, VIEW | {"type": "VIEW"}]) == NOTHING | {"created": 3, "unchanged": 1}
    assert server.post("/events", rows) == NOTHING | {"unchanged": 3}
    assert server.post("/events", rows[2] | {"value": 8}) == NOTHING | {"updated": 1}
    assert server.get("/events", type="PURCHASE")["events"] == [
        VIEW | {"type": "purchase", "value": 8, "list_id": "L1"}
    ]
    assert counts(server) == (3, 0, 1, 1)


def test_events_without_times_keep_their_order_and_their_repeats(server):
    server.post("/events", [{"user": "ada", "item": item, "type": "view"} for item in "bab"])
    server.post("/events", {"user": "ada", "item": "b", "type": "view"})
    assert [item for _, item, _ in stored(server)] == list("babb")


def test_pages_and_filters(server):
    rows = [
        VIEW | {"user": u, "item": i, "type": k, "timestamp": t}
        for u in "ab"
        for i in "xy"
        for k in "vw"
        for t in (-9, 2e9 / 2)
    ]
    server.post("/events", rows)
    seen, cursor = [], ""
    while cursor is not None:
        page = server.get("/events", limit=3, cursor=cursor)
        seen, cursor = seen + page["events"], page["next_cursor"]
    assert (len(seen), seen) == (16, server.get("/events")["events"])
    assert stored(server, user="b", item="x", type="w") == [("b", "x", "w")] * 2
    assert stored(server, type="unknown") == stored(server, user="unknown") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"type": " "}, "[1].type"),
        ({"type": "x" * 65}, "limit is 64"),
        ({"value": "3"}, "[1].value"),
        ({"timestamp": "2999-01-01"}, "future"),
        ({"rating": 5}, "unknown field"),
    ],
)
def test_a_bad_row_stops_its_whole_batch(server, change, cause):
    assert cause in server.refused(422, "POST", "/events", json=[VIEW, VIEW | change])
    assert counts(server) == (0, 0, 0, 0)


def test_the_types_are_limited_also_among_racing_writers(server):
    def post(number):
        return server.http.post("/events", json=VIEW | {"user": number, "type": f"type {number}"}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(post, range(40))) == [200] * limits.EVENT_TYPES + [422] * 8
    assert "limit of 32" in server.refused(422, "POST", "/events", json=VIEW)
    assert server.post("/events", VIEW | {"type": "dismiss"})["created"] == 1
    assert counts(server) == (33, 0, 33, 1)


@pytest.mark.parametrize("hours", [-9000, 9])
@pytest.mark.parametrize(
    ("deletion", "left"),
    [
        ("/events?user=ada", 1),
        ("/events?user=ada&item=alien", 2),
        ("/events?user=ada&type=view", 2),
        ("/events?user=ada&item=alien&type=View", 3),
        ("/users/ada", 1),
        ("/items/alien?purge=true", 1),
    ],
)
def test_deleted_events_stay_deleted(server, deletion, left, hours):
    view = VIEW | {"timestamp": (datetime.now(UTC) + timedelta(hours=hours)).isoformat()}
    rows = [view, view | {"item": "up"}, view | {"type": "cart"}, view | {"user": "ben"}]
    server.post("/events", rows)
    server.call("DELETE", deletion)
    before = counts(server)
    assert server.post("/events", rows) == NOTHING | {"unchanged": left, "still_deleted": 4 - left}
    assert (before[0], counts(server)) == (left, before)
    assert server.post("/events", VIEW | {"timestamp": None})["created"] == 1
    assert server.post("/events", rows, restore=True)["created"] == 4 - left


def test_deleting_needs_a_user_and_an_item_with_events_needs_a_purge(server):
    server.post("/events", VIEW)
    assert "user" in server.refused(422, "DELETE", "/events?item=alien")
    assert "1 events" in server.refused(409, "DELETE", "/items/alien")
    assert server.call("DELETE", "/events", user="ben") == {"deleted": 0}


def test_a_visitor_is_merged_into_a_user(server):
    server.post(
        "/users", [{"user": "guest", "features": {"age": 1, "os": "x"}}, {"user": "ada", "features": {"age": 30}}]
    )
    server.post("/events", [VIEW, VIEW | {"user": "guest"}, cart := VIEW | {"user": "guest", "type": "cart"}])
    for user, item, stars, time in ("ada", "x", 1, 1), ("guest", "x", 2, 2), ("ada", "y", 3, 4), ("guest", "y", 4, 3):
        server.rate(user, item, stars, timestamp=time)
    assert server.post("/users/merge", {"from": "guest", "into": "ada"}) == {"ratings": 2, "events": 2}
    assert server.post("/users/merge", {"from": "guest", "into": "ada"}) == {"ratings": 0, "events": 0}
    person = server.get("/export/user", user="ada")
    assert person["features"] == {"age": 30, "os": "x"}
    assert [(row["item"], row["rating"]) for row in person["ratings"]] == [("x", 2), ("y", 3)]
    assert sorted(row["type"] for row in person["events"]) == ["cart", "view"]
    assert counts(server) == (2, 2, 1, 3)
    server.refused(404, "GET", "/export/user?user=guest")
    server.refused(422, "POST", "/users/merge", json={"from": "ada", "into": "ada"})

    server.post("/users/merge", {"from": "ada", "into": "account"})
    assert server.post("/events", [cart, cart | {"item": "late"}]) == NOTHING | {"created": 1, "unchanged": 1}
    assert server.rate("guest", "late", 5, timestamp=9)["created"] == 1
    assert (counts(server), stored(server, item="late")) == ((3, 3, 1, 4), [("account", "late", "cart")])
    server.call("DELETE", "/users/account")
    assert server.post("/events", cart)["still_deleted"] == 1


def test_events_keep_items_out_of_the_very_next_list_in_every_process(trained, trained_site):
    other, best = trained_site.serve_inline(worker=False), trained.top(FAN, n=4)
    viewed, bought, dismissed, untouched = best
    stars, _ = other.get("/predict", user=FAN, item=dismissed), other.top(FAN, n=4)
    kinds = (viewed, "view"), (bought, "view"), (bought, "purchase"), (dismissed, "Dismiss")
    trained.post("/events", [{"user": FAN, "item": item, "type": kind} for item, kind in kinds])
    for repeats, back in (
        (False, []),
        (["view", "dismiss"], [viewed]),
        (True, [viewed, bought]),
        (["view", "purchase"], best[:2]),
    ):
        for listed in other.top(FAN, n=100, repeats=repeats), other.listed(user=FAN, n=100, repeats=repeats):
            assert (set(best) & set(listed), len(listed)) == ({*back, untouched}, 69 + len(back))
    assert other.get("/predict", user=FAN, item=dismissed) == stars
    assert not {viewed, bought, dismissed} & set(other.listed(users=[FAN, "horror-fan-3"], n=100, exclude=[untouched]))
    assert dismissed not in [entry["item"] for entry in other.get(f"/onboard/{FAN}", n=100)["items"]]
    assert f"\n{FAN},1,{other.top(FAN)[0]}," in other.http.get("/export/recommendations?n=1").text
    assert viewed in trained_site.run_inline("recommend", FAN, "-n", 100, "--repeats", "view").stdout
    trained.call("DELETE", "/events", user=FAN)
    assert other.top(FAN, n=4) == best


def test_only_recent_events_are_read_but_every_dismissal(server, monkeypatch):
    monkeypatch.setattr(limits, "RECENT_EVENTS", 3)
    kinds = ["dismiss", "view", "view", "view", "view"]
    server.post("/events", [VIEW | {"item": n, "type": kind, "timestamp": n} for n, kind in enumerate(kinds)])
    assert server.top("ada") == ["1"]


def test_old_events_expire_only_if_asked_and_dismissals_never(site):
    server = site.serve_inline(worker=False)
    server.post("/events", [VIEW, VIEW | {"type": "dismiss"}, VIEW | {"timestamp": None}, VIEW | {"user": "ben"}])
    site.spawn("worker", event_days=30)
    wait_for(lambda: server.get("/stats")["events"] < 4)
    assert stored(server) == [("ada", "alien", "dismiss"), ("ada", "alien", "view")]
    assert counts(server) == (2, 0, 2, 1)


def test_the_client(server):
    with closing(Client(server.url, batch_size=2)) as client:
        assert client.add_events([{"user": "guest", "item": "up", "type": "view"}] * 4).created == 4
        assert client.event("guest", "up", "purchase", value=3).created == 1
        assert client.merge_users("guest", "ada").events == 5
        assert [event.type for event in client.events("ada")] == ["view"] * 4 + ["purchase"]
        assert client.delete_events("ada", type="view").deleted == 4
        assert [event.value for event in client.export_user("ada").events] == [3]


def test_a_merge_neither_loses_rows_nor_undoes_deletions(server):
    guest = VIEW | {"user": "guest"}
    server.post("/events", [VIEW | {"item": "up"}, guest, dismissal := guest | {"type": "dismiss"}])
    server.call("DELETE", "/events", user="ada")
    server.call("DELETE", "/events", user="guest", type="dismiss")
    server.post("/users/merge", {"from": "guest", "into": "ada"})
    assert server.post("/events", dismissal)["still_deleted"] == 1
    assert stored(server) == [("ada", "alien", "view")]


def test_people_who_share_a_browser_keep_their_own_events(server):
    rows = []
    for person in "ada", "ben":
        server.post("/users", {"user": person})
        rows.append(VIEW | {"user": "cookie", "item": f"for {person}", "timestamp": datetime.now(UTC).isoformat()})
        server.post("/users/merge", {"from": "cookie", "into": person})
    assert server.post("/events", rows)["created"] == 2
    assert stored(server) == [("ada", "for ada", "view"), ("ben", "for ben", "view")]


def test_a_deleted_event_from_the_future_stays_deleted_when_its_time_has_come(server, monkeypatch):
    server.post("/events", ahead := VIEW | {"timestamp": (datetime.now(UTC) + timedelta(hours=9)).isoformat()})
    server.call("DELETE", "/users/ada")
    later = clock.now() + 10 * 3600 * clock.SECOND
    monkeypatch.setattr(clock, "now", lambda: later)
    assert server.post("/events", ahead)["still_deleted"] == 1
