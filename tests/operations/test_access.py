import random
import re
import socket
from typing import get_args

import pytest
from sqlalchemy import select
from starlette.routing import Route

from penchant.app import create
from penchant.schemas.keys import Scope
from penchant.store import tables
from tests.operations.tools import bearer

SCOPES = list(get_args(Scope))
OPEN = {
    "/healthz",
    "/readyz",
    "/openapi.json",
    "/docs",
    "/docs/swagger-ui-bundle.js",
    "/docs/swagger-ui.css",
    "/console/sign-in",
    "/console/console.css",
}
READABLE = ("/recommend", "/page", "/predict", "/similar", "/onboard")
WRITABLE = ("/ratings", "/events", "/items", "/users", "/import", "/tokens")


def operations():
    """Every method of every route, as (method, a path that matches, the scope that it declares)."""
    for route in create().routes:
        assert isinstance(route, Route), f"{route} cannot declare a scope"
        path = re.sub(r"\{.*?\}", "1", route.path_format.replace("{kind}", "ratings"))
        for method in route.methods:
            yield method, path, (getattr(route, "openapi_extra", None) or {}).get("x-scope", "nothing")


def make_keys(server):
    made = {"admin": server.post("/keys", {"scope": "admin"})}
    for scope in "read", "write":
        made[scope] = server.http.post("/keys", json={"scope": scope}, headers=bearer(made["admin"]["key"])).json()
    return {scope: key["key"] for scope, key in made.items()}


@pytest.fixture
def keys(trained):
    return make_keys(trained)


def test_every_route_declares_the_scope_that_its_kind_needs():
    for method, path, scope in operations():
        keyed = "read" if path.startswith(READABLE) else "write" if path.startswith(WRITABLE) else "admin"
        assert scope == ("nothing" if path in OPEN else keyed), f"{method} {path}"


def test_every_route_refuses_no_key_a_wrong_key_and_a_lesser_key(trained, keys):
    for method, path, scope in operations():
        if scope == "nothing":
            assert method == "POST" or trained.http.request(method, path).status_code == 200, path
            continue
        for headers in {}, bearer("pk_wrong"), {"Authorization": f"Basic {keys['admin']}"}:
            answer = trained.http.request(method, path, headers=headers)
            assert (answer.status_code, answer.headers.get("www-authenticate")) == (401, "Bearer"), f"{method} {path}"
        for held in SCOPES:
            lesser = SCOPES.index(held) < SCOPES.index(scope)
            if lesser or (method, path) != ("DELETE", "/keys/1"):
                status = trained.http.request(method, path, headers=bearer(keys[held])).status_code
                assert status == 403 if lesser else status not in (401, 403, 500), f"{method} {path} with {held}"


def test_a_read_key_cannot_see_stored_ratings_through_explanations(trained, keys):
    stored, visitor = {"user": "horror-fan-0"}, {"ratings": [{"item": "horror-1", "rating": 5}]}
    for held, status in ("read", 403), ("write", 200):
        http, headers = trained.http, bearer(keys[held])
        assert http.get("/recommend/horror-fan-0?explain=true", headers=headers).status_code == status
        for body in stored, stored | visitor:
            assert http.post("/recommend", json=body | {"explain": True}, headers=headers).status_code == status
    group = {"users": ["horror-fan-0"], "explain": True}
    assert trained.http.post("/recommend", json=group, headers=bearer(keys["read"])).status_code in (403, 422)
    assert (
        "because"
        in trained.http.post("/recommend", json=visitor | {"explain": True}, headers=bearer(keys["read"])).text
    )


def test_a_read_key_cannot_try_guesses_on_a_stored_user(trained, keys):
    for guess in {"ratings": [{"item": "horror-1", "rating": 5}]}, {"features": {"age": 30}}:
        for user, held, status in ("horror-fan-0", "read", 403), ("horror-fan-0", "write", 200), (None, "read", 200):
            body = guess | {"user": user, "include_rated": True}
            assert trained.http.post("/recommend", json=body, headers=bearer(keys[held])).status_code == status


