"""Who may open the console."""

import pytest
from sqlalchemy import update

from penchant import console
from penchant.console.rendering import COOKIE
from penchant.console.routing import FORM_BYTES
from penchant.store import tables
from tests.support.server import http_client

KEY = "the-admin-key"
ROUTES = [(*route.methods, route.path) for route in console.router.routes]
OPEN = {"/console/sign-in", "/console/console.css"}


@pytest.fixture(scope="module")
def keyed(new_site):
    made = new_site()
    yield made, made.serve_inline(worker=False, admin_key=KEY)
    made.close()


@pytest.fixture
def visitor(keyed):
    with http_client(keyed[1].url) as client:
        yield client


def sign_in(visitor, key, **request):
    return visitor.post("/console/sign-in", data={"key": key}, **request)


def test_only_the_sign_in_page_and_its_stylesheet_are_open(visitor):
    for method, path in ROUTES:
        answer = visitor.request(method, path)
        assert answer.status_code == (200 if method == "GET" and path in OPEN else 401), path
        assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_the_cookie_opens_the_console_but_not_the_api(visitor):
    cookie = sign_in(visitor, KEY).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert KEY not in cookie
    assert visitor.get("/").status_code == 200
    assert visitor.get("/stats").status_code == 401
    assert visitor.get("/stats", headers={"Authorization": f"Bearer {visitor.cookies[COOKIE]}"}).status_code == 401


def test_the_cookie_is_secure_behind_tls(visitor):
    headers = {"Origin": "https://penchant.example", "Host": "penchant.example"}
    assert "Secure" in sign_in(visitor, KEY, headers=headers).headers["set-cookie"].split("; ")


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["with a length", "chunked"])
def test_a_large_form_gets_a_page_that_names_the_limit(visitor, framed):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = visitor.post("/console/sign-in", content=framed(b"key=" + b"k" * FORM_BYTES), headers=form)
    assert (answer.status_code, answer.headers["content-type"]) == (413, "text/html; charset=utf-8")
    assert "limit of 1 MiB" in answer.text


def test_a_lesser_key_cannot_sign_in(keyed, visitor):
    answer = sign_in(visitor, keyed[1].post("/keys", {"scope": "write"})["key"])
    assert (answer.status_code, dict(visitor.cookies)) == (403, {})


@pytest.mark.parametrize("ending", ["revoked", "expired", "signed out"])
def test_a_copy_of_the_cookie_stops_working(keyed, visitor, ending):
    site, server = keyed
    key = server.post("/keys", {"scope": "admin"})
    sign_in(visitor, key["key"])
    copy = {"Cookie": f"{COOKIE}={visitor.cookies[COOKIE]}"}
    assert visitor.get("/", headers=copy).status_code == 200
    if ending == "revoked":
        server.call("DELETE", f"/keys/{key['id']}")
    elif ending == "expired":
        db = site.database()
        db.write(lambda conn: conn.execute(update(tables.sign_ins).values(expires_at=0)))
        db.close()
    else:
        visitor.post("/console/sign-out")
    assert visitor.get("/", headers=copy).status_code == 401


@pytest.mark.parametrize("back", ["https://other.example/", "//other.example", "/\\other.example", "/\t/other.example"])
def test_signing_in_never_leads_to_another_site(visitor, back):
    assert sign_in(visitor, KEY, params={"back": back}).status_code == 422


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_posts_from_other_sites_are_refused_with_or_without_keys(server, visitor, headers):
    sign_in(visitor, KEY)
    for client in server.http, visitor:
        for path in (path for method, path in ROUTES if method == "POST"):
            assert client.post(path, headers=headers).status_code == 403, path
    assert server.get("/jobs")["jobs"] == []


@pytest.mark.parametrize("headers", [{"Host": "other.example"}, {"X-Forwarded-For": "192.0.2.1"}])
def test_without_keys_only_this_machine_gets_in(server, headers):
    answer = server.http.get("/", headers=headers)
    assert (answer.status_code, "PENCHANT_ADMIN_KEY" in answer.text) == (403, True)


def test_an_action_after_the_sign_in_has_ended_is_reported_and_leads_back(visitor):
    answer = visitor.post("/console/unpin", headers={"Referer": "http://127.0.0.1/console/models?version=2"})
    assert "That was not done" in answer.text
    assert "back=%2Fconsole%2Fmodels%3Fversion%3D2" in answer.text
