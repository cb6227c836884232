"""Tokens that are good for one user."""

import time

import pytest

from penchant import limits
from penchant.client import Client
from penchant.errors import Invalid
from penchant.settings import Settings, load
from tests.support.server import Server

KEY, USER = "the-admin-key", "horror-fan-0"
VIEW = {"user": USER, "item": "drama-1", "type": "view"}


@pytest.fixture
def admin(trained_site):
    return trained_site.serve_inline(worker=False, admin_key=KEY)


def holder(issuer, user=USER, **more):
    return Server(None, issuer.url, issuer.post("/tokens", {"user": user, **more})["token"])


def test_a_token_gets_its_users_lists_and_posts_their_actions_in_any_process(admin, trained_site):
    with Client(admin.url, KEY) as client:
        browser = Server(None, trained_site.serve_inline(worker=False, admin_key=KEY).url, client.token(USER).token)
    [first] = browser.top(USER, n=1)
    browser.post("/events", VIEW | {"item": first, "list_id": "home"})
    browser.rate(USER, "drama-2", 5)
    assert first not in browser.top(USER) == admin.top(USER)
    assert browser.post("/page", {"user": USER, "rows": [{"because": True}]})["rows"][0]["because"]["item"] == "drama-2"
    assert browser.post("/similar", {"items": ["drama-2"], "user": USER})["items"]
    assert browser.get(f"/onboard/{USER}")["items"]


def test_a_token_can_do_nothing_else(admin):
    admin.call("PATCH", "/items/drama-9", {"hidden": True})
    browser, before = holder(admin), admin.get("/stats")
    rating = {"user": USER, "item": "drama-1", "rating": 5}
    for method, path, body, cause in [
        ("GET", "/recommend/ada", None, "only for the user"),
        ("GET", "/onboard/ada", None, "only for the user"),
        ("POST", "/recommend", {"users": [USER, "ada"]}, "only for the user"),
        ("POST", "/page", {"user": "ada", "rows": [{}]}, "only for the user"),
        ("POST", "/similar", {"user": "ada", "items": ["drama-1"]}, "only for the user"),
        ("POST", "/events", [VIEW, VIEW | {"user": "ada"}], "only for the user"),
        ("POST", "/ratings", rating | {"user": "ada"}, "only for the user"),
        ("POST", "/events", VIEW | {"timestamp": 5}, "`timestamp`"),
        ("POST", "/ratings", rating | {"timestamp": 5}, "`timestamp`"),
        ("POST", "/events", VIEW | {"value": 0}, "`value`"),
        ("POST", "/events?restore=true", VIEW, "`restore`"),
        ("POST", "/events", VIEW | {"type": "made-up"}, "the type 'made-up'"),
        ("POST", "/events", VIEW | {"item": "new"}, "there is no item 'new'"),
        ("POST", "/ratings", rating | {"item": "drama-9"}, "there is no item 'drama-9'"),
        ("GET", f"/recommend/{USER}?version=1", None, "`version`"),
        ("POST", "/tokens", {"user": USER}, "a token can only"),
        *(("GET", path, None, "a token can only") for path in ("/items/drama-9", "/ratings", "/stats", "/predict")),
        ("DELETE", f"/users/{USER}", None, "a token can only"),
    ]:
        assert cause in browser.refused(403, method, path, json=body), path
    assert "200" in browser.refused(422, "GET", f"/recommend/{USER}?offset=195")
    assert "64 KiB" in browser.refused(413, "POST", "/events", json=[VIEW] * 2000)
    assert browser.http.get("/console/explore").status_code != 200
    assert admin.get("/stats") == before


def test_a_token_sees_no_hidden_item(admin):
    admin.rate("ada", "drama-9", 5)
    admin.call("PATCH", "/items/drama-9", {"hidden": True})
    browser = holder(admin, "ada")
    assert "drama-9" in admin.http.get("/recommend/ada?explain=true").text
    assert "drama-9" not in browser.http.get("/recommend/ada?explain=true").text
    assert "drama-9" not in str(browser.post("/page", {"user": "ada", "rows": [{"because": True}]}))
    assert browser.listed(candidates=["drama-9"], pin=[{"item": "drama-9", "position": 1}]) == []
    views = [browser.listed(events=[{"item": item, "type": "view"}]) for item in ("drama-9", "unheard-of")]
    assert views[0] == views[1]
    assert browser.get("/similar/drama-9")["items"] == browser.get("/similar/unheard-of")["items"]


def test_a_token_ends_with_its_time_its_key_or_its_user(admin):
    def refusal(browser):
        return browser.refused(401, "POST", "/recommend", json={})

    made = {scope: admin.post("/keys", {"scope": scope}) for scope in ("read", "write")}
    assert "write" in Server(None, admin.url, made["read"]["key"]).refused(403, "POST", "/tokens", json={"user": USER})
    brief, keyed = holder(admin, seconds=1), holder(Server(None, admin.url, made["write"]["key"]))
    deleted, merged, other = (holder(admin, user) for user in ("comedy-fan-1", "visitor", "ada"))
    merged.post("/events", VIEW | {"user": "visitor"})
    assert keyed.top(USER)
    admin.call("DELETE", f"/keys/{made['write']['id']}")
    admin.call("DELETE", "/users/comedy-fan-1")
    admin.post("/users/merge", {"from": "visitor", "into": "ada"})
    time.sleep(1)
    assert ["expired" in refusal(brief), "revoked" in refusal(keyed)] == [True, True]
    assert ["deleted" in refusal(deleted), "merged" in refusal(merged)] == [True, True]
    assert other.top("ada")
    assert holder(admin, "comedy-fan-1").top("comedy-fan-1")
    own, others = (admin.post("/tokens", {"user": user})["token"].split(".") for user in ("ada", USER))
    assert "not valid" in refusal(Server(None, admin.url, f"{others[0]}.{own[1]}"))


def test_a_token_made_without_keys_ends_with_the_first_key(trained):
    browser = holder(trained)
    assert "only for the user" in browser.refused(403, "GET", "/recommend/ada")
    trained.post("/keys", {"scope": "admin"})
    browser.refused(401, "GET", f"/recommend/{USER}")


def test_a_users_tokens_share_a_rate(admin, monkeypatch):
    monkeypatch.setattr(limits, "TOKEN_RATE", 0.01)
    holder(admin).post("/events", [VIEW] * (limits.TOKEN_BURST - 1))
    assert holder(admin).top(USER)
    answer = holder(admin).http.get(f"/recommend/{USER}")
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
    assert holder(admin, "ada").top("ada")


def test_origins_are_spelled_as_browsers_send_them(monkeypatch):
    monkeypatch.setenv("PENCHANT_CORS_ORIGINS", "https://Shop.example.org:443/, http://[::1]:3000")
    assert Settings(_env_file=None).cors_origins == ["https://shop.example.org", "http://[::1]:3000"]
    for wrong in "*", "shop.example.org", "https://shop.example.org/cart", "null":
        monkeypatch.setenv("PENCHANT_CORS_ORIGINS", wrong)
        with pytest.raises(Invalid, match=r"PENCHANT_CORS_ORIGINS.*not an origin"):
            load()