def test_a_read_keys_prediction_does_not_echo_the_users_own_rating(sqlite_site):
    """Where people rate an item alike in every context, a prediction leans on their other ratings of it."""
    server, draw = sqlite_site.serve_inline(), random.Random(0)
    views = [(user, item, draw.randint(1, 5)) for user in range(80) for item in draw.sample(range(60), 12)]
    rows = [{"user": u, "item": i, "rating": r, "context": {"day": day}} for u, i, r in views for day in "abc"]
    server.post("/ratings", rows)
    server.train(algorithm="pmf", activate="always")
    keys, pairs = make_keys(server), [{"user": user, "item": item} for user, item, _ in views]

    def recovered(scope):
        found = server.http.post("/predict", json=pairs, headers=bearer(keys[scope])).json()["predictions"]
        return sum(round(one["rating"]) == stars for one, (_, _, stars) in zip(found, views, strict=True)) / len(views)

    assert recovered("write") > recovered("read")
    listed = server.http.get("/recommend/0?include_rated=true&n=60", headers=bearer(keys["read"])).json()["items"]
    for entry in listed[:20]:
        alone = server.http.get("/predict", params={"user": 0, "item": entry["item"]}, headers=bearer(keys["read"]))
        assert alone.json()["rating"] == pytest.approx(entry["rating"], abs=1e-3)


def test_keys_are_never_stored_listed_or_logged_and_revoking_all_does_not_open_the_door(site):
    server = site.serve("--no-worker")
    keys = make_keys(server)
    listed = server.http.get("/keys", headers=bearer(keys["admin"]))
    db = site.database()
    stored = str(db.peek(lambda conn: conn.execute(select(tables.keys)).all()))
    db.close()
    for key in sorted(listed.json()["keys"], key=lambda key: key["scope"] == "admin"):
        server.http.delete(f"/keys/{key['id']}", headers=bearer(keys["admin"])).raise_for_status()
    for headers in {}, *map(bearer, keys.values()):
        server.refused(401, "GET", "/recommend/u", headers=headers)
    assert not any(key in text for key in keys.values() for text in (listed.text, stored, server.process.log))

    rescue = site.run_inline("keys", "create", "--scope", "admin").stdout.strip()
    assert server.http.get("/stats", headers=bearer(rescue)).is_success


@pytest.mark.parametrize(
    ("header", "value", "named"),
    [
        ("Host", "shop.example", "Host"),
        ("Host", "127.0.0.1.example:8000", "Host"),
        ("Origin", "https://shop.example", "Origin"),
        ("Origin", "http://127.0.0.1:1", "Origin"),
        ("Origin", "null", "Origin"),
        ("X-Forwarded-For", "127.0.0.1", "proxy"),
        ("Forwarded", "for=127.0.0.1", "proxy"),
        ("X-Real-IP", "127.0.0.1", "proxy"),
    ],
)
def test_without_keys_only_direct_requests_are_served(server, header, value, named):
    row = {"user": "ada", "item": "alien", "rating": 5}
    assert named in server.refused(403, "POST", "/ratings", json=row, headers={header: value})
    assert server.http.get("/", headers={header: value}).status_code == 403
    assert server.http.get("/stats", headers={"Origin": server.url}).json()["ratings"] == 0


def test_a_key_is_checked_before_the_body_is_read(trained, keys):
    with socket.create_connection(("127.0.0.1", trained.http.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_an_admin_key_that_no_header_can_carry_is_refused_without_being_shown(sqlite_site):
    done = sqlite_site.run("serve", check=False, admin_key="pässword")
    assert (done.returncode, "PENCHANT_ADMIN_KEY" in done.stderr, "ssword" in done.stderr) == (1, True, False)
